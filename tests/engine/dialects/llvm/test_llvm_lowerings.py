"""MLIR's lowerings hold, pass by pass, and a fault in what they emit does not."""

import re
import subprocess
from functools import cache
from itertools import pairwise
from pathlib import Path

import pytest

import congrue
from congrue import mlir
from congrue.engine.ir.types import parse_type
from congrue.engine.verification.verdicts import Status
from support import tool

PARTS = Path(__file__).with_name("lowerings.mlir").read_text().split("// -----\n")
PROGRAMS = {re.findall(r"func\.func @(\w+)", part)[-1]: part for part in PARTS}


def lowered(text, *flags):
    return subprocess.check_output([tool("mlir-opt"), *flags], input=text, text=True)


@cache
def stages(name):
    found = [lowered(PROGRAMS[name], "--mlir-print-op-generic")]
    for each in re.search(r"// PASSES: (.*)", PROGRAMS[name])[1].split():
        found.append(lowered(found[-1], f"--{each}", "--mlir-print-op-generic"))
    return found


def check(source, target, **options):
    return congrue.check(source, target, effort=0.02, **options)


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_pass_holds(name):
    for source, target in pairwise(stages(name)):
        verdict = check(source, target)
        assert verdict, str(verdict)


def test_z3_proves_a_scalar_function():
    assert congrue.check(stages("scalars")[0], stages("scalars")[-1], effort=0.2).status is Status.PROVED


@pytest.mark.parametrize(
    ("name", "old", "new", "kind"),
    [
        ("scalars", "is_zero_poison = false", "is_zero_poison = true", "poison"),
        ("scalars", "overflowFlags = 1", "overflowFlags = 3", "poison"),
        ("library", "@erff", "@erfcf", "value"),
        ("branches", "[97, 32,", "[98, 32,", "effect"),
        ("loops", "[3, 4]]", "[3, 5]]", "value"),
        ("loops", '"llvm.urem"', '"llvm.udiv"', "undefined behaviour"),
        ("copies", "@free", "@abs", None),
        ("masks", "compressstore", "store", "value"),
        ("prints", '"llvm.sext"', '"llvm.zext"', "value"),
    ],
)
def test_a_fault_does_not_pass(name, old, new, kind):
    source, *_, target = stages(name)
    assert old in target
    verdict = check(source, target.replace(old, new))
    assert verdict.counterexample.kind == kind if kind else verdict.status is Status.UNJUDGED


def test_a_public_global_keeps_its_initial_value():
    source, *_, target = stages("loops")
    changed = re.sub(r'(sym_name = "count".*?value = )3', r"\g<1>4", target)
    assert check(source, changed, function="count").status is Status.REFUTED


def test_the_default_converter_reads_what_mlir_22_prints():
    text = lowered(stages("masks")[-1])
    assert ": index) : i64" in text and "alignment = 2 : i32" in text
    assert "llvm.intr.masked.gather" in mlir.read(text).module.op.names()


def test_opt_leaves_lowered_code_alone():
    text = stages("loops")[-1]
    optimized = congrue.optimize(text, default_rules=False).text
    assert re.findall(r'"llvm\.\S+"', optimized) == re.findall(r'"llvm\.\S+"', text)


def test_opt_folds_no_cast_to_a_lowered_type():
    text = """func.func @f() -> i32 {
      %c = arith.constant 5 : index
      %r = builtin.unrealized_conversion_cast %c : index to i32
      return %r : i32
    }"""
    assert "unrealized_conversion_cast" in congrue.optimize(text, default_rules=False).text


def test_only_a_small_array_has_a_member_for_each_element():
    assert len(parse_type("!llvm.array<64 x array<64 x f32>>").members) == 64
    assert not parse_type("!llvm.array<4000 x struct<(array<4000 x f32>)>>").members
