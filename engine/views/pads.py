"""A pad has two margins along each axis, and a gap between neighbouring elements. A negative margin crops."""

from collections.abc import Iterable
from typing import NamedTuple

from congrue.engine.views.spans import NUMBERS, Arithmetic, Position, Span


class Margins(NamedTuple):
    low: Position = 0
    high: Position = 0
    gap: int = 0


Pad = tuple[Margins, ...]


def unpadded(margins: Margins, size: Position) -> Span:
    """Where the operand lies in the result."""
    return Span(margins.low, size, margins.gap + 1)


def around(span: Span, size: int) -> Margins:
    """The margins that put a dense span in its place along an axis of this size."""
    return Margins(span.start, size - span.start - span.size)


def added(inner: Margins, outer: Margins, numbers: Arithmetic = NUMBERS) -> Margins | None:
    """Two pads with one value as one, unless the outer puts padding where the inner cropped."""
    pairs = (inner.low, outer.low), (inner.high, outer.high)
    if outer.gap or any(isinstance(a, int) and isinstance(b, int) and a < 0 < b for a, b in pairs):
        return None
    return Margins(numbers.plus(*pairs[0]), numbers.plus(*pairs[1]), inner.gap)


def cropped(margins: Margins, span: Span, padded: int) -> Margins:
    """pad(x, margins)[span] = pad(x, cropped), for a dense span."""
    left_out = around(span, padded)
    return Margins(margins.low - left_out.low, margins.high - left_out.high, margins.gap)


def keeps_nothing(margins: Margins, size: int, padded: int) -> bool:
    return size == 0 or margins.low >= padded or unpadded(margins, size).positions[-1] < 0


def abutting(first: Margins, second: Margins, size: int) -> Margins | None:
    """The margins around both operands, if the second starts where the first, of this size, ends."""
    touches = first.low + size == second.low and not first.gap and not second.gap
    return Margins(first.low, second.high) if touches and min(*first, *second) >= 0 else None


def both_pads_and_crops(pad: Iterable[Margins]) -> bool:
    amounts = [0, *(amount for margins in pad for amount in margins)]
    return min(amounts) < 0 < max(amounts)
