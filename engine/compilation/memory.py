"""The code for a loop's accesses to its arena, with the checks that the interpreter makes."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from congrue.engine.compilation import arena
from congrue.engine.compilation.arena import Written, stored_bytes
from congrue.engine.compilation.assembly import Assembly
from congrue.engine.compilation.emitting import FOR_THE_INTERPRETER, Emitter
from congrue.engine.compilation.primitives import resized
from congrue.engine.compilation.variables import Origins, Size, Tensor, Variable, term
from congrue.engine.ir.types import I1, I64, Type, integer
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array, where
from congrue.engine.semantics.buffers import Buffer, row_major
from congrue.engine.semantics.derived import iota, maximum, minimum
from congrue.engine.semantics.interpreter import Machine
from congrue.engine.semantics.lanes import FALSE, TRUE
from congrue.engine.semantics.memory_access import CONSTANT
from congrue.engine.semantics.races import READS, WRITES, race

SCRATCH_BITS = 24  # of the number of bytes that a loop may allocate
_LARGEST_UNROLLED = 16  # elements of a copy
_MOST_KINDS = 63


class _Contents(NamedTuple):
    element: Type
    size: Any


@dataclass(eq=False)
class Place:
    """Stands for a Storage while a loop is compiled."""

    contents: _Contents
    origin: Array  # where it starts in the arena
    memory: Hashable  # the same for all that may overlap
    is_constant: bool = False
    row: int | None = None  # in the table; None for what the loop allocates
    depth: int = 0  # the parallel loops around its allocation, to whose iterations it is private
    is_freed: Variable | None = None
    may_be_freed: bool = True
    start: int = 0
    is_blank: bool = False
    misalignment: int = 0
    touched: None = None
    on_free: Callable[[Array], None] = lambda _: None

    @property
    def freed(self) -> Array | None:
        return self.is_freed.get().frozen() if self.is_freed else None

    def free(self, where: Array) -> None:
        if self.is_freed is None:
            raise CannotRun("a compiled loop frees only what it allocates")
        self.is_freed.set(self.is_freed.get().frozen() | where)
        self.on_free(where)

    def retyped(self, element: Type, start: int = 0) -> Place:
        if self.row is not None or self.start:
            raise CannotRun("a compiled loop gives another type only to what it allocates")
        count = max(self.contents.size * stored_bytes(self.contents.element) - start, 0) // stored_bytes(element)
        return replace(self, contents=_Contents(element, count), origin=self.origin + start, start=start)


class _ParallelLoop:
    """For each depth of such loops, a byte is stamped with the first iteration that read it, and that wrote it."""

    def __init__(self, machine: Tracer) -> None:
        self.machine = machine
        self.first = self.now = machine.tick()

    def begin_iteration(self) -> None:
        self.now = self.machine.tick()


class Tracer(Emitter):
    def __init__(self, host: Machine, assembly: Assembly, origins: Origins) -> None:
        super().__init__(host, assembly, origins)
        zero = Array.of(I64, 0)
        self.layout = Variable((zero,) * 4, in_frame=True, is_input=True)
        # The addresses that the interpreter has given out come first, and then the loop's own.
        self._size, self._given_addresses, self._addresses, self._stamps = self.layout.get()
        self._clock = Variable(zero)
        self.kinds: list[Written] = []
        self.needs = {"scratch": 0, "depth": 0}  # shared with the copies that `spread` makes

    def _cell(self, row: str, column: int, at_entry: bool = False) -> str:
        cells = f"[{len(arena.COLUMNS)} x i64]"
        return self.assembly.emit(f"getelementptr {cells}, ptr %table, i64 {row}, i64 {column}", at_entry)

    def _column(self, row: str, column: int, at_entry: bool = False) -> Array:
        return term(I64, self.assembly.emit(f"load i64, ptr {self._cell(row, column, at_entry)}", at_entry))

    def _set_column(self, row: str, column: int, value: Array) -> None:
        self.assembly.do(f"store i64 {value.terms()[0]}, ptr {self._cell(row, column)}")

    def place(self, row: int, element: Type, is_constant: bool, memory: Hashable) -> Place:
        start, size = (self._column(str(row), each, at_entry=True) for each in (arena.START, arena.SIZE))
        count = size >> stored_bytes(element).bit_length() - 1
        return Place(_Contents(element, Size(count)), start, memory, is_constant, row)

    # Buffers.

    def allocate(self, contents: Array) -> Buffer:
        size, start = contents.size * stored_bytes(contents.element), arena.SPARE + self.needs["scratch"]
        self.needs["scratch"] += size + -size % 8
        if self.needs["scratch"] >> SCRATCH_BITS or self.lanes > 1:
            raise CannotRun("the loop allocates too much to be compiled")
        place = Place(_Contents(contents.element, contents.size), Array.of(I64, start), start, depth=len(self._loops))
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
        return place, self._places(buffer, indices, mask) * stored_bytes(buffer.element) + place.origin

    def load(self, buffer: Buffer, indices: Sequence[Array] | None = None, mask: Array = TRUE) -> Array:
        place, offsets = self._offsets(buffer, indices, mask)
        return self._load(offsets, buffer.element, mask, place.memory, self._depth_of(buffer))

    def store(self, buffer: Buffer, value: Array, indices: Sequence[Array] | None = None, mask: Array = TRUE) -> None:
        place, offsets = self._offsets(buffer, indices, mask)
        if place.is_constant:
            self.undefined(mask, CONSTANT)
        self.origins.note(place.memory, value.computed)
        self._store(offsets, value, mask, self._depth_of(buffer))
        if place.row is not None:
            self._note_written(str(place.row), value, TRUE)

    def _depth_of(self, buffer: Any) -> int:
        """The parallel loops whose iterations cannot race for it."""
        return len(self._loops) if type(buffer) is Tensor else buffer.storage.depth

    def copy(self, source: Buffer, target: Buffer) -> None:
        if is_static(source) and is_static(target) and math.prod(source.shape) <= _LARGEST_UNROLLED:
            return super().copy(source, target)
        for each in (source, target):
            self._check_alive(each.storage)
        self.undefined(target.storage.is_constant, CONSTANT)
        if type(target) is not Tensor:
            (low, high), (first, last) = _extent(source), _extent(target)
            self.possible((low <= last) & (first <= high))
        self._copy_along(source, target, [])

    def _copy_along(self, source: Buffer, target: Buffer, indices: list[Array]) -> None:
        if len(indices) == len(source.shape):
            return self.store(target, self.load(source, indices), indices)
        size = Array.of(I64, source.shape[len(indices)])

        def step(index: list[Array]) -> list[Array]:
            self._copy_along(source, target, indices + index)
            following = index[0] + 1
            return [following < size, following]

        self.repeat(size > 0, step, [Array.of(I64, 0)])

    def _note_written(self, row: str, value: Array, on: Array) -> None:
        kind = Written(value.element, value.computed)
        self.kinds += [] if kind in self.kinds else [kind]
        if len(self.kinds) > _MOST_KINDS:
            raise CannotRun("the loop writes too many types")
        bit = where(on, Array.of(I64, 1 << self.kinds.index(kind)), 0)
        self._set_column(row, arena.WRITTEN, self._column(row, arena.WRITTEN) | bit)

    # The arena.

    def _pointer(self, offset: str) -> str:
        return self.assembly.emit(f"getelementptr i8, ptr %arena, i64 {offset}")

    def _accessed(self, offsets: Array, element: Type, mask: Array, depth: int, writes: bool) -> Array:
        on = mask if self.active is TRUE else mask & self.active
        offsets = offsets if on is TRUE else where(on, offsets, 0)
        for level, loop in list(enumerate(self._loops))[depth:]:
            self._check_races(offsets, stored_bytes(element), mask, level, loop, writes)
        return offsets

    def _load(self, offsets: Array, element: Type, mask: Array, memory: Hashable, depth: int = 0) -> Array:
        offsets, cell = self._accessed(offsets, element, mask, depth, False), integer(8 * stored_bytes(element), "u")

        def cells(at: Array) -> Array:
            load = lambda each: self.assembly.emit(f"load i{cell.width}, ptr {self._pointer(each)}, align 1")  # noqa: E731
            return Array(cell, np.frompyfunc(load, 1, 1)(at.terms()), None, True)

        bits, poison = cells(offsets), cells(offsets + self._size).ne(0)
        if element.width < cell.width:
            poison = poison | (bits >> element.width).ne(0)
        value = bits.convert(integer(element.width, "u")).bitcast(element)
        return Array(element, value.data, poison, True, self.origins.is_computed(memory, element))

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


def is_static(buffer: Buffer) -> bool:
    return not any(type(size) is Size for size in buffer.shape)  # type: ignore[comparison-overlap]


def _extent(buffer: Any) -> tuple[Array, Array]:
    """The first and the last byte of the arena that it reaches, unless it is empty."""
    low = high = Array.of(I64, buffer.offset)
    for size, stride in zip(buffer.shape, buffer.strides):
        span = Array.of(I64, (size - 1) * stride)
        low, high = low + minimum(span, 0), high + maximum(span, 0)
    start, count = buffer.storage.origin, stored_bytes(buffer.element)
    return start + low * count, start + high * count + (count - 1)
