"""The code for accesses through addresses, and for what a loop allocates with `malloc` or `alloca`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from congrue.engine.compilation import arena
from congrue.engine.compilation.arena import stored_bytes
from congrue.engine.compilation.assembly import Assembly
from congrue.engine.compilation.emitting import FOR_THE_INTERPRETER
from congrue.engine.compilation.memory import SCRATCH_BITS, Tracer
from congrue.engine.compilation.variables import Origins, Variable
from congrue.engine.ir.types import I64, Type
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array, stack, where
from congrue.engine.semantics.derived import any_of
from congrue.engine.semantics.interpreter import Machine
from congrue.engine.semantics.lanes import TRUE
from congrue.engine.semantics.memory_access import ADDRESS_BITS, CONSTANT, NO_ALLOCATION, OUT_OF_BOUNDS

ADDRESSED = "addressed"  # the memory that pointers reach

_TURNS = 1 << ADDRESS_BITS - SCRATCH_BITS - 2


class PointerTracer(Tracer):
    def __init__(self, host: Machine, assembly: Assembly, origins: Origins, buffers: int) -> None:
        """`buffers` rows of the table come before those of addresses."""
        super().__init__(host, assembly, origins)
        self._buffers = buffers
        self.allocations: list[Any] = []  # the loop's own that have an address

    def _own_row(self, site: int) -> str:
        return (self._given_addresses + (self._buffers + site)).terms()[0]

    def _is_own(self, address: Array) -> Array:
        number = address >> ADDRESS_BITS
        return (number > self._given_addresses) & (number <= self._addresses)

    def keep_inside(self, x: Array, condition: Array = TRUE) -> None:
        """The interpreter would not know the address of what the loop has allocated."""
        if x.element is I64:
            self.possible(self._is_own(x.frozen()) & condition)

    def _require_freed(self, site: int) -> None:
        if self.allocations[site].may_be_freed:
            self.possible(self._column(self._own_row(site), arena.SIZE).ne(arena.ABSENT))

    def address_of(self, storage: Any) -> Array:
        """An op has room for one allocation at a time. Each has another address, so that a stale one is noticed."""
        if not storage.is_blank or self._loops or self.active is not TRUE:
            raise CannotRun("this allocation has no address in a compiled loop")
        site, turns = len(self.allocations), Variable(Array.of(I64, 0))
        self.allocations.append(storage)
        self._require_freed(site)
        turns.set(turn := turns.get().frozen() % _TURNS + 1)
        middle = 2 * (self._given_addresses + site) + 3 << ADDRESS_BITS - 1
        address, size = middle + (turn << SCRATCH_BITS) + storage.misalignment, Array.of(I64, storage.contents.size)
        for column, value in ((arena.START, storage.origin), (arena.SIZE, size), (arena.ADDRESS, address)):
            self._set_column(self._own_row(site), column, value)
        storage.on_free = lambda condition: self._forget(self._own_row(site), condition)
        return address

    def _forget(self, row: str, condition: Array) -> None:
        self._set_column(row, arena.SIZE, where(condition, arena.ABSENT, self._column(row, arena.SIZE)))

    def free_at(self, address: Array) -> None:
        sites = [site for site, each in enumerate(self.allocations) if each.may_be_freed]
        if self._loops or self.lanes > 1 or not sites:
            raise CannotRun("a compiled loop frees only what it allocates")
        row, is_known = self._row(address, TRUE)
        starts = stack([self._column(self._own_row(site), arena.ADDRESS) for site in sites])
        self.possible(~(is_known & any_of(starts.eq(address))))
        self._forget(row, self.active)

    def finish(self) -> None:
        for site in range(len(self.allocations)):
            self._require_freed(site)
        super().finish()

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
            is_outside = (start - first).unsigned() > size
            self.keep_inside(start, (is_outside & ~start.is_poison()).frozen())  # It may be stale.
            return is_outside | ((end - first).unsigned() > size)

        return self._each(leaves, start, end)

    def _resolved(self, addresses: Array, element: Type, mask: Array, written: Array | None = None) -> Array:
        def offset_of(address: Array, on: Array) -> Array:
            row, is_known = self._row(address, on)
            self.undefined(~is_known & on, NO_ALLOCATION)
            start, size, first = (self._column(row, each) for each in (arena.START, arena.SIZE, arena.ADDRESS))
            offset = address - first
            is_outside = ((offset < 0) | (offset > size - stored_bytes(element))) & on
            self.keep_inside(address, is_outside)  # It may be stale.
            self.undefined(is_outside, OUT_OF_BOUNDS)
            if written is not None:
                self.undefined(self._column(row, arena.IS_CONSTANT).ne(0) & on, CONSTANT)
                # The interpreter keeps another view of the allocation for each such alignment.
                self.possible((offset & stored_bytes(element) - 1).ne(0) & on)
                self._note_written(row, written, on)
            return start + offset

        addresses = self.defined(addresses if mask is TRUE else where(mask, addresses, 0), "an address")
        return self._each(offset_of, addresses, mask)

    def read(self, addresses: Array, element: Type, mask: Array = TRUE) -> Array:
        return self._load(self._resolved(addresses, element, mask), element, mask, ADDRESSED)

    def write(self, addresses: Array, value: Array, mask: Array = TRUE) -> None:
        self.origins.note(ADDRESSED, value.computed)
        if value.element is I64:
            self.keep_inside(value, ~self._is_own(addresses.frozen()) & mask)
        self._store(self._resolved(addresses, value.element, mask, value), value, mask)
