"""StableHLO models: the ops that Congrue and the canonicalisers leave, whether results and run times stay, and how
long optimising takes beside XLA's compiling."""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import congrue
import stablehlo_oracles as oracles
from counting import IREE_OPT, SHARED, chunks, count, left_by_peer, readable, run_peer
from harness import print_table

BASELINE = "inline{default-pipeline=},symbol-dce,cse"
IREE = "func.func(iree-stablehlo-canonicalize),cse"
JAXLIB = "stablehlo-legalize-to-hlo,canonicalize,cse"


def pipeline(*passes: str) -> list[str]:
    return [f"--pass-pipeline=builtin.module({','.join(passes)})"]


def ops_left(models: dict[str, congrue.Result]) -> None:
    rows, ours, theirs = [], [], []
    for name, result in models.items():
        if baseline := run_peer(IREE_OPT, pipeline(BASELINE), result.source):
            start, left = count(baseline), count(result.text)
            iree = left_by_peer(IREE_OPT, pipeline(BASELINE, IREE), result.source)
            jaxlib = count(oracles.run_passes(baseline, JAXLIB))
            ours.append(start - left)
            theirs.append(max(1, start - min(iree, jaxlib)))
            flops = f"{result.after.work.flops / result.before.work.flops:.4f}"
            rows.append([name, start, iree, jaxlib, left, f"{ours[-1] / theirs[-1]:.2f}", flops])
    print_table(["model", "baseline", "IREE", "jaxlib", "Congrue", "removed, over the better peer", "FLOPs kept"], rows)
    mean = statistics.geometric_mean(max(a, 1) / b for a, b in zip(ours, theirs))
    print(f"Removed over the better peer: {mean:.2f} as a geometric mean, {sum(ours) / sum(theirs):.2f} in total.\n")


def best_times(*functions: Callable[[], object], repeats: int) -> list[float]:
    def once(function: Callable[[], object]) -> float:
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    return [min(times) for times in zip(*[[once(each) for each in functions] for _ in range(repeats)])]


def difference(result: congrue.Result) -> str:
    """Between the reference interpreter's results before and after."""
    arguments = [each.text for each in oracles.draw_arguments(result.source)]
    before, after = oracles.interpret_apart([result.source, result.text], arguments)
    if before == after:
        return "identical"
    pairs = [(a.array().astype("f8"), b.array().astype("f8")) for a, b in zip(before, after, strict=True)]
    return f"{max(np.max(np.abs(a - b)) / (np.max(np.abs(a)) or 1) for a, b in pairs):.0e} relative"


def under_xla(name: str, result: congrue.Result) -> list[object]:
    arguments = oracles.on_device(oracles.draw_arguments(result.source))
    compiled = [oracles.compile_with_xla(text) for text in (result.source, result.text)]
    runs = [lambda each=each: each.execute(arguments)[0].block_until_ready() for each in compiled]
    before, after = best_times(*runs, repeats=200)
    optimising, compiling = best_times(
        lambda: congrue.optimize(result.source), lambda: oracles.compile_with_xla(result.source), repeats=1
    )
    times = [f"{before * 1e6:.0f}", f"{after * 1e6:.0f}", f"{optimising:.2f}", f"{compiling:.2f}"]
    return [name, difference(result), *times]


def simplifier_tests() -> None:
    rows = []
    for path in sorted(SHARED.glob("corpus/stablehlo-simplify/*.mlir")):
        texts = list(filter(readable, chunks(path.read_text())))
        peer = sum(left_by_peer(IREE_OPT, pipeline(IREE), text) for text in texts)
        rows.append([path.stem, sum(map(count, texts)), peer, sum(congrue.optimize(text).after.ops for text in texts)])
    print_table(["tests of StableHLO's simplifier", "ops", "IREE", "Congrue"], rows)


def main() -> None:
    paths = [Path(each) for each in sys.argv[1:]] or sorted(SHARED.glob("corpus/models/*.mlir"))
    models = {path.stem: congrue.optimize(path.read_text()) for path in paths}
    ops_left(models)
    header = ["model", "reference interpreter", "XLA before, µs", "after, µs", "optimising, s", "XLA compiling, s"]
    print_table(header, [under_xla(name, result) for name, result in models.items() if "sdy." not in result.source])
    simplifier_tests()


if __name__ == "__main__":
    main()
