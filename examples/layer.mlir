// A dense layer as a framework emits it, of which only the first row is used.
func.func @first_row(%x: tensor<256x64xf32>, %w: tensor<128x64xf32>) -> tensor<1x128xf32> {
  %one = stablehlo.constant dense<1.0> : tensor<f32>
  %scale = stablehlo.broadcast_in_dim %one, dims = [] : (tensor<f32>) -> tensor<256x128xf32>
  %wt = stablehlo.transpose %w, dims = [1, 0] : (tensor<128x64xf32>) -> tensor<64x128xf32>
  %product = stablehlo.dot_general %x, %wt, contracting_dims = [1] x [0]
      : (tensor<256x64xf32>, tensor<64x128xf32>) -> tensor<256x128xf32>
  %scaled = stablehlo.multiply %product, %scale : tensor<256x128xf32>
  %y = stablehlo.tanh %scaled : tensor<256x128xf32>
  %row = stablehlo.slice %y [0:1, 0:128] : (tensor<256x128xf32>) -> tensor<1x128xf32>
  return %row : tensor<1x128xf32>
}
