// RUN: mlir-opt %s --lower-vector-mask
// Cause: The mask around a gather replaces the gather's own mask and pass-through.
// Found: probe
// Replay: [[4,5],[1,0],[true,false],[true,true],[9,9]]
// Reference: mlir-opt --symbol-privatize=exclude=run --inline

func.func @f(%m: memref<2xi32>, %at: vector<2xi32>, %own: vector<2xi1>, %outer: vector<2xi1>, %rest: vector<2xi32>) -> vector<2xi32> {
  %zero = arith.constant 0 : index
  %r = vector.mask %outer {
    vector.gather %m[%zero][%at], %own, %rest : memref<2xi32>, vector<2xi32>, vector<2xi1>, vector<2xi32> into vector<2xi32>
  } : vector<2xi1> -> vector<2xi32>
  return %r : vector<2xi32>
}

// In mlir-opt (LLVM version 22.1.8), lower-vector-mask miscompiles @f.
// value: result 0 at [1] is 9 in the source and 4 in the target
// input:
//   %arg0: memref<2xi32> = [4, 5]
//   %arg1: vector<2xi32> = [1, 0]
//   %arg2: vector<2xi1> = [true, false]
//   %arg3: vector<2xi1> = [true, true]
//   %arg4: vector<2xi32> = [9, 9]
// expected:
//   result 0: vector<2xi32> = [5, 9]
//   %arg0 afterwards: tensor<2xi32> = [4, 5]
// actual:
//   result 0: vector<2xi32> = [5, 4]
//   %arg0 afterwards: tensor<2xi32> = [4, 5]
