"""What a location tells a person: the line of an op, and the names that its values have in the text."""

import re

from congrue.engine.ir.text import escaped, unescaped

_STRING = r'"((?:[^"\\]|\\.)*)"'
_POSITION = re.compile(rf"{_STRING}:(\d+):(\d+)")
_NAMED = re.compile(r'loc\("(%[^"]*)"')


def position_in(location: str) -> tuple[str, int, int] | None:
    """The first file, line and column. Where ops were fused or inlined there are more."""
    found = _POSITION.search(location)
    return found and (unescaped(found[1]).decode(errors="replace"), int(found[2]), int(found[3]))


def place(location: str) -> str:
    """As `file:line`, or empty."""
    found = position_in(location)
    return f"{found[0]}:{found[1]}" if found else ""


def names_in(location: str) -> list[str]:
    found = _NAMED.match(location)
    return found[1].split() if found else []


def make_location(names: list[str], position: tuple[str, int, int] | None) -> str:
    inner = '"{}":{}:{}'.format(escaped(position[0].encode(errors="replace")), *position[1:]) if position else "unknown"
    return f'loc("{" ".join(names)}"({inner}))' if names else f"loc({inner})"
