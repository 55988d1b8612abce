"""StableHLO's products, convolutions and linear algebra."""

import math
import re
from collections.abc import Sequence
from itertools import chain, count
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine.dialects.stablehlo.common import (
    DIMENSIONS,
    FALSE_BY_DEFAULT,
    FLOATS,
    INEXACT,
    NUMBERS,
    PADDING,
    STEPS,
    agree,
    define,
    dilated,
    each_by_default,
    enumeration,
    filled,
    inverse,
    others,
    pick,
    require_dimensions,
    sample_tensor,
    shape_of,
    window_count,
)
from congrue.engine.heads import Head
from congrue.engine.ir import attributes, types
from congrue.engine.ir.attributes import Attribute, Struct
from congrue.engine.ir.types import Shape, Type
from congrue.engine.ops import Attrs, Sample, Work, elements, per_element, require, traffic
from congrue.engine.ops.axes import AxisMap, Relabelling, aligned, as_asked

if TYPE_CHECKING:
    from random import Random

PRECISION = each_by_default(attributes.list_of(enumeration("precision", "DEFAULT", "HIGH", "HIGHEST")), "DEFAULT")

_DOT_FIELDS = (
    "lhs_batching_dimensions", "rhs_batching_dimensions", "lhs_contracting_dimensions", "rhs_contracting_dimensions",
)  # fmt: skip


def dot_numbers(*lists: Sequence[int]) -> Struct:
    """From the batching dimensions of the left and the right, then their contracting ones."""
    return Struct(**dict(zip(_DOT_FIELDS, lists, strict=True)))


def dot_lists(numbers: Struct) -> tuple[tuple[int, ...], ...]:
    """The arguments of `dot_numbers`."""
    return tuple([numbers[name] for name in _DOT_FIELDS])


def _accumulated(attrs: Attrs, operands: Sequence[Type], wanted: Type | None, shape: Shape) -> Type:
    """The result may have wider elements than the operands; unless asked for, it has theirs."""
    require(len(attrs["precision_config"]) in (0, 2), "one precision is needed for each operand")
    require(wanted or operands[0].element is operands[1].element, "the operands differ in element type")
    type = (wanted or operands[0]).with_shape(shape)
    shape_of(type)
    return type


def _dot_general(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    left, right = map(shape_of, operands)
    left_batch, right_batch, left_sum, right_sum = dot_lists(attrs["dot_dimension_numbers"])
    require_dimensions(left_batch + left_sum, len(left))
    require_dimensions(right_batch + right_sum, len(right))
    require(agree(pick(left, left_batch), pick(right, right_batch)), "the batching dimensions differ")
    require(agree(pick(left, left_sum), pick(right, right_sum)), "the contracting dimensions differ")
    shape = pick(left, left_batch + others(len(left), left_batch, left_sum))
    return _accumulated(attrs, operands, wanted, shape + pick(right, others(len(right), right_batch, right_sum)))


def _summing(head: Head, sizes: Sequence[int | None]) -> Work:
    return Work(2 * elements(head.type) * elements(head.type.with_shape(sizes)), traffic(head))


def _dot_general_work(head: Head) -> Work:
    summed = head.attrs["dot_dimension_numbers"].lhs_contracting_dimensions
    return _summing(head, pick(head.operand_types[0].shape, summed))


def _sample_dot_general(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted)
    rank = len(type.shape)
    batch = random.choice((0, 0, random.randint(0, rank)))
    split = random.choice(((batch + rank) // 2, random.randint(batch, rank)))
    summed = sampling.shape(random, random.choice((0, 1, 1, 1, 1, 2)))
    element = types.F16 if type.element is types.F32 and random.random() < 0.1 else type.element
    operands, batches, sums = [], [], []
    for free in (type.shape[batch:split], type.shape[split:]):
        sizes = type.shape[:batch] + summed + free
        placed = sampling.subset(random, len(sizes), batch + len(summed), ordered=False)
        operands.append(types.tensor(pick(sizes, inverse(placed + others(len(sizes), placed))), element))
        batches.append(placed[:batch])
        sums.append(placed[batch:])
    precision = ("HIGHEST", "DEFAULT") if random.random() < 0.1 else ()
    attrs = {"dot_dimension_numbers": dot_numbers(*batches, *sums), "precision_config": precision}
    return Sample(attrs, operands, type)


def _dot_general_axes(head: Head) -> AxisMap:
    lists, rank = dot_lists(head.attrs["dot_dimension_numbers"]), len(head.type.shape)
    summed, free = range(rank, rank + len(lists[2])), count(len(lists[0]))
    sides = []
    for type, batch, sums in zip(head.operand_types, lists[:2], lists[2:]):
        shared = dict(zip(batch + sums, (*range(len(batch)), *summed)))
        sides.append(tuple([shared[axis] if axis in shared else next(free) for axis in range(len(type.shape))]))

    def batch_of(new: Relabelling) -> list[Any]:
        return [label for label in new.result if all(label in side for side in new.operands)]

    def changed(new: Relabelling) -> Attrs:
        places = [new.positions(labels, side) for labels in (batch_of(new), summed) for side in (0, 1)]
        return {"dot_dimension_numbers": dot_numbers(*places)}

    return AxisMap(tuple(sides), rank, (), summed, changed, lambda new: (*batch_of(new), *chain(*new.operands)))


# An `algorithm` is left out on purpose: it makes the op an annotated one, which no rule touches.
define(
    "dot_general",
    2,
    attributes={
        "dot_dimension_numbers": attributes.struct("stablehlo.dot", **dict.fromkeys(_DOT_FIELDS, ())),
        "precision_config": PRECISION,
    },
    infer=_dot_general,
    axes=_dot_general_axes,
    work=_dot_general_work,
    sample=_sample_dot_general,
)


def _dot(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    left, right = map(shape_of, operands)
    require(len(left) in (1, 2) and len(right) in (1, 2) and agree(left[-1:], right[:1]), "the shapes do not multiply")
    return _accumulated(attrs, operands, wanted, left[:-1] + right[1:])


def _sample_dot(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted)
    split = random.randint(0, 1) if len(type.shape) == 1 else len(type.shape) // 2
    summed = (sampling.size(random),)
    return Sample(
        {}, [type.with_shape(type.shape[:split] + summed), type.with_shape(summed + type.shape[split:])], type
    )


def _dot_axes(head: Head) -> AxisMap:
    rank, rows = len(head.type.shape), len(head.operand_types[0].shape) - 1
    return AxisMap(((*range(rows), rank), (rank, *range(rows, rank))), rank, summed=[rank])


define(
    "dot",
    2,
    attributes={"precision_config": PRECISION},
    infer=_dot,
    axes=_dot_axes,
    work=lambda head: _summing(head, head.operand_types[0].shape[-1:]),
    sample=_sample_dot,
)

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


def _convolution(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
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
    return _accumulated(attrs, operands, wanted, shape)


def convolution_work(head: Head) -> Work:
    return _summing(head, pick(head.operand_types[1].shape, head.attrs["dimension_numbers"].kernel[1:]))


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


def unless_all(values: Sequence[Any], neutral: Any = 1) -> tuple[Any, ...]:
    """The normal form of an `each_by_default` list."""
    return () if all(value == neutral for value in values) else tuple(values)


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


define(
    "convolution",
    2,
    attributes={**CONVOLUTION, "padding": PADDING},
    infer=_convolution,
    axes=_convolution_axes,
    work=convolution_work,
    sample=_sample_convolution,
)


def _side(matrices: Type) -> int:
    return elements(matrices.with_shape(matrices.shape[-1:]))


def _square(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    shape = shape_of(operands[0])
    require(len(shape) >= 2 and shape[-1] == shape[-2], "the matrices are not square")
    return operands[0]


def _triangular_solve(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    matrix, shape = _square(attrs, operands, wanted), shape_of(operands[1])
    require(len(shape) >= 2, "the right-hand side is not a matrix")
    side = shape[-2 if attrs["left_side"] else -1]
    require(matrix is operands[1].with_shape((*shape[:-2], side, side)), "the matrices do not fit")
    return operands[1]


def _batched(head: Head, inner: int = 2) -> AxisMap:
    """The leading axes are free. The op works on the last `inner` ones together."""
    rank = len(head.type.shape)
    return aligned(head, range(rank - inner, rank))


def _triangular_solve_axes(head: Head) -> AxisMap:
    """Each column of the right-hand side is solved by itself, or each row if the matrix stands on the right."""
    rank = len(head.type.shape)
    matrix = (*range(rank - 2), rank, rank + 1)
    axes = (matrix, tuple(range(rank)))
    return AxisMap(axes, rank, [rank - 2 if head.attrs["left_side"] else rank - 1], order=lambda new: new.operands[1])


define(
    "cholesky",
    1,
    attributes={"lower": FALSE_BY_DEFAULT},
    takes=INEXACT,
    infer=_square,
    axes=_batched,
    work=lambda head: per_element(_side(head.type) / 3)(head),
)
define(
    "triangular_solve",
    2,
    attributes={
        **dict.fromkeys(("left_side", "lower", "unit_diagonal"), attributes.BOOLEAN),
        "transpose_a": enumeration("transpose", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"),
    },
    takes=INEXACT,
    infer=_triangular_solve,
    axes=_triangular_solve_axes,
    work=lambda head: per_element(_side(head.operand_types[0]))(head),
)


def _fft(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    shape, lengths, element = shape_of(operands[0], static=True), attrs["fft_length"], operands[0].element
    require(1 <= len(lengths) <= min(3, len(shape)) and min(lengths) >= 0, "one to three lengths are needed")
    full = shape[: -len(lengths)] + lengths
    half = (*full[:-1], full[-1] // 2 + 1 if full[-1] else 0)
    if attrs["fft_type"] == "RFFT":
        require(element in (types.F32, types.F64) and shape == full)
        return types.tensor(half, types.parse_type(f"complex<{element}>"))
    to_real = attrs["fft_type"] == "IRFFT"
    require(element.kind == "complex" and shape == (half if to_real else full))
    return types.tensor(full, element.members[0] if to_real else element)


define(
    "fft",
    1,
    attributes={"fft_type": enumeration("fft_type", "FFT", "IFFT", "RFFT", "IRFFT"), "fft_length": DIMENSIONS},
    takes=INEXACT,
    gives=NUMBERS,
    infer=_fft,
    axes=lambda head: _batched(head, len(head.attrs["fft_length"])),
    work=lambda head: per_element(5 * math.log2(max(2, math.prod(head.attrs["fft_length"]))))(head),
)


def _batch_norm(name: str, arity: int, wholes: Sequence[int], statistics: int) -> None:
    """The operands at `wholes` have the first one's type; the others, and the further results, one entry a feature."""

    def infer(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
        whole = operands[0]
        require_dimensions([attrs["feature_index"]], len(shape_of(whole)))
        row = whole.with_shape([whole.shape[attrs["feature_index"]]])
        require(all(each is (whole if at in wholes else row) for at, each in enumerate(operands)), "the shapes differ")
        return types.results([whole, *[row] * statistics])

    described = {"epsilon": attributes.CONSTANT, "feature_index": attributes.integer()}
    define(name, arity, attributes=described, takes=FLOATS, infer=infer, work=per_element(4 + 2 * statistics))


_batch_norm("batch_norm_inference", 5, [0], 0)
_batch_norm("batch_norm_training", 3, [0], 2)
_batch_norm("batch_norm_grad", 5, [0, 4], 2)
