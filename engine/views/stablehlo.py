"""How StableHLO spells slices and pads. The attributes are given as a mapping, for `**`."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from congrue.engine.ir.types import Shape
from congrue.engine.ops import Attrs
from congrue.engine.views import pads
from congrue.engine.views.pads import Margins, Pad
from congrue.engine.views.spans import Slice, Span, span_of

_WIDTHS = ("edge_padding_low", "edge_padding_high", "interior_padding")


def spans_in(bounds: Attrs) -> Slice:
    return _spans(tuple(bounds["start_indices"]), tuple(bounds["limit_indices"]), tuple(bounds["strides"]))


@lru_cache(1 << 12)
def _spans(starts: Shape, limits: Shape, strides: Shape) -> Slice:
    return tuple(map(span_of, map(range, starts, limits, strides)))


def bounds_of(spans: Iterable[Span]) -> Attrs:
    """In one spelling for the same elements."""
    return _bounds(tuple(spans))


@lru_cache(1 << 12)
def _bounds(spans: Slice) -> Attrs:
    tight = [each if each.size > 1 else Span(each.start if each.size else 0, each.size) for each in spans]
    return {
        "start_indices": tuple([each.start for each in tight]),
        "limit_indices": tuple([each.start + (each.size - 1) * each.step + 1 for each in tight]),
        "strides": tuple([each.step for each in tight]),
    }


def margins_in(widths: Attrs) -> Pad:
    return tuple(map(Margins, *[widths[name] for name in _WIDTHS]))


def widths_of(pad: Sequence[Margins]) -> Attrs:
    return {name: tuple([each[field] for each in pad]) for field, name in enumerate(_WIDTHS)}


def block(starts: Sequence[int], sizes: Shape) -> Attrs:
    """The bounds of a dense slice."""
    return bounds_of(Span(start, max(size, 0)) for start, size in zip(starts, sizes, strict=True))


def around(starts: Sequence[int], sizes: Shape, shape: Shape) -> Attrs:
    """The padding that puts a block in its place."""
    return widths_of(list(map(pads.around, map(Span, starts, sizes), shape)))
