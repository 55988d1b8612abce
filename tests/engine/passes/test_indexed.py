"""Random programs with affine ops, views, dynamic tensors and narrow floats. MLIR's verifier and runner judge them."""

import congrue
from congrue.engine.generation.indexed_flow import program
from support.runner import results_of

SEEDS = range(40)
PAIRS = [(0, 0), (1, 2), (2, 1), (3, 0), (7, 2**32 - 3), (2**31, 3)]
INPUTS = {f"f{seed}": [(x, y, p, q) for x, y in PAIRS for p in (0, 1) for q in (0, 1)] for seed in SEEDS}
TEXT = "\n".join(program(seed, f"f{seed}") for seed in SEEDS)


def test_the_output_is_valid_and_computes_the_same():
    result = congrue.optimize(TEXT, generic=True)
    aimed_at = {"inlined_call", "invariant_code", "affine_operands", "buffer_fold", "forwarded_store", "shared_load"}
    assert aimed_at | {"cast_through_loop", "size_of_output", "linalg_does_nothing"} <= set(result.report.fired)
    assert results_of(result.text, INPUTS) == results_of(TEXT, INPUTS)


def test_a_nested_symbol_is_not_traded_for_an_equal_index_that_is_none():
    """The size of a tensor is a valid symbol, and an element of its shape is not."""
    text = """func.func @f(%t: tensor<?xi8>, %shape: tensor<2xindex>, %m: memref<8xi8>, %c: i1) {
      %axis = arith.constant 0 : index
      %grid = tensor.reshape %t(%shape) : (tensor<?xi8>, tensor<2xindex>) -> tensor<?x?xi8>
      scf.if %c {
        %rows = tensor.dim %grid, %axis : tensor<?x?xi8>
        %x = affine.load %m[symbol(%rows)] : memref<8xi8>
        vector.print %x : i8
      }
      return
    }"""
    assert "tensor.dim" in congrue.optimize(text).text
    assert (
        "tensor.dim"
        not in congrue.optimize(text.replace("affine.load %m[symbol(%rows)]", "memref.load %m[%rows]")).text
    )
