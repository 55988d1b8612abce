// RUN: mlir-opt %s --transform-interpreter
// Cause: `rewrite_narrow_types` assembles a `bitcast` of a `trunci` in a type too narrow for its shifts.
// Found: probe
// Replay: [[1,2,3,4]]

func.func @f(%x: vector<4xi16>) -> vector<1xi32> {
  %bytes = arith.trunci %x : vector<4xi16> to vector<4xi8>
  %r = vector.bitcast %bytes : vector<4xi8> to vector<1xi32>
  return %r : vector<1xi32>
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %f = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.apply_patterns to %f { transform.apply_patterns.vector.rewrite_narrow_types } : !transform.any_op
    transform.yield
  }
}

// In mlir-opt (LLVM version 22.1.8), transform-interpreter miscompiles @f.
// poison: result 0 at [0] is 67305985 in the source and poison in the target
// input:
//   %arg1: vector<4xi16> = [1, 2, 3, 4]
// expected:
//   result 0: vector<1xi32> = [67305985]
// actual:
//   result 0: vector<1xi32> = [poison]
