"""The decorator beside `jax.jit` on `library_calls.py`, in CPU time on one XLA thread. It needs those libraries."""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

from harness import cpu_seconds_in_turns, print_table, use_one_xla_thread

use_one_xla_thread()

import jax  # noqa: E402
import numpy as np  # noqa: E402

import congrue.jax  # noqa: E402
from library_calls import CALLS, REQUIREMENTS, Call  # noqa: E402
from stablehlo_oracles import largest_error  # noqa: E402


def measure(function: Callable[..., Any], arguments: tuple[Any, ...]) -> list[float]:
    """The gain without permissions and with fast-math, the first call's ratio, and the largest difference."""
    jax.eval_shape(lambda *given: function(*given), *arguments)  # the library's own imports and caches
    variants = [jax.jit(lambda *given: function(*given))]
    variants += [congrue.jax.optimize(lambda *given: function(*given), fast_math=each) for each in (False, True)]
    runs = [lambda each=each: jax.block_until_ready(each(*arguments)) for each in variants]
    first, results = [], []
    for run in runs:
        start = time.process_time()
        results.append([np.asarray(leaf) for leaf in jax.tree.leaves(run())])
        first.append(time.process_time() - start)
    plain, *ours = cpu_seconds_in_turns(*runs)
    difference = max(largest_error(results[0], each) for each in results[1:])
    return [*[plain / each for each in ours], first[2] / first[0], difference]


def main() -> None:
    congrue.jax.optimize(lambda a: (a @ a)[0], fast_math=True)(np.ones((4, 4), "f4"))  # imports the engine
    chosen: list[Callable[[], Call]] = [each for each in CALLS if each.__name__ in sys.argv[1:]] or CALLS
    try:
        found = {each.__name__: measure(*each()) for each in chosen}
    except ImportError as error:
        sys.exit(f"this benchmark needs {REQUIREMENTS}: {error}")
    rows = [[name, *[f"{each:.2f}" for each in own[:3]], f"{own[3]:.0e}"] for name, own in found.items()]
    means = [f"{statistics.geometric_mean(column):.2f}" for column in list(zip(*found.values()))[:3]]
    print_table(["call", "gain", "with fast-math", "first call", "difference"], [*rows, ["geometric mean", *means, ""]])


if __name__ == "__main__":
    main()
