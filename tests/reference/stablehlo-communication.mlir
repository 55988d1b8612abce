// RUN: congrue opt %s | FileCheck %s

// CHECK-LABEL: @rows_then_columns
// CHECK-NEXT: stablehlo.all_reduce{{.*}}dense<{{\[}}[0, 1, 2, 3]]>
// CHECK-NOT: all_reduce
// CHECK: return %{{.*}} : tensor<3xi32>
func.func @rows_then_columns(%x: tensor<3xi32>) -> tensor<3xi32> {
  %a = "stablehlo.all_reduce"(%x) ({
  ^bb0(%p: tensor<i32>, %q: tensor<i32>):
    %t = stablehlo.xor %p, %q : tensor<i32>
    stablehlo.return %t : tensor<i32>
  }) {replica_groups = dense<[[3, 2], [1, 0]]> : tensor<2x2xi64>} : (tensor<3xi32>) -> tensor<3xi32>
  %b = "stablehlo.all_reduce"(%a) ({
  ^bb0(%p: tensor<i32>, %q: tensor<i32>):
    %t = stablehlo.xor %p, %q : tensor<i32>
    stablehlo.return %t : tensor<i32>
  }) {replica_groups = dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>} : (tensor<3xi32>) -> tensor<3xi32>
  return %b : tensor<3xi32>
}

// CHECK-LABEL: @groups_are_sorted_where_order_is_not_data
// CHECK: stablehlo.all_reduce{{.*}}dense<{{\[}}[0, 2], [1, 3]]>
// CHECK: stablehlo.all_gather{{.*}}dense<{{\[}}[2, 0], [3, 1]]>
func.func @groups_are_sorted_where_order_is_not_data(%x: tensor<1xf32>) -> (tensor<1xf32>, tensor<2xf32>) {
  %a = "stablehlo.all_reduce"(%x) ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %t = stablehlo.add %p, %q : tensor<f32>
    stablehlo.return %t : tensor<f32>
  }) {replica_groups = dense<[[3, 1], [2, 0]]> : tensor<2x2xi64>} : (tensor<1xf32>) -> tensor<1xf32>
  %b = "stablehlo.all_gather"(%x) {all_gather_dim = 0, replica_groups = dense<[[3, 1], [2, 0]]> : tensor<2x2xi64>} : (tensor<1xf32>) -> tensor<2xf32>
  return %a, %b : tensor<1xf32>, tensor<2xf32>
}

// With a channel and no global ids, a replica's partitions still talk to each other.
// CHECK-LABEL: @groups_of_one
// CHECK-NEXT: stablehlo.all_reduce"(%arg0) <{channel_handle
func.func @groups_of_one(%x: tensor<3xf32>) -> tensor<3xf32> {
  %a = "stablehlo.all_reduce"(%x) ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %t = stablehlo.add %p, %q : tensor<f32>
    stablehlo.return %t : tensor<f32>
  }) {replica_groups = dense<[[0], [1]]> : tensor<2x1xi64>} : (tensor<3xf32>) -> tensor<3xf32>
  %b = "stablehlo.all_reduce"(%a) ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %t = stablehlo.add %p, %q : tensor<f32>
    stablehlo.return %t : tensor<f32>
  }) {replica_groups = dense<[[0], [1]]> : tensor<2x1xi64>, channel_handle = #stablehlo.channel_handle<handle = 9, type = 1>} : (tensor<3xf32>) -> tensor<3xf32>
  return %b : tensor<3xf32>
}

// CHECK-LABEL: @scatter_then_gather
// CHECK-NEXT: stablehlo.all_reduce
// CHECK-NOT: all_gather
// CHECK: return %{{.*}} : tensor<4xbf16>
func.func @scatter_then_gather(%x: tensor<4xbf16>) -> tensor<4xbf16> {
  %a = "stablehlo.reduce_scatter"(%x) ({
  ^bb0(%p: tensor<bf16>, %q: tensor<bf16>):
    %t = stablehlo.add %p, %q : tensor<bf16>
    stablehlo.return %t : tensor<bf16>
  }) {scatter_dimension = 0, replica_groups = dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>} : (tensor<4xbf16>) -> tensor<2xbf16>
  %b = "stablehlo.all_gather"(%a) {all_gather_dim = 0, replica_groups = dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>} : (tensor<2xbf16>) -> tensor<4xbf16>
  return %b : tensor<4xbf16>
}

// CHECK-LABEL: @own_piece_in_reverse
// CHECK-NEXT: stablehlo.reduce_scatter{{.*}}dense<{{\[}}[3, 2, 1, 0]]>
// CHECK-NOT: dynamic_slice
func.func @own_piece_in_reverse(%x: tensor<8xf32>) -> tensor<2xf32> {
  %a = "stablehlo.all_reduce"(%x) ({
  ^bb0(%p: tensor<f32>, %q: tensor<f32>):
    %t = stablehlo.add %p, %q : tensor<f32>
    stablehlo.return %t : tensor<f32>
  }) {replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>} : (tensor<8xf32>) -> tensor<8xf32>
  %id = stablehlo.replica_id : tensor<ui32>
  %two = stablehlo.constant dense<2> : tensor<ui32>
  %six = stablehlo.constant dense<6> : tensor<ui32>
  %back = stablehlo.multiply %id, %two : tensor<ui32>
  %start = stablehlo.subtract %six, %back : tensor<ui32>
  %r = stablehlo.dynamic_slice %a, %start, sizes = [2] : (tensor<8xf32>, tensor<ui32>) -> tensor<2xf32>
  return %r : tensor<2xf32>
}

// CHECK-LABEL: @a_seed_of_one_would_count_twice
// CHECK: stablehlo.all_reduce
// CHECK: stablehlo.reduce
func.func @a_seed_of_one_would_count_twice(%x: tensor<8xi32>) -> tensor<i32> {
  %a = "stablehlo.all_reduce"(%x) ({
  ^bb0(%p: tensor<i32>, %q: tensor<i32>):
    %t = stablehlo.add %p, %q : tensor<i32>
    stablehlo.return %t : tensor<i32>
  }) {replica_groups = dense<[[0, 1], [2, 3]]> : tensor<2x2xi64>} : (tensor<8xi32>) -> tensor<8xi32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %r = stablehlo.reduce(%a init: %one) applies stablehlo.add across dimensions = [0] : (tensor<8xi32>, tensor<i32>) -> tensor<i32>
  return %r : tensor<i32>
}

// CHECK-LABEL: @gather_after_transpose_and_slice
// CHECK: stablehlo.all_gather{{.*}} -> tensor<{{1x4|4x1}}xi16>
func.func @gather_after_transpose_and_slice(%x: tensor<2x9xi16>) -> tensor<1x4xi16> {
  %a = "stablehlo.all_gather"(%x) {all_gather_dim = 0, replica_groups = dense<[[0, 1], [2, 3]]> : tensor<2x2xi64>} : (tensor<2x9xi16>) -> tensor<4x9xi16>
  %b = stablehlo.transpose %a, dims = [1, 0] : (tensor<4x9xi16>) -> tensor<9x4xi16>
  %r = stablehlo.slice %b [5:6, 0:4] : (tensor<9x4xi16>) -> tensor<1x4xi16>
  return %r : tensor<1x4xi16>
}

// CHECK-LABEL: @handles_stay_unique
// CHECK-DAG: stablehlo.all_reduce{{.*}}handle = 7,
// CHECK-DAG: stablehlo.all_reduce{{.*}}handle = 10,
func.func @handles_stay_unique(%x: tensor<4096xi32>) -> (tensor<2xi32>, tensor<3xi32>) {
  %a = "stablehlo.all_reduce"(%x) ({
  ^bb0(%p: tensor<i32>, %q: tensor<i32>):
    %t = stablehlo.add %p, %q : tensor<i32>
    stablehlo.return %t : tensor<i32>
  }) {replica_groups = dense<[[0, 1], [2, 3]]> : tensor<2x2xi64>, channel_handle = #stablehlo.channel_handle<handle = 7, type = 1>, use_global_device_ids} : (tensor<4096xi32>) -> tensor<4096xi32>
  %b = stablehlo.slice %a [0:2] : (tensor<4096xi32>) -> tensor<2xi32>
  %c = stablehlo.slice %a [50:53] : (tensor<4096xi32>) -> tensor<3xi32>
  return %b, %c : tensor<2xi32>, tensor<3xi32>
}
