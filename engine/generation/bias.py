"""A random source that prefers a few sizes, ranks and element types for a while.

A wrong permutation keeps its type, and so shows, only where sizes are equal, which chance alone seldom makes them.
"""

from collections.abc import Sequence
from random import Random
from typing import Any

from congrue.engine.ir.types import Type

Bias = tuple[tuple[int, ...], tuple[int, ...]]  # the preferred sizes and ranks
_BIASES: list[Bias] = [
    *[((), ())] * 5,
    *[((2,), (3, 3, 4))] * 3,
    ((3,), (2, 2, 3)),
    ((2,), (1, 2)),
    ((2, 3, 4), (2, 2, 3)),
    ((1, 2), (2, 3, 4)),
    ((4, 5, 6, 8), (1, 1, 2)),
    ((0, 1, 2, 2), (1, 2, 2)),
]


class BiasedRandom(Random):
    """`sampling` reads its preferences, which stay the same throughout one program."""

    sizes: Sequence[int] = ()
    ranks: Sequence[int] = ()
    elements: Sequence[Type] = ()

    def change_bias(self) -> None:
        self.sizes, self.ranks = self.choice(_BIASES)
        self.elements = ()
        self.habits: dict[Any, Any] = {}  # see communication.collectives.habitual
