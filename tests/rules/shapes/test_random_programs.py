"""Random tensor programs give NumPy's results, before and after they are optimised."""

import numpy as np
import pytest

import congrue
from congrue import mlir
from congrue.engine import semantics as sem
from congrue.testing.tensors import Program


def run(module, name, program):
    function = module.symbols()[name]
    parameters = zip(function.regions[0][0].arguments, program.arguments)
    arguments = [sem.Array.of(parameter.type.element, np.array(value)) for parameter, (_, value) in parameters]
    (outcome,) = sem.interpret(function, arguments, module)
    assert outcome.undefined.never(), (outcome.causes, program.text(name))
    assert outcome.results[0].is_poison().never()
    return outcome.results[0].data[0]


@pytest.mark.parametrize("first", [0, 150])
def test_results_are_numpys_before_and_after(first):
    programs = {f"f{seed}": Program(seed) for seed in range(first, first + 150)}
    text = "".join(program.text(name) for name, program in programs.items())
    optimised = congrue.optimize(text).text
    assert optimised.count("tensor.") < 0.7 * text.count("tensor.")
    for module in (mlir.read(text).module.op, mlir.read(optimised).module.op):
        for name, program in programs.items():
            assert np.array_equal(run(module, name, program), program.result.value), program.text(name)
