// RUN: mlir-opt %s '--pass-pipeline=builtin.module(func.func(tosa-to-linalg))'
// Cause: An integer bilinear `resize` divides a negative position towards zero, and extrapolates at the edge.
// Found: probe
// Fuzzed: --programs 144 --ops tosa.resize,tosa.rescale
// Replay: [[[[[0],[0]],[[0],[1]],[[0],[0]]]]]
// Reference: iree-opt --pass-pipeline=builtin.module(func.func(tosa-to-linalg))

func.func @f(%x: tensor<1x3x2x1xi8>) -> tensor<1x6x2x1xi32> {
  %s = "tosa.const_shape"() <{values = dense<[4,2,1,1]> : tensor<4xindex>}> : () -> !tosa.shape<4>
  %o = "tosa.const_shape"() <{values = dense<[-1,0]> : tensor<2xindex>}> : () -> !tosa.shape<2>
  %b = "tosa.const_shape"() <{values = dense<[1,0]> : tensor<2xindex>}> : () -> !tosa.shape<2>
  %r = "tosa.resize"(%x, %s, %o, %b) {mode = #tosa.resize_mode<BILINEAR>} : (tensor<1x3x2x1xi8>, !tosa.shape<4>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<1x6x2x1xi32>
  return %r : tensor<1x6x2x1xi32>
}

// In mlir-opt (LLVM version 22.1.8), tosa-to-linalg miscompiles @f.
// value: result 0 at [0, 0, 1, 0] is 0 in the source and -1 in the target
// input:
//   %arg0: tensor<1x3x2x1xi8> = [[[[0], [0]], [[0], [1]], [[0], [0]]]]
// expected:
//   result 0: tensor<1x6x2x1xi32> = [[[[0], [0]], [[0], [1]], [[0], [3]], [[0], [3]], [[0], [1]], [[0], [0]]]]
// actual:
//   result 0: tensor<1x6x2x1xi32> = [[[[0], [-1]], [[0], [1]], [[0], [3]], [[0], [3]], [[0], [1]], [[0], [0]]]]
