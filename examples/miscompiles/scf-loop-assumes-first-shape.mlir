// RUN: mlir-opt %s --canonicalize
// Cause: A cast of a loop's initial tensor is moved into the loop, as if every trip yielded a tensor of that shape.
// Found: fuzzer
// Fuzzed: --programs 200 --ops scf
// Replay: [[1,2],[3,4,5],1]

func.func @f(%first: tensor<2xi32>, %next: tensor<?xi32>, %n: index) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %start = tensor.cast %first : tensor<2xi32> to tensor<?xi32>
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%last = %start) -> tensor<?xi32> {
    scf.yield %next : tensor<?xi32>
  }
  return %r : tensor<?xi32>
}

// In mlir-opt (LLVM version 22.1.8), canonicalize miscompiles @f.
// undefined behaviour: in the target, at tensor.cast: a value of shape [3] does not fit tensor<2xi32>
// input:
//   %arg0: tensor<2xi32> = [1, 2]
//   %arg1: tensor<?xi32> = [3, 4, 5]
//   %arg2: index = 1
// expected:
//   result 0: tensor<?xi32> = [3, 4, 5]
// actual:
//   undefined behaviour
