"""Sizes and indices that operands give.

Sizes must be the same in all lanes, so asking for one may split the batch. Indices and offsets stay per lane.
"""

import math
import operator
from collections.abc import Sequence
from functools import reduce

from congrue.engine import semantics as sem
from congrue.engine.ir.types import I64, INDEX, Type

# A drawn size can be any number. Making a tensor this much larger than the fuel counts as running out of it.
ELEMENTS_PER_FUEL = 64
_LARGEST_NUMPY_RANK = 30


def fitted(m: sem.Machine, value: sem.Array, type: Type) -> sem.Array:
    """The value, which is undefined unless it has a shape that the type allows."""
    fits = value.rank == type.rank and all(size in (None, actual) for size, actual in zip(type.shape, value.shape))
    m.undefined(type.is_ranked and not fits, f"a value of shape {list(value.shape)} does not fit {type}")
    return value


def read_sizes(m: sem.Machine, entries: Sequence[int | sem.Array], exactly: int | None = None) -> list[int]:
    """`exactly` is the number of elements that the sizes must make."""
    most = m.settings.fuel * ELEMENTS_PER_FUEL
    given = [m.defined(each, "a size").signed().convert(I64) for each in entries if not isinstance(each, int)]
    for size in given:
        m.undefined((size < 0) | (size > exactly) if exactly else size < 0, "a size is negative or does not fit")
    if exactly is not None and given:
        wrapped = reduce(operator.mul, given) * math.prod(each for each in entries if isinstance(each, int))
        m.agree(wrapped, exactly, "the numbers of elements differ")
    for size in given if not exactly else ():
        if m.possible(size > most):
            with m.only(size > most):
                m.give_up()
    drawn = map(m.concrete, given)
    sizes = [each if isinstance(each, int) else next(drawn) for each in entries]
    m.undefined(min(sizes, default=0) < 0, "a size is negative")
    m.undefined(exactly not in (None, math.prod(sizes)), "the numbers of elements differ")
    if len(sizes) > _LARGEST_NUMPY_RANK or (given and not exactly and math.prod(size or 1 for size in sizes) > most):
        m.give_up()
    return sizes


def read_position(m: sem.Machine, shape: Sequence[int], indices: Sequence[sem.Array]) -> sem.Array:
    flat, outside = sem.position(shape, [m.defined(each, "an index") for each in indices])
    m.undefined(outside, "out-of-bounds access")
    return flat


def index_vector(numbers: Sequence[int]) -> sem.Array:
    return sem.Array.per_lane(INDEX, [list(numbers)]) if numbers else sem.Array.full(INDEX, (0,), 0)
