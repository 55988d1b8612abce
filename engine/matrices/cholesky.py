"""What a program computes from a Cholesky factor, said of the matrix itself, whose structure other laws may know."""

from congrue.engine.einsum.factors import (
    ADD,
    DOT,
    MULTIPLY,
    NEGATE,
    REDUCE,
    SUBTRACT,
    beneath_layouts,
    is_plain,
)
from congrue.engine.enodes import is_same
from congrue.engine.matrices.solves import is_definite_factor, solution
from congrue.engine.matrices.spellings import CHOLESKY, SOLVE, laid_out_like, transposed, with_diagonal
from congrue.engine.terms import Term, term

DEEPEST = 4  # scalings and shifts between a sum and its squares


def with_pivots(x: Term) -> Term | None:
    """The factored matrix, if x is the diagonal of its Cholesky factor, or the size of that."""
    root = with_diagonal(x.args[0] if x.key == "stablehlo.abs" else x)
    return root.args[0] if root and root.key == CHOLESKY and is_definite_factor(root.args[0]) else None


def _as_whole(x: Term, axes: set[int]) -> tuple[Term, Term] | None:
    """For `L \\ b` in any layout that has its rows along one of these axes: b and `L L' \\ b`, in that layout."""
    core, places = beneath_layouts(x)
    found = solution(core, False)
    if not (found and found.system[1:] == (False, True, False) and found.system.matrix.key == CHOLESKY):
        return None
    factor = found.system.matrix.args[0]
    if places[-1 if found.is_on_right else -2] not in axes or not is_definite_factor(factor):
        return None
    turned = transposed if found.is_on_right else lambda each: each
    return laid_out_like(x, core, found.given), laid_out_like(x, core, turned(term(SOLVE, factor, turned(found.given))))


def _summands(x: Term, axes: set[int], depth: int) -> Term | None:
    """Other terms with the same sum along these axes."""
    if x.key == "chlo.square" or (x.key == MULTIPLY and is_same(*x.args)):
        pair = _as_whole(x.args[0], axes)
        return pair and term(MULTIPLY, *pair)
    for at, each in enumerate(x.args) if depth and x.key in (ADD, SUBTRACT, NEGATE, MULTIPLY) else ():
        scale = beneath_layouts(x.args[-1 - at])
        is_linear = (
            x.key != MULTIPLY
            or bool(scale[0].constant and scale[0].constant.bits is not None)
            or axes.isdisjoint(scale[1])
        )
        if is_linear and (made := _summands(each, axes, depth - 1)):
            return term(x.key, *x.args[:at], made, *x.args[at + 1 :])
    return None


def as_quadratic_form(x: Term) -> Term | None:
    """`‖L \\ b‖² = b' (L L' \\ b)`"""
    if not (x.type.is_float and all(map(is_plain, (x, *x.args)))):
        return None
    if x.key == REDUCE:
        made = _summands(x.args[0], set(x.attrs["dimensions"]), DEEPEST)
        return made and term(REDUCE, made, x.args[1], **x.attrs)
    numbers = x.attrs["dot_dimension_numbers"]
    is_square = is_same(*x.args) and numbers.lhs_contracting_dimensions == numbers.rhs_contracting_dimensions
    pair = _as_whole(x.args[0], set(numbers.lhs_contracting_dimensions)) if is_square else None
    if not pair or numbers.lhs_batching_dimensions != numbers.rhs_batching_dimensions:
        return None
    return term(DOT, *pair, type=x.type, **x.attrs)
