"""JAX's spellings of structured matrices: the dense factorisation goes, and XLA gives the same results."""

import re

import numpy as np
import pytest

import congrue
from support.matrices import calls, compiled, definite, drawn, jax, lowered

jnp, la, sl = jax.numpy, jax.numpy.linalg, jax.scipy.linalg
random = np.random.default_rng(0)
N = 96
D, B, U, M = random.uniform(1, 2, N), drawn(random, N), drawn(random, N, 3), drawn(random, N, N)
SMALL, MIDDLE = definite(random, 8), definite(random, 12)


def stencil(x):
    padded = jnp.pad(x, 1)
    return padded[2:] * x - 9 * x + padded[:-2] ** 2


def ring(x):
    return x + (jnp.roll(x, -1) - jnp.roll(x, 2)) * jnp.roll(x, 1)


def density(covariance, y):
    return jax.scipy.stats.multivariate_normal.logpdf(y, 0 * y, covariance)


def factored_sizes(text):
    return {int(each) for each in re.findall(r'"lapack_.(?:getrf|potrf).*? : \(tensor<(?:\d+x)*(\d+)xf', text)}


def rewritten(function, *arguments, **options):
    source = lowered(function, *arguments)
    return source, congrue.optimize(source, **(options or {"fast_math": True})).text


def assert_agree(source, text, *cases):
    before, after = compiled(source), compiled(text)
    for arguments in cases:
        for found, expected in zip(after(*arguments), before(*arguments), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-10)


CASES = {
    "diagonal and triangular": (
        lambda d, m, b: (la.cholesky(jnp.diag(d)), la.slogdet(jnp.triu(m)), la.inv(jnp.tril(m) + 30 * jnp.eye(N)) @ b),
        set(), D, M, B,
    ),
    "blocks": (lambda a, b: la.cholesky(sl.block_diag(a, b, a)), {8, 12}, SMALL, MIDDLE),
    "a batch of Newton steps": (jax.vmap(lambda x: la.solve(jax.jacrev(stencil)(x), x)), set(), U.T),
    "a transposed Kronecker product": (lambda a, b, y: la.solve(jnp.kron(a, b).T, y), {8, 12}, M[:8, :8], MIDDLE, B),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_only_the_parts_are_factored(name):
    function, sizes, *arguments = CASES[name]
    source, text = rewritten(function, *arguments)
    assert factored_sizes(source) and factored_sizes(text) == sizes
    assert_agree(source, text, arguments)


def test_products_with_jacobians_form_none():
    def function(x, p):
        step, observe = jax.jacfwd(ring)(x), jax.jacfwd(lambda x: x[::2])(x)
        return step @ p @ step.T, observe @ p

    source, text = rewritten(function, B, M)
    assert "dot_general" not in text and "iota" not in text
    assert_agree(source, text, (B, M))


def test_an_asymmetric_factor_takes_the_dense_way():
    source, text = rewritten(lambda a, b: la.cholesky(jnp.kron(a, b)), *[large := definite(random, 20)] * 2)
    assert factored_sizes(text) == {20, 400}
    askew = large + 0.01 * np.tri(20)
    assert_agree(source, text, (large, large), (-large, -large), (askew, askew))


def test_without_nnan_a_failed_factorisation_still_shows():
    source, text = rewritten(
        lambda u, s, y: density((u @ u.T).at[jnp.diag_indices(N)].add(s), y), U, 0.5, B, allow="reassoc"
    )
    assert factored_sizes(text) == {6, N}
    assert_agree(source, text, (U, 0.5, B), (U, -0.5, B), (U, np.inf, B))


def test_without_nnan_a_nan_beside_the_bands_still_shows():
    def function(d, m, b):
        return la.solve((4 * jnp.eye(N) + jnp.eye(N, k=1) + jnp.eye(N, k=-1)) * m, b), la.slogdet(jnp.diag(d) / m)[1]

    program = compiled(rewritten(function, D, M, B, allow="reassoc")[1])
    assert all(np.isfinite(each).all() for each in program(D, M, B))
    assert np.isnan(program(D, np.where(np.eye(N, k=50), np.nan, M), B)[0]).all()
    assert np.isnan(program(D, np.where(np.eye(N, k=50), 0, M), B)[1])


def chord(x, stale=False):
    """Newton's method, which factors anew every third step."""

    def step(i, carried):
        x, old = carried
        lu, pivots = jax.lax.cond(i % 3 == 0, lambda: sl.lu_factor(jax.jacfwd(stencil)(x)), lambda: old)
        state = lu, old[1] if stale else pivots
        return x - sl.lu_solve(state, stencil(x) - 1) + 0.1 * sl.lu_solve(state, x, trans=1), state

    return jax.lax.fori_loop(0, 5, step, (x, (jnp.zeros((len(x), len(x))), jnp.zeros(len(x), "i4"))))[0]


def test_a_loop_carries_bands_in_place_of_factors():
    source, text = rewritten(chord, B[:24], allow="reassoc")
    assert calls(text) == {"gtsv": 2} and "24x24" not in text
    assert_agree(source, text, [B[:24]], [np.where(np.arange(24) == 5, np.inf, B[:24])])


def test_factors_with_the_pivots_of_others_stay():
    assert "gtsv" not in calls(rewritten(lambda x: chord(x, stale=True), B[:24])[1])


def test_factors_that_a_loop_only_hands_on_are_read_through():
    def function(x):
        def step(_, carried):
            x, factors = carried
            return x - sl.lu_solve(factors, stencil(x) - 1), factors

        return jax.lax.fori_loop(0, 5, step, (x, sl.lu_factor(jax.jacfwd(stencil)(x))))[0]

    assert calls(rewritten(function, B[:24])[1]) == {"gtsv": 1}


def test_the_bands_of_a_deep_stencil_stay_short():
    given = drawn(random, 256), drawn(random, 256, 256)
    source, text = rewritten(lambda x, p: jax.jacfwd(lambda x: ring(ring(ring(x))))(x) @ p, *given)
    assert "dot_general" not in text and text.count("\n") < 3 * source.count("\n")
    assert_agree(source, text, given)


def test_woodbury_finds_a_zero_on_the_diagonal_however_the_columns_are_scaled():
    source, text = rewritten(lambda d, u, v, b: la.solve(jnp.diag(d) + u @ v.T, b), D, U, U, B)
    scales, d, u, v = np.array([1e12, 1, 1e-12]), D.copy(), U.copy(), M[:, :3].copy()
    d[4], u[4, 0], v[4, 2] = 1e-20, 0, 0
    assert factored_sizes(text) == {6}
    assert_agree(source, text, (d, u * scales, v / scales, B), (D, u * [1, 0, 1], v, B))
