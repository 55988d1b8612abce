"""Random programs of the ops that the laws move past each other. On integers, every result must stay exactly."""

from random import Random

import congrue
from congrue.engine.generation import dataflow
from congrue.engine.generation.witnesses import DefinedProgramGenerator
from congrue.engine.verification.templates import left_sides
from support.generated import assert_results

OPS = (
    "reshape transpose broadcast_in_dim slice pad reverse concatenate gather scatter dynamic_slice reduce dot_general "
    "iota add subtract multiply negate maximum compare select"
)


def is_exact(head):
    return all(each.is_static and each.is_integer for each in (*head.types, *head.operand_types))


def test_results_stay():
    random = Random(2)
    generator = DefinedProgramGenerator(
        dataflow.select_ops(f"stablehlo.{name}" for name in OPS.split()), accepts=is_exact
    )
    generator.use_templates(left_sides(congrue.Rules.built_in(), generator, random, 80))
    programs = generator.functions(random, 100, 24)
    text = dataflow.to_text(programs)
    optimised = congrue.optimize(text)
    assert len(optimised.report.fired) > 40, "the programs no longer reach the rules"
    assert_results(optimised.text, programs, generator.values)
