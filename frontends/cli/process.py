"""The process around a command: standard streams that may be closed, and libraries that may end it themselves."""

import gc
import os
import sys
from collections.abc import Callable
from typing import NoReturn, TextIO

from congrue.engine.errors import CongrueError

# Importing makes many objects and no garbage. At Python's threshold, collecting takes a sixth of a short check.
OBJECTS_BETWEEN_COLLECTIONS = 100_000


def run_and_exit(command: Callable[[], int]) -> NoReturn:
    _occupy_closed_descriptors()
    _override_exit_code(CongrueError.exit_code)
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    code = command()
    gc.freeze()  # so that leaving does not walk every object once more
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError, ValueError:
            _discard(stream)
    _override_exit_code(code)
    sys.exit(code)


def say(message: object) -> None:
    """A line on standard error. If nobody reads that, the output and the exit code still count."""
    try:
        print(message, file=sys.stderr, flush=True)
    except OSError, ValueError:
        _discard(sys.stderr)


def _occupy_closed_descriptors() -> None:
    """Otherwise the next file to be opened would stand in for a stream. Reading input and writing output still fail."""
    for descriptor, mode in enumerate((os.O_WRONLY, os.O_RDONLY, os.O_WRONLY)):
        try:
            os.fstat(descriptor)
        except OSError:
            os.set_inheritable(os.open(os.devnull, mode), True)
    if sys.stderr is None:  # `print` would write to standard output instead
        sys.stderr = open(2, "w", errors="backslashreplace", closefd=False)  # noqa: SIM115


def _discard(stream: TextIO) -> None:
    """Python would try the unwritten text again as it leaves, and fail with an exit code of its own."""
    if not stream.closed:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _override_exit_code(code: int) -> None:
    """OpenBLAS calls C's `exit(1)` when it runs out of memory, and 1 means refuted. The latest override holds."""
    if sys.platform != "win32":
        import ctypes

        libc = ctypes.CDLL(None)
        libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(code), None)
