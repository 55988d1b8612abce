func.func @identity_with_other_types(%x: tensor<?x?xf32>, %n: index) -> tensor<?x4xf32> {
  %e = tensor.empty(%n) : tensor<?x4xf32>
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]} ins(%x : tensor<?x?xf32>) outs(%e : tensor<?x4xf32>) {
  ^bb0(%a: f32, %b: f32):
    linalg.yield %a : f32
  } -> tensor<?x4xf32>
  return %0 : tensor<?x4xf32>
}

// -----

func.func @identity_of_two(%x: tensor<?xf32>, %y: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %e = tensor.empty(%n) : tensor<?xf32>
  %0:2 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>, affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]} ins(%x, %y : tensor<?xf32>, tensor<?xf32>) outs(%e, %e : tensor<?xf32>, tensor<?xf32>) {
  ^bb0(%a: f32, %b: f32, %d: f32, %f: f32):
    linalg.yield %b, %a : f32, f32
  } -> (tensor<?xf32>, tensor<?xf32>)
  return %0#0, %0#1 : tensor<?xf32>, tensor<?xf32>
}

// -----

func.func @static_from_inputs(%x: tensor<2x3xf32>, %y: tensor<?x?xf32>) -> tensor<2x3xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %y, %c0 : tensor<?x?xf32>
  %n = tensor.dim %y, %c1 : tensor<?x?xf32>
  %e = tensor.empty(%m, %n) : tensor<?x?xf32>
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]} ins(%x, %y : tensor<2x3xf32>, tensor<?x?xf32>) outs(%e : tensor<?x?xf32>) {
  ^bb0(%a: f32, %b: f32, %d: f32):
    %1 = arith.addf %a, %b : f32
    linalg.yield %1 : f32
  } -> tensor<?x?xf32>
  %2 = tensor.cast %0 : tensor<?x?xf32> to tensor<2x3xf32>
  return %2 : tensor<2x3xf32>
}

// -----

func.func @cast_under_a_branch(%x: tensor<?x?xf32>, %c: i1) -> tensor<?x?xf32> {
  %0 = linalg.matmul ins(%x, %x : tensor<?x?xf32>, tensor<?x?xf32>) outs(%x : tensor<?x?xf32>) -> tensor<?x?xf32>
  scf.if %c {
    %1 = tensor.cast %0 : tensor<?x?xf32> to tensor<4x4xf32>
    "some.use"(%1) : (tensor<4x4xf32>) -> ()
  }
  return %0 : tensor<?x?xf32>
}

// -----

func.func @fill_between_casts(%v: f32) -> tensor<4x8xf32> {
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  %e = tensor.empty(%c4, %c8) : tensor<?x?xf32>
  %0 = linalg.fill ins(%v : f32) outs(%e : tensor<?x?xf32>) -> tensor<?x?xf32>
  %1 = tensor.cast %0 : tensor<?x?xf32> to tensor<4x8xf32>
  return %1 : tensor<4x8xf32>
}

// -----

func.func @converting_fill(%v: f32, %t: tensor<4xf32>, %d: tensor<4xf32>, %e: tensor<2x2xf32>, %i: index) -> tensor<2x2xf32> {
  %0 = linalg.fill ins(%v : f32) outs(%t : tensor<4xf32>) -> tensor<4xf32>
  %1 = linalg.copy ins(%0 : tensor<4xf32>) outs(%d : tensor<4xf32>) -> tensor<4xf32>
  %2 = tensor.expand_shape %1 [[0, 1]] output_shape [2, 2] : tensor<4xf32> into tensor<2x2xf32>
  %3 = linalg.transpose ins(%2 : tensor<2x2xf32>) outs(%e : tensor<2x2xf32>) permutation = [1, 0]
  return %3 : tensor<2x2xf32>
}

// -----

func.func @dynamic_pad_of_fill(%t: tensor<8x?xf32>, %a: index, %b: index) -> tensor<?x?xf32> {
  %z = arith.constant 0.0 : f32
  %0 = linalg.fill ins(%z : f32) outs(%t : tensor<8x?xf32>) -> tensor<8x?xf32>
  %1 = tensor.pad %0 low[%a, 1] high[2, %b] {
  ^bb0(%i: index, %j: index):
    tensor.yield %z : f32
  } : tensor<8x?xf32> to tensor<?x?xf32>
  return %1 : tensor<?x?xf32>
}

// -----

func.func @pads_into_fill(%x: tensor<7x3xf32>, %y: tensor<8x4xf32>, %o: index) -> tensor<32x32xf32> {
  %z = arith.constant 0.0 : f32
  %p = tensor.pad %x low[0, 1] high[1, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %z : f32
  } : tensor<7x3xf32> to tensor<8x4xf32>
  %e = tensor.empty() : tensor<32x32xf32>
  %f = linalg.fill ins(%z : f32) outs(%e : tensor<32x32xf32>) -> tensor<32x32xf32>
  %0 = tensor.insert_slice %y into %f[%o, 0] [8, 4] [1, 1] : tensor<8x4xf32> into tensor<32x32xf32>
  %1 = tensor.insert_slice %y into %0[0, 8] [8, 4] [1, 1] : tensor<8x4xf32> into tensor<32x32xf32>
  %2 = tensor.insert_slice %p into %1[0, 16] [8, 4] [1, 1] : tensor<8x4xf32> into tensor<32x32xf32>
  return %2 : tensor<32x32xf32>
}

// -----

func.func @dynamic_pad_into_fill(%x: tensor<?x?xf32>, %a: index, %b: index, %o: index) -> tensor<32x32xf32> {
  %z = arith.constant 0.0 : f32
  %p = tensor.pad %x low[%a, 0] high[%b, %a] {
  ^bb0(%i: index, %j: index):
    tensor.yield %z : f32
  } : tensor<?x?xf32> to tensor<8x4xf32>
  %e = tensor.empty() : tensor<32x32xf32>
  %f = linalg.fill ins(%z : f32) outs(%e : tensor<32x32xf32>) -> tensor<32x32xf32>
  %0 = tensor.insert_slice %p into %f[%o, 2] [8, 4] [1, 1] : tensor<8x4xf32> into tensor<32x32xf32>
  return %0 : tensor<32x32xf32>
}

// -----

func.func @dynamic_pack_of_fill(%t: tensor<?x?xf32>, %m: index, %n: index) -> tensor<?x?x16x16xf32> {
  %c0 = arith.constant 0 : index
  %z = arith.constant 0.0 : f32
  %0 = linalg.fill ins(%z : f32) outs(%t : tensor<?x?xf32>) -> tensor<?x?xf32>
  %a = tensor.dim %0, %c0 : tensor<?x?xf32>
  %b = affine.apply affine_map<()[s] -> (s ceildiv 16)>()[%a]
  %e = tensor.empty(%b, %n) : tensor<?x?x16x16xf32>
  %1 = linalg.pack %0 padding_value(%z : f32) inner_dims_pos = [0, 1] inner_tiles = [16, 16] into %e : tensor<?x?xf32> -> tensor<?x?x16x16xf32>
  return %1 : tensor<?x?x16x16xf32>
}

// -----

func.func @unit_loops(%t: tensor<4x1xindex>, %u: tensor<1x4xf32>, %d: tensor<1x4xf32>) -> tensor<4x1xindex> {
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]} outs(%t : tensor<4x1xindex>) {
  ^bb0(%a: index):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %k = arith.addi %i, %j : index
    linalg.yield %k : index
  } -> tensor<4x1xindex>
  return %0 : tensor<4x1xindex>
}

// -----

func.func @moves_of_constants(%d: tensor<3x2xf32>, %e: tensor<2x3x4xf32>, %f: tensor<?x2xf32>) -> (tensor<3x2xf32>, tensor<2x3x4xf32>) {
  %k = arith.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
  %s = arith.constant dense<0x7FC00000> : tensor<2x3xf32>
  %0 = linalg.transpose ins(%k : tensor<2x3xf32>) outs(%d : tensor<3x2xf32>) permutation = [1, 0]
  %1 = linalg.broadcast ins(%s : tensor<2x3xf32>) outs(%e : tensor<2x3x4xf32>) dimensions = [2]
  return %0, %1 : tensor<3x2xf32>, tensor<2x3x4xf32>
}

// -----

func.func @dynamic_broadcast_then_transpose(%x: tensor<?x?xf32>, %d: tensor<?x2x?xf32>, %e: tensor<?x?x2xf32>) -> tensor<?x?x2xf32> {
  %0 = linalg.broadcast ins(%x : tensor<?x?xf32>) outs(%d : tensor<?x2x?xf32>) dimensions = [1]
  %1 = linalg.transpose ins(%0 : tensor<?x2x?xf32>) outs(%e : tensor<?x?x2xf32>) permutation = [2, 0, 1]
  return %1 : tensor<?x?x2xf32>
}

// -----

func.func @reduce_of_broadcast(%x: tensor<4xf32>, %d: tensor<4x8xf32>, %e: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.broadcast ins(%x : tensor<4xf32>) outs(%d : tensor<4x8xf32>) dimensions = [1]
  %1 = linalg.reduce { arith.maximumf } ins(%0 : tensor<4x8xf32>) outs(%e : tensor<4xf32>) dimensions = [1]
  return %1 : tensor<4xf32>
}

// -----

func.func @sizes_of_results(%x: tensor<?x?xf32>, %d: tensor<?x?xf32>, %p: tensor<?x?x8xf32>) -> (index, index, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = linalg.softmax dimension(1) ins(%x : tensor<?x?xf32>) outs(%d : tensor<?x?xf32>) -> tensor<?x?xf32>
  %1 = tensor.dim %0, %c0 : tensor<?x?xf32>
  %2 = linalg.pack %x inner_dims_pos = [1] inner_tiles = [8] into %p : tensor<?x?xf32> -> tensor<?x?x8xf32>
  %3 = tensor.dim %2, %c1 : tensor<?x?x8xf32>
  %4 = linalg.matmul {tag} ins(%x, %x : tensor<?x?xf32>, tensor<?x?xf32>) outs(%d : tensor<?x?xf32>) -> tensor<?x?xf32>
  %5 = tensor.dim %4, %c0 : tensor<?x?xf32>
  return %1, %3, %5 : index, index, index
}

// -----

func.func @pack_between_casts(%x: tensor<16x32xf32>, %d: tensor<2x4x8x8xf32>) -> tensor<2x4x8x8xf32> {
  %c8 = arith.constant 8 : index
  %0 = tensor.cast %x : tensor<16x32xf32> to tensor<?x?xf32>
  %1 = tensor.cast %d : tensor<2x4x8x8xf32> to tensor<?x?x?x8xf32>
  %2 = linalg.pack %0 inner_dims_pos = [0, 1] inner_tiles = [%c8, 8] into %1 {tag} : tensor<?x?xf32> -> tensor<?x?x?x8xf32>
  %3 = tensor.cast %2 : tensor<?x?x?x8xf32> to tensor<2x4x8x8xf32>
  return %3 : tensor<2x4x8x8xf32>
}

// -----

func.func @unpack_then_slice(%x: tensor<28x2x1x16x16xf32>, %d: tensor<28x32x15xf32>) -> tensor<28x17x10xf32> {
  %0 = linalg.unpack %x inner_dims_pos = [1, 2] inner_tiles = [16, 16] into %d : tensor<28x2x1x16x16xf32> -> tensor<28x32x15xf32>
  %1 = tensor.extract_slice %0[0, 0, 0] [28, 17, 10] [1, 1, 1] : tensor<28x32x15xf32> to tensor<28x17x10xf32>
  return %1 : tensor<28x17x10xf32>
}

// -----

func.func @unpack_into_empty_then_slice(%x: tensor<4x8xf32>) -> tensor<30xf32> {
  %d = tensor.empty() : tensor<32xf32>
  %0 = linalg.unpack %x inner_dims_pos = [0] inner_tiles = [8] into %d : tensor<4x8xf32> -> tensor<32xf32>
  %1 = tensor.extract_slice %0[0] [30] [1] : tensor<32xf32> to tensor<30xf32>
  return %1 : tensor<30xf32>
}

// -----

func.func @tilings_of_buffers(%x: memref<16xf32>, %d: memref<2x8xf32>, %v: f32) {
  %0 = memref.cast %x : memref<16xf32> to memref<?xf32>
  %1 = memref.cast %d : memref<2x8xf32> to memref<?x8xf32>
  linalg.pack %0 padding_value(%v : f32) inner_dims_pos = [0] inner_tiles = [8] into %1 : memref<?xf32> -> memref<?x8xf32>
  linalg.unpack %1 inner_dims_pos = [0] inner_tiles = [8] into %0 : memref<?x8xf32> -> memref<?xf32>
  return
}

// -----

func.func @named_ops_on_buffers(%x: memref<4x4xf32>, %y: memref<4x4xf32>, %r: memref<4xf32>, %v: f32) {
  %0 = memref.cast %x : memref<4x4xf32> to memref<?x?xf32>
  %1 = memref.cast %y : memref<4x4xf32> to memref<?x?xf32, strided<[?, ?], offset: ?>>
  linalg.softmax dimension(1) ins(%0 : memref<?x?xf32>) outs(%0 : memref<?x?xf32>)
  linalg.fill ins(%v : f32) outs(%1 : memref<?x?xf32, strided<[?, ?], offset: ?>>)
  linalg.transpose ins(%r : memref<4xf32>) outs(%r : memref<4xf32>) permutation = [0]
  linalg.broadcast ins(%r : memref<4xf32>) outs(%r : memref<4xf32>) dimensions = []
  return
}

// -----

func.func @map_between_casts(%x: tensor<4xf32>, %d: tensor<4xf32>, %s: tensor<f32>) -> tensor<f32> {
  %0 = tensor.cast %x : tensor<4xf32> to tensor<?xf32>
  %1 = tensor.cast %d : tensor<4xf32> to tensor<?xf32>
  %2 = linalg.map { arith.addf } ins(%0, %0 : tensor<?xf32>, tensor<?xf32>) outs(%1 : tensor<?xf32>)
  %3 = linalg.reduce { arith.addf } ins(%2 : tensor<?xf32>) outs(%s : tensor<f32>) dimensions = [0]
  return %3 : tensor<f32>
}

// -----

func.func @same_generics_with_effects(%x: tensor<4xf32>, %m: memref<4xf32>) {
  %c0 = arith.constant 0 : index
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32):
    %1 = memref.load %m[%c0] : memref<4xf32>
    linalg.yield %1 : f32
  } -> tensor<4xf32>
  return
}
