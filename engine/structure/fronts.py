"""Gaussian elimination of a banded matrix, a strip of columns at a time, with all of its partial pivoting.

A strip's *front* has the rows that may be other than zero in it, and the columns that those rows reach. Its dense LU
settles as many rows as the strip has columns, and hands the others on. Only the pattern says what is in a front, so
bands that wrap around and block-tridiagonal matrices need nothing of their own.
"""

from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import NamedTuple

from congrue.engine.einsum.factors import SELECT, SUBTRACT, Factor, Label, arranged, count, number, reshaped, shape_for
from congrue.engine.einsum.picks import Pick, compared, counting, picked
from congrue.engine.ir.types import I32
from congrue.engine.matrices.definiteness import is_symmetric
from congrue.engine.matrices.pivoting import rows_at
from congrue.engine.matrices.spellings import LU, PERMUTATION, PIVOTS
from congrue.engine.ops import IllTyped, require
from congrue.engine.structure import patches
from congrue.engine.structure.arithmetic import elementwise, is_at, joined, part, product, without
from congrue.engine.structure.patches import Pattern
from congrue.engine.structure.systems import SIGN, Axes, Dense, Measure, Square, System, labelled
from congrue.engine.terms import term

# Each front is some calls of LAPACK in the program's text, which cost as much to make as a small one does to run.
MOST_FRONTS = 8
LEAST_STRIP = 48
LARGEST_FRONT = 0.7  # as a share of all columns

type Positions = list[int]  # ascending


class Plan(NamedTuple):
    strip: range
    new_rows: Positions
    columns: Positions  # the strip's come first


class Front(NamedTuple):
    plan: Plan
    square: Dense  # its leading columns, as many as it has rows
    lower: Dense
    order: Factor
    upper: Factor  # all its columns, after elimination
    columns: Label


def _plans(pattern: Pattern, size: int) -> list[Plan]:
    strips = min(max(size // LEAST_STRIP, 2), MOST_FRONTS)
    plans, taken, columns = [], set[int](), set[int]()
    for strip in patches.blocks_between([at * size // strips for at in range(1, strips)], size):
        met = patches.both(pattern, (patches.box(range(size), strip),))
        rows = sorted({row for each in met for row in range(each.top, each.bottom + 1)} - taken)
        reach = [each for run in _runs(rows) for each in patches.both(pattern, (patches.box(run, range(size)),))]
        columns.update(strip, *[range(each.left, each.right + 1) for each in reach])
        taken.update(rows)
        require(len(strip) <= len(taken) - strip.start <= len(columns), "it is singular whatever its elements are")
        require(rows and len(columns) <= LARGEST_FRONT * size, "it is not banded")
        plans.append(Plan(strip, rows, sorted(columns)))
        columns.difference_update(strip)
    return plans


def _runs(positions: Positions) -> list[range]:
    groups = [[each for _, each in run] for _, run in groupby(enumerate(positions), lambda pair: pair[1] - pair[0])]
    return [range(each[0], each[-1] + 1) for each in groups]


def _moved(factor: Factor, label: Label, held: Positions, wanted: Positions, new: Label) -> Factor:
    """From a factor that holds some positions, the wanted ones, with zero for those that it lacks."""
    places, pieces = {position: at for at, position in enumerate(held)}, []
    for shift, run in groupby(enumerate(wanted), lambda pair: places[pair[1]] - pair[0] if pair[1] in places else None):
        (first, _), *rest = run
        own = Label(1 + len(rest))
        pieces.append((number(factor.term.type, 0) if shift is None else part(factor, label, first + shift, own), own))
    return joined(pieces, new, factor.labels)


def _eliminated(front: Front, x: Factor) -> Factor:
    batch, rows, _ = front.square.axes
    rest = without(x.labels, *batch, *rows)
    labels = batch + rows + rest
    whole = reshaped(arranged(x, labels), (*shape_for(batch + rows), count(rest)))
    return front.lower.solve(labelled(rows_at(whole, front.order.term), labels), False, unit_diagonal=True)


@dataclass
class Banded(System):
    square: Square

    def __post_init__(self) -> None:
        self.fronts = cache(self._fronts)

    def _fronts(self, transposed: bool) -> list[Front]:
        square, fronts = self.square, list[Front]()
        for plan in _plans(patches.transposed(square.pattern) if transposed else square.pattern, square.size):
            columns, pieces = Label(len(plan.columns)), []
            for last in fronts[-1:]:
                for kept, own in _handed_on(last, last.upper):
                    pieces.append((_moved(kept, last.columns, last.plan.columns, plan.columns, columns), own))
            for run in _runs(plan.new_rows):
                down, blocks = Label(len(run)), []
                for span in _runs(plan.columns):
                    picks = Pick(down, run.start), Pick(across := Label(len(span)), span.start)
                    blocks.append((square.at(*(picks[::-1] if transposed else picks)), across))
                pieces.append((joined(blocks, columns), down))
            rows = Label(sum(own.size for _, own in pieces))
            fronts.append(_factored(plan, joined(pieces, rows), rows, columns))
        return fronts

    def solve(self, b: Factor, transposed: bool) -> Factor:
        fronts, (whole,) = self.fronts(transposed and self.square.method == "lu"), self.axes.rows
        sides: list[Factor] = []
        for at, front in enumerate(fronts):
            new = Label(len(front.plan.new_rows))
            pieces = _handed_on(fronts[at - 1], sides[-1]) if at else []
            pieces.append((_moved(b, whole, list(range(whole.size)), front.plan.new_rows, new), new))
            sides.append(_eliminated(front, joined(pieces, front.square.axes.rows[0], b.labels)))
        found: list[tuple[Factor, Label]] = []
        for front, side in zip(fronts[::-1], sides[::-1]):
            (rows,), strip = front.square.axes.rows, front.plan.strip
            own, across, known = Label(len(strip)), Label(len(strip)), Label(whole.size - strip.stop)
            side, upper = part(side, rows, 0, own), part(front.upper, rows, 0, own)
            if later := front.plan.columns[len(strip) :]:
                inner = Label(len(later))
                x = _moved(joined(found, known, b.labels), known, list(range(strip.stop, whole.size)), later, inner)
                side = elementwise(SUBTRACT, side, product(part(upper, front.columns, len(strip), inner), x, (inner,)))
            triangle = Dense.of(part(upper, front.columns, 0, across), (own,), (across,), "upper")
            found.insert(0, (triangle.solve(side, False), own))
        return joined(found, whole, b.labels)

    def determinant(self, measure: Measure) -> Factor:
        fronts, found = self.fronts(False), []
        one, minus = (number(self.square.term.type, each) for each in (1, -1))
        for front in fronts:
            (rows,), own = front.square.axes.rows, Label(len(front.plan.strip))
            pivots = picked(
                front.upper.term, [Pick(own if each in (rows, front.columns) else each) for each in front.upper.labels]
            )
            found.append(measure.over(measure.of_each(pivots), (own,)))
            if measure is SIGN:
                swaps = Factor(term(PIVOTS, front.square.factor), front.order.labels)
                found.append(measure.over(elementwise(SELECT, is_at(rows, swaps), one, minus), (rows,)))
        if measure is SIGN and _is_odd([row for front in fronts for row in front.plan.new_rows]):
            found.append(minus)
        return measure.of_all(found)

    def checks_of_definiteness(self) -> list[Factor]:
        raise IllTyped("an elimination that pivots does not show it")


def _handed_on(front: Front, x: Factor) -> list[tuple[Factor, Label]]:
    """Those of its rows that the front does not settle, if there are any."""
    (rows,), settled = front.square.axes.rows, len(front.plan.strip)
    own = Label(rows.size - settled)
    return [(part(x, rows, settled, own), own)] if own.size else []


def _factored(plan: Plan, matrix: Factor, rows: Label, columns: Label) -> Front:
    leading, rest = Label(rows.size), Label(columns.size - rows.size)
    batch = without(matrix.labels, rows, columns)
    square = Dense(Axes(batch, (rows,), (leading,)), part(matrix, columns, 0, leading), "lu")
    packed = Factor(term(LU, square.factor), (*batch, rows, leading))
    order = Factor(term(PERMUTATION, square.factor), (*batch, rows))
    front = Front(plan, square, Dense(square.axes, packed, "lower"), order, packed, columns)
    is_upper = compared(counting(rows, I32), "LE", counting(leading, I32))
    pieces = [(elementwise(SELECT, is_upper, packed, number(matrix.term.type, 0)), leading)]
    if rest.size:
        pieces.append((_eliminated(front, part(matrix, columns, rows.size, rest)), rest))
    return front._replace(upper=joined(pieces, columns, (*batch, rows)))


def _is_odd(permutation: list[int]) -> bool:
    order, swaps = list(permutation), 0
    for at in range(len(order)):
        while (other := order[at]) != at:
            order[at], order[other], swaps = order[other], other, swaps + 1
    return swaps % 2 == 1


def banded(square: Square) -> System | None:
    if not (square.method == "lu" or (square.method == "cholesky" and is_symmetric(square.term))):
        return None
    sides = square.pattern, patches.transposed(square.pattern)
    return None if any(patches.cuts(each, square.size) for each in sides) else Banded(square.axes, square)
