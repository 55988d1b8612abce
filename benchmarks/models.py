"""StableHLO models, beside the canonicalisers. Sections, of which the default is all but the slow `reference`:

ops        the ops that are left of the models, of the tests of StableHLO's simplifier, and of reported misses
xla        run time under XLA before and after
compiling  how long optimising takes, beside XLA's compiling
reference  whether StableHLO's reference interpreter gives the same results
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import congrue
import stablehlo_oracles as oracles
from counting import IREE_OPT, SHARED, chunks, count, left_by_peer, readable, run_peer
from harness import cpu_seconds_in_turns, print_table, use_one_xla_thread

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


def simplifier_tests() -> None:
    rows = []
    for path in sorted(SHARED.glob("corpus/stablehlo-simplify/*.mlir")):
        texts = list(filter(readable, chunks(path.read_text())))
        peer = sum(left_by_peer(IREE_OPT, pipeline(IREE), text) for text in texts)
        rows.append([path.stem, sum(map(count, texts)), peer, sum(count(congrue.optimize(t).text) for t in texts)])
    print_table(["tests of StableHLO's simplifier", "ops", "IREE", "Congrue"], rows)
    rows = []
    for path in sorted(SHARED.glob("cases/missed/hlo-*.src.mlir")):
        name, text = path.name.removesuffix(".src.mlir"), path.read_text()
        target = count(path.with_name(f"{name}.tgt.mlir").read_text())
        peer = left_by_peer(IREE_OPT, pipeline(IREE), text)
        result = congrue.optimize(text, fast_math="needs fast-math" in text.partition("\n")[0])
        rows.append([name, count(text), target, peer, count(result.text)])
    print_table(["reported as missed", "ops", "best form", "IREE", "Congrue"], rows)


def median_times(*functions: Callable[[], object], repeats: int) -> list[float]:
    def once(function: Callable[[], object]) -> float:
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    return [median(times) for times in zip(*[[once(each) for each in functions] for _ in range(repeats)])]


def difference(result: congrue.Result) -> list[object]:
    arguments = [each.text for each in oracles.draw_arguments(result.source)]
    before, after = oracles.interpret_apart([result.source, result.text], arguments)
    error = oracles.largest_error(*([each.array() for each in side] for side in (before, after)))
    return ["identical" if before == after else f"within {error:.0e} of the largest element"]


def run_times(result: congrue.Result) -> list[object]:
    arguments = oracles.on_device(oracles.draw_arguments(result.source))
    texts = result.source, result.text, congrue.optimize(result.source, fast_math=True).text
    compiled = map(oracles.compile_with_xla, texts)
    runs = [lambda each=each: [part.block_until_ready() for part in each.execute(arguments)] for each in compiled]
    before, *after = cpu_seconds_in_turns(*runs, turns=41)
    return [f"{before * 1e6:.0f}", *[f"{each / before:.2f}" for each in after]]


def compile_times(result: congrue.Result) -> list[object]:
    steps = (lambda: congrue.optimize(result.source), lambda: oracles.compile_with_xla(result.source))
    return [f"{each:.2f}" for each in median_times(*steps, repeats=3)]


# For the models that run on one device.
MEASURES = {
    "xla": (run_times, ["before, µs", "after over before", "with fast-math"]),
    "compiling": (compile_times, ["Congrue optimising, s", "XLA compiling, s"]),
    "reference": (difference, ["results in the reference interpreter"]),
}


def main() -> None:
    use_one_xla_thread()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--section", action="append", choices=["ops", *MEASURES], help="repeatable")
    parser.add_argument("files", nargs="*", type=Path, help="default: ../shared/corpus/models")
    arguments = parser.parse_args()
    sections = arguments.section or ["ops", "xla", "compiling"]
    if not (paths := arguments.files or sorted(SHARED.glob("corpus/models/*.mlir"))):
        print("skipped: ../shared is absent")
        return
    models = {path.stem: congrue.optimize(path.read_text()) for path in paths}
    if "ops" in sections:
        ops_left(models)
        if not arguments.files:
            simplifier_tests()
    for section, (measure, header) in MEASURES.items():
        if section in sections:
            rows = [[name, *measure(result)] for name, result in models.items() if "sdy." not in result.source]
            print_table(["model", *header], rows)


if __name__ == "__main__":
    main()
