"""Chains of writes into one tensor, searched without a walk over every write.

Each write points some way down its chain, as in a skew-binary list, and knows a box around all that it jumps over. So
where the writes go in order, as a loop's do, a read finds its own in a logarithmic number of steps.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from congrue.engine.terms import Analysis, Term

Box = tuple[tuple[float, float], ...]  # the first and the last index along each axis
ANYWHERE = (-math.inf, math.inf)
MOST_STEPS = 256  # in one search


def apart(first: Box, second: Box) -> bool:
    return any(a[1] < b[0] or b[1] < a[0] for a, b in zip(first, second))


class _Write(NamedTuple):
    box: Box
    jump: Term
    length: int  # how many writes the jump passes, this one included
    around: Box


class Writes:
    """The writes of one op, whose operand at `place` is what it writes into. `box_of` gives None if it cannot tell."""

    def __init__(self, key: str, place: int, box_of: Callable[[Term], Box | None]) -> None:
        self._key, self._place, self._box_of = key, place, box_of
        self._writes: Analysis[_Write | None] = Analysis(self._describe, depends=lambda term: term.key == key)

    def _describe(self, write: Term) -> _Write | None:
        box = self._box_of(write) if write.key == self._key else None
        if box is None:
            return None
        near = self._writes(below := write.args[self._place])
        far = near and self._writes(near.jump)
        if not near or not far or near.length != far.length:
            return _Write(box, below, 1, box)
        axes = zip(box, near.around, far.around)
        around = tuple((min(a[0], b[0], c[0]), max(a[1], b[1], c[1])) for a, b, c in axes)
        return _Write(box, far.jump, 1 + 2 * near.length, around)

    def skip(self, x: Term, read: Box) -> Term:
        """`x` as it was before the last writes that lie beside this box."""
        for _ in range(MOST_STEPS):
            if x.key != self._key or not (write := self._writes(x)) or not apart(write.box, read):
                break
            x = write.jump if apart(write.around, read) else x.args[self._place]
        return x
