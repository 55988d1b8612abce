"""A tensor as a part of another, whatever slices, transposes, broadcasts and reshapes lie between them."""

from collections.abc import Sequence
from typing import NamedTuple

from congrue.engine.einsum.factors import BROADCAST, SLICE, Label, beneath_layouts, is_plain, reshaped, shape_for
from congrue.engine.einsum.picks import Pick, everything
from congrue.engine.enodes import original
from congrue.engine.terms import Term, postorder, term
from congrue.engine.views.spans import Span
from congrue.engine.views.spans import everything as whole_spans
from congrue.engine.views.stablehlo import bounds_of

REVERSE = "stablehlo.reverse"

type Axes = tuple[Label | None, ...]  # None for an axis of size 1


class Read(NamedTuple):
    """A position along each axis of a term. It is repeated along any label that no pick has."""

    term: Term
    picks: tuple[Pick, ...]

    @property
    def axes(self) -> Axes:
        return tuple([each.label for each in self.picks])


def whole(x: Term) -> Read:
    return Read(x, tuple(everything(x.type.shape)))


def peeled(read: Read) -> tuple[Read, list[Term]]:
    """The same elements in the first term below that is no slice or layout, and the ops on the way there."""
    x, picks = read
    passed: list[Term] = []
    while True:
        if x.key == SLICE and is_plain(x.args[0]):
            rows = zip(picks, x.attrs["start_indices"], x.attrs["strides"])
            picks = tuple(
                [Pick(own.label, at + own.start * step, own.step * step if own.label else 1) for own, at, step in rows]
            )
            below = x.args[0]
        else:
            below, places = beneath_layouts(x)
            if below is x:
                return Read(original(x), picks), passed
            picks = tuple([Pick() if place is None else picks[place] for place in places])
        passed.append(x)
        x = below


def sliced(x: Term, spans: Sequence[Span]) -> Term:
    bounds = bounds_of(spans)
    return x if bounds == bounds_of(whole_spans(x.type.shape)) else term(SLICE, x, **bounds)


def taken(read: Read) -> Term:
    """The slice that holds its elements, whose axes are `read.axes`."""
    return sliced(read.term, [Span(each.start, each.size, each.step) for each in read.picks])


def reversed_along(x: Term, axes: Sequence[int]) -> Term:
    return term(REVERSE, x, dimensions=sorted(axes)) if axes else x


def shape_of(axes: Axes) -> tuple[int, ...]:
    return tuple([label.size if label else 1 for label in axes])


def laid_out(x: Term, axes: Axes, wanted: Axes) -> Term:
    """x with the wanted axes in place of its own, repeated along those that it lacks."""
    own = tuple(filter(None, axes))
    if own == tuple(filter(None, wanted)):
        return reshaped(x, shape_of(wanted))
    if len(axes) > len(wanted):
        x, axes = reshaped(x, shape_for(own)), own
    free = iter([at for at, label in enumerate(wanted) if label not in own])
    dimensions = [wanted.index(label) if label else next(free) for label in axes]
    return term(BROADCAST, x, broadcast_dimensions=dimensions, type=x.type.with_shape(shape_of(wanted)))


def new_ops(root: Term) -> int:
    """How many ops a draft adds. Those on constants alone will be folded."""
    varying: set[Term] = set()
    for each in postorder([root], lambda x: not x.is_draft):
        if any(arg in varying or not (arg.constant or (arg.is_draft and arg.args)) for arg in each.args):
            varying.add(each)
    return len(varying)
