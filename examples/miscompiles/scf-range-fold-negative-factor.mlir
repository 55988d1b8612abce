// RUN: mlir-opt %s --scf-for-loop-range-folding
// Cause: A factor is folded into the bounds and the step even if that makes the step negative, and the loop no longer runs.
// Found: probe
// Fuzzed: --programs 144 --ops scf.for
// Replay: [0]

func.func @f(%x: index) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %k = arith.constant -1 : index
  %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %x) -> index {
    %m = arith.muli %i, %k : index
    %next = arith.addi %a, %m : index
    scf.yield %next : index
  }
  return %r : index
}

// In mlir-opt (LLVM version 22.1.8), scf-for-loop-range-folding miscompiles @f.
// undefined behaviour: in the target, at scf.for: a loop's step is not positive
// input:
//   %arg0: index = 0
// expected:
//   result 0: index = -3
// actual:
//   undefined behaviour
