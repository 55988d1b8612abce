// RUN: congrue opt %s | FileCheck %s

// CHECK: mesh.mesh @m(shape = 2x2x?)
mesh.mesh @m(shape = 2x2x?)

// CHECK-LABEL: @only_the_reduction_is_sorted
// CHECK: mesh.all_reduce %{{.*}} on @m mesh_axes = [0, 1, 2] :
// CHECK: mesh.all_gather %{{.*}} on @m mesh_axes = [1, 0]
func.func @only_the_reduction_is_sorted(%x: tensor<1xi32>) -> (tensor<1xi32>, tensor<4xi32>) {
  %a = mesh.all_reduce %x on @m mesh_axes = [2, 1] : tensor<1xi32> -> tensor<1xi32>
  %b = mesh.all_reduce %a on @m mesh_axes = [0] : tensor<1xi32> -> tensor<1xi32>
  %c = mesh.all_gather %x on @m mesh_axes = [1, 0] gather_axis = 0 : tensor<1xi32> -> tensor<4xi32>
  return %b, %c : tensor<1xi32>, tensor<4xi32>
}
