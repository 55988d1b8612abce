"""`x + x'`, which sees only the symmetric part of each term of x. The gradient of a Cholesky factorisation ends in one.

For `A = L L'` and a gradient G with respect to L, reverse mode gives `S + S'`, where `S = L'⁻¹ Φ(L' tril(G)) L⁻¹` and Φ
takes the lower triangle with half the diagonal. That is four cubic steps. These laws take it apart:

    Φ(M) + Φ(M)' = mirror(M), the symmetric matrix with the lower triangle of M, and M itself if that is symmetric
    tril(L' tril(G)) = tril(L' G), since L' keeps an upper triangle in its place
    tril(L' diag(d)) = diag(diagonal(L) d)
    L' (L' \\ u) v' = u v'

So the diagonal that a determinant adds to G becomes an inverse, and the thin products that solves add stay thin.
"""

from collections.abc import Callable, Sequence
from functools import partial

from congrue.engine.dialects.stablehlo.contractions import dot_numbers
from congrue.engine.dialects.stablehlo.indexing import as_gather
from congrue.engine.einsum.factors import (
    ADD,
    DIVIDE,
    DOT,
    MULTIPLY,
    NEGATE,
    SELECT,
    SUBTRACT,
    TRANSPOSE,
    beneath_layouts,
    is_plain,
    reshaped,
)
from congrue.engine.einsum.spreads import SCATTER
from congrue.engine.enodes import is_same, original
from congrue.engine.matrices.cancelling import cancelled, has_solve_as_factor
from congrue.engine.matrices.definiteness import added_to_its_transpose, is_symmetric
from congrue.engine.matrices.inverses import identity_like, inverse_in_strips, mirrored
from congrue.engine.matrices.solves import PRECISE, System, is_definite_factor, matrix_product, solution
from congrue.engine.matrices.spellings import (
    CHOLESKY,
    SOLVE,
    band_of,
    diagonal,
    full,
    in_lower_triangle,
    in_triangle,
    is_along_diagonal,
    is_zero,
    laid_out_like,
    lower_triangle,
    on_and_off_diagonal,
    spread_over,
    transposed,
    with_diagonal,
)
from congrue.engine.ops import require
from congrue.engine.terms import Term, term

DEEPEST = 8  # sums and scalings


def _is_scalar(x: Term) -> bool:
    """One number for each matrix."""
    core, places = beneath_layouts(x)
    last = range(len(x.type.shape))[-2:]
    return bool(core.constant and core.constant.bits is not None) or not any(each in last for each in places)


def termwise(x: Term, change: Callable[[Term], Term | None], depth: int = DEEPEST) -> Term | None:
    """A linear map of a sum of scaled terms, from what it makes of each. None is zero, and `Φ(S + S')` one term."""
    if depth and x.key in (ADD, SUBTRACT) and not _folded(x):
        first, second = (termwise(each, change, depth - 1) for each in x.args)
        if first and second:
            return x if (first, second) == x.args else term(x.key, first, second)
        return first or (term(NEGATE, second) if second and x.key == SUBTRACT else second)
    scaled = (
        [0]
        if x.key == NEGATE
        else [at for at in range(1 + (x.key == MULTIPLY)) if x.key in (MULTIPLY, DIVIDE) and _is_scalar(x.args[1 - at])]
    )
    if not (depth and scaled):
        return change(x)
    at = scaled[0]
    made = termwise(x.args[at], change, depth - 1)
    return x if made is x.args[at] else made and term(x.key, *x.args[:at], made, *x.args[at + 1 :])


def _untransposed(x: Term) -> Term | None:
    turned = transposed(x) if x.key == TRANSPOSE else None
    return turned if turned is not None and turned is x.args[0] else None


def _folded(x: Term) -> Term | None:
    """S, if x is `tril(S) + tril(S', -1)`, and so `Φ(S + S')`."""
    reach = (x.type.shape[-1] or 0) - 1
    for own, other in (x.args, x.args[::-1]) if x.key == ADD else ():
        whole = in_lower_triangle(own)
        if whole and other.key == SELECT and band_of(other.args[0]) == (1, reach) and is_zero(other.args[2]):
            turned = _untransposed(other.args[1])
            if turned and is_same(original(turned), original(whole)):
                return whole
    return None


def _halved_triangle(x: Term) -> Term | None:
    """M, if x is Φ(M). The mask and the halving may come in either order."""
    is_masked = is_halved = False
    while not (is_masked and is_halved):
        if inner := in_lower_triangle(x):
            x, is_masked = inner, True
            continue
        wanted = {DIVIDE: (2, 1), MULTIPLY: (0.5, 1)}.get(x.key)
        pairs = (x.args, x.args[::-1])[: 1 + (x.key == MULTIPLY)] if wanted and not is_halved else ()
        if not (rest := [each for each, scale in pairs if on_and_off_diagonal(scale) == wanted]):
            return None
        x, is_halved = rest[0], True
    return x


def _as_product(x: Term) -> tuple[Term, Term] | None:
    """U and V, if x is `U V'`."""
    if turned := _untransposed(x):
        found = _as_product(turned)
        return found and (found[1], found[0])
    rank, batch = len(x.type.shape), tuple(range(len(x.type.shape) - 2))
    if x.key == MULTIPLY:
        cores = {places: core for core, places in map(beneath_layouts, x.args)}
        vectors = [
            [core for places, core in cores.items() if [at for at in places if at is not None] == [*batch, axis]]
            for axis in (rank - 2, rank - 1)
        ]
        return tuple([reshaped(each[0], (*x.type.shape[:-1], 1)) for each in vectors]) if all(vectors) else None  # type: ignore[return-value]
    if x.key != DOT or any(each.type.element is not x.type.element for each in x.args):
        return None
    numbers = x.attrs["dot_dimension_numbers"]
    summed = numbers.lhs_contracting_dimensions, numbers.rhs_contracting_dimensions
    if not numbers.lhs_batching_dimensions == numbers.rhs_batching_dimensions == batch or len(summed[0]) > 1:
        return None
    if any(len(each.type.shape) != rank - 1 + len(own) for each, own in zip(x.args, summed)):
        return None
    first, second = (
        reshaped(each, (*each.type.shape, 1)) if not own else each if own == (rank - 1,) else transposed(each)
        for each, own in zip(x.args, summed)
    )
    return first, second


def _outer(u: Term, v: Term) -> Term:
    batch, last = range(len(u.type.shape) - 2), [len(u.type.shape) - 1]
    numbers = dot_numbers(batch, batch, last, last)
    return term(DOT, u, v, dot_dimension_numbers=numbers, precision_config=PRECISE)


def _on_diagonal(x: Term) -> Term | None:
    """d, if x is `diag(d)`."""
    if x.key == SELECT and band_of(x.args[0]) == (0, 0) and is_zero(x.args[2]):
        return diagonal(x.args[1])
    if x.key != SCATTER or len(x.args) != 3 or x.attrs["body"] != ADD or not is_zero(x.args[0]):
        return None
    numbers = as_gather(x.attrs["scatter_dimension_numbers"])
    return x.args[2] if is_along_diagonal(numbers, x.type.shape, x.args[1], x.args[2].type.shape) else None


def _unmasked(x: Term, is_turned: bool = False) -> Term | None:
    """A sum with the lower triangle of x, or of its transpose, and without the masks that take that."""

    def of_term(each: Term) -> Term | None:
        if inner := _untransposed(each):
            return _unmasked(inner, not is_turned)
        if inner := in_triangle(each, not is_turned):
            return _unmasked(inner, is_turned)
        return transposed(each) if is_turned and not _on_diagonal(each) else each

    return termwise(x, of_term)


def _between_solves(x: Term) -> tuple[Term, Term] | None:
    """L and M, if x is `L'⁻¹ M L⁻¹` for a Cholesky factor L."""
    outer = solution(x, False)
    inner = outer and solution(outer.given, False)
    if not (outer and inner) or outer.is_on_right == inner.is_on_right:
        return None
    root = outer.system.matrix
    is_own = all(each.system[1:] == (True, True, False) for each in (outer, inner)) and root.key == CHOLESKY
    return (root, inner.given) if is_own and is_same(inner.system.matrix, root) else None


def _times_transpose(root: Term, u: Term) -> Term:
    """`L' u`"""
    core, places = beneath_layouts(u)
    found, rank = solution(core, False), len(u.type.shape)
    if found and places[-1 if found.is_on_right else -2] == rank - 2 and _keeps_batch(places, u):
        if found.system[1:] == (True, True, False) and is_same(found.system.matrix, root):
            return laid_out_like(u, core, found.given)
        if found.system.root and is_same(found.system.matrix, root.args[0]):
            return laid_out_like(u, core, System(root, lower=True).solve(found.given))
    return matrix_product(root, u, True)


def _keeps_batch(places: Sequence[int | None], x: Term) -> bool:
    return all(place in (at, None) for at, place in enumerate(places[:-2])) and len(places) == len(x.type.shape)


def _closed_form(s: Term) -> Term | None:
    """`S + S'`, if S is the gradient through a Cholesky factorisation of a diagonal plus thin products."""
    root, middle = _between_solves(s) or (None, None)
    pair = _as_product(product) if middle and (product := _halved_triangle(middle)) else None
    if not (root and pair and is_definite_factor(root.args[0])):
        return None
    first = _untransposed(pair[0])
    gradient = _unmasked(pair[1], True) if first and is_same(original(first), original(root)) else None
    if gradient is None:
        return None
    back = System(root, True, True)

    def thin(change: Callable[[Term, Term], Term]) -> Term | None:
        def of_product(x: Term) -> Term | None:
            found = None if _on_diagonal(x) else _as_product(x)
            require(_on_diagonal(x) or (found and found[0].type.shape[-1] < (x.type.shape[-1] or 0)), "a term is dense")
            return found and change(*found)

        return termwise(gradient, of_product)

    inner = thin(lambda u, v: _outer(termwise(u, partial(_times_transpose, root)) or u, v))
    sparse = termwise(gradient, lambda x: x if _on_diagonal(x) else None)
    weights = sparse and (_on_diagonal(sparse) or diagonal(sparse))
    if inner and not is_symmetric(inner):
        middle = term(ADD, mirrored(inner), term(MULTIPLY, sparse, lower_triangle(root))) if sparse else mirrored(inner)
        return back.solve(transposed(back.solve(middle)))
    parts = [weights and _weighted_inverse(root, weights), thin(lambda u, v: _outer(u, back.solve(v)))]
    return term(ADD, *parts) if all(parts) else parts[0] or parts[1]  # type: ignore[arg-type]


def _weighted_inverse(root: Term, weights: Term) -> Term:
    """`L'⁻¹ diag(diagonal(L) w) L⁻¹`. The gradient of a log-determinant has `w = c / diagonal(L)`."""
    if weights.key == DIVIDE and (whole := with_diagonal(weights.args[1])) and is_same(whole, root):
        core, places = beneath_layouts(weights.args[0])
        if (core.constant and core.constant.bits is not None) or len(weights.type.shape) - 1 not in places:
            return term(
                MULTIPLY, spread_over(weights.args[0], root.type), term(SOLVE, root.args[0], identity_like(root))
            )
    return inverse_in_strips(root, term(MULTIPLY, diagonal(root), weights))


def _is_square(x: Term) -> bool:
    return is_plain(x) and x.type.is_float and len(x.type.shape) >= 2 and x.type.shape[-1] == x.type.shape[-2] != 1


def cholesky_gradient(x: Term) -> Term | None:
    """For `c S + (c S)'`, with S or `Φ(S + S')` inside, and for `Φ(S + S')` alone."""
    if not _is_square(x):
        return None
    if (whole := _folded(x)) and (made := _closed_form(whole)):
        half = term(MULTIPLY, made, full(x.type, 0.5))
        return lower_triangle(term(SELECT, _is_diagonal(x), half, made))
    found = []

    def doubled(each: Term) -> Term:
        found.append(made := _closed_form(_folded(each) or each))
        return made or term(ADD, each, transposed(each))

    made = termwise(summand, doubled) if (summand := added_to_its_transpose(x)) else None
    return made if any(found) else None


def _is_diagonal(x: Term) -> Term:
    return identity_like(x).args[0]


def cancelled_in_symmetric_part(x: Term) -> Term | None:
    """For `y + y'`, where a term of y is `X' S X`, and X solves with the symmetric part of S."""
    half = added_to_its_transpose(x) if _is_square(x) else None

    def shorter(each: Term) -> Term:
        return (each.key == DOT and has_solve_as_factor(each) and cancelled(each, True)) or each

    made = half and termwise(half, shorter)
    return term(ADD, made, transposed(made)) if made and made is not half else None
