"""How large and how deep an input may be. Past these it is refused at once, before time or memory runs out."""

import sys

from congrue.engine.errors import InputError

MAX_CHARACTERS = 2**31
MAX_OPS = 10_000_000
MAX_NESTING = 256  # regions inside regions, and brackets inside one type or attribute

_FRAMES_PER_LEVEL = 40


class LimitError(InputError):
    """The input may be valid, but it is past one of the limits."""


def allow_recursion(depth: int) -> None:
    """Give the code that recurses over regions and types room for this much nesting."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 800 + _FRAMES_PER_LEVEL * depth))
