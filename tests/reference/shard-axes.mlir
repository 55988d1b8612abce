// RUN: congrue opt %s | FileCheck %s

shard.grid @g(shape = 2x1x3)

// CHECK-LABEL: @sum_sorts_and_drops_unit_axes
// CHECK: shard.all_reduce %{{.*}} on @g grid_axes = [0, 2] :
func.func @sum_sorts_and_drops_unit_axes(%x: tensor<2xf16>) -> tensor<2xf32> {
  %r = shard.all_reduce %x on @g grid_axes = [2, 1, 0] reduction = sum : tensor<2xf16> -> tensor<2xf32>
  return %r : tensor<2xf32>
}

// CHECK-LABEL: @order_is_data
// CHECK: shard.all_gather %{{.*}} grid_axes = [2, 0]
// CHECK: shard.all_slice %{{.*}} grid_axes = [2, 0]
// CHECK: shard.all_to_all %{{.*}} grid_axes = [2, 0]
// CHECK: shard.reduce_scatter %{{.*}} grid_axes = [2, 0] reduction = max
func.func @order_is_data(%x: tensor<6xi8>) -> (tensor<36xi8>, tensor<1xi8>, tensor<6xi8>, tensor<1xi8>) {
  %a = shard.all_gather %x on @g grid_axes = [2, 1, 0] gather_axis = 0 : tensor<6xi8> -> tensor<36xi8>
  %b = shard.all_slice %x on @g grid_axes = [2, 0] slice_axis = 0 : tensor<6xi8> -> tensor<1xi8>
  %c = shard.all_to_all %x on @g grid_axes = [2, 0] split_axis = 0 concat_axis = 0 : tensor<6xi8> -> tensor<6xi8>
  %d = shard.reduce_scatter %x on @g grid_axes = [2, 0] reduction = max scatter_axis = 0 : tensor<6xi8> -> tensor<1xi8>
  return %a, %b, %c, %d : tensor<36xi8>, tensor<1xi8>, tensor<6xi8>, tensor<1xi8>
}

// CHECK-LABEL: @root_follows_its_axis
// CHECK: shard.broadcast %{{.*}} grid_axes = [0, 2] root = [1, 2]
func.func @root_follows_its_axis(%x: tensor<2xi32>) -> tensor<2xi32> {
  %r = shard.broadcast %x on @g grid_axes = [2, 1, 0] root = [2, 0, 1] : (tensor<2xi32>) -> tensor<2xi32>
  return %r : tensor<2xi32>
}

// CHECK-LABEL: @nobody_to_talk_to
// CHECK-NOT: shard.
// CHECK: return
func.func @nobody_to_talk_to(%x: tensor<2xf32>) -> tensor<2xf32> {
  %a = shard.all_reduce %x on @g reduction = average : tensor<2xf32> -> tensor<2xf32>
  %b = shard.all_gather %a on @g grid_axes = [1] gather_axis = 0 : tensor<2xf32> -> tensor<2xf32>
  %c = shard.shift %b on @g grid_axes = [2] shift_axis = 2 offset = -3 rotate : tensor<2xf32> -> tensor<2xf32>
  return %c : tensor<2xf32>
}

// CHECK-LABEL: @a_conversion_stays
// CHECK: shard.all_reduce %{{.*}} on @g : tensor<2xi8> -> tensor<2xi32>
func.func @a_conversion_stays(%x: tensor<2xi8>) -> tensor<2xi32> {
  %r = shard.all_reduce %x on @g grid_axes = [1] : tensor<2xi8> -> tensor<2xi32>
  return %r : tensor<2xi32>
}
