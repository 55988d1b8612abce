"""The arithmetic of slices, pads and concatenations. Each function gives the attributes of an op, for `**`."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, takewhile
from typing import Any

from congrue.engine.analysis.uses import users_of
from congrue.engine.dialects.stablehlo.common import dilated, pick
from congrue.engine.dialects.stablehlo.layout import resized
from congrue.engine.ir.types import Shape
from congrue.engine.language.helpers import helper
from congrue.engine.ops import Attrs, require
from congrue.engine.terms import Analysis, Term, constant, term
from congrue.rules.stablehlo.axes import Dimensions, groups, kept_whole, proper
from congrue.rules.stablehlo.operands import forms, splat

MOST_PIECES = 64
FEW_USERS = 8


def _ranges(bounds: Attrs) -> list[range]:
    return list(map(range, bounds["start_indices"], bounds["limit_indices"], bounds["strides"]))


def _bounds(ranges: Iterable[range]) -> dict[str, Any]:
    """In one spelling for the same elements."""
    tight = [range(each[0], each[-1] + 1, each.step if len(each) > 1 else 1) if each else range(0) for each in ranges]
    return {
        "start_indices": tuple([each.start for each in tight]),
        "limit_indices": tuple([each.stop for each in tight]),
        "strides": tuple([each.step for each in tight]),
    }


def _widths(widths: Attrs) -> list[tuple[int, int, int]]:
    return list(zip(widths["edge_padding_low"], widths["edge_padding_high"], widths["interior_padding"]))


def _padding(widths: Sequence[Sequence[int]]) -> dict[str, Any]:
    names = ("edge_padding_low", "edge_padding_high", "interior_padding")
    return {name: tuple([each[field] for each in widths]) for field, name in enumerate(names)}


@helper
def block(starts: Sequence[int], sizes: Shape) -> dict[str, Any]:
    return _bounds(range(start, start + size) for start, size in zip(starts, sizes, strict=True))


@helper
def composed(inner: Attrs, outer: Attrs) -> dict[str, Any]:
    return _bounds(first[each.start : each.stop : each.step] for first, each in zip(_ranges(inner), _ranges(outer)))


@helper
def before_moving(bounds: Attrs, shape: Shape, dimensions: Dimensions) -> dict[str, Any]:
    """A slice of a broadcast or a transpose, as one of its operand, whose dimensions go to `dimensions`."""
    taken = pick(_ranges(bounds), dimensions)
    return _bounds(range(1) if size == 1 and each else each for size, each in zip(shape, taken))


@helper
def before_reversing(bounds: Attrs, shape: Shape, dimensions: Dimensions) -> dict[str, Any]:
    return _bounds(
        range(size)[::-1][each.start : each.stop : each.step][::-1] if at in dimensions else each
        for at, (size, each) in enumerate(zip(shape, _ranges(bounds)))
    )


@helper
def before_reshaping(bounds: Attrs, source: Shape, target: Shape) -> dict[str, Any] | None:
    """Each run of dimensions that the reshape regroups must give one stretch of whole rows of the source."""
    wanted, found = _ranges(bounds), [range(size) for size in source]
    require(all(wanted))
    for before, after in groups(source, target):
        first, *rest = after
        if len(before) == len(after) == 1:
            found[before[0]] = wanted[first]
            continue
        inner, row = math.prod(pick(target, rest)), math.prod(pick(source, before[1:]))
        start, count = wanted[first].start * inner, len(wanted[first]) * inner
        if (
            any(len(wanted[each]) < target[each] for each in rest)
            or wanted[first].step > 1
            or start % row
            or count % row
        ):
            return None
        found[before[0]] = range(start // row, (start + count) // row)
    return _bounds(found)


@helper
def padding_before_reshaping(widths: Attrs, source: Shape, target: Shape) -> dict[str, Any]:
    whole, found = kept_whole(target, source), [(0, 0, 0)] * len(source)
    for at, each in enumerate(_widths(widths)):
        if any(each):
            found[whole[at]] = each
    return _padding(found)


@helper
def cropped(widths: Attrs, bounds: Attrs, padded: Shape) -> dict[str, Any] | None:
    """A dense slice of a pad, as a pad. None if it would newly both pad and cut, which XLA runs more slowly."""
    if any(step > 1 for step in bounds["strides"]):
        return None
    rows = zip(_widths(widths), _ranges(bounds), padded)
    less = [(low - each.start, high - size + each.stop, gap) for (low, high, gap), each, size in rows]
    return None if _pads_and_cuts(less) and not _pads_and_cuts(_widths(widths)) else _padding(less)


def _pads_and_cuts(rows: Iterable[Sequence[int]]) -> bool:
    amounts = [0, *(amount for row in rows for amount in row)]
    return min(amounts) < 0 < max(amounts)


@helper
def inside_pad(widths: Attrs, bounds: Attrs, shape: Shape) -> dict[str, Any] | None:
    """A slice of a pad that meets no padding, as a slice of its operand."""
    found = []
    for (low, _, gap), each, size in zip(_widths(widths), _ranges(bounds), shape):
        (first, off), (last, _) = divmod(each[0] - low, gap + 1), divmod(each[-1] - low, gap + 1)
        if off or first < 0 or last >= size or (len(each) > 1 and each.step % (gap + 1)):
            return None
        found.append(range(first, last + 1, max(1, each.step // (gap + 1))))
    return _bounds(found)


@helper
def against_block(bounds: Attrs, corner: Dimensions, sizes: Shape) -> tuple[bool, dict[str, Any]] | None:
    """Whether a slice lies wholly within a block, and its bounds there; or wholly outside, and its own."""
    wanted = _ranges(bounds)
    moved = [range(each.start - start, each.stop - start, each.step) for each, start in zip(wanted, corner)]
    for each, size in zip(moved, sizes):
        if len(range(each.start, min(each.stop, 0), each.step)) == len(
            range(each.start, min(each.stop, size), each.step)
        ):
            return False, _bounds(wanted)
    return (True, _bounds(moved)) if all(each[0] >= 0 and each[-1] < n for each, n in zip(moved, sizes)) else None


@helper
def only_padding(widths: Attrs, shape: Shape, padded: Shape) -> bool:
    """Whether a pad keeps no element of its operand."""
    pairs = zip(_widths(widths), shape, padded)
    return any(size == 0 or low >= total or low + dilated(size, gap + 1) <= 0 for (low, _, gap), size, total in pairs)


@helper
def added(inner: Attrs, outer: Attrs) -> dict[str, Any] | None:
    """Two pads with one value as one, unless the outer puts padding where the inner cropped."""
    found = []
    for (*first, gap), (*second, outer_gap) in zip(_widths(inner), _widths(outer)):
        if outer_gap or any(a < 0 < b for a, b in zip(first, second)):
            return None
        found.append((first[0] + second[0], first[1] + second[1], gap))
    return _padding(found)


def _edges(joined: Term) -> list[int]:
    sizes = (type.shape[joined.attrs["dimension"]] for type in joined.head.operand_types)
    return list(accumulate(takewhile(lambda size: size is not None, sizes), initial=0))


# Where the parts of a concatenation start and end, as far as their sizes are static.
_EDGES: Analysis[list[int]] = Analysis(_edges, depends=lambda _: False)


@helper
def pieces(joined: Term, bounds: Attrs) -> list[Term] | None:
    """What a slice of a concatenation takes from each part."""
    dimension, edges, wanted, found = joined.attrs["dimension"], _EDGES(joined), _ranges(bounds), []
    along = wanted[dimension]
    if len(edges) <= len(joined.args) or not along:
        return None
    met = range(bisect_right(edges, along[0]) - 1, bisect_right(edges, along[-1]))
    # If each of many slices listed many parts, the program would grow with the product.
    if len(met) > MOST_PIECES and not 0 < len(users_of(joined)) <= FEW_USERS:
        return None
    for at in met:
        start = edges[at]
        first, last = (len(range(along.start, min(edge, along.stop), along.step)) for edge in edges[at : at + 2])
        if own := along[first:last]:
            wanted[dimension] = range(own.start - start, own.stop - start, own.step)
            found.append(term("stablehlo.slice", joined.args[at], **_bounds(wanted)))
    return found


def _joined(first: Attrs, second: Attrs, dimension: int) -> dict[str, Any] | None:
    """Two slices as one, if the second goes on where the first stops."""
    a, b = _ranges(first), _ranges(second)
    before, after = a.pop(dimension), b.pop(dimension)
    step = after[0] - before[-1] if before and after else 0
    if a != b or step <= 0 or any(len(each) > 1 and each.step != step for each in (before, after)):
        return None
    return _bounds([*a[:dimension], range(before[0], after[-1] + 1, step), *a[dimension:]])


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
    return next((form.args[0] for form in forms(part) if form.key == "stablehlo.reshape"), None)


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
def abutting(first: Attrs, second: Attrs, shape: Shape) -> tuple[int, dict[str, Any]] | None:
    """For two pads whose operands, the first of this shape, touch along one dimension: it, and the padding of both."""
    a, b = _widths(first), _widths(second)
    differing = [at for at in range(len(a)) if a[at] != b[at]]
    if len(differing) != 1:
        return None
    (at,) = differing
    if a[at][2] or b[at][2] or a[at][0] + shape[at] != b[at][0] or min(*a[at], *b[at]) < 0:
        return None
    return at, _padding([*a[:at], (a[at][0], b[at][1], 0), *a[at + 1 :]])
