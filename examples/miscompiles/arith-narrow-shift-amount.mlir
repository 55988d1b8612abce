// RUN: mlir-opt %s --arith-int-range-narrowing=int-bitwidths-supported=32
// Cause: A shift by 33 is narrowed to `i32`, where it is poison.
// Found: probe
// Fuzzed: --programs 1000 --ops arith.extui,arith.extsi,arith.shrsi,arith.shrui,arith.shli,arith.maxsi,arith.minsi,arith.divsi,arith.remsi,arith.cmpi -- mlir-opt --arith-int-range-narrowing=int-bitwidths-supported=8,16,32
// Replay: [-100]

func.func @f(%x: i32) -> i64 {
  %wide = arith.extsi %x : i32 to i64
  %amount = arith.constant 33 : i64
  %r = arith.shrsi %wide, %amount : i64
  return %r : i64
}

// In mlir-opt (LLVM version 22.1.8), arith-int-range-narrowing{int-bitwidths-supported=32} miscompiles @f.
// poison: result 0 is -1 in the source and poison in the target
// input:
//   %arg0: i32 = -100
// expected:
//   result 0: i64 = -1
// actual:
//   result 0: i64 = poison
