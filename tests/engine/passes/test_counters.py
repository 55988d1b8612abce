"""Comparisons that a loop's counter settles."""

import pytest

import congrue

LOOP = """func.func @f(%x: tensor<i32>) -> tensor<i32> {{
  %zero = stablehlo.constant dense<0> : tensor<{T}>
  %one = stablehlo.constant dense<1> : tensor<{T}>
  %end = stablehlo.constant dense<10> : tensor<{T}>
  %k = stablehlo.constant dense<{k}> : tensor<{T}>
  %r:2 = stablehlo.while(%i = %zero, %v = %x) : tensor<{T}>, tensor<i32>
  cond {{
    %more = stablehlo.compare LT, %i, %end : (tensor<{T}>, tensor<{T}>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  }} do {{
    %j = stablehlo.{op} %i, %k : tensor<{T}>
    %test = stablehlo.compare {direction}, %j, %zero : (tensor<{T}>, tensor<{T}>) -> tensor<i1>
    %twice = stablehlo.add %v, %v : tensor<i32>
    %other = stablehlo.xor %twice, %x : tensor<i32>
    %w = stablehlo.select %test, %twice, %other : tensor<i1>, tensor<i32>
    %next = stablehlo.add %i, %one : tensor<{T}>
    stablehlo.return %next, %w : tensor<{T}>, tensor<i32>
  }}
  return %r#1 : tensor<i32>
}}"""


@pytest.mark.parametrize(
    ("type", "op", "k", "direction", "is_settled"),
    [
        ("i8", "multiply", 14, "LT", True),
        ("i8", "multiply", 15, "LT", False),  # the last product wraps
        ("i8", "subtract", 9, "LT", False),
        ("i8", "subtract", 10, "LT", True),
        ("i8", "remainder", 3, "LT", True),
        ("ui8", "add", 246, "EQ", True),
        ("ui8", "add", 247, "EQ", False),
    ],
)
def test_only_what_holds_on_every_trip_is_settled(type, op, k, direction, is_settled):
    source = LOOP.format(T=type, op=op, k=k, direction=direction)
    result = congrue.optimize(source)
    assert ("counter_range" in result.report.fired) is is_settled
    assert congrue.check(source, result.text, effort=0.1)
