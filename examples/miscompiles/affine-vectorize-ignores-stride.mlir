// RUN: mlir-opt %s --affine-super-vectorize=virtual-vector-size=4
// Cause: A store to every second element becomes a contiguous vector store.
// Found: probe
// Replay: [[0,0,0,0,0,0,0,0],1]

func.func @f(%m: memref<8xi32>, %x: i32) {
  affine.for %i = 0 to 4 {
    affine.store %x, %m[%i * 2] : memref<8xi32>
  }
  return
}

// In mlir-opt (LLVM version 22.1.8), affine-super-vectorize{virtual-vector-size=4} miscompiles @f.
// value: %arg0 afterwards at [1] is 0 in the source and 1 in the target
// input:
//   %arg0: memref<8xi32> = [0, 0, 0, 0, 0, 0, 0, 0]
//   %arg1: i32 = 1
// expected:
//   %arg0 afterwards: tensor<8xi32> = [1, 0, 1, 0, 1, 0, 1, 0]
// actual:
//   %arg0 afterwards: tensor<8xi32> = [1, 1, 1, 1, 0, 0, 0, 0]
