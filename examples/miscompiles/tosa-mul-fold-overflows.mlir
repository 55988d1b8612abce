// RUN: mlir-opt %s --canonicalize
// Cause: The fold of a `mul` from `i8` to `i32` multiplies in `i8`.
// Found: probe
// Fuzzed: --programs 600 --ops tosa.mul,tosa.add,tosa.cast,tosa.negate
// Replay: []

func.func @f() -> tensor<2xi32> {
  %a = "tosa.const"() <{values = dense<100> : tensor<2xi8>}> : () -> tensor<2xi8>
  %b = "tosa.const"() <{values = dense<-100> : tensor<2xi8>}> : () -> tensor<2xi8>
  %s = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %r = "tosa.mul"(%a, %b, %s)  : (tensor<2xi8>, tensor<2xi8>, tensor<1xi8>) -> tensor<2xi32>
  return %r : tensor<2xi32>
}

// In mlir-opt (LLVM version 22.1.8), canonicalize miscompiles @f.
// value: result 0 at [0] is -10000 in the source and 240 in the target
// input:
//   none
// expected:
//   result 0: tensor<2xi32> = [-10000, -10000]
// actual:
//   result 0: tensor<2xi32> = [240, 240]
