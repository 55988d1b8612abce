// RUN: iree-opt %s '--pass-pipeline=builtin.module(func.func(iree-stablehlo-canonicalize))'
// Cause: A gather at a constant unsigned index reads it as signed, and clamps it to the wrong end.
// Found: probe
// Replay: [[1,2,3,4]]

func.func @f(%x: tensor<4xi32>) -> tensor<2xi32> {
  %i = stablehlo.constant dense<[200]> : tensor<1xui8>
  %r = "stablehlo.gather"(%x, %i) {dimension_numbers = #stablehlo.gather<offset_dims = [0], start_index_map = [0], index_vector_dim = 0>, slice_sizes = array<i64: 2>} : (tensor<4xi32>, tensor<1xui8>) -> tensor<2xi32>
  return %r : tensor<2xi32>
}

// In iree-opt (LLVM version 24.0.0git), iree-stablehlo-canonicalize miscompiles @f.
// value: result 0 at [0] is 3 in the source and 1 in the target
// input:
//   %arg0: tensor<4xi32> = [1, 2, 3, 4]
// expected:
//   result 0: tensor<2xi32> = [3, 4]
// actual:
//   result 0: tensor<2xi32> = [1, 2]
