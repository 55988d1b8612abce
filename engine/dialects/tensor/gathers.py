"""The `tensor` ops that read or write at coordinates which an operand gives."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from congrue.engine import sampling
from congrue.engine import semantics as sem
from congrue.engine.dialects.tensor.entries import copies_result, copies_source, define, require_ranked, sample_ranked
from congrue.engine.dialects.tensor.run_time_sizes import read_position
from congrue.engine.heads import Head
from congrue.engine.ir import attributes, types
from congrue.engine.ir.attributes import UNIT
from congrue.engine.ir.types import I32, I64, INDEX, Type
from congrue.engine.ops import Attrs, Sample, require
from congrue.engine.ops.axes import AxisMap, as_asked, reducing

if TYPE_CHECKING:
    from random import Random


def _gathered_type(whole: Type, indices: Type, axes: Sequence[int], part: Type | None) -> Type:
    require(require_ranked(indices).is_signless and indices.shape[-1:] == (len(axes),), "wrong coordinates")
    require(axes and list(axes) == sorted(set(axes) & set(range(len(require_ranked(whole).shape)))), "wrong dimensions")
    full = [*indices.shape[:-1], *(1 if axis in axes else size for axis, size in enumerate(whole.shape))]
    reduced = [*indices.shape[:-1], *(size for axis, size in enumerate(whole.shape) if axis not in axes)]
    require(part in (None, whole.with_shape(full), whole.with_shape(reduced)), "the types do not correspond")
    return part or whole.with_shape(full)


def _gathered(m: sem.Machine, shape: Sequence[int], indices: sem.Array, axes: Sequence[int]) -> sem.Array:
    """The row-major positions that the coordinates name, with the other dimensions whole."""
    rest = [size for axis, size in enumerate(shape) if axis not in axes]
    read_position(m, [shape[axis] for axis in axes], [indices[..., each] for each in range(len(axes))])
    given = (indices.frozen()[..., each].reshape((*indices.shape[:-1], *[1] * len(rest))) for each in range(len(axes)))
    whole = (sem.iota(I64, rest, axis) for axis in range(len(rest)))
    return sem.position(shape, [next(given if axis in axes else whole) for axis in range(len(shape))])[0]


def _with_units(positions: sem.Array, indices: sem.Array, axes: Sequence[int], part: Type) -> sem.Array:
    shape = list(positions.shape)
    for axis in axes if part.rank != positions.rank else ():
        shape.insert(indices.rank - 1 + axis, 1)
    return positions.reshape(shape)


def _gather_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    return _gathered_type(operands[0], operands[1], attrs["gather_dims"], wanted)


def _sample_gather(random: Random, wanted: Type | None) -> Sample:
    result = sample_ranked(random, wanted)
    batch = random.randint(0, len(result.shape))
    shape = list(result.shape[batch:])
    axis = random.randint(0, len(shape))
    shape.insert(axis, sampling.size(random, empty=False))
    indices = types.tensor([*result.shape[:batch], 1], random.choice((INDEX, I32)))
    return Sample({"gather_dims": [axis]}, [result.with_shape(shape), indices], result)


def _gather_axes(head: Head) -> AxisMap:
    """The result has the batch dimensions, then the source's. Those that are indexed are dropped, or have size 1."""
    source, batch = (len(each.shape) for each in head.operand_types)
    batch, rank, indexed = batch - 1, len(head.type.shape), head.attrs["gather_dims"]
    if rank == batch + source:
        labels, whole = tuple(range(batch, rank)), [batch + axis for axis in indexed]
    else:
        labels, whole = tuple([batch + label for label in reducing(source, indexed)]), []
    return AxisMap((labels, (*range(batch), batch + source)), rank, whole, order=as_asked)


def _gather(m: sem.Machine, head: Head, x: sem.Array, indices: sem.Array) -> sem.Array:
    axes = head.attrs["gather_dims"]
    return sem.take(x, _with_units(_gathered(m, x.shape, indices, axes), indices, axes, head.type))


define(
    "gather",
    2,
    _gather_type,
    _sample_gather,
    _gather,
    copies_result,
    attributes={"gather_dims": attributes.array(), "unique": UNIT},
    axes=_gather_axes,
)


def _scatter_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(attrs["unique"], "a scatter must be unique")
    _gathered_type(operands[1], operands[2], attrs["scatter_dims"], operands[0])
    return operands[1]


def _sample_scatter(random: Random, wanted: Type | None) -> Sample:
    result = sample_ranked(random, wanted, least_rank=1)
    axes = sampling.subset(random, len(result.shape), random.randint(1, len(result.shape)))
    batch = random.choice(([], [1], [2]))
    source = result.with_shape([*batch, *(1 if axis in axes else size for axis, size in enumerate(result.shape))])
    indices = types.tensor([*batch, len(axes)], INDEX)
    return Sample({"scatter_dims": axes, "unique": True}, [source, result, indices], result)


def _scatter(m: sem.Machine, head: Head, part: sem.Array, x: sem.Array, indices: sem.Array) -> sem.Array:
    axes = head.attrs["scatter_dims"]
    positions = _with_units(_gathered(m, x.shape, indices, axes), indices, axes, head.operand_types[0])
    m.undefined(part.shape != positions.shape, "the shapes disagree")
    order = sem.iota(I64, (positions.size,), 0).reshape(positions.shape)
    last_writer = sem.take(sem.put(sem.Array.full(I64, x.shape, 0), positions, order), positions)
    m.undefined(last_writer.ne(order), "the coordinates are not unique")
    return sem.put(x, positions, part)


define(
    "scatter",
    3,
    _scatter_type,
    _sample_scatter,
    _scatter,
    copies_source,
    attributes={"scatter_dims": attributes.array(), "unique": UNIT},
)
