"""Says what long work is doing, wherever a display has been installed: a terminal's last line, or a notebook's cell.

Work announces itself here and never draws. A display redraws on its own clock, so a silent stretch still shows life.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

QUIET_SECONDS = 0.5  # work that ends sooner shows nothing
SECONDS_PER_FRAME = 0.1


@dataclass
class Task:
    title: str
    total: int = 0  # 0 where it is not known
    done: int = 0
    detail: str = ""
    started: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        count = f" {self.done:,}/{self.total:,}" if self.total > 1 else ""
        return f"{self.title}{count}{self.detail and ': '}{self.detail}"


class Display(Protocol):
    def start(self) -> None:
        """Begin to draw `current()` after QUIET_SECONDS."""

    def erase(self) -> None:
        """Make way for other output."""

    def stop(self) -> None: ...


_display: Display | None = None
_tasks: list[Task] = []


def install(display: Display | None) -> None:
    global _display
    _display = display


def current() -> tuple[Task, float] | None:
    """The innermost task, and the seconds since the outermost began."""
    tasks = _tasks[:]
    return (tasks[-1], time.monotonic() - tasks[0].started) if tasks else None


@contextmanager
def working(title: str, total: int = 0) -> Iterator[None]:
    """Around long work, or as its decorator."""
    if (display := _display) is None:
        yield
        return
    _tasks.append(Task(title, total))
    try:
        if len(_tasks) == 1:
            display.start()
        yield
    finally:
        _tasks.pop()
        if not _tasks:
            display.stop()


def counting[Item](listener: Callable[[Item], None]) -> Callable[[Item], None]:
    """A listener for verdicts that also counts them as parts of the current task."""

    def count(part: Any) -> None:
        if _display and _tasks:
            _tasks[-1].done += 1
            _tasks[-1].detail = f"{part.subject} {part.status}"
            _display.erase()
        listener(part)

    return count


def note(detail: str) -> None:
    if _tasks:
        _tasks[-1].detail = detail


def make_way() -> None:
    """Before other output."""
    if _display:
        _display.erase()


def note_iteration(saturation: Any) -> None:
    """For `Options.on_iteration`."""
    if _tasks:
        report, nodes = saturation.builder.report, len(saturation.builder.nodes)
        _tasks[-1].detail = f"iteration {report.iterations}, {nodes:,} nodes, {report.fired.total():,} rewrites"
