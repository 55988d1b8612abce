// Each function prints what some ops give.

func.func private @printMemrefI32(memref<*xi32>)

memref.global "private" @pairs : memref<3xvector<2xi32>> = uninitialized

func.func @counting(%size: index) -> memref<?xi32> {
  %made = memref.alloc(%size) : memref<?xi32>
  affine.for %i = 0 to %size {
    %n = arith.index_cast %i : index to i32
    %odd = arith.constant 16843011 : i32
    %value = arith.muli %n, %odd : i32
    affine.store %value, %made[%i] : memref<?xi32>
  }
  return %made : memref<?xi32>
}

// The runner's own printer shows the offset, the sizes, the strides and the elements.
func.func @views(%one: index, %two: index, %three: index) {
  %count = arith.constant 24 : index
  %line = func.call @counting(%count) : (index) -> memref<?xi32>
  %expanded = memref.expand_shape %line [[0, 1, 2]] output_shape [%two, 3, 4] : memref<?xi32> into memref<?x3x4xi32>
  %cube = memref.cast %expanded : memref<?x3x4xi32> to memref<?x?x4xi32>
  %turned = memref.transpose %cube (a, b, c) -> (c, a, b) : memref<?x?x4xi32> to memref<4x?x?xi32, strided<[1, ?, 4]>>
  %0 = memref.cast %turned : memref<4x?x?xi32, strided<[1, ?, 4]>> to memref<*xi32>
  func.call @printMemrefI32(%0) : (memref<*xi32>) -> ()

  %part = memref.subview %cube[0, %one, %one] [%two, %one, %two] [1, 1, %two]
    : memref<?x?x4xi32> to memref<?x?x?xi32, strided<[?, 4, ?], offset: ?>>
  %1 = memref.cast %part : memref<?x?x?xi32, strided<[?, 4, ?], offset: ?>> to memref<*xi32>
  func.call @printMemrefI32(%1) : (memref<*xi32>) -> ()

  %fixed = memref.cast %cube : memref<?x?x4xi32> to memref<2x3x4xi32>
  %second = memref.subview %fixed[1, 2, 0] [1, 1, 4] [1, 1, 1]
    : memref<2x3x4xi32> to memref<1x4xi32, strided<[4, 1], offset: 20>>
  %2 = memref.cast %second : memref<1x4xi32, strided<[4, 1], offset: 20>> to memref<*xi32>
  func.call @printMemrefI32(%2) : (memref<*xi32>) -> ()

  %rows = memref.collapse_shape %cube [[0, 1], [2]] : memref<?x?x4xi32> into memref<?x4xi32>
  %3 = memref.cast %rows : memref<?x4xi32> to memref<*xi32>
  func.call @printMemrefI32(%3) : (memref<*xi32>) -> ()

  %shape = memref.alloca() : memref<2xindex>
  %eight = arith.constant 8 : index
  affine.store %three, %shape[0] : memref<2xindex>
  affine.store %eight, %shape[1] : memref<2xindex>
  %reshaped = memref.reshape %cube(%shape) : (memref<?x?x4xi32>, memref<2xindex>) -> memref<?x8xi32>
  %far = memref.memory_space_cast %reshaped : memref<?x8xi32> to memref<?x8xi32, 1>
  %near = memref.memory_space_cast %far : memref<?x8xi32, 1> to memref<?x8xi32>
  %aligned = memref.assume_alignment %near, 4 : memref<?x8xi32>
  %distinct:2 = memref.distinct_objects %aligned, %shape : memref<?x8xi32>, memref<2xindex>
  memref.prefetch %aligned[%count, %count], read, locality<3>, data : memref<?x8xi32>
  affine.prefetch %aligned[0, 1], write, locality<0>, data : memref<?x8xi32>
  %4 = memref.cast %distinct#0 : memref<?x8xi32> to memref<*xi32>
  func.call @printMemrefI32(%4) : (memref<*xi32>) -> ()
  return
}

func.func @bytes(%two: index, %three: index) {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %pool = memref.alloc() {alignment = 16} : memref<40xi8>
  affine.for %i = 0 to 40 {
    %byte = arith.index_cast %i : index to i8
    affine.store %byte, %pool[%i] : memref<40xi8>
  }
  %words = memref.view %pool[%c8][%two, %three] : memref<40xi8> to memref<?x?xi32>
  %halves = memref.view %pool[%two][] : memref<40xi8> to memref<8xi16>
  %floats = memref.view %pool[%c0][] : memref<40xi8> to memref<5xvector<2xf32>>
  %half = arith.constant -2 : i16
  affine.store %half, %halves[4] : memref<8xi16>
  %pair = arith.constant dense<[1.5, -2.0]> : vector<2xf32>
  affine.store %pair, %floats[2] : memref<5xvector<2xf32>>
  %0 = memref.cast %words : memref<?x?xi32> to memref<*xi32>
  func.call @printMemrefI32(%0) : (memref<*xi32>) -> ()
  %byte = affine.load %pool[19] : memref<40xi8>
  vector.print %byte : i8

  %first = memref.extract_aligned_pointer_as_index %pool : memref<40xi8> -> index
  %later = memref.extract_aligned_pointer_as_index %words : memref<?x?xi32> -> index
  %distance = arith.subi %later, %first : index
  vector.print %distance : index
  return
}

func.func @vectors(%one: index, %two: index) {
  %pairs = memref.get_global @pairs : memref<3xvector<2xi32>>
  %grid = memref.alloc(%two) : memref<?x3xvector<2xi32>>
  affine.for %i = 0 to 3 {
    %n = arith.index_cast %i : index to i32
    %seven = arith.constant 7 : i32
    %pair = vector.from_elements %n, %seven : vector<2xi32>
    affine.store %pair, %pairs[%i] : memref<3xvector<2xi32>>
  }
  %row = memref.subview %grid[%one, 0] [1, 3] [1, 1]
    : memref<?x3xvector<2xi32>> to memref<3xvector<2xi32>, strided<[1], offset: ?>>
  memref.copy %pairs, %row : memref<3xvector<2xi32>> to memref<3xvector<2xi32>, strided<[1], offset: ?>>
  %found = memref.load %grid[%one, %two] : memref<?x3xvector<2xi32>>
  vector.print %found : vector<2xi32>
  %base, %offset, %size, %stride = memref.extract_strided_metadata %row
    : memref<3xvector<2xi32>, strided<[1], offset: ?>> -> memref<vector<2xi32>>, index, index, index
  vector.print %offset : index
  vector.print %size : index
  vector.print %stride : index
  return
}

func.func @lifetimes(%two: index, %three: index) {
  %short = func.call @counting(%three) : (index) -> memref<?xi32>
  %long = memref.realloc %short : memref<?xi32> to memref<9xi32>
  %kept = memref.realloc %long(%two) : memref<9xi32> to memref<?xi32>
  %copy = bufferization.clone %kept : memref<?xi32> to memref<?xi32>
  %0 = memref.cast %copy : memref<?xi32> to memref<*xi32>
  func.call @printMemrefI32(%0) : (memref<*xi32>) -> ()
  %value = memref.alloca_scope -> i32 {
    %local = memref.alloca(%two) : memref<?xi32>
    memref.copy %copy, %local : memref<?xi32> to memref<?xi32>
    %last = affine.load %local[1] : memref<?xi32>
    memref.alloca_scope.return %last : i32
  }
  vector.print %value : i32

  %yes = arith.cmpi slt, %two, %three : index
  %no = arith.cmpi eq, %two, %three : index
  %other = func.call @counting(%two) : (index) -> memref<?xi32>
  %owned:2 = bufferization.dealloc (%kept, %copy, %other, %kept : memref<?xi32>, memref<?xi32>, memref<?xi32>, memref<?xi32>)
    if (%yes, %yes, %no, %yes) retain (%other, %copy : memref<?xi32>, memref<?xi32>)
  vector.print %owned#0 : i1
  vector.print %owned#1 : i1
  return
}

func.func @tensors(%two: index, %three: index) {
  %five = arith.constant 5 : i32
  %fresh = bufferization.alloc_tensor(%two) : tensor<?x3xi32>
  %low = arith.constant -100.0 : f64
  %high = arith.constant 900.0 : f64
  %random = linalg.fill_rng_2d ins(%low, %high, %five : f64, f64, i32) outs(%fresh : tensor<?x3xi32>) -> tensor<?x3xi32>
  %copy = bufferization.alloc_tensor() copy(%random) : tensor<?x3xi32>
  %room = bufferization.alloc_tensor(%two) : tensor<?x3xi32>
  %moved = bufferization.materialize_in_destination %copy in %room : (tensor<?x3xi32>, tensor<?x3xi32>) -> tensor<?x3xi32>
  %buffer = memref.alloc(%two) : memref<?x3xi32>
  bufferization.materialize_in_destination %moved in writable %buffer : (tensor<?x3xi32>, memref<?x3xi32>) -> ()
  bufferization.dealloc_tensor %moved : tensor<?x3xi32>
  %0 = memref.cast %buffer : memref<?x3xi32> to memref<*xi32>
  func.call @printMemrefI32(%0) : (memref<*xi32>) -> ()
  return
}

func.func @indices(%position: index, %two: index, %three: index) {
  %0:3 = affine.delinearize_index %position into (%three, 5) : index, index, index
  %1:2 = affine.delinearize_index %position into (100, %two) : index, index
  %2 = affine.linearize_index disjoint [%0#0, %0#1, %0#2] by (%three, 5) : index
  %3 = affine.linearize_index [%1#0, %position, %0#2] by (7, %two, %three) : index
  %all = vector.from_elements %0#0, %0#1, %0#2, %1#0, %1#1, %2, %3 : vector<7xindex>
  vector.print %all : vector<7xindex>
  return
}

func.func @main() {
  %one = arith.constant 1 : index
  %two = arith.constant 2 : index
  %three = arith.constant 3 : index
  func.call @views(%one, %two, %three) : (index, index, index) -> ()
  func.call @bytes(%two, %three) : (index, index) -> ()
  func.call @vectors(%one, %two) : (index, index) -> ()
  func.call @lifetimes(%two, %three) : (index, index) -> ()
  func.call @tensors(%two, %three) : (index, index) -> ()
  affine.for %position = -31 to 40 step 10 {
    func.call @indices(%position, %two, %three) : (index, index, index) -> ()
  }
  return
}
