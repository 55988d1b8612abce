"""Products in loops are grouped by how often each part runs, and sums are taken apart where XLA gains by it."""

import numpy as np
import pytest

import congrue
from congrue.engine.passes.repetition import ASSUMED_TRIPS

jax = pytest.importorskip("jax", reason="the jax extra is not installed")

import jax.numpy as jnp  # noqa: E402
from jax import lax  # noqa: E402

import stablehlo_oracles as oracles  # noqa: E402


def optimized(function, *shapes, dtype="i4", **options):
    """The result, once XLA has given the same for it as for its source. Whole numbers make that exact."""
    random = np.random.default_rng(0)
    given = [jnp.asarray(random.integers(0, 3, shape).astype(dtype)) for shape in shapes]
    result = congrue.optimize(oracles.run_passes(jax.jit(function).lower(*given).as_text(), ""), **options)
    before, after = (oracles.compile_with_xla(text).execute(given) for text in (result.source, result.text))
    assert all(map(np.array_equal, before, after))
    return result


def descent(trips, gradient):
    return lambda x, y, w: lax.fori_loop(0, trips, lambda _, w: w - gradient(x, y, w), w)


GRAM, STEP = 2 * 200 * 20 * 20, 2 * 2 * 200 * 20  # FLOPs of `x.T @ x`, and of `x.T @ (x @ w)`


@pytest.mark.parametrize("gradient", [lambda x, y, w: x.T @ x @ w - y @ x, lambda x, y, w: x.T @ (x @ w - y)])
@pytest.mark.parametrize(("trips", "flops"), [(2, 2 * STEP), (500, GRAM + 500 * 2 * 20 * 20)])
def test_the_gram_matrix_is_formed_only_for_many_trips(gradient, trips, flops):
    result = optimized(descent(trips, gradient), (200, 20), (200,), (20,))
    assert flops <= result.after.work.flops < 1.35 * flops


@pytest.mark.parametrize("has_intercept", [False, True])
def test_the_normal_equations_do_not_square_the_error_of_f32(has_intercept):
    random = np.random.default_rng(0)
    x = (random.standard_normal((400, 4)) + 10).astype("f4")
    x[:, 3] = 1 if has_intercept else x[:, 3]
    y, exact = x @ np.float32([1, -2, 3, 4]), x.astype("f8")
    inverse = np.linalg.inv(exact.T @ exact).astype("f4")

    def refine(x, y, inverse):
        x = jnp.concatenate([x[:, :3], jnp.ones((400, 1), "f4")], 1) if has_intercept else x
        return lax.fori_loop(0, 99, lambda _, w: w - inverse @ (x.T @ (x @ w - y)), jnp.zeros(4, "f4"))

    result = congrue.optimize(oracles.run_passes(jax.jit(refine).lower(x, y, inverse).as_text(), ""), fast_math=True)
    (found,) = oracles.compile_with_xla(result.text).execute([jnp.asarray(each) for each in (x, y, inverse)])
    assert result.after.work.flops < result.before.work.flops / 3
    assert abs(found - np.linalg.lstsq(exact, y.astype("f8"))[0]).max() < 1e-5


def test_a_linalg_chain_which_cannot_leave_its_loop_takes_its_best_order():
    matrix, column = "tensor<32x32xi32>", "tensor<32x1xi32>"
    text = f"""func.func @f(%a: {matrix}, %b: {matrix}, %v: {column}) -> {column} {{
      %zeros = arith.constant dense<0> : {matrix}
      %none = arith.constant dense<0> : {column}
      %r = affine.for %i = 0 to 1000 iter_args(%s = %v) -> {column} {{
        %p = linalg.matmul ins(%a, %b : {matrix}, {matrix}) outs(%zeros : {matrix}) -> {matrix}
        %q = linalg.matmul ins(%p, %s : {matrix}, {column}) outs(%none : {column}) -> {column}
        affine.yield %q : {column}
      }}
      return %r : {column}
    }}"""
    assert congrue.optimize(text).after.work.flops <= 1000 * 4 * 32 * 32


def test_a_loss_that_is_only_read_at_the_end_does_not_keep_the_residual_in_the_loop():
    def run(x, y, w):
        def step(_, state):
            w = state[0] - state[1]
            residual = x @ w - y
            return w, residual @ x, (residual * residual).sum()

        return lax.fori_loop(0, 20, step, (w, w, 0))

    result = optimized(run, (400, 30), (400,), (30,), allow="reassoc")
    assert result.report.fired["last_value"] and result.after.work.flops < 0.9 * result.before.work.flops


def test_a_scalar_that_changes_stays_out_of_an_invariant_product():
    result = optimized(
        lambda a, b, s: lax.fori_loop(0, 50, lambda i, s: s ^ ((i * a) @ b), s), (40, 9), (9, 40), (40, 40)
    )
    assert result.after.work.flops < 3 * 50 * 40 * 40


def test_a_branch_keeps_its_invariant_factors_and_so_their_best_order():
    def step(a, b, i, v):
        return lax.cond(i % 7 == 0, lambda: a @ b @ v, lambda: v)

    result = optimized(lambda a, b, v: lax.fori_loop(0, 99, lambda *s: step(a, b, *s), v), (30, 30), (30, 30), (30,))
    assert result.after.work.flops < 99 * 5 * 30 * 30


@pytest.mark.parametrize(("bound", "trips"), [(1000, ASSUMED_TRIPS), (5, 5)])
def test_an_unknown_count_is_guessed_within_the_loops_bound(bound, trips):
    def run(a, v):
        return lax.while_loop(lambda s: (s[0] < bound) & (s[1][0] == 1), lambda s: (s[0] + 1, a @ s[1]), (0, v))[1]

    assert optimized(run, (100, 100), (100,)).after.work.flops // (2 * 100 * 100) == trips


@pytest.mark.parametrize(("rows", "length", "is_written_out"), [(4096, 3, True), (4096, 64, False), (16, 3, False)])
def test_only_many_short_sums_are_written_out(rows, length, is_written_out):
    result = optimized(lambda x, y: ((x * y).sum(1), x.max(1)), (rows, length), (rows, length), dtype="f4")
    assert ("reduce" not in result.text and "dot_general" not in result.text) == is_written_out


def test_a_written_out_sum_of_negative_zeros_is_positive_under_xla():
    result = optimized(lambda x: (-x).sum(1), (4096, 2), dtype="f4")
    (sums,) = oracles.compile_with_xla(result.text).execute([jnp.zeros((4096, 2), "f4")])
    assert "reduce" not in result.text and not np.signbit(sums).any()


@pytest.mark.parametrize(("precision", "stays"), [("default", True), ("highest", False)])
def test_a_precise_product_with_a_vector_becomes_a_reduction(precision, stays):
    result = optimized(lambda a, v: jnp.dot(v, a, precision=precision), (200, 100), (200,), dtype="f4")
    assert ("reduce" not in result.text) == stays


def test_a_layer_on_gathered_rows_is_applied_before_the_gather():
    def layer(nodes, edges, ends, weights):
        return jnp.concatenate([edges, nodes[ends], nodes[ends + 1]], 1) @ weights

    result = optimized(layer, (10, 16), (500, 16), (500,), (48, 16))
    assert result.after.work.flops < 0.45 * result.before.work.flops
