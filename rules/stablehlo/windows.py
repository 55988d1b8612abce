"""Slices, pads and concatenations of StableHLO. A slice or a pad is given as its attributes, for `**`."""

import math
from collections.abc import Sequence
from itertools import accumulate, takewhile

from congrue.engine.analysis.uses import users_of
from congrue.engine.dialects.stablehlo.common import pick
from congrue.engine.dialects.stablehlo.layout import resized
from congrue.engine.ir.types import Shape
from congrue.engine.language.helpers import helper
from congrue.engine.ops import Attrs
from congrue.engine.terms import Analysis, Term, constant, term
from congrue.engine.views import pads, spans
from congrue.engine.views.reshapes import Dimensions, kept_whole, proper, slice_before
from congrue.engine.views.spans import Span
from congrue.engine.views.stablehlo import block, bounds_of, margins_in, spans_in, widths_of
from congrue.rules.stablehlo.operands import splat

__all__ = ["block"]

MOST_PIECES = 64
FEW_USERS = 8


@helper
def composed(inner: Attrs, outer: Attrs) -> Attrs:
    return bounds_of(map(spans.composed, spans_in(inner), spans_in(outer)))


@helper
def before_reversing(bounds: Attrs, shape: Shape, dimensions: Dimensions) -> Attrs:
    rows = enumerate(zip(spans_in(bounds), shape))
    return bounds_of(spans.mirrored(each, size) if at in dimensions else each for at, (each, size) in rows)


@helper
def before_reshaping(bounds: Attrs, source: Shape, target: Shape) -> Attrs | None:
    found = slice_before(spans_in(bounds), source, target)
    return None if found is None else bounds_of(found)


@helper
def padding_before_reshaping(widths: Attrs, source: Shape, target: Shape) -> Attrs:
    whole, found = kept_whole(target, source), [pads.Margins()] * len(source)
    for at, each in enumerate(margins_in(widths)):
        if any(each):
            found[whole[at]] = each
    return widths_of(found)


@helper
def cropped(widths: Attrs, bounds: Attrs, padded: Shape) -> Attrs | None:
    """A dense slice of a pad, as a pad. None if it would newly both pad and crop, which XLA runs more slowly."""
    if any(step > 1 for step in bounds["strides"]):
        return None
    pad = margins_in(widths)
    less = list(map(pads.cropped, pad, spans_in(bounds), padded))
    return None if pads.both_pads_and_crops(less) and not pads.both_pads_and_crops(pad) else widths_of(less)


def _within(bounds: Attrs, part: Sequence[Span]) -> Attrs | None:
    found = list(map(spans.relative, spans_in(bounds), part))
    return None if None in found else bounds_of(filter(None, found))


@helper
def inside_pad(widths: Attrs, bounds: Attrs, shape: Shape) -> Attrs | None:
    """A slice of a pad that meets no padding, as a slice of its operand."""
    return _within(bounds, list(map(pads.unpadded, margins_in(widths), shape)))


@helper
def against_block(bounds: Attrs, corner: Dimensions, sizes: Shape) -> tuple[bool, Attrs] | None:
    """Whether a slice lies wholly within a block, and its bounds there; or wholly outside, and its own."""
    wanted = spans_in(bounds)
    if any(not spans.between(each, start, start + size).size for each, start, size in zip(wanted, corner, sizes)):
        return False, bounds_of(wanted)
    inside = _within(bounds, list(map(Span, corner, sizes)))
    return None if inside is None else (True, inside)


@helper
def only_padding(widths: Attrs, shape: Shape, padded: Shape) -> bool:
    """Whether a pad keeps no element of its operand."""
    return any(map(pads.keeps_nothing, margins_in(widths), shape, padded))


@helper
def added(inner: Attrs, outer: Attrs) -> Attrs | None:
    both = list(map(pads.added, margins_in(inner), margins_in(outer)))
    return None if None in both else widths_of(list(filter(None, both)))


def _edges(joined: Term) -> list[int]:
    sizes = (type.shape[joined.attrs["dimension"]] for type in joined.head.operand_types)
    return list(accumulate(takewhile(lambda size: size is not None, sizes), initial=0))


# Where the parts of a concatenation start and end, as far as their sizes are static.
_EDGES: Analysis[list[int]] = Analysis(_edges, depends=lambda _: False)


@helper
def pieces(joined: Term, bounds: Attrs) -> list[Term] | None:
    """What a slice of a concatenation takes from each part."""
    dimension, edges, wanted, found = joined.attrs["dimension"], _EDGES(joined), list(spans_in(bounds)), []
    along = wanted[dimension]
    if len(edges) <= len(joined.args) or not along.size:
        return None
    met = spans.parts_met(along, edges)
    # If each of many slices listed many parts, the program would grow with the product.
    if len(met) > MOST_PIECES and not 0 < len(users_of(joined)) <= FEW_USERS:
        return None
    for at in met:
        wanted[dimension] = spans.between(along, edges[at], edges[at + 1])
        if wanted[dimension].size:
            found.append(term("stablehlo.slice", joined.args[at], **bounds_of(wanted)))
    return found


def _joined(first: Attrs, second: Attrs, dimension: int) -> Attrs | None:
    a, b = (list(spans_in(bounds_of(spans_in(each)))) for each in (first, second))
    both = spans.joined(a.pop(dimension), b.pop(dimension))
    return bounds_of([*a[:dimension], both, *a[dimension:]]) if both and a == b else None


@helper
def with_neighbours_joined(parts: Sequence[Term], dimension: int) -> list[Term] | None:
    """The parts of a concatenation, with each run of adjacent slices, or of one splat, as one part."""
    found = [parts[0]]
    for part in parts[1:]:
        last, both = found[-1], None
        if last.key == part.key == "stablehlo.slice" and last.args[0] is part.args[0]:
            bounds = _joined(last.attrs, part.attrs, dimension)
            both = term(part.key, part.args[0], **bounds) if bounds else None
        elif last.constant and part.constant and last.constant.bits == part.constant.bits is not None:
            type = resized(part.type, dimension, last.type.shape[dimension] + part.type.shape[dimension])
            both = constant(type, splat(part, type), "stablehlo.constant")
        found[-1:] = [both] if both else [last, part]
    return found if len(found) < len(parts) else None


def _source(part: Term) -> Term | None:
    return next((form.args[0] for form in part.forms if form.key == "stablehlo.reshape"), None)


@helper
def joined_before_reshaping(parts: Sequence[Term], dimension: int) -> tuple[Shape, int] | None:
    """A shape, and a dimension of it, along which reshaped parts can be joined as they were.

    The size along that dimension is 1: each part has its own.
    """
    sources = [source.type.shape for source in map(_source, parts) if source]
    if len(sources) < 2:
        return None
    shape, rows = sources[0], math.prod(parts[0].type.shape[:dimension])
    for at in range(len(shape)):
        unit = (*shape[:at], 1, *shape[at + 1 :])
        if math.prod(shape[:at]) == rows and all((part.type.size or 1) % math.prod(unit) == 0 for part in parts):
            return unit, at
    return None


@helper
def stacked_slices(parts: Sequence[Term], dimension: int) -> tuple[Shape, int, Dimensions] | None:
    """For slices of thickness 1 that are reshaped and stacked: their shape, the dimension that they cut, and where
    the dimensions of their concatenation along it go."""
    sources = [source for source in map(_source, parts) if source and source.key == "stablehlo.slice"]
    if len(sources) < max(2, len(parts)) or any(each.type is not sources[0].type for each in sources):
        return None
    shape, target = sources[0].type.shape, parts[0].type.shape
    starts = zip(*(each.attrs["start_indices"] for each in sources))
    cut = next((at for at, each in enumerate(starts) if len(set(each)) > 1 and shape[at] == 1), None)
    if cut is None or target[dimension] != 1 or pick(shape, proper(shape)) != pick(target, proper(target)):
        return None
    moved = {**dict(zip(proper(shape), proper(target))), cut: dimension}
    return shape, cut, tuple([moved[each] for each in sorted(moved)])


@helper
def abutting(first: Attrs, second: Attrs, shape: Shape) -> tuple[int, Attrs] | None:
    """For two pads whose operands, the first of this shape, touch along one dimension: it, and the padding of both."""
    a, b = margins_in(first), margins_in(second)
    differing = [at for at in range(len(a)) if a[at] != b[at]]
    if len(differing) != 1:
        return None
    (at,) = differing
    both = pads.abutting(a[at], b[at], shape[at])
    return both and (at, widths_of([*a[:at], both, *a[at + 1 :]]))
