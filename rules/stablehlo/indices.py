"""Indices that are constants, and the slices that they amount to."""

from collections.abc import Sequence
from typing import Any

from congrue.engine.dialects.stablehlo.common import inverse, others, pick
from congrue.engine.dialects.stablehlo.indexing import as_gather, scattered_sizes, window_dimensions
from congrue.engine.einsum.stablehlo import overwrites
from congrue.engine.ir.attributes import Struct
from congrue.engine.ir.types import Shape, Type
from congrue.engine.language.helpers import helper
from congrue.engine.ops import Attrs, require
from congrue.engine.terms import Term
from congrue.engine.views.stablehlo import around
from congrue.engine.views.writes import Box, Writes
from congrue.rules.stablehlo.axes import Dimensions, is_sorted, proper

__all__ = ["around", "overwrites"]

MOST_INDICES = 4096


@helper
def numbers_in(x: Term) -> tuple[int, ...] | None:
    """The elements of a small integer constant, or of a constant shape."""
    if x.key == "shape.const_shape":
        return tuple(x.attrs["shape"].array().tolist())
    if not (x.constant and x.constant.is_decoded and x.type.is_integer) or (x.type.size or 0) > MOST_INDICES:
        return None
    value = x.constant.value
    return tuple(x.constant.array().ravel().tolist()) if value is None else (int(value),) * (x.type.size or 0)


@helper
def corner(starts: Sequence[Term], sizes: Shape, shape: Shape) -> Dimensions | None:
    """Where a block lies once its start is clamped, if every index is constant or has no room to matter."""
    found = []
    for start, size, whole in zip(starts, sizes, shape):
        (given,) = (0,) if size == whole is not None else numbers_in(start) or (None,)
        if given is None or (None in (size, whole) and given > 0):
            return None
        found.append(max(0, given if None in (size, whole) else min(given, whole - size)))
    return tuple(found)


def _updated(write: Term) -> Box | None:
    x, update, *starts = write.args
    first = corner(starts, update.type.shape, x.type.shape) if x.type.is_static and update.type.is_static else None
    return None if first is None else tuple((at, at + size - 1) for at, size in zip(first, update.type.shape))


_UPDATES = Writes("stablehlo.dynamic_update_slice", 0, _updated)


@helper
def without_updates_beside(x: Term, bounds: Attrs) -> Term:
    """What a slice with these bounds can read in place of `x`."""
    return _UPDATES.skip(x, tuple((a, b - 1) for a, b in zip(bounds["start_indices"], bounds["limit_indices"])))


def _vectors(indices: Term, numbers: Struct) -> tuple[list[list[int]], Shape]:
    """The constant index vectors in row-major order, and the shape of their batch."""
    require(numbers_in(indices) and not numbers.operand_batching_dims)
    assert indices.constant is not None
    array, vector = indices.constant.array(), numbers.index_vector_dim
    array = array[..., None] if vector == array.ndim else array.transpose(*others(array.ndim, [vector]), vector)
    return array.reshape(-1, array.shape[-1]).tolist(), array.shape[:-1]


@helper
def gather_as_slice(shape: Shape, indices: Term, numbers: Struct, sizes: Shape) -> dict[str, Any] | None:
    """The slice that a gather takes, in the same order: one block, or evenly spaced blocks of thickness 1."""
    vectors, batch = _vectors(indices, numbers)
    corners = []
    for vector in vectors:
        given = dict(zip(numbers.start_index_map, vector))
        corners.append([max(0, min(given.get(at, 0), whole - sizes[at])) for at, whole in enumerate(shape)])
    first, strides = corners[0], [1] * len(shape)
    if len(corners) > 1:
        (along,) = [at for at, each in enumerate(zip(*corners)) if len(set(each)) > 1]
        step = strides[along] = corners[1][along] - first[along]
        # The operand's dimension that each of the result's runs along.
        sources = (*window_dimensions(numbers, len(shape)), *[along] * len(batch))
        order = inverse(numbers.offset_dims + others(len(sources), numbers.offset_dims))
        counts = pick(pick(sizes, sources[: len(numbers.offset_dims)]) + batch, order)
        is_even = all(each[along] == first[along] + at * step for at, each in enumerate(corners))
        if step <= 0 or sizes[along] != 1 or not is_even or not is_sorted(pick(pick(sources, order), proper(counts))):
            return None
    limits = [start + size for start, size in zip(corners[-1], sizes)]
    return {"start_indices": first, "limit_indices": limits, "strides": strides}


@helper
def scattered_block(shape: Shape, indices: Term, updates: Shape, numbers: Struct) -> tuple[Dimensions, Shape] | None:
    """The corner and the sizes of the one block that a scatter writes, if it lies inside."""
    numbers = as_gather(numbers)
    (vector,), _ = _vectors(indices, numbers)
    given, sizes = dict(zip(numbers.start_index_map, vector)), scattered_sizes(numbers, len(shape), updates)
    starts = tuple([given.get(at, 0) for at in range(len(shape))])
    fits = all(0 <= start <= whole - size for start, size, whole in zip(starts, sizes, shape))
    return (starts, tuple(sizes)) if fits else None


@helper
def fixed_shape(type: Type, sizes: Term) -> Type | None:
    """The static type of an op whose shape is an operand, where either says what it is."""
    known = type.shape if type.is_static else numbers_in(sizes)
    fits = known is not None and all(size in (None, each) for size, each in zip(type.shape, known, strict=True))
    return type.with_shape(known) if fits and known is not None else None
