"""Judges one pair of functions at one index width: by every input, or by drawn batches and by Z3."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count, islice
from random import Random

import numpy as np

from congrue.engine.ir.constants import float_dtype
from congrue.engine.ir.types import index_width
from congrue.engine.semantics import CannotRun, TooLarge
from congrue.engine.semantics.opaque import CALLS
from congrue.engine.verification import smt
from congrue.engine.verification.budget import STEPS, OutOfTime, OutOfWork, OverlongBatch
from congrue.engine.verification.counterexamples import counterexample, read_inputs
from congrue.engine.verification.differential import (
    ELEMENTS_AT_ONCE,
    MOST_FUEL,
    Findings,
    Mismatches,
    Trial,
    Unjudgeable,
)
from congrue.engine.verification.fitting import Fitter
from congrue.engine.verification.inputs import AROUND, PATTERNS, Inputs, InputSpace, Layout
from congrue.engine.verification.ordinary import plainer
from congrue.engine.verification.plans import Plan
from congrue.engine.verification.programs import flattened
from congrue.engine.verification.shrinking import plainest, shrink
from congrue.engine.verification.tracing import trace
from congrue.engine.verification.verdicts import Status, Verdict, counted

EVERY_INPUT, BY_Z3 = "on every input", "by Z3"
_FEW = 32  # so few defined inputs, if they are also under a hundredth of those tried, show nothing
_TRIPS_AT_ONCE = 1 << 23
_FEWEST_LANES = 4
_MOST_AWAITED = 64
_BATCHES_BEFORE_Z3 = 4
_SMALL_INDEX = 1 << 24
_AMPLE = 512  # inputs
_RESERVE = 0.6  # of the effort, kept for programs of which so many have not been tested, in each pattern of sizes
_USUAL_ELEMENTS = 1 << 19  # in a batch: more would not fit the processor's cache
_STYLES = 25  # lanes, for one of each style of number
_DRAWN_PER_STEP = 2000  # elements
_GUESSING = 2.0  # effort, for showing that a difference needs no made-up result
UNFINISHED = "the programs hardly ever finish"
_DEEP = 100  # ops
_MOST_MISSES = 2  # in a row, after which a layout that is known to fit gets new elements
_SHORT_LOOP = 8  # trips, which every batch reaches
_LONGEST_LOOP = 40_000  # ops


@dataclass(frozen=True)
class Effort:
    lanes: int = 4096  # in a batch
    batches: int = 16  # ten times as many, of fewer lanes, where shapes vary
    attempts: int = 3000  # at layouts that turn out not to fit
    enumerated: int = 1 << 18  # the most inputs for trying every one
    long_loops: bool = True
    # These are in the units of `budget`.
    testing: float = 3.0  # after which no further batch starts
    fitting: float = 0.0  # for finding sizes that fit. Without it there are no tame inputs either.
    solving: float = 3.0
    shrinking: float = 2.0
    tracing: float = 0.0  # for following the runs of a counterexample
    most: float = 30.0  # for all runs on numbers; a pair that needs more is not judged


class _Refuted(Exception):
    def __init__(self, inputs: Inputs, findings: Findings) -> None:
        self.inputs = inputs.take(findings.failing()[:1])
        self.known = findings.confirmed if len(inputs) == 1 else []  # which need not be run again


class RefinementCheck:
    """Gathers evidence until it has a verdict, or its effort is spent."""

    def __init__(
        self,
        trial: Trial,
        effort: Effort,
        poison: bool = True,
        is_ordinary: bool = False,
        earlier: RefinementCheck | None = None,
    ) -> None:
        """`earlier` is the check at another index width, which has found out how long the runs are, and what fits."""
        self.trial, self.effort, self.poison, self.is_ordinary = trial, effort, poison, is_ordinary
        self.devices = trial.topology.devices
        self.is_vacuous = False
        self.tried = self.tested = self.unfinished = self.stalls = 0
        self.most_lanes = max(_TRIPS_AT_ONCE // max(trial.source.trips, trial.target.trips, 1), _FEWEST_LANES)
        self.fitting: list[Layout] = []  # on which the source has been defined
        self.earlier = earlier
        self._suits_z3: bool = effort.solving > 0 and (not earlier or earlier._suits_z3)
        self._first_batch = 0.0  # the steps up to the first input that was tested
        if earlier and earlier.trial.fuel < MOST_FUEL:
            trial.fuel, self.most_lanes = earlier.trial.fuel, earlier.most_lanes
        self.stage = "testing"
        self.doubt = ""  # why finding no difference would not be enough
        self.obstacle = ""  # the last thing that stopped a batch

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
        except _Refuted as refuted:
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

    @property
    def is_costly(self) -> bool:
        """Whether runs that could not be cut short took more than the effort, on indices that are all small."""
        trial = self.trial
        is_given = any(leaf.is_index for each in trial.parameters for leaf in flattened(each))
        largest = max(trial.source.thresholds | trial.target.thresholds, default=0)
        return self._first_batch > max(self.effort.testing, 1) * STEPS and not is_given and largest < _SMALL_INDEX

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
        if self.tested >= _FEW or 100 * self.tested > self.tried:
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

    def _examine(self, inputs: Inputs) -> Findings:
        trial, space = self.trial, self.space
        is_bounded = space.is_static and not (space.structural or trial.source.may_not_end or trial.target.may_not_end)
        is_light = len(inputs) <= _FEWEST_LANES or len(inputs) * trial.weight <= _USUAL_ELEMENTS
        trial.is_patient = not self.tested and is_bounded and is_light  # which saves the second start below
        try:
            findings = trial.examine(inputs)
        finally:
            trial.is_patient = False
        # A loop of fixed length needs more fuel in every lane; one with a huge drawn bound, only in some.
        self.stalls = self.stalls + 1 if findings.unfinished and not findings.tested else 0
        lacks_fuel = not self.tested and self.stalls > (3 if self.space.splits else 0)
        while (
            lacks_fuel
            and findings.unfinished
            and not (findings.tested or findings.confirmed)
            and self.trial.fuel < MOST_FUEL
        ):
            if self.trial.is_hot and len(inputs) > _FEWEST_LANES:  # Compiled lanes share the fuel.
                self.most_lanes = max(len(inputs) // 8, _FEWEST_LANES)
                inputs = inputs.take(np.arange(self.most_lanes))
            self.trial.fuel *= 16
            findings = self.trial.examine(inputs)
        self._first_batch = self._first_batch if self.tested else self.trial.spent - self.fitter.steps
        self.tried += len(inputs)
        self.tested += max(int(findings.tested) - findings.aborted, 0)
        self.unfinished += findings.unfinished
        if findings.confirmed:
            raise _Refuted(inputs, findings)
        if findings.overdue and self.trial.target.may_not_end and not self.doubt:
            self._wait_for(inputs.take(np.array(findings.overdue[:_MOST_AWAITED])))
        return findings

    def _wait_for(self, inputs: Inputs) -> None:
        """Give the target more fuel on inputs on which only the source has ended."""
        drawn = sum(each.size for each, type in zip(inputs.arrays, self.space.types) if not type.is_static)
        if drawn > _MOST_AWAITED:  # a loop over so many elements has a reason to be slow
            return
        with self._fuelled(min(4 * self.trial.fuel, MOST_FUEL)):
            findings = self.trial.examine(inputs)
            if findings.confirmed:
                raise _Refuted(inputs, findings)
        if findings.overdue:
            self.doubt = "the target may never end: on some input it was given up long after the source had ended"

    @contextmanager
    def _fuelled(self, fuel: int) -> Iterator[None]:
        """Raise the fuel for a while. After a refutation it stays raised, so that the input can be run again."""
        before, self.trial.fuel = self.trial.fuel, max(fuel, self.trial.fuel)
        yield
        self.trial.fuel = before

    def _test_long_loops(self, plans: Iterator[Plan]) -> None:
        """A loop may go wrong only past some constant of the program, further than the usual fuel reaches."""
        space, source, target = self.space, self.trial.source, self.trial.target
        if not (source.loops or target.loops) or (space.is_static and not space.structural):
            return
        per_trip = max(source.looped, target.looped) + 1
        reach = _LONGEST_LOOP // per_trip // (4 if space.parts_ways else 1)
        limits = sorted(each for each in source.limits | target.limits if each > _SHORT_LOOP)
        if far := [each for each in source.bounds ^ target.bounds if each > reach]:
            self.doubt = f"only one of the two holds a loop to {min(far):,} trips, and so many cannot be run"
        if self.effort.long_loops and not self.earlier and (limits := [each for each in limits if each <= reach]):
            random = Random(next(plans).seed)
            end = self.trial.spent + self.effort.testing * STEPS
            with self._fuelled(self.trial.fuel + (limits[-1] + 3) * per_trip):
                for inputs in space.around(limits, max(ELEMENTS_AT_ONCE // 2 // self.trial.weight, 1), random):
                    with suppress(CannotRun):
                        self._examine(inputs)
                    if self.trial.spent > end + 2 * _LONGEST_LOOP:
                        break

    def _try_every_input(self) -> bool:
        """Return whether that proves the refinement."""
        trial = self.trial
        every = self.space.every(min(self.effort.enumerated, max(1, 4 * ELEMENTS_AT_ONCE // trial.weight)))
        if every is None or (len(every) == 1 and self.effort.fitting and trial.source.reaches_outside):
            return False  # What the outside answers is an input too.
        findings = self._examine(every)
        self.is_vacuous = findings.is_exact and not findings.defined and not trial.meaningless
        return findings.is_exact and findings.defined > 0 and not trial.meaningless

    def _test(self, plans: Iterator[Plan]) -> Iterator[None]:
        """Pauses after each batch."""
        space, effort = self.space, self.effort
        varies = not space.is_static or space.splits or space.aliasing.varies
        lanes = min(
            max(effort.lanes // 32, min(effort.lanes, 48)) if varies else effort.lanes,
            ELEMENTS_AT_ONCE // 2 // (self.trial.weight * self.devices),
        )
        # One NaN or stray index spoils all that a deep program computes, and a small batch has no lanes to spare.
        is_deep = lanes < _FEW or len(self.trial.source.ops) > _DEEP
        if effort.fitting:
            lanes = min(lanes, max(_USUAL_ELEMENTS // self.trial.weight, _STYLES))
        if effort.fitting and self.trial.source.reaches_outside and self.trial.source.loops:
            # Such a loop is interpreted, and each of its calls sees and writes all the caller's memory.
            lanes = min(lanes, max(_USUAL_ELEMENTS // 8 // self.trial.weight, _FEWEST_LANES), 4 * _STYLES)
        budget, fitter = self.trial.budget, self.fitter
        end = effort.testing * STEPS
        fitting = self.fitting
        attempts = effort.attempts if varies else 0
        batches = effort.batches * (10 if varies and effort.batches > 1 else 1)

        def spent() -> float:
            return self.trial.spent - fitter.first_search if effort.fitting else budget.steps

        def is_spent() -> bool:
            is_ample = effort.fitting and turn >= PATTERNS and self.tested >= _AMPLE
            return spent() > end - (_RESERVE * effort.testing * STEPS if is_ample else 0)

        def fits(layout: Layout, is_tame: bool) -> bool:
            nonlocal attempts
            room = max(min(lanes, self.most_lanes), 1)
            table = turn if room < 48 else random.randrange(8 if lanes < 1024 else 1 << 16)
            inputs = space.draw(layout, room, random, table, plan.numbers, is_tame)
            self.trial.overhead += sum(each.data.size for each in inputs.arrays) / _DRAWN_PER_STEP
            # Drawn sizes may make one batch take as long as all the others.
            may_drop = effort.fitting and self.tested >= _FEW and not space.is_static
            budget.batch_end = budget.after(max(effort.testing, 1)) if may_drop else math.inf
            try:
                findings = self._examine(inputs)
            except OverlongBatch:
                return False
            except CannotRun as error:
                if not varies:
                    raise
                self.obstacle, attempts = str(error), attempts - 21
                if self.trial.source.branches and not isinstance(error, TooLarge):
                    self.doubt = self.obstacle  # other inputs may never come down this path
                return False
            finally:
                budget.batch_end = math.inf
            attempts -= findings.defined == findings.aborted
            fitting.extend([layout] if findings.defined > findings.aborted else [])
            return findings.defined > findings.aborted

        for turn, plan in enumerate(islice(plans, batches if space.is_static else max(batches, PATTERNS))):
            random = Random(plan.seed)
            is_patterned = not space.is_static and (turn < 2 * PATTERNS or turn % PATTERNS >= AROUND)
            often_traps = 4 * (self.tested + self.unfinished) < 3 * self.tried
            is_tame = effort.fitting > 0 and (turn % 2 == 0 if is_deep else often_traps and turn % 4 == 1)
            for misses in count():
                if is_patterned and not misses:
                    layout = space.patterned(turn, random)
                elif fitting and fitter.has_fitted and misses > _MOST_MISSES:
                    layout = random.choice(fitting)
                elif fitting and random.random() < 0.6:
                    layout = space.near(random.choice(fitting), random)
                else:
                    layout = space.layout(random, plan.sizes)
                if fits(layout, is_tame):
                    break
                repaired = fitter.repair(layout, random)
                if repaired and fits(repaired, is_tame or random.random() < 0.3):
                    break
                if attempts <= 0 or is_spent():
                    break
            if is_spent() or (not space.types and not varies and turn >= 2):
                return
            paused = spent()
            yield
            end += spent() - paused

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

    def _refutation(self, refuted: _Refuted, effort: float) -> Verdict:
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
