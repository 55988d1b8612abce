// RUN: iree-opt %s '--pass-pipeline=builtin.module(func.func(iree-global-opt-simplify-pack-unpack))'
// Cause: An `unpack` into a dynamic size becomes a `collapse_shape`, which keeps the padding.
// Found: fuzzer
// Fuzzed: --programs 240 --ops linalg.pack,linalg.unpack
// Replay: [[[1,2]],[0]]
// Reference: iree-opt --pass-pipeline=builtin.module(func.func(iree-codegen-decompose-pack-unpack-ops))

func.func @f(%tiles: tensor<?x2xi32>, %init: tensor<?xi32>) -> tensor<?xi32> {
  %r = linalg.unpack %tiles inner_dims_pos = [0] inner_tiles = [2] into %init : tensor<?x2xi32> -> tensor<?xi32>
  return %r : tensor<?xi32>
}

// In iree-opt (LLVM version 24.0.0git), iree-global-opt-simplify-pack-unpack miscompiles @f.
// shape: result 0 has the shape [1] in the source and [2] in the target
// input:
//   %arg0: tensor<?x2xi32> = [[1, 2]]
//   %arg1: tensor<?xi32> = [0]
// expected:
//   result 0: tensor<?xi32> = [1]
// actual:
//   result 0: tensor<?xi32> = [1, 2]
