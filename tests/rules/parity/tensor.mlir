func.func @cast_chains(%t: tensor<4x?xi32>, %u: tensor<*xi32>) -> (tensor<4x8xi32>, tensor<?x8xi32>, index) {
  %0 = tensor.cast %t : tensor<4x?xi32> to tensor<*xi32>
  %1 = tensor.cast %0 : tensor<*xi32> to tensor<4x8xi32>
  %2 = tensor.cast %u : tensor<*xi32> to tensor<4x?xi32>
  %3 = tensor.cast %2 : tensor<4x?xi32> to tensor<?x8xi32>
  %4 = tensor.rank %0 : tensor<*xi32>
  return %1, %3, %4 : tensor<4x8xi32>, tensor<?x8xi32>, index
}

// -----

func.func @concat_infers(%a: tensor<2x?xi32>, %b: tensor<?x5xi32>, %d: tensor<3x5xi32>) -> (tensor<?x?xi32>, index) {
  %c1 = arith.constant 1 : index
  %0 = tensor.cast %d : tensor<3x5xi32> to tensor<?x?xi32>
  %1 = tensor.concat dim(0) %a, %b, %0 : (tensor<2x?xi32>, tensor<?x5xi32>, tensor<?x?xi32>) -> tensor<?x?xi32>
  %2 = tensor.dim %1, %c1 : tensor<?x?xi32>
  return %1, %2 : tensor<?x?xi32>, index
}

// -----

func.func @extract_through_collapse(%t: tensor<3x4xf32>, %u: tensor<?x4xf32>, %i: index) -> (f32, f32) {
  %c6 = arith.constant 6 : index
  %0 = tensor.collapse_shape %t [[0, 1]] : tensor<3x4xf32> into tensor<12xf32>
  %1 = tensor.extract %0[%i] : tensor<12xf32>
  %2 = tensor.collapse_shape %u [[0, 1]] : tensor<?x4xf32> into tensor<?xf32>
  %3 = tensor.extract %2[%c6] : tensor<?xf32>
  return %1, %3 : f32, f32
}

// -----

func.func @static_generate(%n: index) -> tensor<?x?xindex> {
  %c5 = arith.constant 5 : index
  %0 = tensor.generate %n, %c5 {
  ^bb0(%a: index, %b: index):
    %1 = arith.addi %a, %b : index
    tensor.yield %1 : index
  } : tensor<?x?xindex>
  return %0 : tensor<?x?xindex>
}

// -----

func.func @constant_insert(%p: tensor<?x?xf32>, %t: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %0 = tensor.insert_slice %p into %t[%c0, %c1] [%c2, %c3] [%c1, %c1] : tensor<?x?xf32> into tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}

// -----

func.func @empty_everything(%n: index, %k: index) -> (index, tensor<3x4xf32>, index, tensor<?x2xf32>) {
  %c0 = arith.constant 0 : index
  %0 = tensor.empty(%n) : tensor<?x4xf32>
  %1 = tensor.dim %0, %c0 : tensor<?x4xf32>
  %2 = tensor.cast %0 : tensor<?x4xf32> to tensor<3x4xf32>
  %3 = tensor.rank %0 : tensor<?x4xf32>
  %4 = tensor.extract_slice %0[0, 0] [%k, 2] [1, 1] : tensor<?x4xf32> to tensor<?x2xf32>
  return %1, %2, %3, %4 : index, tensor<3x4xf32>, index, tensor<?x2xf32>
}

// -----

func.func @slice_of_constant() -> (tensor<2xi32>, tensor<500x100xf32>, tensor<4xi32>) {
  %d = arith.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>
  %s = arith.constant dense<2.0> : tensor<1000x1000xf32>
  %r = arith.constant dense_resource<blob> : tensor<2x2xi32>
  %0 = tensor.extract_slice %d[0, 1] [2, 1] [1, 1] : tensor<2x2xi32> to tensor<2xi32>
  %1 = tensor.extract_slice %s[0, 1] [500, 100] [1, 1] : tensor<1000x1000xf32> to tensor<500x100xf32>
  %2 = tensor.collapse_shape %r [[0, 1]] : tensor<2x2xi32> into tensor<4xi32>
  return %0, %1, %2 : tensor<2xi32>, tensor<500x100xf32>, tensor<4xi32>
}

// -----

func.func @reshape_of_constant(%s: tensor<2xi32>) -> (tensor<2x2xi32>, tensor<2x2xi32>, tensor<2x2xi32>) {
  %d = arith.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
  %k = arith.constant dense<1> : tensor<4xi32>
  %h = arith.constant dense<[2, 2]> : tensor<2xindex>
  %0 = tensor.reshape %k(%s) : (tensor<4xi32>, tensor<2xi32>) -> tensor<2x2xi32>
  %1 = tensor.reshape %d(%h) : (tensor<4xi32>, tensor<2xindex>) -> tensor<2x2xi32>
  %2 = tensor.expand_shape %d [[0, 1]] output_shape [2, 2] : tensor<4xi32> into tensor<2x2xi32>
  return %0, %1, %2 : tensor<2x2xi32>, tensor<2x2xi32>, tensor<2x2xi32>
}

// -----

func.func @expand_of_expand(%t: tensor<?x?xf32>, %a: index, %b: index, %d: index, %e: index) -> tensor<?x6x4x?x5xf32> {
  %0 = tensor.expand_shape %t [[0, 1], [2]] output_shape [%a, 4, %b] : tensor<?x?xf32> into tensor<?x4x?xf32>
  %1 = tensor.expand_shape %0 [[0, 1], [2], [3, 4]] output_shape [%d, 6, 4, %e, 5] : tensor<?x4x?xf32> into tensor<?x6x4x?x5xf32>
  return %1 : tensor<?x6x4x?x5xf32>
}

// -----

func.func @collapse_of_dynamic_expand(%t: tensor<?x?xf32>, %a: index, %b: index, %d: index) -> tensor<?x?x?xf32> {
  %0 = tensor.expand_shape %t [[0, 1, 2], [3]] output_shape [%a, 4, %b, %d] : tensor<?x?xf32> into tensor<?x4x?x?xf32>
  %1 = tensor.collapse_shape %0 [[0], [1, 2], [3]] : tensor<?x4x?x?xf32> into tensor<?x?x?xf32>
  return %1 : tensor<?x?x?xf32>
}

// -----

func.func @collapse_of_expand_with_units(%t: tensor<?x8xf32>, %a: index) -> (tensor<?x8xf32>, tensor<?xf32>) {
  %0 = tensor.expand_shape %t [[0, 1], [2, 3]] output_shape [%a, 1, 2, 4] : tensor<?x8xf32> into tensor<?x1x2x4xf32>
  %1 = tensor.collapse_shape %0 [[0], [1, 2, 3]] : tensor<?x1x2x4xf32> into tensor<?x8xf32>
  %2 = tensor.collapse_shape %0 [[0, 1, 2, 3]] : tensor<?x1x2x4xf32> into tensor<?xf32>
  return %1, %2 : tensor<?x8xf32>, tensor<?xf32>
}

// -----

func.func @expand_of_collapse_splits(%t: tensor<?x6x8xf32>, %a: index) -> tensor<?x2x6x2x4xf32> {
  %0 = tensor.collapse_shape %t [[0], [1, 2]] : tensor<?x6x8xf32> into tensor<?x48xf32>
  %1 = tensor.expand_shape %0 [[0, 1], [2, 3, 4]] output_shape [%a, 2, 6, 2, 4] : tensor<?x48xf32> into tensor<?x2x6x2x4xf32>
  return %1 : tensor<?x2x6x2x4xf32>
}

// -----

func.func @expand_of_collapse_joins(%t: tensor<4x?x8x2xf32>, %a: index) -> tensor<4x?x16xf32> {
  %0 = tensor.collapse_shape %t [[0, 1, 2, 3]] : tensor<4x?x8x2xf32> into tensor<?xf32>
  %1 = tensor.expand_shape %0 [[0, 1, 2]] output_shape [4, %a, 16] : tensor<?xf32> into tensor<4x?x16xf32>
  return %1 : tensor<4x?x16xf32>
}

// -----

func.func @expand_of_collapse_absorbs(%t: tensor<?x4x8xf32>, %a: index) -> tensor<?x8xf32> {
  %0 = tensor.collapse_shape %t [[0, 1, 2]] : tensor<?x4x8xf32> into tensor<?xf32>
  %1 = tensor.expand_shape %0 [[0, 1]] output_shape [%a, 8] : tensor<?xf32> into tensor<?x8xf32>
  return %1 : tensor<?x8xf32>
}

// -----

func.func @expand_of_collapse_two_dynamic(%t: tensor<?x?x4x8xf32>, %a: index) -> tensor<?x32xf32> {
  %0 = tensor.collapse_shape %t [[0, 1, 2, 3]] : tensor<?x?x4x8xf32> into tensor<?xf32>
  %1 = tensor.expand_shape %0 [[0, 1]] output_shape [%a, 32] : tensor<?xf32> into tensor<?x32xf32>
  return %1 : tensor<?x32xf32>
}

// -----

func.func @expand_of_collapse_to_more_dynamic(%t: tensor<?x64x1xf32>, %a: index, %b: index) -> tensor<?x?x8x8xf32> {
  %0 = tensor.collapse_shape %t [[0], [1, 2]] : tensor<?x64x1xf32> into tensor<?x64xf32>
  %1 = tensor.expand_shape %0 [[0, 1], [2, 3]] output_shape [%a, %b, 8, 8] : tensor<?x64xf32> into tensor<?x?x8x8xf32>
  return %1 : tensor<?x?x8x8xf32>
}

// -----

func.func @sizes_of_reshapes(%t: tensor<?x?x4xf32>, %u: tensor<?xf32>, %a: index, %s: tensor<?xindex>) -> (index, index, index) {
  %c0 = arith.constant 0 : index
  %0 = tensor.collapse_shape %t [[0, 1], [2]] : tensor<?x?x4xf32> into tensor<?x4xf32>
  %1 = tensor.dim %0, %c0 : tensor<?x4xf32>
  %2 = tensor.expand_shape %u [[0, 1]] output_shape [%a, 3] : tensor<?xf32> into tensor<?x3xf32>
  %3 = tensor.dim %2, %c0 : tensor<?x3xf32>
  %4 = tensor.reshape %u(%s) : (tensor<?xf32>, tensor<?xindex>) -> tensor<*xf32>
  %5 = tensor.dim %4, %a : tensor<*xf32>
  return %1, %3, %5 : index, index, index
}

// -----

func.func @expand_between_casts(%t: tensor<10xf32>) -> tensor<1x10xf32> {
  %c1 = arith.constant 1 : index
  %c10 = arith.constant 10 : index
  %0 = tensor.cast %t : tensor<10xf32> to tensor<?xf32>
  %1 = tensor.expand_shape %0 [[0, 1]] output_shape [%c1, %c10] : tensor<?xf32> into tensor<?x?xf32>
  %2 = tensor.cast %1 : tensor<?x?xf32> to tensor<1x10xf32>
  return %2 : tensor<1x10xf32>
}

// -----

func.func @collapse_of_partial_cast(%t: tensor<8x?x4xf32>) -> tensor<?x4xf32> {
  %0 = tensor.cast %t : tensor<8x?x4xf32> to tensor<?x?x4xf32>
  %1 = tensor.collapse_shape %0 [[0, 1], [2]] : tensor<?x?x4xf32> into tensor<?x4xf32>
  return %1 : tensor<?x4xf32>
}

// -----

func.func @orthogonal_pads(%t: tensor<64x64xf32>, %a: index, %b: index, %p: index, %q: index) -> tensor<8x4xf32> {
  %z = arith.constant 0.0 : f32
  %0 = tensor.extract_slice %t[16, 0] [%a, 64] [1, 1] : tensor<64x64xf32> to tensor<?x64xf32>
  %1 = tensor.pad %0 low[0, 0] high[%p, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %z : f32
  } : tensor<?x64xf32> to tensor<8x64xf32>
  %2 = tensor.extract_slice %1[0, 4] [8, %b] [1, 1] : tensor<8x64xf32> to tensor<8x?xf32>
  %3 = tensor.pad %2 nofold low[0, 0] high[0, %q] {
  ^bb0(%i: index, %j: index):
    tensor.yield %z : f32
  } : tensor<8x?xf32> to tensor<8x4xf32>
  return %3 : tensor<8x4xf32>
}

// -----

func.func @dynamic_pads(%t: tensor<?x?xf32>, %a: index, %v: f32) -> tensor<?x?xf32> {
  %0 = tensor.pad %t low[%a, 1] high[0, %a] {
  ^bb0(%i: index, %j: index):
    tensor.yield %v : f32
  } : tensor<?x?xf32> to tensor<?x?xf32>
  %1 = tensor.pad %0 low[0, 2] high[%a, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %v : f32
  } : tensor<?x?xf32> to tensor<?x?xf32>
  return %1 : tensor<?x?xf32>
}

// -----

func.func @pad_then_cast(%t: tensor<?x?xf32>, %a: index, %v: f32) -> tensor<32x32xf32> {
  %0 = tensor.pad %t nofold low[0, 0] high[%a, %a] {
  ^bb0(%i: index, %j: index):
    tensor.yield %v : f32
  } : tensor<?x?xf32> to tensor<?x?xf32>
  %1 = tensor.cast %0 : tensor<?x?xf32> to tensor<32x32xf32>
  return %1 : tensor<32x32xf32>
}

// -----

func.func @pad_to_same_type(%t: tensor<4x4xf32>, %a: index, %v: f32) -> tensor<4x4xf32> {
  %0 = tensor.pad %t low[%a, 0] high[0, %a] {
  ^bb0(%i: index, %j: index):
    tensor.yield %v : f32
  } : tensor<4x4xf32> to tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// -----

func.func @conversion_of_indices(%t: tensor<4xi32>, %x: i32, %y: i32) -> (index, index) {
  %c1 = arith.constant 1 : index
  %0 = arith.index_cast %t : tensor<4xi32> to tensor<4xindex>
  %1 = tensor.extract %0[%c1] : tensor<4xindex>
  %2 = tensor.from_elements %x, %y : tensor<2xi32>
  %3 = arith.index_cast %2 : tensor<2xi32> to tensor<2xindex>
  %4 = tensor.extract %3[%c1] : tensor<2xindex>
  return %1, %4 : index, index
}

// -----

func.func @whole_insert(%p: tensor<4x8xf32>, %t: tensor<4x8xf32>, %q: tensor<?xf32>, %u: tensor<?xf32>, %n: index) -> (tensor<4x8xf32>, tensor<?xf32>, index) {
  %c0 = arith.constant 0 : index
  %0 = tensor.insert_slice %p into %t[0, 0] [4, 8] [1, 1] : tensor<4x8xf32> into tensor<4x8xf32>
  %1 = tensor.insert_slice %q into %u[%n] [%n] [1] : tensor<?xf32> into tensor<?xf32>
  %2 = tensor.extract_slice %1[%n] [%n] [1] : tensor<?xf32> to tensor<?xf32>
  %3 = tensor.dim %2, %c0 : tensor<?xf32>
  return %0, %2, %3 : tensor<4x8xf32>, tensor<?xf32>, index
}

// -----

func.func @size_out_of_range(%t: tensor<?x4xf32>, %n: index) -> (index, index) {
  %c2 = arith.constant 2 : index
  %c5 = arith.constant 5 : index
  %0 = tensor.empty(%n) : tensor<?x4xf32>
  %1 = tensor.dim %0, %c2 : tensor<?x4xf32>
  %2 = tensor.cast %t : tensor<?x4xf32> to tensor<?x?xf32>
  %3 = tensor.dim %2, %c5 : tensor<?x?xf32>
  return %1, %3 : index, index
}

// -----

func.func @casts_into_destinations(%t: tensor<4x4xf32>, %u: tensor<2x1x1xf32>, %i: tensor<2x2xindex>, %v: f32) -> tensor<4x4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = tensor.cast %t : tensor<4x4xf32> to tensor<?x?xf32>
  %1 = tensor.insert %v into %0[%c0, %c1] : tensor<?x?xf32>
  %2 = tensor.cast %1 : tensor<?x?xf32> to tensor<4x4xf32>
  return %2 : tensor<4x4xf32>
}

// -----

func.func @forall_insert_of_cast(%t: tensor<8x8xf32>, %p: tensor<1x4xf32>, %n: index) -> tensor<8x8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %0 = scf.forall (%i) in (%n) shared_outs(%a = %t) -> tensor<8x8xf32> {
    %1 = tensor.cast %p : tensor<1x4xf32> to tensor<?x?xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %1 into %a[%i, %c0] [%c1, %c4] [%c1, %c1] : tensor<?x?xf32> into tensor<8x8xf32>
    }
  }
  return %0 : tensor<8x8xf32>
}

// -----

func.func @slice_of_expand(%t: tensor<4096xf32>) -> tensor<4096xf32> {
  %0 = tensor.expand_shape %t [[0, 1]] output_shape [4096, 1] : tensor<4096xf32> into tensor<4096x1xf32>
  %1 = tensor.extract_slice %0[0, 0] [4096, 1] [1, 1] : tensor<4096x1xf32> to tensor<4096xf32>
  return %1 : tensor<4096xf32>
}

// -----

func.func @size_in_other_block(%t: tensor<*xf32>, %s: tensor<?xindex>, %c: i1, %i: index) -> index {
  %c2 = arith.constant 2 : index
  %0 = tensor.reshape %t(%s) : (tensor<*xf32>, tensor<?xindex>) -> tensor<*xf32>
  cf.cond_br %c, ^a, ^b(%i : index)
  ^a:
  %1 = arith.muli %i, %c2 : index
  %2 = tensor.dim %0, %1 : tensor<*xf32>
  cf.br ^b(%2 : index)
  ^b(%r: index):
  return %r : index
}
