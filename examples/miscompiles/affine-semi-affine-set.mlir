// RUN: mlir-opt %s --affine-simplify-structures
// Cause: A condition that has a `mod` by a symbol is simplified to one that always holds.
// Found: fuzzer
// Fuzzed: --programs 240 --ops affine.if,affine.apply,affine.min
// Replay: [0,1,2]

func.func @f(%n: index, %then: i32, %else: i32) -> i32 {
  %r = affine.if affine_set<(d0)[s0] : (d0 + s0 - 1 >= 0, d0 mod (s0 + 1) >= 0)>(%n)[%n] -> i32 {
    affine.yield %then : i32
  } else {
    affine.yield %else : i32
  }
  return %r : i32
}

// In mlir-opt (LLVM version 22.1.8), affine-simplify-structures miscompiles @f.
// value: result 0 is 2 in the source and 1 in the target
// input:
//   %arg0: index = 0
//   %arg1: i32 = 1
//   %arg2: i32 = 2
// expected:
//   result 0: i32 = 2
// actual:
//   result 0: i32 = 1
