// RUN: mlir-opt %s '--pass-pipeline=builtin.module(func.func(affine-loop-unroll{unroll-factor=2}))'
// Cause: The clean-up loop starts below the lower bound when the upper bound is below that, and so runs.
// Found: probe
// Fuzzed: --programs 96 --ops affine.for
// Replay: [-1]

func.func @f(%n: index) -> i32 {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %trips = affine.for %i = 0 to %n iter_args(%count = %zero) -> i32 {
    %next = arith.addi %count, %one : i32
    affine.yield %next : i32
  }
  return %trips : i32
}

// In mlir-opt (LLVM version 22.1.8), affine-loop-unroll{unroll-factor=2} miscompiles @f.
// value: result 0 is 0 in the source and 1 in the target
// input:
//   %arg0: index = -1
// expected:
//   result 0: i32 = 0
// actual:
//   result 0: i32 = 1
