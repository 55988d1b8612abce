"""`congrue opt` as a process."""

import os
import re
import subprocess
import sys

import pytest

from programs import integer_dag
from support import congrue
from support.programs import function

pytestmark = pytest.mark.usefixtures("brief_verification")

PROGRAM = function("%a: i8, %b: i8", "i8", "%0 = arith.subi %a, %b : i8", "%1 = arith.addi %0, %b : i8", "%1")
WRONG = "rule wrong: arith.subi(x, y) => x"


@pytest.fixture
def files(tmp_path):
    for name, text in {"in.mlir": PROGRAM, "out.mlir": "as it was", "wrong.rules": WRONG}.items():
        (tmp_path / name).write_text(text)
    return tmp_path


def test_stats_go_to_standard_error():
    done = congrue("opt", "-", "--stats", stdin=PROGRAM)
    assert "return %arg0" in done.stdout
    assert "ops: 2 -> 0" in done.stderr
    assert "stopped: saturated" in done.stderr


@pytest.mark.parametrize("guard", [["--trust-rules", "--check"], []])
def test_a_wrong_rule_exits_1_and_writes_nothing(files, guard):
    done = congrue("opt", files / "in.mlir", "--rules", files / "wrong.rules", "-o", files / "out.mlir", *guard)
    assert done.returncode == 1
    assert "refuted" in done.stderr
    assert (files / "out.mlir").read_text() == "as it was"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["wrong.rules"], r"wrong.rules:1:\d+: error"),
        (["in.mlir", "--rules", "in.mlir"], r"in.mlir:1:1: error"),
        (["absent.mlir"], "absent.mlir: error"),
        (["in.mlir", "--rules", "absent.rules"], "absent.rules: error"),
        (["in.mlir", "--load", "wrong.rules"], r"wrong.rules:1:1: error: SyntaxError"),
        (["in.mlir", "--allow", "reasoc"], "did you mean 'reassoc'"),
        (["in.mlir", "--disable", "no_such_rule"], "unknown rule"),
        (["in.mlir", "--max-nodes=-1"], "may not be -1"),
    ],
)
def test_bad_input_exits_2_with_its_cause(files, monkeypatch, arguments, message):
    monkeypatch.chdir(files)
    done = congrue("opt", *arguments, "-o", "out.mlir")
    assert done.returncode == 2
    assert re.search(message, done.stderr)
    assert "Traceback" not in done.stderr
    assert (files / "out.mlir").read_text() == "as it was"


def test_the_output_is_the_same_under_any_hash_seed_and_without_a_cache(monkeypatch):
    outputs = set()
    for seed, cache in (("1", os.environ["CONGRUE_CACHE"]), ("2", "/proc/unwritable")):
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        monkeypatch.setenv("CONGRUE_CACHE", cache)
        outputs.add(congrue("opt", stdin=integer_dag(1000)).stdout)
    assert len(outputs) == 1
    assert "func.func @dag" in outputs.pop()


def test_the_engine_imports_no_front_end():
    script = """
import importlib, pkgutil, sys, congrue.engine
for module in pkgutil.walk_packages(congrue.engine.__path__, "congrue.engine."):
    importlib.import_module(module.name)
print(*{name.split(".")[1] for name in sys.modules if name.startswith("congrue.")} - {"rules"})
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.split() == ["engine"]


def test_nothing_needs_the_modules_that_windows_lacks():
    script = f"""
import importlib, pkgutil, sys
sys.modules.update(dict.fromkeys(["resource", "fcntl", "pwd", "grp", "termios"]))
import congrue.engine
for module in pkgutil.walk_packages(congrue.engine.__path__, "congrue.engine."):
    importlib.import_module(module.name)
result = congrue.optimize({PROGRAM!r})
print(result.after.ops, congrue.optimize({integer_dag(30)!r}).report.iterations > 0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stderr, done.stdout) == ("", "0 True\n")
