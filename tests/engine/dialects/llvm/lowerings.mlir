// Each part is lowered by its passes, one after another.
// PASSES: convert-arith-to-llvm convert-math-to-llvm convert-index-to-llvm convert-ub-to-llvm convert-func-to-llvm reconcile-unrealized-casts
func.func @scalars(%a: i8, %b: i8, %x: f32, %i: index) -> (i8, i1, f32, index, i8) {
  %sum = arith.addi %a, %b overflow<nsw> : i8
  %low, %carry = arith.addui_extended %sum, %b : i8, i1
  %zeros = math.ctlz %low : i8
  %size = math.absi %zeros : i8
  %root = math.sqrt %x fastmath<nnan> : f32
  %nan = math.isnan %x : f32
  %both = arith.xori %nan, %carry : i1
  %most = arith.maxnumf %root, %x : f32
  %wide = arith.index_cast %a : i8 to index
  %least = index.minu %wide, %i
  %none = ub.poison : i8
  %some = arith.select %nan, %none, %b : i8
  return %size, %both, %most, %least, %some : i8, i1, f32, index, i8
}
// -----
// PASSES: convert-math-to-libm convert-to-llvm
func.func @library(%x: f32, %y: f64) -> (f32, f64) {
  %a = math.erf %x : f32
  %b = math.atan2 %y, %y : f64
  return %a, %b : f32, f64
}
// -----
// PASSES: convert-complex-to-llvm convert-func-to-llvm reconcile-unrealized-casts
func.func @complex(%a: complex<f32>) -> complex<f32> {
  %b = complex.constant [1.0 : f32, 2.0 : f32] : complex<f32>
  %c = complex.mul %a, %b : complex<f32>
  return %c : complex<f32>
}
// -----
// PASSES: convert-cf-to-llvm convert-arith-to-llvm convert-func-to-llvm reconcile-unrealized-casts
func.func private @outside(i8) -> i8
func.func @branches(%a: i8, %c: i1) -> i8 {
  cf.assert %c, "a \"quoted\" \\ message\n"
  cf.switch %a : i8, [default: ^end(%a : i8), 3: ^other, -1: ^other]
^other:
  %b = call @outside(%a) : (i8) -> i8
  cf.br ^end(%b : i8)
^end(%r: i8):
  return %r : i8
}
// -----
// PASSES: convert-scf-to-cf finalize-memref-to-llvm convert-to-llvm
memref.global "private" constant @table : memref<2x2xi32> = dense<[[1, 2], [3, 4]]>
memref.global @count : memref<index> = dense<3>
memref.global "private" @scratch : memref<2xi32> = uninitialized
func.func @loops(%a: memref<?xi32>) -> memref<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %a, %c0 : memref<?xi32>
  %table = memref.get_global @table : memref<2x2xi32>
  %scratch = memref.get_global @scratch : memref<2xi32>
  %count = memref.get_global @count : memref<index>
  %r = memref.alloc(%n) {alignment = 64} : memref<?xi32>
  scf.for %i = %c0 to %n step %c1 {
    %odd = arith.andi %i, %c1 : index
    %x = memref.load %a[%i] : memref<?xi32>
    %y = memref.load %table[%c1, %odd] : memref<2x2xi32>
    %old = memref.atomic_rmw addi %x, %scratch[%odd] : (i32, memref<2xi32>) -> i32
    %z = arith.muli %old, %y : i32
    memref.store %z, %r[%i] : memref<?xi32>
  }
  memref.store %n, %count[] : memref<index>
  return %r : memref<?xi32>
}
// -----
// PASSES: expand-strided-metadata finalize-memref-to-llvm convert-to-llvm reconcile-unrealized-casts
func.func @copies(%a: memref<3x4xi16>, %x: i16) -> (i16, index) {
  %c1 = arith.constant 1 : index
  %heap = memref.alloc() : memref<3x4xi16>
  memref.copy %a, %heap : memref<3x4xi16> to memref<3x4xi16>
  %part = memref.subview %heap[1, 0] [2, 2] [1, 2] : memref<3x4xi16> to memref<2x2xi16, strided<[4, 2], offset: 4>>
  %stack = memref.alloca() : memref<2x2xi16>
  memref.copy %part, %stack : memref<2x2xi16, strided<[4, 2], offset: 4>> to memref<2x2xi16>
  memref.dealloc %heap : memref<3x4xi16>
  %any = memref.cast %stack : memref<2x2xi16> to memref<*xi16>
  %rank = memref.rank %any : memref<*xi16>
  %back = memref.cast %any : memref<*xi16> to memref<?x?xi16>
  %y = memref.load %back[%c1, %c1] : memref<?x?xi16>
  return %y, %rank : i16, index
}
// -----
// PASSES: convert-vector-to-llvm convert-to-llvm
func.func @vectors(%a: vector<2x3xi8>, %x: f32, %v: vector<3xf32>, %z: vector<i8>) -> (vector<3x2xi8>, f32, vector<i8>) {
  %k = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : vector<2x3xi8>
  %sum = arith.addi %a, %k : vector<2x3xi8>
  %turned = vector.transpose %sum, [1, 0] : vector<2x3xi8> to vector<3x2xi8>
  %all = vector.broadcast %x : f32 to vector<3xf32>
  %fused = vector.fma %all, %v, %v : vector<3xf32>
  %total = vector.reduction <add>, %fused, %x : vector<3xf32> into f32
  %twice = arith.addi %z, %z : vector<i8>
  return %turned, %total, %twice : vector<3x2xi8>, f32, vector<i8>
}
// -----
// PASSES: convert-vector-to-llvm convert-to-llvm
func.func @masks(%a: memref<6xi16>, %mask: vector<4xi1>, %v: vector<4xi16>) -> vector<4xi16> {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %places = arith.constant dense<[3, 0, 4, 1]> : vector<4xi32>
  %x = vector.maskedload %a[%c3], %mask, %v : memref<6xi16>, vector<4xi1>, vector<4xi16> into vector<4xi16>
  vector.compressstore %a[%c1], %mask, %x : memref<6xi16>, vector<4xi1>, vector<4xi16>
  %y = vector.gather %a[%c1] [%places], %mask, %x : memref<6xi16>, vector<4xi32>, vector<4xi1>, vector<4xi16> into vector<4xi16>
  return %y : vector<4xi16>
}
// -----
// PASSES: convert-vector-to-scf convert-scf-to-cf convert-vector-to-llvm convert-to-llvm
func.func @prints(%a: i8, %b: i1, %i: index, %x: f16, %v: vector<2xf32>) {
  vector.print %a : i8
  vector.print %b : i1
  vector.print %i : index
  vector.print %x : f16
  vector.print %v : vector<2xf32>
  vector.print str "done\n"
  return
}
