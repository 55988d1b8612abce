"""The meanings of views and globals, and of what is undefined."""

import pytest

import congrue
from support.runner import output_of

VIEWS = """
memref.global "private" @table : memref<3x4xi32> = dense<[[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]]>
func.func @show(%m: memref<?xi32, strided<[?], offset: ?>>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %size = memref.dim %m, %c0 : memref<?xi32, strided<[?], offset: ?>>
  scf.for %i = %c0 to %size step %c1 {
    %x = memref.load %m[%i] : memref<?xi32, strided<[?], offset: ?>>
    vector.print %x : i32
  }
  return
}
func.func @main() {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %table = memref.get_global @table : memref<3x4xi32>
  %column = memref.subview %table[0, %c1] [%c2, 1] [%c2, 1] : memref<3x4xi32> to memref<?xi32, strided<[?], offset: ?>>
  call @show(%column) : (memref<?xi32, strided<[?], offset: ?>>) -> ()
  %pair = memref.reinterpret_cast %table to offset: [%c2], sizes: [%c2], strides: [%c1]
    : memref<3x4xi32> to memref<?xi32, strided<[?], offset: ?>>
  memref.copy %column, %pair : memref<?xi32, strided<[?], offset: ?>> to memref<?xi32, strided<[?], offset: ?>>
  %again = memref.get_global @table : memref<3x4xi32>
  %flat = memref.collapse_shape %again [[0, 1]] : memref<3x4xi32> into memref<12xi32>
  %wide = memref.expand_shape %flat [[0, 1]] output_shape [2, 6] : memref<12xi32> into memref<2x6xi32>
  %x = memref.load %wide[%c1, %c2] : memref<2x6xi32>
  vector.print %x : i32
  %any = memref.cast %flat : memref<12xi32> to memref<?xi32, strided<[?], offset: ?>>
  %f = func.constant @show : (memref<?xi32, strided<[?], offset: ?>>) -> ()
  func.call_indirect %f(%any) : (memref<?xi32, strided<[?], offset: ?>>) -> ()
  return
}
"""


def test_views_agree_with_mlir_runner():
    (run,) = congrue.run(VIEWS)
    assert run.passed
    assert run.output.split() == output_of(VIEWS).split()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("%x = memref.load %m[%c2] : memref<?xi32>", "out-of-bounds"),
        ("memref.dealloc %m : memref<?xi32>\n%x = memref.load %m[%c0] : memref<?xi32>", "freed"),
        ("%x = memref.cast %m : memref<?xi32> to memref<3xi32>", "does not fit"),
        ("%x = memref.subview %m[1] [2] [1] : memref<?xi32> to memref<2xi32, strided<[1], offset: 1>>", "bounds"),
        ("scf.for %i = %c0 to %c2 step %c0 { }", "step"),
        ("%x = memref.load %m[%c0] : memref<?xi32>\n%c = arith.trunci %x : i32 to i1\nscf.if %c { }", "poison"),
        ('%c = arith.constant false\ncf.assert %c, "too bad"', "too bad"),
    ],
)
def test_a_run_that_fails(body, cause):
    (run,) = congrue.run(f"""func.func @main() {{
      %c0 = arith.constant 0 : index
      %c2 = arith.constant 2 : index
      %m = memref.alloc(%c2) : memref<?xi32>
      {body}
      return
    }}""")
    assert cause in run.failures[0]
