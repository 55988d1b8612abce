// RUN: congrue opt %s | FileCheck %s --check-prefixes=CHECK,EXACT
// RUN: congrue opt --allow reassoc %s | FileCheck %s --check-prefixes=CHECK,LOOSE

shard.grid @g(shape = 2x2)

// CHECK-LABEL: @float_sums_need_their_flag
// EXACT-COUNT-3: shard.all_reduce
// LOOSE-NEXT: arith.addf
// LOOSE-NEXT: shard.all_reduce %{{.*}} grid_axes = [0, 1]
// LOOSE-NEXT: return
func.func @float_sums_need_their_flag(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %a = shard.all_reduce %x on @g grid_axes = [1] : tensor<4xf32> -> tensor<4xf32>
  %b = shard.all_reduce %y on @g grid_axes = [1] : tensor<4xf32> -> tensor<4xf32>
  %s = arith.addf %a, %b : tensor<4xf32>
  %r = shard.all_reduce %s on @g grid_axes = [0] : tensor<4xf32> -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @float_maxima_do_not
// CHECK-NEXT: arith.maximumf
// CHECK-NEXT: shard.all_reduce %{{.*}} grid_axes = [0, 1] reduction = max
// CHECK-NEXT: return
func.func @float_maxima_do_not(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %a = shard.all_reduce %x on @g grid_axes = [1] reduction = max : tensor<4xf32> -> tensor<4xf32>
  %b = shard.all_reduce %y on @g grid_axes = [1] reduction = max : tensor<4xf32> -> tensor<4xf32>
  %s = arith.maximumf %a, %b : tensor<4xf32>
  %r = shard.all_reduce %s on @g grid_axes = [1, 0] reduction = max : tensor<4xf32> -> tensor<4xf32>
  return %r : tensor<4xf32>
}

// CHECK-LABEL: @overflow_flags_go
// CHECK-NEXT: arith.addi %{{[^ ]*}}, %{{[^ ]*}} :
// CHECK-NEXT: shard.all_reduce
// CHECK-NEXT: return
func.func @overflow_flags_go(%x: tensor<4xi8>, %y: tensor<4xi8>) -> tensor<4xi8> {
  %a = shard.all_reduce %x on @g grid_axes = [0] : tensor<4xi8> -> tensor<4xi8>
  %b = shard.all_reduce %y on @g grid_axes = [0] : tensor<4xi8> -> tensor<4xi8>
  %r = arith.addi %a, %b overflow<nsw> : tensor<4xi8>
  return %r : tensor<4xi8>
}

// CHECK-LABEL: @the_maximum_is_signed
// CHECK-COUNT-2: shard.all_reduce
// CHECK: arith.maxui
func.func @the_maximum_is_signed(%x: tensor<4xi8>, %y: tensor<4xi8>) -> tensor<4xi8> {
  %a = shard.all_reduce %x on @g grid_axes = [0] reduction = max : tensor<4xi8> -> tensor<4xi8>
  %b = shard.all_reduce %y on @g grid_axes = [0] reduction = max : tensor<4xi8> -> tensor<4xi8>
  %r = arith.maxui %a, %b : tensor<4xi8>
  return %r : tensor<4xi8>
}

// CHECK-LABEL: @no_collective_enters_a_branch
// CHECK-COUNT-2: shard.all_reduce
// CHECK: scf.if
// CHECK-NOT: shard.
// CHECK: return
func.func @no_collective_enters_a_branch(%c: i1, %x: tensor<4xi32>, %y: tensor<4xi32>) -> tensor<4xi32> {
  %a = shard.all_reduce %x on @g grid_axes = [0] : tensor<4xi32> -> tensor<4xi32>
  %b = shard.all_reduce %y on @g grid_axes = [0] : tensor<4xi32> -> tensor<4xi32>
  %r = scf.if %c -> tensor<4xi32> {
    "vendor.fence"() : () -> ()
    %s = arith.addi %a, %b : tensor<4xi32>
    scf.yield %s : tensor<4xi32>
  } else {
    scf.yield %x : tensor<4xi32>
  }
  return %r : tensor<4xi32>
}

// CHECK-LABEL: @reduce_then_slice
// CHECK-NEXT: shard.reduce_scatter %{{.*}} grid_axes = [1, 0] scatter_axis = 1
// CHECK-NEXT: return
func.func @reduce_then_slice(%x: tensor<3x8xf32>) -> tensor<3x2xf32> {
  %a = shard.all_reduce %x on @g grid_axes = [0, 1] : tensor<3x8xf32> -> tensor<3x8xf32>
  %r = shard.all_slice %a on @g grid_axes = [1, 0] slice_axis = 1 : tensor<3x8xf32> -> tensor<3x2xf32>
  return %r : tensor<3x2xf32>
}

// CHECK-LABEL: @reduce_then_own_piece
// CHECK-NEXT: shard.reduce_scatter %{{.*}} grid_axes = [1] scatter_axis = 0
// CHECK-NEXT: return
func.func @reduce_then_own_piece(%x: tensor<6xi32>) -> tensor<3xi32> {
  %a = shard.all_reduce %x on @g grid_axes = [1] : tensor<6xi32> -> tensor<6xi32>
  %i = shard.process_multi_index on @g axes = [1] : index
  %three = arith.constant 3 : index
  %start = arith.muli %i, %three : index
  %r = tensor.extract_slice %a[%start] [3] [1] : tensor<6xi32> to tensor<3xi32>
  return %r : tensor<3xi32>
}

// CHECK-LABEL: @an_offset_may_differ_by_device
// CHECK-NEXT: shard.all_reduce %{{.*}} : tensor<6xi32> -> tensor<6xi32>
func.func @an_offset_may_differ_by_device(%x: tensor<6xi32>) -> tensor<2xi32> {
  %a = shard.all_reduce %x on @g grid_axes = [1] : tensor<6xi32> -> tensor<6xi32>
  %i = shard.process_linear_index on @g : index
  %r = tensor.extract_slice %a[%i] [2] [1] : tensor<6xi32> to tensor<2xi32>
  return %r : tensor<2xi32>
}

// CHECK-LABEL: @slice_of_gather
// CHECK-NEXT: shard.all_to_all %{{.*}} split_axis = 1 concat_axis = 0
// CHECK-NEXT: return %arg0,
func.func @slice_of_gather(%x: tensor<2x4xi32>) -> (tensor<2x4xi32>, tensor<4x2xi32>) {
  %a = shard.all_gather %x on @g grid_axes = [0] gather_axis = 0 : tensor<2x4xi32> -> tensor<4x4xi32>
  %b = shard.all_slice %a on @g grid_axes = [0] slice_axis = 0 : tensor<4x4xi32> -> tensor<2x4xi32>
  %c = shard.all_slice %a on @g grid_axes = [0] slice_axis = 1 : tensor<4x4xi32> -> tensor<4x2xi32>
  return %b, %c : tensor<2x4xi32>, tensor<4x2xi32>
}

// CHECK-LABEL: @gather_of_slice_needs_equal_data
// CHECK: shard.all_slice
// CHECK: shard.all_gather
func.func @gather_of_slice_needs_equal_data(%x: tensor<4xi32>) -> tensor<4xi32> {
  %a = shard.all_slice %x on @g grid_axes = [0] slice_axis = 0 : tensor<4xi32> -> tensor<2xi32>
  %b = shard.all_gather %a on @g grid_axes = [0] gather_axis = 0 : tensor<2xi32> -> tensor<4xi32>
  return %b : tensor<4xi32>
}

// CHECK-LABEL: @the_smallest_data_travels
// CHECK: linalg.reduce
// CHECK: shard.all_reduce %{{.*}} : tensor<2xi32> -> tensor<2xi32>
func.func @the_smallest_data_travels(%x: tensor<2x4x8xi32>) -> tensor<2xi32> {
  %a = shard.all_reduce %x on @g grid_axes = [0] : tensor<2x4x8xi32> -> tensor<2x4x8xi32>
  %b = tensor.collapse_shape %a [[0, 1], [2]] : tensor<2x4x8xi32> into tensor<8x8xi32>
  %c = tensor.extract_slice %b[1, 0] [2, 8] [3, 1] : tensor<8x8xi32> to tensor<2x8xi32>
  %zero = arith.constant 0 : i32
  %empty = tensor.empty() : tensor<2xi32>
  %seed = linalg.fill ins(%zero : i32) outs(%empty : tensor<2xi32>) -> tensor<2xi32>
  %r = linalg.reduce { arith.addi } ins(%c : tensor<2x8xi32>) outs(%seed : tensor<2xi32>) dimensions = [1]
  return %r : tensor<2xi32>
}
