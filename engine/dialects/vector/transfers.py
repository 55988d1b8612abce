"""`vector.transfer_read` and `vector.transfer_write`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.dialects.vector import forwarding
from congrue.engine.dialects.vector.access import Base, as_indices, as_mask, both, read, write
from congrue.engine.dialects.vector.common import MASK, shape_of
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.affine import MAP
from congrue.engine.ir.types import I64, Type
from congrue.engine.ops import Effect, per_element


class _Transfer(NamedTuple):
    """Both broadcast to the vector's shape."""

    indices: list[sem.Array]
    mask: sem.Array  # also off past the end of an axis that is not promised to be in bounds


def _transfer(
    m: sem.Machine, head: Head, base: Base, type: Type, start: Sequence[sem.Array], given: sem.Array | None
) -> _Transfer:
    # For each axis of the vector, the base's axis that it runs along, or None if it repeats an element.
    along = [each.dim for each in head.attrs["permutation_map"].results]
    shape = shape_of(type)
    if base.element is not type.element or base.shape[len(start) :] != shape[len(along) :]:
        raise sem.CannotRun(f"a transfer of {type} that reinterprets its base's elements has no meaning")
    mask = as_mask(m, m.state.get(MASK, given))
    if mask is not sem.TRUE:
        # Its axes are in the base's order, without the repeated ones.
        used = sorted(axis for axis in along if axis is not None)
        mask = mask.reshape(mask.shape if used else ()).transpose([used.index(axis) for axis in along if axis in used])
        mask = mask[(*(slice(None) if axis in used else None for axis in along), *[None] * (len(shape) - len(along)))]
    indices, promises = as_indices(m, start), head.attrs["in_bounds"] or [False] * len(along)
    early = []
    for position, (axis, is_inside) in enumerate(zip(along, promises)):
        if axis is not None:
            first, size = indices[axis], base.shape[axis]
            index = indices[axis] = first + sem.iota(I64, shape, position)
            if not is_inside:
                mask = both(mask, (first < size) & (index < size))  # The first test fails where the sum overflows.
                early.append(index < 0)
    for is_early in early:
        # The lowerings test only for the end of an axis.
        m.unreliable(mask & is_early, "a transfer starts before its base")
    for is_early in early:
        mask = mask & ~is_early
    # An element of the base may be a vector itself, whose axes come last.
    indices += [sem.iota(I64, shape, position) for position in range(len(along), len(shape))]
    return _Transfer(indices, mask)


def _read(m: sem.Machine, head: Head, base: Base, *operands: sem.Array) -> sem.Array:
    rank, shape = head.attrs["permutation_map"].dims, shape_of(head.type)
    padding, *given = operands[rank:]
    indices, mask = _transfer(m, head, base, head.type, operands[:rank], given[0] if given else None)
    found = read(m, base, indices, mask)
    return (found if mask is sem.TRUE else sem.where(mask, found, padding)).broadcast_to(shape)


def _write(m: sem.Machine, head: Head, value: sem.Array, base: Base, *operands: sem.Array) -> sem.Array | None:
    rank = head.attrs["permutation_map"].dims
    given = operands[rank] if operands[rank:] else None
    return write(m, base, value, *_transfer(m, head, base, head.operand_types[0], operands[:rank], given))


_DESCRIPTION: dict[str, Any] = {
    "variadic": True,
    "attributes": {
        "permutation_map": MAP,
        "in_bounds": attributes.list_of(attributes.BOOLEAN).optional(),
        "operandSegmentSizes": attributes.array("i32").optional(),
    },
    "work": per_element(1),
    "sample": lambda *_: None,
    "folds": False,  # The folder would not see a `vector.mask` around it.
}

define_fixed(
    "vector.transfer_read",
    2,
    Effect.TRAPS,
    meaning=_read,
    canonicalize=[forwarding.reading],
    only_reads=True,
    **_DESCRIPTION,
)
define_fixed(
    "vector.transfer_write", 2, Effect.TRAPS, meaning=_write, canonicalize=[forwarding.writing], **_DESCRIPTION
)
