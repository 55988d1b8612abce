// RUN: congrue opt %s | FileCheck %s

shard.grid @g(shape = 4)

// CHECK-LABEL: @stays_in_its_branch
// CHECK: scf.if
// CHECK-NEXT: shard.all_reduce
func.func @stays_in_its_branch(%c: i1, %x: tensor<2xi32>) -> tensor<2xi32> {
  %r = scf.if %c -> tensor<2xi32> {
    %a = shard.all_reduce %x on @g grid_axes = [0] : tensor<2xi32> -> tensor<2xi32>
    scf.yield %a : tensor<2xi32>
  } else {
    scf.yield %x : tensor<2xi32>
  }
  return %r : tensor<2xi32>
}

// CHECK-LABEL: @stays_in_its_loop
// CHECK: scf.for
// CHECK-NEXT: shard.all_reduce
func.func @stays_in_its_loop(%n: index, %x: tensor<2xi32>) -> tensor<2xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %x) -> tensor<2xi32> {
    %a = shard.all_reduce %x on @g grid_axes = [0] : tensor<2xi32> -> tensor<2xi32>
    %next = arith.muli %sum, %a : tensor<2xi32>
    scf.yield %next : tensor<2xi32>
  }
  return %r : tensor<2xi32>
}

// What a thread stored before a barrier need not be what it loads after it.
// CHECK-LABEL: @barrier_separates
// CHECK: memref.store
// CHECK: gpu.barrier
// CHECK: memref.store
// CHECK: gpu.barrier
// CHECK: memref.load
func.func @barrier_separates(%x: i32, %y: i32, %out: memref<2xi32>) {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %cells = memref.alloc() : memref<2xi32>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c2, %sy = %c1, %sz = %c1) {
    %other = arith.subi %c1, %tx : index
    memref.store %x, %cells[%tx] : memref<2xi32>
    %before = memref.load %cells[%tx] : memref<2xi32>
    gpu.barrier
    %sum = arith.addi %before, %y : i32
    memref.store %sum, %cells[%other] : memref<2xi32>
    gpu.barrier
    %after = memref.load %cells[%tx] : memref<2xi32>
    memref.store %after, %out[%tx] : memref<2xi32>
    gpu.terminator
  }
  return
}

// CHECK-LABEL: @one_thread_tells_the_others
// CHECK: memref.store
// CHECK: gpu.barrier
// CHECK: memref.load
func.func @one_thread_tells_the_others(%x: i32, %out: memref<2xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c2, %sy = %c1, %sz = %c1)
             workgroup(%cell: memref<i32, #gpu.address_space<workgroup>>) {
    %zero = arith.constant 0 : i32
    memref.store %zero, %cell[] : memref<i32, #gpu.address_space<workgroup>>
    gpu.barrier
    %first = arith.cmpi eq, %tx, %c0 : index
    scf.if %first {
      memref.store %x, %cell[] : memref<i32, #gpu.address_space<workgroup>>
    }
    gpu.barrier
    %told = memref.load %cell[] : memref<i32, #gpu.address_space<workgroup>>
    memref.store %told, %out[%tx] : memref<2xi32>
    gpu.terminator
  }
  return
}
