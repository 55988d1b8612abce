"""Runs a source and a target on one batch, and finds the inputs on which the target does what the source may not.

The first comparison is bit for bit. Where an input fails it and the source is nondeterministic, the source is
resampled: it runs again many times with other choices, to see whether one of them explains the target's result.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from congrue.engine.communication.groups import Topology
from congrue.engine.communication.topology import communicates, topology
from congrue.engine.compilation.compiler import HOT, Compiler, Heat
from congrue.engine.finiteness import finiteness_tests
from congrue.engine.ops import lookup
from congrue.engine.permissions import ASSUMPTIONS
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.interpreter import interpret
from congrue.engine.semantics.memory_access import describe
from congrue.engine.semantics.opaque import is_upstream
from congrue.engine.semantics.outcomes import ANYTHING, Outcome, Settings
from congrue.engine.verification.budget import ELEMENTS_PER_STEP, Budget
from congrue.engine.verification.inputs import Inputs
from congrue.engine.verification.monitoring import Monitor
from congrue.engine.verification.nondeterminism import ORDER, Perturber, TargetChoices
from congrue.engine.verification.observations import Observation, ObservedValue, any_per_input, event_trace
from congrue.engine.verification.programs import Program
from congrue.engine.verification.tolerances import INEXACT, Tolerances, lowers_reciprocal_root

ELEMENTS_AT_ONCE = 1 << 24
MOST_FUEL = 3_000_000
_RESAMPLINGS = ((4, 1 << 17), (24, 256), (160, 8))  # how many runs, and for how many inputs at most
_FEWEST_RUNS = 12
_LONG_RUN, _INSTRUCTIONS_AT_ONCE = 1 << 20, 1 << 32
_PERTURBED = 8  # times as many instructions as a plain run
_FUEL_TO_RESAMPLE = 50_000
_STEPS_PER_RUN = 8
_FEWEST_RESAMPLED = 25  # inputs of a large program: one of each style
_MARGIN = 2  # how far beyond the perturbed runs a result may lie, in multiples of their spread


class Unjudgeable(Exception):
    """The two differ in something that has no meaning."""


@dataclass
class Mismatches:
    """Inputs on which the target differs from the source's usual run."""

    inputs: np.ndarray
    source: Observation
    target: Observation
    source_rows: np.ndarray
    target_rows: np.ndarray
    wrong: list[np.ndarray] | None  # the elements that differ; None if the target is undefined, or of another form

    def keep(self, chosen: np.ndarray) -> Mismatches:
        wrong = None if self.wrong is None else [mask[chosen] for mask in self.wrong]
        rows = self.source_rows[chosen], self.target_rows[chosen]
        return Mismatches(self.inputs[chosen], self.source, self.target, *rows, wrong)

    def unexplained(self) -> np.ndarray:
        if self.wrong is None:
            return np.ones(len(self.inputs), bool)
        return np.any([np.zeros(len(self.inputs), bool), *map(any_per_input, self.wrong)], 0)


@dataclass
class Findings:
    """What one batch has shown."""

    tested: int = 0  # inputs on which the source is defined, and the target was found to refine it
    defined: int = 0
    unfinished: int = 0
    aborted: int = 0  # of the defined ones: an assertion fails, so they show little
    overdue: list[int] = field(default_factory=list)  # on which the source ended, and the target ran out of fuel
    # Estimates, since only some differences are run again: inputs that only the target left open, and that agreed.
    excused: float = 0
    agreed: float = 0
    is_exact: bool = True  # whether every input got its answer, without tolerance or choices left untried
    confirmed: list[Mismatches] = field(default_factory=list)

    def agree(self, where: np.ndarray, weight: float = 1) -> None:
        count = int(np.count_nonzero(where))
        self.tested += count
        self.agreed += weight * count

    def failing(self) -> np.ndarray:
        return np.sort(np.concatenate([np.zeros(0, int), *(each.inputs for each in self.confirmed)]))


class Trial:
    """Differential testing of one pair of functions at one index width."""

    def __init__(
        self, source: Program, target: Program, allow: frozenset[str], index_width: int, deadline: float = math.inf
    ) -> None:
        self.source, self.target = source, target
        self.allow, self.index_width, self.budget = allow, index_width, Budget(deadline)
        self.tests = frozenset(finiteness_tests(source.ops) if allow else ())
        self.tolerances = Tolerances.of(source, target, allow)
        self.divides_by_root = lowers_reciprocal_root(source, target)
        self.meaningless: set[str] = set()  # the ops that have run as unknown functions or events
        self.obstacle = ""  # what has stopped the target on an input where the source ran
        self.touched: dict[int, set[int]] | None = None  # where runs note their use of the caller's buffers
        self.topology = Topology()
        if any(map(communicates, source.ops + target.ops)):
            self.topology = topology(source.scope.module, target.scope.module, function=source.name)
        self.parameters = [each.type for each in source.parameters]
        self.weight = source.weight + target.weight
        self.work = 0  # like the budget's steps, but by the text alone: a region counts once
        self.overhead = 0.0  # steps that go into memory and inputs. They shorten testing, and never stop a run.
        self.is_mutual = True  # whether on every input so far the source has plainly refined the target too
        self.compiles = True  # whether hot loops run as machine code
        self._instructions = 0  # the most that compiled loops have taken for an input
        self._heat = Heat(), Heat()
        self.is_patient = False  # whether a run that is too short for its loops gets more fuel as it goes
        self.fuel = 1500 + 20 * (len(source.ops) + len(target.ops))

    @property
    def spent(self) -> float:
        return self.budget.steps + self.overhead

    @property
    def is_hot(self) -> bool:
        return any(each.ops >= HOT for each in self._heat)

    def run(
        self, program: Program, inputs: Inputs, monitor: Monitor, allow: frozenset[str] = frozenset()
    ) -> Iterator[Observation]:
        share = 1 if program is self.source else 4
        fuel = self.fuel * share

        def refuel() -> int:
            before, self.fuel = self.fuel, self.fuel * 16 if self.fuel < MOST_FUEL else self.fuel
            return (self.fuel - before) * share

        salts = np.repeat(inputs.salts, inputs.devices)
        compiler = Compiler(self._heat[program is self.source], monitor)
        compiler.heat.cool()
        if is_resampling := type(monitor) is Perturber:
            # These inputs are known to end. A short run starts cold, since the interpreter perturbs more exactly.
            heat = compiler.heat if self._instructions > _LONG_RUN else Heat()
            # Some loops are perturbed only by the interpreter, which then needs the fuel that compiling has saved.
            more = max(_FUEL_TO_RESAMPLE // fuel, 1) if self._instructions else 1
            fuel, compiler = more * fuel, Compiler(heat, monitor, reach=2 * _PERTURBED * len(salts) // more + 1)
        settings = Settings(
            self.index_width,
            allow,
            self.tests,
            devices=inputs.devices,
            partitions=self.topology.partitions,
            fuel=fuel,
            refuel=refuel if self.is_patient and not is_resampling else None,
            choose=monitor.choose,
            stray=monitor.stray,
            around=monitor.around,
            salts=salts,
            compiler=compiler if self.compiles else None,
            decoder=program.scope.decoder,
            arrangement=inputs.arrangement,
            touched=self.touched,
            is_judged=True,
            is_source=program is self.source,
            divides_by_root=self.divides_by_root,
            must_end=program is not self.source and program.may_not_end,
        )
        arguments = inputs.arguments([each.type for each in program.parameters])
        for outcome in interpret(program.function, arguments, program.scope.module, settings, len(salts)):
            self.meaningless |= outcome.uninterpreted
            self.overhead += outcome.overhead
            self.budget.spend(_STEPS_PER_RUN + sum(each.data.size for each in inputs.arrays) / ELEMENTS_PER_STEP)
            self.work += (len(program.ops) + 4) * (1 if inputs.devices == 1 else 2) + len(
                salts
            ) * program.weight // 4000
            if not is_resampling:
                self._instructions = max(self._instructions, monitor.instructions // len(salts))
            yield Observation.of(outcome, program, inputs.devices)

    def examine(self, inputs: Inputs, known: Sequence[Observation] = ()) -> Findings:
        """`known` is the source's run on these inputs, if there was one. Raises CannotRun or Unjudgeable."""
        findings = Findings()
        for source in known or self.run(self.source, inputs, Monitor(self.budget)):
            rows = np.flatnonzero(source.finished)
            findings.unfinished += int(np.count_nonzero(~source.undefined)) - len(rows)
            findings.defined += len(rows)
            findings.aborted += len(rows) * source.outcome.is_aborted
            self.is_mutual &= len(rows) == len(source.inputs) and not _has_choices(source)
            if not len(rows):
                continue
            defined = inputs if len(rows) == len(inputs) else inputs.take(source.inputs[rows])
            choices = TargetChoices(self.budget, np.repeat(defined.salts, inputs.devices), self.tolerances)
            for target in self._run_target(defined, choices):
                findings.is_exact &= not _has_choices(target)
                self.is_mutual &= not _has_choices(target) and bool(target.finished.all())
                for mismatches in self._compare(source, rows[target.inputs], target, findings):
                    self._judge(mismatches, inputs, findings)
        findings.unfinished += len(findings.overdue)
        findings.is_exact &= not findings.unfinished
        return findings

    def _run_target(self, inputs: Inputs, choices: TargetChoices) -> Iterator[Observation]:
        try:
            yield from self.run(self.target, inputs, choices)
        except CannotRun as error:
            self.obstacle = str(error)
            raise

    def _compare(
        self, source: Observation, rows: np.ndarray, target: Observation, findings: Findings
    ) -> Iterator[Mismatches]:
        candidates = Mismatches(source.inputs[rows], source, target, rows, np.arange(len(rows)), None)
        finished, undefined = target.finished, target.undefined
        findings.overdue += candidates.inputs[~finished & ~undefined].tolist()
        if undefined.any():
            yield candidates.keep(undefined)
        if finished.any():
            unexplained = finished
            if source.resembles(target):
                whole = len(rows) == len(source.inputs)
                mine = source.seen if whole else [each.rows(rows) for each in source.seen]
                candidates.wrong = [~ours.allows(theirs) for ours, theirs in zip(mine, target.seen)]
                unexplained = finished & candidates.unexplained()
                poisoned = (pair for pair in zip(target.seen, mine) if pair[1].poison is not None)
                self.is_mutual = self.is_mutual and all(theirs.allows(ours).all() for theirs, ours in poisoned)
            findings.agree(finished & ~unexplained)
            if unexplained.any():
                yield candidates.keep(unexplained)

    def _judge(self, mismatches: Mismatches, inputs: Inputs, findings: Findings) -> None:
        self.is_mutual, self.budget.batch_end = False, math.inf
        if len({inputs.arguments(self.parameters)[number].element for number in inputs.arrangement.addresses}) > 1:
            # Buffers of different types overlap here. A float's rounding error, read as another type, has no bound.
            clear = np.ones(len(mismatches.source.inputs), bool)
            for where in mismatches.source.outcome.freedoms.values():
                clear &= ~mismatches.source.holds(where)
            findings.is_exact, mismatches = False, mismatches.keep(clear[mismatches.source_rows])
            if not len(mismatches.inputs):
                return
        free = (
            mismatches.source.outcome.freedoms
            or self.allow
            or any("dot" in n or "conv" in n for n in self.source.names)
        )
        if free or "stablehlo.reduce" in self.source.names:
            most = max(8, 8 * ELEMENTS_AT_ONCE // (self.weight * inputs.devices))
            # An assumption discards the inputs that break it, so the first runs do without assumptions.
            stages = [(self.allow - ASSUMPTIONS, *_RESAMPLINGS[0], False)] if self.allow & ASSUMPTIONS else []
            stages += [(self.allow, *each, False) for each in _RESAMPLINGS]
            if mismatches.target.outcome.freedoms.keys() - {"approximation", ORDER}:
                # A choice of the target's may give an exact zero, which a perturbed run never hits.
                stages.append((self.allow, *_RESAMPLINGS[-1], True))
            weight = 1.0  # how many inputs each one that is run again stands for
            for allow, runs, room, only_chooses in stages:
                affordable = _INSTRUCTIONS_AT_ONCE // (_PERTURBED * self._instructions + 1)
                runs = min(runs, max(affordable, _FEWEST_RUNS))
                room = min(
                    room,
                    max(affordable // runs, 1),
                    max(_FEWEST_RESAMPLED, ELEMENTS_AT_ONCE // (8 * runs * self.weight)),
                )
                if len(mismatches.inputs) > room:
                    weight *= len(mismatches.inputs) / room
                    mismatches, findings.is_exact = mismatches.keep(np.arange(room)), False
                runs = min(runs, most)
                perturber = Perturber(self.budget, runs, self.tolerances, allow, True, only_chooses=only_chooses)
                by_source, by_target = self._resample_source(mismatches, inputs, runs, perturber, findings)
                unexplained, unconstrained = mismatches.unexplained(), by_source | by_target
                findings.agree(~unexplained & ~unconstrained, weight)
                findings.excused += weight * int(np.count_nonzero(unexplained & by_target & ~by_source))
                mismatches = mismatches.keep(unexplained & ~unconstrained)
                if not len(mismatches.inputs):
                    return
        self._require_meaning(mismatches)
        findings.confirmed.append(mismatches)

    def _resample_source(
        self, mismatches: Mismatches, inputs: Inputs, runs: int, perturber: Perturber, findings: Findings
    ) -> tuple[np.ndarray, np.ndarray]:
        """Clear the elements that another run of the source gives. Return the inputs that each program leaves open."""
        theirs = [each.rows(mismatches.target_rows) for each in mismatches.target.seen]
        ours, other = _ResultRange(theirs, len(mismatches.inputs)), _ResultRange(theirs, len(mismatches.inputs))
        allow = perturber.allow
        for view in self._reruns(self.source, mismatches, inputs, runs, perturber, allow):
            ours.add(view, mismatches.target, view.undefined)
        if self.tolerances.inexact and (perturber.has_perturbed or self.tolerances.inexact & allow):
            target_perturber = Perturber(self.budget, runs + 1, self.tolerances, allow, is_source=False)
            for view in self._reruns(self.target, mismatches, inputs, runs, target_perturber, frozenset()):
                other.add(view, mismatches.target, np.zeros(len(view.inputs), bool))
            perturber.has_perturbed |= target_perturber.has_perturbed
        fed: list[Any] = [np.True_] * len(theirs)
        if self.tolerances.is_partial and perturber.has_perturbed:
            # The target's errors excuse nothing that only strict ops of the source feed.
            wide = _ResultRange(theirs, len(mismatches.inputs))
            exaggerator = Perturber(self.budget, runs + 2, self.tolerances, allow, is_source=True, exaggerates=True)
            for view in self._reruns(self.source, mismatches, inputs, runs, exaggerator, allow):
                wide.add(view, mismatches.target, view.undefined)
            fed = [
                ours.moves(n) | wide.moves(n) | wide.open.reshape(-1, *(1,) * (x.data.ndim - 1))
                for n, x in enumerate(theirs)
            ]
        findings.is_exact &= not perturber.has_perturbed
        comparable = mismatches.target.finished[mismatches.target_rows].all() and (mismatches.wrong or ours.met.all())
        if comparable:
            if "nsz" in allow:
                ours.admit_either_zero(mismatches.source, mismatches.source_rows, mismatches.target)
            before = mismatches.wrong or [np.ones(each.data.shape, bool) for each in theirs]
            inexact = perturber.has_perturbed or bool(
                {"approximation", ORDER, *INEXACT} & mismatches.source.outcome.freedoms.keys()
            )
            margin = _MARGIN if perturber.has_perturbed else 0
            mismatches.wrong = [
                mask & ~ours.hits[n] & ~(inexact & fed[n] & ours.covers(n, other, margin))
                for n, mask in enumerate(before)
            ]
        findings.is_exact &= bool(ours.ended.all())
        return ours.open | ~ours.ended, other.open

    def _reruns(
        self,
        program: Program,
        mismatches: Mismatches,
        inputs: Inputs,
        runs: int,
        perturber: Perturber,
        allow: frozenset[str],
    ) -> Iterator[Observation]:
        """Runs in which input `n` is mismatch number `n` modulo their count."""
        at_once = max(2, ELEMENTS_AT_ONCE // (self.weight * inputs.devices * len(mismatches.inputs)))
        for start in range(0, runs, at_once):
            repeated = inputs.take(np.tile(mismatches.inputs, max(2, min(at_once, runs - start))))
            yield from self.run(program, repeated, perturber, allow)

    def _require_meaning(self, mismatches: Mismatches) -> None:
        """A difference counts only if the ops without a meaning are the same in both."""
        ours, theirs = mismatches.source.outcome, mismatches.target.outcome
        is_undefined = bool(mismatches.target.undefined[mismatches.target_rows[0]])
        names = {name for name in ours.uninterpreted | theirs.uninterpreted if not _has_meaning(name)}
        for name in sorted(names):
            spelled = [[describe(op) for op in each.ops if op.name == name] for each in (self.source, self.target)]
            # Unrolling copies an op, and it still runs as often as it did.
            is_copied = set(spelled[0]) == set(spelled[1]) and not is_upstream(name) and _are_run_alike(ours, theirs)
            if spelled[0] != spelled[1] and not is_copied:
                raise Unjudgeable(f"{name} has no meaning, and the two programs differ in it")
        if names and not is_undefined and event_trace(ours) != event_trace(theirs):
            unknown = [
                [each for each in event_trace(outcome) if each.split()[0] in names] for outcome in (ours, theirs)
            ]
            if unknown[0] != unknown[1] and sorted(unknown[0]) == sorted(unknown[1]):
                raise Unjudgeable(f"{min(names)} has no meaning, and the two programs run such ops in another order")
        # MLIR's own ops run as events where they lack a meaning here, although most of them have no effect.
        for name in () if is_undefined else sorted(filter(is_upstream, names)):
            runs = [
                [each for each in event_trace(outcome) if each.startswith(f"{name} ")] for outcome in (ours, theirs)
            ]
            labels = (each.label for each, mask in zip(mismatches.source.seen, mismatches.wrong or ()) if mask.any())
            if runs[0] != runs[1] or any(f" of {name} (effect" in label for label in labels):
                raise Unjudgeable(f"{name} has no meaning, and the two programs run it on other operands")


def _are_run_alike(ours: Outcome, theirs: Outcome) -> bool:
    return bool(ours.events) and event_trace(ours) == event_trace(theirs)


def _has_choices(view: Observation) -> bool:
    return not view.outcome.freedoms.keys() <= {"approximation"}


def _has_meaning(name: str) -> bool:
    entry = lookup(name)
    return entry is not None and entry.meaning is not None


class _ResultRange:
    """The range of each element over many runs on the same inputs, and whether any run gave the target's value."""

    def __init__(self, wanted: list[ObservedValue], count: int) -> None:
        self.wanted, self.count = wanted, count
        self.open, self.met = np.zeros(count, bool), np.zeros(count, bool)
        self.ended = np.zeros(count, bool)  # Without a run that ends, nothing is known of what else is allowed.
        self.hits = [np.zeros(each.data.shape, bool) for each in wanted]
        self.lows = [np.full(each.data.shape, np.nan) for each in wanted]
        self.highs = [each.copy() for each in self.lows]

    def add(self, view: Observation, like: Observation, is_open: np.ndarray) -> None:
        turns, owners = np.divmod(view.inputs, self.count)
        self.open[owners[is_open | view.holds(view.outcome.freedoms.get(ANYTHING))]] = True
        self.ended[owners[view.finished | view.undefined]] = True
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

    def admit_either_zero(self, view: Observation, rows: np.ndarray, like: Observation) -> None:
        """Granted for the whole program, `nsz` reaches values that no op touches too."""
        for each, wanted, hits in zip(view.seen if view.resembles(like) else (), self.wanted, self.hits):
            hits |= (each.data[rows] == wanted.data) & (True if wanted.poison is None else ~wanted.poison)

    def moves(self, number: int) -> np.ndarray:
        return self.highs[number] > self.lows[number]

    def covers(self, number: int, target: _ResultRange, margin: int) -> np.ndarray:
        """Where the target's range meets this one, once this one is widened by the margin."""
        wanted = self.wanted[number]
        value = wanted.data.astype(np.float64)
        low, high = np.fmin(target.lows[number], value), np.fmax(target.highs[number], value)
        spread = self.highs[number] - self.lows[number] + np.nan_to_num(high - low)
        slack = margin * spread if margin and not wanted.element.is_integer else 0
        meets = (spread > 0) & (high >= self.lows[number] - slack) & (low <= self.highs[number] + slack)
        return meets if wanted.poison is None else meets & ~wanted.poison
