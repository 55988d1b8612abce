"""Judges one pair of functions at one index width: by every input, or by drawn batches and by Z3."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from random import Random

import numpy as np

from congrue.engine.ir.constants import float_dtype
from congrue.engine.ir.types import index_width
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.opaque import CALLS
from congrue.engine.verification import smt
from congrue.engine.verification.batches import FEW, BatchTester, Refuted
from congrue.engine.verification.budget import OutOfTime, OutOfWork
from congrue.engine.verification.counterexamples import counterexample, read_inputs
from congrue.engine.verification.differential import (
    MOST_FUEL,
    Mismatches,
    Unjudgeable,
)
from congrue.engine.verification.fitting import Fitter
from congrue.engine.verification.inputs import Inputs, InputSpace
from congrue.engine.verification.ordinary import plainer
from congrue.engine.verification.plans import Plan
from congrue.engine.verification.shrinking import plainest, shrink
from congrue.engine.verification.tracing import trace
from congrue.engine.verification.verdicts import Status, Verdict, counted

EVERY_INPUT, BY_Z3 = "on every input", "by Z3"
_OVERFLOWS = "on most inputs the results differ, and only the target overflows"
_BATCHES_BEFORE_Z3 = 4
_GUESSING = 2.0  # effort, for showing that a difference needs no made-up result
UNFINISHED = "the programs hardly ever finish"


class RefinementCheck(BatchTester):
    """Gathers evidence until it has a verdict, or its effort is spent."""

    def run(self, plans: Iterator[Plan], replay: str | None = None) -> Verdict:
        try:
            for each in self.trial.source.types | self.trial.target.types:
                if each.element.kind in ("float", "complex"):
                    float_dtype(each.element)
        except ValueError as error:
            return Verdict(Status.UNJUDGED, str(error))
        trial, is_ordinary = self.trial, self.is_ordinary and replay is None
        with index_width(trial.index_width), np.errstate(all="ignore"):
            self.space = InputSpace(
                trial.source, trial.target, self.devices, self.poison, is_ordinary, trial.index_width
            )
            self.fitter = Fitter(trial, self.space, self.effort.fitting)
            if self.earlier and self.earlier.fitting:
                self.fitting, self.fitter.has_fitted = [*self.earlier.fitting], self.earlier.fitter.has_fitted
            trial.touched = self.space.aliasing.touched if self.space.aliasing.pairs else None
            trial.budget.most = trial.budget.after(self.effort.most)
            return replace(self._verdict(plans, replay), assumed=self.space.ruled_out)

    def _verdict(self, plans: Iterator[Plan], replay: str | None) -> Verdict:
        try:
            return self._decide(plans) if replay is None else self._replay(replay)
        except Refuted as refuted:
            return self._refutation(refuted, self.effort.shrinking if replay is None else 0)
        except (Unjudgeable, CannotRun) as error:
            return Verdict(Status.UNJUDGED, str(error), inputs=self.tested)
        except MemoryError:
            return Verdict(Status.UNJUDGED, "the inputs need too much memory", inputs=self.tested)
        except OutOfTime:
            return replace(self._cut_short("the time limit ran out"), is_late=True)
        except OutOfWork:
            self._first_batch = self._first_batch if self.tested else math.inf
            return self._cut_short("the programs take too much work, and were given up")

    def _cut_short(self, cause: str) -> Verdict:
        progress = f"no difference on {counted(self.tested, 'input')} so far" if self.tested else "no run had finished"
        return Verdict(Status.UNJUDGED, f"{cause} while {self.stage}; {progress}", inputs=self.tested)

    def _replay(self, text: str) -> Verdict:
        findings = self._examine(inputs := read_inputs(text, self.space))
        if findings.unfinished:
            self.trial.fuel = MOST_FUEL
            findings = self._examine(inputs)
        if findings.tested:
            return Verdict(Status.TESTED, "on the given input", inputs=1)
        return Verdict(
            Status.UNJUDGED, "on the given input the source is undefined, allows any result, or does not finish"
        )

    def _decide(self, plans: Iterator[Plan]) -> Verdict:
        if self._try_every_input():
            return Verdict(Status.PROVED, EVERY_INPUT, inputs=self.tested)
        if self.is_vacuous:
            self.fitter.repair(self.space.layout(Random(0)), Random(0))  # which finds the trap to name
        fuel = self.trial.fuel  # A loop that needs more is too long for Z3.
        # Most differences show at once, and a proof saves all further batches.
        batches = iter(()) if self.is_vacuous else self._test(plans)
        deque(islice(batches, _BATCHES_BEFORE_Z3), 0)
        self._suits_z3 &= not (self.effort.fitting and self.trial.fuel > fuel)
        if self._suits_z3 and smt.is_within_reach(self.trial, self.space) and self._prove():
            return Verdict(Status.PROVED, BY_Z3, inputs=self.tested)
        deque(batches, 0)
        if not self.is_vacuous:
            self._test_long_loops(plans)
        if doubt := self.trial.obstacle or self.doubt:
            return Verdict(Status.UNJUDGED, doubt, inputs=self.tested)
        if self.excused > self.agreed:
            return Verdict(Status.UNJUDGED, _OVERFLOWS, inputs=self.tested)
        if self.tested >= FEW or 100 * self.tested > self.tried:
            return Verdict(Status.TESTED, f"on {counted(self.tested, 'input')}", inputs=self.tested)
        excuse = self._excuse()
        detail = excuse or f"hardly any input is free of undefined behaviour ({self.tested:,} of {self.tried:,})"
        if not excuse and (trap := self.fitter.trap):
            detail += f"; {trap}"
        return Verdict(Status.UNJUDGED, detail, inputs=self.tested, lacks_inputs=not excuse, is_vacuous=self.is_vacuous)

    def _excuse(self) -> str:
        if self.obstacle:
            return self.obstacle
        return UNFINISHED if 2 * self.unfinished > self.tried else ""

    def _prove(self) -> bool:
        self.stage = "Z3 was searching"
        try:
            lead = smt.find_difference(self.trial, self.space, self.effort.solving, self.tested > 0)
        except smt.Undecided as error:
            self.stage, self._suits_z3 = "testing", not isinstance(error, smt.Unfit)
            return False
        if lead is not None:
            tested = self.tested
            self._examine(lead)
            self.tested, self.stage = tested, "testing"
        return lead is None

    def _refutation(self, refuted: Refuted, effort: float) -> Verdict:
        trial, failing = self.trial, refuted.inputs
        simplest = shrink(trial, self.space, failing, effort)
        trial.budget.most = trial.budget.deadline = math.inf  # the verdict is in
        cause = "a difference lies at the edge of what rounding allows"
        for inputs in (simplest, failing):
            if confirmed := (inputs is failing and refuted.known) or trial.examine(inputs).confirmed:
                if guessed := self._guess_behind(inputs, confirmed[0]):
                    cause = f"{guessed} has no meaning, and a difference rests on what it gives"
                    continue
                found = counterexample(trial, self.space, inputs, confirmed[0])
                needs = plainer(self.space, plainest(trial, self.space, inputs))
                found = replace(found, needs=tuple(need for need, _ in needs))
                if self.effort.tracing:
                    trial.budget.most = trial.budget.after(self.effort.tracing)
                    ours, theirs = trace(trial, inputs, found)
                    found = replace(found, source_steps=ours, target_steps=theirs)
                names = trial.meaningless
                unknown = f"taking {', '.join(sorted(names))} as unknown" if names else ""
                return Verdict(Status.REFUTED, unknown, inputs=self.tested, counterexample=found)
        return Verdict(Status.UNJUDGED, cause, inputs=self.tested)

    def _guess_behind(self, inputs: Inputs, found: Mismatches) -> str:
        """An op without a meaning whose made-up results the difference may rest on.

        A function without a body may really give anything.
        """
        names = found.source.outcome.uninterpreted | found.target.outcome.uninterpreted
        guessed = [
            op
            for op in self.trial.source.ops + self.trial.target.ops
            if op.name in names and op.name not in CALLS and not op.name.endswith(("_id", "_dim"))
        ]
        is_sized = all(each.type.is_static for op in guessed for each in op.results)
        if not guessed or (is_sized and smt.always_differs(self.trial, inputs, _GUESSING)):
            return ""
        return min(op.name for op in guessed)
