"""Branches and loops over types that `mlir-runner` cannot run. The converter's verifier and the checker judge them."""

from itertools import product

import congrue
from congrue import mlir
from congrue.engine.verification import judge

QUANTISED = "!quant.uniform<i8:f32, 0.5:3>"
ELEMENTS = ["bf16", "complex<f32>", QUANTISED]
ENCODINGS = ["", ', "packed"']
# What a region yields, and what its op gives.
TYPES = [
    *((f"tensor<{each}>",) * 2 for each in ELEMENTS),
    *((f"tensor<{inner}x{each}>", f"tensor<?x{each}>") for each in ELEMENTS for inner in "2?"),
    ("tensor<?xf32, #stablehlo.bounds<4>>",) * 2,
    ("!stablehlo.token",) * 2,
]
ARMS = "({ stablehlo.return %a : INNER }, { stablehlo.return %b : INNER })"
COUNTED = """%zero = stablehlo.constant dense<0> : tensor<i32>
    %one = stablehlo.constant dense<1> : tensor<i32>
    %trips = stablehlo.constant dense<TRIPS> : tensor<i32>
    %count, %r, %other = "stablehlo.while"(%zero, %a, %b) ({
    ^bb0(%i: tensor<i32>, %x: INNER, %y: INNER):
      %more = stablehlo.compare LT, %i, %trips : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    }, {
    ^bb0(%i: tensor<i32>, %x: INNER, %y: INNER):
      %next = stablehlo.add %i, %one : tensor<i32>
      stablehlo.return %next, CARRIED : tensor<i32>, INNER, INNER
    }) : (tensor<i32>, INNER, INNER) -> (tensor<i32>, OUTER, INNER)"""
BODIES = [
    f'%r = "stablehlo.if"(%c) {ARMS} : (tensor<i1>) -> OUTER',
    f'%r = "stablehlo.if"(%c) {ARMS.replace("%b", "%a")} : (tensor<i1>) -> OUTER',
    f'%k = stablehlo.constant dense<false> : tensor<i1>\n%r = "stablehlo.if"(%k) {ARMS} : (tensor<i1>) -> OUTER',
    f'%k = stablehlo.constant dense<7> : tensor<i32>\n%r = "stablehlo.case"(%k) {ARMS} : (tensor<i32>) -> OUTER',
    *(COUNTED.replace("TRIPS", n).replace("CARRIED", each) for n, each in product("013", ["%x, %y", "%y, %x"])),
]
HLO = "func.func @f{}(%c: tensor<i1>, %a: INNER, %b: INNER) -> OUTER {{\n{}\nreturn %r : OUTER\n}}"
SCF = """func.func @g{0}(%t: tensor<2x{1}{2}>, %e: tensor<1x{1}>, %n: index) -> tensor<?x{1}{3}> {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %any = tensor.cast %t : tensor<2x{1}{2}> to tensor<?x{1}{3}>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%x = %any) -> tensor<?x{1}{3}> {{
    %y = tensor.insert_slice %e into %x[%i] [1] [1] : tensor<1x{1}> into tensor<?x{1}{3}>
    scf.yield %y : tensor<?x{1}{3}>
  }}
  return %r : tensor<?x{1}{3}>
}}"""


def optimized(functions):
    result = congrue.optimize("\n".join(functions), generic=True)
    mlir.write(mlir.read(result.text))  # the converter verifies it
    return result


def test_each_pass_keeps_each_type():
    functions = [
        HLO.format(number, body).replace("INNER", inner).replace("OUTER", outer)
        for number, ((inner, outer), body) in enumerate(product(TYPES, BODIES))
    ]
    functions += [SCF.format(number, *each) for number, each in enumerate(product(ELEMENTS, ENCODINGS, ENCODINGS))]
    assert {"if_to_select", "constant_branch", "one_trip", "cast_through_loop"} <= set(
        optimized(functions).report.fired
    )
    # No pass reads an element, so one kind of them is enough for the checker.
    sample = [each for each in functions if "%a: tensor<2xbf16>" in each or "%a: tensor<bf16>" in each]
    texts = ("\n".join(sample), optimized(sample).text)
    verdict = judge(*(mlir.read(each).module.op for each in texts), prove=False, index_width=64)
    assert verdict, str(verdict)


def test_a_loop_keeps_the_encoding_of_what_it_carries():
    """An encoding says how a tensor is stored, so a cast between two is work that the loop depends on."""
    for given, carried in product(ENCODINGS, ENCODINGS):
        module = mlir.read(congrue.optimize(SCF.format(0, "bf16", given, carried), generic=True).text).module.op
        (loop,) = (op for op in module.walk() if op.name == "scf.for")
        assert loop.results[0].type.text == f"tensor<{'2' if given == carried else '?'}xbf16{carried}>"
