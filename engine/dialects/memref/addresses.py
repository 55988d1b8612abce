"""What the ops mean that ask where a buffer lies, or promise something about it."""

from itertools import combinations

from congrue.engine import semantics as sem
from congrue.engine.heads import Head
from congrue.engine.ir.types import I1, INDEX

_LOW_BITS = 20  # of an address that a narrow index keeps


def aligned_pointer(m: sem.Machine, head: Head, buffer: sem.Buffer) -> sem.Array:
    if not sem.is_callers(m, buffer):
        m.reveal_address()
    address = m.address_of(buffer.storage)
    if INDEX.width < address.element.width:
        address = (address >> _LOW_BITS) + (address & (1 << _LOW_BITS) - 1)
    return address.convert(INDEX)


def _overlap(a: sem.Buffer, b: sem.Buffer) -> sem.Array:
    """Whether any element of one shares a bit with an element of the other."""
    shift = 0 if a.storage is b.storage else dict(a.storage.overlaps)[b.storage]
    ours, theirs = (sem.stored_bits(each.element) for each in (a, b))
    taken = sem.put(sem.Array.full(I1, a.storage.contents.shape, 0), a.positions(), sem.Array.of(I1, 1))
    bits = b.positions()[..., None] * theirs + shift + sem.iota(b.positions().element, (theirs // 8,), 0) * 8
    return sem.take(taken, bits / ours) & (bits >= 0) & (bits < taken.size * ours)


def distinct_objects(m: sem.Machine, head: Head, *buffers: sem.Buffer) -> list[sem.Buffer]:
    for a, b in combinations(buffers, 2):
        m.undefined(a.storage.meets(b.storage) and _overlap(a, b), "buffers that were promised to be distinct overlap")
    return list(buffers)
