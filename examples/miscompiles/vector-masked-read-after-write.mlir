// RUN: mlir-opt %s --canonicalize
// Cause: A masked `transfer_read` is replaced by the vector that was just written, without its padding.
// Found: fuzzer
// Fuzzed: --programs 240 --ops vector.transfer_read
// Replay: [[[0,0],[0,0]],[[1,2],[3,4]],9,[[true,false],[true,true]]]
// Reference: mlir-opt --lower-vector-mask

func.func @f(%t: tensor<2x2xi32>, %v: vector<2x2xi32>, %padding: i32, %mask: vector<2x2xi1>) -> vector<2x2xi32> {
  %zero = arith.constant 0 : index
  %written = vector.transfer_write %v, %t[%zero, %zero] {in_bounds = [true, true]} : vector<2x2xi32>, tensor<2x2xi32>
  %r = vector.mask %mask {
    vector.transfer_read %written[%zero, %zero], %padding {in_bounds = [true, true]} : tensor<2x2xi32>, vector<2x2xi32>
  } : vector<2x2xi1> -> vector<2x2xi32>
  return %r : vector<2x2xi32>
}

// In mlir-opt (LLVM version 22.1.8), canonicalize miscompiles @f.
// value: result 0 at [0, 1] is 9 in the source and 2 in the target
// input:
//   %arg0: tensor<2x2xi32> = [[0, 0], [0, 0]]
//   %arg1: vector<2x2xi32> = [[1, 2], [3, 4]]
//   %arg2: i32 = 9
//   %arg3: vector<2x2xi1> = [[true, false], [true, true]]
// expected:
//   result 0: vector<2x2xi32> = [[1, 9], [3, 4]]
// actual:
//   result 0: vector<2x2xi32> = [[1, 2], [3, 4]]
