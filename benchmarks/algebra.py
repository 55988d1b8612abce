"""Programs that XLA leaves slow, before and after Congrue, side by side; and matrix chains beside their optimum.

Arguments choose among `wasteful`, `practice`, `chains` and the names of programs. With `--cpu-time`, runs are timed by
the processor time that they take, which other load disturbs less.
"""

import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

# An idle LAPACK thread spins, which would count as processor time and take a core from XLA.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import jax
import numpy as np

import congrue
import stablehlo_oracles as oracles
from harness import CONGRUE, SHARED, print_table, side_by_side
from practice import PROGRAMS

CLOCK = time.process_time if "--cpu-time" in sys.argv else time.perf_counter
TOLERANCE = 1e-3  # of the largest element, in f32


def under_xla(result: congrue.Result, arguments: Sequence[Any]) -> tuple[float, list[str]]:
    """The gain, and the cells that show it."""
    compiled = [oracles.compile_with_xla(text) for text in (result.source, result.text)]
    old, new = ([np.asarray(each) for each in program.execute(arguments)] for program in compiled)
    error = max(np.abs(a - b).max() / np.abs(a).max() for a, b in zip(old, new, strict=True))
    if not error <= TOLERANCE:
        sys.exit(f"the results differ by {error:.0e} of the largest:\n{result.text}")
    times: list[list[float]] = [[], []]
    for _ in range(3):
        for program, own, repeats in zip(compiled, times, (2, 6)):
            for _ in range(repeats):
                start = CLOCK()
                jax.block_until_ready(program.execute(arguments))
                own.append(CLOCK() - start)
    # Processor time reaches the clock late from other threads, so single runs can look too short.
    before, after = map(min if CLOCK is time.perf_counter else statistics.mean, times)
    flops = result.before.work.flops / result.after.work.flops
    cells = [f"{flops:.1f}", f"{before * 1e3:.2f}", f"{after * 1e3:.2f}", f"{before / after:.1f}", f"{error:.0e}"]
    return before / after, cells


COLUMNS = ["times fewer FLOPs", "XLA before, ms", "after, ms", "gain", "difference"]


def wasteful() -> None:
    rows = []
    for path in sorted(SHARED.glob("corpus/wasteful/*.mlir")):
        text = path.read_text()
        claim = text.partition("\n")[0]
        result = congrue.optimize(text, fast_math="fast-math" in claim)
        _, cells = under_xla(result, oracles.on_device(oracles.draw_arguments(text)))
        rows.append([path.stem, "yes" if "fast-math" in claim else "no", *cells, re.findall(r"\d+", claim)[0]])
    print_table(["program", "fast-math", *COLUMNS, "gain by hand"], rows)


def practice(names: Sequence[str]) -> None:
    rows, gains, savings = [], [], []
    for name in names:
        function, arguments = PROGRAMS[name].function, jax.device_put(PROGRAMS[name].arguments())
        result = congrue.optimize(jax.jit(function, keep_unused=True).lower(*arguments).as_text(), fast_math=True)
        gain, cells = under_xla(result, arguments)
        rows.append([name, *cells])
        gains.append(gain)
        savings.append(result.before.work.flops / result.after.work.flops)
    means = [f"{statistics.geometric_mean(each):.1f}" for each in (savings, gains)]
    print_table(["program, with fast-math", *COLUMNS], [*rows, ["geometric mean", means[0], "", "", means[1], ""]])


def chains() -> None:
    rows = []
    for path in sorted(SHARED.glob("corpus/chains/*.mlir")):
        text = path.read_text()
        written, best = re.findall(r"\d+", text.partition("\n")[0])
        floats = text.replace("constant 0 :", "constant 0.0 :").replace("i32", "f32")
        for element, program, flags in (("i32", text, []), ("f32", floats, ["--fast-math"])):
            left = congrue.optimize(program, fast_math=bool(flags)).after.work.flops // 2
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "chain.mlir").write_text(program)
                (timing,) = side_by_side([CONGRUE, "opt", *flags, Path(folder, "chain.mlir")])
            rows.append([path.stem, element, written, best, f"{left:.0f}", f"{timing.seconds:.2f}"])
    print_table(["chain", "elements", "multiply-adds", "optimum", "Congrue", "whole process, s"], rows)


def main() -> None:
    chosen = [each for each in sys.argv[1:] if not each.startswith("-")] or ["wasteful", "practice", "chains"]
    for name, measure in (("wasteful", wasteful), ("chains", chains)):
        if name in chosen:
            measure() if SHARED.is_dir() else print(f"Skipped {name}: there is no {SHARED}.\n")
    if names := [name for name in PROGRAMS if name in chosen or "practice" in chosen]:
        practice(names)


if __name__ == "__main__":
    main()
