"""A user's command, pass by pass."""

import json
import os
import shlex
import signal
import subprocess
import sys

import pytest

import congrue
from congrue.cli import main
from congrue.pipelines import histories
from congrue.pipelines.commands import Command, Pass, parse_pipeline
from support import tool
from support.pipelines import MISCOMPILED, QUICK, TWO_FUNCTIONS, mlir_opt, script, statuses

NESTED = "--pass-pipeline=builtin.module(func.func(cse,cse,canonicalize{top-down=false}),inline,gpu.module(cse),cse)"


def check(text, *words, **options):
    return congrue.check_passes(text, mlir_opt(*words), **QUICK | options)


def test_a_command_is_taken_apart():
    command = Command.of("x-opt in.mlir -o out -split-input-file --mlir-print-ir-after cse -p 'a(b)' -c", "in.mlir")
    assert command == Command("x-opt", ("-p=a(b)", "-c"), "// -----")
    assert parse_pipeline("m(a{x={1,2}  y='})'}, f(b, g(c)), d) rest") == [
        Pass("a", "x={1,2} y='})'", ("m",)),
        Pass("b", "", ("m", "f")),
        Pass("c", "", ("m", "f", "g")),
        Pass("d", "", ("m",)),
    ]


@pytest.mark.parametrize("name", ["mlir-opt", "iree-opt"])
def test_a_pass_over_many_functions_is_one_step(name):
    verdict = congrue.check_passes(TWO_FUNCTIONS, [tool(name), NESTED], file="mine.mlir", **QUICK)
    assert verdict and verdict.length == 6
    assert statuses(verdict) == [
        ("1", "cse", "proved"),
        ("2", "cse", "unchanged"),
        ("3", "canonicalize{top-down=false}", "proved"),
        ("4", "inline", "proved"),  # without the passes that it runs itself
        ("6", "cse", verdict.steps[-1].status),
    ]
    first = verdict.steps[0].after
    assert (first.count("arith.muli"), first.count("memref.load"), first.count("arith.addi")) == (1, 1, 2)
    assert 'loc("mine.mlir":5:8)' in first


def test_each_step_is_parsed_once(monkeypatch):
    read, texts = histories.mlir.read, []
    monkeypatch.setattr(histories.mlir, "read", lambda text, **more: texts.append(text) or read(text, **more))
    check(TWO_FUNCTIONS, "--cse", "--cse", "--canonicalize", "--inline")
    assert len(texts) == len(set(texts)) == 4


def test_functions_of_one_name_are_told_apart():
    inner = """module {{
      func.func @f() -> i8 {{ %a = arith.constant {} : i8  %b = arith.addi %a, %a : i8  return %b : i8 }}
    }}"""
    text = f"%0 = arith.constant 7 : i8\n{inner.format(1)}\n{inner.format(2)}"
    verdict = check(text, "-p", "builtin.module(builtin.module(func.func(canonicalize,cse)))")
    assert statuses(verdict) == [("1", "canonicalize", "proved"), ("2", "cse", "unchanged")]
    assert "value = 2 : i8" in verdict.steps[0].after and "value = 4 : i8" in verdict.steps[0].after


def test_constants_are_whole_whatever_the_command_elides():
    text = """func.func @"a/b"(%x: tensor<2xi8>) -> tensor<2xi8> {
      %c = arith.constant dense_resource<blob> : tensor<2xi8>
      %d = arith.constant dense<[1, 2]> : tensor<2xi8>
      %unused = arith.addi %c, %d : tensor<2xi8>
      %s = arith.addi %x, %c : tensor<2xi8>
      %r = arith.addi %s, %d : tensor<2xi8>
      return %r : tensor<2xi8>
    }
    {-# dialect_resources: { builtin: { blob: "0x010000000506" } } #-}"""
    eliding = "--mlir-elide-elementsattrs-if-larger=1", "--mlir-elide-resource-strings-if-larger=1"
    verdict = check(text, "-p", "builtin.module(func.func(cse))", *eliding)
    assert verdict and verdict.steps[0].verdict.inputs and "0x010000000506" in verdict.steps[0].after


def test_the_wrong_pass_is_named_and_its_input_replays(tmp_path, capfd):
    path = tmp_path / "it's here.mlir"
    path.write_text("\ufefffunc.func @a() { return }\r\n// -----\r\n" + MISCOMPILED.replace("\n", "\r\n"))
    command = mlir_opt("-split-input-file", "--cse", "--canonicalize=top-down=false", "--lower-affine")
    assert main(["check", str(path), "--effort", "0.05", "--index-width", "64", "--json", "--", *command]) == 1
    report = json.loads(capfd.readouterr().out)
    assert report["summary"].endswith("in part 2, the first wrong pass is canonicalize{top-down=false} (2 of 3)")
    assert [len(part["steps"]) for part in report["parts"]] == [3, 2]
    found = report["guilty"]["verdict"]["counterexample"]
    assert main(shlex.split(found["replay"])[1:]) == 1
    assert found["where"] in capfd.readouterr().out


def test_workers_share_the_steps():
    verdict = check(MISCOMPILED, "--cse", "--canonicalize", "--lower-affine", jobs=2, keep_going=True, explains=False)
    assert [step.status for step in verdict.steps][1] == "refuted" and len(verdict.steps) == 3


def test_a_failing_pass_is_named_and_those_before_it_are_judged():
    verdict = check(TWO_FUNCTIONS, "--cse", "--test-pass-failure", "--inline")
    assert statuses(verdict) == [("1", "cse", "proved"), ("2", "test-pass-failure", "failed")]
    assert verdict.exit_code == 2 and verdict.summary == "test-pass-failure (2 of 3) failed: it gave no reason"
    verdict = check(TWO_FUNCTIONS, "-p", "builtin.module(func.func(cse,test-pass-crash,canonicalize))")
    assert statuses(verdict) == [("1", "cse", "proved"), ("2", "test-pass-crash", "crashed")]
    verdict = check(TWO_FUNCTIONS, "-p", "builtin.module(func.func(test-pass-create-invalid-ir{emit-invalid-ir}))")
    assert verdict.failed.status == "made invalid IR" and "test.any_attr_of_i32_str" in verdict.summary


def test_a_pass_that_hangs_is_stopped(tmp_path):
    dump = '// -----// IR Dump Before Spin (spin) //----- //\n"builtin.module"() ({\n^bb0:\n}) : () -> ()\n'
    spinning = script(tmp_path, f"sys.stderr.write({dump!r}); sys.stderr.flush(); time.sleep(100)")
    verdict = congrue.check_passes("", [spinning, "--spin"], pass_time_limit=1.5)
    assert verdict.summary == "spin (1 of 1) hung: it was stopped after 1.5 s"


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        ("", ["no-such-opt", "--cse"], "the tool 'no-such-opt' is missing"),
        ("", ["--cse"], "expected a command that starts with a tool"),
        ("", ["true"], "true printed no IR between passes"),
        ("", [None], "runs no pass"),
        ("", [None, "--no-such-pass"], "Unknown command line argument '--no-such-pass'"),
        ("\n  arith.nothing", [None, "--cse"], "mine.mlir:2:3: error: custom op 'arith.nothing' is unknown"),
    ],
)
def test_a_command_that_cannot_start_is_an_error(text, words, message):
    with pytest.raises(congrue.CongrueError, match=message):
        congrue.check_passes(text, [word or tool("mlir-opt") for word in words], file="mine.mlir")


def test_a_bad_part_leaves_the_others_their_verdicts():
    verdict = check(f"oops\n// -----\n{TWO_FUNCTIONS}", "--cse", split_input_file=True, file="mine.mlir")
    assert verdict.exit_code == 2 and verdict.parts[0].error.startswith("mine.mlir:1:1: error") and verdict.parts[1]


def test_a_function_is_looked_for_in_every_part():
    text = f"func.func @a() {{ return }}\n// -----\n{TWO_FUNCTIONS}"
    assert [len(part.steps) for part in check(text, "--cse", split_input_file=True, function="g").parts] == [0, 1]
    for options in ({}, {"split_input_file": True}):
        with pytest.raises(congrue.CongrueError, match="has no function @h"):
            check(text, "--cse", function="h", **options)


def test_the_type_of_a_lowered_function_is_remembered():
    text = """func.func @f(%m: memref<2xi8>) -> i8 {
      %c = arith.constant 1 : index  %v = memref.load %m[%c] : memref<2xi8>  return %v : i8 }"""
    verdict = check(text, "--convert-func-to-llvm", "--finalize-memref-to-llvm", only=2)
    assert verdict and verdict.steps[0].signatures == {"f": "(memref<2xi8>) -> i8"}


def test_the_view_keeps_text_as_text():
    from congrue.views.pipelines import pipeline_view

    verdict = check(MISCOMPILED.replace("@count", '@"<b>x"'), "--cse", "--cse", "--canonicalize", explains=False)
    page = pipeline_view(verdict)
    assert "&lt;b&gt;x" in page and "<b>x" not in page and "What it changed" in page and ">unchanged<" in page


def test_passes_keep_their_positions_around_an_inner_module():
    function = "func.func @{}(%x: i8) {{ %dead = arith.muli %x, %x : i8  return }}\n".format
    text = f"{function('a')}module @inner {{ {function('b')} }}\n{function('c')}"
    pipeline = "builtin.module(func.func(cse,cse),builtin.module(func.func(cse),symbol-dce))"
    changed = [step.first for step in check(text, "-p", pipeline).steps if step.status != "unchanged"]
    assert changed == [1, 3, 1]
    alone = check(text, "-p", pipeline, only=1).steps
    assert [step.before.count("muli") - step.after.count("muli") for step in alone] == [1, 1]


def test_the_file_that_is_checked_is_the_one_that_the_tool_reads(tmp_path):
    path, other = tmp_path / "in.mlir", tmp_path / "other.mlir"
    path.touch()
    other.write_text("module {}")
    assert Command.of(["x-opt", f"{tmp_path}/./in.mlir", "--cse"], str(path)).arguments == ("--cse",)
    with pytest.raises(congrue.CongrueError, match="does it name another input"):
        check(MISCOMPILED, str(other), "--canonicalize")


def test_a_script_may_have_passes_of_its_own(tmp_path):
    words = mlir_opt("--pass-pipeline=builtin.module(func.func(canonicalize))")
    wrapper = script(tmp_path, f"os.execv({words[0]!r}, {words!r} + sys.argv[1:])")
    found = congrue.check_passes(MISCOMPILED, [wrapper], explains=False, **QUICK).counterexample
    assert (found.function, [each.name for each in found.inputs]) == ("count", ["%arg0", "%arg1"])
    with pytest.raises(congrue.CongrueError, match="adds passes of its own"):
        congrue.fuzz([wrapper], programs=1)


def test_a_function_that_returns_its_last_pointer_is_judged():
    text = """llvm.func @f(%a: !llvm.ptr, %b: !llvm.ptr, %offset: i64, %p: !llvm.ptr) -> !llvm.ptr {
      %0 = llvm.mlir.poison : !llvm.struct<(ptr, ptr, i64)>
      %1 = llvm.insertvalue %a, %0[0] : !llvm.struct<(ptr, ptr, i64)>
      llvm.return %p : !llvm.ptr
    }"""
    assert check(text, "--canonicalize")


def test_the_tool_ends_with_a_terminated_check(tmp_path):
    body = f"open({str(tmp_path / 'pid')!r}, 'w').write(str(os.getpid()))\n"
    body += "time.sleep(0.2); os.kill(os.getppid(), 15); time.sleep(100)"
    (scratch := tmp_path / "scratch").mkdir()
    check_it = f"import congrue; congrue.check_passes('', [{str(script(tmp_path, body))!r}])"
    ended = subprocess.run([sys.executable, "-c", check_it], env=os.environ | {"TMPDIR": str(scratch)})
    assert ended.returncode == -signal.SIGTERM and not any(scratch.iterdir())
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_arguments_are_numbered_within_their_function():
    last = "func.func @last(%x: i8) -> i8 { return %x : i8 }"
    for text in (MISCOMPILED, MISCOMPILED + last):
        assert [each.name for each in check(text, "--canonicalize").counterexample.inputs] == ["%arg0", "%arg1"]
