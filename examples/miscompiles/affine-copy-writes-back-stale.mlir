// RUN: mlir-opt %s '--affine-data-copy-generate=generate-dma=false fast-mem-space=0'
// Cause: A `memref.load` keeps all accesses on the original buffer, and the unused copy is written back over them.
// Found: fuzzer
// Fuzzed: --programs 48 --ops affine.for,affine.store
// Replay: [[0],1]

func.func @f(%m: memref<1xi32>, %x: i32) -> (i32, i32) {
  %zero = arith.constant 0 : index
  %old = affine.load %m[0] : memref<1xi32>
  affine.store %x, %m[0] : memref<1xi32>
  %new = memref.load %m[%zero] : memref<1xi32>
  return %old, %new : i32, i32
}

// In mlir-opt (LLVM version 22.1.8), affine-data-copy-generate{generate-dma=false fast-mem-space=0} miscompiles @f.
// value: %arg0 afterwards at [0] is 1 in the source and 0 in the target
// input:
//   %arg0: memref<1xi32> = [0]
//   %arg1: i32 = 1
// expected:
//   result 0: i32 = 0
//   result 1: i32 = 1
//   %arg0 afterwards: tensor<1xi32> = [1]
// actual:
//   result 0: i32 = 0
//   result 1: i32 = 1
//   %arg0 afterwards: tensor<1xi32> = [0]
