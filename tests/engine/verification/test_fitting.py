"""Inputs are found that a program's accesses and assertions accept, and otherwise the trap is named."""

import pytest

from congrue import mlir
from congrue.engine.verification import Status, judge


def judged(*texts, **options):
    modules = (mlir.read(each, "a.mlir", origins=mlir.Origins.LINES).module for each in texts)
    return judge(*modules, index_width=64, explains=False, prove=False, **options)


FITS = {
    "a product": """func.func @f(%x: tensor<?x?xi32>, %a: index, %b: index) -> tensor<?x17x?x23xi32> {
      %y = tensor.expand_shape %x [[0, 1], [2, 3]] output_shape [%a, 17, %b, 23]
          : tensor<?x?xi32> into tensor<?x17x?x23xi32>
      %r = arith.addi %y, %y : tensor<?x17x?x23xi32>
      return %r : tensor<?x17x?x23xi32>
    }""",
    "a far offset": """func.func @f(%m: memref<?xi32>, %i: index) -> i32 {
      %at = affine.apply affine_map<(i) -> ((i mod 3) * 100 + 700)>(%i)
      %y = memref.load %m[%at] : memref<?xi32>
      %r = arith.addi %y, %y : i32
      return %r : i32
    }""",
    "an assertion": """func.func @f(%x: tensor<?x?xi32>) -> tensor<?x?xi32> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c90 = arith.constant 90 : index
      %rows = tensor.dim %x, %c0 : tensor<?x?xi32>
      %columns = tensor.dim %x, %c1 : tensor<?x?xi32>
      %factor = arith.maxui %rows, %c1 : index
      %wanted = index.mul %factor, %c90
      %padded = index.add %wanted, %c90
      %fits = arith.cmpi eq, %columns, %padded : index
      cf.assert %fits, "too few columns"
      %r = arith.addi %x, %x : tensor<?x?xi32>
      return %r : tensor<?x?xi32>
    }""",
    "a tensor of indices": """func.func @f(%table: tensor<3xi32>, %tokens: tensor<60xi64>) -> tensor<60xi32> {
      %rows = tensor.generate {
      ^bb0(%i: index):
        %token = tensor.extract %tokens[%i] : tensor<60xi64>
        %at = arith.index_cast %token : i64 to index
        %row = tensor.extract %table[%at] : tensor<3xi32>
        %two = arith.constant 2 : i64
        %is_last = arith.cmpi eq, %token, %two : i64
        %doubled = arith.addi %row, %row : i32
        %chosen = arith.select %is_last, %doubled, %row : i32
        tensor.yield %chosen : i32
      } : tensor<60xi32>
      return %rows : tensor<60xi32>
    }""",
}


@pytest.mark.parametrize("case", FITS)
def test_a_fault_behind_a_narrow_demand_is_reached(case):
    source = FITS[case]
    verdict = judged(source, source.replace("arith.addi", "arith.muli"), effort=0.2)
    assert verdict.status is Status.REFUTED and verdict.counterexample.kind == "value"


@pytest.mark.parametrize(
    ("parameter", "line", "trap"),
    [
        ("%x: i8", "%r = arith.divui %x, %zero : i8", "arith.divui at a.mlir:4 traps: "),
        ("%x: i64", 'cf.assert %no, "never"', 'cf.assert at a.mlir:4 traps: the assertion "never" fails'),
    ],
)
def test_the_trap_is_named_when_no_input_is_defined(parameter, line, trap):
    source = f"""func.func @f({parameter}) {{
      %zero = arith.constant 0 : i8
      %no = arith.constant false
      {line}
      return
    }}"""
    target = source.replace("return", "%unused = arith.constant 1 : i8 return")
    verdict = judged(source, target, effort=0.1)
    assert verdict.parts[0].lacks_inputs
    assert trap in verdict.detail


def test_a_deep_network_first_gets_inputs_on_which_it_stays_finite():
    layer = """%p{0} = linalg.matmul ins(%x{1}, %w : T, T) outs(%zero : T) -> T
    %x{0} = arith.divf %p{0}, %deviation : T
    """
    source = f"""func.func @f(%x0: T, %w: T, %variance: tensor<12xf32>) -> T {{
      %zero = arith.constant dense<0.0> : T
      %root = math.sqrt %variance : tensor<12xf32>
      %deviation = linalg.broadcast ins(%root : tensor<12xf32>) outs(%zero : T) dimensions = [0]
      {"".join(layer.format(depth + 1, depth) for depth in range(52))}
      %r = math.absf %x52 : T
      return %r : T
    }}""".replace("T", "tensor<12x12xf32>")
    found = judged(source, source.replace("math.absf", "arith.negf"), effort=0.01).counterexample
    assert all(isinstance(each, float) for row in found.source[0].devices[0] for each in row)
