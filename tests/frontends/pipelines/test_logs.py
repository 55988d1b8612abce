"""Saved logs, and bridges over what cannot be judged."""

import os
import subprocess

import pytest

import congrue
from congrue.cli import main
from congrue.pipelines.dumps import is_log
from congrue.pipelines.printed import Printed
from support import tool
from support.pipelines import MISCOMPILED, QUICK, TWO_FUNCTIONS, mlir_opt, statuses

PIPELINE = "--pass-pipeline=builtin.module(func.func(cse,canonicalize),symbol-dce,func.func(lower-affine))"
AFTER, BEFORE, SERIAL = "--mlir-print-ir-after-all", "--mlir-print-ir-before-all", "--mlir-disable-threading"


def logged(text, *flags):
    run = subprocess.run(mlir_opt(*flags), input=text, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return run.stdout


def check(log, text=None, **options):
    return congrue.check_log(log, text, mlir_opt=tool("mlir-opt"), explains=False, **QUICK | options)


def written(*bodies, name="f"):
    """A log of passes p1, p2 and so on, each of which leaves a function with one of these bodies."""
    function = '"func.func"() <{{function_type = (i8) -> i8, sym_name = "{}"}}> ({{\n^bb0(%x: i8):\n{}}}) : () -> ()\n'
    lines = [f'  %r = {body}\n  "func.return"(%r) : (i8) -> ()\n' for body in bodies]
    dumps = [
        f"// -----// IR Dump After P (p{n}) //----- //\n{function.format(name, each)}" for n, each in enumerate(lines)
    ]
    return "".join(dumps[1:]), function.format(name, lines[0])


DOUBLED, SQUARED = ('"arith.%s"(%%x, %%x) : (i8, i8) -> i8' % name for name in ("addi", "muli"))  # noqa: UP031
OPAQUE, OTHER = ('"my.%s"(%%x) : (i8) -> i8' % name for name in ("double", "twice"))  # noqa: UP031


@pytest.mark.parametrize(
    "flags",
    [
        [AFTER, SERIAL],
        [AFTER, BEFORE, "--mlir-print-debuginfo"],
        [AFTER, SERIAL, "--mlir-print-ir-module-scope"],
        [AFTER, SERIAL, "--mlir-print-op-generic", "--mlir-print-ir-after-change"],
        [BEFORE, SERIAL, "--mlir-print-op-generic"],
    ],
)
def test_every_kind_of_log_names_the_same_pass(flags):
    verdict = check(logged(MISCOMPILED, PIPELINE, *flags).replace("\n", "\r\n"), MISCOMPILED)
    assert (verdict.guilty.position, verdict.guilty.name) == ("2", "canonicalize")
    assert verdict.steps[0].verdict and verdict.counterexample.function == "count"


def test_a_log_alone_is_judged_from_its_second_pass():
    verdict = check(logged(TWO_FUNCTIONS, PIPELINE, AFTER, SERIAL))
    assert statuses(verdict)[0] == ("2", "canonicalize", "proved")
    assert verdict and "name the input before the log" in str(verdict)


def test_diagnostics_are_passed_over():
    log, text = written(DOUBLED, DOUBLED, SQUARED)
    noise = "in.mlir:3:8: warning: look\n  %r = arith.addi %x, %x : i8 {\n       ^\n"
    verdict = check(
        "building\n" + log.replace("// -----//", noise + "// -----//").replace("  %r =", noise + "  %r ="), text
    )
    assert statuses(verdict) == [("1", "p1", "proved"), ("2", "p2", "refuted")]


def test_a_logged_failure_is_named():
    verdict = check(logged(TWO_FUNCTIONS, "--cse", "--test-pass-failure=gen-diagnostics", AFTER), TWO_FUNCTIONS)
    assert statuses(verdict) == [("1", "cse", "proved"), ("2", "test-pass-failure", "failed")]
    assert "illegal operation" in verdict.summary


def test_a_crash_in_a_pass_without_a_dump_is_told():
    log, text = written(DOUBLED, DOUBLED)
    crashed = log + "\nPLEASE submit a bug report\nStack dump:\n"
    assert not is_log(log) and is_log(crashed)
    verdict = check(crashed, text)
    assert verdict.exit_code == 2 and verdict.summary.startswith("the tool crashed after the last pass that it printed")


def test_a_log_that_is_cut_short_is_not_judged_to_its_end():
    log, text = written(DOUBLED, DOUBLED, SQUARED)
    verdict = check(log[:-40], text)
    assert verdict.exit_code == 3 and "cut short" in str(verdict)


def test_a_form_without_a_meaning_is_bridged():
    verdict = check(*written(DOUBLED, OPAQUE, OPAQUE, OTHER, DOUBLED))
    assert verdict and statuses(verdict) == [
        ("1", "p1", "bridged"),
        ("2", "p2", "unchanged"),
        ("3", "p3", "bridged"),
        ("4", "p4", "bridged"),
        ("1-4", "p1, p2, p3, p4", "proved"),
    ]


def test_a_bridge_may_be_refuted_or_never_reach_the_other_side():
    log, text = written(DOUBLED, OPAQUE, SQUARED)
    assert check(log, text).summary == "one of passes 1-2 of 2 is wrong: p1, p2"
    assert check(log, text, only=(1, 2), replay="[3]").counterexample.where.startswith("result 0 is 6")
    verdict = check(*written(DOUBLED, OPAQUE, DOUBLED, OTHER))
    assert verdict.exit_code == 3 and verdict.summary == "no pass is refuted, but pass 3 of 3 cannot be judged"


def test_ir_that_cannot_be_read_is_bridged():
    verdict = check(*written(DOUBLED, '"arith.addi"(%x, %y) : (i8, i8) -> i8', DOUBLED))
    assert verdict and "the value %y is not defined" in str(verdict)


def test_the_command_line_tells_a_log_from_a_program(tmp_path, capfd):
    paths = tmp_path / "log", tmp_path / "in.mlir"
    for path, text in zip(paths, written(DOUBLED, DOUBLED, SQUARED)):
        path.write_text(text)
    log, program = map(str, paths)
    assert main(["check", program, log]) == main(["check", log]) == 1
    assert capfd.readouterr().out.count("the first wrong pass is p2 (2 of 2)") == 2
    assert (
        main(["check", program]) == main(["check", log, "--reduce", "out"]) == main(["check", log, "--pass", "9"]) == 2
    )
    assert main(["check", "--", program, program]) == 0


def test_a_pass_that_the_log_shows_one_side_of_does_not_hold():
    log, text = written(DOUBLED, SQUARED)
    assert check(log).exit_code == 3
    assert check(log.replace("After", "Before"), text).exit_code == 3


def test_two_dumps_differ_in_their_operands_but_not_in_names():
    one, other = ('"arith.subi"(%s) : (i8, i8) -> i8' % each for each in ("%x, %c", "%c, %x"))  # noqa: UP031
    pieces = [Printed(written(body)[1].replace("%x: i8", "%x: i8, %c: i8")) for body in (one, other)]
    assert pieces[0].outline() != pieces[1].outline()
    assert pieces[0].outline() == Printed(pieces[0].body.replace("%x", "%y")).outline()


@pytest.mark.parametrize(
    "pipeline", ["builtin.module(cse,canonicalize)", "builtin.module(func.func(cse,canonicalize))"]
)
@pytest.mark.parametrize("is_marked", [False, True])
def test_the_parts_of_a_split_run_are_not_compared(pipeline, is_marked):
    function = "func.func @{}(%x: i8) -> i8 {{ %r = arith.{} %x, %x : i8  return %r : i8 }}\n".format
    text = "// -----\n".join([function("f", "addi"), function("f", "muli"), function("g", "subi")])
    flags = [AFTER, "--split-input-file", "--mlir-print-op-generic", *["--dump-pass-pipeline"] * is_marked]
    log = logged(text, "-p", pipeline, "-o", os.devnull, *flags)
    verdict = check(log, text, split_input_file=not is_marked)
    assert verdict and [(part.line, len(part.steps)) for part in verdict.parts] == [(1, 2), (2, 2), (4, 2)]
    assert check(log, split_input_file=not is_marked)
    with pytest.raises(congrue.CongrueError, match="has 4 parts and this seems to have 3"):
        check(log, f"{text}// -----\n", split_input_file=True)
