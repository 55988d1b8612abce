"""`congrue run` beside JAX and NumPy, on ops that random uses of the tables do not reach."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import special

import congrue

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(0.1, 0.9, (3, 4)).astype("f4")


def positive_definite(x):
    return x @ x.T + jnp.eye(3)


# Each is lowered for a TPU, where linear algebra is StableHLO's own and no call to LAPACK.
FUNCTIONS = {
    "special functions": lambda x: [
        each(x)
        for each in (lax.erf, lax.erfc, lax.erf_inv, lax.lgamma, lax.digamma, lax.bessel_i0e, lax.bessel_i1e, lax.cbrt)
    ],
    "inverse functions": lambda x: [each(x) for each in (lax.asin, lax.acos, lax.atan, lax.asinh, lax.atanh, lax.tan)],
    "series": lambda x: [special.gammainc(x, x + 1), special.zeta(x + 1.5, x), special.polygamma(2, x)],
    "orders": lambda x: [*lax.top_k(x, 2), x.argsort(0), x.argmin(1), lax.cummax(x, 1), lax.nextafter(x, -x)],
    "linear algebra": lambda x: lax.linalg.triangular_solve(jnp.linalg.cholesky(positive_definite(x)), x.T, lower=True),
    "complex numbers": lambda x: [jnp.fft.irfft(jnp.fft.rfft(x) ** 2), abs(jnp.exp(jnp.fft.fft2(x) / 4) ** (x + 1j))],
    "random bits": lambda x: jax.random.bits(jax.random.key((x[0, 0] * 100).astype("i4")), (5,)),
    "narrow types": lambda x: [(x * 9).astype(each).astype("f4") for each in ("int4", "float8_e5m2", "bfloat16")],
    "a pool's gradient": jax.grad(lambda x: lax.reduce_window(x, -np.inf, lax.max, (2, 2), (1, 1), "SAME").sum()),
    "indexing": lambda x: x.at[jnp.array([2, 0, 2, 7])].multiply(x[0]).at[:, x.argmax(1)].get(mode="fill"),
    "branches": lambda x: lax.switch(x.argmax() % 3, [jnp.sin, jnp.cos, jnp.tanh], x),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_agrees_with_jax(name):
    function = jax.jit(FUNCTIONS[name])
    (done,) = congrue.run(function.trace(X).lower(lowering_platforms=("tpu",)).as_text(), arguments=[X])
    assert done.passed, done
    for ours, theirs in zip(done.results, jax.tree.leaves(function(X)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-5 if ours.dtype.kind == "f" else 0)


def type_of(array):
    element = {"f": "f32", "i": "i32", "b": "i1"}[array.dtype.kind]
    return f"tensor<{''.join(f'{size}x' for size in array.shape)}{element}>"


ROW, SQUARE, INDICES = X[0], X[:, :3], np.array([[3, 0], [1, 1], [9, -1]], "i4")
LESS = "comparison_direction = #chlo<comparison_direction LT>"
# The op, its attributes, its operands and its result.
OPS = [
    ("chlo.broadcast_subtract", "", [X, ROW], X - ROW),
    ("chlo.broadcast_divide", "broadcast_dimensions = array<i64: 0>", [X[:, 0], X], X[:, :1] / X),
    ("chlo.broadcast_compare", LESS, [X[:, :1], ROW], X[:, :1] < ROW),
    ("chlo.broadcast_select", "", [ROW < 0.5, X, X[0, 0]], np.where(ROW < 0.5, X, X[0, 0])),
    ("chlo.broadcast_shift_left", "", [INDICES, INDICES[1]], INDICES << 1),
    ("chlo.constant_like", "value = 2.5 : f32", [X], np.full_like(X, 2.5)),
    ("stablehlo.einsum", 'einsum_config = "ab,ac->cb"', [X, SQUARE], SQUARE.T @ X),
    ("stablehlo.einsum", 'einsum_config = "aa,ab->a"', [SQUARE, X], np.einsum("aa,ab->a", SQUARE, X)),
    ("stablehlo.unary_einsum", 'einsum_config = "ab->b"', [X], X.sum(0)),
    ("stablehlo.torch_index_select", "dim = 0, batch_dims = 0", [X, INDICES], X[INDICES.clip(0, 2)]),
    ("stablehlo.torch_index_select", "dim = 1, batch_dims = 1", [X, INDICES], X[np.c_[:3], INDICES.clip(0, 3)]),
    ("stablehlo.custom_call", 'call_target_name = "mhlo.tan"', [X], np.tan(X)),
]


@pytest.mark.parametrize(("name", "attributes", "operands", "expected"), OPS, ids=[each[0] for each in OPS])
def test_agrees_with_numpy(name, attributes, operands, expected):
    types, names = list(map(type_of, operands)), [f"%{at}" for at in range(len(operands))]
    text = f"""func.func @main({", ".join(map("{}: {}".format, names, types))}) -> {type_of(expected)} {{
      %r = "{name}"({", ".join(names)}) {{{attributes}}} : ({", ".join(types)}) -> {type_of(expected)}
      return %r : {type_of(expected)} }}"""
    for program in (text, congrue.optimize(text).text):
        (done,) = congrue.run(program, arguments=[np.asarray(each, "f8") for each in operands])
        np.testing.assert_allclose(done.results[0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    "body",
    [
        """%z = stablehlo.complex %x, %x : tensor<2xcomplex<f32>>
        %r = stablehlo.real %z : (tensor<2xcomplex<f32>>) -> tensor<2xf32>""",
        "%r = stablehlo.custom_call @f(%x) {api_version = 1 : i32} : (tensor<2xf32>) -> tensor<2xf32>",
    ],
    ids=["complex numbers, which the solver lacks", "an attribute that is not printed"],
)
def test_what_was_optimised_can_be_checked(body):
    text = f"func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {{ {body}\n return %r : tensor<2xf32> }}"
    assert congrue.optimize(text, check=True).verdict
