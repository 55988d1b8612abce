"""Where a matrix may be other than zero, as a union of convex patches. One shape serves bands, blocks and triangles."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

MOST_PATCHES = 64


class Patch(NamedTuple):
    """The elements whose row, column and offset `column - row` all lie within bounds, which are inclusive."""

    top: int
    bottom: int
    left: int
    right: int
    low: int
    high: int

    def tightened(self) -> Patch | None:
        """With every bound reached by some element; None if there is none."""
        top, bottom, left, right, low, high = self
        if top > bottom or left > right or low > high or left - bottom > high or right - top < low:
            return None
        rows = max(top, left - high), min(bottom, right - low)
        columns = max(left, top + low), min(right, bottom + high)
        return Patch(*rows, *columns, max(low, left - bottom), min(high, right - top))

    def meet(self, other: Patch) -> Patch:
        return Patch(*[edge(a, b) for edge, a, b in zip((max, min) * 3, self, other)])

    def hull(self, other: Patch) -> Patch:
        return Patch(*[edge(a, b) for edge, a, b in zip((min, max) * 3, self, other)])


type Pattern = tuple[Patch, ...]


def pattern_from(patches: Iterable[Patch]) -> Pattern:
    """A few patches that cover these."""
    by_offsets: dict[object, Patch] = {}
    for patch in filter(None, map(Patch.tightened, patches)):
        key = patch.low if patch.low == patch.high else patch
        by_offsets[key] = patch.hull(by_offsets.get(key, patch))
    found = list(by_offsets.values())
    if len(found) > MOST_PATCHES:
        return (reduce(Patch.hull, found),)
    return tuple([a for a in found if not any(a is not b and a.meet(b) == a for b in found)])


def box(rows: range, columns: range) -> Patch:
    return Patch(rows[0], rows[-1], columns[0], columns[-1], columns[0] - rows[-1], columns[-1] - rows[0])


def band(height: int, width: int, low: int, high: int) -> Pattern:
    return pattern_from([Patch(0, height - 1, 0, width - 1, low, high)])


def dense(height: int, width: int) -> Pattern:
    return (box(range(height), range(width)),)


def triangle(size: int, is_lower: bool) -> Pattern:
    return band(size, size, -size, 0) if is_lower else band(size, size, 0, size)


def both(a: Pattern, b: Pattern) -> Pattern:
    return pattern_from([one.meet(other) for one in a for other in b])


def either(*patterns: Pattern) -> Pattern:
    return pattern_from([patch for each in patterns for patch in each])


def transposed(pattern: Pattern) -> Pattern:
    return tuple([Patch(each.left, each.right, each.top, each.bottom, -each.high, -each.low) for each in pattern])


def shifted(pattern: Pattern, down: int, across: int) -> Pattern:
    moves = (down, down, across, across, across - down, across - down)
    return tuple([Patch(*[edge + move for edge, move in zip(each, moves)]) for each in pattern])


def sliced(pattern: Pattern, rows: range, columns: range) -> Pattern:
    """The ranges count upwards."""
    moved = shifted(both(pattern, (box(rows, columns),)), -rows.start, -columns.start)
    steps, found = (rows.step, columns.step, rows.step), []
    for patch in moved:
        bounds = [
            edge for at, step in enumerate(steps) for edge in (-(-patch[2 * at] // step), patch[2 * at + 1] // step)
        ]
        found.append(Patch(*bounds[:4], *(bounds[4:] if rows.step == columns.step else (-len(rows), len(columns)))))
    return pattern_from(found)


def multiplied(a: Pattern, b: Pattern) -> Pattern:
    found = []
    for one in a:
        for other in b:
            first, last = max(one.left, other.top), min(one.right, other.bottom)
            left = one._replace(left=first, right=last).tightened()
            right = other._replace(top=first, bottom=last).tightened()
            if left and right:
                offsets = left.low + right.low, left.high + right.high
                found.append(Patch(left.top, left.bottom, right.left, right.right, *offsets))
    return pattern_from(found)


def offsets_of(pattern: Pattern) -> tuple[int, int]:
    """The least and the greatest, counting the main diagonal in."""
    return min([0, *[each.low for each in pattern]]), max([0, *[each.high for each in pattern]])


def cuts(pattern: Pattern, size: int) -> set[int]:
    """Each `k` for which a square matrix has only zeros in `[:k, k:]`."""
    crossed = [range(each.top + 1, each.right + 1) for each in pattern if each.high > 0]
    return set(range(1, size)).difference(*crossed)


def blocks_between(edges: Iterable[int], size: int) -> list[range]:
    ordered = [0, *sorted(edges), size]
    return list(map(range, ordered, ordered[1:]))


def inverted(pattern: Pattern, size: int) -> Pattern:
    """That of the inverse, which keeps diagonal blocks apart, and a triangle."""
    blocks = blocks_between(cuts(pattern, size) & cuts(transposed(pattern), size), size)
    low, high = offsets_of(pattern)
    reach = max(map(len, blocks)) - 1
    sides = band(size, size, -reach if low else 0, reach if high else 0)
    return both(sides, pattern_from([box(each, each) for each in blocks]))
