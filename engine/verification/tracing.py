"""The ops on the way to a difference, each with its line and its value, in the names that the user's text has."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from congrue.engine.ir.locations import names_in, place
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.buffers import Buffer
from congrue.engine.verification.budget import OutOfWork
from congrue.engine.verification.counterexamples import spelled
from congrue.engine.verification.differential import Trial
from congrue.engine.verification.inputs import Inputs
from congrue.engine.verification.observations import Observation, event_trace, observations
from congrue.engine.verification.parting import Path, Point, Run, paths
from congrue.engine.verification.programs import Program
from congrue.engine.verification.recording import Node, Recorder, Recording, TargetRecorder, TooLong
from congrue.engine.verification.verdicts import Counterexample, TraceStep

_MOST_STEPS = 12  # on each side
_FUEL_TO_FOLLOW = 60_000
_MOST_FOLLOWED = 400_000  # instructions of compiled loops; more would make too many values to keep
_MOST_OPERANDS = 6
_WHOLE = 8  # elements, up to which a value is shown whole


def trace(trial: Trial, inputs: Inputs, found: Counterexample) -> tuple[list[TraceStep], list[TraceStep]]:
    """The steps of the source and of the target. There are none where a run cannot be followed."""
    recorded = [_record(trial, program, inputs, found.device) for program in (trial.source, trial.target)]
    if recorded[0] is None or recorded[1] is None:
        return [], []
    source, target = recorded[0], recorded[1]
    if target.view.outcome.causes:
        return [], target.trap(found.kind)
    if found.result is None:
        pairs = zip(*([*event_trace(each.view.outcome), ""] for each in (source, target)))
        turn = next((turn for turn, (ours, theirs) in enumerate(pairs) if ours != theirs), None)
        return ([], []) if turn is None else (source.effect(turn), target.effect(turn))
    ours, theirs = paths((source.run, target.run), source.root(found), target.root(found))
    return source.steps(ours), target.steps(theirs)


def _record(trial: Trial, program: Program, inputs: Inputs, device: int) -> _Side | None:
    salts = np.repeat(inputs.salts, inputs.devices)

    def recorded(sees_loops: bool) -> tuple[_Side | None, int]:
        is_source = program is trial.source
        recorder = Recorder(trial.budget) if is_source else TargetRecorder(trial.budget, salts, trial.tolerances)
        recorder.recording, recorder.sees_loops = Recording(device), sees_loops
        with suppress(TooLong, CannotRun, OutOfWork):
            view = next(trial.run(program, inputs, recorder))
            if not view.holds(view.outcome.unfinished).any():
                recorder.recording.take_accesses(view.outcome)
                return _Side(program, view, recorder.recording), recorder.instructions
        return None, recorder.instructions

    outline, instructions = recorded(sees_loops=False)
    if not 0 < instructions < _MOST_FOLLOWED:
        return outline
    fuel, trial.fuel = trial.fuel, trial.fuel + _FUEL_TO_FOLLOW  # What it had was enough only for compiled loops.
    whole, trial.fuel = recorded(sees_loops=True)[0], fuel
    return whole or outline


class _Side:
    def __init__(self, program: Program, view: Observation, recording: Recording) -> None:
        self.program, self.view, self.recording, self.run = program, view, recording, Run(recording)

    def root(self, found: Counterexample) -> Point | None:
        """What made the value that differs."""
        assert found.result is not None
        label, value = observations(self.view.outcome, self.program)[found.result]
        position = None if found.kind == "shape" else int(np.ravel_multi_index(found.position, value.shape))
        if made := self.recording.maker(value, position):
            return Point(*made)
        kind, _, number = label.partition(" ")
        for block in self.program.roots[0].regions[0] if kind == "result" else ():
            end = block.ops[-1]
            for returned in () if end.successors else end.operands[int(number) :][:1]:
                node = self.recording.settled(returned, value if returned.type.kind != "memref" else None)
                if node is None and returned.op and returned.op.regions:  # a compiled loop
                    node = Node(returned.op, len(self.recording.nodes), returned, value, [], [], ())
                if node:
                    is_same = returned.type.kind != "memref" and len(self.run.bits_of(node)) == value.size
                    return Point(node, position if is_same else None)
        return None

    def trap(self, kind: str) -> list[TraceStep]:
        op = self.view.outcome.causes[0].op
        return self._ending_at(op, "never ends" if kind == "termination" else kind) if op else []

    def effect(self, turn: int) -> list[TraceStep]:
        op = next((event.op for event in self.view.outcome.events[turn:]), None)
        return self._ending_at(op, f"effect {turn}") if op else []

    def _ending_at(self, op: Op, value: str) -> list[TraceStep]:
        node = self.recording.unfinished.get(op) or Node(op, len(self.recording.nodes), None, None, [], [], ())
        *earlier, last = self.steps([Point(node, None)])
        return [*earlier, replace(last, value=value)]

    def steps(self, path: Path) -> list[TraceStep]:
        """The path, and as much of what it was made from as there is room for; the parting's operands come first."""
        if not path:
            return []
        half = (_MOST_STEPS - 2) // 2
        kept = path if len(path) <= _MOST_STEPS else [*path[:half], *path[-half:]]
        shown = {point.node: point for point in kept}
        pending = kept[::-1] if kept is path else kept[-1:]
        for point in pending:
            for earlier in filter(None, self.run.behind(point)):
                is_wanted = point is pending[0] or earlier.node.trips in (point.node.trips, ())
                is_wanted &= earlier.node.value is not None  # A struct shows nothing.
                if is_wanted and earlier.node not in shown and len(shown) < _MOST_STEPS:
                    shown[earlier.node] = earlier
                    pending.append(earlier)
        ordered = sorted(shown.values(), key=lambda point: point.node.number)
        skips = {path[half - 1].node: len(path) - len(kept)} if kept is not path else {}
        return [self._step(point, point is path[-1], skips.get(point.node, 0)) for point in ordered]

    def _step(self, point: Point, parts: bool, skipped: int) -> TraceStep:
        node, position = point
        op, names = node.op, self._names
        operands = [names[each] for each in op.operands[:_MOST_OPERANDS]] + ["…"] * (len(op.operands) > _MOST_OPERANDS)
        text = f"{f'{names[node.result]} = ' if node.result else ''}{op.name} {', '.join(operands)}".strip()
        size = None if node.value is None else node.value.size
        given = {
            names[value]: self._spell(datum, position if type(datum) is Array and datum.size == size else None, node)
            for value, datum in zip(op.operands[:_MOST_OPERANDS], node.operands if parts else ())
        }
        if node.result and node.result.type.kind == "memref" and node.value is not None:
            offset, *rest = self.recording.elements(node.value).tolist()
            value = _view(offset, rest[: len(rest) // 2], rest[len(rest) // 2 :])
        else:
            value = self._spell(node.value, position, node)
        if node.places is not None and value:
            value = f"writes {value}"
        return TraceStep(op.name, place(op.location), text, value, node.trips, parts, given, skipped)

    def _spell(self, datum: Any, position: int | None, node: Node) -> str:
        if isinstance(datum, Buffer):
            return _view(datum.offset, datum.shape, datum.strides)
        if type(datum) is not Array:
            return ""
        lane = self.recording.device
        if node.is_spread:  # then the position counts through the lanes too
            lane, position = divmod(position or 0, max(datum.size, 1))
        one = datum.move(lambda data: data[[lane % len(data)]])
        if datum.size <= _WHOLE:
            return spelled(one)
        index = [int(each) for each in np.unravel_index(position or 0, datum.shape)]
        return f"{spelled(one[tuple(index)])} at {index} of {'x'.join(map(str, datum.shape))}"

    @cached_property
    def _names(self) -> dict[Value, str]:
        """An adapter's own call of a function without a body has values that are in no text."""
        return defaultdict(lambda: "_", (pair for root in self.program.roots for pair in _names_in(root)))


def _view(offset: int, sizes: Any, strides: Any) -> str:
    return f"a buffer with sizes {list(sizes)}, strides {list(strides)}, offset {offset}"


def _names_in(function: Op) -> Iterator[tuple[Value, str]]:
    """Where the text has no name for a value, it gets a number."""
    arguments = results = 0
    for block in function.blocks():
        for value in block.arguments:
            yield value, next(iter(names_in(block.argument_locations.get(value, ""))), f"%arg{arguments}")
            arguments += 1
        for op in (op for op in block.ops if op.results):
            made_up = [f"%{results}{f'#{number}' * (len(op.results) > 1)}" for number in range(len(op.results))]
            names = names_in(op.location)
            yield from zip(op.results, names if len(names) == len(made_up) else made_up)
            results += 1
