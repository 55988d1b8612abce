"""Formulas to MLIR and back, judged by SymPy's own arithmetic and by the interpreter."""

from functools import cache

import numpy as np
import pytest
import sympy as sp
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

import congrue
from congrue.sympy import from_mlir, optimize, to_mlir

x, y, z = SCALARS = sp.symbols("x y z", real=True)
MATRICES = {
    shape: sp.MatrixSymbol(name, *shape)
    for name, shape in zip("ABCDuvpqs", [(2, 2), (2, 3), (3, 2), (3, 3), (2, 1), (3, 1), (1, 2), (1, 3), (1, 1)])
}
A, B, C, D, u, v, *_ = MATRICES.values()
ARGUMENTS = (*SCALARS, *MATRICES.values())

random = np.random.default_rng(0)
POINT = {each: sp.Float(value) for each, value in zip(SCALARS, (0.7133, -1.3719, 2.1807))} | {
    each: sp.ImmutableMatrix(random.uniform(-2, 2, shape)) for shape, each in MATRICES.items()
}


def evaluate(formula):
    """By SymPy alone, from the leaves up."""
    if isinstance(formula, tuple | list):
        return np.concatenate([evaluate(each).ravel() for each in formula])
    found = _explicit(sp.S(formula))
    if isinstance(found, sp.logic.boolalg.Boolean):
        return np.array(complex(bool(found)))
    return np.array(found.tolist() if hasattr(found, "tolist") else found, complex)


def _at(formula, indices, values):
    with sp.evaluate(False):
        return formula.xreplace(dict(zip(indices, map(sp.S, values))))


def _explicit(formula):
    if formula in POINT:
        return POINT[formula]
    if isinstance(formula, sp.tensor.array.ArrayComprehension):
        return sp.ImmutableDenseNDimArray(formula.tolist()).applyfunc(_explicit)
    if isinstance(formula, sp.FunctionMatrix):
        return sp.ImmutableMatrix(
            *formula.shape, lambda i, j: _explicit(_at(formula.lamda.expr, formula.lamda.variables, (i, j)))
        )
    if isinstance(formula, sp.Sum):
        (index, first, last), inner = formula.limits[-1], formula.limits[:-1]
        body = sp.Sum(formula.function, *inner) if inner else formula.function
        return sum(_explicit(_at(body, [index], [at])) for at in range(first, last + 1))
    if isinstance(formula, sp.MatrixBase):
        return formula.applyfunc(_explicit)
    if isinstance(formula, sp.DiagMatrix):
        return sp.ImmutableMatrix.diag(*_explicit(formula.args[0]))
    if isinstance(formula, sp.DiagonalMatrix):
        return sp.ImmutableMatrix.diag(*_explicit(formula.args[0]).diagonal())
    if isinstance(formula, sp.DiagonalOf):
        return _explicit(formula.args[0]).diagonal().T
    if isinstance(formula, sp.Lambda):
        return sp.Lambda(formula.signature, _explicit(formula.expr))
    if not formula.args:
        return formula
    made = formula.func(*map(_explicit, formula.args))
    if isinstance(made, sp.MatrixExpr):
        made = made.doit(deep=False) if isinstance(made, sp.MatPow) else made
        return sp.ImmutableMatrix(*made.shape, lambda i, j: made[i, j].doit())
    return made.doit() if isinstance(made, sp.Trace | sp.Determinant) else made


def run(text, arguments=ARGUMENTS):
    (done,) = congrue.run(text, arguments=[evaluate(each).real for each in arguments])
    assert done.passed, done
    return np.concatenate([np.ravel(each).astype(float) for each in done.results])


def assert_close(found, expected):
    np.testing.assert_allclose(np.ravel(found), np.ravel(expected), rtol=1e-8, atol=1e-9)


def assert_round_trip(formula, dialect=None, arguments=ARGUMENTS):
    """Writing, reading and optimising each keep the value."""
    expected, text = evaluate(formula), to_mlir(formula, arguments, dialect=dialect)
    assert_close(run(text, arguments), expected)
    assert_close(evaluate(from_mlir(text, arguments)), expected)
    assert_close(evaluate(optimize(formula, arguments, dialect=dialect).expression), expected)


numbers = st.sampled_from([sp.S(2), sp.S(-3), sp.Rational(1, 3), sp.Rational(-5, 2)])
fractions = st.recursive(
    st.sampled_from(SCALARS),
    lambda inner: st.one_of(
        st.builds(sp.Add, inner, inner | numbers),
        st.builds(sp.Mul, inner, inner | numbers),
        st.builds(sp.Pow, inner, st.sampled_from([-2, -1, 2, 3])),
    ),
    max_leaves=7,
).filter(lambda each: not each.has(sp.zoo, sp.nan))
scalars = st.recursive(
    fractions,
    lambda inner: st.one_of(
        st.builds(lambda f, a: f(a), st.sampled_from([sp.sin, sp.cos, sp.tanh, sp.Abs, sp.sign, sp.ceiling]), inner),
        st.builds(lambda f, a: f(1 + a**2), st.sampled_from([sp.sqrt, sp.log, sp.cbrt]), inner),
        st.builds(lambda f, a, b: f(a, b), st.sampled_from([sp.Add, sp.Mul]), inner, inner),
        st.builds(lambda a, b, limit: sp.Piecewise((a, (x < limit) | (y >= z)), (b, True)), inner, inner, numbers),
    ),
    max_leaves=4,
)


@cache
def matrices(rows, columns, depth=3):
    leaves = [MATRICES[rows, columns]] * 4 + [sp.OneMatrix(rows, columns)] + [sp.Identity(rows)] * (rows == columns)
    if not depth:
        return st.sampled_from(leaves)
    alike, sizes = matrices(rows, columns, depth - 1), st.integers(1, 3)
    square = matrices(2, 2, depth - 1)
    factors = st.sampled_from([x, sp.S(-1), y / 3]) | square.map(sp.Trace)
    return st.one_of(
        sizes.flatmap(lambda n: st.builds(sp.MatMul, matrices(rows, n, depth - 1), matrices(n, columns, depth - 1))),
        st.builds(sp.MatAdd, alike, alike),
        st.builds(sp.MatMul, factors, alike),
        st.builds(sp.HadamardProduct, alike, alike),
        matrices(columns, rows, depth - 1).map(sp.Transpose),
        matrices(3, 3, depth - 1).map(lambda each: sp.MatrixSlice(each, (3 - rows, 3), (0, columns))),
        alike.map(lambda each: each.applyfunc(sp.tanh)),
        st.sampled_from(leaves),
    )


@settings(max_examples=25)
@given(fractions, st.sampled_from(["arith", "stablehlo"]))
def test_rational_functions_come_back_equal(formula, dialect):
    assert sp.cancel(from_mlir(to_mlir(formula, SCALARS, dialect=dialect), SCALARS) - formula) == 0


@settings(max_examples=8, phases=[Phase.generate])
@given(scalars, st.sampled_from(["arith", "stablehlo"]))
def test_scalar_formulas_keep_their_value(formula, dialect):
    assume(abs(evaluate(formula)) < 1e6)
    assert_round_trip(formula, dialect, SCALARS)


@settings(max_examples=6, phases=[Phase.generate])  # shrinking would start thousands of converters
@given(st.tuples(st.integers(1, 3), st.integers(1, 3)).flatmap(lambda shape: matrices(*shape)))
def test_matrix_formulas_keep_their_value(formula):
    assert_round_trip(formula)


i, j = sp.symbols("i j", integer=True)
FUNCTIONS = "exp tan asin acos atan sinh cosh asinh atanh erf erfc floor frac sinc sec csc cot sech csch coth acot"


@pytest.mark.parametrize(
    "formula",
    [
        [getattr(sp, name)(x) for name in FUNCTIONS.split()],
        [sp.acosh(z), sp.asec(z), sp.acsc(z), sp.atan2(y, x), z**y, x ** sp.Rational(-3, 2), sp.pi * x, 0.123 * y],
        [sp.Mod(y, x), sp.Mod(z, y), sp.Heaviside(y), sp.Max(x, y, 1), sp.Min(x, z), sp.log(z, x, evaluate=False)],
        [x < y, sp.Not((x < y) & (z > 1)), sp.Ne(x, y) ^ (z > 0), sp.ITE(x > y, z < 1, z > 1)],
        [sp.Sum(x**i / (i + j), (i, 1, j), (j, 1, 3)), sp.S(7)],
    ],
    ids=str,
)
def test_functions_of_numbers(formula):
    assert_round_trip(formula, arguments=SCALARS)


@pytest.mark.parametrize(
    "formula",
    [
        (C.T * C).I * C.T * v,
        [sp.Determinant(D), sp.Determinant(A * x), D**-2, A**5, sp.MatPow(A, 0)],
        [(B * C)[0:1, :], B[1, 2] * x, D[::2, 1:], sp.Trace(B * C), sp.Trace(u * u.T)],
        [sp.BlockMatrix([[A, B], [C, D]]), sp.Matrix([[x, 1], [y * z, sp.sin(x)]]), sp.Matrix([[1, 2.5]]) * A],
        [sp.KroneckerProduct(B, u), sp.HadamardPower(A, 3), sp.HadamardPower(A, -1), A - sp.ZeroMatrix(2, 2)],
        [sp.DiagMatrix(v) * C, sp.DiagMatrix(v.T), sp.DiagonalOf(B), sp.DiagonalMatrix(D)],
        [sp.FunctionMatrix(2, 3, sp.Lambda((i, j), x / (i + 2 * j + 1))), B.applyfunc(lambda e: sp.Max(e, 0) * y)],
    ],
    ids=str,
)
def test_functions_of_matrices(formula):
    assert_round_trip(formula)


def test_elimination_pivots_and_knows_a_singular_matrix():
    (done,) = congrue.run(to_mlir([D.I, sp.Determinant(D)]), arguments=[[[0, 2, 0], [0, 0, 4], [-1, 0, 0]]])
    assert (done.results[0].tolist(), done.results[1]) == ([[0, 0, -1], [0.5, 0, 0], [0, 0.25, 0]], -8)
    assert congrue.run(to_mlir(sp.Determinant(D)), arguments=[[[0, 2, 3]] * 3])[0].results == [0]


@pytest.mark.parametrize(
    "formula",
    [sp.exp(-(x**2) / 2) / sp.sqrt(y), sp.pi * x / 3 - y, A * u, sp.Trace(D), A.I, A.T, A + sp.Identity(2), B[1, 2]],
    ids=str,
)
def test_notation_survives(formula):
    assert from_mlir(to_mlir(formula, ARGUMENTS), ARGUMENTS) == formula


def test_optimising_is_over_the_reals_unless_told_otherwise():
    assert optimize(x * y + x * z).expression == x * (y + z)
    assert optimize(x * y + x * z, fast_math=False).expression == x * y + x * z
    assert optimize([x * y + x * z], allow="nnan").expression == (x * y + x * z,)
    assert optimize(x * y + x * z)._repr_latex_() == r"$\displaystyle x \left(y + z\right)$"


def test_a_product_comes_back_in_its_cheapest_order():
    m, n, w = sp.MatrixSymbol("M", 50, 50), sp.MatrixSymbol("N", 50, 50), sp.MatrixSymbol("w", 50, 1)
    assert optimize(m * n * w).expression == sp.MatMul(m, sp.MatMul(n, w))


def function(signature, result, body):
    return f"func.func @f({signature}) -> {result} {{\n{body}\nreturn %r : {result}\n}}"


def test_constants_are_the_simplest_numbers_that_round_to_them():
    text = function("", "f32", "%r = arith.constant 0.1 : f32")
    assert from_mlir(text) == sp.Rational(1, 10)
    assert from_mlir(text, exact=True) == sp.Rational(13421773, 2**27)
    assert from_mlir(text.replace("0.1", "1.0e-30")) == sp.Float(float(np.float32(1e-30)))


@pytest.mark.parametrize("op", ["divsi", "remsi", "floordivsi", "ceildivsi", "maxsi", "subi"])
def test_integer_ops_round_as_the_interpreter_does(op):
    text = function("%a: i32, %b: i32", "i32", f"%r = arith.{op} %a, %b : i32")
    for pair in [(7, 2), (-7, 2), (7, -2), (-7, -2)]:
        assert from_mlir(text, pair) == congrue.run(text, arguments=pair)[0].results[0]


@pytest.mark.parametrize("op", ["round", "roundeven", "trunc", "cbrt", "exp2", "expm1"])
def test_float_ops_agree_with_the_interpreter(op):
    text = function("%a: f64", "f64", f"%r = math.{op} %a : f64")
    for value in (-2.5, -1.5, 0.5, 1.25, 3.5):
        assert_close(float(from_mlir(text, [sp.Rational(value)])), congrue.run(text, arguments=[value])[0].results)


def test_linalg_reads_as_matrices():
    body = """
      %zero = arith.constant 0.0 : f64
      %e = tensor.empty() : tensor<2x2xf64>
      %z = linalg.fill ins(%zero : f64) outs(%e : tensor<2x2xf64>) -> tensor<2x2xf64>
      %p = linalg.matmul ins(%b, %c : tensor<2x3xf64>, tensor<3x2xf64>) outs(%z : tensor<2x2xf64>) -> tensor<2x2xf64>
      %t = linalg.transpose ins(%p : tensor<2x2xf64>) outs(%e : tensor<2x2xf64>) permutation = [1, 0]
      %m = linalg.map { math.exp } ins(%t : tensor<2x2xf64>) outs(%e : tensor<2x2xf64>)
      %r = linalg.reduce { arith.addf } ins(%m : tensor<2x2xf64>) outs(%u : tensor<2xf64>) dimensions = [0]"""
    text = function("%b: tensor<2x3xf64>, %c: tensor<3x2xf64>, %u: tensor<2xf64>", "tensor<2xf64>", body)
    found = from_mlir(text, "B C u")
    assert found.has(B * C)
    assert_close(evaluate(found), np.exp(evaluate(B * C)).sum(1) + evaluate(u).ravel())


def test_programs_from_jax_read_as_what_they_compute():
    jax = pytest.importorskip("jax", reason="the jax extra is not installed")
    jnp = jax.numpy

    def program(b, c, w):
        cube = b[:, :, None] * c[None]
        return (
            jax.nn.softmax(b @ c, axis=1),
            jnp.where(b > 0, b, 0.5).sum(0) @ w,
            jnp.einsum("ijk,jk->ki", cube, c),
            jnp.concatenate([cube, cube[::-1]], 2).reshape(4, 6)[1:, ::2],
            jnp.pad(jnp.outer(w, b[0]), ((1, 0), (0, 2))),
            jnp.trace(c @ b) + (b * c.T).sum() + w @ jnp.arange(3.0) + w @ np.array([0.25, 3, -1]),
            cube.transpose(2, 0, 1),
            c[np.array([2, 0]), ::-1] + jnp.diagonal(b @ c) + jax.lax.dynamic_slice(c, (5, 0), (2, 2)),
            jnp.take_along_axis(b, np.array([[2], [1]]), 1, mode="clip"),
        )

    values = [evaluate(B).real, evaluate(C).real, evaluate(v).real.ravel()]
    with jax.enable_x64(True):
        text, expected = jax.jit(program).lower(*values).as_text(), jax.jit(program)(*values)
    for found, wanted in zip(from_mlir(text, [B, C, v]), expected, strict=True):
        assert_close(evaluate(found), wanted)


@pytest.mark.parametrize(
    ("attempt", "said"),
    [
        (lambda: to_mlir(x + sp.I), "no real number"),
        (lambda: to_mlir(sp.Function("g")(x)), r"g\(x\) cannot be written"),
        (lambda: to_mlir(sp.MatrixSymbol("M", i, i)), "whole number in place of i"),
        (lambda: to_mlir(x + y, [x]), "lack y"),
        (lambda: to_mlir(x, [x, x]), "distinct"),
        (lambda: to_mlir(x, element="i32"), "element is one of"),
        (lambda: to_mlir(A, dialect="arith"), "without matrices"),
        (lambda: to_mlir(x, name='a"b'), "letters"),
        (lambda: from_mlir(to_mlir(x), "a b"), "takes 1 arguments"),
        (lambda: from_mlir(to_mlir(A), [B]), "has the shape"),
        (lambda: from_mlir(to_mlir(x), function="mian"), "did you mean 'main'"),
        (lambda: from_mlir(function("%a: i8", "i8", "%r = arith.divui %a, %a : i8")), "this arith.divui"),
        (lambda: from_mlir(function("%r: tensor<?xf32>", "tensor<?xf32>", "")), "static shape"),
        (lambda: from_mlir("func.func @f(", file="a.mlir"), r"a.mlir:1:\d+: error"),
    ],
)
def test_what_cannot_be_translated_is_named(attempt, said):
    with pytest.raises(congrue.CongrueError, match=said):
        attempt()


def test_text_is_never_run_as_python():
    with pytest.raises(TypeError, match="not str"):
        to_mlir("print(1)")
