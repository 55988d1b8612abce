// RUN: mlir-opt %s --linalg-specialize-generic-ops
// Cause: A product whose first operand is read transposed becomes a plain `matmul`.
// Found: probe
// Fuzzed: --programs 144 --ops linalg -- mlir-opt --linalg-generalize-named-ops --linalg-specialize-generic-ops
// Replay: [[[0,0],[1,0]],[[0,0],[0,1]],[[0,0],[0,0]]]

func.func @f(%a: tensor<2x2xi32>, %b: tensor<2x2xi32>, %c: tensor<2x2xi32>) -> tensor<2x2xi32> {
  %r = linalg.generic {
      indexing_maps = [affine_map<(i, j, k) -> (k, i)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : tensor<2x2xi32>, tensor<2x2xi32>) outs(%c : tensor<2x2xi32>) {
  ^bb0(%x: i32, %y: i32, %sum: i32):
    %product = arith.muli %x, %y : i32
    %next = arith.addi %sum, %product : i32
    linalg.yield %next : i32
  } -> tensor<2x2xi32>
  return %r : tensor<2x2xi32>
}

// In mlir-opt (LLVM version 22.1.8), linalg-specialize-generic-ops miscompiles @f.
// value: result 0 at [0, 1] is 1 in the source and 0 in the target
// input:
//   %arg0: tensor<2x2xi32> = [[0, 0], [1, 0]]
//   %arg1: tensor<2x2xi32> = [[0, 0], [0, 1]]
//   %arg2: tensor<2x2xi32> = [[0, 0], [0, 0]]
// expected:
//   result 0: tensor<2x2xi32> = [[0, 1], [0, 0]]
// actual:
//   result 0: tensor<2x2xi32> = [[0, 0], [0, 0]]
