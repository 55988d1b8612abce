"""Changes to text that spare its strings and comments, and that can be traced back for an error's place."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import accumulate

from congrue.engine.ir.scanner import QUOTED

Edit = tuple[int, int, str]  # start, end, replacement

_LOOKAHEAD = 200  # how far past its line a pattern may look


def find(pattern: str, text: str, *hints: str) -> Iterator[re.Match[str]]:
    """The matches that start outside strings and comments. A match may itself be a string.

    With `hints`, only lines that hold one of them are searched, which is many times quicker.
    """
    search = re.compile(rf"(?:{pattern})|(?P<skipped>{QUOTED.pattern}|//.*)", re.A)
    for start, end in sorted({line for hint in hints for line in _lines(hint, text)}) if hints else [(0, len(text))]:
        for found in search.finditer(text, start, end + _LOOKAHEAD):
            if found.start() >= end:
                break
            if found.start("skipped") < 0:
                yield found


def occurs(pattern: str, text: str, *hints: str) -> bool:
    """Quick when it does not, provided that the pattern starts with a literal."""
    return re.search(pattern, text) is not None and next(find(pattern, text, *hints), None) is not None


def replacing(pattern: str, replacement: Callable[[re.Match[str]], str], text: str, *hints: str) -> list[Edit]:
    return [(found.start(), found.end(), replacement(found)) for found in find(pattern, text, *hints)]


def _lines(hint: str, text: str) -> Iterator[tuple[int, int]]:
    end = 0
    while (found := text.find(hint, end)) >= 0:
        end = text.find("\n", found) + 1 or len(text)
        yield text.rfind("\n", 0, found) + 1, end


class Edited:
    """`text` is the original after the edits. Of two that overlap, the one that starts first is made."""

    def __init__(self, original: str, edits: list[Edit]) -> None:
        self._edits: list[Edit] = []
        pieces: list[str] = []
        position = 0
        for start, end, replacement in sorted(edits):
            if start >= position:
                self._edits.append((start, end, replacement))
                pieces += original[position:start], replacement
                position = end
        self.text = "".join([*pieces, original[position:]]) if edits else original

    def original_offset(self, line: int, column: int) -> int:
        """Where a place in `text` came from; inside a replacement, the start of what was replaced."""
        offset = 0
        for _ in range(line - 1):
            offset = self.text.find("\n", offset) + 1 or len(self.text)
        return self.original_of(min(offset + max(column, 1) - 1, len(self.text)))

    def original_of(self, offset: int) -> int:
        later = bisect_right(self._ends, offset)
        if later:
            offset += self._edits[later - 1][1] - self._ends[later - 1]
        return min(offset, self._edits[later][0]) if later < len(self._edits) else offset

    @cached_property
    def _ends(self) -> list[int]:
        """Of each replacement, in `text`."""
        growths = accumulate(len(replacement) - (end - start) for start, end, replacement in self._edits)
        return [end + growth for (_, end, _), growth in zip(self._edits, growths)]
