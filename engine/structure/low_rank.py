"""A diagonal plus a matrix of low rank, `D + U V'`, by Woodbury's identity and the determinant lemma.

Woodbury divides by the diagonal, and fails where a few of its elements are tiny beside their rows of U and V, though
the sum may be well conditioned. With rank k at most k can be so. Those rows are therefore not eliminated: they join
the small system. That is needed even if the diagonal is one number, since a row may be an outlier.
"""

from dataclasses import dataclass, replace
from functools import cached_property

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
    arranged,
    count,
    number,
    reshaped,
    shape_for,
    union,
)
from congrue.engine.einsum.networks import Network
from congrue.engine.einsum.picks import Pick, substituted
from congrue.engine.matrices.definiteness import is_symmetric
from congrue.engine.matrices.solves import renamed
from congrue.engine.ops import require
from congrue.engine.structure.arithmetic import (
    against_zero,
    as_numbers,
    elementwise,
    everywhere,
    is_at,
    joined,
    on_diagonal,
    part,
    product,
    reduced,
    total,
    without,
)
from congrue.engine.structure.patterns import ABS, OR
from congrue.engine.structure.summands import multiplied, spelling, summands_of
from congrue.engine.structure.systems import Axes, Dense, Measure, Square, System
from congrue.engine.terms import Term, pick, term

LEAST_SIZE_PER_RANK = 3


@dataclass
class LowRank(System):
    """All three run along the rows, and `left` and `right` along `rank`.

    The unknowns of the small system are those of the kept rows, and then `V' x`.
    """

    diagonal: Factor
    left: Factor
    right: Factor
    rank: Label
    weights: list[Factor | None]  # for each summand that is `V W V'` with a diagonal W, that

    def __post_init__(self) -> None:
        (rows,) = self.axes.rows
        need = elementwise(MULTIPLY, *[reduced(each, (self.rank,)) for each in self._balanced_sizes()])
        if rows in self.diagonal.labels:
            need = elementwise(DIVIDE, need, elementwise(ABS, self.diagonal))
        batch, self._kept = without(need.labels, rows), Label(self.rank.size)
        indices = pick(term("chlo.top_k", arranged(need, (*batch, rows)), k=self.rank.size), 1)
        self._indices = Factor(indices, (*batch, self._kept))
        self._chosen = is_at(rows, self._indices)
        self._is_kept = reduced(self._chosen, (self._kept,), OR)

    def _balanced_sizes(self) -> tuple[Factor, Factor]:
        """|U| and |V|, with each column as large in one as in the other. A scale may stand in either."""
        left, right = elementwise(ABS, self.left), elementwise(ABS, self.right)
        if self.rank.size == 1 or self.left == self.right:
            return left, right
        first, second = reduced(left, self.axes.rows), reduced(right, self.axes.rows)
        has_both = against_zero(elementwise("stablehlo.minimum", first, second), "GT")

        # Alike for both, so that the transpose shares its choice of rows.
        def scaled(sizes: Factor, own: Factor, other: Factor) -> Factor:
            ratio = elementwise(SELECT, has_both, elementwise(DIVIDE, other, own), number(own.term.type, 1))
            return elementwise(MULTIPLY, sizes, elementwise("stablehlo.sqrt", ratio))

        return scaled(left, first, second), scaled(right, second, first)

    def checks_of_definiteness(self) -> list[Factor]:
        require(all(self.weights), "a summand is not a square")
        signs = [against_zero(self.diagonal, "GT"), *[against_zero(each, "GE") for each in self.weights if each]]
        return list(map(everywhere, signs))

    @cached_property
    def _transposed(self) -> LowRank:
        return replace(self, left=self.right, right=self.left)

    def _pivots(self) -> Factor:
        return elementwise(SELECT, self._is_kept, number(self.diagonal.term.type, 1), self.diagonal)

    def _divided(self, x: Factor) -> Factor:
        return elementwise(SELECT, self._is_kept, number(x.term.type, 0), elementwise(DIVIDE, x, self._pivots()))

    def _of_kept(self, x: Factor) -> Factor:
        return substituted(x, self.axes.rows[0], Pick(indices=self._indices))

    def _capacitance(self, columns: Label) -> Factor:
        """I + V' D⁻¹ U"""
        scaled = self._divided(renamed(self.left, (self.rank,), (columns,)))
        ones = on_diagonal(number(scaled.term.type, 1), self.rank, columns)
        return elementwise(ADD, product(self.right, scaled, self.axes.rows), ones)

    @cached_property
    def _small(self) -> Dense:
        kept, rank = self._kept, self.rank
        first, second, rows, columns = (Label(size * rank.size) for size in (1, 1, 2, 2))
        corner = on_diagonal(self._of_kept(self.diagonal), kept, first)
        top = joined([(corner, first), (renamed(self._of_kept(self.left), (rank,), (second,)), second)], columns)
        beside = renamed(elementwise(NEGATE, self._of_kept(self.right)), (kept,), (first,))
        bottom = joined([(beside, first), (self._capacitance(second), second)], columns)
        return Dense.of(joined([(top, kept), (bottom, rank)], rows), (rows,), (columns,), "lu")

    def _solved(self, b: Factor, gap: Factor | None = None) -> tuple[Factor, Factor]:
        """x and y, where `D x + U y = b` and `y = V' x + gap`."""
        (rows,), kept, rank = self._small.axes.rows, self._kept, self.rank
        projected = total([product(self.right, self._divided(b), self.axes.rows), *([gap] if gap else [])])
        both = self._small.solve(joined([(self._of_kept(b), kept), (projected, rank)], rows), False)
        y = part(both, rows, kept.size, rank)
        own = product(as_numbers(self._chosen, b.term.type), part(both, rows, 0, kept), (kept,))
        return elementwise(ADD, self._divided(self._less(b, y)), own), y

    def _less(self, b: Factor, y: Factor) -> Factor:
        return elementwise(SUBTRACT, b, product(self.left, y, (self.rank,)))

    def solve(self, b: Factor, transposed: bool) -> Factor:
        """Refined once, with a residual for each of the two equations.

        That of `(D + U V') x = b` would be large, and cancel again. Near a singular matrix it then adds to the error.
        """
        if transposed:
            return self._transposed.solve(b, False)
        x, y = self._solved(b)
        residual = elementwise(SUBTRACT, self._less(b, y), elementwise(MULTIPLY, x, self.diagonal))
        gap = elementwise(SUBTRACT, product(self.right, x, self.axes.rows), y)
        return elementwise(ADD, x, self._solved(residual, gap)[0])

    def determinant(self, measure: Measure) -> Factor:
        return measure.of_all(
            [measure.over(measure.of_each(self._pivots()), self.axes.rows), self._small.determinant(measure)]
        )


def _merged(factor: Factor, labels: Labels, label: Label) -> Factor:
    if labels == (label,) or set(labels).isdisjoint(factor.labels):
        return factor
    rest = without(factor.labels, *labels)
    return Factor(reshaped(arranged(factor, rest + labels), shape_for((*rest, label))), (*rest, label))


def _halves(network: Network, axes: Axes, like: Term) -> tuple[Factor, list[Factor], Labels]:
    """U, the factors of V, and the labels that they share."""
    right = [each for each in network.factors if not set(axes.columns).isdisjoint(each.labels)]
    require(all(set(axes.rows).isdisjoint(each.labels) for each in right), "a summand is dense")
    inner = tuple([label for label in union(*[each.labels for each in right]) if label in network.summed])
    left = [each for each in network.factors if not any(each is other for other in right)]
    return reduced(multiplied(left, like.type, network.is_negative), without(network.summed, *inner)), right, inner


def _weights(network: Network, axes: Axes, like: Term) -> Factor | None:
    ends = axes.rows, axes.columns
    left, right = ([each for each in network.factors if not set(own).isdisjoint(each.labels)] for own in ends)
    rest = [each for each in network.factors if set(axes.rows + axes.columns).isdisjoint(each.labels)]
    is_square = spelling(left, axes.rows) == spelling(right, axes.columns)
    return multiplied(rest, like.type, network.is_negative) if is_square else None


def low_rank(square: Square) -> System | None:
    if square.method not in ("lu", "cholesky"):
        return None
    axes, diagonals, products = summands_of(square.term)
    if not (diagonals and products) or (square.method == "cholesky" and not is_symmetric(square.term)):
        return None
    rows = axes.rows[0] if len(axes.rows) == 1 else Label(square.size)
    # A symmetrised product is there twice, and has the rank of one.
    alike: dict[object, tuple[list[Factor], Factor, Label]] = {}
    for network in products:
        left, factors, inner = _halves(network, axes, square.term)
        rank = Label(count(inner))
        whole = _merged(renamed(multiplied(factors, square.term.type), axes.columns, axes.rows), inner, rank)
        lefts, _, rank = alike.setdefault(spelling(factors, inner), ([], _merged(whole, axes.rows, rows), rank))
        lefts.append(_merged(_merged(left, inner, rank), axes.rows, rows))
    rank = Label(sum(own.size for _, _, own in alike.values()))
    if LEAST_SIZE_PER_RANK * rank.size > square.size:
        return None
    order = (*axes.batch, rows)
    left = joined([(total(lefts), own) for lefts, _, own in alike.values()], rank, order)
    right = joined([(each, own) for _, each, own in alike.values()], rank, order)
    diagonal = _merged(total(diagonals), axes.rows, rows)
    weights = [_weights(each, axes, square.term) for each in products]
    return LowRank(Axes(axes.batch, (rows,), axes.columns), diagonal, left, right, rank, weights)
