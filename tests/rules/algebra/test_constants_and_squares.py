"""Under `reassoc`, constants do not swallow each other, and a Gram matrix in `linalg` keeps its factors."""

import numpy as np
import pytest

import congrue

DIALECTS = {
    "arith": ("f32", "arith.constant {}", {"+": "arith.addf", "-": "arith.subf", "*": "arith.mulf"}),
    "stablehlo": (
        "tensor<f32>",
        "stablehlo.constant dense<{}>",
        {"+": "stablehlo.add", "-": "stablehlo.subtract", "*": "stablehlo.multiply"},
    ),
}


def twice(dialect, first, a, second, b):
    """`(a ∘ x) ∘ b`, optimised."""
    type, constant, ops = DIALECTS[dialect]
    program = f"""func.func @f(%x: {type}) -> {type} {{
      %a = {constant.format(f"{a:e}")} : {type}
      %b = {constant.format(f"{b:e}")} : {type}
      %0 = {ops[first]} %a, %x : {type}
      %1 = {ops[second]} %0, %b : {type}
      return %1 : {type}
    }}"""
    return congrue.optimize(program, fast_math=True).text


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    ("steps", "x", "expected"),
    [(("-", 1, "+", 1e-10), 1, 1e-10), (("+", -1, "+", 1e-10), 1, 1e-10), (("*", 1e-30, "*", 1e-30), 1e35, 1e-25)],
)
def test_a_small_constant_is_not_lost(dialect, steps, x, expected):
    (run,) = congrue.run(twice(dialect, *steps), "f", [np.float32(x)])
    np.testing.assert_allclose(run.results[0], expected, rtol=1e-6)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(("op", "a", "b"), [("+", 0.1, 0.7), ("+", 4096, 1), ("*", 0.1, 1e9)])
def test_other_constants_are_gathered(dialect, op, a, b):
    assert twice(dialect, op, a, op, b).count(DIALECTS[dialect][2][op]) == 1


def test_a_mean_in_f16_is_not_factored():
    program = """func.func @f(%a: f16, %b: f16, %w: f16) -> f16 {
      %0 = arith.mulf %w, %a : f16
      %1 = arith.mulf %w, %b : f16
      %2 = arith.addf %0, %1 : f16
      return %2 : f16
    }"""
    (run,) = congrue.run(congrue.optimize(program, fast_math=True).text, "f", [40000.0, 40000.0, 0.5])
    assert run.results[0] == 40000


GRAM = """func.func @f(%a: tensor<64x2xE>, %b: tensor<2x8xE>) -> tensor<8x8xE> {
  %tall = arith.constant dense<ZERO> : tensor<64x8xE>
  %wide = arith.constant dense<ZERO> : tensor<8x64xE>
  %square = arith.constant dense<ZERO> : tensor<8x8xE>
  %y = linalg.matmul ins(%a, %b : tensor<64x2xE>, tensor<2x8xE>) outs(%tall : tensor<64x8xE>) -> tensor<64x8xE>
  %t = linalg.transpose ins(%y : tensor<64x8xE>) outs(%wide : tensor<8x64xE>) permutation = [1, 0]
  %g = linalg.matmul ins(%t, %y : tensor<8x64xE>, tensor<64x8xE>) outs(%square : tensor<8x8xE>) -> tensor<8x8xE>
  return %g : tensor<8x8xE>
}"""


@pytest.mark.parametrize(("element", "zero", "is_regrouped"), [("f32", "0.0", False), ("i32", "0", True)])
def test_a_gram_matrix_is_regrouped_only_where_that_is_exact(element, zero, is_regrouped):
    result = congrue.optimize(GRAM.replace("ZERO", zero).replace("xE", f"x{element}"), fast_math=True)
    assert (result.before.work.flops > 2 * result.after.work.flops) == is_regrouped
