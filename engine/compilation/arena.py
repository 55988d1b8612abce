"""The memory of a compiled loop, as the interpreter hands it over and takes it back.

Each lane has an arena of bytes, followed by as many bytes that say which are poison. A table, which the lanes share,
has a row for each buffer among the inputs, then one for each allocation that has an address, and one for each op of
the loop that makes such an allocation.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from congrue.engine.ir.types import I1, Type, integer
from congrue.engine.semantics import CannotRun, TooLarge, numeric
from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.buffers import Storage, stored_bits

START, SIZE, ADDRESS, IS_CONSTANT, WRITTEN = COLUMNS = range(5)
ABSENT = -1  # the size of an allocation that was not handed over
SPARE = 64  # bytes at the start, which accesses go to where they are masked

_LARGEST = 1 << 31  # bytes in all


class Written(NamedTuple):
    """A kind of store. Each has a bit, which the loop sets in the rows that it writes so."""

    element: Type
    computed: bool


def is_word(element: Type) -> bool:
    return element.kind != "complex" and 0 < element.width <= 64


def fits_arena(storage: Storage) -> bool:
    return all(is_word(each.contents.element) for each, _ in [(storage, 0), *storage.overlaps])


def stored_bytes(element: Type) -> int:
    if not is_word(element):
        raise CannotRun(f"compiled loops have no buffers of {element}")
    return stored_bits(element) // 8


def _length(storage: Storage) -> int:
    return storage.contents.size * stored_bytes(storage.contents.element)


class Arena:
    def __init__(self, rows: Sequence[Storage | None], lanes: int, scratch: int) -> None:
        """`scratch` is the room for what the loop allocates itself."""
        self._rows = rows
        self._starts: dict[Storage, int] = {}
        self.size = _aligned(SPARE + scratch)
        for storage in filter(None, rows):
            if storage not in self._starts:
                group = {each: start // 8 for each, start in [(storage, 0), *storage.overlaps]}
                low = min(group.values())
                self._starts.update((each, self.size + start - low) for each, start in group.items())
                self.size = _aligned(max(self._starts[each] + _length(each) for each in group))
        if 2 * lanes * self.size > _LARGEST:
            raise TooLarge("the program needs too much memory")
        self.bytes = np.zeros((lanes, 2, self.size), np.uint8)
        for storage in self._starts:
            self._hand_over(storage)
        # One poison byte, or a spare bit that is set, spoils a whole element. Another view of it may know better.
        for storage in (each for each in self._starts if each.overlaps):
            self._hand_over(storage, np.True_ if storage.contents.poison is None else ~storage.contents.poison.data)
        self.table = np.array([self._row(each) for each in rows], np.int64).reshape(len(rows), len(COLUMNS))

    def _row(self, storage: Storage | None) -> list[int]:
        if storage is None:
            return [0, ABSENT, 0, 0, 0]
        return [self._starts[storage], _length(storage), storage.address or 0, storage.is_constant, 0]

    def scratch(self, start: int, element: Type, count: int, computed: bool) -> Storage:
        """A copy of what the loop has allocated."""
        made = Storage(Array.poisoned(element, (count,)), len(self.bytes))
        made.contents = self._contents(made, start, computed)
        return made

    def _cells(self, storage: Storage, start: int) -> np.ndarray:
        return self.bytes[:, :, start : start + _length(storage)].view(f"u{stored_bytes(storage.contents.element)}")

    def _hand_over(self, storage: Storage, chosen: Any = True) -> None:
        contents, cells = storage.contents, self._cells(storage, self._starts[storage])
        element, data = contents.element, contents.data
        is_plain = data.itemsize == cells.itemsize and element.width == 8 * cells.itemsize
        bits = data.view(cells.dtype) if is_plain else numeric.bitcast(element, integer(element.width, "u"), data)
        marks = 0 if contents.poison is None else contents.poison.data * ~cells.dtype.type(0)
        for half, given in enumerate((bits, marks)):
            np.copyto(cells[:, half], given, "unsafe", chosen)

    def take_back(self, kinds: Sequence[Written]) -> list[Storage]:
        """Update the storages that were written, and return them."""
        changed: dict[Storage, None] = {}
        for storage, written in zip(self._rows, self.table[:, WRITTEN].tolist()):
            if storage is not None and written:
                made = [kind for bit, kind in enumerate(kinds) if written >> bit & 1]
                for kind in made if storage.base is None else ():
                    storage.retyped(kind.element)
                for each, shift in [(storage, 0), *storage.overlaps]:
                    computed = each.contents.computed or any(kind.computed for kind in made)
                    each.contents = self._contents(each, self._starts[storage] + shift // 8, computed)
                    changed[each] = None
        return list(changed)

    def _contents(self, storage: Storage, start: int, computed: bool) -> Array:
        cells, element = self._cells(storage, start), storage.contents.element
        bits, poison = cells[:, 0], cells[:, 1] != 0
        if element.width < 8 * cells.itemsize:
            poison |= bits >> element.width != 0
        if element.is_float and element.width == 8 * cells.itemsize:
            data = bits.copy().view(numeric.dtype(element))
        else:
            data = numeric.bitcast(integer(8 * cells.itemsize, "u"), element, bits.astype(np.uint64))
        return Array(element, data, computed=computed).poison_where(Array(I1, poison))


def _aligned(size: int) -> int:
    return size + -size % SPARE
