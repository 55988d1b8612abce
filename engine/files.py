"""Reading users' files, and replacing files without ever leaving one half written."""

import os
from pathlib import Path

from congrue.engine.errors import CongrueError, InputError


def decode(data: bytes, file: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode()
        raise InputError.at("the file is not UTF-8 text", file, before, len(before)) from None


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        return decode(Path(path).read_bytes(), str(path))
    except OSError as error:
        raise CongrueError(f"{path}: error: {error.strerror}") from None


def replace_file(path: Path, text: str) -> None:
    """Keeps the mode of the file that it replaces."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        draft.write_text(text, encoding="utf-8", newline="")
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
