"""The code for a loop's accesses to its arena, with the checks that the interpreter makes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from congrue.engine.compilation import arena
from congrue.engine.compilation.arena import Written, stored_bytes
from congrue.engine.compilation.assembly import Assembly
from congrue.engine.compilation.emitting import FOR_THE_INTERPRETER, Emitter
from congrue.engine.compilation.primitives import resized
from congrue.engine.compilation.variables import Size, Variable, term
from congrue.engine.ir.types import I1, I64, Type, integer
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array, stack, where
from congrue.engine.semantics.buffers import Buffer, row_major
from congrue.engine.semantics.derived import iota
from congrue.engine.semantics.interpreter import Machine
from congrue.engine.semantics.lanes import FALSE, TRUE
from congrue.engine.semantics.memory_access import ADDRESS_BITS, CONSTANT, NO_ALLOCATION, OUT_OF_BOUNDS
from congrue.engine.semantics.races import READS, WRITES, race

_LARGEST_SCRATCH = 1 << 20  # bytes
_MOST_KINDS = 63


class _Contents(NamedTuple):
    element: Type
    size: Any


@dataclass(eq=False)
class Place:
    """Stands for a Storage while a loop is compiled."""

    contents: _Contents
    start: Array  # in the arena
    is_constant: bool = False
    computed: bool = False
    row: int | None = None  # in the table; None for what the loop allocates
    depth: int = 0  # the parallel loops around its allocation, to whose iterations it is private
    is_freed: Variable | None = None
    may_be_freed: bool = True
    touched: None = None

    @property
    def freed(self) -> Array | None:
        return self.is_freed.get().frozen() if self.is_freed else None

    def free(self, where: Array) -> None:
        if self.is_freed is None:
            raise CannotRun("a compiled loop frees only what it allocates")
        self.is_freed.set(self.is_freed.get().frozen() | where)


class _ParallelLoop:
    """For each depth of such loops, a byte is stamped with the first iteration that read it, and that wrote it."""

    def __init__(self, machine: Tracer) -> None:
        self.machine = machine
        self.first = self.now = machine.tick()

    def begin_iteration(self) -> None:
        self.now = self.machine.tick()


class Tracer(Emitter):
    def __init__(self, host: Machine, assembly: Assembly, buffers: int, computed: bool) -> None:
        """`buffers` rows of the table come before those of addresses, behind which floats may be `computed`."""
        super().__init__(host, assembly)
        zero = Array.of(I64, 0)
        self.layout = Variable((zero, zero, zero), in_frame=True, is_input=True)
        self._size, self._addresses, self._stamps = self.layout.get()
        self._buffers, self._computed, self._clock = buffers, [computed], Variable(zero)
        self.kinds: list[Written] = []
        self.needs = {"scratch": 0, "depth": 0}  # shared with the copies that `spread` makes

    def _cell(self, row: str, column: int, at_entry: bool = False) -> str:
        cells = f"[{len(arena.COLUMNS)} x i64]"
        return self.assembly.emit(f"getelementptr {cells}, ptr %table, i64 {row}, i64 {column}", at_entry)

    def _column(self, row: str, column: int, at_entry: bool = False) -> Array:
        return term(I64, self.assembly.emit(f"load i64, ptr {self._cell(row, column, at_entry)}", at_entry))

    def place(self, row: int, element: Type, is_constant: bool, computed: bool) -> Place:
        start, size = (self._column(str(row), each, at_entry=True) for each in (arena.START, arena.SIZE))
        count = size >> stored_bytes(element).bit_length() - 1
        return Place(_Contents(element, Size(count)), start, is_constant, computed, row)

    # Buffers.

    def allocate(self, contents: Array) -> Buffer:
        size, start = contents.size * stored_bytes(contents.element), arena.SPARE + self.needs["scratch"]
        self.needs["scratch"] += size + -size % 8
        if self.needs["scratch"] > _LARGEST_SCRATCH or self.lanes > 1:
            raise CannotRun("the loop allocates too much to be compiled")
        place = Place(_Contents(contents.element, contents.size), Array.of(I64, start), depth=len(self._loops))
        place.is_freed = Variable(FALSE)
        place.is_freed.set(FALSE)
        buffer = Buffer(place, contents.shape, row_major(contents.shape))  # type: ignore[arg-type]
        if (~contents.is_poison()).never():
            poison = self._pointer((self._size + start).terms()[0])
            self.assembly.call(
                "llvm.memset.p0.i64", "void", ("ptr", poison), ("i8", "-1"), ("i64", str(size)), ("i1", "0")
            )
            self.assembly.count += size // 8
        else:
            self.store(buffer, contents)
        return buffer

    def free(self, buffer: Buffer) -> None:
        place: Any = buffer.storage
        self._check_alive(place)
        if place.depth < len(self._loops) or not place.may_be_freed:
            raise CannotRun("freeing this may be undefined")
        place.free(self.active)

    def _offsets(self, buffer: Buffer, indices: Sequence[Array] | None, mask: Array) -> tuple[Place, Array]:
        place = buffer.storage
        if not isinstance(place, Place):
            raise CannotRun("a buffer has come into the loop by another way than as a value")
        if indices is None:
            indices = [iota(I64, buffer.shape, axis) for axis in range(len(buffer.shape))]
        return place, self._places(buffer, indices, mask) * stored_bytes(buffer.element) + place.start

    def load(self, buffer: Buffer, indices: Sequence[Array] | None = None, mask: Array = TRUE) -> Array:
        place, offsets = self._offsets(buffer, indices, mask)
        return self._load(offsets, buffer.element, mask, place.computed, place.depth)

    def store(self, buffer: Buffer, value: Array, indices: Sequence[Array] | None = None, mask: Array = TRUE) -> None:
        place, offsets = self._offsets(buffer, indices, mask)
        if place.is_constant:
            self.undefined(mask, CONSTANT)
        place.computed |= value.computed
        self._store(offsets, value, mask, place.depth)
        if place.row is not None:
            self._note_written(str(place.row), value, TRUE)

    # Addresses.

    def allocate_bytes(self, count: int, alignment: int = 0) -> Buffer:
        raise CannotRun("what a compiled loop allocates has no address")

    def pointee(self, address: Array, mask: Array = TRUE) -> Any:
        raise CannotRun("which allocation an address points into is not known when the loop is compiled")

    def _row(self, address: Array, on: Array) -> tuple[str, Array]:
        """That of the allocation which a scalar points into, and whether there is one. If not, it is the last row."""
        number, count = (address.unsigned() >> ADDRESS_BITS) - 1, self._addresses.unsigned()
        is_known = number < count
        row = (where(is_known, number, count) + self._buffers).terms()[0]
        self._stop_if(self._column(row, arena.SIZE).eq(arena.ABSENT) & is_known & on, FOR_THE_INTERPRETER)
        return row, is_known

    def _each(self, function: Callable[..., Array], *operands: Array) -> Array:
        """A function of scalars, on each element."""
        if any(each.lanes > 1 for each in operands):
            raise CannotRun("an address in a region that runs on many elements")
        shape = np.broadcast_shapes(*(each.shape for each in operands))
        if not shape:
            return function(*operands)
        whole = [each.broadcast_to(shape) for each in operands]
        return stack([function(*(each[at] for each in whole)) for at in np.ndindex(shape)]).reshape(shape)

    def leaves_allocation(self, start: Array, end: Array) -> Array:
        def leaves(start: Array, end: Array) -> Array:
            row, is_known = self._row(start.frozen(), TRUE)
            first, size = self._column(row, arena.ADDRESS), where(is_known, self._column(row, arena.SIZE), 0).unsigned()
            return ((start - first).unsigned() > size) | ((end - first).unsigned() > size)

        return self._each(leaves, start, end)

    def _resolved(self, addresses: Array, element: Type, mask: Array, written: Array | None = None) -> Array:
        def offset_of(address: Array, on: Array) -> Array:
            row, is_known = self._row(address, on)
            self.undefined(~is_known & on, NO_ALLOCATION)
            start, size, first = (self._column(row, each) for each in (arena.START, arena.SIZE, arena.ADDRESS))
            offset = address - first
            self.undefined(((offset < 0) | (offset > size - stored_bytes(element))) & on, OUT_OF_BOUNDS)
            if written is not None:
                self.undefined(self._column(row, arena.IS_CONSTANT).ne(0) & on, CONSTANT)
                self._note_written(row, written, on)
            return start + offset

        addresses = self.defined(addresses if mask is TRUE else where(mask, addresses, 0), "an address")
        return self._each(offset_of, addresses, mask)

    def read(self, addresses: Array, element: Type, mask: Array = TRUE) -> Array:
        return self._load(self._resolved(addresses, element, mask), element, mask, self._computed[0])

    def write(self, addresses: Array, value: Array, mask: Array = TRUE) -> None:
        self._computed[0] |= value.computed
        self._store(self._resolved(addresses, value.element, mask, value), value, mask)

    def _note_written(self, row: str, value: Array, on: Array) -> None:
        kind = Written(value.element, value.computed)
        self.kinds += [] if kind in self.kinds else [kind]
        if len(self.kinds) > _MOST_KINDS:
            raise CannotRun("the loop writes too many types")
        bit = where(on, Array.of(I64, 1 << self.kinds.index(kind)), 0)
        marked = self._column(row, arena.WRITTEN) | bit
        self.assembly.do(f"store i64 {marked.terms()[0]}, ptr {self._cell(row, arena.WRITTEN)}")

    # The arena.

    def _pointer(self, offset: str) -> str:
        return self.assembly.emit(f"getelementptr i8, ptr %arena, i64 {offset}")

    def _accessed(self, offsets: Array, element: Type, mask: Array, depth: int, writes: bool) -> Array:
        on = mask if self.active is TRUE else mask & self.active
        offsets = offsets if on is TRUE else where(on, offsets, 0)
        for level, loop in list(enumerate(self._loops))[depth:]:
            self._check_races(offsets, stored_bytes(element), mask, level, loop, writes)
        return offsets

    def _load(self, offsets: Array, element: Type, mask: Array, computed: bool, depth: int = 0) -> Array:
        offsets, cell = self._accessed(offsets, element, mask, depth, False), integer(8 * stored_bytes(element), "u")

        def cells(at: Array) -> Array:
            load = lambda each: self.assembly.emit(f"load i{cell.width}, ptr {self._pointer(each)}, align 1")  # noqa: E731
            return Array(cell, np.frompyfunc(load, 1, 1)(at.terms()), None, True)

        bits, poison = cells(offsets), cells(offsets + self._size).ne(0)
        if element.width < cell.width:
            poison = poison | (bits >> element.width).ne(0)
        value = bits.convert(integer(element.width, "u")).bitcast(element)
        return Array(element, value.data, poison, True, computed and element.is_float)

    def _store(self, offsets: Array, value: Array, mask: Array, depth: int = 0) -> None:
        offsets, width = self._accessed(offsets, value.element, mask, depth, True), 8 * stored_bytes(value.element)
        value = value.broadcast_to(offsets.shape)
        bits = value.bitcast(integer(value.element.width, "u")).convert(integer(width, "u"))
        marks = value.is_poison().signed().convert(integer(width))
        for cells, at in ((bits, offsets), (marks, offsets + self._size)):
            for each, offset in np.broadcast(cells.terms(), at.terms()):
                self.assembly.do(f"store i{width} {each}, ptr {self._pointer(offset)}, align 1")

    # Races.

    def tick(self) -> str:
        now = self._clock.get().frozen() + 1
        self._clock.set(now)
        self._stop_if(now >= 1 << 32, FOR_THE_INTERPRETER)
        return resized(now.terms()[0], 64, 32)

    @contextmanager
    def in_parallel(self) -> Iterator[Any]:
        self.needs["depth"] = max(self.needs["depth"], len(self._loops) + 1)
        loop: Any = _ParallelLoop(self)
        with self._watched_by((*self._loops, loop)):
            yield loop

    def atomically(self) -> Any:
        if self._loops:
            raise CannotRun("compiled code tells only reads and writes apart")
        return super().atomically()

    def _check_races(self, offsets: Array, count: int, mask: Array, level: int, loop: Any, writes: bool) -> None:
        emit, lanes = self.assembly.emit, f"<{count} x i32>"

        def spread(stamp: str) -> str:
            one = emit(f"insertelement {lanes} poison, i32 {stamp}, i32 0")
            return emit(f"shufflevector {lanes} {one}, {lanes} poison, {lanes} zeroinitializer")

        first, now = spread(loop.first), spread(loop.now)
        base = emit(f"inttoptr i64 {self._stamps.terms()[0]} to ptr")

        def stamp(offset: str, marks: bool) -> str:
            """Whether an earlier iteration has stamped any of the bytes."""
            pointer = emit(f"getelementptr i32, ptr {base}, i64 {offset}")
            stamps = emit(f"load {lanes}, ptr {pointer}, align 4")
            is_recent = emit(f"icmp uge {lanes} {stamps}, {first}")
            if marks:
                kept = emit(f"select <{count} x i1> {is_recent}, {lanes} {stamps}, {lanes} {now}")
                self.assembly.do(f"store {lanes} {kept}, ptr {pointer}, align 4")
            is_earlier = emit(f"and <{count} x i1> {is_recent}, {emit(f'icmp ult {lanes} {stamps}, {now}')}")
            return emit(f"icmp ne i{count} {emit(f'bitcast <{count} x i1> {is_earlier} to i{count}')}, 0")

        for wrote in (True, False):
            at = (offsets + self._size * (2 * level + wrote)).terms()
            found = Array(I1, np.frompyfunc(stamp, 2, 1)(at, wrote == writes), None, True)
            if wrote or writes:
                self.undefined(found & mask, race(*(WRITES if each else READS for each in (writes, wrote))))
