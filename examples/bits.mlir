// Two bit tricks. The library sees through the first; carries.rules has the law for the second.
func.func @average_with_itself(%x: i32) -> i32 {
  %one = arith.constant 1 : i32
  %both = arith.andi %x, %x : i32
  %either = arith.xori %x, %x : i32
  %half = arith.shrui %either, %one : i32
  %average = arith.addi %both, %half : i32
  return %average : i32
}

func.func @sum_by_carries(%x: i32, %y: i32) -> i32 {
  %one = arith.constant 1 : i32
  %both = arith.andi %x, %y : i32
  %carries = arith.shli %both, %one : i32
  %digits = arith.xori %x, %y : i32
  %sum = arith.addi %digits, %carries : i32
  return %sum : i32
}
