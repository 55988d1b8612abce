// RUN: mlir-opt %s --canonicalize
// Cause: The fold of a packed splat ignores a padding value that is not constant.
// Found: fuzzer
// Fuzzed: --programs 240 --ops linalg.pack,linalg.unpack
// Replay: [1,[[0,0,0]]]
// Reference: mlir-opt --test-linalg-transform-patterns=test-decompose-linalg-pack

func.func @f(%padding: i32, %init: tensor<1x3xi32>) -> tensor<1x3xi32> {
  %zeros = arith.constant dense<0> : tensor<2xi32>
  %r = linalg.pack %zeros padding_value(%padding : i32) inner_dims_pos = [0] inner_tiles = [3] into %init : tensor<2xi32> -> tensor<1x3xi32>
  return %r : tensor<1x3xi32>
}

// In mlir-opt (LLVM version 22.1.8), canonicalize miscompiles @f.
// value: result 0 at [0, 2] is 1 in the source and 0 in the target
// input:
//   %arg0: i32 = 1
//   %arg1: tensor<1x3xi32> = [[0, 0, 0]]
// expected:
//   result 0: tensor<1x3xi32> = [[0, 0, 1]]
// actual:
//   result 0: tensor<1x3xi32> = [[0, 0, 0]]
