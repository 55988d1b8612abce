// RUN: mlir-opt %s --test-scf-uplift-while-to-for
// Cause: The counter after a `while` loop is computed as that of its last trip, one step short.
// Found: probe
// Fuzzed: --programs 24 --ops scf.while
// Replay: [3]

func.func @f(%n: index) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.while (%i = %c0) : (index) -> index {
    %go = arith.cmpi slt, %i, %n : index
    scf.condition(%go) %i : index
  } do {
  ^bb0(%i: index):
    %next = arith.addi %i, %c1 : index
    scf.yield %next : index
  }
  return %r : index
}

// In mlir-opt (LLVM version 22.1.8), test-scf-uplift-while-to-for miscompiles @f.
// value: result 0 is 3 in the source and 2 in the target
// input:
//   %arg0: index = 3
// expected:
//   result 0: index = 3
// actual:
//   result 0: index = 2
