"""The `shape` ops that give a size or a boolean."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING

from congrue.engine import semantics as sem
from congrue.engine.analysis import transfers
from congrue.engine.dialects.shape.entries import (
    SHAPE,
    SIZE,
    define,
    lengths_of,
    require_scalars,
    some_extents,
    unchanged,
)
from congrue.engine.dialects.shape.shapes import broadcast_extents
from congrue.engine.dialects.tensor.casts import dim, sample_dim
from congrue.engine.dialects.tensor.elements import extract
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.types import I1, INDEX, Type
from congrue.engine.ops import Attrs, Effect, Sample, require

if TYPE_CHECKING:
    from random import Random


def _size(operands: Sequence[Type], wanted: Type | None) -> Type:
    return SIZE if wanted is SIZE or SHAPE in operands or SIZE in operands else INDEX


def _sampler(
    shapes: Sequence[int], indices: int, result: Type = INDEX
) -> Callable[[Random, Type | None], Sample | None]:
    """For an op that takes one of these numbers of shapes, and then some indices."""

    def sample(random: Random, wanted: Type | None) -> Sample | None:
        operands = [some_extents(random) for _ in range(random.choice(shapes))]
        return Sample({}, operands + [INDEX] * indices, result) if wanted in (None, result) else None

    return sample


def _to_size_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(all(each is INDEX for each in operands), "expected an index")
    return SIZE


def _size_to_index_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require_scalars(operands)
    return INDEX


def _const_size(m: sem.Machine, head: Head) -> sem.Array:
    return sem.Array.of(INDEX, head.attrs["value"])


define(
    "const_size", 0, _to_size_type, _const_size, attributes={"value": attributes.integer("index")}, classes=["literal"]
)
define("index_to_size", 1, _to_size_type, unchanged)
define("size_to_index", 1, _size_to_index_type, unchanged, _sampler([0], 1), effect=Effect.TRAPS)


def _arithmetic_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require_scalars(operands)
    return _size(operands, wanted)


def _div(m: sem.Machine, head: Head, a: sem.Array, b: sem.Array) -> sem.Array:
    return m.compute("arith.floordivsi", a, b)


define("add", 2, _arithmetic_type, lambda m, head, a, b: a + b, _sampler([0], 2), commutative=True)
define("mul", 2, _arithmetic_type, lambda m, head, a, b: a * b, _sampler([0], 2), commutative=True)
define("div", 2, _arithmetic_type, _div, _sampler([0], 2), effect=Effect.TRAPS)


def _dim_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(operands[0].kind == "tensor", "expected a tensor")
    return _arithmetic_type(attrs, operands[1:], wanted)


def _reader_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    """Of an op that takes a shape, perhaps with an index, and gives a size."""
    lengths_of(operands[:1])
    require_scalars(operands[1:])
    return _size(operands, wanted)


define("dim", 2, _dim_type, dim, sample_dim, effect=Effect.TRAPS, transfer=transfers.SIZE)
define(
    "rank",
    1,
    _reader_type,
    lambda m, head, shape: sem.Array.of(INDEX, shape.size),
    _sampler([1], 0),
    transfer=transfers.RANK,
)
define("num_elements", 1, _reader_type, lambda m, head, shape: sem.total(shape, operator.mul, 1), _sampler([1], 0))
define("get_extent", 2, _reader_type, extract, _sampler([1], 1), effect=Effect.TRAPS)


def _predicate_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    lengths_of(operands)
    return I1


def is_broadcastable(m: sem.Machine, head: Head, *shapes: sem.Array) -> sem.Array:
    return ~sem.any_of(broadcast_extents(shapes)[1])


def shape_eq(m: sem.Machine, head: Head, first: sem.Array, *others: sem.Array) -> sem.Array:
    if any(each.size != first.size for each in others):
        return sem.Array.of(I1, 0)
    return reduce(operator.and_, (sem.all_of(first.eq(each)) for each in others), sem.Array.of(I1, 1))


define("shape_eq", 1, _predicate_type, shape_eq, _sampler([1, 2, 2, 3], 0, I1), variadic=True)
define("is_broadcastable", 1, _predicate_type, is_broadcastable, _sampler([1, 2, 2, 3], 0, I1), variadic=True)
