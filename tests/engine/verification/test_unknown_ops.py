"""A refutation may not rest on what an op without a meaning is made to give."""

import pytest

import congrue
from support.pairs import REFUTED, UNJUDGED, judged

CONSTANTS = "%c0 = arith.constant 0 : i32; %c1 = arith.constant 1 : i32; %k = arith.constant 42 : i32;"
ITSELF = "%r = arith.ori %a, %a : i32"


def after(op, source, target, prelude=""):
    texts = (f"{CONSTANTS} %a = {op}(%x) : (i32) -> i32; {each}" for each in (source, target))
    return judged("%x: i32", "i32", *texts, prelude)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("%r = arith.maxsi %a, %c0 : i32", ITSELF),
        ("%p = arith.cmpi eq, %a, %k : i32; %r = arith.extui %p : i1 to i32", "%r = arith.ori %c1, %c1 : i32"),
        ("%r = arith.divui %c0, %c1 : i32", "%r = arith.divui %c0, %a : i32"),
    ],
)
def test_a_difference_that_needs_a_made_up_result_is_not_judged(source, target):
    verdict = after('"vendor.absolute"', source, target)
    assert verdict.status is UNJUDGED and "vendor.absolute" in verdict.detail
    assert after("func.call @any", source, target, "func.func private @any(i32) -> i32\n").status is REFUTED


@pytest.mark.parametrize(
    ("source", "target"),
    [(ITSELF, "%r = arith.addi %a, %c1 : i32"), ("%r = arith.addi %x, %c1 : i32", "%r = arith.subi %x, %c1 : i32")],
)
def test_a_difference_whatever_the_op_gives_is_refuted(source, target):
    assert after('"vendor.absolute"', source, target).status is REFUTED


def test_an_upstream_op_may_not_care_for_the_order_of_its_operands():
    texts = (f'%r = "spirv.IAdd"({each}) : (i32, i32) -> i32' for each in ("%x, %y", "%y, %x"))
    assert judged("%x: i32, %y: i32", "i32", *texts).status is UNJUDGED


def test_a_custom_call_has_a_meaning_that_is_not_known():
    call = "%{} = stablehlo.custom_call @sorted({}) : ($T) -> $T;".format
    verdict = judged("%x: $T", "tensor<2xi32>", call("a", "%x") + call("r", "%a"), call("r", "%x"))
    assert verdict.status is UNJUDGED


def test_a_path_that_cannot_be_run_is_not_passed():
    size = "%z = arith.constant 0 : index; %k = arith.constant 3 : index; %n = tensor.dim %x, %z : tensor<?xi8>;"
    branch = (
        "%p = arith.cmpi eq, %n, %k : index; %r = scf.if %p -> index {"
        "%w = arith.constant dense_resource<gone> : tensor<4xi64>; %e = tensor.extract %w[%z] : tensor<4xi64>;"
        "%i = arith.index_cast %e : i64 to index; scf.yield %i : index } else { scf.yield %n : index }"
    )
    plain = size + "%r = arith.ori %n, %n : index"
    assert judged("%x: tensor<?xi8>", "index", plain, size + branch).status is UNJUDGED
    assert judged("%x: tensor<?xi8>", "index", size + branch, plain).status is UNJUDGED


def test_an_op_without_a_meaning_may_depend_on_the_symbol_that_it_names():
    source = """ml_program.global private mutable @g(dense<1> : tensor<i8>) : tensor<i8>
    func.func @f() -> tensor<i8> { %r = ml_program.global_load @g : tensor<i8>  return %r : tensor<i8> }"""
    verdict = congrue.check(source, source.replace("dense<1>", "dense<2>"))
    assert verdict.status is UNJUDGED and "@g" in verdict.detail


@pytest.mark.parametrize(("second", "holds"), [(1, True), (2, False)])
def test_an_unrolled_unknown_op_must_get_the_same_operands(second, holds):
    use = '"my.use"(%{}) : (index) -> ()\n'.format
    loop = f"func.func @f() {{ affine.for %i = 0 to 2 {{ {use('i')} }} return }}"
    constants = f"%a = arith.constant 0 : index\n%b = arith.constant {second} : index\n"
    verdict = congrue.check(loop, f"func.func @f() {{ {constants} {use('a')} {use('b')} return }}", effort=0.1)
    assert bool(verdict) == holds and (verdict.counterexample is None) == holds
