"""A float reduction of many steps on few elements is compiled, also where the loop around it is not."""

from support.compiling import assert_agree

TILED = """func.func @f(%a: tensor<2x40xf32>, %c: tensor<2x20xf32>, %b: tensor<40x20xf32>) -> tensor<2x20xf32> {
  %r = scf.forall (%i) in (2) shared_outs(%o = %c) -> tensor<2x20xf32> {
    "outside.note"() : () -> ()
    %row = tensor.extract_slice %a[%i, 0] [1, 40] [1, 1] : tensor<2x40xf32> to tensor<1x40xf32>
    %old = tensor.extract_slice %o[%i, 0] [1, 20] [1, 1] : tensor<2x20xf32> to tensor<1x20xf32>
    %new = linalg.matmul ins(%row, %b : tensor<1x40xf32>, tensor<40x20xf32>) outs(%old : tensor<1x20xf32>)
      -> tensor<1x20xf32>
    %both = arith.subf %new, %old : tensor<1x20xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %both into %o[%i, 0] [1, 20] [1, 1] : tensor<1x20xf32> into tensor<2x20xf32>
    }
  }
  return %r : tensor<2x20xf32>
}"""


def test_a_tile_of_a_product_inside_an_interpreted_parallel_loop(runs):
    assert_agree(TILED, batches=1, lanes=25)
    assert runs and all(runs)
