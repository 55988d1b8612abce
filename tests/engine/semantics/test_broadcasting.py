"""The verifier draws tensors up to the rank at which NumPy's broadcasting ends."""

import numpy as np

import congrue
from congrue.engine.verifiable import MOST_RANK


def test_a_function_runs_on_a_tensor_of_the_highest_rank():
    type = f"tensor<{'1x' * MOST_RANK}f32>"
    program = f"func.func @f(%x: {type}) -> {type} {{ %0 = stablehlo.power %x, %x : {type} return %0 : {type} }}"
    (result,) = congrue.run(program, "f", [np.full((1,) * MOST_RANK, 3, np.float32)])[0].results
    assert np.ravel(result).tolist() == [27]
