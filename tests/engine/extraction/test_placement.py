"""Where ops may stand, and what passes through untouched."""

import subprocess

import pytest

import congrue
from support import shared_files, tool
from support.programs import function, ops_in, rewritten

ADD_ZERO = "rule add_zero: arith.addi(x, const(0)) == x"
REFINEMENTS = """
rule divide_self: arith.divui(x, x) => const(1)
rule divide_zero: arith.divui(const(0), x) => const(0)
rule subtract_self: arith.subi(x, x) => const(0)
rule cancel: arith.xori(arith.xori(a, b), arith.xori(b, c)) => arith.xori(a, c)
"""


@pytest.mark.parametrize("path", shared_files("cases/traps.mlir"))
@pytest.mark.parametrize("library", [True, False])
def test_the_traps_hold_under_refinements_that_disagree(path, library):
    fired = set()
    for disabled in ((), "divide_self", "divide_zero"):
        result = congrue.optimize(
            path.read_text(), rules=REFINEMENTS, trust_rules=True, disable=disabled, default_rules=library
        )
        subprocess.run([tool("FileCheck"), path], input=result.text, text=True, check=True)
        fired |= set(result.report.fired)
    assert fired >= {"divide_self", "divide_zero", "cancel"}


def test_a_division_is_not_moved_above_the_call_that_may_not_return():
    program = function(
        "%a: i32, %b: i32",
        "i32, i32",
        "%early = arith.muli %a, %b : i32",
        '"my.exit_if_zero"(%b) : (i32) -> ()',
        "%q = arith.divui %a, %b : i32",
        "%zero = arith.subi %q, %q : i32",
        "%late = arith.addi %early, %zero : i32",
        "%late, %q",
    )
    result = rewritten(program, REFINEMENTS + ADD_ZERO)
    assert ops_in(result) == ["muli", "exit_if_zero", "divui"]


def test_work_is_not_drawn_into_a_loop():
    program = function(
        "%a: i32, %b: i32, %n: i32",
        "i32",
        "%one = arith.constant 1 : i32",
        "%outside = arith.addi %a, %b : i32",
        "%r = scf.for %i = %one to %n step %one iter_args(%s = %a) -> i32 : i32 {",
        "%t = arith.addi %outside, %s : i32",
        "scf.yield %t : i32 }",
        "%r",
    )
    rule = "rule r: arith.addi(arith.addi(a, b), c) == arith.addi(a, arith.addi(b, c))"
    assert ops_in(rewritten(program, rule)) == ["addi", "for", "addi"]


def test_values_are_shared_only_with_blocks_that_they_dominate():
    program = """func.func @f(%p: i1, %a: i32) -> i32 {
      cf.cond_br %p, ^left, ^right
    ^after:
      %again = arith.muli %a, %a : i32
      return %again : i32
    ^left:
      %l = arith.muli %a, %a : i32
      "my.use"(%l) : (i32) -> ()
      cf.br ^after
    ^right:
      %r = arith.muli %a, %a : i32
      return %r : i32
    ^never:
      return %l : i32
    }"""
    assert ops_in(rewritten(program)).count("muli") == 2


def test_an_unknown_region_is_optimised_and_keeps_its_own_constants():
    program = function(
        "%a: i32",
        "i32",
        "%seven = arith.constant 7 : i32",
        '"my.kernel"() ({ ^bb0(%x: i32):',
        "%zero = arith.constant 0 : i32",
        "%own = arith.constant 7 : i32",
        "%y = arith.addi %x, %zero : i32",
        '"my.end"(%y, %own) : (i32, i32) -> () }) {tag = "kept"} : () -> ()',
        "%seven",
    )
    result = rewritten(program, ADD_ZERO)
    assert ops_in(result) == ["kernel", "end"]
    assert result.text.count("arith.constant 7") == 2
    assert 'tag = "kept"' in result.text


def test_a_graph_region_may_use_a_value_above_its_definition():
    program = """"my.graph"() ({
      %0 = "arith.addi"(%1, %1) : (i32, i32) -> i32
      %1 = "arith.muli"(%0, %0) : (i32, i32) -> i32
      "my.use"(%1, %2) : (i32, i32) -> ()
      %2 = "arith.constant"() <{value = 1 : i32}> : () -> i32
    }) : () -> ()"""
    text = congrue.optimize(program).text
    subprocess.run([tool("mlir-opt"), "--allow-unregistered-dialect"], input=text, text=True, check=True)
    assert ops_in(text) == ["graph", "addi", "muli", "use"]


def test_annotations_and_locations_survive():
    program = function(
        "%a: i32",
        "i32, i32, i32",
        "%zero = arith.constant 0 : i32",
        '%0 = arith.addi %a, %zero {my.sharding = "x"} : i32',
        "%1 = arith.addi %a, %zero : i32",
        '%2 = arith.muli %a, %a : i32 loc("model.py":12:3)',
        "%0, %1, %2",
    )
    text = rewritten(program, ADD_ZERO + "\nrule r: arith.muli(x, x) => arith.andi(x, x)").text
    assert ops_in(text) == ["addi", "andi"]
    assert 'my.sharding = "x"' in text
    assert '"model.py":12:3' in text


def test_a_payload_is_optimised_with_the_constants_around_it_and_then_shared():
    mapped = """linalg.map ins(%t : tensor<4xi32>) outs(%t : tensor<4xi32>) (%x: i32, %o: i32) {
      %s = arith.addi %x, %zero : i32
      %m = arith.muli %s, %k : i32
      linalg.yield %m : i32 }"""
    program = function(
        "%t: tensor<4xi32>, %k: i32",
        "tensor<4xi32>, tensor<4xi32>",
        "%zero = arith.constant 0 : i32",
        f"%0 = {mapped}",
        f"%1 = {mapped}",
        "%0, %1",
    )
    assert ops_in(rewritten(program, ADD_ZERO, check=True)) == ["map", "muli"]


@pytest.mark.parametrize(
    "path",
    [
        each
        for folder in ("models", "wasteful", "chains", "upstream", "stablehlo-simplify")
        for each in shared_files(f"corpus/{folder}/*.mlir")
    ],
)
def test_the_corpus_comes_out_as_valid_mlir_that_costs_no_more(path):
    result = congrue.optimize(path.read_text(), split_input_file=True)
    assert len(congrue.mlir.read_all(result.text)) == len(result.documents)
    assert result.after.cost <= result.before.cost
