// RUN: mlir-opt %s --lower-vector-multi-reduction=lowering-strategy=inner-reduction --convert-vector-to-llvm
// Cause: Lanes that are masked off in a `maximumf` get the negative float nearest to zero.
// Found: probe
// Replay: [[-2.0,-3.0],-9.0,[true,false]]
// Reference: mlir-opt --lower-vector-multi-reduction

func.func @f(%x: vector<2xf32>, %start: f32, %mask: vector<2xi1>) -> f32 {
  %r = vector.mask %mask { vector.multi_reduction <maximumf>, %x, %start [0] : vector<2xf32> to f32 } : vector<2xi1> -> f32
  return %r : f32
}

// In mlir-opt (LLVM version 22.1.8), lower-vector-multi-reduction{lowering-strategy=inner-reduction}, convert-vector-to-llvm miscompiles @f.
// value: result 0 is -2.0 in the source and -1e-45 in the target
// input:
//   %arg0: vector<2xf32> = [-2.0, -3.0]
//   %arg1: f32 = -9.0
//   %arg2: vector<2xi1> = [true, false]
// expected:
//   result 0: f32 = -2.0
// actual:
//   result 0: f32 = -1e-45
