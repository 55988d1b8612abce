"""Which runs of axes a reshape turns into each other. Axes of size 1 are free to go anywhere."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

from congrue.engine.ir.types import Shape
from congrue.engine.ops import require
from congrue.engine.ops.axes import reshape_groups
from congrue.engine.views.spans import Slice, Span, everything

Dimensions = tuple[int, ...]
Cut = tuple[int, int]  # a position among the axes of the operand, and one among those of the result


@lru_cache(1 << 12)
def proper(shape: Shape) -> Dimensions:
    """The axes whose size is not 1."""
    return tuple([each for each, size in enumerate(shape) if size != 1])


def squeezed(shape: Shape) -> Shape:
    return tuple([size for size in shape if size != 1])


groups = lru_cache(1 << 12)(reshape_groups)


def kept_whole(source: Shape, target: Shape) -> Mapping[int, int]:
    """Where the axes go that a reshape neither splits nor merges."""
    return {before[0]: after[0] for before, after in groups(source, target) if len(before) == len(after) == 1}


def same_start(source: Shape, target: Shape, axis: int) -> int | None:
    """The axis of the result that starts where this one of the operand does."""
    require(all(source) and all(target), "a size is dynamic or zero")
    before = math.prod(source[:axis])
    return max((each for each in range(len(target)) if math.prod(target[:each]) == before), default=None)


def slice_before(wanted: Slice, source: Shape, target: Shape) -> Slice | None:
    """reshape(x)[wanted] = reshape(x[slice_before]), if each regrouped run gives one stretch of whole rows of x."""
    require(all(span.size for span in wanted), "the slice is empty")
    found = list(everything(source))
    for before, (first, *rest) in groups(source, target):
        span = wanted[first]
        if len(before) > 1 or rest:
            inner, row = math.prod([target[at] for at in rest]), math.prod([source[at] for at in before[1:]])
            start, count = span.start * inner, span.size * inner
            if any(wanted[at].size < target[at] for at in rest) or span.step > 1 or start % row or count % row:
                return None
            span = Span(start // row, count // row)
        found[before[0]] = span
    return tuple(found)


def groupings(long: int, short: int, fits: Callable[[range, range], bool]) -> Iterator[tuple[range, ...]]:
    """The ways to cut `long` axes into `short` runs, each of which fits its own axis, whose sizes may be unknown."""
    dead_ends: set[Cut] = set()

    def after(start: int, axis: int) -> Iterator[tuple[range, ...]]:
        if axis == short and (start == long or not short):
            yield ()
        elif axis < short and (start, axis) not in dead_ends:
            dead_ends.add((start, axis))
            for end in range(start + 1, long - (short - axis - 1) + 1):
                if fits(range(start, end), range(axis, axis + 1)):
                    for rest in after(end, axis + 1):
                        dead_ends.discard((start, axis))
                        yield (range(start, end), *rest)

    return after(0, 0)
