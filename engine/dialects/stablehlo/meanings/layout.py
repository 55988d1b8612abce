"""The meanings of the ops that move elements, and of their twins that take sizes as operands."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from congrue.engine.dialects.stablehlo.common import dilated, inverse
from congrue.engine.dialects.stablehlo.meanings.registry import MEANINGS, bounds, fitting, inferred, means, type_of
from congrue.engine.heads import Head, make_head
from congrue.engine.ir.attributes import freeze
from congrue.engine.ir.types import I1, I32
from congrue.engine.ops import lookup
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array, concatenate, where
from congrue.engine.semantics.derived import iota
from congrue.engine.semantics.interpreter import Machine

LARGEST_DYNAMIC = 1 << 24  # elements in a result whose shape is data


def _shape(head: Head, sizes: Sequence[int | None] = ()) -> tuple[int, ...]:
    """The result's shape, with `sizes` for the dimensions that its type leaves open."""
    shape = tuple([found if size is None else size for size, found in zip_longest(head.type.shape, sizes)])
    if None in shape or not head.type.is_ranked:
        raise CannotRun(f"nothing gives {head.op.name} the sizes of {head.type}")
    return shape  # type: ignore[return-value]


@means("reshape")
def _reshape(m: Machine, head: Head, x: Array) -> Array:
    """One dimension of the result may be bounded: it takes the elements that are left."""
    declared = head.type.shape
    known = math.prod(size for size in declared if size is not None)
    shape = _shape(head, [x.size // known] * len(declared) if known and declared.count(None) == 1 else ())
    m.undefined(x.size != math.prod(shape), "a reshape that does not fit")
    return x.reshape(shape)


@means("transpose")
def _transpose(m: Machine, head: Head, x: Array) -> Array:
    return x.transpose(head.attrs["permutation"])


@means("broadcast_in_dim")
def _broadcast_in_dim(m: Machine, head: Head, x: Array) -> Array:
    dimensions = head.attrs["broadcast_dimensions"]
    m.undefined(len(dimensions) != x.rank, "a broadcast that does not fit")
    sizes = dict(zip(dimensions, x.shape))
    shape = _shape(head, [sizes.get(each) for each in range(len(head.type.shape))])
    m.undefined(any(size not in (1, shape[each]) for each, size in sizes.items()), "a broadcast that does not fit")
    return (
        x.transpose(inverse(dimensions)).reshape([sizes.get(each, 1) for each in range(len(shape))]).broadcast_to(shape)
    )


@means("broadcast")
def _broadcast(m: Machine, head: Head, x: Array) -> Array:
    return x.broadcast_to(head.attrs["broadcast_sizes"] + x.shape)


@means("slice")
def _slice(m: Machine, head: Head, x: Array) -> Array:
    return x[tuple(map(slice, head.attrs["start_indices"], head.attrs["limit_indices"], head.attrs["strides"]))]


def pad(x: Array, value: Array, widths: Sequence[tuple[int, int, int]]) -> Array:
    """`widths` holds the low, high and interior padding of each dimension."""
    if not any(map(any, widths)):
        return x
    shape = [max(0, low + dilated(size, gap + 1) + high) for size, (low, high, gap) in zip(x.shape, widths)]
    filler = value.broadcast_to(shape)
    if not x.size or not filler.size:
        return filler
    sources, inside = [], np.array(True)
    for size, total, (low, _, gap) in zip(x.shape, shape, widths):
        source, rest = np.divmod(np.arange(total) - low, gap + 1)
        inside = inside[..., None] & (rest == 0) & (source >= 0) & (source < size)
        sources.append(source.clip(0, size - 1))
    return where(Array.of(I1, inside), x[np.ix_(*sources)], filler)


@means("pad")
def _pad(m: Machine, head: Head, x: Array, value: Array) -> Array:
    attrs = head.attrs
    return pad(x, value, list(zip(attrs["edge_padding_low"], attrs["edge_padding_high"], attrs["interior_padding"])))


@means("concatenate")
def _concatenate(m: Machine, head: Head, *parts: Array) -> Array:
    return concatenate(parts, head.attrs["dimension"])


@means("reverse")
def _reverse(m: Machine, head: Head, x: Array) -> Array:
    return x.move(lambda data: np.flip(data, tuple(each + 1 for each in head.attrs["dimensions"])))


@means("iota")
def _iota(m: Machine, head: Head) -> Array:
    return iota(head.type.element, _shape(head), head.attrs["iota_dimension"])


def _like_static(name: str, twin: str, *lists: str) -> None:
    """The op's last operands are the twin's attributes `lists`, or without any the shape of its result."""

    @means(name)
    def meaning(m: Machine, head: Head, *operands: Array) -> Array:
        static, count = lookup(f"stablehlo.{twin}"), len(lists) or 1
        assert static is not None
        data, given = operands[:-count], [m.concrete(each) for each in operands[-count:]]
        attrs: dict[str, Any] = {key: value for key, value in head.attrs.items() if key in static.attributes}
        attrs.update(zip(lists, map(freeze, given)))
        with fitting(m):
            wanted = inferred(static, attrs, data, head.type) if lists else head.type.element.with_shape(given[0])
            known = make_head(static, attrs, [type_of(each) for each in data], wanted)
        if math.prod(size or 1 for size in known.type.shape) > LARGEST_DYNAMIC:
            m.give_up()
        if twin == "broadcast_in_dim":
            _require_hints(m, head, data[0], known.type.shape)
        return MEANINGS[static.name](m, known, *data)


def _require_hints(m: Machine, head: Head, x: Array, shape: Sequence[int]) -> None:
    stays = [size == shape[each] for size, each in zip(x.shape, head.attrs["broadcast_dimensions"])]
    m.undefined(not all(stays[each] for each in head.attrs["known_nonexpanding_dimensions"]), "a dimension expands")


_like_static("dynamic_reshape", "reshape")
_like_static("dynamic_iota", "iota")
_like_static("dynamic_broadcast_in_dim", "broadcast_in_dim")
_like_static("real_dynamic_slice", "slice", "start_indices", "limit_indices", "strides")
_like_static("dynamic_pad", "pad", "edge_padding_low", "edge_padding_high", "interior_padding")
_like_static("dynamic_gather", "gather", "slice_sizes")
_like_static("dynamic_conv", "convolution", "padding")


@means("get_dimension_size")
def _get_dimension_size(m: Machine, head: Head, x: Array) -> Array:
    return Array.of(I32, x.shape[head.attrs["dimension"]])


@means("set_dimension_size")
def _set_dimension_size(m: Machine, head: Head, x: Array, given: Array) -> Array:
    dimension, wanted = head.attrs["dimension"], m.concrete(given)
    size = x.shape[dimension]
    most = bounds(head.operand_types[0])[dimension] if head.operand_types[0].is_ranked else None
    m.undefined(not 0 <= wanted <= (size if most is None else most), "the size exceeds the operand's")
    if wanted > size:  # What lay past the size, within the bound, is not specified.
        grown = (*x.shape[:dimension], wanted - size, *x.shape[dimension + 1 :])
        return concatenate([x, Array.poisoned(x.element, grown)], dimension)
    return x[(*[slice(None)] * dimension, slice(wanted))]
