// A wrong rewrite of halve.mlir: a shift rounds down, and a division towards zero.
func.func @halve(%x: i32) -> i32 {
  %one = arith.constant 1 : i32
  %half = arith.shrsi %x, %one : i32
  return %half : i32
}
