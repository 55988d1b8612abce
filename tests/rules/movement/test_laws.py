"""The laws over axis maps, on what no rule for one op reached."""

from dataclasses import replace

import pytest

import congrue
from congrue import Rules
from congrue.engine.ops import lookup
from congrue.engine.verification.instance_search import Search
from congrue.rules.movement.axes import having_axes

ROWS_OF_MATMUL = """func.func @f(%a: tensor<64x32xf32>, %b: tensor<32x16xf32>, %c: tensor<64x16xf32>, %i: index)
    -> tensor<2x16xf32> {
  %0 = linalg.matmul ins(%a, %b : tensor<64x32xf32>, tensor<32x16xf32>) outs(%c : tensor<64x16xf32>)
    -> tensor<64x16xf32>
  %1 = tensor.extract_slice %0[%i, 0] [2, 16] [1, 1] : tensor<64x16xf32> to tensor<2x16xf32>
  return %1 : tensor<2x16xf32>
}"""
TURNED_VECTOR = """func.func @f(%a: vector<2x3xi8>) -> vector<2x3xi8> {
  %0 = vector.transpose %a, [1, 0] : vector<2x3xi8> to vector<3x2xi8>
  %1 = math.ctpop %0 : vector<3x2xi8>
  %2 = vector.transpose %1, [1, 0] : vector<3x2xi8> to vector<2x3xi8>
  return %2 : vector<2x3xi8>
}"""
PART_OF_SORT = """func.func @f(%a: tensor<8x8xi32>) -> tensor<SHAPExi32> {
  %0 = "stablehlo.sort"(%a) <{dimension = 1 : i64, is_stable = true}> ({
  ^bb0(%x: tensor<i32>, %y: tensor<i32>):
    %less = stablehlo.compare LT, %x, %y : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<8x8xi32>) -> tensor<8x8xi32>
  %1 = stablehlo.slice %0 [BOUNDS] : (tensor<8x8xi32>) -> tensor<SHAPExi32>
  return %1 : tensor<SHAPExi32>
}"""


def test_a_slice_at_a_dynamic_offset_moves_through_a_linalg_product():
    result = congrue.optimize(ROWS_OF_MATMUL)
    assert result.after.work.flops < result.before.work.flops / 30


def test_transposes_of_a_vector_cancel_around_an_op():
    assert "transpose" not in congrue.optimize(TURNED_VECTOR, check=True).text


@pytest.mark.parametrize(("bounds", "shape", "moves"), [("0:2, 0:8", "2x8", True), ("0:8, 0:2", "8x2", False)])
def test_a_slice_moves_through_a_sort_only_across_the_sorted_axis(bounds, shape, moves):
    result = congrue.optimize(PART_OF_SORT.replace("BOUNDS", bounds).replace("SHAPE", shape))
    assert (result.text.index("stablehlo.slice") < result.text.index("stablehlo.sort")) == moves


def test_the_stablehlo_laws_merge_classes():
    assert all(
        rule.merges for rule in Rules.built_in().only("slice_through_op", "transpose_through_op", "op_of_transpose")
    )


@pytest.mark.parametrize("values", ["zip(xs, xs[1:] + xs[:1])", "enumerate(xs)"])
def test_a_comprehension_that_may_drop_an_operand_does_not_merge(values):
    (rule,) = Rules(f"rule r: stablehlo.add(*xs) == stablehlo.add(*[y for x, y in {values}])")
    assert not rule.merges


DRAWING = Rules.built_in().only("slice_through_partial_op", "transposes_cancel_around_op", "gather_through_op")


@pytest.mark.parametrize(
    "rule",
    [rule for rule in DRAWING if any(lookup(op).axes for op in having_axes(rule.fixed["source"]))],
    ids=lambda rule: rule.label,
)
def test_a_law_holds_for_each_op_that_the_verifier_only_draws_among(rule):
    judged = 0
    for op in (op for op in having_axes(rule.fixed["source"]) if lookup(op).axes):
        search = Search(replace(rule, fixed={**rule.fixed, "source": op}), 0, 0.05)
        for attempt in range(1, 24, 2):  # The odd attempts are those from examples. A refutation raises.
            if search.judged < 2:
                search.judge_another(attempt)
        judged += search.judged
    assert judged >= 2


def test_a_transpose_does_not_shift_the_axes_of_a_convolution_that_have_size_one():
    text = """func.func @f(%x: tensor<1x1x2x2xf32>, %k: tensor<1x1x1x1xf32>, %c: tensor<1x1x1x2xf32>)
        -> tensor<1x1x2x1xf32> {
      %0 = linalg.conv_2d_nchw_fchw ins(%x, %k : tensor<1x1x2x2xf32>, tensor<1x1x1x1xf32>)
        outs(%c : tensor<1x1x1x2xf32>) -> tensor<1x1x1x2xf32>
      %e = tensor.empty() : tensor<1x1x2x1xf32>
      %1 = linalg.transpose ins(%0 : tensor<1x1x1x2xf32>) outs(%e : tensor<1x1x2x1xf32>) permutation = [0, 2, 3, 1]
      return %1 : tensor<1x1x2x1xf32>
    }"""
    rule = """use movement.axes
    rule r: linalg.transpose(whole, _, permutation=p) => const(0)  if transposed(whole.head, p)"""
    assert not congrue.optimize(text, rules=rule, default_rules=False, trust_rules=True).report.fired["r"]


SORT_BY_TABLE = """func.func @f(%x: tensor<2x4xi8>, %t: tensor<2x2xi8>, %i: tensor<i8>) -> tensor<2x1xi8> {
  %zero = stablehlo.constant dense<0> : tensor<i8>
  %table = stablehlo.transpose %t, dims = [1, 0] : (tensor<2x2xi8>) -> tensor<2x2xi8>
  %0 = "stablehlo.sort"(%x) <{dimension = 0 : i64, is_stable = true}> ({
  ^bb0(%a: tensor<i8>, %b: tensor<i8>):
    %p = stablehlo.dynamic_slice %table, %a, %zero, sizes = [1, 1]
      : (tensor<2x2xi8>, tensor<i8>, tensor<i8>) -> tensor<1x1xi8>
    %q = stablehlo.dynamic_slice %table, %b, %zero, sizes = [1, 1]
      : (tensor<2x2xi8>, tensor<i8>, tensor<i8>) -> tensor<1x1xi8>
    %less = stablehlo.compare LT, %p, %q : (tensor<1x1xi8>, tensor<1x1xi8>) -> tensor<1x1xi1>
    %answer = stablehlo.reshape %less : (tensor<1x1xi1>) -> tensor<i1>
    stablehlo.return %answer : tensor<i1>
  }) : (tensor<2x4xi8>) -> tensor<2x4xi8>
  %1 = stablehlo.dynamic_slice %0, %zero, %i, sizes = [2, 1]
    : (tensor<2x4xi8>, tensor<i8>, tensor<i8>) -> tensor<2x1xi8>
  return %1 : tensor<2x1xi8>
}"""


@pytest.mark.parametrize("disable", [[], ["op_of_transpose"]])
def test_a_tensor_that_a_body_captures_keeps_its_transpose(disable):
    result = congrue.optimize(SORT_BY_TABLE, disable=disable)
    assert result.report.fired["gather_through_op"]
    assert congrue.check(SORT_BY_TABLE, result.text, effort=0.1)


def test_a_transpose_sinks_past_an_op_whose_result_is_also_transposed_back():
    text = """func.func @f(%a: tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<3x2xf32>) {
      %0 = stablehlo.transpose %a, dims = [1, 0] : (tensor<2x3xf32>) -> tensor<3x2xf32>
      %1 = stablehlo.abs %0 : tensor<3x2xf32>
      %2 = stablehlo.transpose %1, dims = [1, 0] : (tensor<3x2xf32>) -> tensor<2x3xf32>
      %3 = stablehlo.tanh %1 : tensor<3x2xf32>
      return %2, %3 : tensor<2x3xf32>, tensor<3x2xf32>
    }"""
    assert congrue.optimize(text).after.ops == 3


def test_a_slice_moves_once_the_op_under_it_has_lost_its_other_user():
    text = """func.func @f(%a: tensor<64x64xi32>) -> (tensor<1x64xi32>, tensor<64x64xi32>) {
      %0 = stablehlo.dot_general %a, %a, contracting_dims = [1] x [0]
        : (tensor<64x64xi32>, tensor<64x64xi32>) -> tensor<64x64xi32>
      %1 = stablehlo.slice %0 [0:1, 0:64] : (tensor<64x64xi32>) -> tensor<1x64xi32>
      %2 = stablehlo.not %0 : tensor<64x64xi32>
      %4 = stablehlo.xor %2, %0 : tensor<64x64xi32>
      return %1, %4 : tensor<1x64xi32>, tensor<64x64xi32>
    }"""
    rules = """rule apart: stablehlo.not(x) => stablehlo.subtract(const(-1), x)  if x.is_signless and x.width > 1
               rule ones: stablehlo.xor(stablehlo.subtract(const(-1), x), x) => const(-1)
                   if x.is_signless and x.width > 1"""
    assert congrue.optimize(text, rules=rules, trust_rules=True).after.work.flops < 64**3 / 10
