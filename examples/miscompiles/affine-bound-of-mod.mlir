// RUN: mlir-opt %s --canonicalize
// Cause: The range of `i mod 2` is taken from the two ends of the range of `i`, so an empty loop gains a trip.
// Found: probe
// Replay: [[0,0,0]]

func.func @f(%m: memref<3xi8>) {
  %one = arith.constant 1 : i8
  affine.for %i = 1 to 3 {
    affine.for %j = 0 to min affine_map<(d0) -> (d0 mod 2, 3)>(%i) {
      affine.store %one, %m[%i] : memref<3xi8>
    }
  }
  return
}

// In mlir-opt (LLVM version 22.1.8), canonicalize miscompiles @f.
// value: %arg0 afterwards at [2] is 0 in the source and 1 in the target
// input:
//   %arg0: memref<3xi8> = [0, 0, 0]
// expected:
//   %arg0 afterwards: tensor<3xi8> = [0, 1, 0]
// actual:
//   %arg0 afterwards: tensor<3xi8> = [0, 1, 1]
