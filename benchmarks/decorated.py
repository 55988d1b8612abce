"""`congrue.jax.optimize` beside `jax.jit`: the first call of a fresh process, a cached call, and the time to run."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

from harness import print_table

ROUNDS = 15


def programs() -> dict[str, tuple[Callable[..., Any], list[tuple[int, ...]], bool]]:
    """By name: the function, the shapes of its arguments, and whether it is given fast-math."""
    import jax
    import jax.numpy as jnp

    def layer(x: Any, w: Any, up: Any, down: Any) -> Any:
        normal = jax.nn.standardize(x)
        q, k, v = (jnp.einsum("td,dhe->the", normal, each) for each in w)
        mixed = jnp.einsum("hts,she->the", jax.nn.softmax(jnp.einsum("the,she->hts", q, k) / 8), v)
        x = x + mixed.reshape(x.shape)
        return x + jax.nn.gelu(jax.nn.standardize(x) @ up) @ down

    def loss(x: Any, *weights: Any) -> Any:
        for each in zip(*weights):
            x = layer(x, *each)
        return (x**2).mean()

    transformer = [(64, 128), (4, 3, 128, 4, 32), (4, 128, 512), (4, 512, 128)]
    return {
        "add": (lambda a, b: a + b, [(4,), (4,)], False),
        "last row": (lambda x, w: jnp.tanh(x @ w)[-1], [(512, 512), (512, 2048)], False),
        "chain": (lambda a, b, x: a @ b @ x, [(1024, 1024), (1024, 1024), (1024,)], True),
        "transformer": (loss, transformer, False),
        "transformer's gradient": (jax.grad(loss, (1, 2, 3)), transformer, False),
    }


def inputs(shapes: list[tuple[int, ...]]) -> list[Any]:
    import jax
    import numpy as np

    random = np.random.default_rng(0)
    return [jax.device_put(random.normal(size=shape).astype("f4") / 16) for shape in shapes]


def wrapped(name: str, optimised: bool) -> Callable[..., Any]:
    import jax

    function, _, fast_math = programs()[name]
    if not optimised:
        return jax.jit(function)
    import congrue

    return congrue.jax.optimize(function, fast_math=fast_math)


def first_call(name: str, optimised: bool) -> float:
    """With JAX loaded and its backend started, but with none of Congrue."""
    import jax

    arguments = inputs(programs()[name][1])
    start = time.perf_counter()
    jax.block_until_ready(wrapped(name, optimised)(*arguments))
    return time.perf_counter() - start


def in_a_fresh_process(name: str, optimised: bool, cache: str) -> float:
    command = [sys.executable, __file__, json.dumps([name, optimised])]
    return float(subprocess.check_output(command, env={**os.environ, "CONGRUE_CACHE": cache}))


def later_calls(name: str) -> list[float]:
    """The best time of a call, plain and optimised. They take turns."""
    import jax
    import numpy as np

    arguments, functions = inputs(programs()[name][1]), [wrapped(name, False), wrapped(name, True)]
    for plain, optimised in zip(*(jax.tree.leaves(each(*arguments)) for each in functions)):
        np.testing.assert_allclose(optimised, plain, atol=1e-3 * float(abs(plain).max()))

    def once(function: Callable[..., Any], calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            jax.block_until_ready(function(*arguments))
        return (time.perf_counter() - start) / calls

    calls = min(2000, 1 + int(0.03 / once(functions[0], 3)))
    return [min(times) for times in zip(*([once(each, calls) for each in functions] for _ in range(ROUNDS)))]


def main() -> None:
    rows: list[list[object]] = []
    with tempfile.TemporaryDirectory() as cache:
        cold = in_a_fresh_process("add", True, cache)
        for name in programs():
            plain, ours = (in_a_fresh_process(name, optimised, cache) for optimised in (False, True))
            rows.append([name, f"{plain:.2f} s", f"{ours:.2f} s", f"{2 * plain + 1:.2f} s"])
    print_table(["first call", "jax.jit", "congrue.jax.optimize", "twice jax.jit and a second"], rows)
    print(f"The very first call after installing, which also fills Congrue's cache: {cold:.2f} s\n")
    rows = []
    for name in programs():
        plain, ours = later_calls(name)
        rows.append([name, f"{plain * 1e6:,.1f} µs", f"{ours * 1e6:,.1f} µs", f"{plain / ours:.2f}"])
    print_table(["cached call", "jax.jit", "congrue.jax.optimize", "times as fast"], rows)


if __name__ == "__main__":
    if sys.argv[1:]:
        print(first_call(*json.loads(sys.argv[1])))
    else:
        main()
