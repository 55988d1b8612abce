// RUN: mlir-opt %s --canonicalize
// Cause: The fold of a `cast` to a float reads `true` as the signed number -1.
// Found: probe
// Fuzzed: --programs 600 --ops tosa.mul,tosa.add,tosa.cast,tosa.negate
// Replay: []

func.func @f() -> tensor<1xf32> {
  %true = "tosa.const"() <{values = dense<true> : tensor<1xi1>}> : () -> tensor<1xi1>
  %r = tosa.cast %true : (tensor<1xi1>) -> tensor<1xf32>
  return %r : tensor<1xf32>
}

// In mlir-opt (LLVM version 22.1.8), canonicalize miscompiles @f.
// value: result 0 at [0] is 1.0 in the source and -1.0 in the target
// input:
//   none
// expected:
//   result 0: tensor<1xf32> = [1.0]
// actual:
//   result 0: tensor<1xf32> = [-1.0]
