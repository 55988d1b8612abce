// RUN: mlir-opt %s --scf-parallel-loop-fusion
// Cause: Two parallel loops that write the same elements in different orders are fused.
// Found: probe
// Fuzzed: --programs 144 --ops scf.parallel
// Replay: [[0,0],1,2]

func.func @f(%a: memref<2xi32>, %x: i32, %y: i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  scf.parallel (%i) = (%c0) to (%c2) step (%c1) {
    memref.store %x, %a[%i] : memref<2xi32>
  }
  scf.parallel (%i) = (%c0) to (%c2) step (%c1) {
    %j = arith.subi %c1, %i : index
    memref.store %y, %a[%j] : memref<2xi32>
  }
  return
}

// In mlir-opt (LLVM version 22.1.8), scf-parallel-loop-fusion miscompiles @f.
// undefined behaviour: in the target, at memref.store: a data race: one iteration of a parallel loop writes what another writes
// input:
//   %arg0: memref<2xi32> = [0, 0]
//   %arg1: i32 = 1
//   %arg2: i32 = 2
// expected:
//   %arg0 afterwards: tensor<2xi32> = [2, 2]
// actual:
//   undefined behaviour
