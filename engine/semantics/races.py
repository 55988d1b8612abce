"""Finds data races. A parallel loop's iterations run in order, and each access is held against the earlier ones."""

import math
from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from congrue.engine.ir.types import I1, I64
from congrue.engine.semantics.arrays import Array, concatenate, where
from congrue.engine.semantics.buffers import Storage, stored_bits
from congrue.engine.semantics.derived import put, take

if TYPE_CHECKING:
    from congrue.engine.semantics.lanes import Lanes

_Use = tuple[Storage, int, str]  # a memory, its number of cells, and what an iteration does to it
_ACCESSES = WRITES, READS, _UPDATES = "writes", "reads", "atomically updates"


class ParallelLoop:
    """One run of such a loop, in each lane of the machine that started it."""

    def __init__(self, machine: Lanes) -> None:
        self.machine = machine
        self._earlier: dict[_Use, Array] = {}  # a boolean for each cell
        self._current: dict[_Use, list[Array]] = defaultdict(list)  # cells, with -1 in the lanes that are masked

    def begin_iteration(self) -> None:
        for use, cells in self._current.items():
            marks = self._earlier[use] if use in self._earlier else Array.full(I1, (use[1],), 0)
            self._earlier[use] = put(marks, concatenate(cells), Array.of(I1, 1))
        self._current.clear()

    def access(self, storage: Storage, places: Array, active: Array, writes: bool, is_atomic: bool = False) -> None:
        memory, size, cells = _cells(storage, places.flatten())
        cells, lanes = where(active, cells, -1), self.machine.lanes
        if cells.lanes > lanes:  # threads or elements within the iteration
            cells = cells.move(lambda data: data.reshape(lanes, data.size // lanes))
        ours = _UPDATES if is_atomic else WRITES if writes else READS
        self._current[memory, size, ours].append(cells)
        for theirs in (each for each in _ACCESSES if each != ours or ours == WRITES):
            if (marks := self._earlier.get((memory, size, theirs))) is not None:
                self.machine.undefined(take(marks, cells) & (cells >= 0), race(ours, theirs))


def race(ours: str, theirs: str) -> str:
    return f"a data race: one iteration of a parallel loop {ours} what another {theirs}"


def _cells(storage: Storage, places: Array) -> tuple[Storage, int, Array]:
    """Storages that overlap are one memory, named after one of them, whose cells divide the elements of each."""
    if not storage.overlaps:
        return storage, storage.contents.size, places
    starts = dict([(storage, 0), *storage.overlaps])
    widths = {each: stored_bits(each.contents.element) for each in starts}
    unit, low = math.gcd(*widths.values(), *starts.values()), min(starts.values())
    high = max(start + widths[each] * each.contents.size for each, start in starts.items())
    count = widths[storage] // unit
    cells = places[:, None] * count + Array.of(I64, np.arange(count) - low // unit)
    return min(starts, key=id), (high - low) // unit, cells.flatten()
