func.func @rounded_signs(%x: f32, %y: f32) -> (f32, f32) {
  %a = arith.negf %x : f32
  %b = arith.negf %y : f32
  %0 = arith.mulf %a, %b upward : f32
  %1 = arith.addf %x, %b downward : f32
  return %0, %1 : f32, f32
}

// -----

func.func @same_width_conversion() -> (bf16, vector<2xf16>) {
  %a = arith.constant 1.5 : f16
  %b = arith.constant dense<[1.0, 2.0]> : vector<2xbf16>
  %0 = arith.convertf %a : f16 to bf16
  %1 = arith.convertf %b : vector<2xbf16> to vector<2xf16>
  return %0, %1 : bf16, vector<2xf16>
}

// -----

func.func @scalable_vectors(%x: vector<[4]xi32>) -> (vector<[4]xi32>, vector<[4]xi32>, vector<[4]xi1>, vector<[4]xi64>, vector<[4]xf32>, vector<[4]xi32>) {
  %a = arith.constant dense<3> : vector<[4]xi32>
  %z = arith.constant dense<0> : vector<[4]xi32>
  %f = arith.constant dense<2.0> : vector<[4]xf32>
  %0 = arith.addi %a, %a : vector<[4]xi32>
  %1 = arith.subi %x, %x : vector<[4]xi32>
  %2 = arith.cmpi sle, %x, %x : vector<[4]xi32>
  %3 = arith.extsi %a : vector<[4]xi32> to vector<[4]xi64>
  %4 = arith.mulf %f, %f : vector<[4]xf32>
  %5 = arith.ori %x, %z : vector<[4]xi32>
  return %0, %1, %2, %3, %4, %5 : vector<[4]xi32>, vector<[4]xi32>, vector<[4]xi1>, vector<[4]xi64>, vector<[4]xf32>, vector<[4]xi32>
}

// -----

func.func @no_elements(%x: tensor<0xi32>, %v: vector<i32>) -> (tensor<0xi32>, tensor<0xi1>, vector<i32>, tensor<0xi64>) {
  %a = arith.constant dense<> : tensor<0xi32>
  %0 = arith.addi %a, %a : tensor<0xi32>
  %1 = arith.cmpi eq, %x, %x : tensor<0xi32>
  %2 = arith.xori %v, %v : vector<i32>
  %3 = arith.extsi %a : tensor<0xi32> to tensor<0xi64>
  return %0, %1, %2, %3 : tensor<0xi32>, tensor<0xi1>, vector<i32>, tensor<0xi64>
}

// -----

func.func @wide_integers(%x: i128) -> (i128, i128, f64, index, i128, i128, i128) {
  %a = arith.constant 170141183460469231731687303715884105727 : i128
  %b = arith.constant 7 : i128
  %0 = arith.divsi %a, %b : i128
  %1 = arith.shrui %a, %b : i128
  %2 = arith.sitofp %a : i128 to f64
  %3 = arith.index_cast %b : i128 to index
  %4:2 = arith.mului_extended %a, %b : i128
  %5 = arith.maxsi %x, %a : i128
  %f = arith.constant 1.0e30 : f64
  %6 = arith.fptosi %f : f64 to i128
  return %0, %1, %2, %3, %4#1, %5, %6 : i128, i128, f64, index, i128, i128, i128
}

// -----

func.func @gathering_of_arrays(%x: vector<2xi32>) -> (vector<2xi32>, vector<2xi32>) {
  %a = arith.constant dense<[1, 2]> : vector<2xi32>
  %b = arith.constant dense<[5, 7]> : vector<2xi32>
  %0 = arith.addi %x, %a : vector<2xi32>
  %1 = arith.addi %0, %b : vector<2xi32>
  %2 = arith.andi %x, %a : vector<2xi32>
  %3 = arith.andi %2, %b : vector<2xi32>
  return %1, %3 : vector<2xi32>, vector<2xi32>
}

// -----

func.func @shared_extensions(%x: i8, %y: i8) -> (i64, index, f32) {
  %a = arith.extui %x nneg : i8 to i32
  %b = arith.extui %y nneg : i8 to i32
  %0 = arith.andi %a, %b : i32
  %1 = arith.extsi %0 : i32 to i64
  %2 = arith.index_castui %a nneg : i32 to index
  %3 = arith.uitofp %b nneg : i32 to f32
  return %1, %2, %3 : i64, index, f32
}

// -----

func.func @poison_everywhere(%x: i32, %c: i1, %v: vector<2xi32>) -> (i32, i32, f32, f32, i1, vector<2xi32>, index, i32, i32, f32, vector<2xi8>, i1) {
  %p = ub.poison : i32
  %q = ub.poison : f32
  %r = ub.poison : vector<2xi32>
  %k = arith.constant 3 : i32
  %0 = arith.muli %k, %p : i32
  %1 = arith.divsi %p, %k : i32
  %2 = arith.negf %q : f32
  %3 = arith.sitofp %p : i32 to f32
  %4 = arith.cmpi slt, %p, %k : i32
  %5 = arith.select %c, %r, %v : vector<2xi32>
  %6 = arith.index_cast %p : i32 to index
  %7 = arith.divui %k, %p : i32
  %8 = arith.bitcast %q : f32 to i32
  %9 = arith.maximumf %q, %q : f32
  %10 = arith.trunci %r : vector<2xi32> to vector<2xi8>
  %11 = arith.cmpf olt, %q, %q : f32
  return %0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11 : i32, i32, f32, f32, i1, vector<2xi32>, index, i32, i32, f32, vector<2xi8>, i1
}

// -----

func.func @poison_in_extended_ops() -> (i32, i1, i32, i1, i1, i32) {
  %p = ub.poison : i32
  %k = arith.constant 3 : i32
  %0:2 = arith.addui_extended %k, %p : i32, i1
  %1:2 = arith.subui_extended %k, %p : i32, i1
  %2:2 = arith.subui_extended %p, %k : i32, i1
  %3:2 = arith.mulsi_extended %p, %k : i32
  return %0#0, %0#1, %1#0, %1#1, %2#1, %3#1 : i32, i1, i32, i1, i1, i32
}

// -----

func.func @extended_ops(%x: i32, %y: i32, %v: vector<2xindex>) -> (i32, i32, i32, i1, i32, vector<2xindex>, vector<2xi1>) {
  %one = arith.constant 1 : i32
  %0:2 = arith.mulsi_extended %x, %one : i32
  %1:2 = arith.subui_extended %x, %y : i32, i1
  %2:2 = arith.subui_extended %y, %x : i32, i1
  %3:2 = arith.subui_extended %v, %v : vector<2xindex>, vector<2xi1>
  return %0#0, %0#1, %1#0, %1#1, %2#0, %3#0, %3#1 : i32, i32, i32, i1, i32, vector<2xindex>, vector<2xi1>
}

// -----

func.func @both_halves(%x: i32, %y: i32) -> (i32, i32, i32, i1) {
  %0:2 = arith.mului_extended %x, %y : i32
  %1:2 = arith.addui_extended %x, %y : i32, i1
  return %0#0, %0#1, %1#0, %1#1 : i32, i32, i32, i1
}

// -----

func.func @division_edges() -> (i8, i8, i8, i8, i8) {
  %min = arith.constant -128 : i8
  %m = arith.constant -1 : i8
  %k = arith.constant 7 : i8
  %0 = arith.remsi %min, %m : i8
  %1 = arith.ceildivsi %min, %k : i8
  %2 = arith.floordivsi %min, %k : i8
  %3 = arith.ceildivui %m, %k : i8
  %4 = arith.divsi %m, %k exact : i8
  return %0, %1, %2, %3, %4 : i8, i8, i8, i8, i8
}

// -----

func.func @division_by_zero(%x: i32) -> (i32, i32, i32) {
  %z = arith.constant 0 : i32
  %w = arith.constant 32 : i32
  %0 = arith.divui %x, %z : i32
  %1 = arith.remsi %x, %z : i32
  %2 = arith.shli %x, %w : i32
  return %0, %1, %2 : i32, i32, i32
}

// -----

func.func @bitcasts() -> (i32, tensor<2xi32>, f32, f16) {
  %n = arith.constant 0x7FC00001 : f32
  %v = arith.constant dense<[1.0, 0x7FC00000]> : tensor<2xf32>
  %i = arith.constant 2143289345 : i32
  %h = arith.constant 1.0 : bf16
  %0 = arith.bitcast %n : f32 to i32
  %1 = arith.bitcast %v : tensor<2xf32> to tensor<2xi32>
  %2 = arith.bitcast %i : i32 to f32
  %3 = arith.bitcast %h : bf16 to f16
  return %0, %1, %2, %3 : i32, tensor<2xi32>, f32, f16
}

// -----

func.func @selects_of_constants() -> tensor<2xf32> {
  %c = arith.constant dense<[true, false]> : tensor<2xi1>
  %a = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %b = arith.constant dense<7.0> : tensor<2xf32>
  %0 = arith.select %c, %a, %b : tensor<2xi1>, tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @converted_comparisons(%x: i32, %y: i64, %b: i8) -> (i1, i1, i1, i1, i1) {
  %f = arith.sitofp %x : i32 to f64
  %g = arith.uitofp %x : i32 to f32
  %h = arith.sitofp %y : i64 to f32
  %i = arith.uitofp %b : i8 to f16
  %k = arith.constant -4.4 : f64
  %l = arith.constant 1.0e20 : f32
  %inf = arith.constant 0x7F800000 : f32
  %m = arith.constant 3.0 : f16
  %0 = arith.cmpf ule, %f, %k : f64
  %1 = arith.cmpf olt, %g, %l : f32
  %2 = arith.cmpf oeq, %h, %inf : f32
  %3 = arith.cmpf ord, %i, %m : f16
  %4 = arith.cmpf ugt, %m, %i : f16
  return %0, %1, %2, %3, %4 : i1, i1, i1, i1, i1
}

// -----

func.func @double_rounding(%x: i32, %y: vector<2xi32>) -> (f16, vector<2xf32>) {
  %f = arith.sitofp %x : i32 to f32
  %0 = arith.truncf %f : f32 to f16
  %g = arith.uitofp %y : vector<2xi32> to vector<2xf64>
  %1 = arith.truncf %g : vector<2xf64> to vector<2xf32>
  return %0, %1 : f16, vector<2xf32>
}

// -----

func.func @contracted_chain(%x: f32) -> f32 {
  %0 = arith.truncf %x fastmath<contract> : f32 to bf16
  %1 = arith.extf %0 fastmath<contract> : bf16 to f32
  %2 = math.absf %1 : f32
  %3 = arith.truncf %2 fastmath<fast> : f32 to f16
  %4 = arith.extf %3 fastmath<contract> : f16 to f32
  return %4 : f32
}

// -----

func.func @fast_zero(%x: f32, %v: vector<2xf32>) -> (f32, vector<2xf32>, f32, f32, i1, f32) {
  %z = arith.constant -0.0 : f32
  %w = arith.constant dense<0.0> : vector<2xf32>
  %0 = arith.mulf %z, %x fastmath<nnan,nsz> : f32
  %1 = arith.addf %v, %w fastmath<nsz> : vector<2xf32>
  %n = arith.constant 0x7FC00000 : f32
  %2 = arith.addf %n, %z fastmath<fast> : f32
  %3 = arith.maxnumf %n, %z fastmath<nnan> : f32
  %4 = arith.cmpf olt, %n, %z fastmath<fast> : f32
  %5 = arith.remf %z, %z fastmath<nnan> : f32
  return %0, %1, %2, %3, %4, %5 : f32, vector<2xf32>, f32, f32, i1, f32
}

// -----

func.func @nested_extremes(%x: i32, %y: i32, %f: f32, %g: f32) -> (i32, i32, f32, f32) {
  %0 = arith.maxsi %x, %y : i32
  %1 = arith.minsi %0, %x : i32
  %2 = arith.maxui %y, %x : i32
  %3 = arith.maxui %2, %y : i32
  %4 = arith.maximumf %f, %g : f32
  %5 = arith.maximumf %4, %f : f32
  %6 = arith.minimumnumf %f, %g : f32
  %7 = arith.minimumnumf %6, %f : f32
  return %1, %3, %5, %7 : i32, i32, f32, f32
}

// -----

func.func @index_chains(%x: i8, %y: i64, %i: index) -> (i16, i16, i32, index) {
  %0 = arith.index_cast %x : i8 to index
  %1 = arith.index_cast %0 : index to i16
  %2 = arith.index_castui %y : i64 to index
  %3 = arith.index_castui %2 : index to i16
  %4 = arith.index_cast %i : index to i64
  %5 = arith.trunci %4 : i64 to i32
  %6 = arith.index_cast %i : index to i32
  %7 = arith.extsi %6 : i32 to i64
  %8 = arith.index_cast %7 : i64 to index
  return %1, %3, %5, %8 : i16, i16, i32, index
}

// -----

func.func @resources() -> (tensor<2xi32>, tensor<2xi32>) {
  %a = arith.constant dense_resource<blob> : tensor<2xi32>
  %z = arith.constant dense<0> : tensor<2xi32>
  %0 = arith.addi %a, %z : tensor<2xi32>
  %1 = arith.subi %a, %a : tensor<2xi32>
  return %0, %1 : tensor<2xi32>, tensor<2xi32>
}

// -----

func.func @encodings(%x: tensor<2xi32, "e">) -> (tensor<2xi1, "e">, tensor<2xi32, "e">, tensor<2xi32, "e">) {
  %a = arith.constant dense<[1, 2]> : tensor<2xi32, "e">
  %0 = arith.cmpi slt, %a, %a : tensor<2xi32, "e">
  %1 = arith.xori %x, %x : tensor<2xi32, "e">
  %2 = arith.muli %a, %a : tensor<2xi32, "e">
  return %0, %1, %2 : tensor<2xi1, "e">, tensor<2xi32, "e">, tensor<2xi32, "e">
}
