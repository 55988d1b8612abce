"""Conditions that only a run can check, and the branch that forms and factors the dense matrix if one fails."""

from collections import Counter
from collections.abc import Sequence
from functools import partial, reduce

from congrue.engine.einsum.factors import (
    ADD,
    COMPARE,
    CONVERT,
    DIVIDE,
    MULTIPLY,
    NEGATE,
    SELECT,
    SUBTRACT,
    Factor,
    is_plain,
    number,
)
from congrue.engine.einsum.picks import Pick, everything, labels_of, picked
from congrue.engine.einsum.stablehlo import is_mapped
from congrue.engine.ir.constants import float_dtype, float_info
from congrue.engine.ir.nodes import Op
from congrue.engine.matrices.definiteness import is_symmetric
from congrue.engine.matrices.editing import Editor
from congrue.engine.matrices.solves import matrix_product, renamed
from congrue.engine.matrices.spellings import CHECKED, CHECKED_PRODUCT, FACTOR, SOLVE
from congrue.engine.ops import Effect, elements
from congrue.engine.structure.arithmetic import against_zero, elementwise, everywhere, reduced
from congrue.engine.structure.patterns import ABS, AND
from congrue.engine.structure.systems import Dense, labelled
from congrue.engine.terms import Term, postorder, term

_ASYMMETRY = 4  # epsilons
_SPREAD_OF_DIAGONAL = 4
_KEEP_FINITE = (ADD, SUBTRACT, MULTIPLY, NEGATE, SELECT, CONVERT, DIVIDE)  # but for an overflow, or a zero divisor


def _at_most(a: Factor, times: float, b: Factor) -> Factor:
    """Everywhere, in all members of a batch."""
    bound = elementwise(MULTIPLY, b, number(b.term.type, times))
    return everywhere(elementwise(COMPARE, a, bound, comparison_direction="LE", compare_type="FLOAT"))


def _diagonal_sizes(matrix: Dense) -> Factor:
    ends = dict(zip(matrix.axes.columns, matrix.axes.rows))
    return elementwise(ABS, picked(matrix.matrix.term, [Pick(ends.get(each, each)) for each in matrix.matrix.labels]))


def checks_of_symmetry(matrix: Dense) -> list[Factor]:
    """None if it is symmetric by the way it is made. Otherwise it may be as far off as rounding would make it."""
    if is_symmetric(matrix.term):
        return []
    _, rows, columns = matrix.axes
    gap = elementwise(ABS, elementwise(SUBTRACT, matrix.matrix, renamed(matrix.matrix, rows + columns, columns + rows)))
    roots, epsilon = (
        elementwise("stablehlo.sqrt", _diagonal_sizes(matrix)),
        float_info(float_dtype(gap.term.type.element)).eps,
    )
    return [_at_most(gap, _ASYMMETRY * float(epsilon), elementwise(MULTIPLY, roots, renamed(roots, rows, columns)))]


def check_of_scaling(matrix: Dense) -> Factor:
    """That no element of its diagonal is far smaller than its largest element, which need not lie there."""
    largest = reduced(elementwise(ABS, matrix.matrix), matrix.axes.rows + matrix.axes.columns, "stablehlo.maximum")
    return _at_most(largest, _SPREAD_OF_DIAGONAL, _diagonal_sizes(matrix))


def _large_part(a: Term) -> list[Term]:
    """The ops that make a matrix and are at least as large as it, operands first."""

    def is_given(x: Term) -> bool:
        is_large = all(map(is_plain, (x, *x.args))) and elements(x.type) >= a.type.shape[-1] ** 2
        return not (is_large and x.args and x.head.op.effect is Effect.PURE)

    return postorder([a], is_given)


def checks_of_finiteness(a: Term, value: Term) -> list[Factor]:
    """That the value is finite, and all that the matrix is made of, so that no `0 * x` in it is NaN."""
    ops = _large_part(a)
    given = dict.fromkeys([a, *[arg for each in ops for arg in each.args]])
    floats = [each for each in given if each.type.is_float and each not in ops]
    floats += [each for each in ops if each.type.is_float and is_mapped(each) and each.key not in _KEEP_FINITE]
    divisors = [each.args[1] for each in ops if each.type.is_float and each.key == DIVIDE]
    wholes = [labelled(each, labels_of(everything(each.type.shape))) for each in (value, *floats)]
    tests = [elementwise("stablehlo.is_finite", each) for each in wholes]
    tests += [against_zero(picked(each, everything(each.type.shape)), "NE") for each in divisors]
    return list(map(everywhere, tests))


def checked(value: Term, checks: Sequence[Factor], reader: Term) -> Term:
    """The value where the checks pass, and else what the reader of a factorisation gives."""
    factor, *rest = reader.args
    passes = reduce(partial(elementwise, AND), checks).term
    how = {"reader": reader.key.removeprefix("matrix."), "method": factor.attrs["method"], **reader.attrs}
    return term(CHECKED, factor.args[0], passes, value, *rest, **how)


def _where_passed(x: Term, _: Op) -> list[Term]:
    return [x.args[2]]


def _densely(x: Term, _: Op) -> list[Term]:
    """With its own copy of all that is as large as the matrix, so that none of it is computed outside the branch."""
    a, rest = x.args[0], x.args[3:]
    if x.key == CHECKED_PRODUCT:
        return [matrix_product(a, rest[0], x.attrs["transposed"])]
    copies: dict[Term, Term] = {}
    for each in _large_part(a):
        copies[each] = Term(each.head, tuple([copies.get(arg, arg) for arg in each.args]))
    name = f"matrix.{x.attrs['reader']}"
    how = {"transposed": x.attrs["transposed"]} if name == SOLVE else {}
    return [term(name, term(FACTOR, copies.get(a, a), method=x.attrs["method"]), *rest, **how)]


def write_fallbacks(editor: Editor, fired: Counter[str]) -> None:
    for op in editor.ops():
        if op.name in (CHECKED, CHECKED_PRODUCT):
            x = editor.term(op.results[0])
            (made,) = editor.write_branch(x.args[1], [partial(_where_passed, x), partial(_densely, x)], op)
            editor.replace(op.results[0], made)
            editor.remove([op])
            fired["write_linear_algebra"] += 1
    editor.finish()
