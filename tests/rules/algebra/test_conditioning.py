"""On ill-scaled data, a program with every permission is about as accurate as the program as written."""

import numpy as np
import pytest

import congrue

jax = pytest.importorskip("jax", reason="the jax extra is not installed")

import jax.numpy as jnp  # noqa: E402

import stablehlo_oracles as oracles  # noqa: E402

normal = np.random.default_rng(0).standard_normal
N = 160
# The products of these two cancel to a ten-thousandth of their size.
COLUMN, ROW = normal(N), normal(N)
TALL, WIDE = np.stack([COLUMN, COLUMN + 1e-4 * normal(N)], 1), np.stack([ROW, -ROW])
# Data far from the origin, and the same as a product.
FAR, OTHER = normal((N, 4)) + 5000, normal((N, 4)) + 5000
SCORES, LOADINGS = np.stack([np.ones(N), normal(N)], 1), np.stack([np.full(N, 5000.0), normal(N)])
NUDGED = LOADINGS + normal(LOADINGS.shape)
WEIGHTS = np.random.default_rng(1).standard_normal((4, N))


def centring(x):
    return jnp.eye(len(x), dtype=x.dtype) - jnp.full((len(x), len(x)), 1 / len(x), x.dtype)


def centred(x):
    return x - x.mean(0)


def weighted_gaps(t, u, v):
    gaps = u @ v - u[::-1] @ v
    return (((u[:, 1:] ** 2 * gaps) @ t) * (gaps @ t)).sum()


def spread_about(origin):
    return jax.grad(lambda s, x: ((x @ s - origin(x @ s)) ** 2).sum())


def forces(x):
    gaps = x[:, None] - x
    return (gaps * ((gaps**2).sum(-1, keepdims=True) + 1e-6) ** -1.5).sum(1)


def peaked(x):
    return x / jnp.abs(x).max()


def segments(x):
    return jax.nn.one_hot((x[:, 0] > 1).astype(int), 32, dtype=x.dtype).T @ x


CASES = {
    "norm": (lambda a, b: jnp.linalg.norm(a @ b), TALL, WIDE),
    "norms of rows": (lambda a, b: jnp.linalg.norm(a @ b, axis=1), TALL, WIDE + 1e-4 * normal(WIDE.shape)),
    "flattened": (lambda a, b: jnp.vdot(a @ b, a @ b), TALL, WIDE),
    "mirrored": (lambda a, b: ((a @ b) * (b.T @ a.T).T).sum(), TALL, WIDE),
    "scaled inside": (lambda a, b: (((3 * a) @ b) * (a @ b)).mean(), TALL, WIDE),
    "weighted inside": (lambda a, b, w: (((w[:, None] * a) @ b) * (a @ b)).sum(), TALL, WIDE, ROW**2),
    "trace of a Gram matrix": (lambda a, b: jnp.trace((a @ b).T @ (a @ b)), TALL, WIDE),
    "sliced": (lambda a, b: jnp.square((a @ b)[1:]).sum(), TALL, WIDE),
    "as a reduction": (lambda a, b: jnp.linalg.norm((a[:, :, None] * b).sum(1)), TALL, WIDE),
    "sliced mirror": (lambda a, b: ((b.T @ a.T).T[1:] * (a @ b)[1:]).sum(), TALL, WIDE),
    "scaled and sliced": (lambda a, b, w: ((a @ b * w)[1:] * (a @ b)[1:]).sum(), TALL, WIDE, ROW**2),
    "reversed twice": (lambda a, b: ((b.T @ a.T).T[::-1][::-1][1:] * (b.T @ a.T).T[1:]).sum(), TALL, WIDE),
    "hidden difference": (jax.grad(weighted_gaps), ROW**2, SCORES, LOADINGS),
    "covariance by a matrix": (lambda x: (x.T @ centring(x)) @ (centring(x) @ x), FAR),
    "cross-covariance": (lambda x, y: (centring(x) @ x).T @ (centring(y) @ y), FAR, OTHER),
    "covariance of a product": (lambda u, v: jnp.cov((u @ v).T) @ v[1], SCORES, LOADINGS),
    "two differences": (lambda u, v, w: (centred(u @ v) * centred(u @ w)).sum(), SCORES, LOADINGS, NUDGED),
    "two shifts": (lambda u, v, w, m: ((u @ v + m) * (u @ w + m)).sum(), SCORES, LOADINGS, NUDGED, -LOADINGS[0]),
    "gradient of a variance": (jax.grad(lambda s, x: ((centring(x) @ x @ s) ** 2).sum()), normal(4), FAR),
    "centred twice": (jax.grad(lambda s, x, b: (x @ s + b).var(0).sum()), WEIGHTS, FAR, ROW),
    "Hessian of a variance": (lambda x: jax.hessian(lambda s: (x @ s).var())(x[0]), FAR),
    "weighted mean": (spread_about(lambda y: jnp.average(y, 0, ROW.astype(y.dtype) ** 2)), WEIGHTS, FAR),
    "mean by a matrix": (spread_about(lambda y: jnp.ones((N, N), y.dtype) @ y / N), WEIGHTS, FAR),
    "about the first row": (spread_about(lambda y: y[0]), WEIGHTS, FAR),
    "projected pairs": (jax.grad(lambda s, x, y: (((x @ s)[:, None] - y @ s) ** 2).sum()), WEIGHTS[:, :4], FAR, OTHER),
    "mean of log-probabilities": (lambda u, v: jax.nn.log_softmax(u @ v).mean(), SCORES, LOADINGS),
    "forces": (forces, normal((N, 3))),
    "kernel gradient": (jax.grad(lambda x, y: jnp.exp(-((x[:, None] - y) ** 2).sum(-1)).sum()), FAR, OTHER),
    "scaled by its peak": (lambda x, y: peaked(x) @ peaked(y), ROW * 1e25, COLUMN * 1e25),
    "change of units": (lambda x, y: (x * 1e-25) @ (y * 1e-25), ROW * 1e25, COLUMN * 1e25),
    "f16 attention": (lambda q, k, v: (q @ k.T / 4096) @ v, *[abs(normal((512, 4))) * each for each in (1, 20, 20)]),
    "f16 segments": (segments, abs(normal((8192, 4)))),
    "bf16 segments": (segments, abs(normal((2048, 4)))),
}
TYPES = {"f16": np.float16, "bf16": jnp.bfloat16}


def optimized(function, arguments):
    return congrue.optimize(jax.jit(function).lower(*arguments).as_text(), fast_math=True)


@pytest.mark.parametrize("name", CASES)
def test_is_as_accurate_as_written(name):
    function, *arguments = CASES[name]
    dtype = TYPES.get(name.split()[0], np.float32)
    arguments = [each.astype(dtype) for each in arguments]
    with jax.enable_x64():
        exact = np.asarray(jax.jit(function)(*[jnp.asarray(each, np.float64) for each in arguments]))
    result = optimized(function, arguments)
    before, after = (
        abs(np.float64(oracles.compile_with_xla(text).execute(jax.device_put(arguments))[0]) - exact).max()
        for text in (result.source, result.text)
    )
    assert after <= 10 * max(before, float(jnp.finfo(dtype).eps) * abs(exact).max()), result.text


@pytest.mark.parametrize("name", ["covariance by a matrix", "cross-covariance", "f16 attention", "bf16 segments"])
def test_the_safe_part_of_the_gain_is_taken(name):
    function, *arguments = CASES[name]
    result = optimized(function, [each.astype(TYPES.get(name.split()[0], np.float32)) for each in arguments])
    assert result.before.work.flops > 4 * result.after.work.flops


def test_a_square_of_integers_is_regrouped():
    result = optimized(lambda a, b: ((a @ b) ** 2).sum(), [TALL.astype("i4"), WIDE.astype("i4")])
    assert result.before.work.flops > 10 * result.after.work.flops
