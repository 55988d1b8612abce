// RUN: congrue run %s | FileCheck %s
// RUN: congrue opt %s | congrue run - | FileCheck %s
// RUN: congrue opt %s | FileCheck %s --check-prefix=OPT

func.func private @printMemrefI32(memref<*xi32>)
func.func private @print_memref_f32(memref<*xf32>)

// Two blocks of 3 x 2 threads. Thread t of block b holds 10 b + t - 2.
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %c5 = arith.constant 5 : index
  %c10 = arith.constant 10 : index
  %totals = memref.alloc() : memref<2x5xi32>
  %mirrored = memref.alloc() : memref<2x6xf32>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c2, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c3, %sy = %c2, %sz = %c1)
             workgroup(%shared: memref<6xf32, #gpu.address_space<workgroup>>) {
    %row = gpu.thread_id y
    %before = arith.muli %row, %sx : index
    %t = arith.addi %before, %tx : index
    %base = arith.muli %by, %c10 : index
    %sum = arith.addi %base, %t : index
    %index = arith.subi %sum, %c2 : index
    %x = arith.index_cast %index : index to i32

    %add = gpu.all_reduce add %x uniform {} : (i32) -> i32
    %minsi = gpu.all_reduce minsi %x {} : (i32) -> i32
    %xor = gpu.all_reduce xor %x {} : (i32) -> i32
    // OPT: gpu.all_reduce maxui
    %maxui = gpu.all_reduce %x {
    ^bb0(%a: i32, %b: i32):
      %m = arith.maxui %b, %a : i32
      gpu.yield %m : i32
    } : (i32) -> i32
    // A product of the values plus one, less one: no kind names it.
    // OPT: gpu.all_reduce %
    %shifted = gpu.all_reduce %x {
    ^bb0(%a: i32, %b: i32):
      %p = arith.muli %a, %b : i32
      %s = arith.addi %a, %b : i32
      %r = arith.addi %p, %s : i32
      gpu.yield %r : i32
    } : (i32) -> i32
    %first = arith.cmpi eq, %t, %c0 : index
    // OPT: scf.if
    // OPT-NOT: gpu.all_reduce
    scf.if %first {
      memref.store %add, %totals[%by, %c0] : memref<2x5xi32>
      memref.store %minsi, %totals[%by, %c1] : memref<2x5xi32>
      memref.store %xor, %totals[%by, %c2] : memref<2x5xi32>
      memref.store %maxui, %totals[%by, %c3] : memref<2x5xi32>
      memref.store %shifted, %totals[%by, %c4] : memref<2x5xi32>
    }

    %float = arith.sitofp %x : i32 to f32
    memref.store %float, %shared[%t] : memref<6xf32, #gpu.address_space<workgroup>>
    gpu.barrier
    %opposite = arith.subi %c5, %t : index
    %seen = memref.load %shared[%opposite] : memref<6xf32, #gpu.address_space<workgroup>>
    memref.store %seen, %mirrored[%by, %t] : memref<2x6xf32>
    gpu.terminator
  }
  %a = memref.cast %totals : memref<2x5xi32> to memref<*xi32>
  // CHECK: rank = 2 offset = 0 sizes = [2, 5] strides = [5, 1] data =
  // CHECK-NEXT: [3, -2, 1, -1, -1],
  // CHECK-NEXT: [63, 8, 1, 13, 2162159]]
  call @printMemrefI32(%a) : (memref<*xi32>) -> ()
  %b = memref.cast %mirrored : memref<2x6xf32> to memref<*xf32>
  // CHECK: [3, 2, 1, 0, -1, -2],
  // CHECK-NEXT: [13, 12, 11, 10, 9, 8]]
  call @print_memref_f32(%b) : (memref<*xf32>) -> ()
  return
}
