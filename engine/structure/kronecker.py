"""Kronecker products `A ⊗ B`, and sums `A ⊗ B + C ⊗ I`, which are block-diagonal in the eigenvectors of B."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

from congrue.engine.einsum.factors import (
    ADD,
    DIVIDE,
    MULTIPLY,
    NEGATE,
    SELECT,
    SUBTRACT,
    Factor,
    Label,
    Labels,
    count,
    mapped,
    number,
)
from congrue.engine.einsum.networks import Network
from congrue.engine.einsum.picks import Pick, substituted
from congrue.engine.ir.constants import float_dtype, float_info
from congrue.engine.matrices.definiteness import is_symmetric
from congrue.engine.matrices.solves import renamed
from congrue.engine.structure import patches
from congrue.engine.structure.arithmetic import (
    against_zero,
    elementwise,
    on_diagonal,
    product,
    reduced,
    total,
)
from congrue.engine.structure.entries import Entries
from congrue.engine.structure.fallbacks import check_of_scaling, checks_of_symmetry
from congrue.engine.structure.levels import is_level
from congrue.engine.structure.patterns import ABS, matrix_pattern
from congrue.engine.structure.summands import Summands, multiplied, spelling, summands_of
from congrue.engine.structure.systems import (
    LOGARITHM,
    TRIANGLES,
    Axes,
    Dense,
    Measure,
    Refined,
    Square,
    System,
    labelled,
)
from congrue.engine.terms import term

_DOMINANCE = 4  # of a multiple of the identity over all that is added to it
# With smaller blocks, eigenvectors that a failed check throws away cost over a tenth of the dense LU.
_LEAST_BLOCK_AT_RISK = 6


class Side(NamedTuple):
    """The labels of one factor of a Kronecker product."""

    rows: Labels
    columns: Labels

    def holds(self, factor: Factor) -> bool:
        return not set(self.rows + self.columns).isdisjoint(factor.labels)

    def matrix(self, factor: Factor, method: str = "lu") -> Dense:
        return Dense.of(factor, self.rows, self.columns, method)

    def times(self, matrix: Factor, x: Factor, transposed: bool) -> Factor:
        if transposed:
            return renamed(product(matrix, x, self.rows), self.columns, self.rows)
        return product(matrix, renamed(x, self.rows, self.columns), self.columns)


class Pair(NamedTuple):
    """A sum of products in which one factor is the same: `(Σ rest) ⊗ shared`."""

    rest: Factor
    shared: Factor


def _splits(axes: Axes) -> Iterator[tuple[Side, Side]]:
    """The outer and the inner factor, the most even split first."""
    rows, columns = axes.rows, axes.columns
    for at in sorted(range(1, len(rows)), key=lambda at: max(count(rows[:at]), count(rows[at:]))):
        yield Side(rows[:at], columns[:at]), Side(rows[at:], columns[at:])


def _pairs(products: Sequence[Network], other: Side, side: Side, square: Square) -> tuple[list[Pair], list[Factor]]:
    """The products, added up where they have the same factor on this side, and the checks that this takes.

    JAX adds a matrix to its transpose before a Cholesky factorisation, so there a factor may well be symmetric.
    """
    alike: dict[object, tuple[list[Factor], Factor]] = {}
    checks, like = list[Factor](), square.term.type
    for network in products:
        own = [each for each in network.factors if side.holds(each)]
        if network.summed or any(map(other.holds, own)):
            return [], []
        shared, name = multiplied(own, like), spelling(own, side.rows + side.columns)
        if name not in alike and (mirrored := spelling(own, side.columns + side.rows)) in alike:
            needed = checks_of_symmetry(side.matrix(alike[mirrored][1]))
            if square.method == "cholesky" or not needed:
                name, checks = mirrored, checks + needed
        rest = multiplied([each for each in network.factors if not side.holds(each)], like, network.is_negative)
        alike.setdefault(name, ([], shared))[0].append(rest)
    return [Pair(total(rests), shared) for rests, shared in alike.values()], checks


@dataclass
class Kronecker(System):
    outer: Dense
    inner: Dense

    def solve(self, b: Factor, transposed: bool) -> Factor:
        return self.inner.solve(self.outer.solve(b, transposed), transposed)

    def determinant(self, measure: Measure) -> Factor:
        factors, parts = [self.outer, self.inner], []
        if measure is LOGARITHM:
            # The logarithms of a large and a small factor would cancel, so their scales are multiplied first.
            scales = list(map(_mean_pivot, factors))
            factors = [replace(own, matrix=elementwise(DIVIDE, own.matrix, by)) for own, by in zip(factors, scales)]
            size = number(scales[0].term.type, count(self.axes.rows))
            parts.append(elementwise(MULTIPLY, elementwise("stablehlo.log", elementwise(MULTIPLY, *scales)), size))
        parts += [measure.over(own.determinant(measure), other.axes.rows) for own, other in zip(factors, factors[::-1])]
        return measure.of_all(parts)

    def cholesky(self) -> Factor:
        return mapped(MULTIPLY, sum(self.axes, ()), self.outer.cholesky(), self.inner.cholesky())


def _mean_pivot(matrix: Dense) -> Factor:
    """Their geometric mean, or 1 if one is 0. As a power of 4, it changes no digit of a factorisation."""
    like = matrix.term.type
    halved = elementwise(MULTIPLY, matrix.determinant(LOGARITHM), number(like, 0.5 / count(matrix.axes.rows)))
    bits = float_info(float_dtype(like.element)).nexp
    root = elementwise("stablehlo.exponential", halved)
    root = elementwise("stablehlo.reduce_precision", root, exponent_bits=bits, mantissa_bits=0)
    return elementwise(SELECT, against_zero(root, "GT"), elementwise(MULTIPLY, root, root), number(like, 1))


def _as_product(square: Square, parts: Summands, outer: Side, inner: Side, is_inner_shared: bool) -> Kronecker | None:
    axes, _, products = parts
    pairs, checks = _pairs(products, *((outer, inner) if is_inner_shared else (inner, outer)), square)
    if len(pairs) != 1:
        return None
    a, b = pairs[0] if is_inner_shared else pairs[0][::-1]
    # The blocks off the diagonal hold all of B, so B must be what the op takes a whole matrix for.
    if (
        square.method in TRIANGLES
        and patches.offsets_of(matrix_pattern(inner.matrix(b).term))[square.method == "lower"]
    ):
        return None
    if square.method == "cholesky":
        checks += [] if is_symmetric(square.term) else checks_of_symmetry(inner.matrix(b))
        a, b = _made_positive(a, b, inner)
    return Kronecker(axes, outer.matrix(a, square.method), inner.matrix(b, square.method), checks=checks)


def kronecker(square: Square) -> System | None:
    parts = summands_of(square.term)
    splits = [] if parts.diagonals else _splits(parts.axes)
    found = filter(None, [_as_product(square, parts, *sides, shares) for sides in splits for shares in (True, False)])
    return min(found, key=lambda each: len(each.checks), default=None)


def _corner(b: Factor, side: Side) -> Factor:
    for label in side.rows + side.columns:
        b = substituted(b, label, Pick())
    return b


def _made_positive(a: Factor, b: Factor, inner: Side) -> tuple[Factor, Factor]:
    """The product of two negative definite matrices is positive definite too."""
    corner = _corner(b, inner)
    first, second = (
        elementwise(SELECT, against_zero(corner, "LT"), elementwise(NEGATE, each), each) for each in (a, b)
    )
    return first, second


@dataclass
class KroneckerSum(Refined):
    """With `B = Q Λ Q'` it has a block `λ A + C` for each eigenvalue. Q is orthogonal, and nothing is divided by C."""

    other: Side
    side: Side  # B's
    scaled: Pair  # A and B
    shift: Factor  # C
    method: str

    @property
    def flops(self) -> float:
        return count(self.side.rows) * (9 * count(self.side.rows) ** 2 + count(self.other.rows) ** 3 / 3)

    @cached_property
    def _eigen(self) -> tuple[Factor, Dense]:
        """Q, and the blocks. The eigenvalues run along B's columns."""
        b = self.side.matrix(self.scaled.shared, "eigh")
        values = labelled(term("matrix.eigenvalues", b.factor), b.axes.batch + self.side.columns)
        blocks = elementwise(ADD, elementwise(MULTIPLY, values, self.scaled.rest), self.shift)
        return labelled(term("matrix.eigenvectors", b.factor), sum(b.axes, ())), self.other.matrix(blocks, self.method)

    def solve_roughly(self, b: Factor, transposed: bool) -> Factor:
        vectors, blocks = self._eigen
        return product(vectors, blocks.solve(product(vectors, b, self.side.rows), transposed), self.side.columns)

    def times(self, x: Factor, transposed: bool) -> Factor:
        scaled = self.other.times(self.scaled.rest, self.side.times(self.scaled.shared, x, False), transposed)
        return elementwise(ADD, scaled, self.other.times(self.shift, x, transposed))

    def determinant(self, measure: Measure) -> Factor:
        return measure.over(self._eigen[1].determinant(measure), self.side.columns)


def _centred(scaled: Pair, shift: Factor, side: Side) -> tuple[Pair, Factor]:
    """`A ⊗ (B - μ I) + (C + μ A) ⊗ I`. In Sylvester's equation the diagonals of B and C may cancel exactly.

    μ is 0 unless B is near a multiple of I, since it would blur small eigenvalues.
    """

    def less(level: Factor) -> Factor:
        return elementwise(SUBTRACT, scaled.shared, reduce(lambda x, ends: on_diagonal(x, *ends), zip(*side), level))

    corner, like = _corner(scaled.shared, side), shift.term.type
    distance = reduced(elementwise(ABS, less(corner)), side.rows + side.columns, "stablehlo.maximum")
    room = elementwise(SUBTRACT, elementwise(ABS, corner), elementwise(MULTIPLY, distance, number(like, _DOMINANCE)))
    level = elementwise(SELECT, against_zero(room, "GT"), corner, number(like, 0))
    return Pair(scaled.rest, less(level)), elementwise(ADD, shift, elementwise(MULTIPLY, scaled.rest, level))


def _as_sum(square: Square, parts: Summands, other: Side, side: Side) -> KroneckerSum | None:
    axes, diagonals, products = parts
    if len(other.rows) > 1 or any(map(side.holds, diagonals)):
        return None
    shifts, scaled = [on_diagonal(each, *other.rows, *other.columns) for each in diagonals], []
    pairs, checks = _pairs(products, other, side, square)
    for pair in pairs:
        b = side.matrix(pair.shared)
        if patches.offsets_of(matrix_pattern(b.term)) != (0, 0):
            scaled.append(pair)
            continue
        run = Pick(Label(count(side.rows)))
        level = Entries()(b.term, [*map(Pick, b.axes.batch), run, run])
        if run.label in level.labels:
            return None
        shifts.append(elementwise(MULTIPLY, pair.rest, level))
    if len(scaled) != 1 or not shifts:
        return None
    a, b, shift = other.matrix(scaled[0].rest), side.matrix(scaled[0].shared), total(shifts)
    is_whole_symmetric = is_symmetric(square.term)
    if square.method == "cholesky" and not is_whole_symmetric:
        checks += checks_of_symmetry(a) + checks_of_symmetry(other.matrix(shift))
    if not (is_whole_symmetric and len(shifts) == len(diagonals) and is_symmetric(a.term)):
        checks += checks_of_symmetry(b)
    # Eigenvalues are only as accurate as the largest. That is enough unless some rows of B are far smaller than others.
    if not is_level(b.term, len(b.axes.batch), len(b.axes.batch) + 1):
        checks.append(check_of_scaling(b))
    if checks and square.method == "lu" and count(other.rows) < _LEAST_BLOCK_AT_RISK:
        return None
    pair = scaled[0]
    if patches.offsets_of(matrix_pattern(a.term)) == (0, 0):
        pair, shift = _centred(pair, shift, side)
    return KroneckerSum(axes, other, side, pair, shift, square.method, checks=checks)


def kronecker_sum(square: Square) -> System | None:
    if square.method in TRIANGLES:
        return None
    parts = summands_of(square.term)
    sides = [each for pair in _splits(parts.axes) for each in (pair, pair[::-1])]
    found = filter(None, [_as_sum(square, parts, *each) for each in sides])
    return min(found, key=lambda each: (len(each.checks), each.flops), default=None)
