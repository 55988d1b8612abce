// RUN: mlir-opt %s --affine-loop-invariant-code-motion
// Cause: A store is hoisted out of a loop that may have no trips.
// Found: probe
// Fuzzed: --programs 96 --ops affine.for,affine.store
// Replay: [0,[1]]

func.func @f(%n: index, %m: memref<1xi32>) {
  %zero = arith.constant 0 : i32
  affine.for %i = 0 to %n {
    affine.store %zero, %m[0] : memref<1xi32>
  }
  return
}

// In mlir-opt (LLVM version 22.1.8), affine-loop-invariant-code-motion miscompiles @f.
// value: %arg1 afterwards at [0] is 1 in the source and 0 in the target
// input:
//   %arg0: index = 0
//   %arg1: memref<1xi32> = [1]
// expected:
//   %arg1 afterwards: tensor<1xi32> = [1]
// actual:
//   %arg1 afterwards: tensor<1xi32> = [0]
