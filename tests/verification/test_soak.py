"""A short run of `benchmarks/soak.py`, and that it would notice a wrong result."""

from random import Random

import pytest

from congrue.engine.verification.trials import Findings
from soak import run_family
from soaking import batches, oracles
from soaking.families import FAMILIES
from support import tool
from support.programs import function

SIZES = {"arith": 100, "math, index, affine": 60, "stablehlo": 50, "tensor, shape": 30}


@pytest.mark.parametrize("name", FAMILIES)
def test_generated_programs_keep_their_results(name):
    if FAMILIES[name].oracle is oracles.mlir_runner:
        tool("mlir-runner")
    elif FAMILIES[name].oracle:
        pytest.importorskip("jax", reason="the jax extra is not installed")
    tally = run_family(name, SIZES.get(name, 8), seed=0)
    assert not tally.faults, tally.faults[0]
    assert tally.counts[batches.AGREED] >= SIZES.get(name, 8) // 3


@pytest.mark.parametrize("is_judged", [True, False])
def test_the_interpreter_and_the_oracle_each_catch_a_wrong_rule(is_judged, monkeypatch):
    tool("mlir-runner")
    if not is_judged:
        monkeypatch.setattr(batches.Trial, "examine", lambda *_: Findings())
    text = function("%x: i32", "i32", "%c = arith.constant 7 : i32", "%r = arith.xori %x, %c : i32", "%r")
    tally, wrong = batches.Tally(), {"rules": "rule r: arith.xori(x, const(7)) => x", "trust_rules": True}
    batches.soak(text.replace("@f", "@f0"), oracles.mlir_runner, Random(0), tally, **wrong)
    (fault,) = tally.faults
    assert tally.counts == {batches.WRONG: 1} and ("refutes" if is_judged else "before and") in fault
