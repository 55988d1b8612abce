"""A run on one input, as the values that it made and what each was made from, through regions, calls and memory."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from congrue.engine.heads import Head
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.types import I64
from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.buffers import Buffer, Storage, stored_bits
from congrue.engine.semantics.derived import take
from congrue.engine.semantics.interpreter import Machine
from congrue.engine.semantics.outcomes import Access, Outcome
from congrue.engine.verification.monitoring import Monitor
from congrue.engine.verification.nondeterminism import TargetChoices
from congrue.engine.verification.programs import is_loop

_MOST_NODES = 20_000
_MOST_ELEMENTS = 1 << 26  # in all of them
_MOST_WRITERS = 4  # that are followed from one read of many elements


class TooLong(Exception):
    """The run makes too many values to keep."""


@dataclass(eq=False)
class Node:
    """One result of one run of an op, or what that run wrote to one buffer."""

    op: Op
    number: int  # in the order of the run
    result: Value | None  # None for a write, and for an op that has not finished
    value: Array | None  # for a buffer its offset, sizes and strides; None for what is no number
    operands: list[Any]
    sources: list[Node | None]  # for each operand; then what its regions gave, and the writes that it read
    trips: tuple[int, ...]  # of the loops around it, from the outermost
    is_spread: bool = False  # the lanes of its value are the elements of an op around it
    places: np.ndarray | None = None  # where it wrote each element
    writers: np.ndarray | None = None  # for each element that it read, the number of the write; -1 for none
    origins: np.ndarray | None = None  # and where in memory each lay


class _Frame(NamedTuple):
    op: Op
    operands: list[Any]
    sources: list[Node | None]
    trips: tuple[int, ...]
    accesses: list[tuple[Access, np.ndarray]]  # each with the last writes to its places
    runs: Counter[Op]  # of the ops directly inside


@dataclass
class Recording:
    device: int = 0
    nodes: list[Node] = field(default_factory=list)
    latest: dict[Value, Node] = field(default_factory=dict)
    unfinished: dict[Op, Node] = field(default_factory=dict)  # the ops at which the run has stopped
    _made_by: dict[int, tuple[Node, Any]] = field(default_factory=dict)  # by identity; it keeps the value alive
    _snapshots: dict[int, tuple[Access, np.ndarray]] = field(default_factory=dict)
    _writers: dict[Storage, np.ndarray] = field(default_factory=dict)
    _frames: list[_Frame] = field(default_factory=list)
    _runs: Counter[Op] = field(default_factory=Counter)
    _elements: int = 0

    def run(self, machine: Machine, operands: Sequence[Any], work: Callable[[], Any]) -> Any:
        """Do the work of the machine's op, and note what comes of it."""
        op, parent = machine.op, self._frames[-1] if self._frames else None
        self.take_accesses(machine.outcome)
        runs, trips = (parent.runs, parent.trips) if parent else (self._runs, ())
        if runs[op] or (parent and is_loop(parent.op)):
            trips = (*trips, runs[op])
        runs[op] += 1
        sources = [self._source(value, datum) for value, datum in zip(op.operands, operands)]
        frame = _Frame(op, list(operands), sources, trips, [], Counter())
        self._frames.append(frame)
        try:
            made = work()
            self.take_accesses(machine.outcome)
        except BaseException:
            self.unfinished[op] = Node(op, len(self.nodes), None, None, frame.operands, sources, trips)
            raise
        finally:
            self._frames.pop()
        results = [self._own(op, each) for each in (made if type(made) is list else [made])]
        self._finish(frame, machine, results)
        return results if type(made) is list else results[0]

    def _own(self, op: Op, datum: Any) -> Any:
        """Values are told apart by identity, and equal single numbers may be one object."""
        is_passed_on = bool(op.regions) and id(datum) in self._made_by
        return (
            datum.with_poison(None)
            if type(datum) is Array and datum.number() is not None and not is_passed_on
            else datum
        )

    def is_running(self, op: Op) -> bool:
        return bool(self._frames) and self._frames[-1].op is op

    def take_accesses(self, outcome: Outcome) -> None:
        accesses, outcome.accesses = outcome.accesses or [], []
        for access in accesses:
            writers = self._writers_of(access.storage)
            seen = access, writers[np.clip(self.elements(access.places), -1, len(writers) - 1)]
            if access.snapshot is not None:
                self._snapshots[id(access.snapshot)] = seen
            if self._frames:
                self._frames[-1].accesses.append(seen)

    def elements(self, value: Array, is_spread: bool = False) -> np.ndarray:
        """Those of the device that is looked at, in row-major order."""
        return (value.data if is_spread else value.data[self.device % len(value.data) :][:1]).ravel()

    def maker(self, value: Array, position: int | None) -> tuple[Node, int | None] | None:
        """What made an element that the outside sees, and where in its own value that element is."""
        if id(value) in self._made_by:
            return self._made_by[id(value)][0], position
        if id(value) not in self._snapshots or position is None:
            return None
        access, writers = self._snapshots[id(value)]
        return self.writer(int(writers[position]), int(self.elements(access.places)[position]))

    def writer(self, number: int, place: int) -> tuple[Node, int] | None:
        if number < 0:
            return None
        node = self.nodes[number]
        hits = np.flatnonzero(node.places == place)  # there are none if it wrote to an overlapping buffer
        return node, int(hits[-1]) if len(hits) else 0

    def _writers_of(self, storage: Storage) -> np.ndarray:
        """For each place, and one more for the places that a mask has turned off."""
        if len(self._writers.get(storage, ())) != storage.contents.size + 1:
            self._writers[storage] = np.full(storage.contents.size + 1, -1, np.int32)
        return self._writers[storage]

    def _source(self, value: Value, datum: Any) -> Node | None:
        """A value that was only passed on, as by a loop or a call, is traced to where it was made."""
        if id(datum) in self._made_by:
            return self._made_by[id(datum)][0]
        if value.op and value not in self.latest:  # by a compiled loop, or by an op without a meaning
            self._keep(self._add(value.op, value, _numbers(datum), [], [], ()), value, datum)
        return self.settled(value, datum)

    def settled(self, value: Value, datum: Any) -> Node | None:
        """The value's latest node. Fast-math flags act after a meaning, so it takes on what the value's user sees."""
        node = self.latest.get(value)
        is_own = node is not None and node.result is value and type(datum) is Array and not node.op.regions
        if node and is_own and node.value is not None and node.value.data.shape == datum.data.shape:
            node.value = datum
        return node

    def _finish(self, frame: _Frame, machine: Machine, made: Sequence[Any]) -> None:
        op, sources = frame.op, frame.sources
        ends = (block.ops[-1] for region in op.regions for block in region if block.ops)
        sources = sources + [self.latest.get(value) for end in ends for value in end.operands]
        reads = [(access, writers) for access, writers in frame.accesses if not access.writes]
        for _, writers in reads[:_MOST_WRITERS]:
            known = np.unique(writers[writers >= 0])[-_MOST_WRITERS:]
            sources += [self.nodes[each] for each in known] or [None]

        def add(result: Value | None, value: Array | None) -> Node:
            node = self._add(op, result, value, frame.operands, sources, frame.trips)
            node.is_spread = machine.lanes > len(machine.outcome.lanes)
            is_copy = len(reads) == 1 and not (op.regions or node.is_spread)
            if is_copy and value is not None and reads[0][1].size == value.size:
                node.writers, node.origins = reads[0][1], self.elements(reads[0][0].places)
            return node

        for result, datum in zip(op.results, made):
            if op.regions and id(datum) in self._made_by:
                self.latest[result] = self._made_by[id(datum)][0]
            else:
                self._keep(add(result, _numbers(datum)), result, datum)
        writes = [access for access, _ in frame.accesses if access.writes]
        for storage in dict.fromkeys(access.storage for access in writes):
            own = [access.places for access in writes if access.storage is storage]
            places = np.concatenate([self.elements(each) for each in own])
            places = np.where(places < storage.contents.size, places, -1)
            shape = own[0].shape if len(own) == 1 else places.shape
            node = add(None, take(storage.contents, Array.of(I64, places.reshape(shape))))
            node.places, node.is_spread = places, False
            self._note_write(storage, places[places >= 0], node.number)
        if not (op.results or writes or op.regions):
            add(None, None)

    def _note_write(self, storage: Storage, places: np.ndarray, number: int) -> None:
        self._writers_of(storage)[places] = number
        bits = stored_bits(storage.contents.element)
        for other, start in storage.overlaps:
            theirs = stored_bits(other.contents.element)
            met = (places[:, None] * bits + np.r_[0:bits:theirs, bits - 1] - start) // theirs
            self._writers_of(other)[met[(met >= 0) & (met < other.contents.size)]] = number

    def _add(self, op: Op, result: Value | None, value: Array | None, *rest: Any) -> Node:
        self._elements += 0 if value is None else value.data.size
        if len(self.nodes) >= _MOST_NODES or self._elements > _MOST_ELEMENTS:
            raise TooLong
        self.nodes.append(node := Node(op, len(self.nodes), result, value, *rest))
        return node

    def _keep(self, node: Node, result: Value, datum: Any) -> None:
        self.latest[result], self._made_by[id(datum)] = node, (node, datum)


def _numbers(datum: Any) -> Array | None:
    if isinstance(datum, Buffer):
        return Array.of(I64, np.array([datum.offset, *datum.shape, *datum.strides], np.int64))
    return datum if type(datum) is Array else None


class Recorder(Monitor):
    recording = Recording()
    sees_loops = True  # without it hot loops are compiled, and only their results are known
    _outcome_seen: Outcome | None = None

    def must_see(self, heads: Sequence[Head], freedoms: Sequence[str]) -> bool:
        return self.sees_loops or super().must_see(heads, freedoms)

    def around(self, machine: Machine, head: Head, operands: Sequence[Any], meaning: Callable[..., Any]) -> Any:
        if machine.outcome is not self._outcome_seen:  # the run has started again
            self._outcome_seen, self.recording = machine.outcome, Recording(self.recording.device)
        work = super().around
        if machine.op is None or self.recording.is_running(machine.op):  # a part of the op's own meaning
            return work(machine, head, operands, meaning)
        return self.recording.run(machine, operands, lambda: work(machine, head, operands, meaning))


class TargetRecorder(Recorder, TargetChoices):
    """It makes the choices that the target made when it was refuted."""
