// RUN: mlir-opt %s --math-expand-ops=ops=ctlz
// Cause: The binary search for the leading bit is wrong if the width is no power of two.
// Found: probe
// Fuzzed: --programs 48 --ops math.ctlz
// Replay: [1]

func.func @f(%x: i7) -> i7 {
  %r = math.ctlz %x : i7
  return %r : i7
}

// In mlir-opt (LLVM version 22.1.8), math-expand-ops{ops=ctlz} miscompiles @f.
// value: result 0 is 6 in the source and 4 in the target
// input:
//   %arg0: i7 = 1
// expected:
//   result 0: i7 = 6
// actual:
//   result 0: i7 = 4
