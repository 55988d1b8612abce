// RUN: mlir-opt %s --transform-interpreter
// Cause: `split_transfer_full_partial` applies a write's offset to the scratch buffer, not to the destination.
// Found: probe
// Replay: [[1,2,3,4],[0,0,0,0],3]

func.func @f(%v: vector<4xi32>, %m: memref<4xi32>, %i: index) {
  vector.transfer_write %v, %m[%i] : vector<4xi32>, memref<4xi32>
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %f = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.apply_patterns to %f { transform.apply_patterns.vector.split_transfer_full_partial split_transfer_strategy = "linalg-copy" } : !transform.any_op
    transform.yield
  }
}

// In mlir-opt (LLVM version 22.1.8), transform-interpreter miscompiles @f.
// value: %arg1 afterwards at [0] is 0 in the source and 4 in the target
// input:
//   %arg0: vector<4xi32> = [1, 2, 3, 4]
//   %arg1: memref<4xi32> = [0, 0, 0, 0]
//   %arg2: index = 3
// expected:
//   %arg1 afterwards: tensor<4xi32> = [0, 0, 0, 1]
// actual:
//   %arg1 afterwards: tensor<4xi32> = [4, 0, 0, 0]
