// RUN: mlir-opt %s --math-expand-ops=ops=ceil
// Cause: `ceil` is expanded through `i64`, which a large float does not fit.
// Found: probe
// Fuzzed: --programs 144 --ops math -- mlir-opt --math-expand-ops
// Replay: [1e30]

func.func @f(%x: f32) -> f32 {
  %r = math.ceil %x : f32
  return %r : f32
}

// In mlir-opt (LLVM version 22.1.8), math-expand-ops{ops=ceil} miscompiles @f.
// poison: result 0 is 1e+30 in the source and poison in the target
// input:
//   %arg0: f32 = 1e+30
// expected:
//   result 0: f32 = 1e+30
// actual:
//   result 0: f32 = poison
