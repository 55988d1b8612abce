"""What each pass does and, as important, leaves alone. A case's first line lists the ops that are left."""

from collections import Counter
from pathlib import Path

import pytest

from congrue import mlir
from congrue.engine import passes
from congrue.engine.options import Options
from congrue.engine.rewriting.measuring import is_counted
from congrue.engine.verification import judge

CASES = Path(__file__).with_name("passes.mlir").read_text().split("// -----\n")


def outline(op):
    """The ops inside, as `for { addi } muli`."""
    words = []
    for inner in (each for region in op.regions for block in region for each in block.ops):
        if inner.successors or inner.name == "func.func" or (is_counted(inner) and inner.name != "scf.reduce"):
            nested = outline(inner)
            words += [inner.name.rpartition(".")[2], *(["{", nested, "}"] if nested else [])]
    return " ".join(words)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.partition("func.func @")[2].partition("(")[0])
def test_case(case):
    source, document = mlir.read(case).module.op, mlir.read(case)
    passes.simplify(document.module.op, Options())
    target = mlir.read(mlir.write(document)).module.op
    public = next(op for op in target.symbols().values() if op.get("sym_visibility") is None)
    assert outline(public) == case.partition("\n")[0].removeprefix("// LEFT:").strip()
    if "// ENDLESS" not in case:
        verdict = judge(source, target, prove=False, index_width=64, effort=0.1)
        assert verdict, str(verdict)


def simplified(text, **options):
    module, fired = mlir.read(text).module.op, Counter()
    while passes.simplify(module, Options(**options), fired):
        pass
    return module, fired


def test_a_wide_index_is_trusted_only_at_a_given_width():
    text = """func.func @f() {
      %zero = arith.constant 0 : index
      %wide = arith.constant 4294967296 : index
      %step = arith.constant 4294967297 : index
      scf.for %i = %zero to %wide step %step { vector.print %i : index }
      return
    }"""
    assert not simplified(text)[1]["one_trip"]
    assert simplified(text, index_width=64)[1]["one_trip"] == 1


def test_a_chain_of_ifs_is_merged_in_one_walk():
    step = "%v{1} = scf.if %c -> i32 {{ vector.print %v{0} : i32 scf.yield %x : i32 }} else {{ scf.yield %v{0} : i32 }}"
    body = "\n".join(step.format(i, i + 1) for i in range(300))
    module, fired = simplified(f"func.func @f(%v0: i32, %x: i32, %c: i1) -> i32 {{ {body} return %v300 : i32 }}")
    assert fired["merged_ifs"] == 299
    assert Counter(op.name for op in module.walk())["scf.if"] == 1


def test_an_invariant_leaves_a_deep_nest_in_one_move():
    loops = "".join(f"scf.for %i{depth} = %a to %b step %a {{\n" for depth in range(200))
    body = "%sum = arith.addi %a, %b : index\nvector.print %sum : index"
    module, fired = simplified(f"func.func @f(%a: index, %b: index) {{ {loops} {body} {'}' * 200} return }}")
    assert fired == {"invariant_code": 1}
    assert outline(module).startswith("func { addi for {")


def test_two_elided_constants_are_not_taken_for_one():
    arm = "{ %k = arith.constant dense_resource<__elided__> : tensor<2xi8>\nscf.yield %k : tensor<2xi8> }"
    branch = f"%r = scf.if %c -> tensor<2xi8> {arm} else {arm}"
    module, _ = simplified(f"func.func @f(%c: i1) -> tensor<2xi8> {{ {branch}\nreturn %r : tensor<2xi8> }}")
    names = Counter(op.name for op in module.walk())
    assert (names["scf.if"], names["arith.constant"]) == (1, 2)
