"""Square matrices that can be solved with, each kind in its own way. This file has the simplest kinds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

from congrue.engine.einsum.factors import (
    ADD,
    DIVIDE,
    MULTIPLY,
    SUBTRACT,
    Factor,
    Label,
    Labels,
    arranged,
    count,
    is_plain,
    reshaped,
    shape_for,
)
from congrue.engine.einsum.picks import Pick, everything, labels_of
from congrue.engine.ir.types import F32, F64
from congrue.engine.matrices.spellings import (
    CHOLESKY,
    DETERMINANT_SIGN,
    FACTOR,
    LOG_DETERMINANT,
    SOLVE,
    TRIANGULAR_SOLVE,
)
from congrue.engine.ops import IllTyped, require
from congrue.engine.structure import patches
from congrue.engine.structure.arithmetic import against_zero, elementwise, everywhere, on_diagonal, reduced, without
from congrue.engine.structure.entries import Entries
from congrue.engine.structure.patches import Pattern
from congrue.engine.structure.patterns import ABS, read_pattern
from congrue.engine.terms import Term, term

TRIANGLES = ("lower", "upper")


class Measure(NamedTuple):
    """A function of the determinant that turns a product of determinants into a sum, or keeps it one."""

    name: str  # of the op
    of_number: tuple[str, ...]  # the ops that give it for a matrix of one element
    combiner: str
    neutral: int

    def of_each(self, pivots: Factor) -> Factor:
        return reduce(lambda x, name: elementwise(name, x), self.of_number, pivots)

    def over(self, measures: Factor, labels: Labels) -> Factor:
        return reduced(measures, labels, self.combiner, self.neutral)

    def of_all(self, measures: Sequence[Factor]) -> Factor:
        return reduce(lambda a, b: elementwise(self.combiner, a, b), measures)


LOGARITHM = Measure(LOG_DETERMINANT, (ABS, "stablehlo.log"), ADD, 0)
SIGN = Measure(DETERMINANT_SIGN, ("stablehlo.sign",), MULTIPLY, 1)


class Axes(NamedTuple):
    """The labels of a batch of square matrices. Rows and columns may each be split into several, alike."""

    batch: Labels
    rows: Labels
    columns: Labels


@dataclass
class System:
    """What a kind cannot do raises IllTyped."""

    axes: Axes
    checks: Sequence[Factor] = field(default=(), kw_only=True)  # it is the matrix only where these are true

    def solve(self, b: Factor, transposed: bool) -> Factor:
        """Both run along the labels of the rows."""
        raise IllTyped("it has no solve")

    def determinant(self, measure: Measure) -> Factor:
        raise IllTyped("it has no determinant")

    def cholesky(self) -> Factor:
        raise IllTyped("its Cholesky factor has no structure")

    def checks_of_definiteness(self) -> list[Factor]:
        """If these pass and what it gives is finite, then it is positive definite.

        None is needed where the parts have Cholesky factorisations of their own, which give NaN if they fail.
        """
        return []


@dataclass
class Refined(System):
    """A kind whose formula alone may lose digits, which one more solve for the residual wins back."""

    def times(self, x: Factor, transposed: bool) -> Factor:
        raise NotImplementedError

    def solve_roughly(self, b: Factor, transposed: bool) -> Factor:
        raise NotImplementedError

    def solve(self, b: Factor, transposed: bool) -> Factor:
        x = self.solve_roughly(b, transposed)
        residual = elementwise(SUBTRACT, b, self.times(x, transposed))
        return elementwise(ADD, x, self.solve_roughly(residual, transposed))


@dataclass
class Dense(System):
    """One that is left to the library. `method` is that of a factorisation, or the triangle that is read."""

    matrix: Factor
    method: str

    @staticmethod
    def of(matrix: Factor, rows: Labels, columns: Labels, method: str) -> Dense:
        return Dense(Axes(without(matrix.labels, *rows, *columns), rows, columns), matrix, method)

    @property
    def term(self) -> Term:
        batch, rows, columns = self.axes
        return reshaped(arranged(self.matrix, batch + rows + columns), (*shape_for(batch), count(rows), count(rows)))

    @property
    def factor(self) -> Term:
        return term(FACTOR, self.term, method=self.method)

    def solve(self, b: Factor, transposed: bool, unit_diagonal: bool = False) -> Factor:
        batch, rows, _ = self.axes
        rest = without(b.labels, *batch, *rows)
        given = reshaped(arranged(b, batch + rows + rest), (*shape_for(batch), count(rows), count(rest)))
        if self.method in TRIANGLES:
            how: dict[str, Any] = {"left_side": True, "lower": self.method == "lower", "unit_diagonal": unit_diagonal}
            turn = "TRANSPOSE" if transposed else "NO_TRANSPOSE"
            made = term(TRIANGULAR_SOLVE, self.term, given, transpose_a=turn, **how)
        else:
            made = term(SOLVE, self.factor, given, transposed=transposed)
        return labelled(made, batch + rows + rest)

    def determinant(self, measure: Measure) -> Factor:
        return Factor(term(measure.name, self.factor), self.axes.batch)

    def cholesky(self) -> Factor:
        return labelled(term(CHOLESKY, self.factor), sum(self.axes, ()))


def labelled(x: Term, labels: Labels) -> Factor:
    return Factor(reshaped(x, shape_for(labels)), labels)


class Square:
    """A term as the matrices that an op takes it for, whose elements are read only where they are needed."""

    def __init__(self, matrix: Term, method: str) -> None:
        require(is_plain(matrix) and matrix.type.element in (F32, F64) and matrix.type.shape[-1] > 1)
        require(method != "eigh")
        self.term, self.method, self.entries = matrix, method, Entries()
        *self._batch, rows, columns = everything(matrix.type.shape)
        self.axes = Axes(labels_of(self._batch), labels_of([rows]), labels_of([columns]))
        self.size = rows.size

    @property
    def pattern(self) -> Pattern:
        return read_pattern(self.term, self.method)

    def at(self, rows: Pick, columns: Pick) -> Factor:
        return self.entries(self.term, [*self._batch, rows, columns])

    def band(self, offset: int, label: Label) -> Factor:
        """A diagonal as long as the label."""
        offset = -abs(offset) if self.method == "cholesky" else offset
        return self.at(Pick(label, max(-offset, 0)), Pick(label, max(offset, 0)))


@dataclass
class Diagonal(System):
    values: Factor

    def solve(self, b: Factor, transposed: bool) -> Factor:
        return elementwise(DIVIDE, b, self.values)

    def determinant(self, measure: Measure) -> Factor:
        return measure.over(measure.of_each(self.values), self.axes.rows)

    def cholesky(self) -> Factor:
        return on_diagonal(elementwise("stablehlo.sqrt", self.values), *self.axes.rows, *self.axes.columns)

    def checks_of_definiteness(self) -> list[Factor]:
        return [everywhere(against_zero(self.values, "GT"))]


def diagonal(square: Square) -> System | None:
    if patches.offsets_of(square.pattern) != (0, 0):
        return None
    return Diagonal(square.axes, square.band(0, *square.axes.rows))


@dataclass
class Triangular(Diagonal):
    whole: Dense

    def solve(self, b: Factor, transposed: bool) -> Factor:
        return self.whole.solve(b, transposed)


def triangular(square: Square) -> System | None:
    low, high = patches.offsets_of(square.pattern)
    if square.method != "lu" or bool(low) == bool(high):
        return None
    whole = Dense(square.axes, labelled(square.term, sum(square.axes, ())), "lower" if low else "upper")
    return Triangular(square.axes, square.band(0, *square.axes.rows), whole)


def solution(system: System, b: Term, transposed: bool, is_on_left: bool = True) -> Term:
    """`x a = b` is the transpose of `a' x' = b'`."""
    batch, rows, _ = system.axes
    rest = labels_of(everything([b.type.shape[-1 if is_on_left else -2]]))
    labels = batch + (rows + rest if is_on_left else rest + rows)
    return reshaped(arranged(system.solve(labelled(b, labels), transposed == is_on_left), labels), b.type.shape)


def value_of(system: System, reader: Term) -> Term:
    """What a solve, a determinant or a Cholesky factor of the system's matrix comes to."""
    if reader.key == SOLVE:
        return solution(system, reader.args[1], reader.attrs["transposed"])
    if reader.key == TRIANGULAR_SOLVE:
        require(is_plain(reader) and reader.args[1].type is reader.type and not reader.attrs["unit_diagonal"])
        return solution(
            system, reader.args[1], reader.attrs["transpose_a"] != "NO_TRANSPOSE", reader.attrs["left_side"]
        )
    if reader.key == CHOLESKY:
        return reshaped(arranged(system.cholesky(), sum(system.axes, ())), reader.type.shape)
    measure = LOGARITHM if reader.key == LOGARITHM.name else SIGN
    return reshaped(arranged(system.determinant(measure), system.axes.batch), reader.type.shape)
