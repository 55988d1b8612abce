"""Laws of powers that hold only for some bases."""

import pytest

import congrue


@pytest.mark.parametrize(("base", "powers"), [("abs", 1), ("negate", 2)])
def test_exponents_are_added_only_where_their_rounding_cannot_change_the_sign(base, powers):
    """In bf16, 256 + 1 is 256."""
    type = "tensor<4xbf16>"
    program = f"""func.func @f(%y: {type}, %a: {type}, %b: {type}) -> {type} {{
      %x = stablehlo.{base} %y : {type}
      %p = stablehlo.power %x, %a : {type}
      %q = stablehlo.power %x, %b : {type}
      %r = stablehlo.multiply %p, %q : {type}
      return %r : {type} }}"""
    assert congrue.optimize(program, fast_math=True, cost="ops").text.count("stablehlo.power") == powers
