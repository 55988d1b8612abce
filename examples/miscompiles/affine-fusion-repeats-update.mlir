// RUN: mlir-opt %s --affine-loop-fusion=maximal
// Cause: A loop that updates a buffer in place is fused into a deeper nest, where it runs twice.
// Found: probe
// Replay: [[0,0],[[0,0],[0,0]],1]

func.func @f(%a: memref<2xi32>, %b: memref<2x2xi32>, %x: i32) {
  affine.for %i = 0 to 2 {
    %v = affine.load %a[%i] : memref<2xi32>
    %w = arith.addi %v, %x : i32
    affine.store %w, %a[%i] : memref<2xi32>
  }
  affine.for %j = 0 to 2 {
   affine.for %i = 0 to 2 {
    %v = affine.load %a[%i] : memref<2xi32>
    affine.store %v, %b[%j, %i] : memref<2x2xi32>
   }
  }
  return
}

// In mlir-opt (LLVM version 22.1.8), affine-loop-fusion{maximal} miscompiles @f.
// value: %arg0 afterwards at [0] is 1 in the source and 2 in the target
// input:
//   %arg0: memref<2xi32> = [0, 0]
//   %arg1: memref<2x2xi32> = [[0, 0], [0, 0]]
//   %arg2: i32 = 1
// expected:
//   %arg0 afterwards: tensor<2xi32> = [1, 1]
//   %arg1 afterwards: tensor<2x2xi32> = [[1, 1], [1, 1]]
// actual:
//   %arg0 afterwards: tensor<2xi32> = [2, 2]
//   %arg1 afterwards: tensor<2x2xi32> = [[1, 1], [2, 2]]
