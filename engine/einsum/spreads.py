"""Values placed among zeros, by a pad, an update or a scatter: the gradients of slices and gathers."""

from typing import NamedTuple

from congrue.engine.dialects.stablehlo.common import others
from congrue.engine.dialects.stablehlo.indexing import as_gather, window_dimensions
from congrue.engine.einsum.factors import (
    ADD,
    CONVERT,
    Factor,
    Labels,
    is_plain,
    is_splat,
    mapped,
    number,
    reshaped,
    shape_for,
)
from congrue.engine.einsum.picks import Pick, counted, everything, labels_of, picked, zero_outside
from congrue.engine.einsum.progressions import progression
from congrue.engine.einsum.stablehlo import overwrites
from congrue.engine.ir.types import I64
from congrue.engine.terms import Analysis, Term, term

PAD, UPDATE, SCATTER = "stablehlo.pad", "stablehlo.dynamic_update_slice", "stablehlo.scatter"


class Spread(NamedTuple):
    """Each of the values, added at its own position. One that falls outside is 0."""

    values: Term
    runs: list[Pick]  # a label for each dimension of the values
    positions: list[Pick]  # for each dimension of the whole: one of those labels, or indices over them
    is_disjoint: bool = True  # whether no two values share a position

    @property
    def summed(self) -> Labels:
        own = [each.label for each in self.positions]
        return tuple([each.label for each in self.runs if each.label and each.label not in own])


def _of_pad(x: Term) -> Spread:
    runs, positions = everything(x.args[0].type.shape), []
    for run, low, gap, size in zip(runs, x.attrs["edge_padding_low"], x.attrs["interior_padding"], x.type.shape):
        is_whole = run.size == size and not low and not gap
        positions.append(
            run if is_whole else Pick(indices=counted(low, {run.label: gap + 1} if run.label else {}, I64))
        )
    return Spread(x.args[0], runs, positions)


def _of_update(x: Term) -> Spread | None:
    runs, positions = everything(x.args[1].type.shape), []
    for run, start, size in zip(runs, x.args[2:], x.type.shape):
        if run.size == size:
            positions.append(run)
            continue
        if start.type.is_unsigned and start.type.width == 64:
            return None
        wide = Factor(term(CONVERT, start, type=start.type.with_element(I64)), ())
        index = mapped("stablehlo.clamp", (), number(I64, 0), wide, number(I64, size - run.size))
        if run.label:
            index = mapped(ADD, (run.label,), index, counted(0, {run.label: 1}, I64))
        positions.append(Pick(indices=index))
    return Spread(x.args[1], runs, positions)


def scattered(x: Term) -> Spread | None:
    """What a scatter adds or puts, whatever it puts it into."""
    if len(x.args) != 3 or x.args[2].type.element is not x.type.element:
        return None
    _, indices, values = x.args
    numbers, shape = as_gather(x.attrs["scatter_dimension_numbers"]), x.type.shape
    runs, positions, vector = everything(values.type.shape), [Pick()] * len(shape), numbers.index_vector_dim
    batch = [runs[place] for place in others(len(runs), numbers.offset_dims)]
    for dimension, place in zip(window_dimensions(numbers, len(shape)), numbers.offset_dims):
        positions[dimension] = runs[place]
    for dimension, place in zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims):
        positions[dimension] = batch[place - (place > vector)]
    told_apart = [each.label for each in positions]
    for dimension, size in enumerate(shape):
        if dimension not in numbers.start_index_map:
            if positions[dimension].size != size:
                return None
            continue
        if positions[dimension].label:  # a window that sticks out is dropped as a whole
            return None
        component = Pick(None, numbers.start_index_map.index(dimension))
        index = picked(indices, [*batch[:vector], component, *batch[vector:]][: len(indices.type.shape)])
        positions[dimension] = Pick(indices=index)
        if len(index.labels) == 1 and (known := progression(index.term)) and known.steps[0]:
            told_apart += index.labels
    is_disjoint = all(each.label in told_apart for each in batch if each.label)
    adds = x.attrs["body"] == ADD
    return (
        Spread(values, runs, positions, is_disjoint) if adds or (is_disjoint and overwrites(x.attrs["body"])) else None
    )


def _spread(x: Term) -> Spread | None:
    if (
        x.key not in (PAD, UPDATE, SCATTER)
        or not all(map(is_plain, (x, *x.args)))
        or not is_splat(x.args[x.key == PAD], 0)
    ):
        return None
    if x.key == SCATTER:
        return scattered(x)
    return _of_pad(x) if x.key == PAD else _of_update(x)


def _without_dropped(x: Term) -> Spread | None:
    found = _spread(x)
    if found is None or x.key == UPDATE:  # which clamps
        return found
    labels = labels_of(found.runs)
    values = whole = Factor(reshaped(found.values, shape_for(labels)), labels)
    for position, size in zip(found.positions, x.type.shape):
        values = zero_outside(values, position.indices, size) if position.indices else values
    return found if values is whole else found._replace(values=reshaped(values.term, found.values.type.shape))


spread = Analysis(_without_dropped, depends=lambda _: False)
