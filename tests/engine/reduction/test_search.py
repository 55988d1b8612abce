"""Each kind of edit does its part. The fault is a pattern in the text, on programs that MLIR's verifier accepts."""

import re

import pytest

import congrue
from congrue import mlir
from congrue.engine.reduction.search import shrink
from congrue.pipelines.commands import Command
from congrue.pipelines.faults import outputs
from support import tool

LOOPS = """
func.func private @helper(%x: i32, %y: i32) -> i32 {
  %q = arith.divsi %x, %y {note = "kept"} : i32
  return %q : i32
}
func.func @f(%a: i32 {my.name = "a"}, %n: index, %c: i1) -> (i32, i32) {
  %zero = arith.constant 0 : index
  %step = arith.constant 7 : index
  %r:2 = scf.for %i = %zero to %n step %step iter_args(%x = %a, %y = %a) -> (i32, i32) {
    %s = arith.addi %x, %y overflow<nsw> : i32
    %t = scf.if %c -> i32 {
      %q = func.call @helper(%s, %y) : (i32, i32) -> i32
      scf.yield %q : i32
    } else {
      scf.yield %s : i32
    }
    scf.yield %s, %t : i32, i32
  }
  return %r#0, %r#1 : i32, i32
}"""
BLOCKS = """
func.func @f(%a: i32, %c: i1) -> i32 {
  cf.cond_br %c, ^one(%a : i32), ^two
^one(%x: i32):
  %y = arith.muli %x, %x : i32
  cf.br ^end(%y : i32)
^two:
  cf.br ^end(%a : i32)
^end(%r: i32):
  return %r : i32
}"""
TENSORS = """
func.func @f(%a: tensor<3x16xf32>) -> tensor<16x3xf32> {
  %c = arith.constant dense<[[1.5], [2.5], [3.5]]> : tensor<3x1xf32>
  %d = tensor.concat dim(1) %a, %c : (tensor<3x16xf32>, tensor<3x1xf32>) -> tensor<3x17xf32>
  %s = tensor.extract_slice %d[0, 0] [3, 16] [1, 1] : tensor<3x17xf32> to tensor<3x16xf32>
  %e = tensor.empty() : tensor<16x3xf32>
  %t = linalg.transpose ins(%s : tensor<3x16xf32>) outs(%e : tensor<16x3xf32>) permutation = [1, 0]
  %r = linalg.map { math.sqrt } ins(%t : tensor<16x3xf32>) outs(%e : tensor<16x3xf32>)
  return %r : tensor<16x3xf32>
}"""
LLVM = """
llvm.func @f(%a: i32, %b: i64 {llvm.noundef}) -> i32 {
  %t = llvm.trunc %b : i64 to i32
  %r = llvm.sdiv %a, %t : i32
  %s = llvm.add %r, %a : i32
  llvm.return %s : i32
}"""


def shrunk(text, pattern):
    verifier = Command.of([tool("mlir-opt")])

    def test(texts):
        fitting = [each for each in texts if re.search(pattern, each, re.S)]
        valid = {each for each, output in zip(fitting, outputs(verifier, fitting, 60)) if isinstance(output, str)}
        return [each in valid for each in texts]

    return shrink(mlir.read(text, mlir_opt=verifier.tool).module, test).text


@pytest.mark.parametrize(
    ("text", "pattern", "ops", "detail"),
    [
        (LOOPS, r"(?=.*addi)(?=.*divsi)", ["arith.addi", "arith.divsi"], "overflow<none>"),
        (LOOPS, r'scf.for".*"scf.yield"\(%', ["arith.constant"] * 2 + ["scf.for", "scf.yield"], ") -> i32"),
        (BLOCKS, "muli", ["arith.muli"], "(i32) -> ()"),
        (TENSORS, "linalg.transpose", ["linalg.transpose", "linalg.yield"], "(tensor<1x1xf32>) -> ()"),
        (TENSORS, "math.sqrt", ["math.sqrt"], "(f32) -> ()"),
        (TENSORS, "constant.*tensor.concat", ["arith.constant", "tensor.concat"], "dense<1.0> : tensor<1x1xf32>"),
        (LLVM, "sdiv", ["llvm.sdiv"], "!llvm.func<void (i32)>"),
    ],
    ids=["attributes", "carried", "blocks", "shapes", "regions", "constants", "llvm"],
)
def test_only_what_the_fault_needs_is_left(text, pattern, ops, detail):
    result = shrunk(text, pattern)
    found = [name for name in re.findall(r'"([\w.]+)"\(', result) if not name.endswith(("module", "func", "return"))]
    assert sorted(found) == sorted(ops), result
    assert detail in result and "note" not in result and "my.name" not in result, result


def test_any_predicate_will_do():
    result = congrue.reduce_while(BLOCKS, lambda text: "muli" in text)
    assert "cf." not in result and "muli" in result
    with pytest.raises(congrue.CongrueError, match="not interesting"):
        congrue.reduce_while(BLOCKS, lambda _: False)


def test_time_running_out_leaves_a_program_with_the_fault():
    result = shrink(mlir.read(BLOCKS).module, lambda texts: [True] * len(texts), time_limit=0)
    assert not result.is_minimal and "muli" in result.text


def test_the_body_of_a_named_op_is_left_as_its_name_says():
    text = """func.func @f(%x: tensor<1x1xi8>) -> tensor<1x1xi8> {
      %r = linalg.matmul ins(%x, %x : tensor<1x1xi8>, tensor<1x1xi8>) outs(%x : tensor<1x1xi8>) -> tensor<1x1xi8>
      return %r : tensor<1x1xi8>
    }"""
    assert "arith.muli" in congrue.reduce_while(text, lambda each: "linalg.matmul" in each)
