// RUN: mlir-opt %s --canonicalize
// Cause: A cast from `index` to `i8` and back is removed, and the truncation with it.
// Found: probe
// Fuzzed: --programs 300 --ops arith.index_cast,arith.index_castui,arith.trunci
// Replay: [300]

func.func @low_byte(%x: index) -> index {
  %byte = arith.index_cast %x : index to i8
  %back = arith.index_cast %byte : i8 to index
  return %back : index
}

// In mlir-opt (LLVM version 22.1.8), canonicalize miscompiles @low_byte.
// value: result 0 is 44 in the source and 300 in the target
// input:
//   %arg0: index = 300
// expected:
//   result 0: index = 44
// actual:
//   result 0: index = 300
