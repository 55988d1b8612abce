"""The meanings of the ops that read or write at positions which an operand gives."""

from collections.abc import Sequence

from congrue.engine.dialects.stablehlo.common import inverse, others, pick
from congrue.engine.dialects.stablehlo.indexing import as_gather, gathered_shape, scattered_sizes, window_dimensions
from congrue.engine.dialects.stablehlo.meanings.reductions import combine_at, grouped, repeats
from congrue.engine.dialects.stablehlo.meanings.registry import fitting, means, require_one_shape
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import Struct
from congrue.engine.ir.types import I1, I64
from congrue.engine.semantics.arrays import Array, where
from congrue.engine.semantics.derived import clamp, iota, position, put, take
from congrue.engine.semantics.interpreter import Machine

_FAR = 1 << 40  # beyond every dimension, and safe to add to


def _index(m: Machine, x: Array) -> Array:
    x = m.defined(x, "an index")
    if x.element.width == 64:
        x = clamp(x, 0 if x.element.is_unsigned else -_FAR, _FAR)
    return x.convert(I64)


def _block(m: Machine, shape: Sequence[int], sizes: Sequence[int], starts: Sequence[Array]) -> Array:
    """The positions of a block, moved as far as needed to lie inside."""
    corners = [clamp(_index(m, start), 0, whole - size) for start, whole, size in zip(starts, shape, sizes)]
    return position(shape, [corner + iota(I64, sizes, axis) for axis, corner in enumerate(corners)])[0]


@means("dynamic_slice")
def _dynamic_slice(m: Machine, head: Head, x: Array, *starts: Array) -> Array:
    return take(x, _block(m, x.shape, head.attrs["slice_sizes"], starts))


@means("dynamic_update_slice")
def _dynamic_update_slice(m: Machine, head: Head, x: Array, update: Array, *starts: Array) -> Array:
    return put(x, _block(m, x.shape, update.shape, starts), update)


def _positions(numbers: Struct, sizes: Sequence[int], shape: Sequence[int], indices: Array, clamps: bool) -> Array:
    """In the shape of a gather's result, the position that each element comes from; -1 outside the operand."""
    vector, along = numbers.index_vector_dim, window_dimensions(numbers, len(shape))
    indices = indices[..., None] if vector == indices.rank else indices
    batch = others(indices.rank, [vector])
    whole = pick(indices.shape, batch) + pick(sizes, along)
    indices = indices.transpose((vector, *batch))[(..., *[None] * len(along))]
    coordinates = [Array.of(I64, 0)] * len(shape)
    for entry, each in enumerate(numbers.start_index_map):
        coordinates[each] = clamp(indices[entry], 0, shape[each] - sizes[each]) if clamps else indices[entry]
    for each, other in zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims):
        coordinates[each] = iota(I64, whole, batch.index(other))
    for axis, each in enumerate(along, len(batch)):
        coordinates[each] += iota(I64, whole, axis)
    flat, outside = position(shape, coordinates)
    placed = others(len(whole), numbers.offset_dims) + numbers.offset_dims
    return (flat if clamps else where(outside, -1, flat)).broadcast_to(whole).transpose(inverse(placed))


def _require_sorted(m: Machine, numbers: Struct, indices: Array) -> None:
    """The index vectors of each batch must not fall, read in the order of the operand's dimensions."""
    vector, batching = numbers.index_vector_dim, numbers.start_indices_batching_dims
    indices = indices[..., None] if vector == indices.rank else indices
    rows = grouped(indices, [vector], batching, others(indices.rank, [vector], batching))
    falls = Array.of(I1, 0)
    for entry in reversed(inverse(numbers.start_index_map)):
        earlier, later = rows[entry, :, :-1], rows[entry, :, 1:]
        falls = (later < earlier) | (later.eq(earlier) & falls)
    m.undefined(falls, "the indices are not sorted")


@means("gather")
def _gather(m: Machine, head: Head, x: Array, indices: Array) -> Array:
    attrs = head.attrs
    if attrs["indices_are_sorted"]:
        _require_sorted(m, attrs["dimension_numbers"], m.defined(indices, "an index"))
    return take(x, _positions(attrs["dimension_numbers"], attrs["slice_sizes"], x.shape, _index(m, indices), True))


@means("scatter")
def _scatter(m: Machine, head: Head, *operands: Array) -> list[Array]:
    count, numbers = len(operands) // 2, as_gather(head.attrs["scatter_dimension_numbers"])
    targets, updates = operands[:count], operands[count + 1 :]
    require_one_shape(m, targets)
    shape, indices = targets[0].shape, operands[count]
    sizes = scattered_sizes(numbers, len(shape), updates[0].shape)
    # Unlike a gather, a scatter may index an empty dimension: all its updates are then dropped.
    room = [1 if not size and each in numbers.collapsed_slice_dims else size for each, size in enumerate(shape)]
    with fitting(m):
        written = gathered_shape(numbers, sizes, tuple(room), indices.shape)
    m.undefined(any(each.shape != written for each in updates), "the operands' shapes disagree")
    positions = _positions(numbers, sizes, shape, _index(m, indices), False)
    if head.attrs["indices_are_sorted"]:
        _require_sorted(m, numbers, m.defined(indices, "an index"))
    if head.attrs["unique_indices"]:
        m.undefined(repeats(positions), "the indices are not unique")
    # The specification drops the elements that fall outside, and XLA every window that has any.
    window = tuple(at + 1 for at in numbers.offset_dims)
    m.unspecified(
        lambda: (positions >= 0) & (positions < 0).move(lambda each: each.max(window, keepdims=True, initial=False))
    )
    return combine_at(m, m.regions[0], targets, positions, updates)
