"""Ops that move the elements or the bits of vectors, and those that tell their positions and their length."""

from congrue.engine import semantics as sem
from congrue.engine.dialects.vector.common import define_pinned, define_pure, require_alike, shape_of
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.types import integer


def _shuffle(m: sem.Machine, head: Head, first: sem.Array, second: sem.Array) -> sem.Array:
    parts = [each if each.rank else each[None] for each in (first, second)]
    # The index -1 picks the last row, which is poison.
    rows = sem.concatenate([*parts, sem.Array.poisoned(first.element, (1, *first.shape[1:]))])
    picked = rows[list(head.attrs["mask"])]
    return picked if -1 in head.attrs["mask"] or any(each.poison is not None for each in parts) else picked.frozen()


def _bitcast(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    require_alike(m, *((*each.shape[:-1], (each.size or 0) * each.width) for each in (*head.operand_types, head.type)))
    if x.element is head.type.element:
        return x
    bits = m.bits(x, integer(x.element.width, "u"))
    return sem.regroup_bits(bits, head.type.width).bitcast(head.type.element)


def _scalable_window(m: sem.Machine, head: Head, size: int, whole: sem.Array) -> tuple[slice, ...]:
    m.undefined(not 0 <= head.attrs["pos"] <= whole.size - size, "the part does not fit the scalable vector")
    return (slice(head.attrs["pos"], head.attrs["pos"] + size),)


def _vscale(m: sem.Machine, head: Head) -> None:
    raise sem.CannotRun("vscale has not been given a value")


define_pure("shuffle", _shuffle, mask=attributes.array())
define_pure("bitcast", _bitcast)
define_pure("interleave", lambda m, head, a, b: sem.stack([a, b], -1).reshape(shape_of(head.type)))
define_pure("deinterleave", lambda m, head, x: [x[..., 0::2], x[..., 1::2]])
define_pure("to_elements", lambda m, head, x: list(map(x.flatten().__getitem__, range(x.size))))
define_pure("step", lambda m, head: sem.iota(head.type.element, shape_of(head.type), 0))
define_pure("vscale", _vscale)
define_pinned(
    "scalable.extract",
    1,
    lambda m, head, whole: whole[_scalable_window(m, head, shape_of(head.type)[0], whole)],
    pos=attributes.integer(),
)
define_pinned(
    "scalable.insert",
    2,
    lambda m, head, part, whole: sem.updated(whole, _scalable_window(m, head, part.size, whole), part),
    pos=attributes.integer(),
)
