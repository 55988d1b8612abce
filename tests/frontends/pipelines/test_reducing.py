"""Programs are reduced while their pass stays wrong."""

import shlex
import subprocess

import pytest

import congrue
from congrue.cli import main
from congrue.pipelines.commands import Command, Pass
from congrue.pipelines.faults import outputs
from congrue.pipelines.reducing import run_line
from support.pipelines import MISCOMPILED, QUICK, TWO_FUNCTIONS, mlir_opt


def test_a_miscompile_becomes_a_bug_report(tmp_path, capfd):
    source, output = tmp_path / "in.mlir", tmp_path / "out.mlir"
    source.write_text(MISCOMPILED)
    command = mlir_opt("--allow-unregistered-dialect", "--cse", "--canonicalize", "--lower-affine")
    assert (
        main(["check", str(source), "--effort", "0.2", "--index-width=64", "--reduce", str(output), "--", *command])
        == 1
    )
    assert "out.mlir: reduced from" in capfd.readouterr().out
    report = output.read_text()
    assert report.startswith("// RUN: mlir-opt %s --allow-unregistered-dialect --canonicalize\n")
    assert "@other" not in report and "memref<3xi8>" in report and '"affine.for"' not in report
    assert all(f"// {title}:\n" in report for title in ("input", "expected", "actual"))
    words = shlex.split(report.partition("\n")[0].removeprefix("// RUN: mlir-opt").replace("%s", str(output)))
    assert "= 0 to 1 {" in subprocess.run(mlir_opt(*words), capture_output=True, text=True).stdout


def test_a_crash_is_reduced():
    reduction = congrue.reduce(TWO_FUNCTIONS, mlir_opt("-p", "builtin.module(func.func(cse,test-pass-crash))"), **QUICK)
    assert reduction.ops_after == 2 and reduction.is_minimal
    assert reduction.command.endswith("'--pass-pipeline=builtin.module(func.func(test-pass-crash))'")
    assert "test-pass-crash crashed" in reduction.text


def test_a_launcher_stays_before_its_tool():
    command = Command.of(["env", "X=1", *mlir_opt("--cse", "--allow-unregistered-dialect")])
    alone = command.with_passes([Pass("inline", is_flag=True)])
    assert alone.name == "mlir-opt" and run_line(alone).endswith("opt --allow-unregistered-dialect --inline %s\n\n")


def test_a_crash_in_a_batch_is_laid_to_its_own_text():
    texts = ["module {}", "oops", "func.func private @f()", "module @last {}"]
    command = Command.of(mlir_opt("-p", "builtin.module(func.func(test-pass-crash))"))
    first, refused, crashed, last = outputs(command, texts, 30)
    assert "builtin.module" in first and (refused.kind, crashed.kind) == ("error", "crash") and "last" in last


def test_a_pipeline_that_holds_leaves_the_output_alone(tmp_path):
    source, output = tmp_path / "in.mlir", tmp_path / "out.mlir"
    source.write_text("func.func @f() { return }")
    assert main(["check", str(source), "--reduce", str(output), "--", *mlir_opt("--cse")]) == 0
    assert not output.exists()
    with pytest.raises(congrue.CongrueError, match="nothing to reduce"):
        congrue.reduce(source.read_text(), mlir_opt("--cse"))


def test_what_a_pass_prints_is_kept_apart_from_the_ir():
    command = Command.of(mlir_opt("--test-print-nesting"))
    first, refused, last = outputs(command, ["module @first {}", "oops", "module @last {}"], 30)
    assert "first" in first and refused.kind == "error" and "last" in last and "visiting" not in first + last
