"""A counterexample names the first op at which the two programs part, in the user's lines and names."""

import json

import pytest

import congrue
from congrue import mlir
from congrue.engine.ir.locations import names_in, place
from congrue.views.verdicts import verdict_view


def refute(source, old, new, **options):
    assert old in source
    verdict = congrue.check(source, source.replace(old, new), files=("a.mlir", "b.mlir"), effort=0.2, **options)
    return verdict.counterexample


def parting(steps):
    (step,) = (each for each in steps if each.is_parting)
    return step


SCALARS = """// a comment
func.func @f(%x: i32, %y: i32) -> i32 {
  %sum = arith.addi %x, %y : i32
  %mixed = arith.xori %sum, %y : i32 loc("model.py":70:1)
  %twice = arith.addi %mixed, %mixed : i32
  return %twice : i32
}"""


def test_the_parting_has_its_line_and_the_steps_their_names_and_values():
    found = refute(SCALARS, "xori", "ori")
    x, y = (each.devices[0] for each in found.inputs)
    assert [each.name for each in found.inputs] == ["%x", "%y"]
    assert found.parting == "they part at arith.xori at a.mlir:4 in the source, and arith.ori at b.mlir:4 in the target"
    assert [(each.place, each.text, each.value) for each in found.target_steps] == [
        ("b.mlir:3", "%sum = arith.addi %x, %y", str(x + y)),
        ("b.mlir:4", "%mixed = arith.ori %sum, %y", str(x + y | y)),
        ("b.mlir:5", "%twice = arith.addi %mixed, %mixed", str(2 * (x + y | y))),
    ]
    assert f"> b.mlir:4: %mixed = arith.ori %sum, %y -> {x + y | y}\n        where %sum is {x + y}" in str(found)


def test_the_steps_reach_json_the_notebook_and_other_processes():
    source = SCALARS + SCALARS.replace("@f", "@g").removeprefix("// a comment")
    verdict = congrue.check(source, source.replace("xori", "ori"), files=("<b>", 'é "b"'), effort=0.2, jobs=2)
    steps = json.loads(json.dumps(verdict.to_json()))["parts"][1]["counterexample"]["target_steps"]
    assert [each["place"] for each in steps if each["is_parting"]] == ['é "b":10']
    assert "&lt;b&gt;:4" in verdict_view(verdict) and "parts here" in verdict_view(verdict)


LOOP = """func.func @f(%m: memref<TRIPSxi32>, %x: i32) {
  %c3 = arith.constant 3 : index
  %t = memref.alloc() : memref<TRIPSxi32>
  affine.for %i = 0 to TRIPS {
    %n = arith.index_cast %i : index to i32
    %late = arith.cmpi uge, %i, %c3 : index
    %v = arith.select %late, %n, %x : i32
    memref.store %v, %t[%i] : memref<TRIPSxi32>
  }
  memref.copy %t, %m : memref<TRIPSxi32> to memref<TRIPSxi32>
  return
}"""


def test_a_difference_in_memory_is_followed_through_its_store_into_the_trip():
    found = refute(LOOP.replace("TRIPS", "20"), "uge", "ugt")
    assert found.where.startswith("%m afterwards at [3] is 3 in the source")
    assert parting(found.target_steps).where == "arith.cmpi at b.mlir:6 in trip 3"
    *_, store, copy = found.source_steps
    assert (store.place, store.trips, store.value) == ("a.mlir:8", (3,), "writes 3")
    assert (copy.op, copy.value) == ("memref.copy", "writes 3 at [3] of 20")


SUM = """func.func @f(%x: i32) -> i32 {
  %one = arith.constant 1 : i32
  %r = affine.for %i = 0 to TRIPS iter_args(%sum = %x) -> i32 {
    %next = arith.addi %sum, %one : i32
    affine.yield %next : i32
  }
  return %r : i32
}"""


def test_a_long_way_is_cut_short_and_a_very_long_loop_is_only_named():
    steps = refute(SUM.replace("TRIPS", "100"), "addi", "subi", index_width=64).target_steps
    assert len(steps) <= 12 and sum(each.skipped for each in steps) == 90
    assert parting(steps).trips == (0,) and steps[-1].trips == (99,)
    steps = refute(SUM.replace("TRIPS", "30000"), "addi", "subi", index_width=64).target_steps
    assert parting(steps).where == "affine.for at b.mlir:3"


def test_a_missing_trip_is_the_parting():
    found = refute(SUM.replace("TRIPS", "6"), "to 6", "to 5")
    assert parting(found.source_steps).trips == (5,)


def test_undefined_behaviour_has_its_op_and_operands():
    found = refute(LOOP.replace("TRIPS", "4"), "0 to 4", "0 to 5")
    step = parting(found.target_steps)
    assert (step.where, step.value) == ("memref.store at b.mlir:8 in trip 4", "undefined behaviour")
    assert step.operands == {"%v": "4", "%t": "a buffer with sizes [4], strides [1], offset 0", "%i": "4"}


def test_the_body_of_an_op_on_tensors_is_entered():
    source = """#id = affine_map<(i, j) -> (i, j)>
    func.func @f(%x: tensor<9x9xf32>) -> tensor<9x9xf32> {
      %y = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel", "parallel"]}
          ins(%x : tensor<9x9xf32>) outs(%x : tensor<9x9xf32>) {
      ^bb0(%a: f32, %b: f32):
        %c = arith.mulf %a, %a : f32
        linalg.yield %c : f32
      } -> tensor<9x9xf32>
      %r = arith.negf %y : tensor<9x9xf32>
      return %r : tensor<9x9xf32>
    }"""
    found = refute(source, "mulf", "addf")
    assert parting(found.target_steps).where == "arith.addf at b.mlir:6"
    assert found.target_steps[-1].value.endswith(f" at {list(found.position)} of 9x9")


GENERIC = """"func.func"() <{function_type = (i8) -> i8, sym_name = "f"}> ({
^bb0(%x: i8):
  %one = "arith.constant"() <{value = 1 : i8}> : () -> i8
  %low, %high = "arith.mului_extended"(%x, %one) : (i8, i8) -> (i8, i8)
  %both:2 = "arith.mului_extended"(%x, %x) : (i8, i8) -> (i8, i8)
  "func.return"(%low) : (i8) -> ()
}) : () -> ()"""
CUSTOM = """func.func @f(
    %x: i8) -> i8 {
  %one = arith.constant {note = "é"} 1 : i8
  %low, %high = arith.mului_extended %x, %one : i8
  %both:2 = arith.mului_extended %x, %x : i8
  return %low : i8
}"""


@pytest.mark.parametrize("text", [GENERIC, CUSTOM, CUSTOM.replace("\n", "\r\n")])
def test_each_part_of_a_file_keeps_its_lines_and_names(text):
    reading = mlir.Reading(f"{text}\n// -----\n\n{text}", "in.mlir", split=True, origins=mlir.Origins.LINES)
    for document, start in zip(reading.documents(), (0, 9), strict=True):
        (block,) = document.module.op.members()[0].regions[0]
        locations = [*block.argument_locations.values(), *(op.location for op in block.ops)]
        assert list(map(place, locations)) == [f"in.mlir:{start + line}" for line in range(2, 7)]
        assert list(map(names_in, locations)) == [["%x"], ["%one"], ["%low", "%high"], ["%both#0", "%both#1"], []]
