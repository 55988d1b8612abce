"""What the ops mean that read, change and write one element in one step. Each gives the value that it found."""

from collections.abc import Callable, Sequence

from congrue.engine import semantics as sem
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import numbered
from congrue.engine.ir.types import I1

# The cases of `arith::AtomicRMWKind` in order, each by the name of its op.
KIND = numbered(
    "addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxsi", "maxui", "minimumf", "minnumf", "minsi", "minui",
    "mulf", "muli", "ori", "xori",
)  # fmt: skip


def _update(
    m: sem.Machine, buffer: sem.Buffer, indices: Sequence[sem.Array], change: Callable[[sem.Array], sem.Array]
) -> sem.Array:
    def once() -> sem.Array:
        with m.atomically():
            old = m.load(buffer, indices)
            m.store(buffer, change(old), indices)
        return old

    threads = m.lanes // buffer.storage.lanes if m.lanes > 1 else 1
    if threads == 1:
        return once()
    # Threads run in lockstep, so those that share the buffer take turns here.
    found = sem.Array.poisoned(buffer.element)
    for thread in range(threads):
        is_turn = sem.Array.per_lane(I1, [lane % threads == thread for lane in range(m.lanes)])
        with m.only(is_turn):
            found = sem.where(is_turn, once(), found)
    return found


def read_modify_write(
    m: sem.Machine, head: Head, value: sem.Array, buffer: sem.Buffer, *indices: sem.Array
) -> sem.Array:
    kind = head.attrs["kind"]
    return _update(
        m, buffer, indices, lambda old: value if kind == "assign" else m.compute(f"arith.{kind}", old, value)
    )


def by_region(m: sem.Machine, head: Head, buffer: sem.Buffer, *indices: sem.Array) -> sem.Array:
    (region,) = m.regions
    return _update(m, buffer, indices, lambda old: m.call(region, [old])[0])
