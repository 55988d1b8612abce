"""A slice is a span of positions along each axis. These are the laws of one axis.

Where a dialect lets a position be a value of the program, it passes an Arithmetic that knows such values.
"""

from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from congrue.engine.ir.types import Shape

Position = Any  # an int, or whatever else the Arithmetic in use takes


class Span(NamedTuple):
    start: Position
    size: Position
    step: Position = 1

    @property
    def positions(self) -> range:
        return range(self.start, self.start + self.size * self.step, self.step)


Slice = tuple[Span, ...]


class Arithmetic:
    """That of plain numbers. A subclass may raise ValueError where it cannot give a sum or a product."""

    def plus(self, a: Position, b: Position) -> Position:
        return a + b

    def times(self, a: Position, b: Position) -> Position:
        return a * b

    def minus(self, a: Position, *terms: Position) -> int | None:
        """`a` less all the terms, if that is a known number."""
        return int(a - sum(terms))


NUMBERS = Arithmetic()


def span_of(positions: range) -> Span:
    return Span(positions.start, len(positions), positions.step)


@lru_cache(1 << 10)
def everything(shape: Shape) -> Slice:
    return tuple([Span(0, size) for size in shape])


def is_whole(span: Span, size: Position, numbers: Arithmetic = NUMBERS) -> bool:
    return span.start == 0 and 1 in (span.step, span.size) and numbers.minus(span.size, size) == 0


def composed(inner: Span, outer: Span, numbers: Arithmetic = NUMBERS) -> Span:
    """x[inner][outer] = x[composed]"""
    start = numbers.plus(inner.start, numbers.times(outer.start, inner.step))
    return Span(start, outer.size, numbers.times(outer.step, inner.step))


def relative(span: Span, part: Span, numbers: Arithmetic = NUMBERS) -> Span | None:
    """x[span] = x[part][relative], if the span lies within the part."""
    offset = numbers.minus(span.start, part.start)
    if offset is None or offset < 0 or not all(isinstance(step, int) and step > 0 for step in (span.step, part.step)):
        return None
    if offset % part.step or (span.step % part.step and span.size != 1):
        return None
    found = Span(offset // part.step, span.size, max(span.step // part.step, 1))
    if is_whole(found, part.size, numbers):
        return found
    count, room = numbers.minus(span.size), numbers.minus(part.size)
    is_inside = count is not None and room is not None and found.start + max(count - 1, 0) * found.step < room
    return found if is_inside else None


def joined(first: Span, second: Span, numbers: Arithmetic = NUMBERS) -> Span | None:
    """concatenate(x[first], x[second]) = x[joined], if the second goes on where the first stops."""
    # An empty span may start anywhere, so the first must be known to have elements, or to start at a valid place.
    if first.size == 0 or not (isinstance(first.size, int) or first.start == 0):
        return None
    step = numbers.minus(second.start, first.start) if first.size == 1 else first.step
    if not isinstance(step, int) or step < 1 or (second.step != step and second.size != 1):
        return None
    if numbers.minus(second.start, first.start, numbers.times(first.size, step)) != 0:
        return None
    return Span(first.start, numbers.plus(first.size, second.size), step)


def mirrored(span: Span, size: int) -> Span:
    """reverse(x)[span] = reverse(x[mirrored])"""
    return span._replace(start=size - 1 - span.start - (span.size - 1) * span.step)


def between(span: Span, start: int, stop: int) -> Span:
    """The positions of the span from `start` up to `stop`, counted from `start`."""
    own = span.positions
    first, last = (len(range(own.start, min(edge, own.stop), own.step)) for edge in (start, stop))
    return Span(span.start + first * span.step - start, last - first, span.step)


def parts_met(span: Span, edges: Sequence[int]) -> range:
    """The parts of a concatenation that the span reaches over. `edges` has 0, and where each part ends."""
    return range(bisect_right(edges, span.start) - 1, bisect_right(edges, span.positions[-1]))
