// RUN: mlir-opt %s --scf-for-loop-peeling=peel-front=true
// Cause: The first trip is peeled off without a guard, so it runs when the loop is empty.
// Found: MLIR's tests
// Fuzzed: --programs 24 --ops scf.for
// Replay: [0,0,1]

func.func @f(%n: index, %before: i32, %inside: i32) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%last = %before) -> i32 {
    scf.yield %inside : i32
  }
  return %r : i32
}

// In mlir-opt (LLVM version 22.1.8), scf-for-loop-peeling{peel-front=true} miscompiles @f.
// value: result 0 is 0 in the source and 1 in the target
// input:
//   %arg0: index = 0
//   %arg1: i32 = 0
//   %arg2: i32 = 1
// expected:
//   result 0: i32 = 0
// actual:
//   result 0: i32 = 1
