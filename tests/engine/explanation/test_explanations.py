"""`--explain`, `--why-not`, `--suggest` and `congrue rules`."""

import json
from dataclasses import replace

import pytest

import congrue
from programs import integer_dag
from support import congrue as command
from support import shared_files
from support.programs import function, rewritten, scalars

pytestmark = pytest.mark.usefixtures("brief_verification")

RULES = """
rule associate: arith.xori(arith.xori(a, b), c) <=> arith.xori(a, arith.xori(b, c))
rule cancel: arith.xori(arith.xori(a, b), a) => b
rule double: arith.muli(x, const(c)) == arith.addi(x, x)  if c == 2
rule spell_out: arith.subi(x, y) == arith.addi(x, arith.muli(y, const(-1)))
rule narrow: arith.muli(x: i8, y) => x
rule extend: arith.extsi(arith.extsi(x)) == arith.extsi(x)
rule deep: arith.subi(arith.addi(x, y), y) => x
"""
PROGRAM = function(
    "%a: i32, %b: i32, %c: i32",
    "i32",
    "%0 = arith.xori %a, %b : i32",
    "%1 = arith.xori %0, %c : i32",
    "%2 = arith.xori %1, %a : i32",
    "%k = arith.constant 3 : i32",
    "%3 = arith.muli %2, %k : i32",
    "%4 = arith.subi %3, %a : i32",
    "%4",
)


def test_only_the_steps_that_the_result_needs_are_shown():
    result = rewritten(PROGRAM, RULES)
    explanation = result.explain()
    assert {step.name for step in explanation} == {"associate", "cancel"}
    assert explanation[-1].name == "cancel"
    assert result.report.fired["associate"] > len(explanation)
    assert "spell_out" in result.report.fired
    assert all(step.check() for step in explanation)
    assert explanation.replay() == result.report.rounds


def test_a_detour_that_extraction_took_is_not_shown():
    assert [step.name for step in rewritten(PROGRAM, RULES).explain()] == ["associate", "cancel"]


SIMPLE = """
rule add_zero: arith.addi(x, const(0)) => x
rule times_zero: arith.muli(x, const(0)) => const(0)
rule minus_self: arith.subi(x, x) => const(0)
rule cancel: arith.xori(arith.xori(a, b), a) => b
"""


@pytest.mark.parametrize(
    ("last", "names"),
    [
        ("%r = arith.muli %z, %1 : i32", ["times_zero"]),
        ("%r = arith.subi %1, %1 : i32", ["minus_self"]),
        ("%2 = arith.xori %b, %1 : i32  %r = arith.xori %1, %2 : i32", ["cancel"]),
        ("%2 = arith.ori %a, %b : i32  %r = arith.subi %1, %2 : i32", ["add_zero", "minus_self"]),
        ("%2 = arith.xori %b, %1 : i32  %r = arith.xori %b, %2 : i32", ["add_zero", "cancel"]),
    ],
)
def test_steps_on_an_operand_are_shown_only_if_they_matter(last, names):
    lines = "%z = arith.constant 0 : i32", "%0 = arith.addi %a, %z : i32", "%1 = arith.ori %0, %b : i32", last, "%r"
    explanation = rewritten(function("%a: i32, %b: i32", "i32", *lines), SIMPLE).explain()
    assert [step.name for step in explanation] == names
    assert explanation.replay() and all(step.check() for step in explanation)


def test_a_small_result_is_shown_whole_after_each_step():
    first, last = rewritten(PROGRAM, RULES).explain()
    assert first.whole == f"arith.subi(arith.muli({first.after}, const(3)), %arg0)"
    assert last.whole == "arith.subi(arith.muli(arith.xori(%arg1, %arg2), const(3)), %arg0)"


def test_a_step_by_a_wrong_rule_fails_its_check():
    (step,) = rewritten(PROGRAM, "rule wrong: arith.subi(x, y) => x").explain()
    assert step.check().status == "refuted"


def test_replay_notices_a_rule_that_no_longer_applies():
    explanation = rewritten(
        PROGRAM.replace("i32", "f32")
        .replace("xori", "addf")
        .replace("muli", "mulf")
        .replace("subi", "subf")
        .replace(" 3 ", " 3.0 "),
        "rule r needs nnan: arith.subf(x, y) => x",
        allow="nnan",
    ).explain()
    explanation.options = replace(explanation.options, allow=frozenset())
    with pytest.raises(congrue.CongrueError, match="does not apply"):
        explanation.replay()


@pytest.mark.parametrize("seed", range(3))
def test_a_random_program_replays(seed):
    explanation = congrue.optimize(integer_dag(1500, seed), explain=True).explain()
    assert len(explanation) > 100
    assert explanation.replay()


@pytest.mark.parametrize("path", shared_files("corpus/models/*.mlir"))
def test_a_model_replays_and_its_steps_hold(path):
    explanation = congrue.optimize(path.read_text(), explain=True).explain()
    assert explanation.replay()
    one_per_rule = {step.name: step for step in explanation if step.terms}
    assert all(step.check() for step in list(one_per_rule.values())[:4])


@pytest.mark.parametrize(
    ("rule", "outcome", "said"),
    [
        ("cancel", "used", "needs it in 1 step"),
        ("double", "missed", "`if c == 2` does not hold"),
        ("double", "missed", "c = 3"),
        ("narrow", "missed", "the type is not `i8`"),
        ("deep", "missed", "expected arith.addi"),
        ("extend", "absent", "no arith.extsi"),
        ("spell_out", "lost", "without it, and"),
    ],
)
def test_why_not(rule, outcome, said):
    finding = rewritten(PROGRAM, RULES).why_not(rule)
    assert finding.outcome == outcome
    assert said in str(finding)


def test_why_not_names_the_limit_that_came_first():
    assert rewritten(PROGRAM, RULES, max_iterations=0).why_not("spell_out").outcome == "limit"


def test_suggest_names_the_permissions_that_pay():
    program = function("%a: f32", "f32", "%z = arith.constant 0.0 : f32", "%0 = arith.mulf %a, %z : f32", "%0")
    rules = "rule r needs nnan, nsz: arith.mulf(x, const(0.0)) => const(0.0)"
    assert [str(each) for each in rewritten(program, rules).suggest()] == ["no FLOPs at all with --allow nnan,nsz"]
    assert [each.allow for each in rewritten(program, rules, allow="nsz").suggest()] == [("nnan",)]
    assert rewritten(PROGRAM, RULES).suggest() == []


def test_rules_are_searched_and_listed_with_their_verdicts(tmp_path):
    (tmp_path / "my.rules").write_text(RULES)
    done = command("rules", "--rules", tmp_path / "my.rules", "--format", "json", "arith.muli", "x:")
    assert [(each["name"], each["status"]) for each in json.loads(done.stdout)] == [("narrow", "refuted")]
    assert command("rules", "no such words").returncode == 1


def test_the_librarys_rules_have_distinct_names():
    rules = congrue.Rules.built_in()
    assert len({(rule.file, rule.name) for rule in rules}) == len(rules.names)


def test_a_disabled_rule_is_said_to_be_left_out():
    result = congrue.optimize(scalars("%r = arith.xori %a, %a", "%r"), disable="xor_self")
    assert str(result.why_not("xor_self")) == "xor_self: it was left out of this run"
