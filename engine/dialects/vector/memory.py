"""Loads and stores of vectors: plain, masked, packed, and by a vector of indices."""

from collections.abc import Sequence
from typing import Any

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.dialects.memref.views import type_cast
from congrue.engine.dialects.vector import forwarding
from congrue.engine.dialects.vector.access import Base, as_indices, as_mask, block, both, packed_places, read, write
from congrue.engine.dialects.vector.common import MASK, define_pinned, require_alike, shape_of
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.types import I64
from congrue.engine.ops import Effect
from congrue.engine.ops.interfaces import Write

_HINTS = {"nontemporal": attributes.BOOLEAN.optional(False), "alignment": attributes.integer().optional()}


def load(m: sem.Machine, head: Head, buffer: sem.Buffer, *start: sem.Array) -> sem.Array:
    """The op may reach out of bounds, where it reads no particular value, but not every back end supports that."""
    shape = shape_of(head.type)
    indices = block(buffer, as_indices(m, start), shape)
    outside = sem.is_outside(buffer.shape, indices)
    m.unreliable(outside, sem.OUT_OF_BOUNDS)
    return m.load(buffer, indices, ~outside).poison_where(outside).broadcast_to(shape)


def store(m: sem.Machine, head: Head, value: sem.Array, buffer: sem.Buffer, *start: sem.Array) -> None:
    indices = block(buffer, as_indices(m, start), value.shape)
    m.store(buffer, value if indices else value.reshape(()), indices)


def _masked(m: sem.Machine, head: Head, buffer: sem.Buffer, *operands: sem.Array) -> sem.Array | None:
    """The last operand is what a store writes, or what a load gives where the mask is off."""
    *given, mask, value = operands
    require_alike(m, mask.shape, value.shape)
    start, mask = as_indices(m, given), as_mask(m, mask)
    indices = block(buffer, start, value.shape)
    if head.op.name.endswith(("expandload", "compressstore")) and indices:
        # The elements that are on lie next to each other in memory.
        indices[-1] = start[-1] + packed_places(mask)
    if head.types:
        return sem.where(mask, m.load(buffer, indices, mask), value)
    return write(m, buffer, value, indices, mask)


def _scattered(
    m: sem.Machine, base: Base, start: Sequence[sem.Array], steps: sem.Array, mask: sem.Array
) -> list[sem.Array]:
    """The indices that lie so many steps along the last axis.

    By the definition they must stay within that axis. MLIR's vectoriser runs on into the next rows, as addresses do.
    """
    steps = m.defined(sem.where(mask, steps, 0), "an index")
    indices = as_indices(m, start)
    if not indices:
        m.undefined(steps.ne(0), sem.OUT_OF_BOUNDS)
        return []
    indices[-1] = indices[-1] + steps.signed().convert(I64)
    m.unreliable(sem.is_outside(base.shape, indices) & mask, sem.OUT_OF_BOUNDS)
    for axis in reversed(range(1, len(indices))):
        size = sem.maximum(sem.Array.of(I64, 0) + base.shape[axis], 1)
        within = (indices[axis] % size + size) % size
        indices[axis - 1], indices[axis] = indices[axis - 1] + (indices[axis] - within) / size, within
    return indices


def _gather(m: sem.Machine, head: Head, base: Base, *operands: sem.Array) -> sem.Array:
    *start, steps, own, passthru = operands
    require_alike(m, steps.shape, own.shape, passthru.shape)
    outer = as_mask(m, m.state.get(MASK))
    mask = both(outer, as_mask(m, own))
    found = sem.where(mask, read(m, base, _scattered(m, base, start, steps, mask), mask), passthru)
    return found if outer is sem.TRUE else found.poison_where(~outer)


def _scatter(m: sem.Machine, head: Head, base: Base, *operands: sem.Array) -> sem.Array | None:
    *start, steps, mask, value = operands
    require_alike(m, steps.shape, mask.shape, value.shape)
    mask = as_mask(m, mask)
    indices = _scattered(m, base, start, steps, mask)
    places, is_on, order = steps.frozen().flatten(), mask.flatten(), sem.iota(I64, (mask.size,), 0)
    # Back ends write in order, so the last one wins.
    meet = places[:, None].eq(places) & is_on[:, None] & is_on & (order[:, None] < order)
    m.unreliable(meet, "a scatter has two equal indices")
    return write(m, base, value, indices, mask)


define_pinned("type_cast", 1, type_cast)
_LOADING: dict[str, Any] = {"variadic": True, "canonicalize": [forwarding.reading]}
_STORING: dict[str, Any] = {"variadic": True, "canonicalize": [forwarding.writing]}
define_fixed("vector.load", 1, Effect.READS, meaning=load, attributes=_HINTS, **_LOADING)
define_fixed("vector.maskedload", 3, Effect.READS, meaning=_masked, attributes=_HINTS, **_LOADING)
define_fixed("vector.store", 2, Effect.WRITES, meaning=store, attributes=_HINTS, interface=Write(1), **_STORING)
define_fixed("vector.maskedstore", 3, Effect.WRITES, meaning=_masked, attributes=_HINTS, interface=Write(0), **_STORING)
for _name in ("expandload", "compressstore"):
    define_pinned(_name, 3, _masked)
define_pinned("gather", 4, _gather)
define_pinned("scatter", 4, _scatter)
