"""Concatenations, pads, updates and scatters at known positions, in one form: parts that are laid over a ground."""

from itertools import accumulate
from typing import NamedTuple

from congrue.engine.einsum.factors import ADD, is_plain
from congrue.engine.einsum.picks import CONCATENATE
from congrue.engine.einsum.progressions import progression
from congrue.engine.einsum.spreads import PAD, SCATTER, UPDATE, scattered
from congrue.engine.terms import Term, once_per_term

LAID = frozenset({CONCATENATE, PAD, UPDATE, SCATTER})


class Part(NamedTuple):
    values: Term
    starts: tuple[int, ...]
    # For each dimension of the whole, that of the values which runs along it. Two that share one make a diagonal.
    dimensions: tuple[int | None, ...]

    def span(self, axis: int) -> range:
        own = self.dimensions[axis]
        return range(self.starts[axis], self.starts[axis] + (1 if own is None else self.values.type.shape[own]))


class Layers(NamedTuple):
    ground: Term | None  # a scalar, or of the shape of the whole
    parts: list[Part]  # which do not overlap
    adds: bool = False  # to the ground, which they otherwise hide


def _of_scatter(x: Term) -> Layers | None:
    placed = scattered(x)
    if placed is None or not placed.is_disjoint:
        return None
    own = {each.label: at for at, each in enumerate(placed.runs) if each.label}
    starts, dimensions = [], []
    for position in placed.positions:
        start, label = 0, position.label
        if position.indices:
            known = progression(position.indices.term)
            if known is None or [step for step in known.steps if step] not in ([], [1]):
                return None
            start, label = known.start, position.indices.labels[known.steps.index(1)] if any(known.steps) else None
        starts.append(start)
        dimensions.append(own[label] if label else None)
    part = Part(placed.values, tuple(starts), tuple(dimensions))
    fits = all(part.starts[at] >= 0 and part.span(at).stop <= size for at, size in enumerate(x.type.shape))
    return Layers(x.args[0], [part], x.attrs["body"] == ADD) if fits and set(own.values()) <= set(dimensions) else None


@once_per_term
def layers_of(x: Term) -> Layers | None:
    if x.key not in LAID or not all(map(is_plain, (x, *x.args))):
        return None
    axes = tuple(range(len(x.type.shape)))
    if x.key == CONCATENATE:
        along = x.attrs["dimension"]
        edges = accumulate([each.type.shape[along] for each in x.args], initial=0)
        starts = [tuple([edge * (at == along) for at in axes]) for edge in edges]
        return Layers(None, [Part(each, own, axes) for each, own in zip(x.args, starts)])
    if x.key == PAD:
        part = Part(x.args[0], tuple(x.attrs["edge_padding_low"]), axes)
        return None if any(x.attrs["interior_padding"]) else Layers(x.args[1], [part])
    if x.key == SCATTER:
        return _of_scatter(x)
    known = [each.start for each in map(progression, x.args[2:]) if each]
    rooms = [size - own for size, own in zip(x.type.shape, x.args[1].type.shape)]
    clamped = tuple([min(max(start, 0), room) for start, room in zip(known, rooms)])
    return Layers(x.args[0], [Part(x.args[1], clamped, axes)]) if len(known) == len(axes) else None
