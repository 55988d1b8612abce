"""The decorator's first call beside that of `jax.jit`, in CPU time, on calls of real JAX libraries.

It runs in an environment that has Congrue and the libraries in `../shared/workloads/requirements.txt`.
"""

import runpy
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

import congrue.jax
from harness import SHARED, print_table


def first_call(compiling: Callable[..., Any], workload: Any) -> float:
    start = time.process_time()
    jax.block_until_ready(compiling(lambda *given: workload.fn(*given))(*workload.args))
    return time.process_time() - start


def main() -> None:
    if not (path := SHARED / "workloads/programs.py").exists():
        sys.exit(f"this benchmark needs {path}")
    workloads, decorator = runpy.run_path(str(path))["WORKLOADS"], partial(congrue.jax.optimize, fast_math=True)
    decorator(lambda a: (a @ a)[0])(np.ones((4, 4), np.float32))  # a process imports the engine only once
    rows, ratios = [], []
    for name, make in workloads.items():
        workload = make()
        jax.eval_shape(lambda *given, workload=workload: workload.fn(*given), *workload.args)
        plain, ours = first_call(jax.jit, workload), first_call(decorator, workload)
        rows.append([name, f"{plain:.2f}", f"{ours:.2f}", f"{ours / plain:.2f}"])
        ratios.append(ours / plain)
        jax.clear_caches()
    rows.append(["geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}"])
    print_table(["first call", "jax.jit, s", "with fast-math, s", "ratio"], rows)


if __name__ == "__main__":
    main()
