"""Comparisons that a loop's counter settles."""

from collections import Counter

import pytest

import congrue
from congrue import mlir
from congrue.engine import passes
from congrue.engine.options import Options
from congrue.engine.passes.context import Context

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


def nest(depth):
    """Each loop adds its counter to the total, unless that is negative."""
    opening = """%r{n}:2 = stablehlo.while(%i{n} = %zero, %v{n} = %v{outer}) : tensor<i32>, tensor<i32>
    cond {{
      %more = stablehlo.compare LT, %i{n}, %end : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    }} do {{
    """
    closing = """%test = stablehlo.compare LT, %i{n}, %zero : (tensor<i32>, tensor<i32>) -> tensor<i1>
      %sum = stablehlo.add {inner}, %i{n} : tensor<i32>
      %w = stablehlo.select %test, %zero, %sum : tensor<i1>, tensor<i32>
      %next = stablehlo.add %i{n}, %one : tensor<i32>
      stablehlo.return %next, %w : tensor<i32>, tensor<i32>
    }}
    """
    text = ""
    for n in range(depth, 0, -1):
        text = opening.format(n=n, outer=n - 1) + text + closing.format(n=n, inner=f"%r{n + 1}#1" if text else f"%v{n}")
    return f"""func.func @f(%v0: tensor<i32>) -> tensor<i32> {{
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %one = stablehlo.constant dense<1> : tensor<i32>
      %end = stablehlo.constant dense<2> : tensor<i32>
      {text} return %r1#1 : tensor<i32>
    }}"""


def test_a_nest_is_settled_with_work_in_proportion_to_its_depth(monkeypatch):
    calls, operands = Counter(), Context.operands
    monkeypatch.setattr(Context, "operands", lambda self, op: calls.update([depth]) or operands(self, op))
    for depth in (10, 40):
        fired = Counter()
        passes.simplify(mlir.read(nest(depth)).module.op, Options(), fired)
        assert fired["counter_range"] == depth
    assert calls[40] < 5 * calls[10]
    congrue.optimize(nest(3), check=True)
