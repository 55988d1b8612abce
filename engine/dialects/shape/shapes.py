"""The `shape` ops that give a shape. One that gives an extent tensor traps if its type states another length."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine import semantics as sem
from congrue.engine.analysis import transfers
from congrue.engine.dialects.shape.entries import (
    SHAPE,
    define,
    extents,
    is_extents,
    lengths_of,
    require_scalars,
    some_extents,
    unchanged,
)
from congrue.engine.dialects.tensor.mixed import compatible, total
from congrue.engine.dialects.tensor.run_time_sizes import index_vector
from congrue.engine.heads import Head
from congrue.engine.ir import types
from congrue.engine.ir.attributes import CONSTANT, STRING
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.types import INDEX, Type
from congrue.engine.ops import Attrs, Effect, Sample, require

if TYPE_CHECKING:
    from random import Random


type Use = tuple[dict[str, Any], list[Type]]


def _shape(length: int | None, operands: Sequence[Type], wanted: Type | None) -> Type:
    if wanted is SHAPE or SHAPE in operands:
        return SHAPE
    result = wanted or extents(length)
    require(is_extents(result) and compatible(result, extents(length)), "expected an extent tensor of another length")
    return result


def _maker(use: Callable[[Random, int], Use]) -> Callable[[Random, Type | None], Sample | None]:
    """From what gives attributes and operands for a result of some length."""

    def sample(random: Random, wanted: Type | None) -> Sample | None:
        result = wanted or some_extents(random)
        if not is_extents(result):
            return None
        return Sample(*use(random, random.randint(0, 3) if result.size is None else result.size), result)

    return sample


def _of_lengths(random: Random, lengths: Sequence[int]) -> Use:
    return {}, [extents(each) for each in sampling.blur(random, random.sample(lengths, len(lengths)))]


def _const_shape_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(is_extents(attrs["shape"].type), "expected a vector of indices")
    return SHAPE if wanted is SHAPE else extents(attrs["shape"].type.size)


@_maker
def _sample_const_shape(random: Random, length: int) -> Use:
    return {"shape": Constant.of(extents(length), list(sampling.shape(random, length)))}, []


def _const_shape(m: sem.Machine, head: Head) -> sem.Array:
    return sem.Array.from_constant(head.attrs["shape"])


define(
    "const_shape",
    0,
    _const_shape_type,
    _const_shape,
    _sample_const_shape,
    attributes={"shape": CONSTANT},
    classes=["literal"],
)


def _from_extents_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require_scalars(operands)
    return SHAPE


def _from_extents(m: sem.Machine, head: Head, *sizes: sem.Array) -> sem.Array:
    return sem.stack(sizes) if sizes else index_vector(())


define("from_extents", 0, _from_extents_type, _from_extents, variadic=True)


def _from_extent_tensor_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(is_extents(operands[0]), "expected an extent tensor")
    return SHAPE


def _to_extent_tensor_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(wanted is not SHAPE, "expected an extent tensor")
    return _shape(lengths_of(operands)[0], (), wanted)


@_maker
def _sample_to_extent_tensor(random: Random, length: int) -> Use:
    return _of_lengths(random, [length])


define("from_extent_tensor", 1, _from_extent_tensor_type, unchanged)
define("to_extent_tensor", 1, _to_extent_tensor_type, unchanged, _sample_to_extent_tensor, effect=Effect.TRAPS)


def _shape_of_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(operands[0].kind == "tensor", "expected a tensor")
    return _shape(operands[0].rank, operands, wanted)


@_maker
def _sample_shape_of(random: Random, length: int) -> Use:
    shape = None if random.random() < 0.25 else sampling.shape(random, length, dynamic=True)
    return {}, [types.tensor(shape, sampling.element(random))]


def _shape_of(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    return index_vector(x.shape)


define("shape_of", 1, _shape_of_type, _shape_of, _sample_shape_of, effect=Effect.TRAPS, transfer=transfers.SIZE)


def _concat_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    return _shape(total(lengths_of(operands)), operands, wanted)


@_maker
def _sample_concat(random: Random, length: int) -> Use:
    return _of_lengths(random, sampling.parts(random, length, 2))


def _concat(m: sem.Machine, head: Head, *shapes: sem.Array) -> sem.Array:
    return sem.concatenate(shapes)


define("concat", 2, _concat_type, _concat, _sample_concat, effect=Effect.TRAPS)


def _split_at_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require_scalars(operands[1:])
    lengths_of(operands[:1])
    return types.results([_shape(None, operands, None)] * 2)


def _split_at(m: sem.Machine, head: Head, shape: sem.Array, index: sem.Array) -> list[sem.Array]:
    m.undefined((index < -shape.size) | (index > shape.size), "out-of-bounds access")
    place = m.concrete(index, "an index")
    return [shape[:place], shape[place:]]


define("split_at", 2, _split_at_type, _split_at, effect=Effect.TRAPS)


def _broadcast_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    lengths = lengths_of(operands)
    return _shape(None if None in lengths else max(lengths), operands, wanted)


@_maker
def _sample_broadcast(random: Random, length: int) -> Use:
    return _of_lengths(random, [length, *(random.randint(0, length) for _ in range(random.randrange(3)))])


def broadcast_extents(shapes: Sequence[sem.Array]) -> tuple[sem.Array, sem.Array]:
    """The extents, and where they clash."""
    length = max(each.size for each in shapes)
    aligned = [sem.concatenate([sem.Array.full(INDEX, (length - each.size,), 1), each]) for each in shapes]
    result = reduce(lambda a, b: sem.where(a.eq(1), b, a), aligned)
    return result, reduce(operator.or_, (each.ne(1) & each.ne(result) for each in aligned))


def _broadcast(m: sem.Machine, head: Head, *shapes: sem.Array) -> sem.Array:
    result, clashes = broadcast_extents(shapes)
    return result.poison_where(clashes)


define(
    "broadcast",
    1,
    _broadcast_type,
    _broadcast,
    _sample_broadcast,
    variadic=True,
    attributes={"error": replace(STRING.optional(), samples=("mismatch",))},
    effect=Effect.TRAPS,
)
