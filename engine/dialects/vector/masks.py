"""Making masks, and running an op under one."""

from collections.abc import Sequence

from congrue.engine import semantics as sem
from congrue.engine.dialects.vector.common import define_pinned, define_pure, masked, shape_of
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.types import I1, I64

_MASKABLE = {
    f"vector.{name}"
    for name in (
        "contract",
        "gather",
        "multi_reduction",
        "outerproduct",
        "reduction",
        "transfer_read",
        "transfer_write",
    )
}


def _corner(head: Head, sizes: Sequence[sem.Array]) -> sem.Array:
    """True below the size on every axis. A vector of rank 0 has one size too."""
    shape = shape_of(head.type)
    mask = sem.Array.of(I1, 1)
    for axis, size in enumerate(sizes):
        mask = mask & (sem.iota(I64, shape or (1,), axis) < size.convert(I64))
    return mask.reshape(shape)


def _mask(m: sem.Machine, head: Head, mask: sem.Array, passthru: sem.Array | None = None) -> list[sem.Datum]:
    (region,) = m.regions
    for op in region[0].ops[:-1]:
        if op.name not in _MASKABLE:
            raise sem.CannotRun(f"{op.name} has no meaning under a mask")
    with masked(m, mask):
        results = m.call(region)
    return results if passthru is None else [sem.where(mask, results[0], passthru)]


define_pure("create_mask", lambda m, head, *sizes: _corner(head, sizes))
define_pure(
    "constant_mask",
    lambda m, head: _corner(head, [sem.Array.of(I64, size) for size in head.attrs["mask_dim_sizes"]]),
    mask_dim_sizes=attributes.array(),
)
define_pinned("mask", 1, _mask)
