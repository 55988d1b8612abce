// RUN: mlir-opt %s --canonicalize
// Cause: `x + 0` is folded to `x`, although a dynamic size of 1 is broadcast to 4.
// Found: probe
// Fuzzed: --programs 300 --ops tosa.add
// Replay: [[7]]

func.func @f(%x: tensor<?xi32>) -> tensor<?xi32> {
  %k = "tosa.const"() <{values = dense<0> : tensor<4xi32>}> : () -> tensor<4xi32>
  %r = "tosa.add"(%x, %k)  : (tensor<?xi32>, tensor<4xi32>) -> tensor<?xi32>
  return %r : tensor<?xi32>
}

// In mlir-opt (LLVM version 22.1.8), canonicalize miscompiles @f.
// shape: result 0 has the shape [4] in the source and [1] in the target
// input:
//   %arg0: tensor<?xi32> = [7]
// expected:
//   result 0: tensor<?xi32> = [7, 7, 7, 7]
// actual:
//   result 0: tensor<?xi32> = [7]
