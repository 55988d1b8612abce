"""The laws of solves on what JAX lowers: where they fire, where they must not, and what they do to accuracy."""

import numpy as np
import pytest

import congrue
from support.matrices import calls, compiled, definite, drawn, jax, lowered

jnp, jsl = jax.numpy, jax.scipy.linalg
inv, solve, cholesky = jnp.linalg.inv, jnp.linalg.solve, jnp.linalg.cholesky

SIZE = 32
RANDOM = np.random.default_rng(0)
A, B, S, V = drawn(RANDOM, SIZE, SIZE), drawn(RANDOM, SIZE, SIZE), definite(RANDOM, SIZE), drawn(RANDOM, SIZE)


def rewritten(function, *arguments, platform="cpu", allow=None):
    source = lowered(function, *arguments, platform=platform)
    granted = {"fast_math": True} if allow is None else {"allow": allow}
    return source, congrue.optimize(source, generic=True, time_limit=100, **granted)


def likelihood(s, v):
    root, lower = jsl.cho_factor(s)
    return -v @ jsl.cho_solve((root, lower), v) / 2 - jnp.log(jnp.diag(root)).sum()


def test_only_the_factorisations_stay_cubic():
    def function(a, b, v):
        return (
            v @ inv(a) @ b @ inv(a.T) @ v,
            solve(b, a).T @ v,
            inv(b)[3],
            inv(b).sum(1),
            a @ solve(a, b),
            jnp.linalg.det(a.T),
        )

    source, result = rewritten(function, A, B, V)
    assert calls(result.text)["getrf"] == 2 and result.after.work.flops < 2.1 * SIZE**3
    expected = [V @ np.linalg.inv(A) @ B @ np.linalg.inv(A.T) @ V, np.linalg.solve(B, A).T @ V, np.linalg.inv(B)[3]]
    expected += [np.linalg.inv(B).sum(1), B, np.linalg.det(A)]
    for found, wanted in zip(compiled(result.text)(A, B, V), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-9)
    assert calls(congrue.optimize(source, generic=True).text)["getrf"] == 3


@pytest.mark.parametrize("function", [likelihood, lambda s, v: jax.scipy.stats.multivariate_normal.logpdf(v, 0 * v, s)])
def test_the_gradient_of_a_factorisation_takes_its_closed_form(function):
    _, result = rewritten(jax.grad(function), S, V)
    assert result.after.work.flops < 0.6 * result.before.work.flops
    (found,), solved = compiled(result.text)(S, V), np.linalg.solve(S, V)
    np.testing.assert_allclose(found + found.T, np.outer(solved, solved) - np.linalg.inv(S), atol=1e-12)


def test_a_residual_is_still_computed():
    def refined(a, v):
        x = solve(a, v)
        return x + solve(a, v - a @ x)

    _, result = rewritten(refined, A, V)
    assert calls(result.text)["trsm"] == 4 and "dot_general" in result.text
    assert "getrf" in calls(rewritten(lambda a, v: a @ inv(a) @ v - v, A, V)[1].text)


def test_look_alikes_of_the_laws_keep_their_values():
    def function(a, b, cube):
        # The matrices are not symmetric, but the batch is in its first two axes.
        columns = solve(cube + cube.swapaxes(0, 1), jnp.broadcast_to(b[:, :1], (6, 6, 1)))[..., 0]
        return (jnp.einsum("ij,ji", b, solve(b, a)), cholesky(columns / 1000 + jnp.eye(6)))

    given = A[:6, :6], B[:6, :6], drawn(np.random.default_rng(1), 6, 6, 6)
    source, result = rewritten(function, *given)
    for found, wanted in zip(compiled(result.text)(*given), compiled(source)(*given), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-9, equal_nan=False)


def test_a_test_for_nan_still_sees_a_failed_factorisation():
    def function(s, b):
        s = (s + s.T) / 2
        return jnp.isnan(s @ jsl.cho_solve((cholesky(s), True), b)).any()

    run = compiled(rewritten(function, S, B)[1].text)
    assert run(-S, B)[0] and not run(S, B)[0]


def test_cholesky_gives_way_to_lu_where_it_fails():
    def ridge(x, shift):
        gram = x.T @ x + jnp.diag(shift)
        return solve(gram, x[0]), *jnp.linalg.slogdet(gram)

    x, ones = drawn(RANDOM, 192, 192), np.ones(192)
    _, result = rewritten(ridge, x, ones, allow="reassoc")
    assert calls(result.text) == {"potrf": 1, "getrf": 1, "trsm": 2}
    run = compiled(result.text)
    for shift in (ones, -50 * ones, np.r_[np.inf, ones[1:]]):
        gram = x.T @ x + np.diag(shift)
        for found, wanted in zip(run(x, shift), (np.linalg.solve(gram, x[0]), *np.linalg.slogdet(gram)), strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-7, atol=1e-10)
    assert "potrf" not in calls(rewritten(ridge, x, ones, platform="cuda")[1].text)


def test_the_checker_allows_the_rounding_of_a_solve_and_no_more():
    def text(function):
        return lowered(function, A[:3, :3], V[:3], platform="tpu")

    source = text(lambda a, v: inv(a) @ v)
    assert congrue.check(source, text(solve), allow="reassoc", effort=0.005)
    assert congrue.check(
        source, text(lambda a, v: solve(a, v) * (1 + 1e-9)), allow="reassoc", effort=0.005
    ).counterexample


def test_the_checker_draws_matrices_that_have_a_factor():
    source, target = (lowered(lambda s, by=by: by * cholesky(s), S[:12, :12], platform="tpu") for by in (2, 3))
    assert congrue.check(source, target, effort=0.005).counterexample


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="the reference needs extended precision")
def test_a_solve_through_the_factors_of_the_transpose_loses_at_most_a_digit():
    import conditioning

    (case,) = [each for each in conditioning.CASES if each.rule == "solve_with_transpose"]
    found = conditioning.losses(case, "f8", conditioning.CONDITIONS["f8"][-1:], 3)
    assert [each for each in found if not each.digits <= 1] == []


def test_a_matrix_far_below_its_jitter_keeps_its_digits():
    def taken(s, b):
        gain = jsl.cho_solve((cholesky((s + s.T) / 2 + 1e-9 * jnp.eye(SIZE), symmetrize_input=False), True), b)
        return (made := gain.T @ s @ gain) + made.T

    _, result = rewritten(taken, S, B)
    assert result.report.fired["cancel_solve_in_symmetric_part"]
    run = compiled(result.text)
    for scales in (np.ones(SIZE), np.full(SIZE, 1e-9), np.resize([1, 1e-9], SIZE)):
        s = (S + np.tri(SIZE) / 100) * np.outer(scales, scales)
        gain = np.linalg.solve((s + s.T) / 2 + 1e-9 * np.eye(SIZE), B)
        wanted = gain.T @ (s + s.T) @ gain
        np.testing.assert_allclose(run(s, B)[0], wanted, atol=1e-12 * abs(wanted).max())
    assert "stablehlo.if" not in rewritten(taken, S, B, platform="cuda")[1].text


def test_normal_equations_bring_f64_only_to_the_cpu():
    def descend(x, y, w):
        return jax.lax.fori_loop(0, 1000, lambda _, w: w - x.T @ (x @ w - y) / 1000, w)

    random = np.random.default_rng(0)
    x, y, w = (drawn(random, *shape, dtype="f4") for shape in ((1000, 20), (1000,), (20,)))
    function = congrue.jax.optimize(descend, fast_math=True)
    with jax.enable_x64(False):
        np.testing.assert_allclose(function(x, y, w), np.linalg.lstsq(x, y)[0], atol=1e-6)
        assert "f64" in function.result.text
        assert "f64" not in function.trace(x, y, w).lower(lowering_platforms=("tpu",)).as_text()
