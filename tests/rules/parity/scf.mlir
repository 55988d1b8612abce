func.func @cast_around_loop(%t: tensor<4x8xf32>, %n: index, %v: f32) -> tensor<4x8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = tensor.cast %t : tensor<4x8xf32> to tensor<?x?xf32>
  %1 = scf.for %i = %c0 to %n step %c1 iter_args(%x = %0) -> tensor<?x?xf32> {
    %2 = tensor.insert %v into %x[%i, %i] : tensor<?x?xf32>
    scf.yield %2 : tensor<?x?xf32>
  }
  %3 = tensor.cast %1 : tensor<?x?xf32> to tensor<4x8xf32>
  return %3 : tensor<4x8xf32>
}

// -----

func.func private @step(tensor<?x?xf32>) -> tensor<?x?xf32>
func.func @cast_around_loop_with_call(%t: tensor<4x8xf32>, %u: tensor<9x9xf32>) -> tensor<4x8xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %0 = tensor.cast %t : tensor<4x8xf32> to tensor<?x?xf32>
  %1 = scf.for %i = %c0 to %c8 step %c1 iter_args(%x = %0) -> tensor<?x?xf32> {
    %2 = func.call @step(%x) : (tensor<?x?xf32>) -> tensor<?x?xf32>
    scf.yield %2 : tensor<?x?xf32>
  } {tag}
  %3 = tensor.cast %1 : tensor<?x?xf32> to tensor<4x8xf32>
  return %3 : tensor<4x8xf32>
}

// -----

func.func @swapped_carries(%x: i32, %n: index) -> (i32, i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %x) -> (i32, i32) {
    scf.yield %b, %a : i32, i32
  }
  return %0#0, %0#1 : i32, i32
}

// -----

func.func @yields_its_start(%x: i32, %n: index) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x) -> i32 {
    "some.use"(%a) : (i32) -> ()
    scf.yield %x : i32
  }
  return %0 : i32
}

// -----

func.func @affine_bound(%n: index) {
  %c1 = arith.constant 1 : index
  %u = affine.apply affine_map<(d) -> (d + 1)>(%n)
  scf.for %i = %n to %u step %c1 {
    "some.use"(%i) : (index) -> ()
  }
  return
}

// -----

func.func @offset_bounds(%n: i32) {
  %one = arith.constant 1 : i32
  %four = arith.constant 4 : i32
  %u = arith.addi %n, %four overflow<nsw> : i32
  scf.for %i = %n to %u step %four : i32 {
    "some.use"(%i) : (i32) -> ()
  }
  scf.for %i = %u to %n step %one : i32 {
    "some.use"(%i) : (i32) -> ()
  }
  return
}

// -----

func.func @if_of_several(%c: i1, %x: i32, %y: i32, %t: tensor<4xf32>, %u: tensor<4xf32>) -> (tensor<4xf32>, i1, i1) {
  %true = arith.constant true
  %false = arith.constant false
  %0 = scf.if %c -> tensor<4xf32> {
    scf.yield %t : tensor<4xf32>
  } else {
    scf.yield %u : tensor<4xf32>
  }
  %1:2 = scf.if %c -> (i1, i1) {
    scf.yield %false, %true : i1, i1
  } else {
    scf.yield %true, %false : i1, i1
  }
  return %0, %1#0, %1#1 : tensor<4xf32>, i1, i1
}

// -----

func.func @negated_without_else(%c: i1) {
  %true = arith.constant true
  %n = arith.xori %c, %true : i1
  scf.if %n {
    "some.effect"() : () -> ()
  }
  return
}

// -----

func.func @nested_with_results(%c: i1, %d: i1, %x: i32, %y: i32, %z: i32) -> (i32, i32) {
  %0:2 = scf.if %c -> (i32, i32) {
    %1 = scf.if %d -> i32 {
      %2 = "some.value"() : () -> i32
      scf.yield %2 : i32
    } else {
      scf.yield %x : i32
    }
    scf.yield %1, %y : i32, i32
  } else {
    scf.yield %x, %z : i32, i32
  }
  return %0#0, %0#1 : i32, i32
}

// -----

func.func @chained_ifs(%c: i1, %x: i32) -> i32 {
  %0 = scf.if %c -> i32 {
    %1 = "some.value"() : () -> i32
    scf.yield %1 : i32
  } else {
    scf.yield %x : i32
  }
  %2 = scf.if %c -> i32 {
    %3 = "some.step"(%0) : (i32) -> i32
    scf.yield %3 : i32
  } else {
    %4 = arith.subi %0, %x : i32
    scf.yield %4 : i32
  }
  scf.if %c {
    "some.use"(%c) : (i1) -> ()
  }
  return %2 : i32
}

// -----

func.func @condition_in_else(%c: i1) -> index {
  %0 = scf.if %c -> index {
    %1 = "some.value"() : () -> index
    scf.yield %1 : index
  } else {
    %2 = scf.if %c -> index {
      %3 = "some.other"() : () -> index
      scf.yield %3 : index
    } else {
      %4 = "some.third"() : () -> index
      scf.yield %4 : index
    }
    scf.yield %2 : index
  }
  return %0 : index
}

// -----

func.func @while_of_tensors(%t: tensor<i32>, %u: tensor<i32>) -> (tensor<i32>, tensor<i32>, tensor<i32>) {
  %z = arith.constant dense<0> : tensor<i32>
  %one = arith.constant dense<1> : tensor<i32>
  %0:4 = scf.while (%a = %z, %b = %t, %d = %one, %e = %one) : (tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> (tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) {
    %1 = arith.cmpi slt, %a, %u : tensor<i32>
    %2 = tensor.extract %1[] : tensor<i1>
    scf.condition(%2) %a, %b, %d, %e : tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>
  } do {
  ^bb0(%a: tensor<i32>, %b: tensor<i32>, %d: tensor<i32>, %e: tensor<i32>):
    %3 = arith.addi %a, %d : tensor<i32>
    %4 = arith.addi %d, %e : tensor<i32>
    scf.yield %3, %b, %e, %d : tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>
  }
  return %0#0, %0#1, %0#2 : tensor<i32>, tensor<i32>, tensor<i32>
}

// -----

func.func @while_with_unused_result() -> i32 {
  %0:2 = scf.while : () -> (i32, i64) {
    %c = "some.test"() : () -> i1
    %1 = "some.value"() : () -> i32
    %2 = arith.extsi %1 : i32 to i64
    scf.condition(%c) %1, %2 : i32, i64
  } do {
  ^bb0(%a: i32, %b: i64):
    "some.use"(%a) : (i32) -> ()
    scf.yield
  }
  return %0#0 : i32
}

// -----

func.func @while_with_twins() -> i32 {
  %0:2 = scf.while : () -> (i32, i32) {
    %1 = "some.value"() : () -> i32
    %c = "some.test"() : () -> i1
    scf.condition(%c) %1, %1 : i32, i32
  } do {
  ^bb0(%a: i32, %b: i32):
    %d = arith.subi %a, %b : i32
    "some.use"(%d) : (i32) -> ()
    scf.yield
  }
  %2 = arith.xori %0#0, %0#1 : i32
  return %2 : i32
}

// -----

func.func @while_knows_its_test(%n: i32) -> i32 {
  %0 = scf.while : () -> i32 {
    %1 = "some.value"() : () -> i32
    %c = arith.cmpi ult, %1, %n : i32
    scf.condition(%c) %1 : i32
  } do {
  ^bb0(%a: i32):
    %2 = arith.cmpi ult, %a, %n : i32
    %3 = arith.cmpi uge, %a, %n : i32
    "some.use"(%2, %3) : (i1, i1) -> ()
    scf.yield
  }
  return %0 : i32
}

// -----

func.func @if_before_the_test() -> i32 {
  %0 = scf.while : () -> i32 {
    %x = "some.value"() : () -> i32
    %y = "some.other"() : () -> i32
    %c = "some.test"() : () -> i1
    %1 = scf.if %c -> i32 {
      %2 = "some.step"(%x) : (i32) -> i32
      scf.yield %2 : i32
    } else {
      scf.yield %y : i32
    }
    scf.condition(%c) %1 : i32
  } do {
  ^bb0(%a: i32):
    "some.use"(%a) : (i32) -> ()
    scf.yield
  }
  return %0 : i32
}

// -----

func.func @region_of_blocks() -> i32 {
  "some.effect"() : () -> ()
  %0 = scf.execute_region -> i32 {
    %c = "some.test"() : () -> i1
    cf.cond_br %c, ^a, ^b
  ^a:
    %x = "some.value"() : () -> i32
    scf.yield %x : i32
  ^b:
    %y = "some.other"() : () -> i32
    cf.br ^e(%y : i32)
  ^e(%z: i32):
    scf.yield %z : i32
  }
  return %0 : i32
}

// -----

func.func @region_in_loop(%n: index) {
  affine.for %i = 0 to 10 {
    %0 = scf.execute_region -> i32 {
      %x = "some.value"() : () -> i32
      scf.yield %x : i32
    }
    "some.use"(%0) : (i32) -> ()
  }
  return
}

// -----

func.func @kept_region_forwards(%x: i32) -> (i32, memref<4xf32>, i32) {
  %m = memref.alloc() : memref<4xf32>
  %0:3 = scf.execute_region -> (i32, memref<4xf32>, i32) no_inline {
    %y = "some.value"(%m) : (memref<4xf32>) -> i32
    scf.yield %x, %m, %y : i32, memref<4xf32>, i32
  }
  %1 = arith.subi %0#0, %x : i32
  %2 = scf.execute_region -> i32 no_inline {
    scf.yield %x : i32
  }
  return %1, %0#1, %2 : i32, memref<4xf32>, i32
}

// -----

func.func @switches(%i: index, %x: i32) -> i32 {
  %c5 = arith.constant 5 : index
  %0:2 = scf.index_switch %i -> i32, i32
  case 1 {
    %1 = "some.value"() : () -> i32
    %2 = arith.addi %1, %x : i32
    scf.yield %x, %2 : i32, i32
  }
  default {
    scf.yield %x, %x : i32, i32
  }
  scf.index_switch %c5
  case 1 {
    "some.effect"() : () -> ()
    scf.yield
  }
  default {
    scf.yield
  }
  return %0#0 : i32
}

// -----

func.func @parallel_of_one(%m: memref<?x?xf32>, %v: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  scf.parallel (%i, %j) = (%c2, %c0) to (%c3, %c4) step (%c1, %c8) {
    memref.store %v, %m[%i, %j] : memref<?x?xf32>
  }
  %0 = scf.parallel (%i, %j) = (%c2, %c0) to (%c2, %n) step (%c1, %c1) init (%v) -> f32 {
    scf.reduce(%v : f32) {
    ^bb0(%a: f32, %b: f32):
      %1 = arith.addf %a, %b : f32
      scf.reduce.return %1 : f32
    }
  }
  return %0 : f32
}

// -----

func.func @forall_with_unused_output(%t: tensor<8xf32>, %u: tensor<8xf32>, %p: tensor<1xf32>) -> (tensor<8xf32>, tensor<8xf32>) {
  %0:3 = scf.forall (%i) in (8) shared_outs(%a = %t, %b = %u, %d = %u) -> (tensor<8xf32>, tensor<8xf32>, tensor<8xf32>) {
    %1 = tensor.extract_slice %a[%i] [1] [1] : tensor<8xf32> to tensor<1xf32>
    %2 = tensor.extract_slice %d[%i] [1] [1] : tensor<8xf32> to tensor<1xf32>
    %3 = arith.addf %1, %2 : tensor<1xf32>
    %4 = arith.mulf %3, %p : tensor<1xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %4 into %a[%i] [1] [1] : tensor<1xf32> into tensor<8xf32>
      tensor.parallel_insert_slice %3 into %b[%i] [1] [1] : tensor<1xf32> into tensor<8xf32>
    }
  }
  return %0#1, %0#2 : tensor<8xf32>, tensor<8xf32>
}

// -----

func.func @mapped_forall(%t: tensor<8x8xf32>, %p: tensor<1x1xf32>) -> tensor<8x8xf32> {
  %0 = scf.forall (%i, %j) = (0, 0) to (1, 8) step (1, 1) shared_outs(%a = %t) -> tensor<8x8xf32> {
    %k = arith.addi %i, %j : index
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %p into %a[%i, %k] [1, 1] [1, 1] : tensor<1x1xf32> into tensor<8x8xf32>
    }
  } {mapping = [#gpu.thread<x>, #gpu.thread<y>]}
  return %0 : tensor<8x8xf32>
}

// -----

func.func @forall_with_casts(%t: tensor<8xf32>, %v: f32) -> (tensor<8xf32>, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %0 = tensor.cast %t : tensor<8xf32> to tensor<?xf32>
  %1 = scf.forall (%i) in (4) shared_outs(%a = %0) -> tensor<?xf32> {
    %2 = tensor.extract_slice %a[%i] [%c2] [1] : tensor<?xf32> to tensor<?xf32>
    %3 = linalg.fill ins(%v : f32) outs(%2 : tensor<?xf32>) -> tensor<?xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %3 into %a[%i] [%c2] [%c1] : tensor<?xf32> into tensor<?xf32>
    }
  }
  %4 = tensor.cast %1 : tensor<?xf32> to tensor<8xf32>
  %5 = tensor.dim %1, %c0 : tensor<?xf32>
  return %4, %5 : tensor<8xf32>, index
}

// -----

func.func @buffers_through_loop(%m: memref<4xf32>, %n: index) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = bufferization.to_tensor %m : memref<4xf32> to tensor<4xf32>
  %1 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %0) -> tensor<4xf32> {
    %2 = bufferization.to_buffer %a : tensor<4xf32> to memref<4xf32>
    "some.use"(%2) : (memref<4xf32>) -> ()
    %3 = bufferization.to_tensor %2 : memref<4xf32> to tensor<4xf32>
    scf.yield %3 : tensor<4xf32>
  }
  return %1 : tensor<4xf32>
}
