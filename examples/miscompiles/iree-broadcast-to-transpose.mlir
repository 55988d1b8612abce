// RUN: iree-opt %s '--pass-pipeline=builtin.module(func.func(iree-stablehlo-canonicalize))'
// Cause: A `broadcast_in_dim` that permutes axes becomes a `transpose` with the inverse permutation.
// Found: probe
// Fuzzed: --programs 600 --ops stablehlo.broadcast_in_dim,stablehlo.gather,stablehlo.transpose
// Replay: [[[[0,1],[2,3]],[[4,5],[6,7]]]]

func.func @f(%x: tensor<2x2x2xi32>) -> tensor<2x2x2xi32> {
  %r = stablehlo.broadcast_in_dim %x, dims = [1, 2, 0] : (tensor<2x2x2xi32>) -> tensor<2x2x2xi32>
  return %r : tensor<2x2x2xi32>
}

// In iree-opt (LLVM version 24.0.0git), iree-stablehlo-canonicalize miscompiles @f.
// value: result 0 at [0, 0, 1] is 2 in the source and 4 in the target
// input:
//   %arg0: tensor<2x2x2xi32> = [[[0, 1], [2, 3]], [[4, 5], [6, 7]]]
// expected:
//   result 0: tensor<2x2x2xi32> = [[[0, 2], [4, 6]], [[1, 3], [5, 7]]]
// actual:
//   result 0: tensor<2x2x2xi32> = [[[0, 4], [1, 5]], [[2, 6], [3, 7]]]
