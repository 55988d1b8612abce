"""Work is counted: the clock can leave a pair unjudged, and changes nothing else."""

import itertools
import json
import time

import pytest

import congrue
import congrue.mlir
from congrue.engine.verification import Status, judge
from support import ROOT

SCRAMBLED = """func.func @f(%x: i32) -> i1 {
  %k = arith.constant 1640531527 : i32
  %c = arith.constant 305419896 : i32
  %m = arith.muli %x, %k : i32
  %r = arith.cmpi ne, %m, %c : i32
  return %r : i1
}"""
ALWAYS = "func.func @f(%x: i32) -> i1 { %r = arith.constant true  return %r : i1 }"


def twice(op):
    type = "tensor<?xi32>"
    return f"func.func @f(%x: {type}) -> {type} {{ %r = {op} %x, %x : {type}  return %r : {type} }}"


def slowed(monkeypatch, seconds):
    """Each look at the clock takes this long."""
    ticks = itertools.count()
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks) * seconds)


@pytest.mark.parametrize("seconds", [10, 1, 0.3, 0.1, 0.01])
def test_a_slow_machine_never_passes_what_only_z3_refutes(monkeypatch, seconds):
    slowed(monkeypatch, seconds)
    verdict = congrue.check(SCRAMBLED, ALWAYS, time_limit=30)
    assert verdict.status is Status.REFUTED or (verdict.status is Status.UNJUDGED and "time limit" in verdict.detail)


def test_running_out_of_time_says_how_far_it_got(monkeypatch):
    slowed(monkeypatch, 0.1)
    verdict = congrue.check(twice("arith.andi"), twice("arith.ori"), time_limit=10)
    assert verdict.status is Status.UNJUDGED and verdict.inputs > 0
    assert f"no difference on {verdict.inputs:,} inputs" in verdict.detail


def test_a_slow_machine_tries_the_same_inputs(monkeypatch):
    usual = congrue.check(twice("arith.andi"), twice("arith.ori"))
    slowed(monkeypatch, 1)
    assert congrue.check(twice("arith.andi"), twice("arith.ori"), time_limit=1e9) == usual
    assert congrue.check(twice("arith.andi"), twice("arith.ori"), effort=0.25, time_limit=1e9).inputs < usual.inputs


def test_a_proof_that_the_clock_stops_is_not_passed_as_tested(monkeypatch):
    import z3

    solve = z3.Solver.check

    def too_late(solver):
        monkeypatch.setattr(time, "monotonic", lambda: float("1e30"))
        solver.set(rlimit=1)
        return solve(solver)

    monkeypatch.setattr(z3.Solver, "check", too_late)
    verdict = congrue.check(SCRAMBLED, ALWAYS)
    assert verdict.status is Status.UNJUDGED and "Z3" in verdict.detail


@pytest.mark.parametrize("seed", range(4))
def test_the_notebooks_miscompile_is_refuted_without_luck(seed):
    notebook = json.loads((ROOT / "notebooks" / "3-catching-a-miscompile.ipynb").read_text())
    cell = next(each["source"] for each in notebook["cells"] if each["source"][0].startswith("%%check"))
    modules = [congrue.mlir.Reading(each, "cell").documents()[0].module for each in "".join(cell[1:]).split("// -----")]
    assert judge(*modules, seed=seed, prove=False).status is Status.REFUTED
