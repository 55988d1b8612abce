"""Runs a pair on batch after batch: how many lanes and how much fuel each gets, which sizes, and when to stop."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count, islice
from random import Random
from typing import Self

import numpy as np

from congrue.engine.semantics import CannotRun, TooLarge
from congrue.engine.verification.budget import STEPS, OverlongBatch
from congrue.engine.verification.differential import (
    ELEMENTS_AT_ONCE,
    MOST_FUEL,
    Findings,
    Trial,
)
from congrue.engine.verification.fitting import Fitter
from congrue.engine.verification.inputs import AROUND, PATTERNS, Inputs, InputSpace, Layout
from congrue.engine.verification.plans import Plan
from congrue.engine.verification.programs import flattened

FEW = 32  # so few defined inputs, if they are also under a hundredth of those tried, show nothing
_TRIPS_AT_ONCE = 1 << 23
_FEWEST_LANES = 4
_MOST_AWAITED = 64
_SMALL_INDEX = 1 << 24
_AMPLE = 512  # inputs
_AMPLE_OVERLAPS = 12  # batches
_RESERVE = 0.6  # of the effort, kept for programs of which so many have not been tested, in each pattern of sizes
_USUAL_ELEMENTS = 1 << 19  # in a batch: more would not fit the processor's cache
_STYLES = 25  # lanes, for one of each style of number
_DRAWN_PER_STEP = 2000  # elements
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


class Refuted(Exception):
    def __init__(self, inputs: Inputs, findings: Findings) -> None:
        self.inputs = inputs.take(findings.failing()[:1])
        self.known = findings.confirmed if len(inputs) == 1 else []  # which need not be run again


class BatchTester:
    """Counts what the batches have shown, and raises Refuted at the first difference."""

    space: InputSpace
    fitter: Fitter

    def __init__(
        self,
        trial: Trial,
        effort: Effort,
        poison: bool = True,
        is_ordinary: bool = False,
        earlier: Self | None = None,
    ) -> None:
        """`earlier` is the check at another index width, which has found out how long the runs are, and what fits."""
        self.trial, self.effort, self.poison, self.is_ordinary = trial, effort, poison, is_ordinary
        self.devices = trial.topology.devices
        self.is_vacuous = False
        self.tried = self.tested = self.unfinished = self.stalls = 0
        self.excused = self.agreed = 0.0
        self.most_lanes = max(_TRIPS_AT_ONCE // max(trial.source.trips, trial.target.trips, 1), _FEWEST_LANES)
        self.fitting: list[Layout] = []  # on which the source has been defined
        self.earlier = earlier
        self._suits_z3: bool = effort.solving > 0 and (not earlier or earlier._suits_z3)
        self._overlapped: int = earlier._overlapped if earlier else 0  # batches, in which buffers shared memory
        self._first_batch = 0.0  # the steps up to the first input that was tested
        if earlier and earlier.trial.fuel < MOST_FUEL:
            trial.fuel, self.most_lanes = earlier.trial.fuel, earlier.most_lanes
        self.stage = "testing"
        self.doubt = ""  # why finding no difference would not be enough
        self.obstacle = ""  # the last thing that stopped a batch

    @property
    def is_costly(self) -> bool:
        """Whether runs that could not be cut short took more than the effort, on indices that are all small."""
        trial = self.trial
        is_cast = trial.source.cast_to_index or trial.target.cast_to_index
        is_given = is_cast or any(leaf.is_index for each in trial.parameters for leaf in flattened(each))
        largest = max(trial.source.thresholds | trial.target.thresholds, default=0)
        return self._first_batch > max(self.effort.testing, 1) * STEPS and not is_given and largest < _SMALL_INDEX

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
        self.excused += findings.excused
        self.agreed += findings.agreed
        if findings.confirmed:
            raise Refuted(inputs, findings)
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
                raise Refuted(inputs, findings)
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
        is_deep = lanes < FEW or len(self.trial.source.ops) > _DEEP
        if effort.fitting:
            lanes = min(lanes, max(_USUAL_ELEMENTS // self.trial.weight, _STYLES))
        if effort.fitting and self.trial.source.reaches_outside and self.trial.source.loops:
            # Such a loop is interpreted, and each of its calls sees and writes all the caller's memory.
            lanes = min(lanes, max(_USUAL_ELEMENTS // 8 // self.trial.weight, _FEWEST_LANES), 4 * _STYLES)
        budget, fitter = self.trial.budget, self.fitter
        end = effort.testing * STEPS
        fitting, has_varied = self.fitting, False
        attempts = effort.attempts if varies else 0
        batches = effort.batches * (10 if varies and effort.batches > 1 else 1)

        def spent() -> float:
            return self.trial.spent - fitter.first_search if effort.fitting else budget.steps

        def is_spent() -> bool:
            has_overlapped = self._overlapped >= _AMPLE_OVERLAPS or not space.aliasing.pairs or space.is_ordinary
            is_ample = effort.fitting and turn >= PATTERNS and self.tested >= _AMPLE and has_overlapped
            return spent() > end - (_RESERVE * effort.testing * STEPS if is_ample else 0)

        def fits(layout: Layout, is_tame: bool, is_free: bool = False) -> bool:
            nonlocal attempts, has_varied
            room = max(min(lanes, self.most_lanes), 1)
            table = turn if room < 48 else random.randrange(8 if lanes < 1024 else 1 << 16)
            inputs = space.draw(layout, room, random, table, plan.numbers, is_tame, is_free)
            self.trial.overhead += sum(each.data.size for each in inputs.arrays) / _DRAWN_PER_STEP
            # Drawn sizes may make one batch take as long as all the others.
            may_drop = effort.fitting and self.tested >= FEW and not (space.is_static or is_free)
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
            self._overlapped += findings.tested > 0 and bool(inputs.arrangement.addresses)
            has_varied |= findings.tested > 0 and _varies(inputs, space.structural)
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
                break
            paused = spent()
            yield
            end += spent() - paused
        # An integer that is taken for a size or a bound may be plain data, and all lanes may have shared its value.
        if effort.fitting and space.structural and fitting and not has_varied:
            fits(fitting[0], is_tame=False, is_free=True)


def _varies(inputs: Inputs, places: Sequence[int]) -> bool:
    """Whether the lanes differ in each of these arguments."""
    return all((data != data[:1]).any() or not data.size for data in (inputs.arrays[place].data for place in places))
