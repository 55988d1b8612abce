"""TOSA's constants, and the ops that only move elements."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from congrue.engine import sampling
from congrue.engine import semantics as sem
from congrue.engine.dialects.tosa import common
from congrue.engine.dialects.tosa.common import AXIS, define
from congrue.engine.dialects.tosa.entries import ANY, along_axis, require_static, sample_tensor, view_type
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.types import I64, Type
from congrue.engine.ops import Attrs, Sample, Work, per_element, require, size_in_bytes
from congrue.engine.ops.axes import transposing

if TYPE_CHECKING:
    from random import Random

_INFERRED = -1  # MLIR's mark for a size that follows from the rest


def _constant(m: sem.Machine, head: Head) -> sem.Array:
    return sem.Array.from_constant(head.attrs["values"])


def _concatenate(m: sem.Machine, head: Head, *parts: sem.Array) -> sem.Array:
    axis = common.axis_of(m, head, parts[0])
    common.need_sizes(m, len({(each.rank, *each.shape[:axis], *each.shape[axis + 1 :]) for each in parts}) == 1)
    return sem.concatenate(parts, axis)


def padded(x: sem.Array, amounts: Sequence[int], filler: sem.Array) -> sem.Array:
    """`amounts` has what goes before and what goes after, axis by axis."""
    for axis, sides in enumerate(zip(amounts[::2], amounts[1::2])):
        if any(sides):
            before, after = (filler.broadcast_to((*x.shape[:axis], size, *x.shape[axis + 1 :])) for size in sides)
            x = sem.concatenate([before, x, after], axis)
    return x


def _stated(m: sem.Machine, head: Head, shape: sem.Array, count: int) -> list[int]:
    """The numbers in a shape, where none can be inferred."""
    numbers: list[int] = m.concrete(shape)
    common.need_sizes(m, len(numbers) == count)
    if _INFERRED in numbers:
        raise sem.CannotRun(f"{head.op.name} leaves an amount open")
    m.undefined(any(each < 0 for each in numbers), "a negative amount")
    return numbers


def _pad(m: sem.Machine, head: Head, x: sem.Array, amounts: sem.Array, filler: sem.Array) -> sem.Array:
    return padded(x, _stated(m, head, amounts, 2 * x.rank), common.scalar(m, filler))


def _reshape(m: sem.Machine, head: Head, x: sem.Array, shape: sem.Array) -> sem.Array:
    sizes = m.concrete(shape)
    if sizes.count(_INFERRED) == 1 and 0 not in sizes:
        sizes[sizes.index(_INFERRED)] = x.size // -math.prod(sizes)
    m.undefined(any(size < 1 for size in sizes) or math.prod(sizes) != x.size, "a reshape that does not fit")
    return x.reshape(sizes)


def _reverse(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    return x[*[slice(None)] * common.axis_of(m, head, x), ::-1]


def _slice(m: sem.Machine, head: Head, x: sem.Array, start: sem.Array, size: sem.Array) -> sem.Array:
    starts, sizes = _stated(m, head, start, x.rank), m.concrete(size)
    common.need_sizes(m, len(sizes) == x.rank)
    ends = [whole if count == _INFERRED else first + count for first, count, whole in zip(starts, sizes, x.shape)]
    m.undefined(not all(first < end <= whole for first, end, whole in zip(starts, ends, x.shape)), sem.OUT_OF_BOUNDS)
    return x[tuple(map(slice, starts, ends))]


def _tile(m: sem.Machine, head: Head, x: sem.Array, multiples: sem.Array) -> sem.Array:
    pairs = list(zip(_stated(m, head, multiples, x.rank), x.shape))
    m.undefined(not all(copies for copies, _ in pairs), "a tensor without elements")
    spread = x.reshape([each for size in x.shape for each in (1, size)])
    return spread.broadcast_to([each for pair in pairs for each in pair]).reshape([*map(math.prod, pairs)])


def _transpose(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    common.need_sizes(m, sorted(head.attrs["perms"]) == list(range(x.rank)))
    return x.transpose(head.attrs["perms"])


def _positions(m: sem.Machine, values: sem.Array, rows: sem.Array) -> sem.Array:
    """Where the elements of these rows lie, batch by batch."""
    common.need_sizes(m, values.rank == 3 and rows.rank == 2 and rows.shape[0] == values.shape[0])
    batch, _, channels = values.shape
    flat, outside = sem.position(
        values.shape, [sem.iota(I64, (batch, 1, 1), 0), rows[..., None], sem.iota(I64, (channels,), 0)]
    )
    m.undefined(outside, sem.OUT_OF_BOUNDS)
    return flat


def _gather(m: sem.Machine, head: Head, values: sem.Array, rows: sem.Array) -> sem.Array:
    return sem.take(values, _positions(m, values, rows))


def _gather_runs(m: sem.Machine, head: Head, values: sem.Array, firsts: sem.Array, length: sem.Array) -> sem.Array:
    count = m.concrete(common.scalar(m, length))
    common.need_sizes(m, values.rank == 3 and firsts.rank == 2 and 0 < count <= values.shape[1])
    rows = firsts.convert(I64)[..., None] + sem.iota(I64, (count,), 0)
    return _gather(m, head, values, rows.reshape((firsts.shape[0], firsts.shape[1] * count)))


def _scatter(m: sem.Machine, head: Head, values: sem.Array, rows: sem.Array, updates: sem.Array) -> sem.Array:
    positions = _positions(m, values, rows)
    common.need_sizes(m, positions.shape == updates.shape)
    # A row that is written twice does not keep the number of its first writer.
    starts, writers = positions[..., 0], sem.iota(I64, rows.shape, 1)
    kept = sem.take(sem.put(sem.Array.full(I64, values.shape, 0), starts, writers), starts)
    m.undefined(kept.ne(writers), "a row is written twice")
    return sem.put(values, positions, updates)


def _transpose_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    (source,), order = operands, attrs["perms"]
    require(source.kind == "tensor" and source.is_ranked and not source.encoding, "expected a ranked tensor")
    require_static(source.with_shape([1]))
    require(order and sorted(order) == list(range(len(source.shape))), "expected a permutation")
    return source.with_shape(source.shape[axis] for axis in order)


def _sample_transpose(random: Random, wanted: Type | None) -> Sample:
    result = sample_tensor(random, wanted, ANY, least_rank=1)
    order = sampling.permutation(random, len(result.shape))
    return Sample({"perms": order}, [result.with_shape(result.shape[order.index(a)] for a in sorted(order))], result)


def _moves(head: Head) -> Work:
    return Work(0, 2 * size_in_bytes(head.type))


define(
    "const",
    0,
    _constant,
    attributes={"values": attributes.CONSTANT},
    infer=lambda attrs, operands, wanted: attrs["values"].type,
    work=per_element(0),
)
define("identity", 1, lambda m, head, x: x)
define("concat", 1, _concatenate, variadic=True, attributes=AXIS, work=_moves, **along_axis(ANY, sum, most=3))
define("pad", 3, _pad)
define("reshape", 2, _reshape, explicit_type=True, infer=view_type, work=lambda _: Work())
define("reverse", 1, _reverse, attributes=AXIS, work=_moves, **along_axis(ANY, sum))
define("slice", 3, _slice, explicit_type=True, infer=view_type, work=_moves)
define("tile", 2, _tile)
define(
    "transpose",
    1,
    _transpose,
    attributes={"perms": attributes.array("i32")},
    infer=_transpose_type,
    sample=_sample_transpose,
    axes=lambda head: transposing(head.attrs["perms"], "perms"),
    work=_moves,
)
define("gather", 2, _gather)
define("row_gather", 3, _gather_runs)
define("scatter", 3, _scatter)
