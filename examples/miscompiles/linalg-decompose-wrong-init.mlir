// RUN: mlir-opt %s --test-linalg-decompose-ops
// Cause: The residual op gains an input, and its body then reads the operand before each init in its place.
// Found: probe
// Fuzzed: --programs 96 --ops linalg.generic
// Replay: [[0,1],[0,0],[0,1]]

#same = affine_map<(i) -> (i)>
func.func @f(%a: tensor<2xi32>, %p: tensor<2xi32>, %q: tensor<2xi32>) -> (tensor<2xi32>, tensor<2xi32>) {
  %r:2 = linalg.generic {indexing_maps = [#same, #same, #same], iterator_types = ["parallel"]}
      ins(%a : tensor<2xi32>) outs(%p, %q : tensor<2xi32>, tensor<2xi32>) {
  ^bb0(%x: i32, %y: i32, %z: i32):
    %sum = arith.addi %x, %y : i32
    %product = arith.muli %x, %z : i32
    linalg.yield %sum, %product : i32, i32
  } -> (tensor<2xi32>, tensor<2xi32>)
  return %r#0, %r#1 : tensor<2xi32>, tensor<2xi32>
}

// In mlir-opt (LLVM version 22.1.8), test-linalg-decompose-ops miscompiles @f.
// value: result 1 at [1] is 1 in the source and 0 in the target
// input:
//   %arg0: tensor<2xi32> = [0, 1]
//   %arg1: tensor<2xi32> = [0, 0]
//   %arg2: tensor<2xi32> = [0, 1]
// expected:
//   result 0: tensor<2xi32> = [0, 1]
//   result 1: tensor<2xi32> = [0, 1]
// actual:
//   result 0: tensor<2xi32> = [0, 1]
//   result 1: tensor<2xi32> = [0, 0]
