"""Reading users' files, and replacing files without ever leaving one half written."""

import os
import stat
import tempfile
from contextlib import suppress

from congrue.engine.errors import CongrueError, InputError
from congrue.engine.ir import limits

_BYTECODE = b"ML\xefR"
STEP = 2**24


def display_name(path: str) -> str:
    return "<stdin>" if path == "-" else path


def plain(text: str) -> str:
    """Without a byte order mark, and with one kind of line end."""
    text = text.removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_text(path: str) -> str:
    """Of a file, or of standard input for `-`."""
    name, steps, size = display_name(path), list[bytes](), 0
    too_large = limits.LimitError(f"the input is over {limits.MAX_CHARACTERS:,} bytes long", name)
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            if (known := os.fstat(file.fileno()).st_size) > limits.MAX_CHARACTERS:
                raise too_large
            while step := file.read(STEP if steps else max(known, STEP)):
                steps.append(step)
                if (size := size + len(step)) > limits.MAX_CHARACTERS:
                    raise too_large
    except OSError as error:
        raise CongrueError(f"{name}: error: cannot read it: {error.strerror}") from None
    data = b"".join(steps)
    if data.startswith(_BYTECODE):
        raise InputError("this is MLIR bytecode; pipe it through `mlir-opt` to get text", name)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        before = bytes(error.object[: error.start]).decode()
        raise InputError.at("this is not UTF-8 text; save the file as UTF-8", name, before, len(before)) from None


def replace_file(path: str, text: str) -> None:
    """All at once, through its links and with its mode."""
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
