"""Siblings, sums of slices, updates and counting indices as JAX emits them: what is left, and XLA's results for it."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import congrue
import stablehlo_oracles as oracles

X, W = (4, 6), (6, 3)


def filled_by_rows(x, y):
    for row in range(4):
        x = lax.dynamic_update_slice(x, y[None, 3 - row] * y[None, 0], (row, 0))
    return x


def framed(x, y):
    return jnp.concatenate([x[:1], jnp.concatenate([x[1:3, :2], y[:2, :2], x[1:3, 4:]], 1), x[3:]])


def banded(x, y):
    rows = lax.broadcasted_iota(jnp.int32, x.shape, 0)
    return jnp.where((rows >= 1) & (rows < 3), x, y)


def differences(x):
    return 2 * x[:, :-2] - 3 * x[:, 1:-1] + 5 * x[:, 2:]


def running_sum(x):
    return lax.reduce_window(x, 0.0, lax.add, (4, 1), (1, 1), ((3, 0), (0, 0)))


def moving_maximum(x):
    return jnp.maximum(jnp.maximum(x[:, 1:4], x[:, 2:5]), x[:, 3:])


def rows_apart(x, w):
    return [jnp.tanh(x[row] @ w) for row in range(4)]


# The function, the shapes of its arguments, the cost, and the ops that are left.
PROGRAMS = {
    "stacked rows": (lambda x, w: jnp.stack([jnp.sin(row @ w) for row in x]), [X, W], "flops", "dot_general sine"),
    "rows backwards": (lambda x: jnp.stack([x[3], x[2], x[1], x[0]]), [X], "flops", "reverse"),
    "gather in steps": (lambda x: x[1 + 2 * jnp.arange(3)], [W], "flops", "slice"),
    "scatter in steps": (lambda x: jnp.zeros((8, 6)).at[2 * jnp.arange(4)].set(x), [X], "flops", "pad"),
    "every row written": (filled_by_rows, [X, X], "flops", "reverse slice broadcast_in_dim multiply"),
    "last of a running sum": (lambda x: running_sum(x)[3], [X], "flops", "reduce add"),
    "stencil stays": (differences, [X], "flops", "slice multiply slice multiply subtract slice multiply add"),
    "stencil": (differences, [X], "ops", "reshape convolution reshape"),
    "moving maximum": (moving_maximum, [X], "ops", "reduce_window maximum"),
    "sum of rows": (lambda x: x[2] + x[0] + x[3] + x[1], [X], "ops", "reduce add"),
    "rows apart": (rows_apart, [X, W], "ops", "dot_general tanh reshape slice slice slice slice"),
    "frame": (framed, [X, X], "ops", "slice dynamic_update_slice"),
    "band": (banded, [X, X], "ops", "select"),
    "fifth power": (lambda x: x * x * x * x * x, [X], "ops", "power"),
}  # fmt: skip


def lowered(function, shapes):
    text = jax.jit(function).lower(*[jax.ShapeDtypeStruct(shape, "float32") for shape in shapes]).as_text()
    return oracles.run_passes(text, "")


def ops_in(text):
    return sorted(name for name in re.findall(r'= "stablehlo\.(\w+)"', text) if name != "constant")


@pytest.mark.parametrize(("function", "shapes", "cost", "left"), PROGRAMS.values(), ids=PROGRAMS)
def test_what_is_left_gives_the_same_under_xla(function, shapes, cost, left):
    source = lowered(function, shapes)
    text = congrue.optimize(source, cost=cost, fast_math=True).text
    assert ops_in(text) == sorted(left.split())
    arguments = oracles.on_device(oracles.draw_arguments(source))
    before, after = (oracles.compile_with_xla(each).execute(arguments) for each in (source, text))
    for expected, found in zip(before, after, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def test_a_sum_of_slices_needs_reassoc():
    text = congrue.optimize(lowered(lambda x: x[2] + x[0] + x[3] + x[1], [X]), cost="ops").text
    assert "reduce" not in ops_in(text)


def compensated(s, y):
    total = s + y
    return total, (total - s) - y


def compensated_rows(x):
    s, y = x[0], x[1]
    total = s + y
    return total, (total - s) - y


def split(x):
    high = x.astype(jnp.bfloat16)
    return high, x - high.astype(jnp.float32)


@pytest.mark.parametrize(("function", "shapes"), [(compensated, [X, X]), (compensated_rows, [X]), (split, [X])])
@pytest.mark.parametrize("cost", ["flops", "ops"])
def test_a_measured_rounding_stays(function, shapes, cost):
    source = lowered(function, shapes)
    text = congrue.optimize(source, cost=cost, fast_math=True).text
    assert ops_in(text).count("subtract") == ops_in(source).count("subtract")


@pytest.mark.parametrize("cost", ["flops", "ops"])
def test_a_measured_rounding_stays_when_it_is_batched(cost):
    def stacked(s, y):
        return [jnp.stack(each) for each in zip(*map(compensated, s, y))]

    text = congrue.optimize(lowered(stacked, [X, X]), cost=cost, fast_math=True).text
    assert ops_in(text) == ["add", "subtract", "subtract"]
