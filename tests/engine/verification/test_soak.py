"""A short run of `benchmarks/soak.py`, and that it would notice a wrong result."""

import subprocess
from random import Random
from types import SimpleNamespace

import pytest

from congrue.engine.heads import Head
from congrue.engine.verification.differential import Findings
from soak import run_family
from soaking import batches, oracles, trials
from soaking.families import FAMILIES
from soaking.hlo import Program, Style, arrays, body
from soaking.tallies import AGREED, DOUBTFUL, FREE, INSIDE, UNCHANGED, UNRUN, WRONG, Tally
from support import tool
from support.programs import function

SIZES = {
    "arith": 50,
    "math, index, affine": 60,
    "stablehlo": 50,
    "tensor, shape": 30,
    "dynamic shapes": 200,
    "bf16": 100,
    "complex": 100,
    "quantised": 30,
    "mixed precision": 150,
    "constant sums": 16,
    "dynamic shapes in linalg": 15,
    "bf16 and mixed precision in linalg": 15,
    "bf16 and mixed precision in arith": 100,
    "complex scalars": 50,
    "TOSA views": 2,
    "vector views": 1,
}
MOST_KEPT = 30  # where no fault is planted that takes more programs to meet


def require(oracle):
    if oracle is oracles.mlir_runner:
        tool("mlir-runner")
    elif oracle:
        pytest.importorskip("jax", reason="the jax extra is not installed")


def require_tools_of(name):
    require(FAMILIES[name].oracle)
    if name.endswith("in linalg"):
        require(oracles.lowered_to_linalg)


@pytest.mark.parametrize("name", FAMILIES)
def test_generated_programs_keep_their_results(name):
    require_tools_of(name)
    count = min(SIZES.get(name, 8), MOST_KEPT)
    tally = run_family(name, count, seed=0)
    assert not tally.faults, tally.faults[0]
    assert tally.counts[AGREED if FAMILIES[name].oracle else INSIDE] >= count * 0.8


@pytest.mark.parametrize("is_judged", [True, False])
def test_the_interpreter_and_the_oracle_each_catch_a_wrong_rule(is_judged, monkeypatch):
    tool("mlir-runner")
    if not is_judged:
        monkeypatch.setattr(batches.Trial, "examine", lambda *_: Findings())
    text = function("%x: i32", "i32", "%c = arith.constant 7 : i32", "%r = arith.xori %x, %c : i32", "%r")
    tally, wrong = Tally(), {"rules": "rule r: arith.xori(x, const(7)) => x", "trust_rules": True}
    batches.soak(text.replace("@f", "@f0"), oracles.mlir_runner, Random(0), tally, **wrong)
    (fault,) = tally.faults
    assert tally.counts == {WRONG: 1} and ("refutes" if is_judged else "before and") in fault


def judge_output(monkeypatch, source, target):
    """The outcome if `opt` turns one function into the other, and the interpreter sees nothing wrong."""
    tool("mlir-runner")
    monkeypatch.setattr(batches.Trial, "examine", lambda *_: Findings())
    source, target = (each.replace("@f", "@f0") for each in (source, target))
    monkeypatch.setattr(batches.congrue, "optimize", lambda *_, **__: SimpleNamespace(text=target))
    tally = Tally()
    batches.soak(source, oracles.mlir_runner, Random(0), tally)
    (outcome,) = tally.counts
    return outcome


def test_no_second_opinion_excuses_an_output_that_traps(monkeypatch):
    lines = "%z = arith.subi %x, %x : i32", "%s = arith.addi %x, %z : i32"
    loop = "%r = scf.for %i = %x to %s step %one iter_args(%a = %x) -> i32 : i32 {{ {} scf.yield %q : i32 }}"
    one, division = "%one = arith.constant 1 : i32", "%q = arith.divui %x, %w : i32"
    lines += "%y = arith.cmpi ne, %x, %s : i32", "%w = arith.extui %y : i1 to i32"
    source = function("%x: i32", "i32", one, *lines, loop.format(division), "%r")
    target = function("%x: i32", "i32", one, *lines, division, loop.format(""), "%r")
    assert judge_output(monkeypatch, source, target) == WRONG


def test_a_program_that_only_lost_dead_ops_is_not_counted(monkeypatch):
    live, dead = "%r = arith.muli %x, %x : i32", "%d = arith.addi %x, %x : i32"
    source, target = (function("%x: i32", "i32", *lines, "%r") for lines in ([dead, live], [live]))
    assert judge_output(monkeypatch, source, target) == UNCHANGED


def test_a_freedom_does_not_pass_a_large_difference(monkeypatch):
    tool("mlir-runner")
    monkeypatch.setattr(batches.Trial, "examine", lambda *_: Findings())
    lines = "%c = arith.constant 0.5 : f32", "%r = math.tanh %c : f32", "%r"
    tally, wrong = Tally(), {"rules": "rule r: math.tanh(x) => x", "trust_rules": True, "default_rules": False}
    batches.soak(function("", "f32", *lines).replace("@f", "@f0"), oracles.mlir_runner, Random(0), tally, **wrong)
    assert tally.counts == {DOUBTFUL: 1} and len(tally.doubts) == 1


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("dynamic shapes", "stablehlo.slice(x, **_): T => x  if T == x.type"),
        ("complex", "stablehlo.multiply(x, x) => chlo.square(x)"),
        ("quantised", "stablehlo.negate(stablehlo.negate(x)): T => x  if T == x.type"),
        ("mixed precision", "stablehlo.convert(stablehlo.convert(x)): T => x  if T == x.type"),
        ("bf16", "stablehlo.subtract(stablehlo.add(x, y), y): T => x  if T == x.type"),
        ("bf16 and mixed precision in arith", "arith.extf(arith.truncf(x)): T => x  if T == x.type"),
        ("bf16 and mixed precision in linalg", "arith.addf(x, y): bf16 => arith.maximumf(x, y)"),
        ("complex scalars", "complex.conj(x) => x"),
        ("dynamic shapes in linalg", "arith.addf(x, y) => arith.subf(x, y)"),
    ],
)
def test_drafts_catch_a_wrong_rule(name, rule, monkeypatch):
    require_tools_of(name)
    if name == "quantised":  # otherwise no rule matches these
        monkeypatch.setattr(Head, "_is_verifiable", lambda *_: True)
    monkeypatch.setattr(trials, "_MOST_REDUCED", 1)
    tally, count = Tally(), SIZES[name]
    FAMILIES[name].soak(Random(0), count, tally, rules=f"rule planted: {rule}", trust_rules=True, default_rules=False)
    assert tally.faults and all("Fired: planted" in each for each in tally.faults)


def judge_fold(monkeypatch, element, write, folded):
    """The outcome if `opt` turns the program that `write` makes into this constant."""
    require(oracles.reference_interpreter)
    source, target = (Program(Random(0), Style(element)) for _ in range(2))
    text = target.finish([target.constant((), element, [folded])]).text.replace('"f"', '"f0"')
    result = SimpleNamespace(text=text, report=SimpleNamespace(fired=["fold"]))
    monkeypatch.setattr(trials.congrue, "optimize", lambda *_, **__: result)
    monkeypatch.setattr(trials, "_MOST_REDUCED", 0)
    tally = Tally()
    trials.soak([source.finish([write(source)])], oracles.reference_interpreter, tally)
    (outcome,) = tally.counts
    return outcome


@pytest.mark.parametrize(("folded", "outcome"), [(1000, AGREED), (1004, WRONG), (256, WRONG)])
def test_a_sum_is_held_to_its_exact_value(folded, outcome, monkeypatch):
    def write(program):
        operands = [program.constant([1000], "bf16", [1]), program.constant((), "bf16", [0])]
        return program.op("reduce", operands, (), "", arrays(dimensions=[0]), body("add", "bf16"))

    assert judge_fold(monkeypatch, "bf16", write, folded) == outcome


@pytest.mark.parametrize(("ulps", "outcome"), [(0, AGREED), (-1, FREE), (1, FREE), (2, WRONG)])
def test_a_transcendental_may_be_one_ulp_off(ulps, outcome, monkeypatch):
    def write(program):
        return program.op("exponential", [program.constant((), "bf16", [1])], ())

    assert judge_fold(monkeypatch, "bf16", write, 2.71875 + ulps / 64) == outcome


def test_a_crash_of_the_oracle_costs_one_program():
    require(oracles.reference_interpreter)
    programs, tally = [Program(Random(0), Style("i32")) for _ in range(3)], Tally()
    samples = [
        each.finish([each.op(name, [each.constant((1, 1), "f32", [4])], (1, 1))])
        for each, name in zip(programs, ("negate", "cholesky", "abs"))
    ]
    trials.soak(samples, oracles.reference_interpreter, tally)
    assert tally.counts == {AGREED: 2, UNRUN: 1}


def test_a_runner_that_hangs_in_its_crash_handler_is_ended():
    command = ["sh", "-c", "echo 'malloc(): corrupted top size' >&2; exec sleep 600"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        oracles._finish(process, is_runner=True)
    assert process.returncode < 0
