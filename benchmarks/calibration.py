"""The default cost beside XLA's time on the CPU, for pairs of programs that compute the same.

A cost serves if it ranks each pair as the clock does. The first table gives the rates behind its constants.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from harness import cpu_seconds_in_turns, print_table, use_one_xla_thread

use_one_xla_thread()

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402
from jax import lax  # noqa: E402
from jax.scipy.linalg import cholesky, solve_triangular  # noqa: E402

import congrue  # noqa: E402

type Function = Callable[..., Any]
type Shapes = list[tuple[int, ...]]

NOISE = 1.25
TRIPS = 1000


def runner(function: Function, shapes: Shapes) -> Callable[[], object]:
    random, jitted = np.random.default_rng(0), jax.jit(function)
    arguments = [jnp.asarray(random.random(shape, "f4") / max(shape)) for shape in shapes]
    return lambda: jax.block_until_ready(jitted(*arguments))


def cost(function: Function, shapes: Shapes) -> float:
    text = jax.jit(function).lower(*[jax.ShapeDtypeStruct(shape, "f4") for shape in shapes]).as_text()
    return congrue.optimize(text, default_rules=False).after.cost


def dominant(a: Any) -> Any:
    return a + jnp.eye(len(a))


def substitutions(a: Any, b: Any) -> Any:
    return lax.fori_loop(0, TRIPS, lambda _, b: solve_triangular(dominant(a), b) + 1, b)


def rates() -> None:
    cases = {
        "a FLOP of a large product": (jnp.matmul, [(512, 512)] * 2, 2 * 512**3),
        "an element of a matrix times a vector": (jnp.matmul, [(1500, 1500), (1500,)], 1500**2),
        "a row of 3, summed": (lambda x: x.sum(-1), [(512, 512, 3)], 512**2),
        "an element, summed over rows of 3": (lambda x: x.sum(1), [(512, 512, 3)], 3 * 512**2),
        "a FLOP of a Cholesky factorisation": (lambda a: cholesky(dominant(a)), [(512, 512)], 512**3 // 3),
        "a FLOP of a solve by LU": (
            lambda a, b: jnp.linalg.solve(dominant(a), b),
            [(512, 512), (512,)],
            2 * 512**3 // 3,
        ),
        "a FLOP of a substitution": (lambda a, b: solve_triangular(dominant(a), b), [(512, 512)] * 2, 512**3),
        "a substitution of 2×2, in a loop": (substitutions, [(2, 2), (2,)], TRIPS),
    }
    seconds = cpu_seconds_in_turns(*[runner(function, shapes) for function, shapes, _ in cases.values()])
    each = [took / count for took, (_, _, count) in zip(seconds, cases.values())]
    costs = [cost(function, shapes) / count for function, shapes, count in cases.values()]
    rows = [[name, f"{own * 1e9:.2f}", f"{own / each[0]:.0f}", f"{c:.0f}"] for name, own, c in zip(cases, each, costs)]
    print_table(["work", "ns", "in FLOPs of the first", "cost"], rows)


def descent(trips: int, with_gram_matrix: bool) -> Function:
    def run(x: Any, w: Any) -> Any:
        gram = x.T @ x if with_gram_matrix else None
        return lax.fori_loop(0, trips, lambda _, w: w - (x @ w @ x if gram is None else gram @ w), w)

    return run


def pairs() -> Iterator[tuple[str, Function, Function, Shapes]]:
    for rows, columns in [(2000, 50), (2000, 400), (300, 1000)]:
        for trips in (3, 30, 300):
            name = f"Gram matrix of {rows}×{columns}, {trips} trips"
            yield name, descent(trips, False), descent(trips, True), [(rows, columns), (columns,)]
    for length in (2, 4, 8):
        written = lambda x: sum(x[..., at] for at in range(x.shape[-1]))  # noqa: E731
        yield f"sum of {length}, written out", lambda x: x.sum(-1), written, [(256, 256, length)]
    for rows, inner, columns in [(3, 3, 1), (3, 3, 3), (16, 5, 3), (8, 8, 8)]:
        written = lambda a, b: sum(a[:, :, at, None] * b[:, None, at] for at in range(b.shape[1]))  # noqa: E731
        shapes = [(8000, rows, inner), (8000, inner, columns)]
        yield f"batch of {rows}×{inner} by {inner}×{columns}, written out", jnp.matmul, written, shapes
    for rows in (128, 1024):
        precise, reduction = partial(jnp.matmul, precision="highest"), lambda a, v: (a * v).sum(1)
        yield f"{rows}×512 by a vector at full precision, as a sum", precise, reduction, [(rows, 512), (512,)]
    for width in (1, 8, 64):
        shapes = [(512, 512), (512, 512), (512, width)]
        yield (
            f"chain onto {width} columns, from the right",
            lambda a, b, c: a @ b @ c,
            lambda a, b, c: a @ (b @ c),
            shapes,
        )


def main() -> None:
    rates()
    rows = []
    for name, first, second, shapes in pairs():
        before, after = cpu_seconds_in_turns(runner(first, shapes), runner(second, shapes))
        predicted, measured = cost(first, shapes) / cost(second, shapes), before / after
        verdict = "right" if (predicted > 1) == (measured > 1) else "wrong"
        rows.append([name, f"{predicted:.2f}", f"{measured:.2f}", "a tie" if 1 / NOISE < measured < NOISE else verdict])
    print_table(["rewrite", "gain by cost", "by the clock", "choice"], rows)


if __name__ == "__main__":
    main()
