"""`congrue verify`, and the verification of users' rules before `opt`."""

import json
import shlex

import pytest

import congrue
import support
from congrue.engine.language.helpers import user_helpers
from congrue.engine.verification import Status

TRANSPOSES = (
    "stablehlo.transpose(stablehlo.transpose(x, permutation=p), permutation=q) == "
    "stablehlo.transpose(x, permutation=[{}])"
).format
REGROUP = "stablehlo.add(stablehlo.add(x, y), z) == stablehlo.add(x, stablehlo.add(y, z))"
MERGE = "arith.addi(arith.addi(x, const(a), flags=f), const(b), flags=f) => arith.addi(x, const(a + b){})".format
DOUBLE = "func.func @f(%x: i32) -> i32 {\n  %r = arith.addi %x, %x : i32\n  return %r : i32\n}\n"


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        (": arith.addf(x, const(0.0)) => x", ": arith.addf(x, const(-0.0)) => x"),
        (": arith.mulf(x, const(0.0)) => const(0.0)", " needs nnan, nsz: arith.mulf(x, const(0.0)) => const(0.0)"),
        (": arith.maxnumf(x, const(-inf)) => x", ": arith.maximumf(x, const(-inf)) => x"),
        (
            ": arith.divsi(x, const(2)) => arith.shrsi(x, const(1))",
            ": arith.divui(x, const(2)) => arith.shrui(x, const(1))",
        ),
        (": arith.andi(x, arith.ori(x, y)) == x", ": arith.andi(x, arith.ori(x, y)) => x"),
        (": arith.divui(arith.muli(x, const(0)), x) == arith.muli(x, const(0))", ": arith.ori(x, x) == x"),
        tuple(
            ": arith.trunci(arith.shrui(p := arith.muli(arith.extui(x: T), arith.extui(y: T)), const(T.width))): T"
            f" == result(1, arith.mului_extended(x, y))  if p.width {enough}"
            for enough in ("> T.width", ">= 2 * T.width")
        ),
        tuple(
            ": linalg.reduce(b := linalg.broadcast(x, _, dimensions=a), t, dimensions=a, body=arith.ori)"
            f" => arith.ori(x, t)  if x.is_static and b.size {enough}"
            for enough in (">= 0", "> 0")
        ),
        (": arith.subi(x, x) == const(0)", ": arith.subi(x, x) => const(0)"),
        tuple(
            f": shard.{op}(x, grid_axes=a, **rest) == shard.{op}(x, grid_axes=sorted(a), **rest)"
            for op in ("all_gather", "all_reduce")
        ),
        (": " + TRANSPOSES("q[i] for i in p"), ": " + TRANSPOSES("p[i] for i in q")),
        (": " + REGROUP, " needs reassoc: " + REGROUP),
        (" needs reassoc: " + REGROUP.replace("add(y, z)", "add(y, y)"), " needs reassoc: " + REGROUP),
        (": " + MERGE(", flags=f"), ": " + MERGE("")),
        (
            ": stablehlo.add(x, x) == stablehlo.multiply(x, const(2))",
            ": stablehlo.add(x, x) == stablehlo.multiply(x, const(2))  if not x.is_bool",
        ),
        (
            ": arith.index_cast(arith.index_cast(x: i64)): i64 => x",
            ": arith.index_cast(arith.index_cast(x: i32)): i32 => x",
        ),
        (
            ": arith.ori(x, const(c)) => x  if c == 0 or c == 1234567",
            ": arith.ori(x, const(c)) => x  if c == 0",
        ),
    ],
)
def test_a_wrong_rule_is_refuted_and_its_correction_holds(wrong, right):
    assert congrue.verify(f"rule r{wrong}").status is Status.REFUTED
    assert congrue.verify(f"rule r{right}", effort=0.1)


def test_a_verdict_says_for_which_types_it_is_a_proof():
    scalar = congrue.verify("rule r: arith.xori(arith.xori(x, y), y) => x")
    assert scalar.status is Status.PROVED and "i32" in scalar.detail and "32-bit index" in scalar.detail
    assert congrue.verify("rule r: " + TRANSPOSES("p[i] for i in q"), effort=0.2).status is Status.TESTED


def test_a_guard_that_never_holds_is_not_verified():
    verdict = congrue.verify("rule r: arith.addi(x, const(c)) => x  if c == 1 and c == 2", effort=0.2)
    assert verdict.exit_code == 3 and "c == 1 and c == 2" in verdict.detail


def test_an_example_reaches_what_chance_does_not():
    rule = "rule r: stablehlo.negate(x) => x  if x.shape == (3, 1, 3, 1, 3, 2)"
    assert congrue.verify(rule, effort=0.1).status is Status.UNJUDGED
    assert congrue.verify(rule + ' example stablehlo.negate(value("tensor<3x1x3x1x3x2xf32>"))').status is Status.REFUTED


def test_a_guard_that_inspects_its_operand_meets_terms():
    rule = 'rule r: arith.extsi(x) => arith.extui(x)  if x.op == "arith.shrui"'
    assert "shrui" in congrue.verify(rule).counterexample.instance[0]


def test_the_command_replays_its_counterexample(tmp_path):
    file = tmp_path / "mine.rules"
    file.write_text("rule fine: arith.andi(x, x) == x\nrule broken: arith.addi(x, x) => x\n")
    first = support.congrue("verify", file, "--json", "--jobs", 2, "--effort", 0.1)
    verdict = json.loads(first.stdout)
    assert first.returncode == 1 and [part["status"] for part in verdict["parts"]] == ["proved", "refuted"]
    again = support.congrue(*shlex.split(verdict["counterexample"]["replay"])[1:])
    assert again.returncode == 1 and verdict["counterexample"]["where"] in again.stdout


def test_opt_refuses_a_wrong_rule_unless_it_is_trusted(tmp_path):
    file = tmp_path / "mine.rules"
    file.write_text("\nrule broken: arith.addi(x, x) => x\n")
    refused = support.congrue("opt", "-", "--rules", file, stdin=DOUBLE)
    assert (refused.returncode, refused.stdout) == (1, "") and "mine.rules:2:1" in refused.stderr
    assert "addi" not in congrue.optimize(DOUBLE, rules=file, trust_rules=True).text


def test_the_environment_scales_the_effort_where_none_is_given(monkeypatch):
    rule = "rule r: arith.subi(x, x) => const(0)"
    monkeypatch.setenv("CONGRUE_RULE_EFFORT", "0.03")
    assert congrue.verify(rule) == congrue.verify(rule, effort=0.03) != congrue.verify(rule, effort=0.1)
    for wrong in ("much", "0", "nan"):
        monkeypatch.setenv("CONGRUE_RULE_EFFORT", wrong)
        with pytest.raises(congrue.CongrueError, match=f"CONGRUE_RULE_EFFORT .* not '{wrong}'"):
            congrue.optimize(DOUBLE, rules=rule)


def test_a_cluster_gives_the_same_verdicts(cluster, monkeypatch):
    monkeypatch.setitem(user_helpers(), "is_nothing", lambda number: number == 0)
    rules = "rule fine: arith.ori(x, const(c)) => x  if is_nothing(c)\nrule broken: arith.addi(x, x) => x"
    there = congrue.verify(rules, effort=0.1, scheduler=cluster.scheduler_address)
    assert there.status is Status.REFUTED and there == congrue.verify(rules, effort=0.1)
