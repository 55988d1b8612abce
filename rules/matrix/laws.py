"""What the rules on solves ask of `engine/matrices`, and where they are worth trying."""

from congrue.engine.analysis.uses import users_of
from congrue.engine.einsum.factors import beneath_layouts
from congrue.engine.einsum.prospects import is_shared, new_ops, price
from congrue.engine.enodes import site_of
from congrue.engine.language.helpers import helper
from congrue.engine.matrices import solves, spellings
from congrue.engine.matrices.cancelling import cancelled, cancelled_inside, has_solve_as_factor, is_residual
from congrue.engine.matrices.cholesky import as_quadratic_form, with_pivots
from congrue.engine.matrices.definiteness import is_symmetric, looks_definite, symmetrised
from congrue.engine.matrices.inverses import inverse_in_strips
from congrue.engine.matrices.solves import (
    as_one_solve,
    matrix_product,
    refined_solve,
    rows_solved_first,
    solved_first,
    solved_halfway,
    solved_inside,
    solved_last,
)
from congrue.engine.matrices.spellings import FACTOR, in_lower_triangle
from congrue.engine.matrices.symmetrising import cancelled_in_symmetric_part, cholesky_gradient
from congrue.engine.terms import Term, postorder

__all__ = [
    "as_one_solve",
    "as_quadratic_form",
    "cancelled",
    "cancelled_in_symmetric_part",
    "cancelled_inside",
    "cholesky_gradient",
    "has_solve_as_factor",
    "in_lower_triangle",
    "inverse_in_strips",
    "is_residual",
    "is_shared",
    "is_symmetric",
    "looks_definite",
    "matrix_product",
    "refined_solve",
    "rows_solved_first",
    "solved_first",
    "solved_halfway",
    "solved_inside",
    "solved_last",
    "symmetrised",
    "with_pivots",
]


@helper
def is_identity_matrix(x: Term) -> bool:
    return spellings.on_and_off_diagonal(x) == (1, 0)


@helper
def is_solve(x: Term) -> bool:
    return beneath_layouts(x)[0].key in (spellings.SOLVE, spellings.TRIANGULAR_SOLVE)


@helper
def is_factored(x: Term) -> bool:
    return any(user and user.key == FACTOR and user.attrs["method"] == "lu" for user in users_of(x))


@helper
def saves_work(made: Term, product: Term) -> bool:
    """Whether this costs less than the product and the solves that it takes, if their other users let go too."""
    givens = [found.given for each in product.args if (found := solves.solution(beneath_layouts(each)[0]))]
    old = [
        product,
        *postorder([each for each in product.args if is_solve(each)], lambda x: x in givens or not is_solve(x)),
    ]
    return price(new_ops(made, old), site_of(product)).cost < price(old, site_of(product)).cost
