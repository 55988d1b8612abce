"""Runs a compiler that may fail, crash or hang, and keeps what it had said by then."""

import os
import re
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from congrue.engine.errors import CongrueError
from congrue.engine.files import plain
from congrue.engine.ir import limits
from congrue.mlir.converter import clean_up

TIME_LIMIT = 60.0  # seconds for one pass
INPUT_NAME = "<stdin>"  # what the tool calls its input
TREE_FLAG = "mlir-print-ir-tree-dir"
CRASH_MARK = "Stack dump"

# An older tool lacks the flag, and not every symbol can name a folder.
_TREE_FAULT = re.compile(rf"Unknown command line argument '--{TREE_FLAG}|Error (while creating dir|opening MLIR file)")
_LISTING = re.compile(r"^Pass Manager with .*\n.*\((?:\n .*)*\n?.*\)$", re.M)  # of `--dump-pass-pipeline`
_FATAL = re.compile(r"Assertion .* failed|UNREACHABLE executed.*|LLVM ERROR: .*|terminate called.*")
_FRAME = re.compile(r"^ *#?\d+ +(.*0x[0-9a-f]{8,}.*)", re.M)
_ADDRESS = re.compile(r"(?<!\+)0x[0-9a-f]*([0-9a-f]{3}) ?")
_IN_HANDLER = re.compile(r"llvm::sys::|SignalHandler|libc\.so|libpthread")
_ERROR = re.compile(rf"^(?:{INPUT_NAME}:(\d+):(\d+): |.*?: )??error: (.*)", re.M)


@dataclass(frozen=True)
class Failure:
    """Why the tool did not get to the end."""

    kind: str  # "error", "invalid IR", "crash" or "hang"
    message: str
    signature: str = ""  # equal for two failures that seem to have one cause
    line: int = 0  # in the input, where the tool names one
    column: int = 0

    @property
    def verb(self) -> str:
        return {"error": "failed", "invalid IR": "made invalid IR", "crash": "crashed", "hang": "hung"}[self.kind]


@dataclass(frozen=True)
class Outcome:
    output: str
    log: str  # standard error
    code: int | None  # None if it had to be stopped
    seconds_allowed: float
    has_read_input: bool = True

    def failure(self, said: str) -> Failure | None:
        """`said` is the part of the log that tells of it."""
        if self.code == 0:
            return None
        if self.code is None:
            return Failure("hang", f"it was stopped after {self.seconds_allowed:g} s", "hang")
        if self.code < 0 or CRASH_MARK in said:
            return crashed(said, (self.code < 0 and signal.strsignal(-self.code)) or f"exit code {self.code}")
        return diagnosed(said)


def crashed(said: str, otherwise: str) -> Failure:
    """From a failed assertion or the like, if the tool told of one."""
    if fatal := _FATAL.search(said):
        return Failure("crash", fatal[0][:500], fatal[0])
    alike = otherwise.replace("Bus error", "Segmentation fault")  # one stray pointer may give either
    return Failure("crash", otherwise, " in ".join([alike, *_innermost_frame(said)]))


def diagnosed(said: str, otherwise: str = "it gave no reason") -> Failure:
    """From the first error among some diagnostics."""
    found, said = _ERROR.search(said), _LISTING.sub("", said)
    message = (found[3] if found else said.strip().partition("\n")[0] or otherwise)[:1000]
    is_invalid = re.match(r"'[\w.]+' op |operand #\d+ does not dominate|block with no terminator|empty block", message)
    line, column = (int(found[1]), int(found[2])) if found and found[1] else (0, 0)
    signature = re.sub(r"\d+", "N", re.sub(r"'[^']*[<(][^']*'", "T", message))
    return Failure("invalid IR" if is_invalid else "error", message, signature, line, column)


def _innermost_frame(trace: str) -> list[str]:
    """The first frame below the signal handler's. Of its address, only the place in a page is alike in every run."""
    frames = _FRAME.findall(trace)
    handler = max((place for place, frame in enumerate(frames[:8]) if _IN_HANDLER.search(frame)), default=-1)
    return [" ".join(_ADDRESS.sub(r"…\1 ", frame).split()) for frame in frames[handler + 1 : handler + 2]]


def run(words: Sequence[str], text: str, time_limit: float, wants_tree: bool = False, to_file: bool = False) -> Outcome:
    """The text goes to standard input. The tool is stopped once it has printed nothing for `time_limit` seconds.

    MLIR writes to standard error word by word, which takes ten times as long as writing its dumps to a tree of files.
    With `to_file` the output is what the tool writes with `-o`, apart from what its passes print.
    """
    processes: list[subprocess.Popen[bytes]] = []
    with _unwinding_on_termination(), ExitStack() as stack:
        try:
            folder = Path(tempfile.mkdtemp(prefix="congrue-"))
            stack.callback(clean_up, processes, folder)
            (folder / "input").write_text(text, encoding="utf-8", errors="replace", newline="")
            source = stack.enter_context(open(folder / "input", "rb"))
            output, log = (stack.enter_context(open(folder / name, "wb")) for name in ("output", "log"))
            command = [*words, f"--{TREE_FLAG}={folder / 'tree'}"] if wants_tree else [*words]
            if to_file:  # a tool that fails removes its output, so it is given a link
                (folder / "result").touch()
                os.link(folder / "result", folder / "link")
                command += ["-o", str(folder / "link")]
            environment = {**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1"}  # which takes seconds for each crash
            processes.append(
                subprocess.Popen(
                    command, stdin=source, stdout=output, stderr=log, env=environment, start_new_session=True
                )
            )
        except (OSError, ValueError) as error:
            raise CongrueError(f"error: cannot run {words[0]}: {getattr(error, 'strerror', error)}") from None
        code, said = _wait(processes[0], folder, time_limit), _read(folder / "log")
        dumps = _in_order(folder / "tree")
        if not wants_tree or not (dumps is None or _TREE_FAULT.search(said) or (code == 0 and not dumps)):
            printed, logs = _read(folder / ("result" if to_file else "output")), [*map(_read, dumps or ()), said]
            return Outcome(printed, "\n".join(logs), code, time_limit, source.tell() > 0 or not text)
    return run(words, text, time_limit, to_file=to_file)


@contextmanager
def _unwinding_on_termination() -> Iterator[None]:
    """The tool has a session of its own, so it would outlive a signal that ends this process at once."""
    can_handle = os.name == "posix" and threading.current_thread() is threading.main_thread()
    ending = (signal.SIGTERM, signal.SIGHUP) if can_handle else ()
    unhandled, received = [each for each in ending if signal.getsignal(each) == signal.SIG_DFL], list[int]()

    def unwind(number: int, _: object) -> None:
        received.append(number)
        if not received[1:]:  # a second one must not cut the clean-up short
            raise SystemExit

    try:
        for each in unhandled:
            signal.signal(each, unwind)
        yield
    finally:
        for each in unhandled:
            signal.signal(each, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


def _read(path: Path) -> str:
    return plain(path.read_bytes().decode(errors="replace"))


def _in_order(tree: Path) -> list[Path] | None:
    """A file's name counts the dumps of each op around it, and its own. None if two ops may have shared a folder."""

    def moment(path: Path) -> list[tuple[int, Path, int]]:
        ops = path.relative_to(tree).parents[-2::-1]
        # The count of an op that has not been printed yet is -1, without a sign.
        counts = [int(each) if len(each) < 10 else -1 for each in path.name.split("_")[: len(ops)]]
        return [
            (born[tree / op] if depth else 0, op if depth else tree, count)
            for depth, (op, count) in enumerate(zip(ops, counts))
        ]

    born = {path: path.stat().st_mtime_ns for path in tree.rglob("*/")}
    if any(path.name.endswith("no-symbol-name") and path.parent != tree for path in born):
        return None
    return sorted((path for path in tree.rglob("*.mlir") if path not in born), key=moment)


def _wait(process: subprocess.Popen[bytes], folder: Path, time_limit: float) -> int | None:
    size, silence, pause = 0, 0.0, min(time_limit, 0.5)
    while silence < time_limit:
        try:
            return process.wait(pause)
        except subprocess.TimeoutExpired:
            before, size = size, sum(path.stat().st_size for path in folder.rglob("*") if path.name != "link")
            silence = silence + pause if size == before else 0
        if size > limits.MAX_CHARACTERS:
            raise CongrueError(f"error: the tool has printed over {limits.MAX_CHARACTERS:,} bytes; check fewer passes")
    return None
