"""The laws on programs as JAX spells them: what each saves, under which permissions, and that XLA agrees."""

import numpy as np
import pytest

import congrue

jax = pytest.importorskip("jax", reason="the jax extra is not installed")

import jax.numpy as jnp  # noqa: E402

import stablehlo_oracles as oracles  # noqa: E402

N = 64
M, V, ROWS = (N, N), (N,), "rows"
FINITE, ALL = "nnan,ninf", "reassoc,nnan,ninf"


def layers(x, w):
    for _ in range(20):
        x = x + jnp.clip(x @ w, -1, 1)
    return x


def used_thrice(a, b, u):
    product = a @ b
    return product @ u, u @ product, jnp.diag(product)


def joseph(k, h, p):
    shrink = jnp.eye(N) - k @ h
    return shrink @ p @ shrink.T


# The permissions that it needs, how many times fewer FLOPs it then takes at least, the function, and its arguments.
CASES = {
    "row": ("", 60, lambda a, b: jnp.abs(a @ b)[-1], M, M),
    "two rows": ("", 30, lambda a, b: (a @ b)[0] - (a @ b)[5], M, M),
    "row of layers": ("", 60, lambda x, w: layers(x, w)[3], M, M),
    "gathered rows of layers": ("", 15, lambda x, w, i: layers(x, w)[i], M, M, ROWS),
    "layers of copies": ("", 30, lambda x, w: layers(jnp.broadcast_to(x, M), w), V, M),
    "dynamic row": ("", 60, lambda a, b, i: (a @ b)[i[0]], M, M, ROWS),
    "pairs": ("", 500, lambda a, i: (a @ a.T)[i, i[::-1]], M, ROWS),
    "batched diagonals": ("", 60, lambda a, b: jnp.diagonal(a @ b, 0, 1, 2), (2, *M), (2, *M)),
    "upper diagonal": ("", 60, lambda a, b: jnp.diagonal(a @ b, 1), M, M),
    "einsum diagonal": ("", 55, lambda a, b: jnp.einsum("ii->i", a @ b), M, M),
    "trace": ("", 55, lambda a, b: jnp.trace(a @ b, -2), M, M),
    "argmax": ("", 60, lambda a, b: jnp.argmax(a @ b, 1)[-1], M, M),
    "running sums": ("", 50, lambda a, b: jnp.cumsum(a @ b, 1)[2], M, M),
    "tile": ("", 15, lambda x, w: jnp.tile(x, (16, 1)) @ w, (4, N), M),
    "vector": ("reassoc", 30, lambda a, b, v: (a @ b).T @ v, M, M, V),
    "mean": ("reassoc", 40, lambda x, w, b: (x @ w + b).mean(1), (2, *M), M, V),
    "sum of most": ("reassoc", 30, lambda a, b: (a @ b)[1:].sum(0), M, M),
    "low rank": ("reassoc", 2, lambda x, w, a, b: x @ (w + 2 * a @ b), (2, N), M, (N, 4), (4, N)),
    "factor": ("reassoc", 2.8, lambda a, x, y, z: a @ x - a @ y + (z.T @ a.T).T, M, M, M, M),
    "kronecker": ("reassoc", 10, lambda a, b, v: jnp.kron(a, b) @ v, (16, 16), (16, 16), (256,)),
    "norm of an outer product": ("reassoc", 10, lambda u, v: (jnp.outer(u, v) ** 2).sum(), V, V),
    "power": ("reassoc", 10, lambda a, v: jnp.linalg.matrix_power(a, 4) @ v, (32, 32), (32,)),
    "shared": ("reassoc", 10, used_thrice, M, M, V),
    "gradient of a sum": ("reassoc", 60, jax.grad(lambda a, b: (a @ b).sum()), M, M),
    "diagonal": (FINITE, 50, lambda v, a: jnp.diag(v) @ a, V, M),
    "one-hot": (FINITE, 30, lambda i, table: jax.nn.one_hot(i, N) @ table, ROWS, M),
    "segments": (FINITE, 30, lambda i, rows: jax.nn.one_hot(i, N).T @ rows, ROWS, (4, N)),
    "gradient through layers": (FINITE, 30, jax.grad(lambda w, x: jax.nn.relu(jax.nn.relu(x @ w) @ w)[-1].sum()), M, M),
    "joseph": (ALL, 5, joseph, (N, 2), (2, N), M),
    "gradient of a row": (ALL, 15, jax.grad(lambda w, x: ((x @ w) ** 2)[-1].sum()), M, M),
    "gradient of rows": (ALL, 8, jax.grad(lambda w, x, i: ((x @ w) ** 2)[i].sum()), M, M, ROWS),
}


def lowered(function, *shapes):
    """Small whole numbers keep the arithmetic exact. One row is out of range, one is negative, two are alike."""
    random = np.random.default_rng(0)
    arguments = [
        np.array([N + 3, -2, 7, 7], "i4") if shape == ROWS else random.integers(-2, 3, shape).astype("f4")
        for shape in shapes
    ]
    return jax.jit(function, keep_unused=True).lower(*arguments).as_text(), jax.device_put(arguments)


@pytest.mark.parametrize("name", CASES)
def test_saves_and_agrees(name):
    allow, gain, function, *shapes = CASES[name]
    text, arguments = lowered(function, *shapes)
    result = congrue.optimize(text, allow=allow)
    assert result.before.work.flops >= gain * result.after.work.flops, result.text
    before, after = (oracles.compile_with_xla(each).execute(arguments) for each in (text, result.text))
    for old, new in zip(before, after, strict=True):
        np.testing.assert_array_equal(old, new)


@pytest.mark.parametrize("name", ["vector", "mean", "factor", "diagonal", "one-hot", "gradient of a row"])
def test_waits_for_its_permission(name):
    allow, _, function, *shapes = CASES[name]
    result = congrue.optimize(lowered(function, *shapes)[0], allow="reassoc" if "nnan" in allow else FINITE)
    assert result.before.work.flops < 2.2 * result.after.work.flops


def test_a_product_that_is_needed_whole_is_computed_once():
    result = congrue.optimize(lowered(lambda a, b: (c := a @ b, c[0], jnp.diag(c), c.sum()), M, M)[0], fast_math=True)
    assert result.text.count("dot_general") == 1


def test_a_fused_product_is_not_split():
    text, _ = lowered(lambda x, w: [jnp.tanh(each) for each in jnp.split(x @ w + 1, 4, 1)], (256, 8), (8, N))
    assert congrue.optimize(text).text.count("dot_general") == 1


def test_a_scalar_goes_to_the_smallest_operand():
    result = congrue.optimize(lowered(lambda s, a, b: s * (a @ b), (), (N, 4), (4, 2 * N))[0], allow="reassoc")
    assert result.after.work.flops == 2 * N * 4 * 2 * N + N * 4


def test_a_squared_distance_is_not_expanded():
    def distances(x, y, w):
        return (((x @ w)[:, None] - y[None]) ** 2).sum(-1)

    result = congrue.optimize(lowered(distances, M, M, M)[0], fast_math=True)
    assert "stablehlo.subtract" in result.text and f"tensor<{N}x{N}x{N}xf32>" in result.text


def test_a_regrouped_product_keeps_the_highest_precision():
    text, _ = lowered(lambda a, b, v: jnp.dot(a, b, precision="highest") @ v, M, M, V)
    assert congrue.optimize(text, allow="reassoc").text.count("[HIGHEST, HIGHEST]") == 2


def test_suggest_lists_a_smaller_set_that_gives_most():
    found = congrue.optimize(
        lowered(lambda v, a, b, u: (jnp.diag(v) @ a, a @ b @ u), V, M, (N, 16), (16,))[0]
    ).suggest()
    assert {("nnan", "ninf"), ("reassoc",)} < {each.allow for each in found}
    assert found[0].allow == ("reassoc", "nnan", "ninf")
    assert str(found[0]).endswith(" times fewer FLOPs with --allow reassoc,nnan,ninf")


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i, w: jnp.where(jnp.eye(N, k=1, dtype=bool), x, 0) @ w,
        lambda x, i, w: jnp.where(i[:, None] == jnp.arange(N), x[:4], 0) @ w,
        lambda x, i, w: jnp.where(jnp.eye(N, dtype=bool), x, 0) @ jnp.diag(w[0]) @ w,
        lambda x, i, w: jnp.zeros(M).at[i].add(x[:4].at[1:].set(1), mode="drop").T @ w,
    ],
)
def test_what_a_mask_hides_may_be_infinite(function):
    text, (_, rows, w) = lowered(function, M, ROWS, M)
    result = congrue.optimize(text, allow=ALL)
    assert result.before.work.flops > 8 * result.after.work.flops
    shown = jax.grad(lambda x: function(x, rows, jnp.ones(M)).sum())(jnp.ones(M)) != 0
    x = jnp.where(shown, 1, jnp.full(M, np.inf, "f4"))
    (made,) = oracles.compile_with_xla(result.text).execute([x, rows, w])
    assert np.isfinite(made).all()
    np.testing.assert_array_equal(made, function(x, rows, w))


def test_a_constant_diagonal_scales_rows():
    """Written out, because some versions of JAX pass a constant as an argument."""
    square = "tensor<8x8xi32>"
    text = f"""func.func @f(%a: {square}) -> {square} {{
      %d = stablehlo.constant dense<{np.diag(np.arange(8)).tolist()}> : {square}
      %r = stablehlo.dot_general %d, %a, contracting_dims = [1] x [0] : ({square}, {square}) -> {square}
      return %r : {square}
    }}"""
    assert congrue.optimize(text, check=True).after.work.flops == 64
