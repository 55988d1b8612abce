"""The elements of a tensor or a buffer that a vector is read from or written to."""

from typing import NamedTuple

from congrue.engine import semantics as sem
from congrue.engine.ir.attributes import DYNAMIC
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.segments import integers
from congrue.engine.passes.context import Context


class Window(NamedTuple):
    base: Value
    starts: tuple[Value | int, ...]
    vector: Value
    along: tuple[int | None, ...]  # for each axis of the vector, the base's; None where an element is repeated
    is_inside: bool  # whether each lane that is on lies in the base, unless the access is undefined
    mask: Value | None  # with its axes in the base's order
    padding: Value | None  # what a read gives in the other lanes: a scalar, or a vector

    def size(self, axis: int) -> int:
        return (self.vector.type.shape[self.along.index(axis)] or 0) if axis in self.along else 1

    def offsets(self, other: Window) -> list[int | None]:
        """By axis, how far behind the other it starts."""
        return [
            0 if own == start else own - start if isinstance(own, int) and isinstance(start, int) else None
            for own, start in zip(self.starts, other.starts)
        ]

    def misses(self, other: Window) -> bool:
        offsets = enumerate(self.offsets(other))
        return any(offset and not -self.size(axis) < offset < other.size(axis) for axis, offset in offsets)


def window_of(op: Op, context: Context) -> Window | None:
    """Of a transfer, a load or a store. None where its vector is scalable, or has other elements than the base."""
    head, operands = context.decoder.head(op), context.operands(op)
    is_read = op.name.endswith(("read", "load"))
    if head is None or (is_read and len(op.results) != 1):
        return None
    vector = op.results[0] if is_read else operands.pop(-1 if op.name == "vector.maskedstore" else 0)
    base, *others = operands
    rank, shape = len(base.type.shape), vector.type.shape
    if not vector.type.is_static or base.type.element is not vector.type.element or len(others) < rank:
        return None
    starts = [index if (number := context.number(index)) is None else number for index in others[:rank]]
    rest: list[Value | None] = [*others[rank:], None, None]
    if "permutation_map" in head.attrs:
        along = [index.dim for index in head.attrs["permutation_map"].results]
        promises = head.attrs["in_bounds"] or [False] * len(along)
        padding, mask = rest[:2] if is_read else (None, rest[0])
    else:
        along, promises, (mask, padding) = list(range(rank - len(shape), rank)), [True] * len(shape), rest[:2]
        # Back ends let such an access run on into the next row, which then is not apart from it.
        rows = zip(starts[::-1], shape[::-1], base.type.shape[::-1])
        if any(room and size and size + (at if isinstance(at, int) else 0) > room for at, size, room in rows):
            return None
    if len(along) != len(shape) or any(axis is not None and not 0 <= axis < rank for axis in along):
        return None

    def fits(axis: int, size: int | None) -> bool:
        start, room = starts[axis], base.type.shape[axis]
        return isinstance(start, int) and 0 <= start <= (room or 0) - (size or 0)

    is_inside = all(promise or axis is None or fits(axis, size) for promise, axis, size in zip(promises, along, shape))
    return Window(base, tuple(starts), vector, tuple(along), is_inside, mask, padding)


def has_distinct_elements(base: Value, context: Context) -> bool:
    """Strides may give two elements of a buffer one place, in which a write leaves only one of them."""
    while (view := context.producer(base, "memref.subview")) and {0, DYNAMIC}.isdisjoint(
        integers(view, "static_strides")
    ):
        base = context.resolve(view.operands[0])
    if base.type.kind == "tensor" or not base.type.encoding.startswith(("strided<", "affine_map<")):
        return True
    layout = sem.strided_layout(base.type)
    axes = [(stride, size) for stride, size in zip(layout[1], base.type.shape) if size != 1] if layout else []
    if not layout or any(stride is None for stride, _ in axes):
        return False
    reach: int | None = 0  # of the axes so far
    for stride, size in sorted(axes, key=lambda axis: abs(axis[0] or 0)):
        if reach is None or abs(stride or 0) <= reach:
            return False
        reach = None if size is None else reach + abs(stride or 0) * (size - 1)
    return True
