"""Random loops from JAX, run under XLA as they are and as Congrue leaves them. Integers must agree bit for bit.

Each is optimised twice: by the default cost, and by the number of ops, which raises nearly all that can be raised.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Callable
from random import Random
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import congrue
from stablehlo_oracles import compile_with_xla, largest_error

ROWS, WIDTH = 12, 4
PASSES = ("raised_map", "raised_sum", "hoisted_map", "closed_form")


class Drawing:
    """One loop. Its body is traced more than once, so it draws from a seed of its own each time."""

    def __init__(self, seed: int, dtype: Any) -> None:
        self.seed, self.dtype = seed, dtype
        self.random = Random(seed)

    def index(self, counters: list[Any], table: Any) -> Any:
        """In or out of bounds, and negative at times."""
        random = self.random
        i, k = random.choice(counters), random.randint(-2, 5)
        forms: list[Callable[[], Any]] = [
            *[lambda: i] * 6,
            lambda: i + k,
            lambda: ROWS - 1 - i,
            lambda: k - i,
            lambda: 2 * i + k,
            lambda: i % 3,
            lambda: i // 2,
            lambda: 5 * i % ROWS,
            lambda: i * 0 + k,
            lambda: 3 * counters[0] + counters[-1],
            lambda: jnp.arange(1, 2 * ROWS)[i],
            lambda: table[i],
        ]
        return random.choice(forms)()

    def row(self, rows: list[Any], matrix: Any, counter: Any) -> Any:
        random = self.random
        a, b = random.choice(rows), random.choice(rows)
        forms: list[Callable[[], Any]] = [
            lambda: a + b,
            lambda: a - b,
            lambda: a * b % 5,
            lambda: jnp.maximum(a, b),
            lambda: matrix @ a % 7,
            lambda: a @ matrix % 7,
            lambda: a[::-1],
            lambda: jnp.concatenate([a[1:], b[:1]]),
            lambda: jnp.where(a.sum() > b.max(), a, b),
            lambda: jnp.where(counter % 2 == 0, a, -b),
            lambda: a + counter.astype(self.dtype),
            lambda: a.reshape(2, 2).T.reshape(WIDTH),
            lambda: jnp.sort(a),
            lambda: jnp.cumsum(a),
            lambda: a + jnp.argmax(b).astype(self.dtype),
            lambda: jnp.pad(a[1:3], 1),
            lambda: a + b[counter % WIDTH],
            lambda: lax.dynamic_update_slice(a, b[:2], (counter,)),
            lambda: jnp.convolve(a, matrix[0, :3], "same") if self.dtype == jnp.float32 else a,
        ]
        return random.choice(forms)()

    def trip(self, state: tuple[Any, ...], counters: list[Any], inputs: tuple[Any, ...], rows: list[Any]) -> tuple:
        random, (xs, matrix, table) = self.random, inputs
        hidden, buffer, total, weights = state

        def at() -> Any:
            return self.index(counters, table)

        here = at()
        rows = [*rows, xs[at()], matrix[1], lax.dynamic_slice(xs, (at(), 0), (2, 2)).reshape(WIDTH)]
        rows += random.choice([[], [], [hidden], [hidden], [buffer[here]], [buffer[at()]], [total]])
        for _ in range(random.randint(0, 5)):
            rows.append(self.row(rows, matrix, counters[-1]))
        for _ in range(random.choice((1, 1, 1, 2))):
            a, b = random.choice(rows), random.choice(rows)
            buffer = random.choice(self.writes(buffer, a, b, here if random.random() < 0.6 else at(), at()))()
        a, b, c = (random.choice(rows) for _ in range(3))
        total = random.choice([total + a, total - a, b + total + a, jnp.minimum(total, a), total + 3, a - total, a])
        terms = [jnp.outer(a, b), jnp.einsum("i,j->ij", a, b).T, matrix * a, jnp.outer(a, b) @ matrix, matrix]
        weights = weights + random.choice(terms) * random.choice((1, 1, 2))
        return random.choice([hidden, c % 9, (hidden + c) % 9, hidden + 2]), buffer, total, weights

    def writes(self, buffer: Any, a: Any, b: Any, i: Any, j: Any) -> list[Callable[[], Any]]:
        return [
            lambda: buffer.at[i].set(a),
            lambda: buffer.at[i].add(a),
            lambda: buffer.at[i].max(a),
            lambda: buffer.at[i, j].set(a[0]),
            lambda: lax.dynamic_update_slice(buffer, a[None], (i, 0)),
            lambda: lax.dynamic_update_slice(buffer, a[None, :1], (i, j)),
            lambda: lax.dynamic_update_slice(buffer, a[None, :2], (i, 1)),
            lambda: lax.dynamic_update_slice(buffer, jnp.stack([a, b]), (2 * i, 0)),
            lambda: lax.dynamic_update_slice(buffer, lax.dynamic_slice(buffer, (i, 0), (1, WIDTH)) + a, (i, 0)),
            lambda: buffer + lax.dynamic_update_slice(jnp.zeros_like(buffer), a[None], (i, 0)),
        ]

    def function(self, xs: Any, matrix: Any, table: Any, state: tuple[Any, ...]) -> Any:
        random, inputs = Random(self.seed), (xs, matrix, table)
        kind, first = random.choice(["scan", "fori", "fori", "nest", "while"]), random.choice((0, 0, 0, 1, -3))
        trips = random.choice((0, 2, 3, 5, 6, ROWS, ROWS, ROWS + 3))

        def trip(state: tuple[Any, ...], counters: list[Any], rows: list[Any]) -> tuple[Any, ...]:
            self.random = Random(-self.seed)
            return self.trip(state, counters, inputs, rows)

        def scanned(state: tuple[Any, ...], x: tuple[Any, Any]) -> Any:
            state = trip(state, [x[0]], [x[1]])
            return state, state[0] * x[1]

        if kind == "scan":
            results = lax.scan(scanned, state, (jnp.arange(ROWS), xs), reverse=random.random() < 0.5)
        elif kind == "nest":
            results = lax.fori_loop(
                0, random.choice((3, 4)), lambda j, s: lax.fori_loop(0, 3, lambda i, s: trip(s, [j, i], []), s), state
            )
        elif kind == "while":
            step, bound = random.choice([(1, trips), (2, trips), (3, trips), (1, table[0]), (1, table[1])])
            results = lax.while_loop(
                lambda s: s[0] < bound, lambda s: (s[0] + step, trip(s[1], [s[0]], [])), (first, state)
            )
        else:
            results = lax.fori_loop(first, first + trips, lambda i, s: trip(s, [i], []), state)
        leaves = jax.tree.leaves(results)
        return random.sample(leaves, random.choice((1, 1, 2, len(leaves))))


def drawn(seed: int) -> tuple[str, list[Any]]:
    """A program and its arguments. Its floats are small whole numbers, so that rounding hides nothing."""
    random, dtype = np.random.default_rng(seed), jnp.float32 if seed % 3 == 0 else jnp.int32
    shapes = [(ROWS, WIDTH), (WIDTH, WIDTH), (WIDTH,), (ROWS, WIDTH), (WIDTH,), (WIDTH, WIDTH)]
    xs, matrix, *state = (jnp.asarray(random.integers(-3, 4, shape), dtype) for shape in shapes)
    arguments = xs, matrix, jnp.asarray(random.integers(-3, ROWS + 2, ROWS), jnp.int32), tuple(state)
    lowered = jax.jit(Drawing(seed, dtype).function, keep_unused=True).lower(*arguments)
    return lowered.as_text(), jax.tree.leaves(arguments)


def results_of(text: str, arguments: list[Any]) -> list[np.ndarray]:
    return list(map(np.asarray, compile_with_xla(text).execute(arguments)))


def faults(seed: int, fired: Counter[str], costs: tuple[str, ...] = ("flops", "ops")) -> list[str]:
    """The costs by which the results differ."""
    text, arguments = drawn(seed)
    expected, found = results_of(text, arguments), []
    for cost in costs:
        result = congrue.optimize(text, cost=cost, allow="reassoc" if seed % 2 else (), max_nodes=1000)
        fired.update(name for name in PASSES if name in result.report.fired)
        fired["no loop left"] += "stablehlo.while" not in result.text
        if largest_error(expected, results_of(result.text, arguments)) > (1e-5 if seed % 3 == 0 else 0):
            found.append(cost)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    parser.add_argument("--count", type=int, default=200)
    arguments, fired, wrong = parser.parse_args(), Counter[str](), 0
    for seed in range(arguments.first, arguments.first + arguments.count):
        for cost in faults(seed, fired):
            wrong += 1
            print(f"seed {seed}: other results with --cost {cost}", flush=True)
    print(f"{wrong} wrong of {2 * arguments.count}; " + ", ".join(f"{name} {count}" for name, count in fired.items()))
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
