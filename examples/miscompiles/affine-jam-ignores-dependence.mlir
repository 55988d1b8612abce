// RUN: mlir-opt %s '--pass-pipeline=builtin.module(func.func(affine-loop-unroll-jam{unroll-jam-factor=2}))'
// Cause: Two trips are jammed although the second reads what the first writes later.
// Found: probe
// Replay: [[[0,0,0],[0,1,0],[0,0,0]]]

func.func @f(%m: memref<3x3xi32>) {
  affine.for %i = 0 to 2 {
    affine.for %j = 0 to 2 {
      %v = affine.load %m[%i, %j + 1] : memref<3x3xi32>
      affine.store %v, %m[%i + 1, %j] : memref<3x3xi32>
    }
  }
  return
}

// In mlir-opt (LLVM version 22.1.8), affine-loop-unroll-jam{unroll-jam-factor=2} miscompiles @f.
// value: %arg0 afterwards at [2, 0] is 0 in the source and 1 in the target
// input:
//   %arg0: memref<3x3xi32> = [[0, 0, 0], [0, 1, 0], [0, 0, 0]]
// expected:
//   %arg0 afterwards: tensor<3x3xi32> = [[0, 0, 0], [0, 0, 0], [0, 0, 0]]
// actual:
//   %arg0 afterwards: tensor<3x3xi32> = [[0, 0, 0], [0, 0, 0], [1, 0, 0]]
