"""What a batch of runs does to memory, and what the outside sees of it.

An address is an `i64` whose upper bits number an allocation, so that a pointer is an integer like any other.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from congrue.engine.ir.nodes import Op
from congrue.engine.ir.types import I8, I64, Type
from congrue.engine.ops import lookup
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array, where
from congrue.engine.semantics.buffers import Buffer, Storage, stored_bits
from congrue.engine.semantics.derived import any_of, clamp, is_nan, is_outside, maximum, put, take, total
from congrue.engine.semantics.lanes import FALSE, TRUE, Halted, Lanes
from congrue.engine.semantics.outcomes import Access, Datum, Event, Outcome, Settings
from congrue.engine.semantics.races import ParallelLoop

ADDRESS_BITS = 40  # of an offset; an allocation starts in the middle of its range
OUT_OF_BOUNDS, FREED, CONSTANT = "out-of-bounds access", "use of a freed buffer", "a write to a constant"
NO_ALLOCATION = "an address that points to no allocation"

_OPS_PER_ACCESS = 2  # on small numbers, which take as long
_COPIED_PER_OP = 25_000  # elements
_MOST_TOUCHED = 32  # places that are noted for one buffer
MALLOC_ALIGNMENT = 16  # bytes; no more, so that code which aligns a pointer has something to do
_ZERO = Array.of(I64, 0)


class MemoryAccess(Lanes):
    def __init__(self, settings: Settings, outcome: Outcome, script: Sequence[Array] = ()) -> None:
        super().__init__(settings, outcome, script)
        self.addressed: list[Storage] = []  # the allocations that have an address, in its order
        self._extents = [(0, 0)]  # the first and last address of the null pointer, and of each of those
        self._extent_tables = [Array.of(I64, [0])] * 2
        self._loops: Sequence[ParallelLoop] = ()  # the parallel ones around the op being run
        self._is_atomic = False
        self._descriptions: dict[Op, str] = {}

    @contextmanager
    def in_parallel(self) -> Iterator[ParallelLoop]:
        """Inside, a data race between the iterations of this loop is undefined behaviour."""
        loop = ParallelLoop(self)
        with self._watched_by((*self._loops, loop)):
            yield loop

    @contextmanager
    def _watched_by(self, loops: Sequence[ParallelLoop]) -> Iterator[None]:
        before, self._loops = self._loops, loops
        try:
            yield
        finally:
            self._loops = before

    @contextmanager
    def atomically(self) -> Iterator[None]:
        """Accesses inside do not race with other such accesses."""
        before, self._is_atomic = self._is_atomic, True
        try:
            yield
        finally:
            self._is_atomic = before

    def _note_access(self, buffer: Buffer, places: Array, writes: bool) -> None:
        self.outcome.overhead += _OPS_PER_ACCESS
        if self.outcome.accesses is not None:
            self.outcome.accesses.append(Access(buffer.storage, where(self.active, places, -1), writes))
        for loop in self._loops:
            loop.access(buffer.storage, places, self.active, writes, self._is_atomic)

    def allocate(self, contents: Array) -> Buffer:
        return Buffer.holding(contents, self.lanes)

    def free(self, buffer: Buffer) -> None:
        storage = buffer.storage
        self._check_alive(storage)
        self.undefined(not storage.may_be_freed, "freeing what was not allocated on the heap")
        if self._loops:
            self._note_access(buffer, Array.of(I64, np.arange(storage.contents.size)), writes=True)
        storage.free(self.active)

    def _check_alive(self, storage: Storage, mask: Array = TRUE) -> None:
        if storage.freed is not None:
            self.undefined(self.widen(storage.freed) & mask, FREED)

    def _locate(self, buffer: Buffer, indices: Sequence[Array] | None, mask: Array) -> Array:
        """The places in the buffer's storage, which may lie outside it."""
        if indices is None:
            return buffer.positions()
        if any(each.type.element.kind == "memref" for each in self.op.operands):
            raise CannotRun("a buffer of buffers has no meaning")
        indices = buffer.completed(indices)
        used = indices if mask is TRUE else [where(mask, each, 0) for each in indices]
        used = [self.defined(each, "an index").convert(I64) for each in used]
        outside = is_outside(buffer.shape, used)
        self.undefined(outside if mask is TRUE else outside & mask, OUT_OF_BOUNDS)
        first = (_ZERO if mask is TRUE else Array.full(I64, mask.shape, 0)) + buffer.offset
        return sum((each * step for each, step in zip(used, buffer.strides)), first)

    def _places(self, buffer: Buffer, indices: Sequence[Array] | None, mask: Array) -> Array:
        """Checked places, with -1 where the mask is off."""
        places, storage = self._locate(buffer, indices, mask), buffer.storage
        self._check_alive(storage, mask)
        outside = FALSE if indices is None and buffer.is_whole else (places < 0) | (places >= storage.contents.size)
        self.undefined(outside if mask is TRUE else outside & mask, OUT_OF_BOUNDS)
        if (touched := storage.touched) is not None and places.size and len(touched) < _MOST_TOUCHED:
            touched.update(each for each in places.data.flat[[0, -1]].tolist() if 0 <= each < storage.contents.size)
        return places if mask is TRUE else where(mask, places, -1)

    def _by_storage(self, buffer: Buffer, x: Array) -> Array:
        """With the threads that share the storage as an axis of the shape."""
        owners = buffer.storage.lanes
        return x.in_lanes(self.lanes).move(lambda data: data.reshape(owners, self.lanes // owners, *x.shape))

    def load(self, buffer: Buffer, indices: Sequence[Array] | None = None, mask: Array = TRUE) -> Array:
        """The elements at the indices, which broadcast; without them, all the contents.

        Where the mask, which holds no poison, is off, nothing is read and the result is anything.
        """
        places, contents = self._places(buffer, indices, mask), buffer.storage.contents
        self._note_access(buffer, places, writes=False)
        if contents.lanes in (1, self.lanes):
            return contents.reshape(buffer.shape) if indices is None and buffer.is_whole else take(contents, places)
        found = take(contents, self._by_storage(buffer, places))
        return found.move(lambda data: data.reshape(self.lanes, *places.shape))

    def store(self, buffer: Buffer, value: Array, indices: Sequence[Array] | None = None, mask: Array = TRUE) -> None:
        places, stored, storage = self._places(buffer, indices, mask), value, buffer.storage
        if storage.is_constant:
            self.undefined(mask, CONSTANT)
        self._note_access(buffer, places, writes=True)
        places = places if self.active is TRUE else where(self.active, places, -1)
        if storage.lanes != self.lanes:
            places, value = (self._by_storage(buffer, each) for each in (places, value.broadcast_to(places.shape)))
        is_whole = indices is None and mask is TRUE and buffer.is_whole
        if is_whole and storage.lanes == self.lanes and value.element is buffer.element:
            flat = value.broadcast_to(buffer.shape).flatten()
            storage.contents = flat if self.active is TRUE else where(self.active, flat, storage.contents)
        else:
            storage.contents = put(storage.contents, places, value)
        self.outcome.overhead += (1 + len(storage.overlaps)) * storage.contents.data.size / _COPIED_PER_OP
        if storage.overlaps:
            storage.mirror(places, value)
            is_retyped = any(each.contents.element is not value.element for each, _ in storage.overlaps)
            if is_retyped and (value.element.kind == "complex" or (value.computed and value.element.is_float)):
                self.note_freedom("nan bits", is_nan(stored))

    def copy(self, source: Buffer, target: Buffer) -> None:
        """Between buffers of one shape. All is read before anything is written."""
        self.store(target, self.load(source))

    def snapshot(self, value: Datum) -> Datum:
        """A buffer as its contents, poison once freed; anything else as it is."""
        if not isinstance(value, Buffer):
            return value
        contents, places = value.storage.contents, value.positions()
        contents = contents.reshape(value.shape) if value.is_whole else take(contents, places)
        contents = contents if value.storage.freed is None else contents.poison_where(value.storage.freed)
        if self.outcome.accesses is not None:
            self.outcome.accesses.append(Access(value.storage, places, False, contents))
        return contents

    # Addresses.

    def allocate_bytes(self, count: int, alignment: int = MALLOC_ALIGNMENT) -> Buffer:
        """Memory without a type, whose address is aligned as asked and no better. The first access gives it one."""
        made = self.allocate(Array.poisoned(I8, (count,)))
        made.storage.is_blank, made.storage.misalignment = True, alignment
        return made

    def address_of(self, storage: Storage) -> Array:
        """Where its first element lies."""
        root = storage.root
        if root.address is None:
            self.addressed.append(root)
            root.address = (2 * len(self.addressed) + 1 << ADDRESS_BITS - 1) + root.misalignment
        return Array.of(I64, root.address + storage.start)

    def pointee(self, address: Array, mask: Array = TRUE) -> tuple[Storage, Array]:
        """The allocation that the addresses point into, and how many bytes they lie past its start."""
        address = self.defined(address if mask is TRUE else where(mask, address, 0), "an address")
        numbers = address >> ADDRESS_BITS
        number = total(numbers.flatten(), maximum)
        self.undefined(numbers.ne(number) & mask, OUT_OF_BOUNDS)
        self.undefined((number < 1) | (number > len(self.addressed)), NO_ALLOCATION)
        if not self.addressed or self.live().never():
            raise Halted
        storage = self.addressed[self.concrete(clamp(number, 1, len(self.addressed)), "an allocation") - 1]
        return storage, address - storage.address

    def by_allocation(self, addresses: Array, mask: Array) -> Iterator[Array]:
        """The mask, in parts whose addresses each point into one allocation. Compiled code needs no such parts."""
        while addresses.rank and not self.is_compiling:
            numbers = where(mask, addresses.frozen().unsigned() >> ADDRESS_BITS, 0)
            rest = mask & numbers.ne(total(numbers.flatten(), maximum))
            if not self.possible(any_of(rest)):
                break
            yield mask & ~rest
            mask = rest
        yield mask

    def free_at(self, address: Array) -> None:
        storage, offset = self.pointee(address)
        self.undefined(offset.ne(0), "freeing what is not the start of an allocation")
        self.free(Buffer(storage, (), ()))

    def leaves_allocation(self, start: Array, end: Array) -> Array:
        """Whether either address lies outside the allocation that the first points into. Its end counts as inside."""
        if len(self._extents) <= len(self.addressed):
            for root in self.addressed[len(self._extents) - 1 :]:
                first = root.address or 0
                self._extents.append((first, first + root.contents.size * stored_bits(root.contents.element) // 8))
            self._extent_tables[:] = (Array.of(I64, each) for each in np.array(self._extents).T)
        low, high = (take(each, start >> ADDRESS_BITS) for each in self._extent_tables)
        return (start < low) | (start > high) | (end < low) | (end > high)

    def read(self, addresses: Array, element: Type, mask: Array = TRUE) -> Array:
        """The scalar at each address. The mask is as for `load`."""
        found = self._elements_at(addresses, element, mask)
        return self.load(*found, mask) if found else Array.poisoned(element, addresses.shape)

    def write(self, addresses: Array, value: Array, mask: Array = TRUE) -> None:
        if found := self._elements_at(addresses, value.element, mask):
            self.store(found[0], value, found[1], mask)

    def _elements_at(self, addresses: Array, element: Type, mask: Array) -> tuple[Buffer, list[Array]] | None:
        if not addresses.size or (mask is not TRUE and not self.decide(any_of(mask))):
            return None
        storage, offsets = self.pointee(addresses, mask)
        size = stored_bits(element) // 8
        phases = where(mask, offsets & size - 1, 0)
        phase = self.concrete(total(phases.flatten(), maximum), "the alignment of an address")
        if self.possible(any_of(phases.ne(phase) & mask)):
            raise CannotRun("one access has addresses of several alignments")
        typed = storage.retyped(element, phase)
        return Buffer(typed, typed.contents.shape, (1,)), [(offsets - phase) / size]

    # The outside.

    @property
    def description(self) -> str:
        """That of the op being run."""
        if self.op not in self._descriptions:
            self._descriptions[self.op] = describe(self.op)
        return self._descriptions[self.op]

    def event(self, operands: Sequence[Datum] = (), text: str = "", signature: str = "") -> None:
        """Something that the outside sees, such as a print; by default it is named after the current op."""
        if self.decide_active():
            active = None if self.active.symbolic or (~self.active).never() else self.active
            shared = self.devices > 1 or self.lanes != len(self.outcome.lanes)
            seen = [self.snapshot(each) for each in operands]
            event = Event(signature or self.description, seen, text, self.op, active if shared else None)
            self.outcome.events.append(event)

    def fail(self, message: str) -> None:
        """Report an expectation that does not hold, and go on."""
        self.outcome.failures.append((message, self.op))


def describe(op: Op) -> str:
    """An op's name, attributes and result types. A printer may drop an attribute that has its default."""
    known = entry.attributes if (entry := lookup(op.name)) else {}
    given = [
        (name, text) for name, text in op.properties + op.attributes if name not in known or known[name].default != text
    ]
    attributes = ", ".join(f"{name} = {text}" for name, text in sorted(given))
    return f"{op.name} {{{attributes}}} -> ({', '.join(result.type.text for result in op.results)})"
