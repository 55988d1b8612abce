"""Judges a function that cannot be run as a whole by the steps that rewrote it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from congrue.engine.errors import CongrueError
from congrue.engine.explanation.steps import Explanation, Step
from congrue.engine.ir.nodes import Module
from congrue.engine.ir.parser import parse
from congrue.engine.verification.judging import TOP_LEVEL, judge
from congrue.engine.verification.programs import Scope, references
from congrue.engine.verification.verdicts import Status, Verdict, counted


class StepJudge:
    """`explanation` leads from `source` to `reached`, which should be the same program as `target`."""

    def __init__(self, source: Module, target: Module, reached: Module, explanation: Explanation, seed: int) -> None:
        self._source, self._target, self._reached = source, target, reached
        self._explanation, self._seed = explanation, seed
        self._symbols = Scope(source.op).symbols
        self._known: dict[tuple[object, ...], Verdict] = {}  # the layers of a model repeat their steps

    def settle(self, whole: Verdict) -> Verdict:
        """A verdict on the function that `whole` left unjudged: as good as its worst step, and never a proof."""
        function = whole.subject.removeprefix("@")
        if gap := self._gap(function):
            return replace(whole, detail=f"{whole.detail}; {gap}")
        doubts, count, inputs = [], 0, 0
        last_pass = Verdict(Status.PROVED, "there was none")
        for number, step in self._steps_of(function):
            if step.terms:
                verdict = step.check(seed=self._seed, known=self._known)
            else:  # after one pass that cannot be judged, the others would take as long to meet the same obstacle
                verdict = last_pass = self._judge_pass(step, function) if last_pass else last_pass
            title = f"step {number} ({step.name})"
            if verdict.counterexample:
                found = replace(verdict.counterexample, function=function)
                return Verdict(Status.REFUTED, f"at {title}", whole.subject, inputs, found)
            count, inputs = count + 1, inputs + verdict.inputs
            if not verdict:
                doubts.append(title if verdict.detail == whole.detail else f"{title}: {verdict.detail}")
        if doubts:
            detail = f"{whole.detail}; doubt remains on {len(doubts):,} of {counted(count, 'step')}, first {doubts[0]}"
            return replace(whole, detail=detail)
        if whole.is_late:  # with more time the whole might show what no step does, so the clock would decide
            return whole
        detail = f"step by step ({counted(count, 'step')}), since the whole cannot be judged: {whole.detail}"
        return Verdict(Status.TESTED, detail, whole.subject, inputs)

    def _gap(self, function: str) -> str:
        """Why the steps say nothing about the target, if they do not."""
        if not self._is_replayable:
            return "the recorded steps do not lead to the output"
        if self._reached is not self._target and not self._judge(self._reached, self._target, function):
            return "a second run, to record the steps, gave another output"
        return ""

    @cached_property
    def _is_replayable(self) -> bool:
        try:
            self._explanation.replay()
        except CongrueError:
            return False
        return True

    def _steps_of(self, function: str) -> Iterator[tuple[int, Step]]:
        """By their numbers in the explanation: all but those in functions that this one cannot reach."""
        reached = [function.rpartition("::")[2]]
        for name in reached:
            ops = (op for symbol in self._symbols.get(name, ()) for op in (symbol, *symbol.walk()))
            reached += {each for op in ops for each in references(op)}.difference(reached)
        functions = {name for name, ops in self._symbols.items() if all(op.get("function_type") for op in ops)}
        others = set() if function.endswith(TOP_LEVEL) else functions.difference(reached)
        return ((number, step) for number, step in enumerate(self._explanation, 1) if step.function not in others)

    def _judge_pass(self, step: Step, function: str) -> Verdict:
        aliases, resources = self._source.aliases, self._source.resources
        before, after = (parse("\n".join([*aliases, text, resources])) for text in (step.before, step.after))
        return self._judge(before, after, function)

    def _judge(self, source: Module, target: Module, function: str) -> Verdict:
        options = self._explanation.options
        return judge(
            source, target, function=function, allow=options.allow, index_width=options.index_width, seed=self._seed
        )
