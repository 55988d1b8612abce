"""Random tensor programs give NumPy's results, before and after they are optimised."""

from random import Random

import congrue
from congrue.engine.generation import dataflow
from congrue.engine.generation.witnesses import DefinedProgramGenerator
from congrue.engine.verification.templates import left_sides
from support import tensors
from support.generated import assert_results


def test_results_are_numpys_before_and_after():
    random = Random(2)
    generator = DefinedProgramGenerator(
        dataflow.select_ops(tensors.OPS), accepts=tensors.fits, evaluate=tensors.evaluate
    )
    generator.use_templates(left_sides(congrue.Rules.built_in(), generator, random, 100))
    programs = generator.functions(random, 200, 10)
    text = dataflow.to_text(programs)
    optimised = congrue.optimize(text)
    assert len(optimised.report.fired) > 40, "the programs no longer reach the rules"
    assert optimised.text.count("tensor.") < 0.7 * text.count("tensor.")
    for each in (text, optimised.text):
        assert_results(each, programs, generator.values)
