"""What the commands share: their input and output files, and the options for reading MLIR."""

import argparse
import os
import stat
import sys
import tempfile
from contextlib import suppress

from congrue.engine.errors import CongrueError, InputError
from congrue.engine.ir import limits
from congrue.mlir import Reading
from congrue.mlir.converter import ENVIRONMENT_VARIABLE

_BYTECODE = b"ML\xefR"
_STEP = 2**24


def add_input_options(parser: argparse.ArgumentParser, split: bool = True) -> None:
    parser.add_argument(
        "--mlir-opt",
        metavar="PATH",
        help=f"the *-opt program that converts custom syntax (default: ${ENVIRONMENT_VARIABLE}, or else iree-opt)",
    )
    if split:
        parser.add_argument("--split-input-file", action="store_true", help="take each part between `// -----` alone")


def start_reading(path: str, arguments: argparse.Namespace) -> Reading:
    """Start on FILE or `-`, as the options of `add_input_options` say. Collect with `.documents()`."""
    split = getattr(arguments, "split_input_file", False)
    return Reading(read_text(path), display_name(path), arguments.mlir_opt, split)


def display_name(path: str) -> str:
    return "<stdin>" if path == "-" else path


def read_text(path: str) -> str:
    name, data = display_name(path), bytearray()
    too_large = limits.LimitError(f"the input is over {limits.MAX_CHARACTERS:,} bytes long", name)
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            if os.fstat(file.fileno()).st_size > limits.MAX_CHARACTERS:
                raise too_large
            while step := file.read(_STEP):
                data += step
                if len(data) > limits.MAX_CHARACTERS:
                    raise too_large
    except OSError as error:
        raise CongrueError(f"{name}: error: cannot read it: {error.strerror}") from None
    if data.startswith(_BYTECODE):
        raise InputError("this is MLIR bytecode; pipe it through `mlir-opt` to get text", name)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        before = bytes(error.object[: error.start]).decode()
        raise InputError.at("this is not UTF-8 text; save the file as UTF-8", name, before, len(before)) from None


def write_output(text: str, path: str | None = None) -> None:
    """To standard output for None or `-`. A file is replaced all at once, through its links and with its mode."""
    try:
        if path in (None, "-", "/dev/stdout"):
            sys.stdout.flush()
            for start in range(0, len(text), _STEP):
                sys.stdout.buffer.write(text[start : start + _STEP].encode())
            sys.stdout.buffer.flush()
        else:
            _replace(str(path), text)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise CongrueError(f"{path or '<stdout>'}: error: cannot write it: {error.strerror}") from None


def _replace(path: str, text: str) -> None:
    umask = os.umask(0)
    os.umask(umask)
    mode = os.stat(path).st_mode if os.path.exists(path) else stat.S_IFREG | 0o666 & ~umask
    if not stat.S_ISREG(mode) or path.startswith(("/dev/fd/", "/dev/stderr", "/proc/")):
        with open(path, "a", encoding="utf-8", newline="") as stream:  # a device or a pipe cannot be replaced
            stream.write(text)
        return
    target = os.path.realpath(path)
    descriptor, temporary = tempfile.mkstemp(dir=os.path.dirname(target), prefix=".congrue-")
    try:
        with open(descriptor, "w", encoding="utf-8", newline="") as file:
            file.write(text)
        os.chmod(temporary, stat.S_IMODE(mode))
        os.replace(temporary, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)
