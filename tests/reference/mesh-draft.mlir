// RUN: congrue opt %s | FileCheck %s

// CHECK: mesh.cluster @cube
mesh.cluster @cube(rank = 3, dim_sizes = [2, 3, 2])

// CHECK-LABEL: @axes_are_a_set
// CHECK: mesh.all_gather {{.*}}mesh_axes = array<i16: 0, 2>
// CHECK: mesh.reduce_scatter {{.*}}mesh_axes = array<i16: 1, 2>{{.*}}reduction = #mesh.partial<min>
func.func @axes_are_a_set(%x: tensor<2x6xi16>) -> (tensor<8x6xi16>, tensor<2x1xi64>) {
  %a = mesh.all_gather %x {mesh = @cube, mesh_axes = array<i16: 2, 2, 0>, gather_axis = 0} : tensor<2x6xi16> -> tensor<8x6xi16>
  %b = mesh.reduce_scatter %x {
    mesh = @cube, mesh_axes = array<i16: 2, 1, 2>, reduction = #mesh.partial<min>, scatter_axis = 1
  } : tensor<2x6xi16> -> tensor<2x1xi64>
  return %a, %b : tensor<8x6xi16>, tensor<2x1xi64>
}

// CHECK-LABEL: @scatter_then_gather
// CHECK-NEXT: mesh.all_reduce {{.*}}mesh_axes = array<i16: 0, 1>
// CHECK-NEXT: return
func.func @scatter_then_gather(%x: tensor<6xi32>) -> tensor<6xi32> {
  %a = mesh.reduce_scatter %x {mesh = @cube, mesh_axes = array<i16: 1, 0>, scatter_axis = 0} : tensor<6xi32> -> tensor<1xi32>
  %b = mesh.all_gather %a {mesh = @cube, mesh_axes = array<i16: 0, 1>, gather_axis = 0} : tensor<1xi32> -> tensor<6xi32>
  return %b : tensor<6xi32>
}
