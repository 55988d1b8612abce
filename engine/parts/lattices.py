"""Gathers and scatters whose indices count in steps, as slices, updates and pads."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from congrue.engine.analysis.facts import bounds_of
from congrue.engine.dialects.stablehlo.common import others
from congrue.engine.dialects.stablehlo.indexing import as_gather, window_dimensions
from congrue.engine.einsum.factors import BROADCAST, Factor, Label, Labels, count, is_plain, reshaped, shape_for
from congrue.engine.einsum.picks import Pick, picked
from congrue.engine.einsum.progressions import progression
from congrue.engine.einsum.spreads import PAD
from congrue.engine.einsum.stablehlo import filled, splat
from congrue.engine.ir.attributes import Struct
from congrue.engine.ops import IllTyped, require
from congrue.engine.parts.blocks import written_at
from congrue.engine.parts.bodies import applied
from congrue.engine.parts.reads import Axes, Read, laid_out, reversed_along, sliced, whole
from congrue.engine.terms import Term, term
from congrue.engine.views.pads import Margins
from congrue.engine.views.spans import Span
from congrue.engine.views.stablehlo import widths_of

MOST_COMPARED = 4096  # constant indices


class _Place(NamedTuple):
    """Along one axis of the operand: a window, from where an index says."""

    window: Label | None
    start: Factor | None


class Lattice(NamedTuple):
    """A slice of the operand. Each of its axes runs through some labels, the last of them fastest."""

    spans: list[Span]
    labels: Labels  # over all axes
    backwards: list[Label]


def _places(numbers: Struct, rank: int, indices: Term, moved: Read) -> list[_Place]:
    """`moved` is a gather's result, or a scatter's updates."""
    vector, batch = numbers.index_vector_dim, [moved.picks[at] for at in others(len(moved.picks), numbers.offset_dims)]
    windows = dict(zip(window_dimensions(numbers, rank), [moved.axes[at] for at in numbers.offset_dims]))
    for axis, at in zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims):
        windows[axis] = batch[at - (at > vector)].label
    found = {
        axis: picked(indices, [*batch[:vector], Pick(None, at), *batch[vector:]][: len(indices.type.shape)])
        for at, axis in enumerate(numbers.start_index_map)
    }
    return [_Place(windows.get(axis), found.get(axis)) for axis in range(rank)]


def _steps(place: _Place) -> tuple[int, list[tuple[Label, int]]]:
    """The position along an axis, as a start and a step for each label."""
    runs = [(place.window, 1)] if place.window else []
    if place.start is None:
        return 0, runs
    known = progression(place.start.term)
    if known is None:
        raise IllTyped("an index does not count")
    return known.start, [(label, step) for label, step in zip(place.start.labels, known.steps) if step] + runs


def _lattice(places: Sequence[_Place], shape: Sequence[int], clamps: bool) -> Lattice:
    spans, labels, backwards = [], [], []
    for place, size in zip(places, shape):
        start, runs = _steps(place)
        if clamps and all(label is place.window for label, _ in runs):
            start = max(0, min(start, size - (place.window.size if place.window else 1)))
        runs.sort(key=lambda run: -abs(run[1]))
        require(all(abs(a[1]) == abs(b[1]) * b[0].size for a, b in pairwise(runs)), "the steps are uneven")
        start += sum(step * (label.size - 1) for label, step in runs if step < 0)
        spans.append(span := Span(start, count([label for label, _ in runs]), abs(runs[-1][1]) if runs else 1))
        require(start >= 0 and span.positions[-1] < size, "an index is out of range")
        labels += [label for label, _ in runs]
        backwards += [label for label, step in runs if step < 0]
    require(len(set(labels)) == len(labels), "it runs along a diagonal")
    return Lattice(spans, tuple(labels), backwards)


def _turned(x: Term, axes: Axes, lattice: Lattice) -> Term:
    return reversed_along(x, list(map(axes.index, lattice.backwards)))


def gather_as_view(gather: Term) -> Term:
    x, indices = gather.args
    require(all(map(is_plain, (gather, x, indices))), "a size is dynamic or zero")
    result = whole(gather)
    lattice = _lattice(
        _places(gather.attrs["dimension_numbers"], len(x.type.shape), indices, result), x.type.shape, True
    )
    part = reshaped(sliced(x, lattice.spans), shape_for(lattice.labels))
    return laid_out(_turned(part, lattice.labels, lattice), lattice.labels, result.axes)


def _scattered(scatter: Term) -> tuple[list[_Place], Read]:
    require(len(scatter.args) == 3 and all(map(is_plain, scatter.args)), "a size is dynamic or zero")
    x, indices, updates = scatter.args
    moved = whole(updates)
    return _places(as_gather(scatter.attrs["scatter_dimension_numbers"]), len(x.type.shape), indices, moved), moved


def scatter_as_update(scatter: Term) -> Term:
    """An update of one block, or a pad where the operand has one value throughout."""
    (places, moved), x = _scattered(scatter), scatter.args[0]
    lattice = _lattice(places, x.type.shape, False)
    require(set(lattice.labels) == set(filter(None, moved.axes)), "an element is written twice")
    new = laid_out(_turned(moved.term, moved.axes, lattice), moved.axes, lattice.labels)
    new = reshaped(new, tuple([each.size for each in lattice.spans]))
    made = applied(scatter.attrs["body"], sliced(x, lattice.spans), new)
    if all(each.step == 1 for each in lattice.spans):
        return written_at(x, made, [each.start for each in lattice.spans])
    if x.key == BROADCAST and not x.args[0].type.shape:
        filler = x.args[0]
    else:
        require(x.constant and x.constant.bits is not None, "the operand is needed between the updates")
        filler = filled(scalar := x.type.with_shape(()), splat(x, scalar))
    rows = zip(lattice.spans, x.type.shape)
    return term(
        PAD,
        made,
        filler,
        **widths_of([Margins(own.start, size - 1 - own.positions[-1], own.step - 1) for own, size in rows]),
    )


def writes_once(scatter: Term) -> bool:
    """Whether no two updates go to one element: by its promise, or since its indices are known."""
    if scatter.attrs["unique_indices"]:
        return True
    places, moved = _scattered(scatter)
    told_apart = {each.window for each in places if not (each.start and each.start.labels)}
    for each in places:
        if each.start and not each.window and len(each.start.labels) == 1 and progression(each.start.term):
            told_apart.update([label for label, _ in _steps(each)[1]])
    if told_apart.issuperset(filter(None, moved.axes)):
        return True
    indices, vector = scatter.args[1], scatter.attrs["scatter_dimension_numbers"].index_vector_dim
    if not (indices.constant and indices.constant.is_decoded) or (indices.type.size or 0) > MOST_COMPARED:
        return False
    array = indices.constant.array()
    array = array[None] if vector == array.ndim else array.transpose(vector, *others(array.ndim, [vector]))
    vectors = list(zip(*array.reshape(len(array), -1).tolist()))
    return len(set(vectors)) == len(vectors) and not any(each.window and each.start for each in places)


def _ranges(scatter: Term) -> list[tuple[int, int, int, int]]:
    """For each axis that has an index: its bounds, the size of the window, and that of the operand."""
    rows = zip(_scattered(scatter)[0], scatter.type.shape)
    return [
        (*bounds_of(each.start.term), each.window.size if each.window else 1, size) for each, size in rows if each.start
    ]


def writes_inside(scatter: Term) -> bool:
    return all(low >= 0 and high + window <= size for low, high, window, size in _ranges(scatter))


def writes_outside(scatter: Term) -> bool:
    """Whether every update is dropped."""
    return any(low >= size or high + window <= 0 for low, high, window, size in _ranges(scatter))


def writes_whole_windows(scatter: Term) -> bool:
    """Whether no window lies partly outside."""
    return all(window == 1 or (low >= 0 and high + window <= size) for low, high, window, size in _ranges(scatter))
