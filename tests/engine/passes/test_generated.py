"""The passes and the meanings, on random control flow, against `mlir-runner` and the judge."""

from collections import Counter
from functools import cache

import numpy as np

import congrue
from congrue import mlir
from congrue.engine import passes
from congrue.engine import semantics as sem
from congrue.engine.generation.control_flow import program
from congrue.engine.ir.printer import print_module
from congrue.engine.options import Options
from congrue.engine.verification import Status, judge
from support.runner import results_of

SEEDS = range(50)
PAIRS = [(0, 0), (1, 2), (2, 1), (1, 1), (7, 2**32 - 3), (2**31, 3)]
ROWS = [(x, y, p, q) for x, y in PAIRS for p in (0, 1) for q in (0, 1)]
INPUTS = {f"f{seed}": ROWS for seed in SEEDS}
TEXT = "\n".join(program(seed, f"f{seed}") for seed in SEEDS)


@cache
def expected():
    return results_of(TEXT, INPUTS)


def test_the_passes_keep_what_mlir_runner_computes():
    module, fired = mlir.read(TEXT).module, Counter()
    passes.simplify(module.op, Options(), fired)
    assert len(fired) >= 20, "the programs no longer exercise the passes"
    assert results_of(print_module(module), INPUTS) == expected()


def test_the_passes_and_the_rules_together_keep_it():
    assert results_of(congrue.optimize(TEXT).text, INPUTS) == expected()


def test_the_interpreter_agrees_with_mlir_runner():
    module = mlir.read(TEXT).module.op
    for name, rows in expected().items():
        function = module.symbols()[name]
        parameters = function.regions[0][0].arguments
        arguments = [sem.Array.per_lane(each.type, np.array(column)) for each, column in zip(parameters, zip(*ROWS))]
        found = {}
        for outcome in sem.interpret(function, arguments, module):
            assert outcome.undefined.never() and outcome.unfinished.never()
            columns = [np.broadcast_to(result.data, len(outcome.lanes)) % 2**32 for result in outcome.results]
            found.update(zip(outcome.lanes.tolist(), zip(*(column.tolist() for column in columns))))
        assert [found[lane] for lane in range(len(ROWS))] == rows, name


def test_the_passes_add_no_undefined_behaviour_and_keep_every_effect():
    text = "\n".join(program(seed, f"f{seed}", hazards=True) for seed in range(100, 130))
    source, target = (mlir.read(text).module.op for _ in range(2))
    passes.simplify(target, Options())
    verdict = judge(source, target, prove=False, index_width=64, effort=0.03)
    statuses = Counter(part.status for part in verdict.parts)
    assert not statuses[Status.REFUTED], str(verdict)
    assert statuses[Status.TESTED] >= 15


def test_the_passes_come_to_rest():
    module = mlir.read(TEXT).module.op
    assert not all(passes.simplify(module, Options()) for _ in range(5))
