"""The programs that define the product, and variations on them, each checked by its own RUN lines."""

import gc
import re
import shlex
from pathlib import Path

import pytest

import congrue
from congrue.cli import main
from support import shared_files
from support.lit import run_file, run_lines

SHARED = [*shared_files("cases/reference/*.mlir"), *shared_files("cases/traps.mlir")]
VARIATIONS = [pytest.param(path, id=path.name) for path in sorted(Path(__file__).parent.glob("*.mlir"))]


@pytest.mark.parametrize("path", [*SHARED, *VARIATIONS])
def test_run_lines_pass(path):
    run_file(path)


@pytest.mark.parametrize("path", [*SHARED, *VARIATIONS])
def test_optimisation_passes_its_check(path, capfd, request):
    request.addfinalizer(gc.enable)  # which `opt` turns off
    commands = {found[1] for line in run_lines(path) if (found := re.search(r"congrue (opt [^|>]*) \|", line))}
    assert commands
    for command in sorted(commands):
        assert main(shlex.split(command)) == 0
        output = capfd.readouterr().out
        verdict = congrue.check(path.read_text(), output, allow=re.findall(r"--allow (\S+)", command), effort=0.1)
        assert verdict, str(verdict)


def test_a_failing_line_fails(tmp_path):
    path = tmp_path / "wrong.mlir"
    path.write_text("// RUN: echo this | FileCheck %s\n// CHECK: that\n")
    with pytest.raises(AssertionError, match="expected string not found"):
        run_file(path)
