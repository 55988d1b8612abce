"""StableHLO's convolution."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine import semantics as sem
from congrue.engine.analysis import transfers
from congrue.engine.dialects.stablehlo.common import (
    PADDING,
    STEPS,
    define,
    each_by_default,
    filled,
    grouped,
    inverse,
    pick,
    sample_tensor,
    shape_of,
    unless_all,
    window_count,
)
from congrue.engine.dialects.stablehlo.contractions import PRECISION, check_precision, summing
from congrue.engine.dialects.stablehlo.pooling import sample_window, windows_of
from congrue.engine.dialects.stablehlo.summation import product
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.attributes import Attribute, Struct
from congrue.engine.ir.types import Type
from congrue.engine.ops import Attrs, Sample, Work, require
from congrue.engine.ops.axes import AxisMap, Relabelling, as_asked

if TYPE_CHECKING:
    from random import Random


# Each layout lists where the two lettered dimensions are, then the spatial ones in order.
_LETTERS = {"input": "bf", "kernel": "oi", "output": "bf"}


def _read_layouts(text: str) -> Struct:
    lists = [re.findall(r"\w+", each) for each in re.findall(r"\[(.*?)\]", text)]
    layouts = {}
    for (name, letters), words in zip(_LETTERS.items(), lists, strict=True):
        layouts[name] = [words.index(word) for word in (*letters, *map(str, range(len(words) - 2)))]
    return Struct(**layouts)


def _write_layouts(layouts: Struct) -> str:
    lists = []
    for name, letters in _LETTERS.items():
        words = (*letters, *map(str, range(len(layouts[name]) - 2)))
        lists.append(", ".join(pick(words, inverse(layouts[name]))))
    return "#stablehlo.conv<[{}]x[{}]->[{}]>".format(*lists)


CONVOLUTION: dict[str, Attribute] = {
    "dimension_numbers": Attribute(_read_layouts, _write_layouts),
    "window_strides": STEPS,
    "lhs_dilation": STEPS,
    "rhs_dilation": STEPS,
    "window_reversal": each_by_default(attributes.array("i1"), False),
    "feature_group_count": attributes.integer(),
    "batch_group_count": attributes.integer(),
    "precision_config": PRECISION,
}


def window_steps(attrs: Attrs, count: int) -> list[tuple[Any, ...]]:
    """For each spatial dimension of a convolution: its stride, its padding and its two dilations."""
    strides, base, window = (filled(attrs[name], count) for name in ("window_strides", "lhs_dilation", "rhs_dilation"))
    return list(zip(strides, filled(attrs["padding"], count, (0, 0)), base, window))


def _convolution_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    layouts, rank = attrs["dimension_numbers"], len(operands[0].shape)
    require(rank >= 2 and len(operands[1].shape) == rank, "the ranks differ")
    require(all(sorted(each) == list(range(rank)) for each in layouts.values()), "a layout has another rank")
    batch, features, *sizes = pick(shape_of(operands[0]), layouts.input)
    outputs, inputs, *windows = pick(shape_of(operands[1], static=True), layouts.kernel)
    feature_groups, batch_groups = attrs["feature_group_count"], attrs["batch_group_count"]
    require(min(feature_groups, batch_groups) == 1 and all(windows), "only one kind of group is allowed")
    require(features == inputs * feature_groups, "the input features differ")
    require(
        (batch or 0) % batch_groups == 0 and outputs % (feature_groups * batch_groups) == 0, "the groups are uneven"
    )
    filled(attrs["window_reversal"], rank - 2)
    steps = window_steps(attrs, rank - 2)
    counts = [window_count(size, window, *step) for size, window, step in zip(sizes, windows, steps)]
    shape = pick((batch and batch // batch_groups, outputs, *counts), inverse(layouts.output))
    check_precision(attrs)
    require(wanted or operands[0].element is operands[1].element, "the operands differ in element type")
    type = (wanted or operands[0]).with_shape(shape)
    shape_of(type)
    return type


def convolution_work(head: Head) -> Work:
    return summing(head, pick(head.operand_types[1].shape, head.attrs["dimension_numbers"].kernel[1:]))


def _sample_convolution(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted, least_rank=2 if wanted else 3)
    layouts = Struct(**{name: sampling.permutation(random, len(type.shape)) for name in _LETTERS})
    batch, outputs, *counts = pick(type.shape, layouts.output)
    groups = random.choice((1, 2)) if outputs % 2 == 0 else 1
    feature_groups, batch_groups = random.choice(((groups, 1), (1, groups)))
    drawn = [sample_window(random, count) for count in counts]
    sizes, windows, strides, padding, base, spread = ([each[field] for each in drawn] for field in range(6))
    inputs = random.choice((1, 2))
    attrs = {
        "dimension_numbers": layouts,
        "window_strides": unless_all(strides),
        "padding": unless_all(padding, (0, 0)),
        "lhs_dilation": unless_all(base),
        "rhs_dilation": unless_all(spread),
        "window_reversal": unless_all([random.random() < 0.15 for _ in counts], False),
        "feature_group_count": feature_groups,
        "batch_group_count": batch_groups,
    }
    left = pick((batch * batch_groups, inputs * feature_groups, *sizes), inverse(layouts.input))
    right = pick((outputs, inputs, *windows), inverse(layouts.kernel))
    return Sample(attrs, [type.with_shape(left), type.with_shape(right)], type)


def _convolution_axes(head: Head) -> AxisMap:
    """The batch and the output features are free, unless groups tie them to another axis."""
    layouts, rank = head.attrs["dimension_numbers"], len(head.type.shape)
    batch, features, *spatial = layouts.output
    whole = [features] if head.attrs["feature_group_count"] > 1 else []
    whole += [batch, features] if head.attrs["batch_group_count"] > 1 else []
    inputs = rank + (head.attrs["feature_group_count"] > 1)
    roles = (batch, rank, *spatial), (features, inputs, *range(rank + 2, 2 * rank))

    def changed(new: Relabelling) -> Attrs:
        # Only the first role of an operand can be free, so it falls to whichever label has none of the others.
        firsts = [[label for label in labels if label not in own[1:]] for labels, own in zip(new.operands, roles)]
        require(all(len(each) == 1 for each in firsts), "the rank changes")
        left, right = (new.positions((*firsts[side], *roles[side][1:]), side) for side in (0, 1))
        output = new.positions((*firsts[0], *firsts[1], *spatial))
        return {"dimension_numbers": Struct(input=left, kernel=right, output=output)}

    operands = pick(roles[0], inverse(layouts.input)), pick(roles[1], inverse(layouts.kernel))
    return AxisMap(operands, rank, whole + spatial, [rank] if inputs == rank else [], changed, as_asked)


def _convolution(m: sem.Machine, head: Head, x: sem.Array, kernel: sem.Array) -> sem.Array:
    attrs, layouts = head.attrs, head.attrs["dimension_numbers"]
    x, kernel = x.transpose(layouts.input), kernel.transpose(layouts.kernel)
    (batch, features, *_), (outputs, inputs, *sizes) = x.shape, kernel.shape
    flipped = [axis for axis, each in enumerate(filled(attrs["window_reversal"], len(sizes), False), 3) if each]
    kernel = kernel.move(lambda data: sem.np.flip(data, tuple(flipped)))
    steps: list[Any] = [(1, 1, (0, 0), 1, 1)] * 2
    steps += [(size, *step) for size, step in zip(sizes, window_steps(attrs, len(sizes)))]
    # Some back ends multiply the zeros that pad and dilate the input, and others skip them.
    pads = any(max(padding) > 0 or base > 1 for _, _, padding, base, _ in steps)
    m.unspecified(lambda: pads and kernel.element.is_float and ~sem.is_finite(kernel))
    patches = windows_of(x, x.like(0), steps)
    counts, window = patches.shape[2:-1], patches.shape[-1]
    by_batch, by_feature = attrs["batch_group_count"], attrs["feature_group_count"]
    groups = by_batch * by_feature
    patches = patches.reshape(
        (by_batch, batch // by_batch, by_feature, features // by_feature, math.prod(counts), window)
    )
    rows = grouped(patches, (0, 2), (1, 4), (5, 3))
    columns = grouped(kernel.reshape((groups, outputs // groups, inputs, window)), (0,), (3, 2), (1,))
    result = product(m, head.type.element, rows, columns)
    result = grouped(
        result.reshape((groups, batch // by_batch, math.prod(counts), outputs // groups)), (1,), (0, 3), (2,)
    )
    return result.reshape((batch // by_batch, outputs, *counts)).transpose(inverse(layouts.output))


define(
    "convolution",
    2,
    attributes={**CONVOLUTION, "padding": PADDING},
    infer=_convolution_type,
    fuses=True,
    axes=_convolution_axes,
    work=convolution_work,
    sample=_sample_convolution,
    meaning=_convolution,
    transfer=transfers.SUM_OF_PRODUCTS,
)
