// RUN: mlir-opt %s --canonicalize
// Cause: A `transfer_write` of a tensor that was read whole is replaced by that tensor, although the write has a mask.
// Found: fuzzer
// Fuzzed: --programs 600 --ops 'vector.reduction,vector.multi_reduction,vector.transfer_*'
// Replay: [[0,0],[0,1],0,[false,false]]
// Reference: iree-opt --one-shot-bufferize

func.func @f(%from: tensor<2xi32>, %into: tensor<2xi32>, %padding: i32, %mask: vector<2xi1>) -> tensor<2xi32> {
  %zero = arith.constant 0 : index
  %v = vector.transfer_read %from[%zero], %padding {in_bounds = [true]} : tensor<2xi32>, vector<2xi32>
  %r = vector.transfer_write %v, %into[%zero], %mask {in_bounds = [true]} : vector<2xi32>, tensor<2xi32>
  return %r : tensor<2xi32>
}

// In mlir-opt (LLVM version 22.1.8), canonicalize miscompiles @f.
// value: result 0 at [1] is 1 in the source and 0 in the target
// input:
//   %arg0: tensor<2xi32> = [0, 0]
//   %arg1: tensor<2xi32> = [0, 1]
//   %arg2: i32 = 0
//   %arg3: vector<2xi1> = [false, false]
// expected:
//   result 0: tensor<2xi32> = [0, 1]
// actual:
//   result 0: tensor<2xi32> = [0, 0]
