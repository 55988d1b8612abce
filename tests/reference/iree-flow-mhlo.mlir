// RUN: congrue opt --apply iree-flow %s | iree-opt | FileCheck %s

// CHECK-LABEL: @minimum(%arg0: tensor<3x2xi16>) -> tensor<3x2xi16>
// CHECK: %[[ALL:.*]] = flow.channel.default
// CHECK: flow.collective.all_reduce minimum, ui16, %{{.*}}, %arg0, %[[ALL]]
func.func @minimum(%x: tensor<3x2xui16>) -> tensor<3x2xui16> {
  %r = "mhlo.all_reduce"(%x) ({
  ^bb0(%p: tensor<ui16>, %q: tensor<ui16>):
    %t = mhlo.minimum %p, %q : tensor<ui16>
    mhlo.return %t : tensor<ui16>
  }) {replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>, channel_handle = #mhlo.channel_handle<handle = 2, type = 1>, use_global_device_ids} : (tensor<3x2xui16>) -> tensor<3x2xui16>
  return %r : tensor<3x2xui16>
}

// CHECK-LABEL: @gather_columns
// CHECK: flow.collective.all_gather f64,
func.func @gather_columns(%x: tensor<3x2xf64>) -> tensor<3x8xf64> {
  %r = "mhlo.all_gather"(%x) {all_gather_dim = 1 : i64, replica_groups = dense<[[0, 1, 2, 3]]> : tensor<1x4xi64>} : (tensor<3x2xf64>) -> tensor<3x8xf64>
  return %r : tensor<3x8xf64>
}
