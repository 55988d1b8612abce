// RUN: mlir-opt %s '--pass-pipeline=builtin.module(func.func(affine-loop-unroll-jam{unroll-jam-factor=2}))'
// Cause: Each jammed copy of a sum starts from the initial value, which is then counted twice.
// Found: fuzzer
// Fuzzed: --programs 480 --seeds-only mlir/test/Dialect/Affine/unroll-jam.mlir
// Replay: [1,0]

func.func @f(%start: i32, %x: i32) -> i32 {
  %r = affine.for %i = 0 to 4 iter_args(%sum = %start) -> i32 {
    %next = arith.addi %sum, %x : i32
    affine.yield %next : i32
  }
  return %r : i32
}

// In mlir-opt (LLVM version 22.1.8), affine-loop-unroll-jam{unroll-jam-factor=2} miscompiles @f.
// value: result 0 is 1 in the source and 2 in the target
// input:
//   %arg0: i32 = 1
//   %arg1: i32 = 0
// expected:
//   result 0: i32 = 1
// actual:
//   result 0: i32 = 2
