// RUN: mlir-opt %s --transform-interpreter
// Cause: `tile_reduction_using_for` does not add the tile's offset to `linalg.index`.
// Found: probe
// Replay: [[[0,0,0,0],[0,0,0,0]],[0,0]]

#same = affine_map<(i, j) -> (i, j)>
func.func @f(%a: tensor<2x4xi32>, %init: tensor<2xi32>) -> tensor<2xi32> {
  %r = linalg.generic {indexing_maps = [#same, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
      ins(%a : tensor<2x4xi32>) outs(%init : tensor<2xi32>) {
  ^bb0(%x: i32, %sum: i32):
    %j = linalg.index 1 : index
    %n = arith.index_cast %j : index to i32
    %next = arith.addi %n, %sum : i32
    linalg.yield %next : i32
  } -> tensor<2xi32>
  return %r : tensor<2xi32>
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.generic"]} in %root : (!transform.any_op) -> !transform.any_op
    %fill, %split, %merge, %loop = transform.structured.tile_reduction_using_for %op by tile_sizes = [0, 2]
      : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}

// In mlir-opt (LLVM version 22.1.8), transform-interpreter miscompiles @f.
// value: result 0 at [0] is 6 in the source and 2 in the target
// input:
//   %arg1: tensor<2x4xi32> = [[0, 0, 0, 0], [0, 0, 0, 0]]
//   %arg2: tensor<2xi32> = [0, 0]
// expected:
//   result 0: tensor<2xi32> = [6, 6]
// actual:
//   result 0: tensor<2xi32> = [2, 2]
