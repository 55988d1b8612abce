"""Iterative methods under the decorator, beside `jax.jit`: loops in which some factors do not change."""

from collections.abc import Callable
from typing import Any

from harness import cpu_seconds_in_turns, print_table, use_one_xla_thread

use_one_xla_thread()

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402
from jax import lax  # noqa: E402

import congrue.jax  # noqa: E402


def repeated(trips: int, step: Callable[..., Any]) -> Callable[..., Any]:
    return lambda w, *given: lax.fori_loop(0, trips, lambda _, w: step(w, *given), w)


def until_small(w: Any, x: Any, y: Any) -> Any:
    def step(state: Any) -> Any:
        gradient = x.T @ (x @ state[0] - y)
        return state[0] - gradient / 2, gradient @ gradient

    return lax.while_loop(lambda state: state[1] > 1e-9, step, (w, 1.0))[0]


def with_last_loss(w: Any, x: Any, y: Any) -> Any:
    def step(_: Any, state: Any) -> Any:
        w = state[0] - state[1] / 2
        loss, gradient = jax.value_and_grad(lambda w: ((x @ w - y) ** 2).sum() / 2)(w)
        return w, gradient, loss

    return lax.fori_loop(0, 200, step, (w, w, 0.0))


def shrunk(w: Any) -> Any:
    return jnp.sign(w) * jnp.maximum(abs(w) - 1e-5, 0)


def gram_step(w: Any, x: Any) -> Any:
    return w - (x.T @ x @ w - x[0]) / 10


TALL, WIDE = [(100,), (2000, 100)], [(1500,), (200, 1500)]
PROGRAMS = {
    "descent on X.T @ X @ w, 2 trips": (repeated(2, gram_step), TALL),
    "the same, 20 trips": (repeated(20, gram_step), TALL),
    "the same, 4,000 trips": (repeated(4000, gram_step), TALL),
    "the same on a wide X, 200 trips": (repeated(200, gram_step), WIDE),
    "lasso": (repeated(200, lambda w, x, y: shrunk(w - x.T @ (x @ w - y) / 2)), [*TALL, (2000,)]),
    "weighted least squares": (
        repeated(200, lambda w, x, y, s: w - jax.grad(lambda w: (s * (x @ w - y) ** 2).sum())(w)),
        [*TALL, (2000,), (2000,)],
    ),
    "least squares, until converged": (until_small, [*TALL, (2000,)]),
    "least squares, with the last loss": (with_last_loss, [*TALL, (2000,)]),
    "two linear layers in a recurrence": (
        repeated(500, lambda h, a, b: jnp.tanh(b @ (a @ h))),
        [(128,), (1024, 128), (128, 1024)],
    ),
    "a low-rank recurrence": (repeated(500, lambda h, a, b: jnp.tanh(b @ (a @ h))), [(1024,), (8, 1024), (1024, 8)]),
    "logistic regression": (repeated(200, lambda w, x, y: w - x.T @ (jax.nn.sigmoid(x @ w) - y)), [*TALL, (2000,)]),
}


def main() -> None:
    random, rows = np.random.default_rng(0), []
    for name, (function, shapes) in PROGRAMS.items():
        given = [jnp.asarray(random.standard_normal(shape, "f4") / max(shape) ** 0.5) for shape in shapes]
        variants = [jax.jit(function), *[congrue.jax.optimize(function, fast_math=each) for each in (False, True)]]
        plain, *ours = cpu_seconds_in_turns(
            *[lambda f=f, given=given: jax.block_until_ready(f(*given)) for f in variants]
        )
        expected, found = (jax.tree.leaves(variants[at](*given))[0] for at in (0, 2))
        difference = abs(expected - found).max() / (abs(expected).max() or 1)
        rows.append([name, f"{plain * 1e3:.1f}", *[f"{plain / each:.2f}" for each in ours], f"{difference:.0e}"])
    print_table(["program", "jax.jit, ms", "gain", "with fast-math", "difference"], rows)


if __name__ == "__main__":
    main()
