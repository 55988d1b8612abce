"""The passes know an op by its interface alone, so a user's dialect gets all that a built-in one does."""

import re
from collections import Counter
from pathlib import Path

import pytest

import congrue
from congrue import mlir
from congrue.engine import ops, passes
from congrue.engine.errors import InputError
from congrue.engine.generation.control_flow import program
from congrue.engine.ir.parser import parse
from congrue.engine.ir.printer import print_module
from congrue.engine.ops import interfaces as kinds
from congrue.engine.options import Options
from congrue.engine.passes.context import Context
from congrue.engine.passes.trip_counts import trip_count

TWINS = {
    "scf.if": kinds.If("toy.yield", select="arith.select", needs_else=False),
    "scf.execute_region": kinds.Execute("toy.yield", jump="toy.br"),
    "scf.for": kinds.For("toy.yield", lambda op, _: [kinds.Range(*op.operands[:3], op.get("unsignedCmp") is not None)]),
    "scf.while": kinds.While("toy.yield", condition="toy.condition"),
    "scf.yield": kinds.Terminator(),
    "scf.condition": kinds.Terminator(),
    "cf.br": kinds.Jump(),
    "cf.cond_br": kinds.ConditionalJump("toy.br"),
    "cf.switch": kinds.Switch("toy.br"),
    "func.func": kinds.Function("toy.return"),
    "func.return": kinds.Terminator(),
    "func.call": kinds.Call(),
    "memref.alloc": kinds.Allocation(),
}
ORIGINALS = {f"toy.{name.partition('.')[2]}": name for name in TWINS}


@pytest.fixture(autouse=True)
def toy_dialect():
    for twin, name in ORIGINALS.items():
        congrue.define(twin, attributes=ops.lookup(name).attributes, interface=TWINS[name])


def in_toy_dialect(text):
    module, twins = mlir.read(text).module, {name: twin for twin, name in ORIGINALS.items()}
    for owner in (module.op, *module.op.walk()):
        for op in owner.members():
            if op.name != "scf.yield" or owner.name in ORIGINALS:
                op.name = twins.get(op.name, op.name)
    return print_module(module)


def simplified(text):
    module, fired = parse(text), Counter()
    while passes.simplify(module.op, Options(), fired):
        pass
    return print_module(module), fired


def test_a_copy_of_the_built_in_control_flow_is_simplified_to_the_same_program():
    text = "\n".join(program(seed, f"f{seed}") for seed in range(30))
    expected, expected_passes = simplified(print_module(mlir.read(text).module))
    found, fired = simplified(in_toy_dialect(text))
    assert {"toy.for", "toy.if", "toy.while", "toy.cond_br"} <= set(re.findall(r"toy\.\w+", found))
    assert re.sub(r"toy\.\w+", lambda name: ORIGINALS[name[0]], found) == expected
    assert fired == expected_passes and {"inlined_call", "invariant_code", "one_trip", "merged_blocks"} <= set(fired)


def test_every_kind_of_loop_gives_its_trip_count():
    text = """func.func @f(%n: index, %t: tensor<i32>) {
      %0 = arith.constant 0 : index
      %3 = arith.constant 3 : index
      %10 = arith.constant 10 : index
      scf.for %i = %0 to %10 step %3 {}
      scf.for %i = %0 to %n step %3 {}
      affine.for %i = 2 to 7 {}
      scf.forall (%i, %j) in (2, 3) {}
      scf.parallel (%i, %j) = (%0, %3) to (%n, %3) step (%3, %3) {}
      scf.while (%i = %3) : (index) -> index {
        %less = index.cmp ult(%i, %10)
        scf.condition(%less) %i : index
      } do {
      ^body(%i: index):
        %next = index.add %i, %3
        scf.yield %next : index
      }
      %one = stablehlo.constant dense<1> : tensor<i32>
      %nine = stablehlo.constant dense<9> : tensor<i32>
      stablehlo.while(%i = %one) : tensor<i32> cond {
        %more = stablehlo.compare GT, %nine, %i : (tensor<i32>, tensor<i32>) -> tensor<i1>
        stablehlo.return %more : tensor<i1>
      } do {
        %next = stablehlo.add %i, %one : tensor<i32>
        stablehlo.return %next : tensor<i32>
      }
      return
    }"""
    for module in (mlir.read(text).module.op, parse(in_toy_dialect(text)).op):
        loops = [op for op in module.symbols()["f"].members() if op.regions]
        assert [trip_count(op, Context(module, Options())) for op in loops] == [4, None, 5, 6, 0, 3, 8]


def test_the_parser_holds_a_users_op_to_its_interface():
    text = in_toy_dialect("func.func @f(%n: index) { scf.for %i = %n to %n step %n {}\nreturn }")
    with pytest.raises(InputError, match=r"'toy\.for' needs a 'toy\.yield' of 0 values"):
        parse(text.replace("toy.yield", "toy.return"))


def test_a_malformed_op_is_the_inputs_fault_though_the_converter_lets_it_pass():
    congrue.define("toy.each", interface=kinds.Parallel("toy.yield"))
    text = """func.func @f(%n: index) {
      "toy.each"(%n) ({ ^body(%i: index): "toy.yield"() : () -> () }) : (index) -> ()
      return
    }"""
    with pytest.raises(InputError, match=r"error: 'toy\.each' needs three bounds"):
        congrue.optimize(text)


def test_an_interface_is_all_that_an_entry_needs():
    congrue.define("toy.def", interface=kinds.Function("toy.return"))
    congrue.define("toy.apply", interface=kinds.Call("target"))
    congrue.define("toy.fork", interface=kinds.ConditionalJump("toy.br"))
    congrue.define("toy.view", 1, interface=kinds.View())
    congrue.define("toy.put", 2, interface=kinds.Write(1))
    text = """"toy.def"() ({ ^entry(%x: i8, %m: memref<i8>):
      %view = "toy.view"(%m) : (memref<i8>) -> memref<i8>
      "toy.put"(%x, %view) : (i8, memref<i8>) -> ()
      "toy.return"() : () -> ()
    }) {sym_name = "store", sym_visibility = "private"} : () -> ()
    "toy.def"() ({ ^entry(%x: i8, %seen: memref<i8>):
      %unseen = "toy.alloc"() {operandSegmentSizes = array<i32: 0, 0>} : () -> memref<i8>
      "toy.apply"(%x, %unseen) {target = @store} : (i8, memref<i8>) -> ()
      %before = memref.load %seen[] : memref<i8>
      "toy.apply"(%x, %seen) {target = @store} : (i8, memref<i8>) -> ()
      %after = memref.load %seen[] : memref<i8>
      %true = arith.constant true
      "toy.fork"(%true)[^yes, ^no] {operandSegmentSizes = array<i32: 1, 0, 0>} : (i1) -> ()
    ^yes:
      "toy.return"(%before, %after) : (i8, i8) -> ()
    ^no:
      "toy.return"(%x, %x) : (i8, i8) -> ()
    }) {sym_name = "f"} : () -> ()"""
    left = re.findall(r"(?:toy|memref)\.(\w+)", congrue.optimize(text).text)
    assert left == ["def", "load", "view", "put", "load", "return"]


def test_a_function_is_walked_again_only_once_it_has_changed(monkeypatch):
    body = "(%a: i1, %b: i1) { %c = arith.xori %a, %b : i1\nscf.if %c { vector.print %a : i1 }\nreturn }"
    module = mlir.read(f"func.func @f{body} func.func @g{body}").module.op
    visits, walked, run = {}, [], passes.Rewriter.run
    monkeypatch.setattr(passes.Rewriter, "run", lambda rewriter: walked.append(rewriter.unit) or run(rewriter))
    f, g = module.members()
    assert not passes.simplify(module, Options(), visits=visits) and walked == [f, g]
    assert not passes.simplify(module, Options(), visits=visits) and walked == [f, g]
    false = parse('%0 = "arith.constant"() <{value = false}> : () -> i1').op.members()[0]
    g.members()[1].operands = false.results
    g.regions[0][0].ops.insert(0, false)
    assert passes.simplify(module, Options(), visits=visits) == {module, g} and f not in walked[2:]


def test_removing_dead_code_is_followed_up_though_no_pass_fired():
    text = """func.func @f(%c: i1, %x: i32, %y: i32) -> i32 {
      %r = scf.if %c -> i32 { %dead = arith.muli %x, %y : i32
        scf.yield %x : i32 } else { scf.yield %y : i32 }
      return %r : i32
    }"""
    assert "arith.select" in congrue.optimize(text).text


def test_a_dialects_own_pass_reaches_code_outside_functions():
    module = mlir.read("""%t = "test.source"() : () -> tensor<4xf32>
    %c = tensor.cast %t : tensor<4xf32> to tensor<?xf32>
    %r = linalg.copy ins(%c : tensor<?xf32>) outs(%c : tensor<?xf32>) -> tensor<?xf32>
    "test.sink"(%r) : (tensor<?xf32>) -> ()""").module.op
    assert module in passes.simplify(module, Options(), fired := Counter()) and fired["linalg_static_shapes"]


def test_no_pass_names_an_op():
    """Apart from the one on StableHLO's counters, which that dialect's entry brings."""
    dialects = "|".join({op.name.partition(".")[0] for op in ops.all_ops()})
    files = [path for path in Path(passes.__file__).parent.glob("*.py") if path.name != "counters.py"]
    assert len(files) > 5 and not [path.name for path in files if re.search(rf'"({dialects})\.', path.read_text())]
