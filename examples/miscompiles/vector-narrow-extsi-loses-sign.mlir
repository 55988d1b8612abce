// RUN: mlir-opt %s --transform-interpreter
// Cause: `rewrite_narrow_types` turns `extsi` of a `bitcast` into shifts that never extend the sign.
// Found: probe
// Replay: [[0,0,-1]]

func.func @f(%x: vector<3xi8>) -> vector<4xi16> {
  %narrow = vector.bitcast %x : vector<3xi8> to vector<4xi6>
  %r = arith.extsi %narrow : vector<4xi6> to vector<4xi16>
  return %r : vector<4xi16>
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %f = transform.structured.match ops{["func.func"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.apply_patterns to %f { transform.apply_patterns.vector.rewrite_narrow_types } : !transform.any_op
    transform.yield
  }
}

// In mlir-opt (LLVM version 22.1.8), transform-interpreter miscompiles @f.
// value: result 0 at [2] is -16 in the source and 48 in the target
// input:
//   %arg1: vector<3xi8> = [0, 0, -1]
// expected:
//   result 0: vector<4xi16> = [0, 0, -16, -1]
// actual:
//   result 0: vector<4xi16> = [0, 0, 48, 63]
