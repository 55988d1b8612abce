"""Slices, diagonals and gathers in one form: for each dimension of an operand, which position is read."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from congrue.engine.analysis.facts import bounds_of
from congrue.engine.dialects.stablehlo.common import others
from congrue.engine.dialects.stablehlo.elementwise import natural_order
from congrue.engine.dialects.stablehlo.indexing import window_dimensions
from congrue.engine.einsum.factors import (
    ADD,
    COMPARE,
    DYNAMIC_SLICE,
    GATHER,
    IOTA,
    MULTIPLY,
    SELECT,
    SLICE,
    Factor,
    Label,
    Labels,
    arranged,
    beneath_layouts,
    converted,
    is_plain,
    mapped,
    number,
    reshaped,
    shape_for,
    union,
)
from congrue.engine.einsum.progressions import progression
from congrue.engine.einsum.stablehlo import filled, splat
from congrue.engine.ir.attributes import Struct
from congrue.engine.ir.types import I32, I64, Type, tensor
from congrue.engine.ops import require
from congrue.engine.terms import Term, term

CONCATENATE = "stablehlo.concatenate"


class Pick(NamedTuple):
    """Position `start + step * label`; or, with an index, a window along the label from that index, clamped to fit."""

    label: Label | None = None
    start: int = 0
    step: int = 1
    indices: Factor | None = None

    @property
    def size(self) -> int:
        return self.label.size if self.label else 1


def everything(shape: Sequence[int]) -> list[Pick]:
    return [Pick(Label(size)) if size != 1 else Pick() for size in shape]


def labels_of(picks: Sequence[Pick]) -> Labels:
    looked_up = [each.indices.labels for each in picks if each.indices]
    return union(*looked_up, [each.label for each in picks if each.label])


def counting(label: Label, element: Type) -> Factor:
    return Factor(term(IOTA, iota_dimension=0, type=tensor((label.size,), element)), (label,))


def counted(start: int, steps: dict[Label, int], element: Type) -> Factor:
    """The numbers `start + step * label + …`."""
    parts = [number(element, start)] if start or not steps else []
    for label, step in steps.items():
        run = counting(label, element)
        parts.append(run if step == 1 else mapped(MULTIPLY, (label,), run, number(element, step)))
    total = parts[0]
    for part in parts[1:]:
        total = mapped(ADD, union(total.labels, part.labels), total, part)
    return total


def looking_up(index: Factor, window: Label | None, size: int) -> Pick:
    """The pick for an index into a dimension of this size: one without an index, if that only counts."""
    room = size - (window.size if window else 1)
    if not room:
        return Pick(window)
    if known := progression(index.term):
        runs = [(label, step) for label, step in zip(index.labels, known.steps) if step]
        if not runs:
            return Pick(window, min(max(known.start, 0), room))
        label, step = runs[0]
        if len(runs) == 1 and not window and step > 0 and 0 <= known.start <= room - step * (label.size - 1):
            return Pick(label, known.start, step)
    return Pick(window, indices=index)


def picks_of(picker: Term) -> tuple[list[Pick], Labels]:
    """What a `dynamic_slice` or a `gather` reads of its operand, and the labels of its result."""
    require(all(map(is_plain, (picker, *picker.args))), "a size is dynamic or zero")
    shape, result = picker.args[0].type.shape, everything(picker.type.shape)
    if picker.key == DYNAMIC_SLICE:
        rows = zip(picker.args[1:], result, shape)
        return [looking_up(Factor(start, ()), each.label, size) for start, each, size in rows], labels_of(result)
    numbers, indices = picker.attrs["dimension_numbers"], picker.args[1]
    picks, vector = [Pick()] * len(shape), numbers.index_vector_dim
    for dimension, place in zip(window_dimensions(numbers, len(shape)), numbers.offset_dims):
        picks[dimension] = result[place]
    batch = [result[place] for place in others(len(result), numbers.offset_dims)]
    for dimension, place in zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims):
        picks[dimension] = batch[place - (place > vector)]
    for position, dimension in enumerate(numbers.start_index_map):
        component = [*batch[:vector], Pick(None, position), *batch[vector:]][: len(indices.type.shape)]
        picks[dimension] = looking_up(picked(indices, component), picks[dimension].label, shape[dimension])
    return picks, labels_of(result)


def picked(x: Term, picks: Sequence[Pick]) -> Factor:
    """These elements of x, with only the labels along which they can differ."""
    x, places = beneath_layouts(x)
    picks = [Pick() if place is None else picks[place] for place in places]
    if x.constant and x.constant.bits is not None:
        type = x.type.with_shape(())
        return Factor(filled(type, splat(x, type)), ())
    if known := progression(x):
        picks = [each if step else Pick() for each, step in zip(picks, known.steps)]
        if not any(each.indices for each in picks) and min(known.steps, default=0) >= 0 <= known.start:
            steps: dict[Label, int] = {}
            for each, step in zip(picks, known.steps):
                if each.label:
                    steps[each.label] = steps.get(each.label, 0) + step * each.step
            start = known.start + sum(each.start * step for each, step in zip(picks, known.steps))
            return counted(start, steps, x.type.element)
    if x.key == CONCATENATE and not (own := picks[along := x.attrs["dimension"]]).label and not own.indices:
        start = own.start
        for part in x.args:
            if start < part.type.shape[along]:
                return picked(part, [Pick(None, start) if at == along else each for at, each in enumerate(picks)])
            start -= part.type.shape[along]
    return _read(x, picks)


def substituted(factor: Factor, label: Label, position: Pick) -> Factor:
    """The factor with this position for a label. If that runs along another of its labels, this is a diagonal."""
    if label not in factor.labels:
        return factor
    part = picked(factor.term, [position if each is label else Pick(each) for each in factor.labels])
    return part._replace(divides=factor.divides)


def inside(index: Factor, size: int) -> Factor | None:
    """Where the index is in range; None if it is everywhere."""
    low, high = bounds_of(index.term)
    tests = [
        compared(index, way, number(index.term.type, edge))
        for way, edge, may_fail in (("GE", 0, low < 0), ("LT", size, high >= size))
        if may_fail
    ]
    return reduce(lambda a, b: mapped("stablehlo.and", index.labels, a, b), tests) if tests else None


def compared(a: Factor, direction: str, b: Factor) -> Factor:
    order = natural_order(a.term.type)
    return mapped(COMPARE, union(a.labels, b.labels), a, b, comparison_direction=direction, compare_type=order)


def zero_outside(values: Factor, index: Factor, size: int) -> Factor:
    """Values that an index sends out of range are never computed with, so they may be anything: these become 0."""
    if is_inside := inside(index, size):
        return mapped(SELECT, union(values.labels, index.labels), is_inside, values, number(values.term.type, 0))
    return values


def _read(x: Term, picks: Sequence[Pick]) -> Factor:
    runs = [each.label for each in picks if each.label]
    indices = [each.indices for each in picks if each.indices]
    # The labels that must go through a gather's indices, since no window runs along them alone.
    batch = union(*[index.labels for index in indices], [label for label in runs if runs.count(label) > 1])
    if not batch and not indices:
        made = x if [each.size for each in picks] == list(x.type.shape) else _slice(x, picks)
        return Factor(reshaped(made, shape_for(runs)), tuple(runs))
    batch = union(batch, [each.label for each in picks if each.label and each.step != 1])
    require(not any(each.indices and each.label in batch for each in picks), "a window runs along an index")
    element = _index_type(indices, x)
    windows = tuple([label for label in runs if label not in batch])
    starts = {}
    for dimension, each in enumerate(picks):
        if each.indices:
            starts[dimension] = each.indices._replace(term=converted(each.indices.term, element))
        elif each.label in batch or each.start or not batch:
            starts[dimension] = counted(each.start, {each.label: each.step} if each.label in batch else {}, element)
    sizes = [each.size if each.label in windows else 1 for each in picks]
    if not batch:
        made = term(DYNAMIC_SLICE, x, *[each.term for each in starts.values()], slice_sizes=sizes)
        return Factor(reshaped(made, shape_for(windows)), windows)
    columns = [arranged(each, batch) for each in starts.values()]
    if len(columns) > 1:
        upright = [reshaped(each, (*shape_for(batch), 1)) for each in columns]
        columns = [term(CONCATENATE, *upright, dimension=len(batch))]
    numbers = Struct(
        offset_dims=range(len(batch), len(batch) + len(windows)),
        collapsed_slice_dims=[dimension for dimension, each in enumerate(picks) if each.label not in windows],
        operand_batching_dims=(),
        start_indices_batching_dims=(),
        start_index_map=list(starts),
        index_vector_dim=len(batch),
    )
    return Factor(term(GATHER, x, columns[0], dimension_numbers=numbers, slice_sizes=sizes), batch + windows)


def _slice(x: Term, picks: Sequence[Pick]) -> Term:
    starts, strides = [each.start for each in picks], [each.step for each in picks]
    limits = [each.start + each.step * (each.size - 1) + 1 for each in picks]
    made = term(SLICE, x, start_indices=starts, limit_indices=limits, strides=strides)
    if x.constant and x.constant.is_decoded:  # at once, so that a column of indices is seen to count
        return filled(made.type, x.constant.array()[tuple(map(slice, starts, limits, strides))])
    return made


def _index_type(indices: Sequence[Factor], x: Term) -> Type:
    """One that holds these indices and every position in x."""
    elements = [each.term.type.element for each in indices]
    require(not any(each.is_unsigned and each.width == 64 for each in elements), "an index is a ui64")
    is_narrow = all(each.width + each.is_unsigned <= 32 for each in elements) and max(x.type.shape) < 1 << 31
    return I32 if is_narrow else I64
