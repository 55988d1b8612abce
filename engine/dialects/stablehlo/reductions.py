"""StableHLO's ops that run a body on scalars: reductions, windows, sorting and maps."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from congrue.engine import sampling
from congrue.engine.dialects.stablehlo.common import (
    BODY,
    DIMENSIONS,
    FALSE_BY_DEFAULT,
    NUMBERS,
    PADDING,
    STEPS,
    define,
    filled,
    inverse,
    others,
    pick,
    require_body,
    require_dimensions,
    sample_combiner,
    sample_tensor,
    scalar,
    shape_of,
    window_count,
)
from congrue.engine.dialects.stablehlo.contractions import sample_window, unless_all
from congrue.engine.dialects.stablehlo.elementwise import natural_order
from congrue.engine.dialects.stablehlo.layout import scalar_after_first
from congrue.engine.heads import Body, Head, build_op, make_head
from congrue.engine.ir import attributes, types
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.types import I1, Shape, Type
from congrue.engine.monoids import MONOIDS
from congrue.engine.ops import Attrs, Sample, Work, elements, lookup, require, traffic
from congrue.engine.ops.axes import AxisMap, Relabelling, aligned, along, reducing

if TYPE_CHECKING:
    from random import Random


def running_body(head: Head, times: float) -> Work:
    body = head.attrs.get("body")
    return Work(times * (len(body.block.ops) - 1 if isinstance(body, Body) else 1), traffic(head))


def common_shape(inputs: Sequence[Type]) -> Shape:
    require(len({shape_of(each) for each in inputs}) == 1, "the inputs differ in shape")
    return inputs[0].shape


def _inputs(attrs: Attrs, operands: Sequence[Type]) -> Sequence[Type]:
    """The first half of the operands, once the initial values and the body agree with them."""
    inputs = operands[: len(operands) // 2]
    require(list(operands[len(inputs) :]) == list(map(scalar, inputs)), "each input needs a scalar of its type")
    require_body(attrs["body"], [*inputs, *inputs], inputs)
    return inputs


def _reduce(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    inputs = _inputs(attrs, operands)
    shape = common_shape(inputs)
    require_dimensions(attrs["dimensions"], len(shape))
    return types.results(each.with_shape(pick(shape, others(len(shape), attrs["dimensions"]))) for each in inputs)


def _sample_reduce(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted)
    count = random.choice((0, 1, 1, 1, 1, 2, 2))
    sizes = sampling.shape(random, count) + type.shape
    dimensions = sampling.subset(random, len(sizes), count, ordered=random.random() < 0.8)
    source = type.with_shape(pick(sizes, inverse(dimensions + others(len(sizes), dimensions))))
    return Sample({"dimensions": dimensions, "body": sample_combiner(random, type)}, [source, scalar(type)], type)


def _reduce_axes(head: Head) -> AxisMap:
    source, rank = len(head.operand_types[0].shape), len(head.types[0].shape)

    def changed(new: Relabelling) -> Attrs:
        if head.attrs["body"] not in MONOIDS:  # any other body may depend on the order of the elements
            new.require_order()
        return {"dimensions": sorted(new.positions(range(rank, source), 0))}

    inputs = (reducing(source, head.attrs["dimensions"]),) * len(head.types)
    return AxisMap(inputs, rank, summed=range(rank, source), attributes=changed)


define(
    "reduce",
    2,
    variadic=True,
    attributes={"dimensions": DIMENSIONS},
    payloads=[BODY],
    infer=_reduce,
    axes=_reduce_axes,
    constant_type=scalar_after_first,
    work=lambda head: running_body(head, elements(head.operand_types[0])),
    sample=_sample_reduce,
)


def windows(attrs: Attrs, rank: int) -> list[tuple[int, int, tuple[int, int], int, int]]:
    """For each dimension: the window's size, its stride, the padding, and the two dilations."""
    names = ("window_dimensions", "window_strides", "base_dilations", "window_dilations")
    sizes, strides, base, spread = (filled(attrs.get(name, ()), rank) for name in names)
    return list(zip(sizes, strides, filled(attrs["padding"], rank, (0, 0)), base, spread))


def _window_counts(attrs: Attrs, shape: Shape) -> list[int | None]:
    require(len(attrs["window_dimensions"]) == len(shape) and all(attrs["window_dimensions"]), "a window is empty")
    return [window_count(size, *window) for size, window in zip(shape, windows(attrs, len(shape)))]


def _reduce_window(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    inputs = _inputs(attrs, operands)
    counts = _window_counts(attrs, common_shape(inputs))
    return types.results(each.with_shape(counts) for each in inputs)


def _sample_reduce_window(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted, least_rank=1)
    plain = random.random() < 0.3
    drawn = [
        (count * (width := random.randint(1, 3) if count == 1 else 1), width, 1, (0, 0), 1, 1)
        if plain
        else sample_window(random, count)
        for count in type.shape
    ]
    sizes, widths, strides, padding, base, spread = zip(*drawn)
    attrs = {
        "window_dimensions": widths,
        "window_strides": unless_all(strides),
        "base_dilations": unless_all(base),
        "window_dilations": unless_all(spread),
        "padding": unless_all(padding, (0, 0)),
        "body": sample_combiner(random, type),
    }
    return Sample(attrs, [type.with_shape(sizes), scalar(type)], type)


def _window_axes(head: Head) -> AxisMap:
    """An axis is free if each element along it is a window by itself."""

    def changed(new: Relabelling) -> Attrs:
        new.require_order()  # the elements of a window are visited in the order of its axes
        rank = new.old.rank
        attrs = {"window_dimensions": new.per_axis(filled(head.attrs["window_dimensions"], rank), 1)}
        for name in head.op.attributes.keys() - attrs.keys():
            neutral = (0, 0) if name == "padding" else 1
            attrs[name] = list(unless_all(new.per_axis(filled(head.attrs[name], rank, neutral), neutral), neutral))
        return attrs

    steps = enumerate(windows(head.attrs, len(head.types[0].shape)))
    return aligned(head, [axis for axis, step in steps if step[:4] != (1, 1, (0, 0), 1)], attributes=changed)


def _window_work(head: Head, counted: Type) -> Work:
    return running_body(head, elements(counted) * math.prod(head.attrs["window_dimensions"]))


define(
    "reduce_window",
    2,
    variadic=True,
    attributes={
        "window_dimensions": DIMENSIONS,
        "window_strides": STEPS,
        "base_dilations": STEPS,
        "window_dilations": STEPS,
        "padding": PADDING,
    },
    payloads=[BODY],
    infer=_reduce_window,
    axes=_window_axes,
    constant_type=scalar_after_first,
    work=lambda head: _window_work(head, head.types[0]),
    sample=_sample_reduce_window,
)


def _select_and_scatter(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    type, source, initial = operands
    require(source is type.with_shape(_window_counts(attrs, shape_of(type))), "one source element a window is needed")
    require(initial is scalar(type), "the initial value is not a scalar of the same type")
    require_body(attrs["select"], [type, type], [I1])
    require_body(attrs["body"], [type, type], [type])
    return type


define(
    "select_and_scatter",
    3,
    attributes={"window_dimensions": DIMENSIONS.optional(()), "window_strides": STEPS, "padding": PADDING},
    payloads=[BODY._replace(name="select"), BODY],
    infer=_select_and_scatter,
    work=lambda head: _window_work(head, head.operand_types[1]),
)


def _sort(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    rank = len(common_shape(operands))
    require(-rank <= attrs["dimension"] < rank, "the dimension is out of range")
    require_body(attrs["body"], [each for each in operands for _ in range(2)], [I1])
    return types.results(operands)


def _sort_work(head: Head) -> Work:
    type = head.types[0]
    length = elements(type.with_shape([type.shape[head.attrs["dimension"]]]))
    return running_body(head, elements(type) * math.log2(max(2, length)))


def _sample_sort(random: Random, wanted: Type | None) -> Sample:
    sorted_types = wanted.members if wanted and wanted.members else [sample_tensor(random, wanted, least_rank=1)]
    key = sample_tensor(random, sorted_types[0], least_rank=1)
    arguments = [Value(scalar(each)) for each in sorted_types for _ in range(2)]
    order = {
        "comparison_direction": random.choice(("LT", "GT")),
        "compare_type": "TOTALORDER" if key.is_float else natural_order(key),
    }
    compare = lookup("stablehlo.compare")
    assert compare is not None
    compared = build_op(make_head(compare, order, [scalar(key)] * 2), arguments[:2])
    body = Body(Block(arguments, [compared, Op(BODY.terminator, list(compared.results))]))
    attrs = {"dimension": random.randrange(-1, len(key.shape)), "is_stable": True, "body": body}
    return Sample(attrs, sorted_types, types.results(sorted_types))


define(
    "sort",
    1,
    variadic=True,
    attributes={"dimension": attributes.integer().optional(-1), "is_stable": FALSE_BY_DEFAULT},
    payloads=[BODY],
    infer=_sort,
    axes=along("dimension"),
    work=_sort_work,
    sample=_sample_sort,
)


def _map(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    shape, body = common_shape(operands), attrs["body"]
    require(attrs["dimensions"] == tuple(range(len(shape))), "a map covers every dimension")
    result = body.block.ops[-1].operands[0].type if isinstance(body, Body) else operands[0]
    require_body(body, operands, [result])
    return result.with_shape(shape)


def _sample_map(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted)
    return Sample({"dimensions": range(len(type.shape)), "body": sample_combiner(random, type)}, [type, type], type)


define(
    "map",
    1,
    variadic=True,
    attributes={"dimensions": DIMENSIONS},
    payloads=[BODY],
    gives=NUMBERS,
    infer=_map,
    axes=lambda head: aligned(head, attributes=lambda new: {"dimensions": range(len(new.result))}),
    work=lambda head: running_body(head, elements(head.type)),
    sample=_sample_map,
)
