"""Reading and writing many elements at once, alike in a buffer and in a tensor."""

from collections.abc import Sequence

from congrue.engine import semantics as sem
from congrue.engine.ir.types import I64

type Base = sem.Array | sem.Buffer


def as_indices(m: sem.Machine, operands: Sequence[sem.Array]) -> list[sem.Array]:
    return [m.defined(each, "an index").convert(I64) for each in operands]


def as_mask(m: sem.Machine, mask: sem.Array | None) -> sem.Array:
    """Back ends may branch on the mask of an access, so it must hold no poison."""
    return sem.TRUE if mask is None else m.defined(mask, "the mask of an access")


def both(mask: sem.Array, other: sem.Array) -> sem.Array:
    return other if mask is sem.TRUE else mask & other


def _positions(m: sem.Machine, tensor: sem.Array, indices: Sequence[sem.Array], mask: sem.Array) -> sem.Array:
    flat, outside = sem.position(tensor.shape, indices)
    m.undefined(outside & mask, sem.OUT_OF_BOUNDS)
    return flat if mask is sem.TRUE else sem.where(mask, flat, -1)


def read(m: sem.Machine, base: Base, indices: Sequence[sem.Array], mask: sem.Array) -> sem.Array:
    """As the machine's `load`: the indices broadcast, and where the mask is off the result is anything."""
    if isinstance(base, sem.Array):
        return sem.take(base, _positions(m, base, indices, mask))
    return m.load(base, indices, mask)


def write(
    m: sem.Machine, base: Base, value: sem.Array, indices: Sequence[sem.Array], mask: sem.Array
) -> sem.Array | None:
    """A tensor stays as it is, and its changed copy is returned."""
    if isinstance(base, sem.Array):
        return sem.put(base, _positions(m, base, indices, mask).broadcast_to(value.shape), value)
    m.store(base, value, indices, mask)
    return None


def packed_places(mask: sem.Array) -> sem.Array:
    """For each lane, how many before it along the last axis are on."""
    order = sem.iota(I64, mask.shape[-1:], 0)
    return sem.total((mask[..., None, :] & (order < order[:, None])).convert(I64))


def block(base: Base, start: Sequence[sem.Array], shape: Sequence[int]) -> list[sem.Array]:
    """The indices of a vector that lies along the last axes. Those of an element that is a vector start at 0."""
    indices = [*start, *[sem.Array.of(I64, 0)] * (len(base.shape) - len(start))]
    if any(size != 1 for size in shape[: max(len(shape) - len(indices), 0)]):
        raise sem.CannotRun("the vector has more axes than the memory that it lies in")
    for back in range(1, min(len(shape), len(indices)) + 1):
        indices[-back] = indices[-back] + sem.iota(I64, shape, len(shape) - back)
    return indices
