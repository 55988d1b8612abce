"""StableHLO's ops that run a body on each window of a tensor."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from congrue.engine import semantics as sem
from congrue.engine.analysis import transfers
from congrue.engine.dialects.stablehlo.combining import combine_at, reduce_last
from congrue.engine.dialects.stablehlo.common import (
    BODY,
    DIMENSIONS,
    PADDING,
    STEPS,
    define,
    dilated,
    filled,
    require_body,
    sample_combiner,
    sample_tensor,
    scalar,
    shape_of,
    unless_all,
    window_count,
)
from congrue.engine.dialects.stablehlo.layout import scalar_after_first
from congrue.engine.dialects.stablehlo.reductions import reduced_inputs, running_body
from congrue.engine.dialects.stablehlo.run_time_checks import require_one_shape
from congrue.engine.heads import Head
from congrue.engine.ir import types
from congrue.engine.ir.types import I1, I64, Shape, Type
from congrue.engine.ops import Attrs, Sample, Work, elements, require
from congrue.engine.ops.axes import AxisMap, Relabelling, aligned

if TYPE_CHECKING:
    from random import Random


def windows(attrs: Attrs, rank: int) -> list[tuple[int, int, tuple[int, int], int, int]]:
    """For each dimension: the window's size, its stride, the padding, and the two dilations."""
    names = ("window_dimensions", "window_strides", "base_dilations", "window_dilations")
    sizes, strides, base, spread = (filled(attrs.get(name, ()), rank) for name in names)
    return list(zip(sizes, strides, filled(attrs["padding"], rank, (0, 0)), base, spread))


def _window_counts(attrs: Attrs, shape: Shape) -> list[int | None]:
    require(len(attrs["window_dimensions"]) == len(shape) and all(attrs["window_dimensions"]), "a window is empty")
    return [window_count(size, *window) for size, window in zip(shape, windows(attrs, len(shape)))]


def sample_window(random: Random, count: int, dilates: bool = True) -> tuple[Any, ...]:
    """A size, window, stride, padding and two dilations that give `count` windows."""
    window, stride = random.choice((1, 1, 2, 3)), random.choice((1, 1, 2))
    base, spread = (random.choice((1, 1, 1, 2)) if dilates else 1 for _ in range(2))
    padded = (count - 1) * stride + dilated(window, spread)
    require(count > 0)
    size = max(1, (padded - random.choice((0, 0, 1, 2, -1)) + base - 1) // base)
    room = padded - dilated(size, base)
    low = random.randint(min(0, room), max(0, room))
    return size, window, stride, (low, room - low), base, spread


def windows_of(
    x: sem.Array, filler: sem.Array, steps: Sequence[tuple[int, int, tuple[int, int], int, int]]
) -> sem.Array:
    """Every window of the padded array, with its elements along a new last axis."""
    counts = [window_count(size, *step) or 0 for size, step in zip(x.shape, steps)]
    length = math.prod(window for window, *_ in steps)
    whole = filler.broadcast_to((*counts, length))
    if not whole.size or not x.size:
        return whole
    # The padding is never spelled out: with a long stride it may be far larger than the windows.
    places, inside = sem.np.array(0), sem.np.array(True)
    for axis, (size, count, (window, stride, (low, _), base, spread)) in enumerate(zip(x.shape, counts, steps)):
        source, rest = sem.np.divmod(
            sem.np.arange(count)[:, None] * stride + sem.np.arange(window) * spread - low, base
        )
        along = [1] * 2 * x.rank
        along[axis], along[x.rank + axis] = count, window
        places = places * size + source.clip(0, size - 1).reshape(along)
        if not (real := (rest == 0) & (source >= 0) & (source < size)).all():
            inside = inside & real.reshape(along)
    found = x.flatten()[places]
    return (found if inside.all() else sem.where(sem.Array.of(I1, inside), found, filler)).reshape(whole.shape)


def _reduce_window_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    inputs = reduced_inputs(attrs, operands)
    counts = _window_counts(attrs, inputs[0].shape)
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


def _reduce_window(m: sem.Machine, head: Head, *operands: sem.Array) -> list[sem.Array]:
    count, steps = len(operands) // 2, windows(head.attrs, operands[0].rank)
    require_one_shape(m, operands[:count])
    inputs = [windows_of(x, filler, steps) for x, filler in zip(operands[:count], operands[count:])]
    return reduce_last(m, m.regions[0], inputs, operands[count:])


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
    infer=_reduce_window_type,
    axes=_window_axes,
    constant_type=scalar_after_first,
    work=lambda head: _window_work(head, head.types[0]),
    sample=_sample_reduce_window,
    meaning=_reduce_window,
    transfer=transfers.folding("body", initial=1, folded=0),
)


def _select_and_scatter_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    type, source, initial = operands
    require(source is type.with_shape(_window_counts(attrs, shape_of(type))), "one source element a window is needed")
    require(initial is scalar(type), "the initial value is not a scalar of the same type")
    require_body(attrs["select"], [type, type], [I1])
    require_body(attrs["body"], [type, type], [type])
    return type


def _select_and_scatter(
    m: sem.Machine, head: Head, x: sem.Array, source: sem.Array, initial: sem.Array
) -> list[sem.Array]:
    numbered = sem.iota(I64, (x.size,), 0).reshape(x.shape)
    candidates = windows_of(numbered, sem.Array.of(I64, -1), windows(head.attrs, x.rank))
    m.undefined(candidates.shape[:-1] != source.shape, "the operands' shapes disagree")
    m.unspecified(lambda: sem.is_nan(x))  # It makes the choice depend on the order.
    chosen = candidates[..., 0]
    for position in range(1, candidates.shape[-1]):
        other = candidates[..., position]
        (stays,) = m.map(m.regions[0], [sem.take(x, chosen), sem.take(x, other)])
        chosen = sem.where((other < 0) | ((chosen >= 0) & stays), chosen, other)
    return combine_at(m, m.regions[1], [initial.broadcast_to(x.shape)], chosen, [source])


define(
    "select_and_scatter",
    3,
    attributes={"window_dimensions": DIMENSIONS.optional(()), "window_strides": STEPS, "padding": PADDING},
    payloads=[BODY._replace(name="select"), BODY],
    infer=_select_and_scatter_type,
    work=lambda head: _window_work(head, head.operand_types[1]),
    meaning=_select_and_scatter,
)
