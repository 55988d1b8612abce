// RUN: mlir-opt %s --arith-int-range-narrowing=int-bitwidths-supported=8
// Cause: `maxsi` of zero-extended bytes is done in `i8`, where half of them are negative.
// Found: probe
// Fuzzed: --programs 1000 --ops arith.extui,arith.extsi,arith.shrsi,arith.shrui,arith.shli,arith.maxsi,arith.minsi,arith.divsi,arith.remsi,arith.cmpi -- mlir-opt --arith-int-range-narrowing=int-bitwidths-supported=8,16,32
// Replay: [-1,0]

func.func @f(%x: i8, %y: i8) -> i32 {
  %a = arith.extui %x : i8 to i32
  %b = arith.extui %y : i8 to i32
  %r = arith.maxsi %a, %b : i32
  return %r : i32
}

// In mlir-opt (LLVM version 22.1.8), arith-int-range-narrowing{int-bitwidths-supported=8} miscompiles @f.
// value: result 0 is 255 in the source and 0 in the target
// input:
//   %arg0: i8 = -1
//   %arg1: i8 = 0
// expected:
//   result 0: i32 = 255
// actual:
//   result 0: i32 = 0
