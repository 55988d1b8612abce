// RUN: mlir-opt %s --affine-loop-coalescing
// Cause: Two empty loops have negative trip counts, whose product is positive.
// Found: probe
// Replay: [-2]

func.func @f(%n: index) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %zero) -> i32 {
    %s = scf.for %j = %c0 to %n step %c1 iter_args(%b = %a) -> i32 {
      %c = arith.addi %b, %one : i32
      scf.yield %c : i32
    }
    scf.yield %s : i32
  }
  return %r : i32
}

// In mlir-opt (LLVM version 22.1.8), affine-loop-coalescing miscompiles @f.
// undefined behaviour: in the target, at affine.delinearize_index: a basis is not positive
// input:
//   %arg0: index = -2
// expected:
//   result 0: i32 = 0
// actual:
//   undefined behaviour
