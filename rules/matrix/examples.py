"""Left sides for the verifier, on matrices that can be solved with."""

from random import Random

from congrue.engine.dialects.stablehlo.contractions import dot_numbers
from congrue.engine.dialects.stablehlo.indexing import as_scatter
from congrue.engine.einsum.factors import ADD, DIVIDE, DOT, MULTIPLY, NEGATE, REDUCE, SELECT, SLICE, SUBTRACT, reshaped
from congrue.engine.einsum.spreads import SCATTER
from congrue.engine.ir.types import parse_type
from congrue.engine.language.helpers import helper
from congrue.engine.language.prelude import EXAMPLE_RANDOM
from congrue.engine.matrices import spellings
from congrue.engine.matrices.inverses import identity_like
from congrue.engine.matrices.solves import System
from congrue.engine.matrices.spellings import (
    CHOLESKY,
    FACTOR,
    SOLVE,
    TRIANGULAR_SOLVE,
    full,
    lower_triangle,
    transposed,
)
from congrue.engine.terms import Term, leaf, term


class _Drawing:
    """Matrices with one batch, number of rows and element type."""

    def __init__(self, may_be_complex: bool = False) -> None:
        self.random: Random = EXAMPLE_RANDOM.get(Random(0))
        self.element = parse_type(self.pick("f32", "f64", "f64", "complex<f32>" if may_be_complex else "f32"))
        self.batch, self.size = self.pick((), (), (2,)), self.pick(2, 3, 3, 5)

    def pick[Choice](self, *choices: Choice) -> Choice:
        return self.random.choice(choices)

    def matrix(self, columns: int | None = None) -> Term:
        return leaf(self.element.with_shape([*self.batch, self.size, columns or self.size]))

    def thin(self) -> Term:
        return self.matrix(self.pick(1, 2, self.size))

    def scaled(self, x: Term) -> Term:
        return term(MULTIPLY, spellings.spread_over(leaf(self.element.with_shape(())), x.type), x)

    def definite(self) -> Term:
        x = self.thin()
        gram = _product(x, x, -1, -1)
        return term(ADD, gram, identity_like(gram))

    def symmetric(self) -> Term:
        x, weights = (
            self.matrix(),
            spellings.spread_over(leaf(self.element.with_shape([*self.batch, self.size])), self.matrix().type),
        )
        apart = term(SUBTRACT, weights, transposed(weights))
        return self.pick(
            self.definite(),
            _product(term(MULTIPLY, x, weights), x, -2, -2),
            _product(_product(x, self.definite()), x, -1, -1),
            _product(x, term(SOLVE, term(FACTOR, self.definite(), method="lu"), x), -2, -2),
            term(ADD, term(MULTIPLY, apart, apart), term(MULTIPLY, identity_like(x), weights)),
            # These are not symmetric, and must not be taken for it.
            self.pick(
                apart,
                _product(x, x),
                _product(_product(x, self.matrix()), x, -1, -1),
                term(MULTIPLY, self.definite(), weights),
            ),
        )

    def factor(self) -> Term:
        return term(FACTOR, self.definite(), method="cholesky")

    def system(self, solve: str | None = None) -> tuple[System, Term]:
        """With the matrix that it solves with, up to a transpose."""
        a, is_transposed = self.matrix(), self.pick(False, True)
        if (solve or self.pick(SOLVE, SOLVE, TRIANGULAR_SOLVE)) == TRIANGULAR_SOLVE:
            a = self.pick(a, lower_triangle(a), term(CHOLESKY, self.factor()))
            return System(a, is_transposed, self.pick(True, True, False), self.pick(False, False, True)), a
        if self.pick(False, True):
            return System(term(FACTOR, a, method="lu"), is_transposed), a
        a = self.definite()
        jittered = self.pick(a, a, term(ADD, a, term(MULTIPLY, identity_like(a), full(a.type, 2**-26))))
        return System(term(FACTOR, jittered, method="cholesky")), a

    def solved(self, system: System, given: Term) -> Term:
        """In any of its spellings."""
        if system.root and self.pick(False, True):
            return system.root.transpose.solve(system.root.solve(given))
        if system.lower is None or self.pick(False, True):
            return system.solve(given)
        turned = system.transpose.solve(given)
        return transposed(
            term(TRIANGULAR_SOLVE, system.matrix, transposed(given), **{**turned.attrs, "left_side": False})
        )


def _product(x: Term, y: Term, left: int = -1, right: int = -2) -> Term:
    rank = len(x.type.shape)
    return term(
        DOT, x, y, dot_dimension_numbers=dot_numbers(range(rank - 2), range(rank - 2), [rank + left], [rank + right])
    )


def _sum(x: Term, *axes: int) -> Term:
    return term(REDUCE, x, full(x.type.with_shape(()), 0), dimensions=[len(x.type.shape) + at for at in axes], body=ADD)


@helper
def lower_triangle_of(x: Term) -> Term:
    return lower_triangle(x)


@helper
def symmetric_part_of(x: Term) -> Term:
    return term(DIVIDE, term(ADD, x, transposed(x)), full(x.type, 2))


@helper
def identity_matrix_like(x: Term) -> Term:
    return identity_like(x)


@helper
def some_definite_factor() -> Term:
    return _Drawing().factor()


@helper
def some_symmetric() -> Term:
    return _Drawing().symmetric()


@helper
def some_product_with_solve() -> Term:
    drawing = _Drawing(may_be_complex=True)
    solved = drawing.solved(drawing.system()[0], drawing.pick(drawing.thin(), identity_like(drawing.matrix())))
    axis, shape = drawing.pick(-1, -2), solved.type.shape
    other = leaf(solved.type.with_shape([*drawing.batch, shape[axis], drawing.pick(1, 2)]))
    return drawing.pick(_product(solved, other, axis, -2), _product(other, solved, -2, axis))


@helper
def some_sum_of_solve() -> Term:
    drawing = _Drawing()
    solved = drawing.solved(drawing.system()[0], drawing.pick(drawing.thin(), identity_like(drawing.matrix())))
    return _sum(solved, *drawing.pick([-1], [-2], [-2, -1]))


@helper
def some_solve_of_thin_product(solve: str) -> Term:
    drawing = _Drawing()
    rank = drawing.pick(1, 2)
    given = _product(drawing.matrix(rank), leaf(drawing.element.with_shape([*drawing.batch, 5, rank])), -1, -1)
    return drawing.system(solve)[0].solve(drawing.pick(given, drawing.scaled(given)))


@helper
def some_rows_of_solve(solve: str) -> Term:
    drawing = _Drawing()
    solved = drawing.system(solve)[0].solve(drawing.pick(drawing.thin(), identity_like(drawing.matrix())))
    starts, steps = (
        [*[0] * len(drawing.batch), drawing.pick(0, 1), 0],
        [*[1] * len(drawing.batch), drawing.pick(1, 2), 1],
    )
    return term(SLICE, solved, start_indices=starts, limit_indices=solved.type.shape, strides=steps)


@helper
def some_sum_of_solves(op: str, solve: str) -> Term:
    drawing = _Drawing()
    system = drawing.system(solve)[0]
    return term(op, system.solve(drawing.matrix(2)), system.solve(drawing.matrix(2)))


@helper
def some_solve_times_its_matrix() -> Term:
    drawing = _Drawing()
    system, matrix = drawing.system()
    matrix = drawing.pick(matrix, system.root.matrix) if system.root else matrix
    solved, side = drawing.solved(system, drawing.thin()), drawing.pick(-1, -2)
    return drawing.pick(
        _product(matrix, solved, side, -2), _product(_product(drawing.thin(), matrix, -2, side), drawing.scaled(solved))
    )


@helper
def some_solve_of_product(solve: str) -> Term:
    drawing = _Drawing()
    system, matrix = drawing.system(solve)
    return system.solve(_product(matrix, drawing.thin(), drawing.pick(-1, -2), -2))


@helper
def some_kalman_update() -> Term:
    drawing = _Drawing()
    noise = drawing.matrix()
    s = term(ADD, drawing.definite(), term(SUBTRACT, noise, transposed(noise)))
    mean = symmetric_part_of(s)
    mean = drawing.pick(mean, term(ADD, mean, term(MULTIPLY, identity_like(s), full(s.type, 2**-26))))
    gain = drawing.solved(System(term(FACTOR, mean, method="cholesky")), drawing.matrix())
    left = term(SUBTRACT, drawing.matrix(), _product(_product(gain, s, -2, -2), drawing.pick(gain, gain, gain, noise)))
    return term(ADD, left, transposed(left))


@helper
def some_use_of_factor(op: str, kind: str) -> Term:
    drawing = _Drawing(may_be_complex=kind == "transposed")
    a = drawing.matrix()
    if kind == "inverse":
        a = term(SOLVE, term(FACTOR, a, method="lu"), identity_like(a), transposed=drawing.pick(False, True))
    factor = term(
        FACTOR, drawing.symmetric() if kind == "symmetric" else a if kind == "inverse" else transposed(a), method="lu"
    )
    return System(factor, drawing.pick(False, True)).solve(drawing.thin()) if op == SOLVE else term(op, factor)


@helper
def some_two_substitutions() -> Term:
    drawing = _Drawing(may_be_complex=True)
    root, made, is_left = term(CHOLESKY, drawing.factor()), drawing.matrix(), drawing.pick(False, True)
    for how in ("NO_TRANSPOSE", drawing.pick("TRANSPOSE", "ADJOINT"))[:: 1 if is_left else -1]:
        made = term(TRIANGULAR_SOLVE, root, made, left_side=is_left, lower=True, unit_diagonal=False, transpose_a=how)
    return made


@helper
def some_quadratic_form(is_norm: bool, op: str = DOT) -> Term:
    drawing = _Drawing()
    system, given = System(drawing.factor()), drawing.thin()
    if not is_norm:
        return _product(given, drawing.solved(system, given), -2, -2)
    half = drawing.solved(System(term(CHOLESKY, system.matrix), lower=True), given)
    if op == DOT:
        return _product(half, half, -2, -2)
    squares = drawing.pick(term(MULTIPLY, half, half), term("chlo.square", half))
    return _sum(drawing.pick(squares, term(SUBTRACT, drawing.scaled(squares), given)), *drawing.pick([-2], [-2, -1]))


@helper
def some_sum_of_log_pivots() -> Term:
    drawing = _Drawing()
    pivots = spellings.diagonal(term(CHOLESKY, drawing.factor()))
    return _sum(term("stablehlo.log", drawing.pick(pivots, term("stablehlo.abs", pivots))), -1)


@helper
def some_cholesky_gradient(is_symmetrised: bool) -> Term:
    drawing = _Drawing()
    root = term(CHOLESKY, drawing.factor())
    back, type, pivots = System(root, True, True), root.type, spellings.diagonal(root)
    u, v = drawing.matrix(1), drawing.matrix(1)
    weights = drawing.pick(
        reshaped(u, pivots.type.shape), term(DIVIDE, drawing.scaled(full(pivots.type, 1)).args[0], pivots)
    )
    numbers = as_scatter(pivots.attrs["dimension_numbers"])
    sparse = term(SCATTER, full(type, 0), pivots.args[1], weights, scatter_dimension_numbers=numbers, body=ADD)
    first, second = _product(drawing.solved(back, u), v, -1, -1), _product(back.solve(v), u, -1, -1)
    thin = drawing.pick(
        first, term(ADD, first, second), term(NEGATE, _product(back.solve(u), drawing.scaled(u), -1, -1))
    )
    turned = transposed(_product(u, back.solve(u), -1, -1))
    thin = drawing.pick(thin, thin, turned, transposed(lower_triangle(thin)))
    gradient = lower_triangle(drawing.pick(sparse, thin, term(SUBTRACT, drawing.scaled(sparse), lower_triangle(thin))))
    halved = lower_triangle(
        term(DIVIDE, _product(root, gradient, -2, -2), term(ADD, full(type, 1), identity_like(root)))
    )
    whole = term(TRIANGULAR_SOLVE, root, back.solve(halved), **{**back.transpose.solve(u).attrs, "left_side": False})
    below = spellings.compare(spellings.positions(type, -2), "GT", spellings.positions(type, -1))
    folded = term(ADD, lower_triangle(whole), term(SELECT, below, transposed(whole), full(type, 0)))
    half = drawing.scaled(drawing.pick(whole, folded))
    return term(ADD, half, transposed(half)) if is_symmetrised else folded
