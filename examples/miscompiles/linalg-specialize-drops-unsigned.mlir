// RUN: mlir-opt %s --linalg-specialize-generic-ops
// Cause: A product of zero-extended operands becomes a `matmul` that extends their signs.
// Found: probe
// Replay: [[[1]],[[-1]],[[0]]]

func.func @f(%a: tensor<1x1xi8>, %b: tensor<1x1xi8>, %c: tensor<1x1xi32>) -> tensor<1x1xi32> {
  %r = linalg.generic {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>], iterator_types = ["parallel", "parallel", "reduction"]} ins(%a, %b : tensor<1x1xi8>, tensor<1x1xi8>) outs(%c : tensor<1x1xi32>) {
  ^bb0(%x: i8, %y: i8, %sum: i32):
    %p = arith.extui %x : i8 to i32
    %q = arith.extui %y : i8 to i32
    %product = arith.muli %p, %q : i32
    %next = arith.addi %sum, %product : i32
    linalg.yield %next : i32
  } -> tensor<1x1xi32>
  return %r : tensor<1x1xi32>
}

// In mlir-opt (LLVM version 22.1.8), linalg-specialize-generic-ops miscompiles @f.
// value: result 0 at [0, 0] is 255 in the source and -1 in the target
// input:
//   %arg0: tensor<1x1xi8> = [[1]]
//   %arg1: tensor<1x1xi8> = [[-1]]
//   %arg2: tensor<1x1xi32> = [[0]]
// expected:
//   result 0: tensor<1x1xi32> = [[255]]
// actual:
//   result 0: tensor<1x1xi32> = [[-1]]
