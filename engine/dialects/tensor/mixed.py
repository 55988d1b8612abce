"""Lists of sizes, offsets or strides of which some are numbers and the rest are operands.

As in a shape, None marks an entry that is not static.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from congrue.engine.ir import attributes
from congrue.engine.ir.attributes import DYNAMIC, Attribute
from congrue.engine.ir.types import Shape, Type
from congrue.engine.ops import Attrs

WINDOW = ("static_offsets", "static_sizes", "static_strides")
PADDING = ("static_low", "static_high")

_ARRAY = attributes.array()
MIXED = Attribute(
    lambda text: tuple(None if each == DYNAMIC else each for each in _ARRAY.read(text)),
    lambda values: _ARRAY.write(tuple(DYNAMIC if each is None else each for each in values)),
)


def merge(static: Iterable[Shape], operands: Iterable[Any]) -> list[list[Any]]:
    """The lists with each None replaced by the next operand."""
    remaining = iter(operands)
    return [[next(remaining) if entry is None else entry for entry in entries] for entries in static]


def segments(tensors: int, names: Sequence[str]) -> Callable[[Attrs, Sequence[Type], Type], list[int]]:
    """Derives `operandSegmentSizes` for an op that takes some tensors, then the operands of its lists."""
    return lambda attrs, operands, result: [1] * tensors + [attrs[name].count(None) for name in names]


def product(sizes: Sequence[int | None]) -> int | None:
    return None if None in sizes else math.prod(size for size in sizes if size is not None)


def total(sizes: Sequence[int | None]) -> int | None:
    return None if None in sizes else sum(size for size in sizes if size is not None)


def compatible(first: Type, second: Type) -> bool:
    """Whether one tensor could have both shapes."""
    if not first.is_ranked or not second.is_ranked:
        return True
    pairs = zip(first.shape, second.shape)
    return first.rank == second.rank and all(a is None or b is None or a == b for a, b in pairs)


def kept_dimensions(sizes: Shape, reduced: Shape) -> tuple[int, ...] | None:
    """The positions in `sizes` that remain when unit sizes are dropped to leave `reduced`; None if none do that."""
    kept: list[int] = []
    for position, size in enumerate(sizes):
        if len(kept) < len(reduced) and reduced[len(kept)] == size:
            kept.append(position)
        elif size != 1:
            return None
    return tuple(kept) if len(kept) == len(reduced) else None
