"""A cache of text on disk, under CONGRUE_CACHE or the user's cache folder.

An entry is data, never code. It is written whole or not at all and carries its own checksum, so a damaged,
missing or unwritable cache only costs time.
"""

import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from congrue.engine import library_package
from congrue.engine.files import replace_file


def digest(*parts: str) -> str:
    return hashlib.sha256("".join(f"{len(part)}:{part}" for part in parts).encode(errors="replace")).hexdigest()


def _source_files() -> list[str]:
    roots = (os.path.dirname(__file__), library_package.folder())
    found = (os.path.join(folder, name) for root in roots for folder, _, names in os.walk(root) for name in names)
    return sorted(path for path in found if path.endswith((".py", ".lark")))


@cache
def installation_stamp() -> str:
    """Changes whenever the engine's or the library's Python does."""
    return digest(*(Path(path).read_text(encoding="utf-8") for path in _source_files()))


def _entry(kind: str, key: str) -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("CONGRUE_CACHE") or Path(home, "congrue"), kind, key)


def load(kind: str, key: str) -> str | None:
    with suppress(OSError, UnicodeError):
        checksum, _, text = _entry(kind, key).read_text(encoding="utf-8").partition("\n")
        if checksum == digest(key, text):
            return text
    return None


def store(kind: str, key: str, text: str) -> None:
    path = _entry(kind, key)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(str(path), f"{digest(key, text)}\n{text}")
