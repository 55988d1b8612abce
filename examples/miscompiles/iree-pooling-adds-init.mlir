// RUN: iree-opt %s '--pass-pipeline=builtin.module(func.func(iree-global-opt-detach-elementwise-from-named-ops))'
// Cause: The init of a maximum pooling is detached and added afterwards, as if it were a sum's.
// Found: fuzzer
// Fuzzed: --programs 96 --ops 'linalg.pooling*,linalg.conv*'
// Replay: [[[[5],[7]]],[0]]

func.func @f(%x: tensor<1x2x1xi32>, %window: tensor<1xi32>) -> tensor<1x2x1xi32> {
  %floor = arith.constant dense<[[[1], [2]]]> : tensor<1x2x1xi32>
  %r = linalg.pooling_nwc_max ins(%x, %window : tensor<1x2x1xi32>, tensor<1xi32>) outs(%floor : tensor<1x2x1xi32>) -> tensor<1x2x1xi32>
  return %r : tensor<1x2x1xi32>
}

// In iree-opt (LLVM version 24.0.0git), iree-global-opt-detach-elementwise-from-named-ops miscompiles @f.
// value: result 0 at [0, 0, 0] is 5 in the source and 6 in the target
// input:
//   %arg0: tensor<1x2x1xi32> = [[[5], [7]]]
//   %arg1: tensor<1xi32> = [0]
// expected:
//   result 0: tensor<1x2x1xi32> = [[[5], [7]]]
// actual:
//   result 0: tensor<1x2x1xi32> = [[[6], [9]]]
