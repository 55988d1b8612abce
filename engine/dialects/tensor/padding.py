"""The `tensor` ops that make a tensor longer: `pad` and `concat`."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from congrue.engine import sampling
from congrue.engine import semantics as sem
from congrue.engine.dialects.tensor.entries import (
    BODY,
    blurred,
    copies_result,
    define,
    dynamic_operands,
    require_indices,
    require_ranked,
    require_sizes,
    require_yields,
    sample_body,
    sample_ranked,
)
from congrue.engine.dialects.tensor.mixed import MIXED, PADDING, compatible, merge, segments, total
from congrue.engine.dialects.tensor.run_time_sizes import ELEMENTS_PER_FUEL, fitted, read_sizes
from congrue.engine.heads import Head
from congrue.engine.ir import attributes, types
from congrue.engine.ir.attributes import UNIT
from congrue.engine.ir.types import INDEX, Type
from congrue.engine.ops import Attrs, Sample, require
from congrue.engine.ops.axes import AxisMap, Relabelling, along

if TYPE_CHECKING:
    from random import Random


def _pad_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    source, (low, high) = require_ranked(operands[0]), (attrs[name] for name in PADDING)
    require(len(low) == len(high) == source.rank, "expected one entry per dimension")
    require_indices(operands[1:], (low + high).count(None))
    require(all(each is None or each >= 0 for each in low + high), "padding is negative")
    shape = [total(sizes) for sizes in zip(low, source.shape, high)]
    require_sizes(shape)
    result = require_ranked(wanted or types.tensor(shape, source.element))
    require(result.element is source.element and result.rank == source.rank, "the types do not correspond")
    require(all(size in (None, given) for size, given in zip(shape, result.shape)), "the padded shape differs")
    require_yields(attrs["body"], result)
    return result


def _sample_pad(random: Random, wanted: Type | None) -> Sample:
    result = sample_ranked(random, wanted)
    padded = random.choice((0, 0.5, 1))
    sizes = sampling.sharpen(random, result.shape)
    cuts = [sampling.parts(random, size, 3) if random.random() < padded else (0, size, 0) for size in sizes]
    low, shape, high = (list(blurred(random, [cut[part] for cut in cuts])) for part in range(3))
    for axis, size in enumerate(result.shape):
        if size is None and total([low[axis], shape[axis], high[axis]]) is not None:
            random.choice((low, shape, shape, high))[axis] = None
    body, captured = sample_body(random, result)
    attrs = {**dict(zip(PADDING, (low, high))), "body": body, "nofold": random.random() < 0.1}
    return Sample(attrs, [result.with_shape(shape), *dynamic_operands(low, high), *captured], result)


def _pad_axes(head: Head) -> AxisMap | None:
    """A dimension is free if it is not padded. There is no map where the padding depends on the position."""
    block, rank = head.attrs["body"].block, len(head.type.shape)
    if head.attrs["nofold"] or any(value in block.arguments[:rank] for op in block.ops for value in op.operands):
        return None

    def changed(new: Relabelling) -> Attrs:
        if any(None in head.attrs[name] for name in PADDING):  # The operands that give these stay in their order.
            new.require_order()
        return {name: new.per_axis(head.attrs[name], 0) for name in PADDING}

    padded = [axis for axis in range(rank) if any(head.attrs[name][axis] != 0 for name in PADDING)]
    return AxisMap((tuple(range(rank)),), rank, padded, attributes=changed)


def _pad(m: sem.Machine, head: Head, x: sem.Array, *operands: sem.Array) -> sem.Array:
    low, high = (read_sizes(m, entries) for entries in merge([head.attrs[name] for name in PADDING], operands))
    shape = [sum(sizes) for sizes in zip(low, x.shape, high)]
    if operands and math.prod(size or 1 for size in shape) > m.settings.fuel * ELEMENTS_PER_FUEL:
        m.give_up()
    result = fitted(m, sem.Array.poisoned(x.element, shape), head.type)
    if not shape:
        return x
    inside = tuple(slice(start, start + size) for start, size in zip(low, x.shape))
    outside = sem.np.ones(shape, bool)
    outside[inside] = False
    # The region runs for the padding alone.
    places = sem.np.nonzero(outside)
    (padding,) = m.map(m.regions[0], [sem.Array.of(INDEX, each) for each in places])
    return sem.updated(sem.updated(result.frozen(), places, padding), inside, x)


define(
    "pad",
    1,
    _pad_type,
    _sample_pad,
    _pad,
    copies_result,
    variadic=True,
    attributes={**dict.fromkeys(PADDING, MIXED), "nofold": UNIT, "operandSegmentSizes": attributes.array("i32")},
    derived={"operandSegmentSizes": segments(1, PADDING)},
    payloads=BODY,
    axes=_pad_axes,
)


def _concat_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    first, axis = require_ranked(operands[0]), attrs["dim"]
    require(0 <= axis < len(first.shape), "no such dimension")
    require(all(require_ranked(each).rank == first.rank and each.element is first.element for each in operands))
    shape = []
    for position, sizes in enumerate(zip(*(each.shape for each in operands))):
        known = set(sizes) - {None}
        require(position == axis or len(known) <= 1, "the shapes disagree")
        shape.append(total(sizes) if position == axis else min(known, default=None))
    inferred = types.tensor(shape, first.element)
    result = require_ranked(wanted or inferred)
    require(result.element is first.element and compatible(result, inferred), "the types do not correspond")
    return result


def _sample_concat(random: Random, wanted: Type | None) -> Sample:
    result = sample_ranked(random, wanted, least_rank=1)
    sizes = sampling.sharpen(random, result.shape)
    axis = random.randrange(len(sizes))
    shapes = [
        blurred(random, [*sizes[:axis], part, *sizes[axis + 1 :]])
        for part in sampling.parts(random, sizes[axis], random.choice((1, 2, 2, 2, 3)))
    ]
    return Sample({"dim": axis}, [result.with_shape(shape) for shape in shapes], result)


def _concat(m: sem.Machine, head: Head, *parts: sem.Array) -> sem.Array:
    axis = head.attrs["dim"]
    m.undefined(len({each.shape[:axis] + each.shape[axis + 1 :] for each in parts}) > 1, "the shapes disagree")
    return fitted(m, sem.concatenate(parts, axis), head.type)


define(
    "concat",
    1,
    _concat_type,
    _sample_concat,
    _concat,
    copies_result,
    variadic=True,
    attributes={"dim": attributes.integer()},
    constant_type=None,
    axes=along("dim"),
)
