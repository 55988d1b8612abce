"""How fast inputs are judged, beside one Hypothesis example per input, and how long a scalar rule takes to verify."""

import statistics
import time
from random import Random

import hypothesis
import numpy as np

import congrue
from congrue import mlir
from congrue.engine.semantics.arrays import Array
from congrue.engine.verification import judge
from congrue.engine.verification.differential import Trial
from congrue.engine.verification.inputs import Inputs
from congrue.engine.verification.programs import Program, Scope
from congrue.testing import arguments
from harness import print_table

EXAMPLES = 500
SAMPLED_RULES = 40
PAIRS = {
    "i32": ("%a = arith.addi %x, %y : $T\n%r = arith.subi %a, %y : $T", "%r = arith.ori %x, %x : $T"),
    "f32": ("%a = arith.negf %y : $T\n%r = arith.addf %x, %a : $T", "%r = arith.subf %x, %y : $T"),
    "tensor<4x4xi32>": ("%a = arith.xori %x, %y : $T\n%r = arith.xori %a, %y : $T", "%r = arith.ori %x, %x : $T"),
}


def in_batches(source: str, target: str) -> float:
    """Inputs a second, as `congrue check` runs them."""
    modules = [mlir.read(each).module.op for each in (source, target)]
    judge(*modules, prove=False, seed=1)  # imports
    start = time.perf_counter()
    verdict = judge(*modules, prove=False, seed=10)
    assert verdict
    return verdict.inputs / (time.perf_counter() - start)


def one_by_one(source: str, target: str, runs: bool) -> float:
    """With the same interpreter and comparison; without `runs`, Hypothesis only draws the inputs."""
    modules = [mlir.read(each).module.op for each in (source, target)]
    programs = [Program(module.symbols()["f"], Scope(module)) for module in modules]
    trial, done = Trial(*programs, frozenset(), 64), []

    @hypothesis.settings(max_examples=EXAMPLES, database=None, deadline=None, derandomize=True)
    @hypothesis.given(arguments(source))
    def example(given: tuple[np.ndarray, ...]) -> None:
        done.append(None)
        if runs:
            arrays = [Array.of(each.type.element, value) for each, value in zip(programs[0].parameters, given)]
            assert not trial.examine(Inputs(arrays, np.zeros(1, np.int64))).confirmed

    start = time.perf_counter()
    example()
    return len(done) / (time.perf_counter() - start)


def main() -> None:
    rows = []
    for type, bodies in PAIRS.items():
        pair = [
            f"func.func @f(%x: $T, %y: $T) -> $T {{\n{each}\nreturn %r : $T\n}}".replace("$T", type) for each in bodies
        ]
        ours, single, drawing = in_batches(*pair), one_by_one(*pair, True), one_by_one(*pair, False)
        rows.append([f"two of {type}", *(f"{each:,.0f}" for each in (ours, single, ours / single, drawing))])
    print_table(["arguments", "inputs a second", "one example per input", "ratio", "Hypothesis drawing alone"], rows)

    library, seconds = congrue.Rules.built_in(), []
    names = list(dict.fromkeys(rule.name for rule in library if "/scalar/" in rule.file.source.file))
    for name in Random(0).sample(names, SAMPLED_RULES):
        start = time.perf_counter()
        assert congrue.verify(library.only(name)), name
        seconds.append(time.perf_counter() - start)
    times = (
        f"{each:.2f}" for each in (statistics.median(seconds), statistics.quantiles(seconds, n=10)[-1], max(seconds))
    )
    print_table(["scalar rules verified", "median seconds", "nine in ten", "longest"], [[len(seconds), *times]])


if __name__ == "__main__":
    main()
