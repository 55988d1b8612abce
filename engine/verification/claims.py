"""One instance of a rule, as two functions for the judge."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from random import Random
from typing import Any

from congrue.engine.communication.groups import SIMULATED_AXES, simulating_axes_of
from congrue.engine.generation.op_samples import is_hlo
from congrue.engine.heads import Decoder
from congrue.engine.ir import types
from congrue.engine.ir.nodes import Module
from congrue.engine.ir.printer import print_module
from congrue.engine.language.notation import spell, to_module
from congrue.engine.language.rule import Rule
from congrue.engine.ops import elements
from congrue.engine.terms import Term, postorder
from congrue.engine.verification.batches import Effort
from congrue.engine.verification.differential import Trial
from congrue.engine.verification.judging import reversed_verdict, together
from congrue.engine.verification.plans import plain_plans
from congrue.engine.verification.programs import Program, Scope
from congrue.engine.verification.refinement import RefinementCheck
from congrue.engine.verification.verdicts import Status, Verdict


@dataclass
class Claim:
    rule: Rule
    left: Term
    right: Term
    is_exact: bool  # whether the pattern saw every flag, so that an `==` claims equality
    index_width: int
    names: Mapping[str, Any] = field(default_factory=dict)  # what the pattern's names stand for
    decoder: Decoder | None = None  # shared by the instances of a rule, whose modules mostly declare nothing
    work: int = 0  # that judging it has taken

    @cached_property
    def terms(self) -> list[Term]:
        return postorder([self.left, self.right])

    @cached_property
    def leaves(self) -> list[Term]:
        return [each for each in self.terms if each.key == "leaf"]

    @cached_property
    def identity(self) -> tuple[Any, ...]:
        numbers = {each: number for number, each in enumerate(self.terms)}
        uses_index = any(each.type.is_index for each in self.terms)
        rows = ((each.head, *map(numbers.get, each.args)) for each in self.terms)
        return *rows, numbers[self.right], uses_index and self.index_width

    @cached_property
    def input_size(self) -> int:
        """About how many elements its inputs have. A dynamic size is mostly drawn small."""
        return sum(math.prod(5 if size is None else size for size in each.type.shape) for each in self.leaves)

    @property
    def complexity(self) -> tuple[int, ...]:
        """How hard it is to read as a counterexample."""
        size = sum(elements(each.type) + len(each.type.shape) or 9 for each in self.leaves)
        unusual = sum(each.type.element not in (types.I8, types.I32, types.F32) for each in self.leaves)
        constants = sum(len(each.constant.text) for each in self.terms if each.constant)
        return len(self.terms), size, sum(len(each.head.flags) for each in self.terms), unusual, constants

    def program(self, root: Term) -> Program:
        module = to_module(root, self.leaves)
        *declared, function = module.regions[0][0].ops
        return Program(function, Scope(module, None if declared or module.attributes else self.decoder))

    def judge(self, effort: Effort, seed: int) -> tuple[Verdict, bool]:
        """The verdict, and whether an op without a meaning stood in its way."""
        rule, left, right = self.rule, self.program(self.left), self.program(self.right)
        directions = [(left, right, True)]
        # Under an assumption, the right side knows nothing of the inputs that the left side rules out.
        if rule.arrow != "=>" and self.is_exact and (rule.merges or not rule.needs & {"nnan", "ninf"}):
            directions.append((right, left, not any(is_hlo(each.head.op) for each in self.terms if each.args)))
        verdicts: list[Verdict] = []
        for source, target, poison in directions:
            with simulating_axes_of(SIMULATED_AXES[seed % 3 == 0]):
                trial = Trial(source, target, rule.needs, self.index_width)
                trial.tests = frozenset()  # a rule reaches a test for NaN only by its flags, which do assume it away
                verdict = RefinementCheck(trial, effort, poison).run(plain_plans(Random(seed)))
            self.work += trial.work
            if not verdict and trial.meaningless:
                return Verdict(Status.UNJUDGED, f"{min(trial.meaningless)} has no meaning"), True
            verdicts.append(
                reversed_verdict(verdict, "as an equality: the left side does not refine the right")
                if verdicts
                else verdict
            )
            if verdict.status is Status.REFUTED:
                return self._explained(verdicts[-1], source, target), False
            if trial.is_mutual and verdict and not effort.solving:
                break  # the other direction would run the same inputs again
        return together(verdicts), False

    def _explained(self, verdict: Verdict, source: Program, target: Program) -> Verdict:
        found = verdict.counterexample
        assert found is not None
        given = {value: name for name, value in self.names.items() if isinstance(value, Term)}
        names = {each: given.get(each, f"v{number}") for number, each in enumerate(self.leaves)}
        sides = [spell(each, names) for each in (self.left, self.right)][:: -1 if found.reversed else 1]
        inputs = [replace(datum, name=name) for datum, name in zip(found.inputs, names.values())]
        programs = tuple(print_module(Module(each.scope.module)) for each in (source, target))
        found = replace(found, function=self.rule.label, inputs=inputs, instance=tuple(sides), programs=programs)
        return replace(verdict, counterexample=found)
