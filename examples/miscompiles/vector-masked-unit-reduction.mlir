// RUN: mlir-opt %s --canonicalize
// Cause: A masked `multi_reduction` over axes of size 1 gives the source, not the accumulator, where the mask is off.
// Found: fuzzer
// Fuzzed: --programs 600 --ops 'vector.reduction,vector.multi_reduction,vector.transfer_*'
// Replay: [[[5]],[7],[[false]]]
// Reference: mlir-opt --lower-vector-multi-reduction

func.func @f(%x: vector<1x1xi32>, %start: vector<1xi32>, %mask: vector<1x1xi1>) -> vector<1xi32> {
  %r = vector.mask %mask { vector.multi_reduction <add>, %x, %start [1] : vector<1x1xi32> to vector<1xi32> } : vector<1x1xi1> -> vector<1xi32>
  return %r : vector<1xi32>
}

// In mlir-opt (LLVM version 22.1.8), canonicalize miscompiles @f.
// value: result 0 at [0] is 7 in the source and 5 in the target
// input:
//   %arg0: vector<1x1xi32> = [[5]]
//   %arg1: vector<1xi32> = [7]
//   %arg2: vector<1x1xi1> = [[false]]
// expected:
//   result 0: vector<1xi32> = [7]
// actual:
//   result 0: vector<1xi32> = [5]
