"""Valid MLIR that uses every corner of the syntax, and random damage to it."""

import re

GENERIC = r"""// a comment with "quotes and { brackets
#map = affine_map<(d0) -> (d0)>
#set = affine_set<(d0) : (d0 - 1 >= 0, d0 <= 9)>
!pair = tuple<i32, tensor<2x?xf32>>
"builtin.module"() ({
  "func.func"() <{function_type = (i32, i1) -> i32, sym_name = "f"}> ({
  ^entry(%x: i32 loc("x.py":1:2), %c: i1):
    %one = "arith.constant"() <{value = 1 : i32}> : () -> i32 loc(#here)
    "cf.br"()[^first] : () -> ()
  ^second(%y: i32):
    %sum = "arith.addi"(%y, %late) <{overflowFlags = #arith.overflow<none>}> : (i32, i32) -> i32
    "func.return"(%sum) : (i32) -> ()
  ^first:
    %late = "arith.muli"(%x, %one) <{overflowFlags = #arith.overflow<nsw>}> : (i32, i32) -> i32
    %two:2, %pair = "my.three"(%x) {"odd key" = "a \" > } b", map = [#map, #set], unit} : (i32) -> (i32, i32, !pair)
    "cf.br"(%two#1)[^second] : (i32) -> ()
  }) : () -> ()
  "my.graph"() ({
    %a = "my.node"(%b) <3 : i8> : (f32) -> f32
    %b = "my.node"(%a#0) {w = dense_resource<blob> : tensor<1xi32>} : (f32) -> (f32)
    %f = "my.closure"() : () -> ((i32) -> !my.type<"x>", [1]>)
  }, {}, {^empty:}) : () -> ()
}) : () -> ()
#here = loc(callsite("g" at "y.py":3:4))
{-# dialect_resources: {builtin: {blob: "0x0400000001000000"}} #-}
"""

RESPELLED = """shard.grid @g(shape = 2x?)
sdy.mesh @m = <["a"=2]>
func @f(%x: tensor<4xf32>, %i: index) -> tensor<4xf32> {
  %0 = shard.all_reduce %x on @g grid_axes = [1, 0] reduction = max : tensor<4xf32> -> tensor<4xf32>
  %1 = shard.broadcast %0 on @g grid_axes = [0, 1] root = [0, %i] : (tensor<4xf32>, index) -> tensor<4xf32>
  %2 = index.cmp slt(%i, %i)
  %3 = memref.alloc() {alignment = 64} : memref<4xf32>
  %4 = sdy.manual_computation(%1) in_shardings=[<@m, [{}]>] out_shardings=[<@m, [{}]>] manual_axes={"a"}
      (%y: tensor<4xf32>) {
    %5 = mhlo.add %y, %y : tensor<4xf32>
    sdy.return %5 : tensor<4xf32>
  } : (tensor<4xf32>) -> tensor<4xf32>
  check.expect_almost_eq_const %4, dense<1.0> : tensor<4xf32> {tolerance = 0.1 : f64}
  return %4 : tensor<4xf32> loc("a.py":1:1)
}
"""

_TOKEN = re.compile(r'"[\w.]*"|[%^#!@]?\w+|\s+|.')
_NOISE = [*'(){}[]<>",:=%^#!\\\n\0é²', "->", "//", "loc(", "{-#", "9" * 5000, "#0", ":0", "tensor<", "complex<>"]


def mutate(text, chance):
    """`text` with one to three tokens dropped, replaced, added or swapped, or cut short."""
    tokens = _TOKEN.findall(text)
    for _ in range(chance.randint(1, 3)):
        here, there = chance.randrange(len(tokens)), chance.randrange(len(tokens))
        match chance.randrange(11):
            case 0 | 1:
                tokens[here] = ""
            case 2 | 3:
                tokens[here] = tokens[there]
            case 4 | 5:
                tokens.insert(here, chance.choice(_NOISE))
            case 6 | 7:
                tokens[here] = chance.choice([each for each in tokens if each[:1] == tokens[here][:1]])
            case 8 | 9:
                tokens[here], tokens[there] = tokens[there], tokens[here]
            case _:
                del tokens[here + 1 :]
    return "".join(tokens)
