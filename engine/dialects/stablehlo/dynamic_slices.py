"""StableHLO's ops that read or write one block, at a position which operands give."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from congrue.engine import semantics as sem
from congrue.engine.analysis import transfers
from congrue.engine.dialects.stablehlo.common import DIMENSIONS, define, sample_index, sample_tensor, scalar, shape_of
from congrue.engine.dialects.stablehlo.layout import copies_result
from congrue.engine.heads import Head
from congrue.engine.ir.types import I64, Shape, Type
from congrue.engine.ops import Attrs, Sample, Work, require, size_in_bytes
from congrue.engine.ops.axes import AxisMap, Relabelling, aligned

if TYPE_CHECKING:
    from random import Random


_FAR = 1 << 40  # beyond every dimension, and safe to add to


def read_index(m: sem.Machine, x: sem.Array) -> sem.Array:
    x = m.defined(x, "an index")
    if x.element.width == 64:
        x = sem.clamp(x, 0 if x.element.is_unsigned else -_FAR, _FAR)
    return x.convert(I64)


def require_indices(type: Type) -> Shape:
    require(type.is_integer and not type.is_bool, "indices are integers")
    return shape_of(type)


def require_fit(sizes: Sequence[int | None], shape: Shape) -> None:
    require(len(sizes) == len(shape), "one size is needed for each dimension")
    stated = [(size, whole) for size, whole in zip(sizes, shape) if size is not None]
    require(all(size >= 0 and (whole is None or size <= whole) for size, whole in stated), "too large")


def _require_starts(starts: Sequence[Type], rank: int) -> None:
    require(len(starts) == rank and len(set(starts)) <= 1, "one index, all of one type, is needed for each dimension")
    require(all(require_indices(each) == () for each in starts), "each index is a scalar")


def _block_axes(head: Head, block: Type) -> AxisMap:
    """An axis is free if the block spans it, since the start is then clamped to 0."""
    sizes = enumerate(zip(head.operand_types[0].shape, block.shape))
    cut = [axis for axis, (whole, size) in sizes if whole is None or whole != size]

    def changed(new: Relabelling) -> Attrs:
        require(new.positions(cut) == cut, "the starts would have to move with their axes")
        return {name: new.sizes(sizes) for name, sizes in head.attrs.items()}

    return aligned(head, cut, attributes=changed)


def _block(m: sem.Machine, shape: Sequence[int], sizes: Sequence[int], starts: Sequence[sem.Array]) -> sem.Array:
    """The positions of a block, moved as far as needed to lie inside."""
    corners = [sem.clamp(read_index(m, start), 0, whole - size) for start, whole, size in zip(starts, shape, sizes)]
    return sem.position(shape, [corner + sem.iota(I64, sizes, axis) for axis, corner in enumerate(corners)])[0]


def _dynamic_slice_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require_fit(attrs["slice_sizes"], shape_of(operands[0]))
    _require_starts(operands[1:], len(operands[0].shape))
    return operands[0].with_shape(attrs["slice_sizes"])


def _sample_dynamic_slice(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted)
    source = type.with_shape(size + random.choice((0, 0, 1, 2)) for size in type.shape)
    return Sample({"slice_sizes": type.shape}, [source, *[scalar(sample_index(random))] * len(type.shape)], type)


def _dynamic_slice(m: sem.Machine, head: Head, x: sem.Array, *starts: sem.Array) -> sem.Array:
    return sem.take(x, _block(m, x.shape, head.attrs["slice_sizes"], starts))


define(
    "dynamic_slice",
    1,
    variadic=True,
    attributes={"slice_sizes": DIMENSIONS},
    infer=_dynamic_slice_type,
    axes=lambda head: _block_axes(head, head.type),
    work=copies_result,
    sample=_sample_dynamic_slice,
    meaning=_dynamic_slice,
    transfer=transfers.MOVES_FIRST,
)


def _dynamic_update_slice_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(operands[0].element is operands[1].element, "the update has another element type")
    require_fit(shape_of(operands[1]), shape_of(operands[0]))
    _require_starts(operands[2:], len(operands[0].shape))
    return operands[0]


def _sample_dynamic_update_slice(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted)
    update = type.with_shape(random.choice((size, size, min(size, 1), random.randint(0, size))) for size in type.shape)
    return Sample({}, [type, update, *[scalar(sample_index(random))] * len(type.shape)], type)


def _dynamic_update_slice(m: sem.Machine, head: Head, x: sem.Array, update: sem.Array, *starts: sem.Array) -> sem.Array:
    return sem.put(x, _block(m, x.shape, update.shape, starts), update)


define(
    "dynamic_update_slice",
    2,
    variadic=True,
    infer=_dynamic_update_slice_type,
    axes=lambda head: _block_axes(head, head.operand_types[1]),
    work=lambda head: Work(bytes=size_in_bytes(head.type) + size_in_bytes(head.operand_types[1])),
    sample=_sample_dynamic_update_slice,
    meaning=_dynamic_update_slice,
)
