// RUN: mlir-opt %s --affine-loop-tile=tile-size=2
// Cause: A nest with the dependence distance (1, -1) is tiled, which reverses a write and a read.
// Found: probe
// Fuzzed: --programs 192 --ops affine.for,affine.store
// Replay: [[[0,0,0,0,0],[0,0,1,0,0],[0,0,0,0,0]]]

func.func @f(%m: memref<3x5xi32>) {
  affine.for %i = 0 to 2 {
    affine.for %j = 0 to 4 {
      %v = affine.load %m[%i, %j + 1] : memref<3x5xi32>
      affine.store %v, %m[%i + 1, %j] : memref<3x5xi32>
    }
  }
  return
}

// In mlir-opt (LLVM version 22.1.8), affine-loop-tile{tile-size=2} miscompiles @f.
// value: %arg0 afterwards at [2, 1] is 0 in the source and 1 in the target
// input:
//   %arg0: memref<3x5xi32> = [[0, 0, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 0, 0]]
// expected:
//   %arg0 afterwards: tensor<3x5xi32> = [[0, 0, 0, 0, 0], [0, 0, 0, 0, 0], [0, 0, 0, 0, 0]]
// actual:
//   %arg0 afterwards: tensor<3x5xi32> = [[0, 0, 0, 0, 0], [0, 0, 0, 0, 0], [0, 1, 0, 0, 0]]
