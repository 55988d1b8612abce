// RUN: mlir-opt %s --one-shot-bufferize
// Cause: A masked `transfer_write` is taken to overwrite its whole tensor, so the new buffer gets no copy of the old elements.
// Found: probe
// Fuzzed: --programs 96 --ops vector.transfer_write
// Replay: [[1234,5678],[1,2],[true,false]]
// Reference: iree-opt --one-shot-bufferize

func.func @f(%t: tensor<2xi32>, %v: vector<2xi32>, %mask: vector<2xi1>) -> tensor<2xi32> {
  %zero = arith.constant 0 : index
  %r = vector.transfer_write %v, %t[%zero], %mask {in_bounds = [true]} : vector<2xi32>, tensor<2xi32>
  return %r : tensor<2xi32>
}

// In mlir-opt (LLVM version 22.1.8), one-shot-bufferize miscompiles @f.
// poison: result 0 at [1] is 5678 in the source and poison in the target
// input:
//   %arg0: tensor<2xi32> = [1234, 5678]
//   %arg1: vector<2xi32> = [1, 2]
//   %arg2: vector<2xi1> = [true, false]
// expected:
//   result 0: tensor<2xi32> = [1, 5678]
// actual:
//   result 0: tensor<2xi32> = [1, poison]
