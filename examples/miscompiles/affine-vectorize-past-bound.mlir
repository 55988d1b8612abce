// RUN: mlir-opt %s --affine-super-vectorize=virtual-vector-size=4
// Cause: The last vector is not masked, so it writes elements that lie past the loop's upper bound.
// Found: fuzzer
// Fuzzed: --programs 48 --ops affine.for,affine.store
// Replay: [[0.0,0.0,0.0,0.0],1.0]

func.func @f(%m: memref<4xf32>, %x: f32) {
  affine.for %i = 0 to 3 {
    affine.store %x, %m[%i] : memref<4xf32>
  }
  return
}

// In mlir-opt (LLVM version 22.1.8), affine-super-vectorize{virtual-vector-size=4} miscompiles @f.
// value: %arg0 afterwards at [3] is 0.0 in the source and 1.0 in the target
// input:
//   %arg0: memref<4xf32> = [0.0, 0.0, 0.0, 0.0]
//   %arg1: f32 = 1.0
// expected:
//   %arg0 afterwards: tensor<4xf32> = [1.0, 1.0, 1.0, 0.0]
// actual:
//   %arg0 afterwards: tensor<4xf32> = [1.0, 1.0, 1.0, 1.0]
