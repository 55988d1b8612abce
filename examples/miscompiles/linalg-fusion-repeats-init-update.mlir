// RUN: mlir-opt %s --linalg-fuse-elementwise-ops
// Cause: A producer that reads its init is fused into a consumer that broadcasts it, where it updates that init again and again.
// Found: fuzzer
// Fuzzed: --programs 144 --ops linalg.generic
// Replay: [[0],1,[[0,0]]]

#row = affine_map<(i) -> (i)>
func.func @f(%a: tensor<1xi32>, %x: i32, %init: tensor<1x2xi32>) -> tensor<1x2xi32> {
  %sum = linalg.generic {indexing_maps = [#row], iterator_types = ["parallel"]} outs(%a : tensor<1xi32>) {
  ^bb0(%old: i32):
    %new = arith.addi %old, %x : i32
    linalg.yield %new : i32
  } -> tensor<1xi32>
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%sum : tensor<1xi32>) outs(%init : tensor<1x2xi32>) {
  ^bb0(%each: i32, %unused: i32):
    linalg.yield %each : i32
  } -> tensor<1x2xi32>
  return %r : tensor<1x2xi32>
}

// In mlir-opt (LLVM version 22.1.8), linalg-fuse-elementwise-ops miscompiles @f.
// value: result 0 at [0, 1] is 1 in the source and 2 in the target
// input:
//   %arg0: tensor<1xi32> = [0]
//   %arg1: i32 = 1
//   %arg2: tensor<1x2xi32> = [[0, 0]]
// expected:
//   result 0: tensor<1x2xi32> = [[1, 1]]
// actual:
//   result 0: tensor<1x2xi32> = [[1, 2]]
