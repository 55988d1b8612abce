// RUN: mlir-opt %s '--affine-data-copy-generate=generate-dma=false fast-mem-space=0'
// Cause: A buffer that is written with gaps is copied back whole, although it was never copied in.
// Found: probe
// Replay: [[11,22,33,44],5]

func.func @f(%m: memref<4xi32>, %x: i32) {
  affine.for %i = 0 to 2 {
    affine.store %x, %m[%i * 2] : memref<4xi32>
  }
  return
}

// In mlir-opt (LLVM version 22.1.8), affine-data-copy-generate{generate-dma=false fast-mem-space=0} miscompiles @f.
// poison: %arg0 afterwards at [1] is 22 in the source and poison in the target
// input:
//   %arg0: memref<4xi32> = [11, 22, 33, 44]
//   %arg1: i32 = 5
// expected:
//   %arg0 afterwards: tensor<4xi32> = [5, 22, 5, 44]
// actual:
//   %arg0 afterwards: tensor<4xi32> = [5, poison, 5, 44]
