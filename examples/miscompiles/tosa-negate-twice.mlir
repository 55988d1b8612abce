// RUN: mlir-opt %s --canonicalize
// Cause: Two negations cancel, although the first saturates at -128.
// Found: probe
// Fuzzed: --programs 96 --ops tosa.negate
// Replay: [[-128,0]]

func.func @f(%x: tensor<2xi8>) -> tensor<2xi8> {
  %z = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %y = "tosa.negate"(%x, %z, %z)  : (tensor<2xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<2xi8>
  %r = "tosa.negate"(%y, %z, %z)  : (tensor<2xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<2xi8>
  return %r : tensor<2xi8>
}

// In mlir-opt (LLVM version 22.1.8), canonicalize miscompiles @f.
// value: result 0 at [0] is -127 in the source and -128 in the target
// input:
//   %arg0: tensor<2xi8> = [-128, 0]
// expected:
//   result 0: tensor<2xi8> = [-127, 0]
// actual:
//   result 0: tensor<2xi8> = [-128, 0]
