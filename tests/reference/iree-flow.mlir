// RUN: congrue opt --apply iree-flow %s | iree-opt | FileCheck %s
// RUN: congrue opt --apply iree-flow %s 2>&1 >/dev/null | FileCheck %s --check-prefix=REMARK

// CHECK-LABEL: @unsigned_maximum(%arg0: tensor<5xi8>) -> tensor<5xi8>
// CHECK-NOT: flow.channel.split
// CHECK: flow.collective.all_reduce maximum, ui8,
func.func @unsigned_maximum(%x: tensor<5xui8>) -> tensor<5xui8> {
  %r = "stablehlo.all_reduce"(%x) ({
  ^bb0(%p: tensor<ui8>, %q: tensor<ui8>):
    %t = stablehlo.maximum %p, %q : tensor<ui8>
    stablehlo.return %t : tensor<ui8>
  }) {replica_groups = dense<[[2, 0, 1]]> : tensor<1x3xi64>} : (tensor<5xui8>) -> tensor<5xui8>
  return %r : tensor<5xui8>
}

// CHECK-LABEL: @caller(%arg0: tensor<5xi8>, %arg1: tensor<5xi8>) -> tensor<5xi8>
// CHECK: stablehlo.divide {{.*}} : tensor<5xui8>
func.func @caller(%x: tensor<5xui8>, %y: tensor<5xui8>) -> tensor<5xui8> {
  %a = call @unsigned_maximum(%x) : (tensor<5xui8>) -> tensor<5xui8>
  %r = stablehlo.divide %a, %y : tensor<5xui8>
  return %r : tensor<5xui8>
}

// CHECK-LABEL: @several_groups
// CHECK: %[[SPLIT:.*]] = flow.channel.split
// CHECK: flow.collective.all_reduce product, si64, %{{.*}}, %{{.*}}, %[[SPLIT]]
func.func @several_groups(%x: tensor<?xi64>) -> tensor<?xi64> {
  %r = "stablehlo.all_reduce"(%x) ({
  ^bb0(%p: tensor<i64>, %q: tensor<i64>):
    %t = stablehlo.multiply %p, %q : tensor<i64>
    stablehlo.return %t : tensor<i64>
  }) {replica_groups = dense<[[0, 2], [1, 3]]> : tensor<2x2xi64>} : (tensor<?xi64>) -> tensor<?xi64>
  return %r : tensor<?xi64>
}

// CHECK-LABEL: @other_dimensions
// CHECK: flow.collective.reduce_scatter minimum, bf16,
// CHECK: flow.collective.all_gather bf16,
// CHECK: flow.collective.all_to_all bf16,
// CHECK: flow.collective.send_recv bf16,
func.func @other_dimensions(%x: tensor<2x4xbf16>) -> (tensor<2x1xbf16>, tensor<2x16xbf16>, tensor<4x2xbf16>, tensor<2x4xbf16>) {
  %a = "stablehlo.reduce_scatter"(%x) ({
  ^bb0(%p: tensor<bf16>, %q: tensor<bf16>):
    %t = stablehlo.minimum %p, %q : tensor<bf16>
    stablehlo.return %t : tensor<bf16>
  }) {scatter_dimension = 1, replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>} : (tensor<2x4xbf16>) -> tensor<2x1xbf16>
  %b = "stablehlo.all_gather"(%x) {all_gather_dim = 1, replica_groups = dense<[[3, 1, 0, 2]]> : tensor<1x4xi64>} : (tensor<2x4xbf16>) -> tensor<2x16xbf16>
  %c = "stablehlo.all_to_all"(%x) {
    split_dimension = 1, concat_dimension = 0, split_count = 2, replica_groups = dense<[[0, 1], [2, 3]]> : tensor<2x2xi64>
  } : (tensor<2x4xbf16>) -> tensor<4x2xbf16>
  %d = "stablehlo.collective_permute"(%x) {source_target_pairs = dense<[[0, 1], [1, 2]]> : tensor<2x2xi64>} : (tensor<2x4xbf16>) -> tensor<2x4xbf16>
  return %a, %b, %c, %d : tensor<2x1xbf16>, tensor<2x16xbf16>, tensor<4x2xbf16>, tensor<2x4xbf16>
}

// CHECK-LABEL: @what_flow_lacks(%arg0: tensor<2xui32>
// CHECK-NOT: flow.
// REMARK: stays: flow reduces only by sum, product, minimum and maximum
// REMARK: stays: flow has no collectives on i4
func.func @what_flow_lacks(%x: tensor<2xui32>, %y: tensor<2xi4>) -> (tensor<2xui32>, tensor<2xi4>) {
  %a = "stablehlo.all_reduce"(%x) ({
  ^bb0(%p: tensor<ui32>, %q: tensor<ui32>):
    %t = stablehlo.xor %p, %q : tensor<ui32>
    stablehlo.return %t : tensor<ui32>
  }) {replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>} : (tensor<2xui32>) -> tensor<2xui32>
  %b = "stablehlo.all_reduce"(%y) ({
  ^bb0(%p: tensor<i4>, %q: tensor<i4>):
    %t = stablehlo.add %p, %q : tensor<i4>
    stablehlo.return %t : tensor<i4>
  }) {replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>} : (tensor<2xi4>) -> tensor<2xi4>
  return %a, %b : tensor<2xui32>, tensor<2xi4>
}
