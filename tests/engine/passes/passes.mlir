// LEFT: select
func.func @if_to_select(%c: i1, %x: i32, %y: i32) -> (i32, i1, i32) {
  %true = arith.constant true
  %false = arith.constant false
  %r:3 = scf.if %c -> (i32, i1, i32) { scf.yield %x, %true, %y : i32, i1, i32 } else { scf.yield %y, %false, %y : i32, i1, i32 }
  return %r#0, %r#1, %r#2 : i32, i1, i32
}
// -----
// LEFT: select if { print }
func.func @nested_ifs_do_not_branch_on_poison(%a: i1, %b: i1) {
  scf.if %a { scf.if %b { vector.print str "both" } }
  return
}
// -----
// LEFT: cmpi if { print }
func.func @a_comparison_is_known_inside(%x: i32, %y: i32) {
  %less = arith.cmpi slt, %x, %y : i32
  %more = arith.cmpi sgt, %x, %y : i32
  scf.if %less { scf.if %more { vector.print %x : i32 } else { vector.print %y : i32 } }
  return
}
// -----
// LEFT: if { print } print if { print }
func.func @ifs_do_not_merge_across_an_effect(%c: i1, %x: i32) {
  scf.if %c { vector.print str "a" }
  vector.print %x : i32
  scf.if %c { vector.print str "b" }
  return
}
// -----
// LEFT: if { print }
func.func @an_annotated_op_stays(%x: i32) {
  %true = arith.constant true
  scf.if %true { vector.print %x : i32 } {vendor.likely}
  return
}
// -----
// LEFT: muli for { divui addi addi }
func.func @a_division_is_not_hoisted(%n: i8, %x: i8, %y: i8) -> i8 {
  %zero = arith.constant 0 : i8
  %one = arith.constant 1 : i8
  %r = scf.for %i = %zero to %n step %one iter_args(%sum = %zero) -> i8 : i8 {
    %product = arith.muli %x, %y : i8
    %quotient = arith.divui %x, %y : i8
    %both = arith.addi %product, %quotient : i8
    %next = arith.addi %sum, %both : i8
    scf.yield %next : i8
  }
  return %r : i8
}
// -----
// LEFT: muli for { addi }
func.func @tensor_work_leaves_a_loop_of_unknown_length(%n: i8, %x: tensor<4xi8>) -> tensor<4xi8> {
  %zero = arith.constant 0 : i8
  %one = arith.constant 1 : i8
  %r = scf.for %i = %zero to %n step %one iter_args(%sum = %x) -> tensor<4xi8> : i8 {
    %square = arith.muli %x, %x : tensor<4xi8>
    %next = arith.addi %sum, %square : tensor<4xi8>
    scf.yield %next : tensor<4xi8>
  }
  return %r : tensor<4xi8>
}
// -----
// LEFT:
func.func @values_that_only_go_round(%n: i8, %x: i8, %y: i8) -> i8 {
  %zero = arith.constant 0 : i8
  %one = arith.constant 1 : i8
  %r:3 = scf.for %i = %zero to %n step %one iter_args(%a = %x, %b = %x, %unused = %y) -> (i8, i8, i8) : i8 {
    %next = arith.addi %unused, %i : i8
    scf.yield %b, %a, %next : i8, i8, i8
  }
  return %r#1 : i8
}
// -----
// LEFT: print addi for { print }
func.func @one_trip_needs_an_addition_that_cannot_wrap(%x: i8) {
  %one = arith.constant 1 : i8
  %exact = arith.addi %x, %one overflow<nsw> : i8
  scf.for %i = %x to %exact step %one : i8 { vector.print %i : i8 }
  %wrapping = arith.addi %x, %one : i8
  scf.for %i = %x to %wrapping step %one : i8 { vector.print %i : i8 }
  return
}
// -----
// LEFT: for { print }
func.func @signed_and_unsigned_bounds_differ() {
  %zero = arith.constant 0 : i8
  %step = arith.constant 100 : i8
  %bound = arith.constant -1 : i8
  scf.for %i = %zero to %bound step %step : i8 { vector.print %i : i8 }
  scf.for unsigned %i = %zero to %bound step %step : i8 { vector.print %i : i8 }
  return
}
// -----
// LEFT: while { cmpi addi }
// ENDLESS when %x is 127; the second loop always ends.
func.func @only_a_loop_that_ends_may_go(%x: i8) {
  %zero = arith.constant 0 : i8
  %one = arith.constant 1 : i8
  %two = arith.constant 2 : i8
  %a = scf.while (%i = %zero) : (i8) -> i8 {
    %c = arith.cmpi slt, %i, %x : i8
    scf.condition(%c) %i : i8
  } do {
  ^bb0(%i: i8):
    %next = arith.addi %i, %two : i8
    scf.yield %next : i8
  }
  %b = scf.while (%i = %zero) : (i8) -> i8 {
    %c = arith.cmpi slt, %i, %x : i8
    scf.condition(%c) %i : i8
  } do {
  ^bb0(%i: i8):
    %next = arith.addi %i, %one : i8
    scf.yield %next : i8
  }
  return
}
// -----
// LEFT: multiply while { compare subtract add }
func.func @scan(%x: tensor<4xi32>, %w: tensor<4xi32>) -> tensor<4xi32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %r:4 = stablehlo.while(%i = %zero, %sum = %x, %weight = %w, %unused = %x) : tensor<i32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>
  cond {
    %three = stablehlo.constant dense<3> : tensor<i32>
    %c = stablehlo.compare LT, %i, %three, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i32>
    %square = stablehlo.multiply %weight, %weight : tensor<4xi32>
    %next = stablehlo.subtract %square, %sum : tensor<4xi32>
    %waste = stablehlo.subtract %unused, %sum : tensor<4xi32>
    %j = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %j, %next, %weight, %waste : tensor<i32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>
  }
  return %r#1 : tensor<4xi32>
}
// -----
// LEFT: negate
func.func @scan_of_one_step(%x: tensor<4xi32>) -> tensor<4xi32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %r:2 = stablehlo.while(%i = %zero, %v = %x) : tensor<i32>, tensor<4xi32>
  cond {
    %c = stablehlo.compare LT, %i, %one, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  } do {
    %next = stablehlo.negate %v : tensor<4xi32>
    %j = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %j, %next : tensor<i32>, tensor<4xi32>
  }
  return %r#1 : tensor<4xi32>
}
// -----
// LEFT: abs select
func.func @hlo_branches(%c: tensor<i1>, %x: tensor<i32>) -> tensor<i32> {
  %index = stablehlo.constant dense<-1> : tensor<i32>
  %a = "stablehlo.case"(%index) ({ stablehlo.return %x : tensor<i32> }, {
    %v = stablehlo.abs %x : tensor<i32>
    stablehlo.return %v : tensor<i32>
  }) : (tensor<i32>) -> tensor<i32>
  %b = "stablehlo.if"(%c) ({ stablehlo.return %a : tensor<i32> }, { stablehlo.return %x : tensor<i32> }) : (tensor<i1>) -> tensor<i32>
  return %b : tensor<i32>
}
// -----
// LEFT: parallel { store }
func.func @nested_parallel(%m: memref<2x3xi32>, %x: i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = memref.dim %m, %c0 : memref<2x3xi32>
  %columns = memref.dim %m, %c1 : memref<2x3xi32>
  scf.parallel (%i) = (%c0) to (%rows) step (%c1) {
    scf.parallel (%j) = (%c0) to (%columns) step (%c1) { memref.store %x, %m[%i, %j] : memref<2x3xi32> }
  }
  return
}
// -----
// LEFT: parallel { parallel { print } }
func.func @an_inner_step_of_zero_stays_guarded(%n: index, %step: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.parallel (%i) = (%c0) to (%n) step (%c1) {
    scf.parallel (%j) = (%c0) to (%n) step (%step) { vector.print %j : index }
  }
  return
}
// -----
// LEFT: insert_slice insert_slice
func.func @forall_of_one_trip(%part: tensor<1xi32>, %whole: tensor<4xi32>) -> tensor<4xi32> {
  %r = scf.forall (%i) = (1) to (2) step (1) shared_outs(%out = %whole) -> tensor<4xi32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %part into %out[%i] [1] [1] : tensor<1xi32> into tensor<4xi32>
      tensor.parallel_insert_slice %part into %out[3] [1] [1] : tensor<1xi32> into tensor<4xi32>
    }
  }
  return %r : tensor<4xi32>
}
// -----
// LEFT: forall cast
func.func @casts_around_a_forall(%part: tensor<1xi32>, %whole: tensor<4xi32>) -> tensor<?xi32> {
  %c1 = arith.constant 1 : index
  %some = tensor.cast %part : tensor<1xi32> to tensor<?xi32>
  %any = tensor.cast %whole : tensor<4xi32> to tensor<?xi32>
  %r:2 = scf.forall (%i) in (3) shared_outs(%out = %any, %unused = %whole) -> (tensor<?xi32>, tensor<4xi32>) {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %some into %out[%i] [%c1] [1] : tensor<?xi32> into tensor<?xi32>
      tensor.parallel_insert_slice %part into %unused[%i] [1] [1] : tensor<1xi32> into tensor<4xi32>
    }
  }
  return %r#0 : tensor<?xi32>
}
// -----
// LEFT: switch print br
func.func @branches(%x: i32) -> i32 {
  %true = arith.constant true
  cf.assert %true, "never"
  cf.cond_br %true, ^taken(%x : i32), ^never
^never:
  vector.print str "never"
  cf.br ^end(%x : i32)
^taken(%y: i32):
  cf.switch %y : i32, [default: ^empty(%y : i32), 1: ^end(%y : i32), 2: ^noisy]
^empty(%z: i32):
  cf.br ^end(%z : i32)
^noisy:
  vector.print %y : i32
  cf.br ^end(%x : i32)
^end(%r: i32):
  return %r : i32
}
// -----
// LEFT: br br
// ENDLESS
func.func @a_block_that_jumps_to_itself() {
  cf.br ^again
^again:
  cf.br ^again
}
// -----
// LEFT: assert
func.func @an_assertion_stays(%c: i1) {
  cf.assert %c, "must hold"
  return
}
// -----
// LEFT:
func.func @a_buffer_that_is_only_written(%x: i32, %from: memref<2xi32>) -> index {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %m = memref.alloc(%c4) : memref<?xi32>
  %view = memref.subview %m[0] [2] [1] : memref<?xi32> to memref<2xi32, strided<[1]>>
  memref.store %x, %m[%c0] : memref<?xi32>
  memref.copy %from, %view : memref<2xi32> to memref<2xi32, strided<[1]>>
  %size = memref.dim %m, %c0 : memref<?xi32>
  memref.dealloc %m : memref<?xi32>
  return %size : index
}
// -----
// LEFT: store store load
func.func @buffers_may_alias(%a: memref<2xi32>, %b: memref<2xi32>, %x: i32, %y: i32) -> (i32, i32, i32) {
  %c0 = arith.constant 0 : index
  %any = memref.cast %a : memref<2xi32> to memref<?xi32>
  memref.store %x, %any[%c0] : memref<?xi32>
  %stored = memref.load %a[%c0] : memref<2xi32>
  memref.store %y, %b[%c0] : memref<2xi32>
  %first = memref.load %a[%c0] : memref<2xi32>
  %second = memref.load %any[%c0] : memref<?xi32>
  return %stored, %first, %second : i32, i32, i32
}
// -----
// LEFT: load for { load addi store }
func.func @a_load_in_a_loop_is_not_the_one_before_it(%m: memref<i8>, %n: i8) -> i8 {
  %zero = arith.constant 0 : i8
  %one = arith.constant 1 : i8
  %before = memref.load %m[] : memref<i8>
  scf.for %i = %zero to %n step %one : i8 {
    %now = memref.load %m[] : memref<i8>
    %next = arith.addi %now, %one : i8
    memref.store %next, %m[] : memref<i8>
  }
  return %before : i8
}
// -----
// LEFT:
func.func @round_trips(%t: tensor<4xi32>, %m: memref<4xi32>) -> (tensor<4xi32>, memref<4xi32>, index) {
  %buffer = bufferization.to_buffer %t : tensor<4xi32> to memref<4xi32>
  %back = bufferization.to_tensor %buffer : memref<4xi32> to tensor<4xi32>
  %unranked = memref.cast %m : memref<4xi32> to memref<*xi32>
  %rank = memref.rank %unranked : memref<*xi32>
  %ranked = memref.cast %unranked : memref<*xi32> to memref<4xi32>
  %square = memref.expand_shape %ranked [[0, 1]] output_shape [2, 2] : memref<4xi32> into memref<2x2xi32>
  %flat = memref.collapse_shape %square [[0, 1]] : memref<2x2xi32> into memref<4xi32>
  memref.copy %flat, %m : memref<4xi32> to memref<4xi32>
  return %back, %flat, %rank : tensor<4xi32>, memref<4xi32>, index
}
// -----
// LEFT: for { for { extract insert } } cast
func.func @a_cast_moves_past_loops_that_update_in_place(%t: tensor<2x2xi8>) -> (tensor<?x?xi8>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %loose = tensor.cast %t : tensor<2x2xi8> to tensor<?x?xi8>
  %r = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %loose) -> tensor<?x?xi8> {
    %s = scf.for %j = %c0 to %c2 step %c1 iter_args(%b = %a) -> tensor<?x?xi8> {
      %v = tensor.extract %b[%j, %i] : tensor<?x?xi8>
      %u = tensor.insert %v into %b[%i, %j] : tensor<?x?xi8>
      scf.yield %u : tensor<?x?xi8>
    }
    scf.yield %s : tensor<?x?xi8>
  }
  return %r : tensor<?x?xi8>
}
// -----
// LEFT: cast for { concat } dim
func.func @a_loop_may_change_the_shape_that_it_carries(%t: tensor<2xi8>) -> (tensor<?xi8>, index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %loose = tensor.cast %t : tensor<2xi8> to tensor<?xi8>
  %r = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %loose) -> tensor<?xi8> {
    %u = tensor.concat dim(0) %a, %a : (tensor<?xi8>, tensor<?xi8>) -> tensor<?xi8>
    scf.yield %u : tensor<?xi8>
  }
  %n = tensor.dim %r, %c0 : tensor<?xi8>
  return %r, %n : tensor<?xi8>, index
}
// -----
// LEFT: dim
func.func @a_loop_that_updates_in_place_keeps_its_size(%t: tensor<?xi8>, %v: i8) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %r = scf.for %i = %c0 to %c2 step %c1 iter_args(%a = %t) -> tensor<?xi8> {
    %u = tensor.insert %v into %a[%i] : tensor<?xi8>
    scf.yield %u : tensor<?xi8>
  }
  %n = tensor.dim %r, %c0 : tensor<?xi8>
  return %n : index
}
// -----
// LEFT: for { load addi store }
func.func @affine_accesses_take_in_their_indices(%m: memref<8xi8>) {
  %c4 = arith.constant 4 : index
  affine.for %i = 0 to %c4 {
    %j = affine.apply affine_map<(d) -> (2 * d + 1)>(%i)
    %a = affine.load %m[%j] : memref<8xi8>
    %b = affine.load %m[2 * %i + 1] : memref<8xi8>
    %unused = affine.load %m[%i] : memref<8xi8>
    %sum = arith.addi %a, %b : i8
    affine.store %sum, %m[%i + symbol(%c4)] : memref<8xi8>
  }
  return
}
// -----
// LEFT: store load store load
func.func @affine_accesses_differ_by_their_maps(%m: memref<8xi8>, %v: i8) -> (i8, i8, i8) {
  affine.store %v, %m[1] : memref<8xi8>
  %same = affine.load %m[1] : memref<8xi8>
  %other = affine.load %m[2] : memref<8xi8>
  affine.store %other, %m[3] : memref<8xi8>
  %again = affine.load %m[1] : memref<8xi8>
  return %same, %other, %again : i8, i8, i8
}
// -----
// LEFT: store
func.func @short_affine_loops_and_decided_branches(%m: memref<8xi8>, %v: i8) {
  affine.for %i = max affine_map<() -> (2, 5)>() to min affine_map<() -> (5, 9)>() {
    affine.store %v, %m[%i] : memref<8xi8>
  }
  affine.for %i = 3 to 6 step 4 {
    affine.if affine_set<(d) : (d - 3 == 0, d >= 1)>(%i) {
      affine.store %v, %m[%i] : memref<8xi8>
    } else {
      affine.store %v, %m[0] : memref<8xi8>
    }
  }
  return
}
// -----
// LEFT: for { if { muli } }
func.func @an_affine_loop_drops_what_it_need_not_carry(%x: i8, %y: i8) -> (i8, i8) {
  %c2 = arith.constant 2 : index
  %r:3 = affine.for %i = 0 to 5 iter_args(%same = %x, %unused = %x, %product = %y) -> (i8, i8, i8) {
    %sum = arith.addi %unused, %y : i8
    %next = affine.if affine_set<(d)[s] : (d - s >= 0)>(%i)[%c2] -> i8 {
      %p = arith.muli %product, %same : i8
      affine.yield %p : i8
    } else {
      affine.yield %product : i8
    }
    affine.yield %same, %sum, %next : i8, i8, i8
  }
  return %r#0, %r#2 : i8, i8
}
// -----
// LEFT: collapse_shape load
func.func @views_and_choices_of_buffers(%m: memref<2x3x2xi8>, %c: i1, %i: index) -> (i8, memref<2x3x2xi8>) {
  %rows = memref.collapse_shape %m [[0, 1], [2]] : memref<2x3x2xi8> into memref<6x2xi8>
  %flat = memref.collapse_shape %rows [[0, 1]] : memref<6x2xi8> into memref<12xi8>
  %back = memref.expand_shape %rows [[0, 1], [2]] output_shape [2, 3, 2] : memref<6x2xi8> into memref<2x3x2xi8>
  %either = arith.select %c, %back, %m : memref<2x3x2xi8>
  %v = memref.load %flat[%i] : memref<12xi8>
  return %v, %either : i8, memref<2x3x2xi8>
}
// -----
// LEFT: apply for { apply min ipowi print print print print }
func.func @only_a_map_that_cannot_trap_leaves_a_loop(%n: index, %a: index, %b: index, %x: i2, %y: i2) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %half = affine.apply affine_map<()[a] -> (a floordiv 2)>()[%a]
    %part = affine.apply affine_map<()[a, b] -> ((a mod b) floordiv 2)>()[%a, %b]
    %least = affine.min affine_map<()[a, b] -> (a, a ceildiv b)>()[%a, %b]
    %power = math.ipowi %x, %y : i2
    vector.print %half : index
    vector.print %part : index
    vector.print %least : index
    vector.print %power : i2
  }
  return
}
// -----
// LEFT: for { assert addi addi }
func.func @dynamic_shapes_stay_behind_their_assertion(%a: tensor<?xi8>, %b: tensor<?xi8>, %agree: i1) -> tensor<?xi8> {
  %r = affine.for %i = 0 to 2 iter_args(%total = %a) -> tensor<?xi8> {
    cf.assert %agree, "the sizes differ"
    %sum = arith.addi %a, %b : tensor<?xi8>
    %next = arith.addi %total, %sum : tensor<?xi8>
    affine.yield %next : tensor<?xi8>
  }
  return %r : tensor<?xi8>
}
// -----
// LEFT: if { load print }
func.func @a_divisor_of_zero_stays_an_operand(%m: memref<8xi8>, %i: index, %c: i1) {
  %c0 = arith.constant 0 : index
  scf.if %c {
    %x = affine.load %m[symbol(%i) mod symbol(%c0)] : memref<8xi8>
    vector.print %x : i8
  }
  return
}
// -----
// LEFT: cast if { dim print }
func.func @a_buffer_of_rank_0_has_no_dimension_to_ask_for(%m: memref<i8>, %axis: index, %c: i1) {
  %any = memref.cast %m : memref<i8> to memref<*xi8>
  scf.if %c {
    %size = memref.dim %any, %axis : memref<*xi8>
    vector.print %size : index
  }
  return
}
// -----
// LEFT: addi
func.func @constraints_that_hold_go(%a: tensor<?x4xi8>, %b: tensor<4xi8>, %x: i8) -> i8 {
  %true = arith.constant true
  %s = shape.shape_of %a : tensor<?x4xi8> -> tensor<2xindex>
  %t = shape.shape_of %b : tensor<4xi8> -> tensor<1xindex>
  %fits = shape.cstr_broadcastable %s, %t : tensor<2xindex>, tensor<1xindex>
  %same = shape.cstr_eq %s, %s : tensor<2xindex>, tensor<2xindex>
  %holds = shape.cstr_require %true, "always"
  %all = shape.assuming_all %fits, %same, %holds
  %r = shape.assuming %all -> i8 {
    %sum = arith.addi %x, %x : i8
    shape.assuming_yield %sum : i8
  }
  return %r : i8
}
// -----
// LEFT: shape_of shape_of cstr_broadcastable cstr_eq assuming_all assuming { addi assuming_yield }
func.func @two_dynamic_sizes_need_not_agree(%a: tensor<?xi8>, %b: tensor<?xi8>, %x: i8) -> i8 {
  %s = shape.shape_of %a : tensor<?xi8> -> tensor<1xindex>
  %t = shape.shape_of %b : tensor<?xi8> -> tensor<1xindex>
  %fits = shape.cstr_broadcastable %s, %t : tensor<1xindex>, tensor<1xindex>
  %same = shape.cstr_eq %s, %t : tensor<1xindex>, tensor<1xindex>
  %all = shape.assuming_all %fits, %same
  %r = shape.assuming %all -> i8 {
    %sum = arith.addi %x, %x : i8
    shape.assuming_yield %sum : i8
  }
  return %r : i8
}
// -----
// LEFT: for { print }
func.func @a_last_step_that_wraps_round_is_not_counted() {
  %first = arith.constant 100 : i8
  %end = arith.constant 120 : i8
  scf.for %i = %first to %end step %first : i8 { vector.print %i : i8 }
  return
}
// -----
// LEFT: addi for { print } for { print }
func.func @a_narrow_counter_whose_last_step_might_wrap_is_not_counted(%x: i8, %step: i8) {
  %one = arith.constant 1 : i8
  %two = arith.constant 2 : i8
  %far = arith.constant 100 : i8
  %next = arith.addi %x, %one overflow<nsw> : i8
  scf.for %i = %x to %next step %far : i8 { vector.print %i : i8 }
  scf.for %i = %one to %two step %step : i8 { vector.print %i : i8 }
  return
}
// -----
// LEFT: broadcast_in_dim dot_general while { compare broadcast_in_dim multiply add add }
func.func @a_product_takes_its_broadcast_along(%v: tensor<3xi8>, %x: tensor<3x3xi8>) -> tensor<3x3xi8> {
  %zero = stablehlo.constant dense<0> : tensor<i8>
  %one = stablehlo.constant dense<1> : tensor<i8>
  %four = stablehlo.constant dense<4> : tensor<i8>
  %r:2 = stablehlo.while(%i = %zero, %s = %x) : tensor<i8>, tensor<3x3xi8> cond {
    %go = stablehlo.compare LT, %i, %four : (tensor<i8>, tensor<i8>) -> tensor<i1>
    stablehlo.return %go : tensor<i1>
  } do {
    %rows = stablehlo.broadcast_in_dim %v, dims = [1] : (tensor<3xi8>) -> tensor<3x3xi8>
    %fixed = stablehlo.dot_general %rows, %x, contracting_dims = [1] x [0] : (tensor<3x3xi8>, tensor<3x3xi8>) -> tensor<3x3xi8>
    %scaled = stablehlo.multiply %s, %rows : tensor<3x3xi8>
    %new = stablehlo.add %scaled, %fixed : tensor<3x3xi8>
    %next = stablehlo.add %i, %one : tensor<i8>
    stablehlo.return %next, %new : tensor<i8>, tensor<3x3xi8>
  }
  return %r#1 : tensor<3x3xi8>
}
// -----
// LEFT: for { muli } xori
func.func @a_last_value_is_computed_afterwards(%x: i8, %y: i8) -> i8 {
  %zero = arith.constant 0 : i8
  %one = arith.constant 1 : i8
  %five = arith.constant 5 : i8
  %r:2 = scf.for %i = %zero to %five step %one iter_args(%s = %x, %last = %x) -> (i8, i8) : i8 {
    %next = arith.muli %s, %y : i8
    %mixed = arith.xori %next, %x : i8
    scf.yield %next, %mixed : i8, i8
  }
  return %r#1 : i8
}
// -----
// LEFT: broadcast_in_dim subi subi for { broadcast_in_dim muli xori addi }
func.func @ops_that_leave_share_one_copy_of_a_broadcast(%x: tensor<i8>, %v: tensor<4xi8>, %w: tensor<4xi8>) -> tensor<4xi8> {
  %r = affine.for %i = 0 to 3 iter_args(%s = %v) -> tensor<4xi8> {
    %all = "stablehlo.broadcast_in_dim"(%x) <{broadcast_dimensions = array<i64>}> : (tensor<i8>) -> tensor<4xi8>
    %a = arith.subi %all, %v : tensor<4xi8>
    %b = arith.subi %all, %w : tensor<4xi8>
    %product = arith.muli %s, %a : tensor<4xi8>
    %mixed = arith.xori %product, %b : tensor<4xi8>
    %sum = arith.addi %mixed, %all : tensor<4xi8>
    affine.yield %sum : tensor<4xi8>
  }
  return %r : tensor<4xi8>
}
// -----
// LEFT: for { muli } xori addi subi
func.func @last_values_that_share_an_op_leave_together(%x: i8, %y: i8) -> (i8, i8, i8) {
  %zero = arith.constant 0 : i8
  %one = arith.constant 1 : i8
  %two = arith.constant 2 : i8
  %r:4 = scf.for %i = %zero to %two step %one iter_args(%s = %x, %a = %x, %b = %x, %c = %x) -> (i8, i8, i8, i8) : i8 {
    %next = arith.muli %s, %y : i8
    %mixed = arith.xori %next, %x : i8
    %sum = arith.addi %mixed, %y : i8
    %difference = arith.subi %sum, %mixed : i8
    scf.yield %next, %mixed, %sum, %difference : i8, i8, i8, i8
  }
  return %r#1, %r#2, %r#3 : i8, i8, i8
}
// -----
// LEFT: for { muli } reduce { maximum maximum }
func.func @a_last_value_captures_a_repeated_value(%v: tensor<4xi8>, %k: tensor<i8>) -> tensor<i8> {
  %zero = arith.constant 0 : i8
  %one = arith.constant 1 : i8
  %five = arith.constant 5 : i8
  %r:4 = scf.for %i = %zero to %five step %one iter_args(%last = %k, %a = %k, %twin = %k, %before = %k)
      -> (tensor<i8>, tensor<i8>, tensor<i8>, tensor<i8>) : i8 {
    %next = arith.muli %before, %k : tensor<i8>
    %most = "stablehlo.reduce"(%v, %k) <{dimensions = array<i64: 0>}> ({
    ^bb0(%x: tensor<i8>, %y: tensor<i8>):
      %larger = "stablehlo.maximum"(%x, %y) : (tensor<i8>, tensor<i8>) -> tensor<i8>
      %bounded = "stablehlo.maximum"(%larger, %twin) : (tensor<i8>, tensor<i8>) -> tensor<i8>
      "stablehlo.return"(%bounded) : (tensor<i8>) -> ()
    }) : (tensor<4xi8>, tensor<i8>) -> tensor<i8>
    scf.yield %most, %next, %next, %a : tensor<i8>, tensor<i8>, tensor<i8>, tensor<i8>
  }
  return %r#0 : tensor<i8>
}
// -----
// LEFT: for { muli xori }
func.func @a_last_value_stays_if_the_loop_may_not_run(%n: i8, %x: i8, %y: i8) -> i8 {
  %zero = arith.constant 0 : i8
  %one = arith.constant 1 : i8
  %r:2 = scf.for %i = %zero to %n step %one iter_args(%s = %x, %last = %x) -> (i8, i8) : i8 {
    %next = arith.muli %s, %y : i8
    %mixed = arith.xori %next, %x : i8
    scf.yield %next, %mixed : i8, i8
  }
  return %r#1 : i8
}
// -----
// LEFT: for { muli xori }
func.func @a_last_value_stays_if_it_needs_the_trip_before(%x: i8, %y: i8) -> i8 {
  %zero = arith.constant 0 : i8
  %one = arith.constant 1 : i8
  %five = arith.constant 5 : i8
  %r:2 = scf.for %i = %zero to %five step %one iter_args(%s = %x, %last = %x) -> (i8, i8) : i8 {
    %next = arith.muli %s, %y : i8
    %mixed = arith.xori %next, %s : i8
    scf.yield %next, %mixed : i8, i8
  }
  return %r#1 : i8
}
