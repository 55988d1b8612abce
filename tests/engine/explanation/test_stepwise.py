"""What cannot be judged whole is judged step by step, and doubt is never a pass."""

from dataclasses import replace

import pytest

import congrue
from congrue.engine import verification
from congrue.engine.verification import Status, judge
from support import congrue as command

pytestmark = pytest.mark.filterwarnings("error::congrue.UnjudgedWarning")

WRONG = {"rules": "rule wrong: arith.subi(x, y) => x", "trust_rules": True, "default_rules": False}
CALLEE = """func.func private @twice(%x: i8) -> i8 {
  %r = arith.addi %x, %x : i8
  return %r : i8
}
"""


def unrunnable(*lines, name="f"):
    """Congrue does not compute with f80, so no function that has one can be run."""
    body = "\n".join(lines)
    return f"func.func @{name}(%a: i8, %b: i8, %w: f80) -> (i8, f80) {{\n{body}\nreturn %r, %w : i8, f80\n}}\n"


CANCELS = unrunnable("%d = arith.subi %a, %b : i8", "%r = arith.addi %d, %b : i8")
INLINES = CALLEE + unrunnable("%r = call @twice(%a) : (i8) -> i8", name="g")


def test_steps_that_hold_settle_it():
    result = congrue.optimize(CANCELS, check=True)
    assert congrue.check(CANCELS, result.text).status == "cannot judge"
    assert result.verdict.status == "tested"
    assert "step by step (1 step)" in str(result.verdict)


def test_a_refuted_step_is_a_refutation():
    with pytest.raises(congrue.CheckFailed, match=r"@f: refuted: at step 1 \(wrong\)") as raised:
        congrue.optimize(CANCELS, check=True, **WRONG)
    assert raised.value.verdict.counterexample.instance == ("arith.subi(%arg0, %arg1)", "%arg0")


def test_a_wrong_step_is_refuted_though_its_operand_cannot_be_run():
    text = unrunnable("%n = arith.fptosi %w : f80 to i8", "%r = arith.subi %a, %n : i8")
    with pytest.raises(congrue.CheckFailed):
        congrue.optimize(text, check=True, **WRONG)


def test_a_step_in_a_callee_counts():
    text = INLINES.replace("arith.addi", "arith.subi")
    with pytest.raises(congrue.CheckFailed, match="@g: refuted"):
        congrue.optimize(text, check=True, **WRONG)


def test_a_step_that_a_guard_justified_is_judged_with_its_operands():
    lines = ["%c = arith.constant 4 : i8", "%high = arith.shrui %a, %c : i8", "%m = arith.constant 15 : i8"]
    result = congrue.optimize(unrunnable(*lines, "%r = arith.andi %high, %m : i8"), check=True)
    assert (result.after.ops, result.verdict.status) == (1, "tested")


def test_a_step_that_cannot_be_run_is_doubt():
    huge = "tensor<1000000x1000000x1000xi8>"
    text = f"func.func @f(%a: {huge}, %b: {huge}) -> {huge} {{ %r = arith.subi %a, %b : {huge}  return %r : {huge} }}"
    with pytest.warns(congrue.UnjudgedWarning, match=r"doubt remains on 1 of 1 step, first step 1 \(wrong\)"):
        assert not congrue.optimize(text, check=True, **WRONG).verdict


@pytest.mark.parametrize("between", ["", "// -----\n"])
def test_a_pass_that_cannot_be_judged_is_doubt_for_its_function_alone(between):
    with pytest.warns(congrue.UnjudgedWarning, match="@g: cannot judge.*doubt remains") as caught:
        result = congrue.optimize(CANCELS + between + INLINES, check=True, split_input_file=bool(between))
    assert [each.filename for each in caught] == [__file__]
    assert "@f" not in str(caught[0].message)
    assert "@f: tested" in str(result.verdict)


def test_a_pass_is_read_back_with_the_modules_locations():
    text = CANCELS.replace("%b : i8\n", '%b : i8 loc("model.py":3:1)\n') + INLINES.replace("f80", "f32")
    assert congrue.optimize(text, check=True).verdict.status == "tested"


def test_steps_do_not_pass_what_the_clock_left_unjudged(monkeypatch):
    text = CANCELS.replace("f80", "f32")
    monkeypatch.setattr(
        verification, "judge", lambda *modules, **options: judge(*modules, **{"time_limit": 0, **options})
    )
    with pytest.warns(congrue.UnjudgedWarning, match="the time limit ran out"):
        assert not congrue.optimize(text, check=True).verdict
    with pytest.raises(congrue.CheckFailed, match="at step 1"):
        congrue.optimize(text, check=True, **WRONG)


def test_steps_to_another_output_show_nothing():
    result = congrue.optimize(CANCELS)
    verdict = replace(result, text=result.text.replace("return %arg0", "return %arg1")).check()
    assert verdict.status == "cannot judge"
    assert "another output" in verdict.detail


def test_steps_that_do_not_replay_show_nothing():
    result = congrue.optimize(CANCELS, explain=True)
    batch = result.report.history[0]
    batch.output_roots = batch.output_roots[::-1]
    assert "do not lead to the output" in result.check().detail


def test_a_body_that_a_rule_has_cut_down_to_one_op_replays():
    result = congrue.optimize("""func.func @f(%x: tensor<4xi8>, %zero: tensor<i8>) -> tensor<i8> {
      %r:2 = "stablehlo.reduce"(%x, %x, %zero, %zero) <{dimensions = array<i64: 0>}> ({
      ^bb0(%a: tensor<i8>, %b: tensor<i8>, %c: tensor<i8>, %d: tensor<i8>):
        %s = stablehlo.or %a, %c : tensor<i8>
        %t = stablehlo.and %b, %d : tensor<i8>
        stablehlo.return %s, %t : tensor<i8>, tensor<i8>
      }) : (tensor<4xi8>, tensor<4xi8>, tensor<i8>, tensor<i8>) -> (tensor<i8>, tensor<i8>)
      return %r#0 : tensor<i8>
    }""")
    assert "stablehlo.and" not in result.text
    assert result.explain().replay()


def test_doubt_exits_3_with_all_output_written(tmp_path):
    (tmp_path / "out").mkdir()
    for name, text in {"a.mlir": INLINES, "b.mlir": CANCELS}.items():
        (tmp_path / name).write_text(text)
    done = command("opt", tmp_path / "a.mlir", tmp_path / "b.mlir", "--check", "-o", tmp_path / "out")
    assert done.returncode == 3
    assert done.stderr.count("could not be checked") == 1
    assert (tmp_path / "out/a.mlir").read_text() == congrue.optimize(INLINES).text
    assert command("opt", "--check", stdin=CANCELS).returncode == 0


@pytest.mark.parametrize("front_end", ["sympy", "jax"])
def test_each_front_end_warns(front_end, monkeypatch):
    monkeypatch.setattr(congrue.Result, "check", lambda *_: congrue.Verdict(Status.UNJUDGED, "out of reach"))
    with pytest.warns(congrue.UnjudgedWarning, match="out of reach") as caught:
        if front_end == "sympy":
            congrue.sympy.optimize(2 * pytest.importorskip("sympy").Symbol("x"), check=True)
        else:
            pytest.importorskip("jax", reason="the jax extra is not installed")
            assert congrue.jax.optimize(abs, check=True)(-1.0) == 1
    assert [each.filename for each in caught if each.category is congrue.UnjudgedWarning] == [__file__]
