"""A product with a banded matrix, as a few shifted copies of the other operand, each scaled by one band."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from congrue.engine.einsum.factors import (
    ADD,
    MULTIPLY,
    SLICE,
    Factor,
    Label,
    Labels,
    arranged,
    mapped,
    number,
)
from congrue.engine.einsum.networks import dissolves, is_ring
from congrue.engine.einsum.picks import CONCATENATE, Pick, picked
from congrue.engine.einsum.spreads import PAD
from congrue.engine.ops.reindexing import map_of
from congrue.engine.structure.arithmetic import joined
from congrue.engine.structure.entries import Entries, is_zero
from congrue.engine.structure.patterns import DEEPEST, pattern_of, to_bands
from congrue.engine.terms import Term, once_per_term, term
from congrue.engine.views.stablehlo import around, block

MOST_BANDS = 16
# A product of dense matrices does several times as many FLOPs a second as a sum of shifted copies.
LEAST_COLUMNS_PER_BAND = 8


class Matrix(NamedTuple):
    """A tensor that is read as matrices."""

    term: Term
    labels: Labels
    rows: Label
    columns: Label

    def band(self, offsets: Sequence[int], entries: Callable[[Term, Sequence[Pick]], Factor]) -> Factor:
        """For each row, its element on one of these diagonals, which share no row, or else zero."""
        pieces, done = [], 0
        for offset in sorted(offsets, reverse=True):
            first, stop = max(-offset, 0), min(self.rows.size, self.columns.size - offset)
            run = Label(stop - first)
            ends = {self.rows: Pick(run, first), self.columns: Pick(run, first + offset)}
            pieces.append((number(self.term.type, 0), Label(first - done)))
            pieces.append((entries(self.term, [ends.get(each, Pick(each)) for each in self.labels]), run))
            done = stop
        pieces.append((number(self.term.type, 0), Label(self.rows.size - done)))
        return joined([each for each in pieces if each[1].size], self.rows, self.labels)


class Banded(NamedTuple):
    matrix: Matrix
    other: Factor
    output: Labels
    bands: list[list[int]]  # the offsets of each: several if it wraps around


def _readings(product: Term) -> Iterator[Banded]:
    roles = map_of(product.head)
    sizes = {role: size for own, x in zip(roles.operands, product.args) for role, size in zip(own, x.type.shape)}
    labels = {role: Label(size) for role, size in sizes.items()}
    factors = [Factor(x, tuple([labels[role] for role in own])) for x, own in zip(product.args, roles.operands)]
    output = tuple([labels[role] for role in range(roles.rank)])
    for inner in [labels[role] for role in roles.summed if len(roles.summed) == 1]:
        for (x, own, _), other in (factors, factors[::-1]):
            for rows in [each for each in own if each not in other.labels and to_bands(x) <= DEEPEST]:
                pattern = pattern_of(x, own.index(rows), own.index(inner))
                if all(each.high - each.low < MOST_BANDS for each in pattern):
                    bands = defaultdict(list)
                    for offset in sorted({at for each in pattern for at in range(each.low, each.high + 1)}):
                        bands[offset % inner.size].append(offset)
                    if 0 < len(bands) <= MOST_BANDS:
                        yield Banded(Matrix(x, own, rows, inner), other, output, list(bands.values()))


@once_per_term
def _narrowest(product: Term) -> Banded | None:
    if min(map(to_bands, product.args)) > DEEPEST or not (dissolves(product) and is_ring(product.type)):
        return None
    if product.type.is_float and product.type.width < 32:  # the product had a wider accumulator
        return None
    return min(_readings(product), key=lambda each: len(each.bands) * each.matrix.rows.size, default=None)


def has_few_bands(product: Term) -> bool:
    found = _narrowest(product)
    return bool(found and len(found.bands) * LEAST_COLUMNS_PER_BAND <= found.matrix.columns.size)


def _window(x: Term, axis: int, start: int, size: int) -> Term:
    shape = [size if at == axis else own for at, own in enumerate(x.type.shape)]
    return term(SLICE, x, **block([start * (at == axis) for at in range(len(shape))], tuple(shape)))


def _extended(x: Term, axis: int, first: int, stop: int, wraps: bool) -> Term:
    """Its elements from `first` to `stop` along an axis. Beyond its ends it repeats, or else is zero."""
    size = x.type.shape[axis]
    if wraps:
        spans = [range(max(first - at, 0), min(stop - at, size)) for at in range(first - first % size, stop, size)]
        return term(CONCATENATE, *[_window(x, axis, each.start, len(each)) for each in spans], dimension=axis)
    shape = tuple([stop - first if at == axis else own for at, own in enumerate(x.type.shape)])
    starts = [-first * (at == axis) for at in range(len(shape))]
    return term(PAD, x, number(x.type, 0).term, **around(starts, x.type.shape, shape))


def shifted_copies(product: Term) -> Term | None:
    found = _narrowest(product)
    if found is None:
        return None
    matrix, other, output, bands = found
    axis, height = other.labels.index(matrix.columns), matrix.rows.size
    shifts = [min(each, key=abs) for each in bands]
    first, wraps = min(0, *shifts), any(each[1:] for each in bands)
    source = _extended(other.term, axis, first, max(max(shifts) + height, matrix.columns.size), wraps)
    moved = tuple([matrix.rows if each is matrix.columns else each for each in other.labels])
    # In the other operand's order, so that only the sum is transposed.
    labels, entries = (*[each for each in output if each not in moved], *moved), Entries()
    values = [matrix.band(offsets, entries) for offsets in bands]
    if entries.is_exhausted:  # some are taken from the whole matrix, so all may as well be
        values = [matrix.band(offsets, picked) for offsets in bands]
    terms = [
        mapped(MULTIPLY, labels, band, Factor(_window(source, axis, shift - first, height), moved))
        for shift, band in zip(shifts, values)
        if not is_zero(band)
    ]
    return arranged(reduce(lambda a, b: mapped(ADD, labels, a, b), terms or [number(product.type, 0)]), output)
