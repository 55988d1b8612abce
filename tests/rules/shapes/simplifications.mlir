// LEFT: 1
func.func @cast_chain(%x: tensor<*xf32>) -> tensor<4x8xf32> {
  %a = tensor.cast %x : tensor<*xf32> to tensor<4x?xf32>
  %r = tensor.cast %a : tensor<4x?xf32> to tensor<4x8xf32>
  return %r : tensor<4x8xf32>
}

// -----

// LEFT: 3
func.func @cast_sinks_through_a_chain(%x: tensor<4x6xf32>, %v: f32, %i: index) -> tensor<26xf32> {
  %a = tensor.cast %x : tensor<4x6xf32> to tensor<?x?xf32>
  %b = tensor.collapse_shape %a [[0, 1]] : tensor<?x?xf32> into tensor<?xf32>
  %c = tensor.insert %v into %b[%i] : tensor<?xf32>
  %d = tensor.pad %c low[1] high[1] {
  ^bb0(%i0: index):
    tensor.yield %v : f32
  } : tensor<?xf32> to tensor<?xf32>
  %r = tensor.cast %d : tensor<?xf32> to tensor<26xf32>
  return %r : tensor<26xf32>
}

// -----

// LEFT: 0
func.func @dim_of_slice(%x: tensor<?x?x?xf32>, %n: index) -> index {
  %c1 = arith.constant 1 : index
  %a = tensor.extract_slice %x[0, 0, 0] [2, 1, %n] [1, 1, 1] : tensor<?x?x?xf32> to tensor<2x?xf32>
  %r = tensor.dim %a, %c1 : tensor<2x?xf32>
  return %r : index
}

// -----

// LEFT: 0
func.func @dim_of_generate(%m: index, %n: index) -> index {
  %c2 = arith.constant 2 : index
  %a = tensor.generate %m, %n {
  ^bb0(%i: index, %j: index, %k: index):
    tensor.yield %j : index
  } : tensor<?x2x?xindex>
  %r = tensor.dim %a, %c2 : tensor<?x2x?xindex>
  return %r : index
}

// -----

// LEFT: 1
func.func @dim_through_updates(%x: tensor<?xf32>, %p: tensor<2xf32>, %v: f32) -> index {
  %c0 = arith.constant 0 : index
  %a = tensor.insert_slice %p into %x[0] [2] [1] : tensor<2xf32> into tensor<?xf32>
  %b = arith.negf %a : tensor<?xf32>
  %c = tensor.insert %v into %b[%c0] : tensor<?xf32>
  %r = tensor.dim %c, %c0 : tensor<?xf32>
  return %r : index
}

// -----

// LEFT: 1
func.func @dim_of_reshape(%x: tensor<*xf32>, %s: tensor<?xindex>, %i: index) -> index {
  %a = tensor.reshape %x(%s) : (tensor<*xf32>, tensor<?xindex>) -> tensor<*xf32>
  %r = tensor.dim %a, %i : tensor<*xf32>
  return %r : index
}

// -----

// LEFT: 0
func.func @rank_through_cast(%x: tensor<?x2xf32>) -> index {
  %a = tensor.cast %x : tensor<?x2xf32> to tensor<*xf32>
  %r = tensor.rank %a : tensor<*xf32>
  return %r : index
}

// -----

// LEFT: 1
func.func @empty_of_constant_size() -> tensor<4x6xf32> {
  %c6 = arith.constant 6 : index
  %a = tensor.empty(%c6) : tensor<4x?xf32>
  %r = tensor.cast %a : tensor<4x?xf32> to tensor<4x6xf32>
  return %r : tensor<4x6xf32>
}

// -----

// LEFT: 1
func.func @slice_of_empty(%n: index, %m: index) -> tensor<?xf32> {
  %a = tensor.empty(%n) : tensor<?x8xf32>
  %r = tensor.extract_slice %a[0, 0] [%m, 1] [1, 1] : tensor<?x8xf32> to tensor<?xf32>
  return %r : tensor<?xf32>
}

// -----

// LEFT: 0
func.func @product_in_another_order(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c0 : tensor<?x?xf32>
  %n = tensor.dim %x, %c1 : tensor<?x?xf32>
  %a = tensor.collapse_shape %x [[0, 1]] : tensor<?x?xf32> into tensor<?xf32>
  %r = tensor.expand_shape %a [[0, 1]] output_shape [%m, %n] : tensor<?xf32> into tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

// -----

// LEFT: 1
func.func @symbolic_sizes_line_up(%x: tensor<?x?x?xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %d0 = tensor.dim %x, %c0 : tensor<?x?x?xf32>
  %d1 = tensor.dim %x, %c1 : tensor<?x?x?xf32>
  %d2 = tensor.dim %x, %c2 : tensor<?x?x?xf32>
  %p = arith.muli %d1, %d0 : index
  %s = tensor.from_elements %p, %d2 : tensor<2xindex>
  %r = tensor.reshape %x(%s) : (tensor<?x?x?xf32>, tensor<2xindex>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

// -----

// LEFT: 2
func.func @distributed_product(%x: tensor<?x?xf32>, %v: f32) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c0 : tensor<?x?xf32>
  %n = tensor.dim %x, %c1 : tensor<?x?xf32>
  %a = tensor.pad %x low[0, 0] high[1, 0] {
  ^bb0(%i0: index, %i1: index):
    tensor.yield %v : f32
  } : tensor<?x?xf32> to tensor<?x?xf32>
  %b = tensor.collapse_shape %a [[0, 1]] : tensor<?x?xf32> into tensor<?xf32>
  %p = arith.muli %n, %m : index
  %s = arith.addi %p, %n : index
  %r = tensor.extract_slice %b[0] [%s] [1] : tensor<?xf32> to tensor<?xf32>
  return %r : tensor<?xf32>
}

// -----

// LEFT: 4
func.func @swapped_sizes_stay(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %x, %c0 : tensor<?x?xf32>
  %n = tensor.dim %x, %c1 : tensor<?x?xf32>
  %a = tensor.collapse_shape %x [[0, 1]] : tensor<?x?xf32> into tensor<?xf32>
  %r = tensor.expand_shape %a [[0, 1]] output_shape [%n, %m] : tensor<?xf32> into tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

// -----

// LEFT: 2
func.func @two_dynamic_sizes_stay(%x: tensor<?x?xf32>, %m: index, %n: index) -> tensor<?x?xf32> {
  %a = tensor.collapse_shape %x [[0, 1]] : tensor<?x?xf32> into tensor<?xf32>
  %r = tensor.expand_shape %a [[0, 1]] output_shape [%m, %n] : tensor<?xf32> into tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

// -----

// LEFT: 2
func.func @zero_does_not_cancel(%x: tensor<?x0xf32>, %m: index) -> tensor<?x0xf32> {
  %a = tensor.collapse_shape %x [[0, 1]] : tensor<?x0xf32> into tensor<?xf32>
  %r = tensor.expand_shape %a [[0, 1]] output_shape [%m, 0] : tensor<?xf32> into tensor<?x0xf32>
  return %r : tensor<?x0xf32>
}

// -----

// LEFT: 1
func.func @collapse_of_expand_is_expand(%x: tensor<?x5xf32>, %n: index) -> tensor<?x2x5xf32> {
  %a = tensor.expand_shape %x [[0, 1], [2, 3]] output_shape [%n, 2, 1, 5] : tensor<?x5xf32> into tensor<?x2x1x5xf32>
  %r = tensor.collapse_shape %a [[0], [1, 2], [3]] : tensor<?x2x1x5xf32> into tensor<?x2x5xf32>
  return %r : tensor<?x2x5xf32>
}

// -----

// LEFT: 1
func.func @expand_of_collapse_is_collapse(%x: tensor<2x?x3x2xf32>, %n: index) -> tensor<2x?x6xf32> {
  %a = tensor.collapse_shape %x [[0, 1], [2, 3]] : tensor<2x?x3x2xf32> into tensor<?x6xf32>
  %r = tensor.expand_shape %a [[0, 1], [2]] output_shape [2, %n, 6] : tensor<?x6xf32> into tensor<2x?x6xf32>
  return %r : tensor<2x?x6xf32>
}

// -----

// LEFT: 1
func.func @expand_of_cast(%x: tensor<6xf32>, %n: index) -> tensor<3x2xf32> {
  %c2 = arith.constant 2 : index
  %a = tensor.cast %x : tensor<6xf32> to tensor<?xf32>
  %b = tensor.expand_shape %a [[0, 1]] output_shape [%n, %c2] : tensor<?xf32> into tensor<?x?xf32>
  %r = tensor.cast %b : tensor<?x?xf32> to tensor<3x2xf32>
  return %r : tensor<3x2xf32>
}

// -----

// LEFT: 1
func.func @expand_of_dynamic_splat(%v: f32, %m: index, %n: index) -> tensor<2x?xf32> {
  %a = tensor.splat %v[%m] : tensor<?xf32>
  %r = tensor.expand_shape %a [[0, 1]] output_shape [2, %n] : tensor<?xf32> into tensor<2x?xf32>
  return %r : tensor<2x?xf32>
}

// -----

// LEFT: 0
func.func @reshape_of_constant(%s: tensor<2xi32>) -> tensor<2x2xf32> {
  %a = arith.constant dense<1.5> : tensor<4xf32>
  %r = tensor.reshape %a(%s) : (tensor<4xf32>, tensor<2xi32>) -> tensor<2x2xf32>
  return %r : tensor<2x2xf32>
}

// -----

// LEFT: 0
func.func @slice_of_constant(%i: index) -> tensor<2xf32> {
  %a = arith.constant dense<1.5> : tensor<4xf32>
  %r = tensor.extract_slice %a[%i] [2] [1] : tensor<4xf32> to tensor<2xf32>
  return %r : tensor<2xf32>
}

// -----

// LEFT: 0
func.func @whole_dynamic_slice(%x: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?x3xf32>
  %r = tensor.extract_slice %x[0, 0] [%n, 3] [1, 1] : tensor<?x3xf32> to tensor<?x3xf32>
  return %r : tensor<?x3xf32>
}

// -----

// LEFT: 1
func.func @slice_of_slice(%x: tensor<9x9xf32>, %i: index) -> tensor<2xf32> {
  %a = tensor.extract_slice %x[%i, 1] [1, 4] [1, 2] : tensor<9x9xf32> to tensor<4xf32>
  %r = tensor.extract_slice %a[1] [2] [2] : tensor<4xf32> to tensor<2xf32>
  return %r : tensor<2xf32>
}

// -----

// LEFT: 0
func.func @insert_over_all(%p: tensor<2x3xf32>, %x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %r = tensor.insert_slice %p into %x[0, 0] [2, 3] [1, 1] : tensor<2x3xf32> into tensor<2x3xf32>
  return %r : tensor<2x3xf32>
}

// -----

// LEFT: 0
func.func @slice_past_an_insert(%p: tensor<2xf32>, %q: tensor<3xf32>, %x: tensor<8xf32>) -> tensor<3xf32> {
  %a = tensor.insert_slice %q into %x[2] [3] [1] : tensor<3xf32> into tensor<8xf32>
  %b = tensor.insert_slice %p into %a[0] [2] [1] : tensor<2xf32> into tensor<8xf32>
  %r = tensor.extract_slice %b[2] [3] [1] : tensor<8xf32> to tensor<3xf32>
  return %r : tensor<3xf32>
}

// -----

// LEFT: 2
func.func @overlapping_slice_stays(%p: tensor<2xf32>, %x: tensor<8xf32>) -> tensor<3xf32> {
  %a = tensor.insert_slice %p into %x[0] [2] [2] : tensor<2xf32> into tensor<8xf32>
  %r = tensor.extract_slice %a[2] [3] [1] : tensor<8xf32> to tensor<3xf32>
  return %r : tensor<3xf32>
}

// -----

// LEFT: 2
func.func @other_unit_dimension_stays(%p: tensor<1x?xf32>, %x: tensor<2x4x2xf32>, %n: index) -> tensor<?x1xf32> {
  %a = tensor.insert_slice %p into %x[0, 0, 0] [1, %n, 1] [1, 1, 1] : tensor<1x?xf32> into tensor<2x4x2xf32>
  %r = tensor.extract_slice %a[0, 0, 0] [1, %n, 1] [1, 1, 1] : tensor<2x4x2xf32> to tensor<?x1xf32>
  return %r : tensor<?x1xf32>
}

// -----

// LEFT: 0
func.func @concat_of_neighbours(%x: tensor<6x2xf32>) -> tensor<6x2xf32> {
  %s0 = tensor.extract_slice %x[0, 0] [2, 2] [1, 1] : tensor<6x2xf32> to tensor<2x2xf32>
  %s1 = tensor.extract_slice %x[2, 0] [2, 2] [1, 1] : tensor<6x2xf32> to tensor<2x2xf32>
  %s2 = tensor.extract_slice %x[4, 0] [2, 2] [1, 1] : tensor<6x2xf32> to tensor<2x2xf32>
  %r = tensor.concat dim(0) %s0, %s1, %s2 : (tensor<2x2xf32>, tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<6x2xf32>
  return %r : tensor<6x2xf32>
}

// -----

// LEFT: 0
func.func @slice_of_concat(%x: tensor<2xf32>, %y: tensor<3xf32>) -> tensor<3xf32> {
  %a = tensor.concat dim(0) %x, %y : (tensor<2xf32>, tensor<3xf32>) -> tensor<5xf32>
  %r = tensor.extract_slice %a[2] [3] [1] : tensor<5xf32> to tensor<3xf32>
  return %r : tensor<3xf32>
}

// -----

// LEFT: 1
func.func @concat_of_concat(%x: tensor<2xf32>, %y: tensor<?xf32>, %z: tensor<0xf32>) -> tensor<?xf32> {
  %a = tensor.concat dim(0) %x, %y : (tensor<2xf32>, tensor<?xf32>) -> tensor<?xf32>
  %r = tensor.concat dim(0) %a, %z, %x : (tensor<?xf32>, tensor<0xf32>, tensor<2xf32>) -> tensor<?xf32>
  return %r : tensor<?xf32>
}

// -----

// LEFT: 1
func.func @pad_by_zero(%x: tensor<?x?xf32>, %v: f32) -> tensor<2x3xf32> {
  %c0 = arith.constant 0 : index
  %r = tensor.pad %x low[0, %c0] high[0, 0] {
  ^bb0(%i0: index, %i1: index):
    tensor.yield %v : f32
  } : tensor<?x?xf32> to tensor<2x3xf32>
  return %r : tensor<2x3xf32>
}

// -----

// LEFT: 1
func.func @nofold_pad_stays(%x: tensor<2xf32>, %v: f32) -> tensor<2xf32> {
  %r = tensor.pad %x nofold low[0] high[0] {
  ^bb0(%i0: index):
    tensor.yield %v : f32
  } : tensor<2xf32> to tensor<2xf32>
  return %r : tensor<2xf32>
}

// -----

// LEFT: 1
func.func @cast_of_pad(%x: tensor<?x?xf32>, %v: f32, %n: index) -> tensor<4x4xf32> {
  %a = tensor.pad %x low[%n, 0] high[0, %n] {
  ^bb0(%i0: index, %i1: index):
    tensor.yield %v : f32
  } : tensor<?x?xf32> to tensor<?x?xf32>
  %r = tensor.cast %a : tensor<?x?xf32> to tensor<4x4xf32>
  return %r : tensor<4x4xf32>
}

// -----

// LEFT: 2
func.func @dynamic_pads_merge(%x: tensor<?x?xf32>, %v: f32, %n: index) -> tensor<?x?xf32> {
  %a = tensor.pad %x low[%n, 1] high[1, 0] {
  ^bb0(%i0: index, %i1: index):
    tensor.yield %v : f32
  } : tensor<?x?xf32> to tensor<?x?xf32>
  %r = tensor.pad %a low[0, 2] high[%n, 2] {
  ^bb0(%i0: index, %i1: index):
    tensor.yield %v : f32
  } : tensor<?x?xf32> to tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

// -----

// LEFT: 2
func.func @pads_of_different_axes(%x: tensor<8x8xf32>, %v: f32, %m: index, %n: index, %p: index, %q: index) -> tensor<3x2xf32> {
  %a = tensor.extract_slice %x[2, 0] [%m, 8] [1, 1] : tensor<8x8xf32> to tensor<?x8xf32>
  %b = tensor.pad %a low[0, 0] high[%p, 0] {
  ^bb0(%i0: index, %i1: index):
    tensor.yield %v : f32
  } : tensor<?x8xf32> to tensor<3x8xf32>
  %c = tensor.extract_slice %b[0, 4] [3, %n] [1, 1] : tensor<3x8xf32> to tensor<3x?xf32>
  %r = tensor.pad %c nofold low[0, 0] high[0, %q] {
  ^bb0(%i0: index, %i1: index):
    tensor.yield %v : f32
  } : tensor<3x?xf32> to tensor<3x2xf32>
  return %r : tensor<3x2xf32>
}

// -----

// LEFT: 0
func.func @slice_undoes_pad(%x: tensor<?xf32>, %v: f32, %p: index) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %a = tensor.pad %x low[%p] high[1] {
  ^bb0(%i0: index):
    tensor.yield %v : f32
  } : tensor<?xf32> to tensor<?xf32>
  %r = tensor.extract_slice %a[%p] [%n] [1] : tensor<?xf32> to tensor<?xf32>
  return %r : tensor<?xf32>
}

// -----

// LEFT: 1
func.func @extract_of_generate(%n: index, %k: index) -> index {
  %a = tensor.generate %n {
  ^bb0(%i: index):
    %y = arith.muli %i, %n : index
    tensor.yield %y : index
  } : tensor<?xindex>
  %r = tensor.extract %a[%k] : tensor<?xindex>
  return %r : index
}

// -----

// LEFT: 0
func.func @generate_of_constant() -> tensor<2x3xf32> {
  %c3 = arith.constant 3 : index
  %v = arith.constant 2.0 : f32
  %a = tensor.generate %c3 {
  ^bb0(%i: index, %j: index):
    tensor.yield %v : f32
  } : tensor<2x?xf32>
  %r = tensor.cast %a : tensor<2x?xf32> to tensor<2x3xf32>
  return %r : tensor<2x3xf32>
}

// -----

// LEFT: 0
func.func @extract_past_inserts(%x: tensor<?xf32>, %v: f32, %w: f32, %i: index) -> f32 {
  %c1 = arith.constant 1 : index
  %j = arith.addi %i, %c1 : index
  %a = tensor.insert %v into %x[%i] : tensor<?xf32>
  %b = tensor.insert %w into %a[%j] : tensor<?xf32>
  %r = tensor.extract %b[%i] : tensor<?xf32>
  return %r : f32
}

// -----

// LEFT: 0
func.func @extract_of_splat_constant(%i: index) -> f32 {
  %a = arith.constant dense<4.0> : tensor<4xf32>
  %r = tensor.extract %a[%i] : tensor<4xf32>
  return %r : f32
}

// -----

// LEFT: 0
func.func @extract_of_sparse_constant() -> f32 {
  %c1 = arith.constant 1 : index
  %a = arith.constant sparse<[[0, 0], [1, 1]], [-5.0, -2.0]> : tensor<4x4xf32>
  %r = tensor.extract %a[%c1, %c1] : tensor<4x4xf32>
  return %r : f32
}

// -----

// LEFT: 2
func.func @extract_of_index_cast(%x: tensor<4xi32>, %i: index) -> index {
  %a = arith.index_cast %x : tensor<4xi32> to tensor<4xindex>
  %r = tensor.extract %a[%i] : tensor<4xindex>
  return %r : index
}

// -----

// LEFT: 0
func.func @elements_of_a_tensor(%x: tensor<2xf32>) -> tensor<2xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %e0 = tensor.extract %x[%c0] : tensor<2xf32>
  %e1 = tensor.extract %x[%c1] : tensor<2xf32>
  %r = tensor.from_elements %e0, %e1 : tensor<2xf32>
  return %r : tensor<2xf32>
}

// -----

// LEFT: 0
func.func @static_shape_of(%x: tensor<2x3xf32>) -> index {
  %s = shape.shape_of %x : tensor<2x3xf32> -> tensor<?xindex>
  %r = shape.num_elements %s : tensor<?xindex> -> index
  return %r : index
}

// -----

// LEFT: 1
func.func @extent_of_shape(%x: tensor<*xf32>, %i: index) -> index {
  %s = shape.shape_of %x : tensor<*xf32> -> tensor<?xindex>
  %r = shape.get_extent %s, %i : tensor<?xindex>, index -> index
  return %r : index
}

// -----

// LEFT: 0
func.func @broadcast_with_itself(%s: tensor<?xindex>) -> tensor<?xindex> {
  %e = shape.const_shape [] : tensor<0xindex>
  %r = shape.broadcast %s, %e, %s : tensor<?xindex>, tensor<0xindex>, tensor<?xindex> -> tensor<?xindex>
  return %r : tensor<?xindex>
}

// -----

// LEFT: 0
func.func @constant_broadcast() -> tensor<2xindex> {
  %a = shape.const_shape [1, 2] : tensor<2xindex>
  %b = shape.const_shape [7, 1] : tensor<2xindex>
  %r = shape.broadcast %a, %b : tensor<2xindex>, tensor<2xindex> -> tensor<2xindex>
  return %r : tensor<2xindex>
}

// -----

// LEFT: 0
func.func @same_shape_after_negation(%x: tensor<*xf32>) -> i1 {
  %n = arith.negf %x : tensor<*xf32>
  %a = shape.shape_of %x : tensor<*xf32> -> tensor<?xindex>
  %b = shape.shape_of %n : tensor<*xf32> -> tensor<?xindex>
  %r = shape.shape_eq %a, %b : tensor<?xindex>, tensor<?xindex>
  return %r : i1
}

// -----

// LEFT: 1
func.func @maps_compose(%m: index, %n: index) -> index {
  %c4 = arith.constant 4 : index
  %a = affine.apply affine_map<(d0)[s0] -> (d0 * 2 + s0)>(%m)[%c4]
  %r = affine.min affine_map<(d0, d1) -> (d0 floordiv 3, d1, d1)>(%a, %n)
  return %r : index
}

// -----

// LEFT: 0
func.func @maps_cancel(%m: index, %n: index) -> index {
  %a = affine.apply affine_map<(d0, d1) -> (d0 + d1)>(%m, %n)
  %r = affine.apply affine_map<(d0, d1) -> (d0 - d1)>(%a, %n)
  return %r : index
}

// -----

// LEFT: 2
func.func @a_body_of_one_op_on_two_indices_is_no_reducer(%n: index) -> tensor<?x?xindex> {
  %r = tensor.generate %n, %n {
  ^bb0(%i: index, %j: index):
    %sum = arith.addi %i, %j : index
    tensor.yield %sum : index
  } : tensor<?x?xindex>
  return %r : tensor<?x?xindex>
}
