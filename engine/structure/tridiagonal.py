"""Tridiagonal matrices, for which the platforms have a solve that pivots."""

from dataclasses import dataclass

from congrue.engine.einsum.factors import ADD, MULTIPLY, Factor, Label, arranged, count, number, reshaped, shape_for
from congrue.engine.ops import IllTyped
from congrue.engine.structure import patches
from congrue.engine.structure.arithmetic import elementwise, joined, part, total, without
from congrue.engine.structure.systems import TRIANGLES, Square, System, labelled
from congrue.engine.terms import term

TRIDIAGONAL_SOLVE = "matrix.tridiagonal_solve"


@dataclass
class Tridiagonal(System):
    bands: list[Factor]  # each row's element left of the diagonal, on it, and right of it

    def solve(self, b: Factor, transposed: bool) -> Factor:
        batch, rows, _ = self.axes
        below, middle, above = self.bands
        if transposed:
            inner = Label(count(rows) - 1)
            below, above = _in_rows(part(above, rows[0], 0, inner), part(below, rows[0], 1, inner), inner, rows[0])
        rest = without(b.labels, *batch, *rows)
        given = reshaped(arranged(b, batch + rows + rest), (*shape_for(batch + rows), count(rest)))
        made = term(TRIDIAGONAL_SOLVE, *[arranged(each, batch + rows) for each in (below, middle, above)], given)
        return labelled(made, batch + rows + rest)

    def checks_of_definiteness(self) -> list[Factor]:
        raise IllTyped("an elimination that pivots does not show it")


def _in_rows(below: Factor, above: Factor, inner: Label, rows: Label) -> tuple[Factor, Factor]:
    edge = number(below.term.type, 0), Label(1)
    return joined([edge, (below, inner)], rows), joined([(above, inner), edge], rows)


def tridiagonal(square: Square) -> Tridiagonal | None:
    low, high = patches.offsets_of(square.pattern)
    if low < -1 or high > 1 or square.method in TRIANGLES:
        return None
    (rows,), inner = square.axes.rows, Label(square.size - 1)
    below, above = _in_rows(square.band(-1, inner), square.band(1, inner), inner, rows)
    return Tridiagonal(square.axes, [below, square.band(0, rows), above])


def tridiagonal_keeping_nans(square: Square) -> Tridiagonal | None:
    found = tridiagonal(square)
    if found is None or square.entries.has_skipped_factors:
        return None
    if square.entries.has_dropped_products:
        # An infinity that met the zeros made the whole solution NaN, and an ODE solver rejects its step by that.
        nothing = elementwise(MULTIPLY, total(found.bands), number(square.term.type, 0))
        found.bands[1] = elementwise(ADD, found.bands[1], nothing)
    return found
