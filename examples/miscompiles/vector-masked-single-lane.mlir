// RUN: mlir-opt %s --canonicalize
// Cause: A masked `reduction` of one lane gives that lane even if it is masked off.
// Found: fuzzer
// Fuzzed: --programs 144 --ops vector.reduction
// Replay: [[5],[false]]

func.func @f(%x: vector<1xi8>, %mask: vector<1xi1>) -> i8 {
  %r = vector.mask %mask { vector.reduction <add>, %x : vector<1xi8> into i8 } : vector<1xi1> -> i8
  return %r : i8
}

// In mlir-opt (LLVM version 22.1.8), canonicalize miscompiles @f.
// value: result 0 is 0 in the source and 5 in the target
// input:
//   %arg0: vector<1xi8> = [5]
//   %arg1: vector<1xi1> = [false]
// expected:
//   result 0: i8 = 0
// actual:
//   result 0: i8 = 5
