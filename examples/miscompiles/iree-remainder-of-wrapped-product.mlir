// RUN: iree-opt %s --iree-util-optimize-int-arithmetic
// Cause: `3x mod 3` is folded to 0, although the product may wrap.
// Found: probe
// Fuzzed: --programs 600 --ops arith.muli,arith.remui
// Replay: [100]

func.func @f(%x: i8) -> i8 {
  %k = arith.constant 3 : i8
  %m = arith.muli %x, %k : i8
  %r = arith.remui %m, %k : i8
  return %r : i8
}

// In iree-opt (LLVM version 24.0.0git), iree-util-optimize-int-arithmetic miscompiles @f.
// value: result 0 is 2 in the source and 0 in the target
// input:
//   %arg0: i8 = 100
// expected:
//   result 0: i8 = 2
// actual:
//   result 0: i8 = 0
