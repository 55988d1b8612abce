"""The `tensor` ops that regroup dimensions."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from congrue.engine import sampling
from congrue.engine import semantics as sem
from congrue.engine.dialects.tensor.entries import (
    define,
    dynamic_operands,
    require_indices,
    require_ranked,
    require_sizes,
    require_tensor,
    sample_any,
    sample_ranked,
    view,
)
from congrue.engine.dialects.tensor.mixed import MIXED, merge, product
from congrue.engine.dialects.tensor.run_time_sizes import fitted, read_sizes
from congrue.engine.heads import Head
from congrue.engine.ir import types
from congrue.engine.ir.attributes import NESTED_INTEGERS
from congrue.engine.ir.types import I32, INDEX, Shape, Type
from congrue.engine.ops import Attrs, Effect, Sample, require
from congrue.engine.ops.axes import AxisMap, Relabelling, reshaping

if TYPE_CHECKING:
    from random import Random


_GROUPS = {"reassociation": NESTED_INTEGERS}


def _reshape_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    source, shape, result = require_tensor(operands[0]), require_ranked(operands[1]), require_tensor(wanted)
    require(shape.rank == 1 and shape.is_signless, "the shape is no vector of integers")
    require(source.element is result.element, "the elements differ in type")
    require(not result.is_ranked or shape.shape[0] == result.rank, "the shape's length is not the rank")
    require(source.size is None or result.size in (None, source.size), "the numbers of elements differ")
    return result


def _sample_reshape(random: Random, wanted: Type | None) -> Sample:
    result = sample_any(random, wanted)
    sizes = sampling.sharpen(random, result.shape) if result.is_ranked else sampling.shape(random)
    shape = types.tensor([result.rank if result.is_ranked else random.choice((None, len(sizes)))], INDEX)
    other = sampling.blur(random, sampling.factors(random, product(sizes) or 0, random.randint(1, 3)))
    source = random.choice((result, types.tensor(None, result.element), *[types.tensor(other, result.element)] * 2))
    return Sample({}, [source, shape if random.random() < 0.8 else shape.with_element(I32)], result)


def _reshape(m: sem.Machine, head: Head, x: sem.Array, shape: sem.Array) -> sem.Array:
    return fitted(m, x.reshape(read_sizes(m, [shape[axis] for axis in range(shape.size)], x.size)), head.type)


define("reshape", 2, _reshape_type, _sample_reshape, _reshape, view, explicit_type=True, constant_type=lambda *_: None)


def _collapsed(groups: Sequence[Sequence[int]], shape: Shape) -> Shape:
    if groups:
        require(all(groups) and [axis for group in groups for axis in group] == list(range(len(shape))), "bad groups")
    else:
        require(all(size == 1 for size in shape), "only unit dimensions collapse to rank 0")
    return tuple(product([shape[axis] for axis in group]) for group in groups)


def _reassociation(narrow: Shape, wide: Shape) -> list[list[int]]:
    """The dimensions of the wide shape that make up each of the narrow one's. Both are static."""
    groups, left = [], list(range(len(wide)))
    for size in narrow:
        require(left, "the ranks do not correspond")
        groups.append([left.pop(0)])
        while left and math.prod(wide[axis] for axis in groups[-1]) < size:
            groups[-1].append(left.pop(0))
    return [*groups[:-1], groups[-1] + left] if groups else []


def _regrouping_axes(head: Head) -> AxisMap | None:
    def changed(new: Relabelling) -> Attrs:
        new.require_order()
        require(None not in new.shape, "a size is dynamic")
        if "static_output_shape" not in head.attrs:
            return {"reassociation": _reassociation(new.shape, new.shapes[0])}
        return {"reassociation": _reassociation(new.shapes[0], new.shape), "static_output_shape": new.shape}

    return reshaping(head, attributes=changed) if len(head.operand_types) == 1 else None


def _collapse_shape_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    source = require_ranked(operands[0])
    shape = _collapsed(attrs["reassociation"], source.shape)
    result = require_ranked(wanted or types.tensor(shape, source.element))
    require(result.shape == shape and result.element is source.element, "the types do not correspond")
    return result


def _sample_collapse_shape(random: Random, wanted: Type | None) -> Sample:
    result = sample_ranked(random, wanted)
    shape: list[int | None] = [] if result.shape else [1] * random.randint(0, 2)
    groups = []
    for size in result.shape:
        count = random.choice((1, 1, 2, 2, 3) if len(shape) < 3 else (1,))
        groups.append(range(len(shape), len(shape) + count))
        if size is None:
            group = [None, *(random.choice((None, 1, 1, 2, 3)) for _ in range(count - 1))]
            shape += random.sample(group, count)
        else:
            shape += sampling.factors(random, size, count)
    return Sample({"reassociation": groups}, [result.with_shape(shape)], result)


def _collapse_shape(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    return x.reshape([math.prod(x.shape[axis] for axis in group) for group in head.attrs["reassociation"]])


define(
    "collapse_shape",
    1,
    _collapse_shape_type,
    _sample_collapse_shape,
    _collapse_shape,
    view,
    attributes=_GROUPS,
    effect=Effect.PURE,
    axes=_regrouping_axes,
)


def _expand_shape_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    source, sizes = require_ranked(operands[0]), attrs["static_output_shape"]
    require_sizes(sizes)
    require_indices(operands[1:], sizes.count(None))
    result = require_ranked(wanted or types.tensor(sizes, source.element))
    require(result.element is source.element and len(sizes) == result.rank, "the types do not correspond")
    require(all(size in (None, given) for size, given in zip(result.shape, sizes)), "the output shape differs")
    require(_collapsed(attrs["reassociation"], result.shape) == source.shape, "the types do not correspond")
    return result


def _sample_expand_shape(random: Random, wanted: Type | None) -> Sample:
    result = sample_ranked(random, wanted)
    groups: list[list[int]] = []
    if set(result.shape) != {1} or random.random() < 0.5:
        for axis in range(len(result.shape)):
            if not groups or random.random() < 0.5:
                groups.append([])
            groups[-1].append(axis)
    source = result.with_shape(product([result.shape[axis] for axis in group]) for group in groups)
    attrs = {"reassociation": groups, "static_output_shape": result.shape}
    return Sample(attrs, [source, *dynamic_operands(result.shape)], result)


def _expand_shape(m: sem.Machine, head: Head, x: sem.Array, *sizes: sem.Array) -> sem.Array:
    (entries,) = merge([head.attrs["static_output_shape"]], sizes)
    groups = zip(head.attrs["reassociation"], x.shape)
    shape = [size for group, whole in groups for size in read_sizes(m, [entries[axis] for axis in group], whole)]
    return fitted(m, x.reshape(shape or read_sizes(m, entries, 1)), head.type)


define(
    "expand_shape",
    1,
    _expand_shape_type,
    _sample_expand_shape,
    _expand_shape,
    view,
    variadic=True,
    attributes={**_GROUPS, "static_output_shape": MIXED},
    axes=_regrouping_axes,
)
