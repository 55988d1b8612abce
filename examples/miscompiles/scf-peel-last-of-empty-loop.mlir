// RUN: mlir-opt %s --scf-for-loop-peeling
// Cause: The split point of an empty loop lies below its upper bound, so the remainder runs.
// Found: probe
// Fuzzed: --programs 48 --ops scf.for
// Replay: [-1,0,1]

func.func @f(%n: index, %before: i32, %inside: i32) -> i32 {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %r = scf.for %i = %c0 to %n step %c2 iter_args(%last = %before) -> i32 {
    scf.yield %inside : i32
  }
  return %r : i32
}

// In mlir-opt (LLVM version 22.1.8), scf-for-loop-peeling miscompiles @f.
// value: result 0 is 0 in the source and 1 in the target
// input:
//   %arg0: index = -1
//   %arg1: i32 = 0
//   %arg2: i32 = 1
// expected:
//   result 0: i32 = 0
// actual:
//   result 0: i32 = 1
