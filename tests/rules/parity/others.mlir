func.func @affine_dead(%m: memref<8xf32>, %v: f32) {
  affine.for %i = 0 to 8 {
    %0 = affine.load %m[%i] : memref<8xf32>
  }
  affine.for %i = 4 to 4 {
    affine.store %v, %m[%i] : memref<8xf32>
  }
  return
}

// -----

func.func @affine_compose(%m: memref<8xf32>, %v: f32) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  affine.for %i = %c0 to %c4 {
    %j = affine.apply affine_map<(d) -> (d + 1)>(%i)
    %0 = affine.load %m[%j] : memref<8xf32>
    %1 = affine.load %m[%j] : memref<8xf32>
    %2 = arith.addf %0, %1 : f32
    affine.store %2, %m[%i] : memref<8xf32>
  }
  return
}

// -----

func.func @reshapes_of_buffers(%m: memref<2x3x4xf32>) -> (memref<24xf32>, memref<2x3x4xf32>) {
  %0 = memref.collapse_shape %m [[0, 1], [2]] : memref<2x3x4xf32> into memref<6x4xf32>
  %1 = memref.collapse_shape %0 [[0, 1]] : memref<6x4xf32> into memref<24xf32>
  %2 = memref.expand_shape %0 [[0, 1], [2]] output_shape [2, 3, 4] : memref<6x4xf32> into memref<2x3x4xf32>
  return %1, %2 : memref<24xf32>, memref<2x3x4xf32>
}

// -----

func.func @complex_parts(%a: f32, %b: f32, %z: complex<f32>) -> (f32, complex<f32>) {
  %0 = complex.create %a, %b : complex<f32>
  %1 = complex.re %0 : complex<f32>
  %2 = complex.neg %z : complex<f32>
  %3 = complex.neg %2 : complex<f32>
  %4 = complex.mul %z, %z : complex<f32>
  return %1, %3 : f32, complex<f32>
}

// -----

func.func @vectors(%v: vector<2x4xf32>, %a: f32, %t: tensor<8xf32>) -> (vector<2x4xf32>, f32, f32) {
  %c0 = arith.constant 0 : index
  %0 = vector.transpose %v, [1, 0] : vector<2x4xf32> to vector<4x2xf32>
  %1 = vector.transpose %0, [1, 0] : vector<4x2xf32> to vector<2x4xf32>
  %2 = vector.from_elements %a, %a : vector<2xf32>
  %3 = vector.extract %2[1] : f32 from vector<2xf32>
  %4 = vector.extract %v[1] : vector<4xf32> from vector<2x4xf32>
  %5 = vector.extract %4[1] : f32 from vector<4xf32>
  %6 = vector.transfer_read %t[%c0], %a : tensor<8xf32>, vector<4xf32>
  return %1, %3, %5 : vector<2x4xf32>, f32, f32
}

// -----

func.func @switches(%x: i32, %y: i32) -> i32 {
  %k = arith.constant 5 : i32
  cf.switch %k : i32, [default: ^a, 5: ^b(%x : i32)]
  ^a:
  "some.effect"() : () -> ()
  cf.br ^b(%y : i32)
  ^b(%r: i32):
  cf.switch %r : i32, [default: ^e]
  ^e:
  return %r : i32
}

// -----

func.func @same_targets(%c: i1, %x: i32, %y: i32) -> i32 {
  cf.cond_br %c, ^a(%x : i32), ^a(%y : i32)
  ^a(%r: i32):
  return %r : i32
}
