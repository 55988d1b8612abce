// RUN: mlir-opt %s --transform-interpreter
// Cause: The bounds of an unsigned loop are read as signed.
// Found: MLIR's tests
// Replay: [1]

func.func @f(%x: i32) -> i32 {
  %low = arith.constant 126 : i8
  %high = arith.constant 131 : i8
  %one = arith.constant 1 : i8
  %r = scf.for unsigned %i = %low to %high step %one iter_args(%sum = %x) -> i32 : i8 {
    %next = arith.addi %sum, %x : i32
    scf.yield %next : i32
  }
  return %r : i32
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %loop = transform.structured.match ops{["scf.for"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.loop.unroll %loop {factor = 2} : !transform.any_op
    transform.yield
  }
}

// In mlir-opt (LLVM version 22.1.8), transform-interpreter miscompiles @f.
// value: result 0 is 6 in the source and 7 in the target
// input:
//   %arg1: i32 = 1
// expected:
//   result 0: i32 = 6
// actual:
//   result 0: i32 = 7
