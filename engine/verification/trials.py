"""Runs a source and a target on one batch, and finds the inputs on which the target does what the source may not.

The first comparison is bit for bit. Only an input that fails it, where the source had some freedom, gets a hearing:
the source runs again many times with its choices made otherwise.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from congrue.engine.communication.groups import Topology
from congrue.engine.communication.topology import communicates, topology
from congrue.engine.finiteness import finiteness_tests
from congrue.engine.ops import lookup
from congrue.engine.permissions import ASSUMPTIONS
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.interpreter import interpret
from congrue.engine.semantics.lanes import describe
from congrue.engine.semantics.opaque import is_upstream
from congrue.engine.semantics.outcomes import Settings
from congrue.engine.verification.budget import ELEMENTS_PER_STEP, Budget
from congrue.engine.verification.freedoms import ANYTHING, ORDER, Chooser, Shaker, Watch
from congrue.engine.verification.inputs import Inputs
from congrue.engine.verification.liberties import INEXACT, Liberties
from congrue.engine.verification.programs import Program
from congrue.engine.verification.views import Seen, View, any_per_input, story

ELEMENTS_AT_ONCE = 1 << 24
_HEARINGS = ((4, 1 << 17), (24, 256), (160, 8))  # how many runs, and for how many inputs at most
_STEPS_PER_RUN = 8
_FEWEST_HEARD = 25  # inputs of a large program: one of each style
_MARGIN = 2  # how far beyond the shaken runs a result may lie, in multiples of their spread


class Unjudgeable(Exception):
    """The two differ in something that has no meaning."""


@dataclass
class Suspects:
    """Inputs on which the target differs from the source's usual run."""

    inputs: np.ndarray
    source: View
    target: View
    source_rows: np.ndarray
    target_rows: np.ndarray
    wrong: list[np.ndarray] | None  # the elements that differ; None if the target is undefined, or of another form

    def keep(self, chosen: np.ndarray) -> Suspects:
        wrong = None if self.wrong is None else [mask[chosen] for mask in self.wrong]
        rows = self.source_rows[chosen], self.target_rows[chosen]
        return Suspects(self.inputs[chosen], self.source, self.target, *rows, wrong)

    def standing(self) -> np.ndarray:
        if self.wrong is None:
            return np.ones(len(self.inputs), bool)
        return np.any([np.zeros(len(self.inputs), bool), *map(any_per_input, self.wrong)], 0)


@dataclass
class Findings:
    tested: int = 0  # inputs on which the source is defined, and the target was found to refine it
    defined: int = 0
    unfinished: int = 0
    aborted: int = 0  # of the defined ones: an assertion fails, so they show little
    overdue: list[int] = field(default_factory=list)  # on which the source ended, and the target ran out of fuel
    is_exact: bool = True  # whether every input got its answer, without tolerance or choices left untried
    guilty: list[Suspects] = field(default_factory=list)

    def failing(self) -> np.ndarray:
        return np.sort(np.concatenate([np.zeros(0, int), *(each.inputs for each in self.guilty)]))


class Trial:
    def __init__(
        self, source: Program, target: Program, allow: frozenset[str], index_width: int, deadline: float = math.inf
    ) -> None:
        self.source, self.target = source, target
        self.allow, self.index_width, self.budget = allow, index_width, Budget(deadline)
        self.tests = frozenset(finiteness_tests(source.ops) if allow else ())
        self.liberties = Liberties.of(source, target, allow)
        self.meaningless: set[str] = set()  # the ops that have run as unknown functions or events
        self.obstacle = ""  # what has stopped the target on an input where the source ran
        self.touched: dict[int, set[int]] | None = None  # where runs note their use of the caller's buffers
        self.topology = Topology()
        if any(map(communicates, source.ops + target.ops)):
            self.topology = topology(source.scope.module, target.scope.module, function=source.name)
        self.parameters = [each.type for each in source.parameters]
        self.weight = source.weight + target.weight
        self.work = 0  # like the budget's steps, but by the text alone: a region counts once
        self.is_mutual = True  # whether on every input so far the source has plainly refined the target too
        self.fuel = 1500 + 20 * (len(source.ops) + len(target.ops))

    def run(
        self, program: Program, inputs: Inputs, watch: Watch, allow: frozenset[str] = frozenset()
    ) -> Iterator[View]:
        fuel = self.fuel * (1 if program is self.source else 4)
        salts = np.repeat(inputs.salts, inputs.devices)
        settings = Settings(
            self.index_width,
            allow,
            self.tests,
            devices=inputs.devices,
            partitions=self.topology.partitions,
            fuel=fuel,
            choose=watch.choose,
            around=watch.around,
            salts=salts,
            decoder=program.scope.decoder,
            arrangement=inputs.arrangement,
            touched=self.touched,
            is_judged=True,
            must_end=program is not self.source and program.may_not_end,
        )
        arguments = inputs.arguments([each.type for each in program.parameters])
        for outcome in interpret(program.function, arguments, program.scope.module, settings, len(salts)):
            self.meaningless |= outcome.uninterpreted
            self.budget.spend(_STEPS_PER_RUN + sum(each.data.size for each in inputs.arrays) / ELEMENTS_PER_STEP)
            self.work += (len(program.ops) + 4) * (1 if inputs.devices == 1 else 2) + len(
                salts
            ) * program.weight // 4000
            yield View.of(outcome, program, inputs.devices)

    def examine(self, inputs: Inputs, known: Sequence[View] = ()) -> Findings:
        """`known` is the source's run on these inputs, if there was one. Raises CannotRun or Unjudgeable."""
        findings = Findings()
        for source in known or self.run(self.source, inputs, Watch(self.budget)):
            rows = np.flatnonzero(source.finished)
            findings.unfinished += int(np.count_nonzero(~source.undefined)) - len(rows)
            findings.defined += len(rows)
            findings.aborted += len(rows) * source.outcome.is_aborted
            self.is_mutual &= len(rows) == len(source.inputs) and not _has_choices(source)
            if not len(rows):
                continue
            defined = inputs if len(rows) == len(inputs) else inputs.take(source.inputs[rows])
            chooser = Chooser(self.budget, np.repeat(defined.salts, inputs.devices), self.liberties)
            for target in self._run_target(defined, chooser):
                findings.is_exact &= not _has_choices(target)
                self.is_mutual &= not _has_choices(target) and bool(target.finished.all())
                for suspects in self._compare(source, rows[target.inputs], target, findings):
                    self._judge(suspects, inputs, findings)
        findings.unfinished += len(findings.overdue)
        findings.is_exact &= not findings.unfinished
        return findings

    def _run_target(self, inputs: Inputs, chooser: Chooser) -> Iterator[View]:
        try:
            yield from self.run(self.target, inputs, chooser)
        except CannotRun as error:
            self.obstacle = str(error)
            raise

    def _compare(self, source: View, rows: np.ndarray, target: View, findings: Findings) -> Iterator[Suspects]:
        everyone = Suspects(source.inputs[rows], source, target, rows, np.arange(len(rows)), None)
        finished, undefined = target.finished, target.undefined
        findings.overdue += everyone.inputs[~finished & ~undefined].tolist()
        if undefined.any():
            yield everyone.keep(undefined)
        if finished.any():
            standing = finished
            if source.resembles(target):
                whole = len(rows) == len(source.inputs)
                mine = source.seen if whole else [each.rows(rows) for each in source.seen]
                everyone.wrong = [~ours.allows(theirs) for ours, theirs in zip(mine, target.seen)]
                standing = finished & everyone.standing()
                poisoned = (pair for pair in zip(target.seen, mine) if pair[1].poison is not None)
                self.is_mutual = self.is_mutual and all(theirs.allows(ours).all() for theirs, ours in poisoned)
            findings.tested += int(np.count_nonzero(finished & ~standing))
            if standing.any():
                yield everyone.keep(standing)

    def _judge(self, suspects: Suspects, inputs: Inputs, findings: Findings) -> None:
        self.is_mutual = False
        if len({inputs.arguments(self.parameters)[number].element for number in inputs.arrangement.addresses}) > 1:
            # Seen as bits of another type, a float's last place is not a small thing that a hearing could bound.
            clear = np.ones(len(suspects.source.inputs), bool)
            for where in suspects.source.outcome.freedoms.values():
                clear &= ~suspects.source.holds(where)
            findings.is_exact, suspects = False, suspects.keep(clear[suspects.source_rows])
            if not len(suspects.inputs):
                return
        free = (
            suspects.source.outcome.freedoms or self.allow or any("dot" in n or "conv" in n for n in self.source.names)
        )
        if free or "stablehlo.reduce" in self.source.names:
            most = max(8, 8 * ELEMENTS_AT_ONCE // (self.weight * inputs.devices))
            # An assumption discards the inputs that break it, so it is called on last.
            stages = [(self.allow - ASSUMPTIONS, *_HEARINGS[0])] if self.allow & ASSUMPTIONS else []
            for allow, runs, room in [*stages, *((self.allow, *each) for each in _HEARINGS)]:
                room = min(room, max(_FEWEST_HEARD, ELEMENTS_AT_ONCE // (8 * runs * self.weight)))
                if len(suspects.inputs) > room:
                    suspects, findings.is_exact = suspects.keep(np.arange(room)), False
                excused = self._hear(suspects, inputs, min(runs, most), allow, findings)
                standing = suspects.standing()
                findings.tested += int(np.count_nonzero(~standing & ~excused))
                suspects = suspects.keep(standing & ~excused)
                if not len(suspects.inputs):
                    return
        self._require_meaning(suspects)
        findings.guilty.append(suspects)

    def _hear(
        self, suspects: Suspects, inputs: Inputs, runs: int, allow: frozenset[str], findings: Findings
    ) -> np.ndarray:
        """Clear the elements that another run of the source allows; return the inputs on which anything goes."""
        theirs = [each.rows(suspects.target_rows) for each in suspects.target.seen]
        ours, other = _Spread(theirs, len(suspects.inputs)), _Spread(theirs, len(suspects.inputs))
        shaker = Shaker(self.budget, runs, self.liberties, allow, leads=True)
        for view in self._reruns(self.source, suspects, inputs, runs, shaker, allow):
            ours.add(view, suspects.target, view.undefined)
        if self.liberties.inexact and (shaker.shook or self.liberties.inexact & allow):
            follower = Shaker(self.budget, runs + 1, self.liberties, allow, leads=False)
            for view in self._reruns(self.target, suspects, inputs, runs, follower, frozenset()):
                other.add(view, suspects.target, np.zeros(len(view.inputs), bool))
            shaker.shook |= follower.shook
        fed: list[Any] = [np.True_] * len(theirs)
        if self.liberties.is_partial and shaker.shook:
            # The target's errors excuse nothing that only strict ops of the source feed.
            wide = _Spread(theirs, len(suspects.inputs))
            exaggerator = Shaker(self.budget, runs + 2, self.liberties, allow, leads=True, exaggerates=True)
            for view in self._reruns(self.source, suspects, inputs, runs, exaggerator, allow):
                wide.add(view, suspects.target, view.undefined)
            fed = [
                ours.moves(n) | wide.moves(n) | wide.open.reshape(-1, *(1,) * (x.data.ndim - 1))
                for n, x in enumerate(theirs)
            ]
        findings.is_exact &= not shaker.shook
        comparable = suspects.target.finished[suspects.target_rows].all() and (suspects.wrong or ours.met.all())
        if comparable:
            if "nsz" in allow:
                ours.admit_either_zero(suspects.source, suspects.source_rows, suspects.target)
            before = suspects.wrong or [np.ones(each.data.shape, bool) for each in theirs]
            inexact = shaker.shook or bool({"approximation", ORDER, *INEXACT} & suspects.source.outcome.freedoms.keys())
            margin = _MARGIN if shaker.shook else 0
            suspects.wrong = [
                mask & ~ours.hits[n] & ~(inexact & fed[n] & ours.covers(n, other, margin))
                for n, mask in enumerate(before)
            ]
        return ours.open | other.open

    def _reruns(
        self, program: Program, suspects: Suspects, inputs: Inputs, runs: int, shaker: Shaker, allow: frozenset[str]
    ) -> Iterator[View]:
        """Views whose input `n` is suspect number `n` modulo their count."""
        at_once = max(2, ELEMENTS_AT_ONCE // (self.weight * inputs.devices * len(suspects.inputs)))
        for start in range(0, runs, at_once):
            repeated = inputs.take(np.tile(suspects.inputs, max(2, min(at_once, runs - start))))
            yield from self.run(program, repeated, shaker, allow)

    def _require_meaning(self, suspects: Suspects) -> None:
        """A difference counts only if the ops without a meaning are the same in both."""
        ours, theirs = suspects.source.outcome, suspects.target.outcome
        is_undefined = bool(suspects.target.undefined[suspects.target_rows[0]])
        names = {name for name in ours.uninterpreted | theirs.uninterpreted if not _has_meaning(name)}
        for name in sorted(names):
            spelled = [[describe(op) for op in each.ops if op.name == name] for each in (self.source, self.target)]
            if spelled[0] != spelled[1]:
                raise Unjudgeable(f"{name} has no meaning, and the two programs differ in it")
        if names and not is_undefined and story(ours) != story(theirs):
            unknown = [[each for each in story(outcome) if each.split()[0] in names] for outcome in (ours, theirs)]
            if unknown[0] != unknown[1] and sorted(unknown[0]) == sorted(unknown[1]):
                raise Unjudgeable(f"{min(names)} has no meaning, and the two programs run such ops in another order")
        # These run as events for want of a meaning, and most of them have no effect at all.
        for name in () if is_undefined else sorted(filter(is_upstream, names)):
            runs = [[each for each in story(outcome) if each.startswith(f"{name} ")] for outcome in (ours, theirs)]
            labels = (each.label for each, mask in zip(suspects.source.seen, suspects.wrong or ()) if mask.any())
            if runs[0] != runs[1] or any(f" of {name} (effect" in label for label in labels):
                raise Unjudgeable(f"{name} has no meaning, and the two programs run it on other operands")


def _has_choices(view: View) -> bool:
    return not view.outcome.freedoms.keys() <= {"approximation"}


def _has_meaning(name: str) -> bool:
    entry = lookup(name)
    return entry is not None and entry.meaning is not None


class _Spread:
    """Over many runs on each of a few inputs: which elements of the target's results were met, and the range seen."""

    def __init__(self, wanted: list[Seen], count: int) -> None:
        self.wanted, self.count = wanted, count
        self.open, self.met = np.zeros(count, bool), np.zeros(count, bool)
        self.hits = [np.zeros(each.data.shape, bool) for each in wanted]
        self.lows = [np.full(each.data.shape, np.nan) for each in wanted]
        self.highs = [each.copy() for each in self.lows]

    def add(self, view: View, like: View, is_open: np.ndarray) -> None:
        turns, owners = np.divmod(view.inputs, self.count)
        self.open[owners[is_open | view.holds(view.outcome.freedoms.get(ANYTHING))]] = True
        if view.outcome.results is None or not view.resembles(like):
            return
        finished = view.finished
        self.met[owners[finished]] = True
        for number, each in enumerate(view.seen):
            allowed, values = each.allows(self.wanted[number].rows(owners)), each.data.astype(np.float64)
            hits, lows, highs = self.hits[number], self.lows[number], self.highs[number]
            if len(owners) % self.count == 0 and finished.all() and (np.diff(view.inputs) == 1).all():
                order = owners[: self.count]
                shape = (len(owners) // self.count, self.count, *allowed.shape[1:])
                values = np.broadcast_to(values, allowed.shape).reshape(shape)
                groups = [(order, allowed.reshape(shape).any(0), np.fmin.reduce(values), np.fmax.reduce(values))]
            else:
                rounds = [finished & (turns == turn) for turn in np.unique(turns)]
                groups = [(owners[rows], allowed[rows], values[rows], values[rows]) for rows in rounds]
            for order, hit, low, high in groups:
                hits[order] |= hit
                lows[order], highs[order] = np.fmin(lows[order], low), np.fmax(highs[order], high)

    def admit_either_zero(self, view: View, rows: np.ndarray, like: View) -> None:
        """Granted for the whole program, `nsz` reaches values that no op touches too."""
        for each, wanted, hits in zip(view.seen if view.resembles(like) else (), self.wanted, self.hits):
            hits |= (each.data[rows] == wanted.data) & (True if wanted.poison is None else ~wanted.poison)

    def moves(self, number: int) -> np.ndarray:
        return self.highs[number] > self.lows[number]

    def covers(self, number: int, target: _Spread, margin: int) -> np.ndarray:
        """Where the target's range meets this one, widened."""
        wanted = self.wanted[number]
        value = wanted.data.astype(np.float64)
        low, high = np.fmin(target.lows[number], value), np.fmax(target.highs[number], value)
        spread = self.highs[number] - self.lows[number] + np.nan_to_num(high - low)
        slack = margin * spread if margin and not wanted.element.is_integer else 0
        meets = (spread > 0) & (high >= self.lows[number] - slack) & (low <= self.highs[number] + slack)
        return meets if wanted.poison is None else meets & ~wanted.poison
