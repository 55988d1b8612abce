// RUN: mlir-opt %s --canonicalize
// Cause: When a constant offset is folded into a slice that drops unit axes, its sizes move to other axes.
// Found: fuzzer
// Fuzzed: --programs 240 --ops tensor
// Replay: [[[[[0],[0]],[[1],[0]]]]]

func.func @f(%t: tensor<1x2x2x1xi32>) -> tensor<1x2xi32> {
  %zero = arith.constant 0 : index
  %r = tensor.extract_slice %t[0, 0, %zero, 0] [1, 2, 1, 1] [1, 1, 1, 1] : tensor<1x2x2x1xi32> to tensor<1x2xi32>
  return %r : tensor<1x2xi32>
}

// In mlir-opt (LLVM version 22.1.8), canonicalize miscompiles @f.
// value: result 0 at [0, 1] is 1 in the source and 0 in the target
// input:
//   %arg0: tensor<1x2x2x1xi32> = [[[[0], [0]], [[1], [0]]]]
// expected:
//   result 0: tensor<1x2xi32> = [[0, 1]]
// actual:
//   result 0: tensor<1x2xi32> = [[0, 0]]
