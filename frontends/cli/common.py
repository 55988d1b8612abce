"""What the commands share: their input and output files, and the options for reading MLIR."""

import argparse
import errno
import sys

from congrue.engine.errors import CongrueError
from congrue.engine.files import STEP, replace_file
from congrue.engine.files import display_name as display_name
from congrue.engine.files import read_text as read_text
from congrue.mlir.converter import ENVIRONMENT_VARIABLE


class CannotWrite(CongrueError):
    """The output is lost, through no fault of the input."""


def add_input_options(parser: argparse.ArgumentParser, split: bool = True) -> None:
    parser.add_argument(
        "--mlir-opt",
        metavar="PATH",
        help=f"the *-opt program that converts custom syntax (default: ${ENVIRONMENT_VARIABLE}, or else iree-opt)",
    )
    if split:
        parser.add_argument("--split-input-file", action="store_true", help="take each part between `// -----` alone")


def add_worker_options(parser: argparse.ArgumentParser, jobs: int | None = 1) -> None:
    parser.add_argument("--jobs", metavar="N", type=int, default=jobs, help="work in this many processes")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="work on the Dask cluster at this address")


def write_output(text: str, path: str | None = None) -> None:
    """To standard output for None or `-`."""
    try:
        if path in (None, "-", "/dev/stdout"):
            if sys.stdout is None or sys.stdout.closed:
                raise OSError(errno.EBADF, "it is closed")
            sys.stdout.flush()
            for start in range(0, len(text), STEP):
                sys.stdout.buffer.write(text[start : start + STEP].encode())
            sys.stdout.buffer.flush()
        else:
            replace_file(str(path), text)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CannotWrite(f"{path or '<stdout>'}: error: cannot write it: {error.strerror}") from None
