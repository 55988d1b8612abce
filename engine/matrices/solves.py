"""A solve as a factor of a product: it moves onto whichever operand is thinnest.

The inverse in `u' A⁻¹ B v` is never formed. `engine/einsum` puts the other factors in their order, and these laws then
work on the one product that has the solve as an operand.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from congrue.engine.dialects.stablehlo.contractions import dot_numbers
from congrue.engine.dialects.stablehlo.lapack import PREFIXES
from congrue.engine.einsum import building
from congrue.engine.einsum.building import written
from congrue.engine.einsum.conditioning import read_stably
from congrue.engine.einsum.factors import (
    ADD,
    DIVIDE,
    DOT,
    MULTIPLY,
    NEGATE,
    SUBTRACT,
    Factor,
    Label,
    Labels,
    arranged,
    beneath_layouts,
    contracted,
    count,
    is_plain,
    reshaped,
    shape_for,
    summed,
    union,
)
from congrue.engine.einsum.networks import Network, atoms, dissolves
from congrue.engine.einsum.prospects import Form, form_of
from congrue.engine.einsum.stablehlo import filled
from congrue.engine.enodes import is_same, original
from congrue.engine.matrices.spellings import (
    CHOLESKY,
    FACTOR,
    SOLVE,
    TRIANGULAR_SOLVE,
    full,
    on_and_off_diagonal,
    transposed,
)
from congrue.engine.ops import require
from congrue.engine.ops.reindexing import map_of
from congrue.engine.terms import Term, term

# What a product loses before a solve is multiplied by the condition number, so no back end may cut it short.
PRECISE = ("HIGHEST", "HIGHEST")


class System(NamedTuple):
    """A matrix that can be solved with: one in factored form, or a triangle."""

    matrix: Term
    is_transposed: bool = False
    lower: bool | None = None  # None unless it is a triangle
    unit_diagonal: bool = False

    @property
    def transpose(self) -> System:
        is_own = self.matrix.key == FACTOR and self.matrix.attrs["method"] == "cholesky" and self.matrix.type.is_float
        return self if is_own and self.lower is None else self._replace(is_transposed=not self.is_transposed)

    def solve(self, given: Term) -> Term:
        if self.lower is None:
            return term(SOLVE, self.matrix, given, transposed=self.is_transposed)
        how: dict[str, Any] = {
            "lower": self.lower,
            "transpose_a": "TRANSPOSE" if self.is_transposed else "NO_TRANSPOSE",
        }
        return term(TRIANGULAR_SOLVE, self.matrix, given, left_side=True, unit_diagonal=self.unit_diagonal, **how)

    @property
    def root(self) -> System | None:
        """The triangle L, if this is `L L'`."""
        is_definite = self.lower is None and self.transpose is self
        return System(term(CHOLESKY, self.matrix), lower=True) if is_definite else None


class Solution(NamedTuple):
    system: System
    given: Term
    is_on_right: bool = False  # whether the rows of `given` are solved for, and not its columns


def solution(x: Term, joined: bool = True) -> Solution | None:
    """With `joined`, the two substitutions with a Cholesky factor read as one solve."""
    if x.key == SOLVE:
        return Solution(System(x.args[0], x.attrs["transposed"]), x.args[1])
    if x.key != TRIANGULAR_SOLVE or not all(map(is_plain, (x, *x.args))) or x.type.element not in PREFIXES:
        return None
    (matrix, given), how, is_on_right = x.args, x.attrs["transpose_a"], not x.attrs["left_side"]
    if joined and (whole := _joined(x)):
        return whole
    if how == "ADJOINT" and not x.type.is_float:
        return None
    system = System(matrix, (how != "NO_TRANSPOSE") != is_on_right, x.attrs["lower"], x.attrs["unit_diagonal"])
    return Solution(system, given, is_on_right)


def _joined(outer: Term) -> Solution | None:
    """`L* \\ (L \\ b)`, or `(b / L*) / L`."""
    root, inner = outer.args
    if root.key != CHOLESKY or inner.key != TRIANGULAR_SOLVE or not is_same(inner.args[0], root):
        return None
    is_on_right, adjoints = not outer.attrs["left_side"], ("ADJOINT", "TRANSPOSE")[: 1 + outer.type.is_float]
    plain, turned = (each.attrs["transpose_a"] for each in ((outer, inner) if is_on_right else (inner, outer)))
    sides = {(each.attrs["left_side"], each.attrs["lower"], each.attrs["unit_diagonal"]) for each in (outer, inner)}
    if plain != "NO_TRANSPOSE" or turned not in adjoints or sides != {(not is_on_right, True, False)}:
        return None
    if not is_definite_factor(root.args[0]):
        return None
    system = System(root.args[0])
    return Solution(system.transpose if is_on_right else system, inner.args[1], is_on_right)


def is_definite_factor(x: Term) -> bool:
    return x.key == FACTOR and x.attrs["method"] == "cholesky"


def as_one_solve(x: Term) -> Term | None:
    found = _joined(x) if is_plain(x) else None
    if found is None or not found.is_on_right:
        return found and found.system.solve(found.given)
    return transposed(found.system.solve(transposed(found.given)))


def matrix_product(a: Term, b: Term, is_transposed: bool = False) -> Term:
    """`A B`, or `A' B`."""
    *batch, row, column = range(len(a.type.shape))
    numbers = dot_numbers(batch, batch, [row if is_transposed else column], [row])
    return term(DOT, a, b, dot_dimension_numbers=numbers, precision_config=PRECISE)


def refined_solve(factor: Term, given: Term, is_transposed: bool) -> Term:
    """The solution, plus that for what it leaves of the right-hand side."""
    system = System(factor, is_transposed)
    first = system.solve(given)
    return term(ADD, first, system.solve(term(SUBTRACT, given, matrix_product(factor.args[0], first, is_transposed))))


class Solved(NamedTuple):
    """A solution in a product, with the labels of its axes."""

    system: System
    given: Factor
    batch: Labels
    rows: Labels  # along which it solves
    columns: Labels

    def solve(self, system: System, x: Factor) -> Factor:
        """With another right-hand side, whose further labels are all columns."""
        rest = tuple([label for label in x.labels if label not in (*self.batch, *self.rows)])
        labels = (*self.batch, *self.rows, *rest)
        given = reshaped(arranged(x, labels), (*system.matrix.type.shape[:-1], count(rest)))
        return Factor(reshaped(system.solve(given), shape_for(labels)), labels)


def labelled(x: Term, axes: tuple[Labels, ...]) -> Factor:
    labels = atoms([label for each in axes for label in each])
    return Factor(reshaped(x, shape_for(labels)), labels)


def labelled_solution(found: Solution, axes: tuple[Labels, ...]) -> Solved:
    *batch, rows, columns = map(atoms, axes)
    rows, columns = (columns, rows) if found.is_on_right else (rows, columns)
    return Solved(found.system, labelled(found.given, axes), union(*batch), rows, columns)


def _operands(product: Term) -> Iterator[tuple[Solved, Solution, Factor, Labels]]:
    """For each operand of a product or a sum that is a solve: that, the other operand, and the result's labels."""
    require(all(is_plain(each) and each.type.element is product.type.element for each in (product, *product.args)))
    roles, labels = map_of(product.head).operands, dict[int, Labels]()
    for each, own in zip(product.args, roles):
        labels |= {role: (Label(size),) * (size != 1) for role, size in zip(own, each.type.shape) if role not in labels}  # type: ignore[arg-type]
    output = union(*[labels[role] for role in range(len(product.type.shape))])
    for at, operand in enumerate(product.args[: 1 + (product.key == DOT)]):
        core, places = beneath_layouts(operand)
        if core.type.size == operand.type.size and (found := solution(core)):
            axes = tuple([() if place is None else labels[roles[at][place]] for place in places])
            if product.key == DOT:
                other = labelled(product.args[1 - at], tuple([labels[role] for role in roles[1 - at]]))
            else:
                inner = tuple([label for label in union(*axes) if label not in output])
                other = Factor(full(product.type.with_shape(shape_for(inner)), 1), inner)
            yield labelled_solution(found, axes), found, other, output


def _finished(made: Factor, output: Labels, like: Term) -> Term:
    return reshaped(arranged(summed(made, output), output), like.type.shape)


def solved_last(product: Term) -> Term | None:
    """`(A \\ B) v = A \\ (B v)`"""
    for solved, found, other, output in _operands(product):
        if set(solved.rows).isdisjoint(other.labels) and set(solved.columns) & set(other.labels) - set(output):
            keep = union(solved.batch, solved.rows, output)
            if _is_inverse(found) and set(solved.columns).isdisjoint(output):
                given = renamed(other, solved.columns, solved.rows)
            else:
                given = contracted(solved.given, other, keep, PRECISE, True)
            return _finished(solved.solve(solved.system, given), output, product)
    return None


def solved_first(product: Term) -> Term | None:
    """`u' (A \\ B) = (A' \\ u)' B`"""
    for solved, found, other, output in _operands(product):
        if solved.rows and set(solved.rows).isdisjoint(output):
            turned = solved.solve(solved.system.transpose, other)
            if _is_inverse(found) and set(solved.columns).isdisjoint(other.labels):
                return _finished(renamed(turned, solved.rows, solved.columns), output, product)
            made = contracted(turned, solved.given, output, PRECISE, True)
            return _finished(made, output, product)
    return None


def solved_inside(x: Term) -> Term | None:
    """`A \\ (U V) = (A \\ U) V`, where U has at most half as many columns."""
    found = solution(x, False)
    if found is None or form_of(found.given) is not Form.LOW_RANK or not dissolves(found.given):
        return None
    reading = read_stably(found.given, lambda each, _: each.key in (DOT, MULTIPLY, NEGATE, DIVIDE), most=8)
    network, solved = reading.networks[0], labelled_solution(found, reading.visits[0][0].axes)
    near = [each for each in network.factors if not set(solved.rows).isdisjoint(each.labels)]
    rest = [each for each in network.factors if each not in near]
    needed = {*reading.output, *union(*[each.labels for each in rest])}
    keep = tuple([label for label in union(*[each.labels for each in near]) if label in needed])
    width = count([label for label in keep if label not in (*solved.batch, *solved.rows)])
    if reading.networks[1:] or 2 * width > count(solved.columns):
        return None
    inner = tuple([label for label in union(*[each.labels for each in near]) if label not in needed])
    made = solved.solve(solved.system, building.product(Network(near, [], inner), keep, x.type, PRECISE))
    outer = replace(
        network, factors=[made, *rest], summed=tuple([each for each in network.summed if each not in inner])
    )
    return written(replace(reading, networks=[outer], precision=PRECISE), x.type)


def solved_halfway(product: Term) -> Term | None:
    """`B' (L L' \\ B) = (L \\ B)' (L \\ B)`"""
    for solved, found, other, output in _operands(product):
        is_own = original(beneath_layouts(other.term)[0]) is original(beneath_layouts(found.given)[0])
        if is_own and (root := solved.system.root) and solved.rows and set(solved.rows).isdisjoint(output):
            left, right = (solved.solve(root, each) for each in (solved.given, other))
            return _finished(contracted(left, right, output, PRECISE, True), output, product)
    return None


def rows_solved_first(x: Term, rows: range) -> Term | None:
    """Some rows of `A \\ B` are `(A' \\ E)' B`, where E has those columns of the identity."""
    found = solution(x)
    if found is None or found.is_on_right:
        return None
    import numpy as np

    axes = tuple([(Label(size),) * (size != 1) for size in x.type.shape])  # type: ignore[arg-type]
    solved, chosen = labelled_solution(found, axes), (Label(len(rows)),) * (len(rows) > 1)
    picks = np.equal.outer(np.arange(count(solved.rows)), np.array(rows))
    units = labelled(filled(x.type.with_shape(picks.shape), picks.astype(float)), (solved.rows, chosen))
    turned, output = solved.solve(solved.system.transpose, units), (*solved.batch, *chosen, *solved.columns)
    if _is_inverse(found):
        made = renamed(turned, solved.rows, solved.columns)
    else:
        made = contracted(turned, solved.given, output, PRECISE, True)
    return reshaped(arranged(made, output), (*x.type.shape[:-2], len(rows), x.type.shape[-1]))


def _is_inverse(found: Solution) -> bool:
    return on_and_off_diagonal(found.given) == (1, 0)


def renamed(x: Factor, old: Labels, new: Labels) -> Factor:
    """Refused where two axes would get one label, as in a trace: a factor cannot stand for its own diagonal."""
    names = dict(zip(old, new))
    labels = tuple([names.get(label, label) for label in x.labels])
    require(len(set(labels)) == len(labels) and shape_for(old) == shape_for(new))
    return x._replace(labels=labels)
