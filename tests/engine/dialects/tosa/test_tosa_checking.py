"""What `check` lets a target do to a TOSA program, and what `opt` does to one."""

import subprocess

import pytest

import congrue
from soaking.oracles import TOSA_LOWERING
from support import tool

T, ROW, ZERO = "tensor<1x4x4xf32>", "tensor<1x4x1xf32>", "tensor<1xf32>"
FLAG, COUNT = "tensor<i1>", "tensor<i32>"


def check(source, target):
    return congrue.check(source, target, effort=0.03, index_width=64, mlir_opt=tool("mlir-opt"))


def after(passes, text):
    return subprocess.check_output(
        [tool("mlir-opt"), f"--pass-pipeline=builtin.module({passes})"], input=text, text=True
    )


def function(body, result=T):
    return f"""func.func @f(%a: {T}, %b: {T}) -> {result} {{
      %zero = "tosa.const"() <{{values = dense<0.0> : {ZERO}}}> : () -> {ZERO}
      {body}
      return %r : {result}
    }}"""


def product(*reversals):
    """Reversing the inner axis of both operands only changes the order of the sums."""
    lines = [
        f"%{name}{name} = tosa.reverse %{name} {{axis = {axis} : i32}} : ({T}) -> {T}"
        for name, axis in zip("ab", reversals)
    ]
    operands = "%aa, %bb" if reversals else "%a, %b"
    return function(
        "\n".join([*lines, f"%r = tosa.matmul {operands}, %zero, %zero : ({T}, {T}, {ZERO}, {ZERO}) -> {T}"])
    )


def test_a_product_may_be_summed_in_any_order_but_of_the_same_terms():
    assert check(product(), product(2, 1))
    assert check(product(), product(2, 2)).counterexample


def test_a_function_may_be_off_by_its_stated_error_and_no_more():
    def scaled(factor):
        return function(f"""%e = math.exp %a : {T}
          %k = arith.constant dense<{factor}> : {T}
          %small = arith.constant dense<0.5> : {T}
          %is_small = arith.cmpf olt, %e, %small : {T}
          %off = arith.mulf %e, %k : {T}
          %r = arith.select %is_small, %off, %e : tensor<1x4x4xi1>, {T}""")

    source = function(f"%r = tosa.exp %a : ({T}) -> {T}")
    assert check(source, scaled("0.99999994"))
    assert check(source, scaled("0.999")).counterexample


def test_a_cosine_may_lose_half_of_its_bits():
    def moved(step):
        return function(
            f"%c = math.cos %a : {T}\n%k = arith.constant dense<{step}> : {T}\n%r = arith.addf %c, %k : {T}"
        )

    source, replay = function(f"%r = tosa.cos %a : ({T}) -> {T}"), str([[[[0.5] * 4] * 4]] * 2)
    assert congrue.check(source, moved("2.0e-4"), replay=replay, function="f")
    assert congrue.check(source, moved("2.0e-2"), replay=replay, function="f").counterexample


def test_the_lowering_of_a_maximum_loses_infinity():
    source = function(f"%r = tosa.reduce_max %a {{axis = 2 : i32}} : ({T}) -> {ROW}", ROW)
    assert "-inf in the source" in str(check(source, after(TOSA_LOWERING[:-1], source)))


def test_a_product_with_a_shift_is_lowered_to_a_scaling_by_any_sign():
    source = f"""func.func @f(%a: {COUNT}, %b: {COUNT}) -> {COUNT} {{
      %shift = "tosa.const"() <{{values = dense<1> : tensor<1xi8>}}> : () -> tensor<1xi8>
      %r = tosa.mul %a, %b, %shift : ({COUNT}, {COUNT}, tensor<1xi8>) -> {COUNT}
      return %r : {COUNT}
    }}"""
    target = after("func.func(tosa-to-linalg)", source)
    assert "tosa.apply_scale" in target and check(source, target)


COUNTING = f"""func.func @f(%n: {COUNT}, %c: {FLAG}) -> {COUNT} {{
  %step = "tosa.const"() <{{values = dense<3> : {COUNT}}}> : () -> {COUNT}
  %end = tosa.while_loop (%i = %step) : ({COUNT}) -> {COUNT} {{
    %limit = tosa.clamp %n {{min_val = 0 : i32, max_val = 20 : i32}} : ({COUNT}) -> {COUNT}
    %going = tosa.greater %limit, %i : ({COUNT}, {COUNT}) -> {FLAG}
    tosa.yield %going : {FLAG}
  }} do {{
  ^body(%i: {COUNT}):
    %next = tosa.add %i, %step : ({COUNT}, {COUNT}) -> {COUNT}
    tosa.yield %next : {COUNT}
  }}
  %r = tosa.cond_if %c (%x = %end) : {FLAG} ({COUNT}) -> {COUNT} {{
  ^then(%x: {COUNT}):
    tosa.yield %x : {COUNT}
  }} else {{
  ^otherwise(%x: {COUNT}):
    %y = tosa.bitwise_not %x : ({COUNT}) -> {COUNT}
    tosa.yield %y : {COUNT}
  }}
  return %r : {COUNT}
}}"""


def test_control_flow():
    assert [congrue.run(COUNTING, "f", [10, flag])[0].results for flag in (True, False)] == [[12], [~12]]
    assert check(COUNTING, after(TOSA_LOWERING[:-1], COUNTING))
    assert check(COUNTING, COUNTING.replace("tosa.greater", "tosa.greater_equal")).counterexample


SWAPPING = f"""tosa.variable @v = dense<5> : {COUNT}
func.func @f(%x: {COUNT}) -> {COUNT} {{
  %old = tosa.variable_read @v : {COUNT}
  tosa.variable_write @v, %x : {COUNT}
  %new = tosa.variable_read @v : {COUNT}
  %r = tosa.bitwise_xor %old, %new : ({COUNT}, {COUNT}) -> {COUNT}
  return %r : {COUNT}
}}"""


def test_a_variable_holds_state_between_calls():
    assert congrue.run(congrue.optimize(SWAPPING).text, "f", [1])[0].results == [4]
    forwarded = SWAPPING.replace("%old, %new", "%old, %x")
    assert check(SWAPPING, forwarded)
    assert check(SWAPPING, forwarded.replace("@v, %x", "@v, %old")).counterexample
    initial = f'"tosa.const"() <{{values = dense<5> : {COUNT}}}> : () ->'
    assert check(SWAPPING, SWAPPING.replace("tosa.variable_read @v :", initial, 1)).counterexample


@pytest.mark.parametrize("converter", ["mlir-opt", None])
def test_opt_shares_ops_and_keeps_the_syntax_of_mlir_22(converter):
    largest = f"tosa.maximum %a, %b {{nan_mode = IGNORE}} : ({T}, {T}) -> {T}"
    source = function(f"""%x = {largest}
      %y = {largest}
      %same = tosa.const_shape {{values = dense<[1, 4, 4]> : tensor<3xindex>}} : () -> !tosa.shape<3>
      %z = tosa.reshape %y, %same : ({T}, !tosa.shape<3>) -> {T}
      %r = tosa.matmul %x, %z, %zero, %zero : ({T}, {T}, {ZERO}, {ZERO}) -> {T}""")
    text = congrue.optimize(source, mlir_opt=converter and tool(converter)).text
    assert text.count("{nan_mode = IGNORE}") == 1 and "arith." not in text
    assert after("", text).split() == text.split()


def test_the_older_syntax_is_still_verified():
    with pytest.raises(congrue.CongrueError, match=r":3:\d+: error: 'tosa.reverse' op"):
        congrue.optimize(function(f"%r = tosa.reverse %a {{axis = 7 : i32}} : ({T}) -> {T}"))


def test_the_newer_syntax_is_kept():
    line = f"tosa.reduce_max %arg0 axis(2) nan_mode<IGNORE> : ({T}) -> {ROW}"
    assert line in congrue.optimize(f"func.func @f(%arg0: {T}) -> {ROW} {{ %r = {line} return %r : {ROW} }}").text
