"""Programs that come with an input on which they are defined."""

from random import Random

import pytest

from congrue.engine.generation import dataflow
from congrue.engine.generation.witnesses import DefinedProgramGenerator
from congrue.engine.ir.types import I8, I32
from congrue.engine.terms import postorder
from support.generated import assert_results


@pytest.mark.parametrize(
    ("names", "risky"),
    [
        (["arith"], {"arith.divsi", "arith.shli", "arith.mului_extended"}),
        (["tensor"], {"tensor.extract", "tensor.expand_shape", "tensor.insert_slice"}),
    ],
)
def test_each_program_gives_its_values_on_its_input(names, risky):
    generator = DefinedProgramGenerator(dataflow.select_ops(names), [I8, I32])
    programs = generator.functions(Random(0), 100, 10)
    assert risky <= {each.key for roots in programs.values() for each in postorder(roots)}
    assert_results(dataflow.to_text(programs), programs, generator.values)


def test_a_seed_gives_one_program():
    generator = DefinedProgramGenerator(dataflow.select_ops(["tensor"]))
    first, second = (dataflow.to_text(generator.functions(Random(1), 10, 8)) for _ in range(2))
    assert first == second
