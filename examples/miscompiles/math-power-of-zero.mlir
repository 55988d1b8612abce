// RUN: mlir-opt %s --math-expand-ops=ops=powf
// Cause: `powf` becomes `exp(y * log x)`, which is NaN for 0 to the power of 0, and for a negative `x`.
// Found: fuzzer
// Fuzzed: --programs 144 --ops math -- mlir-opt --math-expand-ops
// Replay: [0.0,0.0]

func.func @f(%x: f32, %y: f32) -> f32 {
  %r = math.powf %x, %y : f32
  return %r : f32
}

// In mlir-opt (LLVM version 22.1.8), math-expand-ops{ops=powf} miscompiles @f.
// value: result 0 is 1.0 in the source and nan in the target
// input:
//   %arg0: f32 = 0.0
//   %arg1: f32 = 0.0
// expected:
//   result 0: f32 = 1.0
// actual:
//   result 0: f32 = nan
