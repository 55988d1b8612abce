"""A solve cancels against its own matrix, wherever the two meet in a product."""

from collections.abc import Iterator
from dataclasses import replace

from congrue.engine.analysis.uses import users_of
from congrue.engine.einsum.building import written
from congrue.engine.einsum.conditioning import content, read_stably
from congrue.engine.einsum.factors import (
    ADD,
    DOT,
    LAYOUTS,
    MULTIPLY,
    NEGATE,
    REDUCE,
    SUBTRACT,
    Factor,
    Labels,
    arranged,
    beneath_layouts,
    count,
    number,
    reshaped,
    union,
)
from congrue.engine.einsum.networks import Reading, Visit, atoms, dissolves
from congrue.engine.enodes import is_same, original
from congrue.engine.matrices.definiteness import is_symmetric, symmetrised
from congrue.engine.matrices.solves import Solved, System, labelled, labelled_solution, renamed, solution
from congrue.engine.matrices.spellings import (
    CHECKED_PRODUCT,
    CHOLESKY,
    FACTOR,
    SOLVE,
    TRIANGULAR_SOLVE,
    compare,
    diagonal,
    full,
    in_lower_triangle,
    on_and_off_diagonal,
)
from congrue.engine.ops import require
from congrue.engine.terms import Analysis, Term, term

# A larger shift may well exceed the matrix, and then `_less_jitter` saves nothing.
LARGEST_JITTER = 2**-26
_PASSED = frozenset({DOT, MULTIPLY, NEGATE, *LAYOUTS})
_NEAR = 5  # such ops between a product and a solve that is looked for in it


def _distance(x: Term) -> int:
    if x.key in (SOLVE, TRIANGULAR_SOLVE):
        return 0
    return 1 + min(map(_to_solve, x.args)) if x.key in _PASSED else _NEAR + 1


_to_solve = Analysis(_distance, depends=lambda x: x.key in _PASSED)


def has_solve_as_factor(x: Term) -> bool:
    return _to_solve(x) <= _NEAR


def is_residual(x: Term, exact: Term, depth: int = _NEAR) -> bool:
    """Whether the program subtracts x from what it would be without rounding: `b - A x`, to test or to refine x."""
    if (product := beneath_layouts(exact)[0]).key == DOT:  # `A A⁻¹ b` leaves `I b`
        pairs = product.args, product.args[::-1]
        exact = next((rest for one, rest in pairs if on_and_off_diagonal(one) == (1, 0)), exact)
    is_identity = on_and_off_diagonal(exact) == (1, 0)
    for user in filter(None, users_of(x)):
        others = [each for each in user.args if not _are_alike(each, x)]
        if user.key == DOT and is_identity and depth:
            if any(is_residual(user, each, depth - 1) for each in others):
                return True
        elif user.key in (ADD, SUBTRACT):
            if any(content(each) == content(exact) or (is_identity and on_and_off_diagonal(each)) for each in others):
                return True
        elif user.key in (NEGATE, *LAYOUTS) and depth and is_residual(user, exact, depth - 1):
            return True
    return False


def _are_alike(x: Term, y: Term) -> bool:
    return is_same(original(x), original(y))


def _spellings(system: System, only_symmetric_part: bool) -> Iterator[tuple[Term, bool, float]]:
    """The terms that are the system's matrix less a jitter, each with whether it is symmetric, and that jitter."""
    matrix = system.matrix
    if system.lower is not None:
        if system.lower and not system.unit_diagonal and (matrix.key == CHOLESKY or in_lower_triangle(matrix)):
            yield matrix, False, 0
        return
    if matrix.key != FACTOR:
        return
    reads_all = matrix.attrs["method"] == "lu" and not matrix.attrs["symmetric"]
    pending = [(matrix.args[0], 0.0)]
    if not reads_all and not is_symmetric(matrix.args[0]):
        return
    for x, jitter in pending:
        yield x, is_symmetric(x), jitter
        if (half := symmetrised(x)) and (only_symmetric_part or is_symmetric(half)):
            yield half, True, jitter
            if is_symmetric(half):
                pending.append((half, jitter))
        for rest, added in (x.args, x.args[::-1]) if x.key == ADD and not jitter else ():
            if (pair := on_and_off_diagonal(added)) and not pair[1] and 0 < pair[0] <= LARGEST_JITTER:
                pending.append((rest, pair[0]))


def _read(product: Term, closed: list[Term]) -> tuple[Reading, list[Visit]]:
    """One product, and its factors with their axes. The matrices that may cancel stay whole."""

    def opens(x: Term, _: bool) -> bool:
        return x.key in _PASSED and not any(_are_alike(x, each) for each in closed)

    reading = read_stably(product, opens, most=12)
    require(len(reading.networks) == 1)
    leaves = [each for each in reading.visits[0] if each.op not in reading.ops]
    return reading, [each._replace(axes=tuple(map(atoms, each.axes))) for each in leaves]


def _solutions_under(x: Term, depth: int = _NEAR) -> Iterator[System]:
    if found := solution(x):
        yield found.system
    elif x.key in _PASSED and depth and has_solve_as_factor(x):
        for each in x.args:
            yield from _solutions_under(each, depth - 1)


def _beneath(matrix: Term) -> tuple[Term, bool] | None:
    """What a reading sees of a matrix, which may be a transpose, and whether it is."""
    core, places = beneath_layouts(matrix)
    *batch, row, column = range(len(matrix.type.shape))
    known = {(*batch, row, column): False, (*batch, column, row): True}
    return (core, known[places]) if places in known else None  # type: ignore[index]


def _far_side(visit: Visit, matrix: Term, is_transposed: bool | None, batch: Labels, near: Labels) -> Labels | None:
    """The labels of the matrix's rows, if it is this factor and its columns are `near`. None is either way round."""
    seen = _beneath(matrix)
    if seen is None or not _are_alike(seen[0], visit.op) or union(*visit.axes[:-2]) != batch:
        return None
    ways = (False, True) if is_transposed is None else (is_transposed != seen[1],)
    sides = [visit.axes[-2:][:: -1 if each else 1] for each in ways]
    return next((rows for rows, columns in sides if columns == near and len(rows) == len(near) and rows != near), None)


def _without(reading: Reading, gone: list[Visit], made: list[Factor], inner: Labels, like: Term) -> Term:
    """The product with other factors in place of two that alone have the inner labels."""
    (network,) = reading.networks
    kept = [each for each in network.factors if set(inner).isdisjoint(each.labels)]
    require(
        len(kept) + len(gone) == len(network.factors)
        and not any(each.divides and each not in kept for each in network.factors)
    )
    network = replace(
        network, factors=kept + made, summed=tuple([each for each in network.summed if each not in inner])
    )
    return written(replace(reading, networks=[network]), like.type)


def cancelled(product: Term, only_symmetric_part: bool = False) -> Term | None:
    """`A (A \\ B) = B` and `L' (L L' \\ B) = L \\ B`.

    With `only_symmetric_part`, the result may differ by an antisymmetric matrix: `X' S X` counts as `X' (S + S')/2 X`.
    """
    systems = list(_solutions_under(product)) if dissolves(product) and product.type.is_float else []
    closed = [beneath_layouts(x)[0] for each in systems for x, _, _ in _spellings(each, only_symmetric_part)]
    reading, leaves = _read(product, closed)
    for visit in leaves:
        if (found := solution(visit.op)) is None:
            continue
        solved = labelled_solution(found, visit.axes)
        if not solved.rows or not set(solved.rows) <= set(reading.networks[0].summed):
            continue
        for other in leaves:
            may_turn = only_symmetric_part and _is_congruence(leaves, visit, other, reading.visits[0][0])
            if made := _product_of(other, visit, solved, may_turn):
                return _without(reading, [visit, other], [made], solved.rows, product)
    return None


def _is_congruence(leaves: list[Visit], solve: Visit, middle: Visit, product: Visit) -> bool:
    """Whether these are the factors of `X' S X`, whose transpose is `X' S' X`."""
    rest = [each for each in leaves if each is not middle and any(each.axes)]
    if len(rest) != 2 or not all(_are_alike(each.op, solve.op) and (solution(each.op)) for each in rest):
        return False
    first, second = (labelled_solution(solution(each.op), each.axes) for each in rest)  # type: ignore[arg-type]
    return (
        first.batch == second.batch
        and {first.rows, second.rows} == set(middle.axes[-2:])
        and first.columns != second.columns
        and {first.columns, second.columns} == set(map(atoms, product.axes[-2:]))
    )


def _product_of(other: Visit, visit: Visit, solved: Solved, only_symmetric_part: bool) -> Factor | None:
    system = solved.system
    for matrix, is_own_transpose, jitter in _spellings(system, only_symmetric_part):
        way = None if is_own_transpose else system.is_transposed
        if rows := _far_side(other, matrix, way, solved.batch, solved.rows):
            made = _less_jitter(solved, labelled(visit.op, visit.axes), matrix, jitter) if jitter else solved.given
            return renamed(made, solved.rows, rows)
    root = system.root if other.op.key == CHOLESKY and _are_alike(other.op.args[0], system.matrix) else None
    if root and (rows := _far_side(other, other.op, True, solved.batch, solved.rows)):
        return renamed(solved.solve(root, solved.given), solved.rows, rows)
    return None


def _less_jitter(solved: Solved, x: Factor, matrix: Term, jitter: float) -> Factor:
    """`S X = B - ε X`, where `X = (S + εI) \\ B`.

    That loses the digits by which ε exceeds a row of S. So a run tests the diagonal, and else takes the product.
    """
    labels, shape = solved.batch + solved.rows + solved.columns, (*matrix.type.shape[:-1], count(solved.columns))
    given, found = (reshaped(arranged(each, labels), shape) for each in (solved.given, x))
    value = term(SUBTRACT, given, term(MULTIPLY, found, full(found.type, jitter)))
    sizes = term("stablehlo.abs", diagonal(matrix))
    exceeds, axes = compare(sizes, "GE", full(sizes.type, jitter)), range(len(shape) - 1)
    passes = term(REDUCE, exceeds, number(exceeds.type, 1).term, dimensions=list(axes), body="stablehlo.and")
    made = term(CHECKED_PRODUCT, matrix, passes, value, found, transposed=solved.system.is_transposed)
    return labelled(made, (labels,))


def cancelled_inside(x: Term) -> Term | None:
    """`A \\ (A X) = X`"""
    found = solution(x)
    if found is None or not x.type.is_float or beneath_layouts(found.given)[0].key != DOT or not dissolves(found.given):
        return None
    spellings = [(matrix, is_own) for matrix, is_own, jitter in _spellings(found.system, False) if not jitter]
    reading, leaves = _read(found.given, [beneath_layouts(matrix)[0] for matrix, _ in spellings])
    axes = tuple(map(atoms, reading.visits[0][0].axes))
    solved, (network,) = labelled_solution(found, axes), reading.networks
    for visit in leaves:
        for matrix, is_own_transpose in spellings:
            way = None if is_own_transpose else not found.system.is_transposed
            inner = _far_side(visit, matrix, way, solved.batch, solved.rows) if solved.rows else None
            kept = [each for each in network.factors if set(solved.rows).isdisjoint(each.labels)]
            if inner and set(inner) <= set(network.summed) and len(kept) + 1 == len(network.factors):
                rest = tuple([each for each in network.summed if each not in inner])
                left = replace(network, factors=[renamed(each, inner, solved.rows) for each in kept], summed=rest)
                return written(replace(reading, networks=[left]), x.type)
    return None
