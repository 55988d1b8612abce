"""Progress as one line on a terminal, which is gone when the work ends.

A timer signal redraws it: a thread would rule out forking the workers.
"""

import os
import signal
import sys
from contextlib import suppress

from congrue import progress

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_BAR = 20
_CLEAR = "\r\x1b[K"


class StatusLine:
    def __init__(self) -> None:
        self._frames = 0
        self._is_drawn = False

    def start(self) -> None:
        self._resting = signal.signal(signal.SIGALRM, self._draw)
        signal.setitimer(signal.ITIMER_REAL, progress.QUIET_SECONDS, progress.SECONDS_PER_FRAME)

    def erase(self) -> None:
        if self._is_drawn:
            self._is_drawn = False
            _write(_CLEAR)

    def stop(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, self._resting)
        self.erase()

    def _draw(self, *_: object) -> None:
        if (now := progress.current()) is None:
            return
        task, seconds = now
        self._frames += 1
        filled = _BAR * task.done // max(task.total, 1)
        mark = ("━" * filled).ljust(_BAR, "·") if task.total > 1 else _SPINNER[self._frames % len(_SPINNER)]
        line = "".join(filter(str.isprintable, f"{mark} {seconds:.1f} s  {task}"))
        with suppress(OSError):
            if os.tcgetpgrp(2) != os.getpgrp():  # a job in the background leaves the prompt alone
                return
        with suppress(OSError):
            self._is_drawn = True
            _write(f"{_CLEAR}{line[: (os.get_terminal_size(2).columns or 80) - 1]}\r")


def _write(text: str) -> None:
    """Past `sys.stderr`, which the signal may have interrupted."""
    with suppress(OSError):
        os.write(2, text.encode(sys.stderr.encoding, "replace"))


def show_progress() -> None:
    if hasattr(signal, "setitimer") and os.environ.get("TERM") != "dumb":
        progress.install(StatusLine())
