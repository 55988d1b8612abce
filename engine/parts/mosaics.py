"""A tensor that concatenations, pads, slices and updates put together, and the fewest of those ops that do the same.

The edges of all the pieces cut the tensor into a grid of cells. Each cell has several sources: every term on the way
down to the one that holds its elements. A box of cells is then built in the cheapest way, from smaller boxes.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, product
from operator import add, sub
from typing import NamedTuple

from congrue.engine.analysis.uses import users_of
from congrue.engine.einsum.factors import BROADCAST, SLICE, is_plain
from congrue.engine.einsum.picks import CONCATENATE
from congrue.engine.einsum.spreads import PAD, UPDATE
from congrue.engine.einsum.stablehlo import filled, splat
from congrue.engine.enodes import original
from congrue.engine.heads import Head
from congrue.engine.ops import require
from congrue.engine.parts.blocks import block_of, written_at
from congrue.engine.parts.reads import sliced
from congrue.engine.terms import Term, term
from congrue.engine.views.spans import Span
from congrue.engine.views.stablehlo import around

MOST_OPENED = 12  # ops
MOST_BOXES = 700

type Point = tuple[int, ...]
type Box = tuple[tuple[int, int], ...]  # the first cell along each axis, and the one past the last


class Source(NamedTuple):
    term: Term | Head  # a head for a constant, since equal ones need not be one term
    corner: Point | None = None  # where its first element lies; None for a scalar that fills everything


class Plan(NamedTuple):
    ops: float
    build: Callable[[], Term]


def _pieces(x: Term) -> list[tuple[Term, Point]]:
    """The tensors that an op lays out, the topmost first, with their corners. Any other op has none."""
    origin = (0,) * len(x.type.shape)
    if x.key not in (CONCATENATE, PAD, SLICE, UPDATE) or not all(map(is_plain, x.args)):
        return []
    if x.key == CONCATENATE:
        axis = x.attrs["dimension"]
        starts = accumulate([each.type.shape[axis] for each in x.args], initial=0)
        return [(each, (*origin[:axis], start, *origin[axis + 1 :])) for each, start in zip(x.args, starts)]
    if x.key == PAD:
        return [] if any(x.attrs["interior_padding"]) else [(x.args[0], x.attrs["edge_padding_low"])]
    if x.key == SLICE:
        return (
            []
            if max(x.attrs["strides"], default=1) > 1
            else [(x.args[0], tuple(map(sub, origin, x.attrs["start_indices"])))]
        )
    corner = tuple([each.start for each in block_of(x)])
    return [(x.args[1], corner), (x.args[0], origin)] if all(type(each) is int for each in corner) else []  # type: ignore[list-item]


def _filling(x: Term) -> Source | None:
    """The scalar that all elements are."""
    if x.constant and x.constant.bits is not None:
        scalar = x.type.with_shape(())
        return Source(filled(scalar, splat(x, scalar)).head)
    if x.key == BROADCAST and not x.args[0].type.shape:
        return _filling(x.args[0])
    return None if x.type.shape else Source(original(x))


class _Mosaic:
    def __init__(self, root: Term) -> None:
        self.root, shape = root, root.type.shape
        self.top = Source(root, (0,) * len(shape))
        self.opened: dict[Source, list[tuple[Term, Point]]] = {}
        cuts = [{0, size} for size in shape]
        pending = [(root, (0,) * len(shape))]
        for x, corner in pending:
            pieces = [(original(each), tuple(map(add, corner, at))) for each, at in _pieces(x)]
            finer = [
                own | {edge for each, at in pieces for edge in (at[n], at[n] + each.type.shape[n]) if 0 < edge < size}
                for n, (own, size) in enumerate(zip(cuts, shape))
            ]
            boxes = math.prod(math.comb(len(each), 2) for each in finer)
            if pieces and len(self.opened) < MOST_OPENED and boxes <= MOST_BOXES:
                self.opened[Source(x, corner)], cuts = pieces, finer
                pending += pieces
        self.cuts = list(map(sorted, cuts))
        self.whole = tuple([(0, len(each) - 1) for each in self.cuts])
        self.cells = {cell: self._sources(cell) for cell in _cells(self.whole)}
        self._plans: dict[Box, Plan] = {}
        self._rows: dict[tuple[Box, int], list[Plan]] = {}

    def _sources(self, cell: Point) -> list[Source]:
        point, found = [own[at] for own, at in zip(self.cuts, cell)], []
        x, source = self.root, self.top
        while pieces := self.opened.get(source):
            inside = (each for each in pieces if all(map(_holds, point, each[1], each[0].type.shape)))
            if (piece := next(inside, None)) is None:
                x = x.args[1]  # the value of a pad
                break
            found.append(source := Source(*piece))
            x = piece[0]
        return [*filter(None, [_filling(x)]), *reversed(found)]

    def price(self, source: Source) -> float:
        """The ops that stay for its sake. Several users share them."""
        x = source.term
        if isinstance(x, Head) or not (source in self.opened or (x.key == BROADCAST and _filling(x))):
            return 0
        own = 1 + sum(self.price(Source(*each)) for each in self.opened.get(source, ()))
        return own if x is self.root else own / (len(users_of(x)) or 1)

    def _spans(self, box: Box, corner: Point | None = None) -> list[Span]:
        """Its elements, counted from this corner."""
        rows = zip(self.cuts, box, corner or (0,) * len(box))
        return [Span(own[low] - at, own[high] - own[low]) for own, (low, high), at in rows]

    def _shared(self, box: Box) -> list[Source]:
        first, *rest = [self.cells[cell] for cell in _cells(box)]
        return [source for source in first if all(source in each for each in rest)]

    def _taken(self, source: Source, box: Box) -> Plan:
        x, spans = _term_of(source), self._spans(box, source.corner)
        type = self.root.type.with_shape([each.size for each in spans])
        if source.corner is None:
            return Plan(not x.constant, lambda: term(BROADCAST, x, broadcast_dimensions=(), type=type))
        return Plan(self.price(source) + (type is not x.type and not x.constant), lambda: sliced(x, spans))

    def plan(self, box: Box) -> Plan:
        if box not in self._plans:
            self._plans[box] = min(self._ways(box), key=lambda each: each.ops)
        return self._plans[box]

    def _ways(self, box: Box) -> Iterator[Plan]:
        shared = self._shared(box)
        yield from (self._taken(each, box) for each in shared)
        if any(self._taken(each, box).ops <= 1 for each in shared):
            return
        for source in dict.fromkeys(each for cell in _cells(box) for each in self.cells[cell]):
            rest = [cell for cell in _cells(box) if source not in self.cells[cell]]
            if rest and (inner := tuple([(min(each), max(each) + 1) for each in zip(*rest)])) != box:
                yield from self._over(source, box, inner)
        for axis, (low, high) in enumerate(box):
            if high - low > 1:
                parts = min(self._splits(box, axis), key=_total)
                yield Plan(1 + _total(parts), partial(_concatenated, parts, axis))

    def _over(self, ground: Source, box: Box, inner: Box) -> Iterator[Plan]:
        """The inner box, with this source all around it."""
        outer, top, x = self._spans(box), self.plan(inner), _term_of(ground)
        origin, shape = tuple([each.start for each in outer]), tuple([each.size for each in outer])
        corner = [each.start for each in self._spans(inner, origin)]

        def padded(piece: Term, at: Sequence[int]) -> Term:
            return term(PAD, piece, x, **around(at, piece.type.shape, shape))

        if ground.corner is None:
            yield Plan(1 + top.ops, lambda: padded(top.build(), corner))
            # A pad crops too, so a piece that only sticks out of the box needs no slice.
            for source in self._shared(inner):
                piece, at = _term_of(source), source.corner
                if at is not None and list(map(_overlap, outer, at, piece.type.shape)) == self._spans(inner):
                    yield Plan(1 + self.price(source), partial(padded, piece, list(map(sub, at, origin))))
        elif list(map(_overlap, outer, ground.corner, x.type.shape)) == outer:
            base = self._taken(ground, box)
            yield Plan(1 + base.ops + top.ops, lambda: written_at(base.build(), top.build(), corner))

    def _splits(self, box: Box, axis: int) -> Iterator[list[Plan]]:
        """For each first part along an axis, the cheapest parts after it."""
        low, high = box[axis]
        for cut in range(low + 1, high):
            first, rest = ((*box[:axis], part, *box[axis + 1 :]) for part in ((low, cut), (cut, high)))
            if (rest, axis) not in self._rows:
                self._rows[rest, axis] = min([[self.plan(rest)], *self._splits(rest, axis)], key=_total)
            yield [self.plan(first), *self._rows[rest, axis]]


def _cells(box: Box) -> Iterator[Point]:
    return product(*[range(*each) for each in box])


def _holds(position: int, start: int, size: int) -> bool:
    return start <= position < start + size


def _overlap(span: Span, start: int, size: int) -> Span:
    first = max(span.start, start)
    return Span(first, min(span.start + span.size, start + size) - first)


def _term_of(source: Source) -> Term:
    return Term(source.term) if isinstance(source.term, Head) else source.term


def _total(plans: Sequence[Plan]) -> float:
    return sum(each.ops for each in plans)


def _concatenated(parts: Sequence[Plan], axis: int) -> Term:
    return term(CONCATENATE, *[each.build() for each in parts], dimension=axis)


def in_fewer_pieces(root: Term) -> Term | None:
    require(is_plain(root) and root.type.shape, "a size is dynamic or zero")
    require(any(_pieces(each) or _filling(each) for each, _ in _pieces(root)), "it is one op already")
    mosaic = _Mosaic(root)
    require(mosaic.opened, "it has too many pieces")
    plan = mosaic.plan(mosaic.whole)
    return plan.build() if plan.ops < mosaic.price(mosaic.top) else None
