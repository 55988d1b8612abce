// RUN: mlir-opt %s '--pass-pipeline=builtin.module(func.func(tosa-to-linalg))'
// Cause: The zero point of an unsigned input is sign-extended if it is not a constant.
// Found: probe
// Replay: [[0],[-1],[0]]
// Reference: mlir-opt --inline --canonicalize

func.func @f(%x: tensor<1xi8>, %z: tensor<1xi8>, %w: tensor<1xi8>) -> tensor<1xi8> {
  %m = "tosa.const"() <{values = dense<1073741824> : tensor<1xi32>}> : () -> tensor<1xi32>
  %s = "tosa.const"() <{values = dense<30> : tensor<1xi8>}> : () -> tensor<1xi8>
  %r = "tosa.rescale"(%x, %m, %s, %z, %w) {scale32=true,per_channel=false,input_unsigned=true,output_unsigned=false,rounding_mode = #tosa.rounding_mode<SINGLE_ROUND>} : (tensor<1xi8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<1xi8>
  return %r : tensor<1xi8>
}

// In mlir-opt (LLVM version 22.1.8), tosa-to-linalg miscompiles @f.
// value: result 0 at [0] is -128 in the source and 1 in the target
// input:
//   %arg0: tensor<1xi8> = [0]
//   %arg1: tensor<1xi8> = [-1]
//   %arg2: tensor<1xi8> = [0]
// expected:
//   result 0: tensor<1xi8> = [-128]
// actual:
//   result 0: tensor<1xi8> = [1]
