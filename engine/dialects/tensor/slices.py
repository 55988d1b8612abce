"""The `tensor` ops that read or write a strided window."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine import semantics as sem
from congrue.engine.dialects.tensor.entries import (
    blurred,
    copies_source,
    define,
    dynamic_operands,
    priced_bytes,
    require_indices,
    require_ranked,
    require_sizes,
    sample_ranked,
)
from congrue.engine.dialects.tensor.loop_casts import absorb_source_cast
from congrue.engine.dialects.tensor.mixed import MIXED, WINDOW, kept_dimensions, merge, segments
from congrue.engine.dialects.tensor.run_time_sizes import read_sizes
from congrue.engine.heads import Head
from congrue.engine.ir import attributes, types
from congrue.engine.ir.forms import need_window
from congrue.engine.ir.types import I64, Shape, Type
from congrue.engine.ops import Attrs, Effect, Sample, Work, require
from congrue.engine.ops.axes import AxisMap, Relabelling, reducing
from congrue.engine.ops.interfaces import Write

if TYPE_CHECKING:
    from random import Random


_SEGMENTS = {"operandSegmentSizes": attributes.array("i32")}
_WINDOW = {**dict.fromkeys(WINDOW, MIXED), **_SEGMENTS}
_EXTRACTING = {"variadic": True, "attributes": _WINDOW, "derived": {"operandSegmentSizes": segments(1, WINDOW)}}
_INSERTING = {"variadic": True, "attributes": _WINDOW, "derived": {"operandSegmentSizes": segments(2, WINDOW)}}


def _views_source(head: Head) -> Work:
    """Less than a FLOP, so that a tile of a tile stays one unless an op is saved: it can be updated in place."""
    return Work(flops=priced_bytes(head.operand_types[0]).bit_length() / 64)


def _window_type(attrs: Attrs, whole: Type, part: Type | None, indices: Sequence[Type]) -> Type:
    lists = [attrs[name] for name in WINDOW]
    require(all(len(entries) == whole.rank for entries in lists), "expected one entry per dimension")
    require_indices(indices, sum(entries.count(None) for entries in lists))
    require_sizes(lists[0] + lists[1])
    for extent, offset, size, stride in zip(whole.shape, *lists):
        if extent is not None and offset is not None:
            last = offset if size is None or stride is None else offset + (size - 1) * stride
            require(offset < extent and (size == 0 or 0 <= last < extent), "the slice is out of bounds")
    part = require_ranked(part or whole.with_shape(lists[1]))
    require(part.element is whole.element, "the elements differ in type")
    require(kept_dimensions(lists[1], part.shape) is not None, "the sizes do not give this type")
    return part


def _sample_window(random: Random, offsets: Sequence[int], sizes: Shape, strides: Sequence[int]) -> dict[str, Any]:
    return dict(zip(WINDOW, (blurred(random, offsets), tuple(sizes), blurred(random, strides))))


def _window_axes(head: Head, position: int, part: Type) -> tuple[list[int], tuple[int, ...], Callable[..., Attrs]]:
    """The dimensions of the operand at `position` that are cut, those that the part has, and the new attributes."""
    offsets, sizes, strides = (head.attrs[name] for name in WINDOW)
    kept = kept_dimensions(sizes, part.shape) or ()
    windows = enumerate(zip(head.operand_types[position].shape, offsets, sizes, strides))
    cut = [at for at, (extent, *window) in windows if at not in kept or extent is None or window != [0, extent, 1]]

    def changed(new: Relabelling) -> Attrs:
        if None in offsets + sizes + strides:  # The operands that give these entries stay in their order.
            new.require_order()
        lists = new.per_axis(offsets, 0, position), new.sizes(sizes, position), new.per_axis(strides, 1, position)
        return dict(zip(WINDOW, lists))

    return cut, kept, changed


def _index(m: sem.Machine, entry: int | sem.Array) -> sem.Array:
    return sem.Array.of(I64, entry) if isinstance(entry, int) else m.defined(entry, "an index").convert(I64)


def checked_window(m: sem.Machine, head: Head, shape: Sequence[int], operands: Sequence[sem.Array]) -> list[list[Any]]:
    """The offsets, sizes and strides of a slice, which must lie in the whole. An empty range may start anywhere."""
    window = merge([head.attrs[name] for name in WINDOW], operands)
    for extent, *entries in zip(shape, *window):
        start, size, step = (_index(m, each) for each in entries)
        last = start + (size - 1) * step
        wraps = (size > 1) & ((step > extent) | (step < -extent) | ((size > extent) & step.ne(0)))
        outside = (start < 0) | (start >= extent) | (last < 0) | (last >= extent)
        m.undefined(wraps | ((size > 0) & outside), "the slice is out of bounds")
        if "insert" in head.op.name:
            m.undefined((size > 1) & step.eq(0), "a slice is written with a stride of 0")
    return window


def _window(m: sem.Machine, head: Head, shape: Sequence[int], operands: Sequence[sem.Array]) -> sem.Array:
    """The row-major position in the whole of each element of a slice."""
    offsets, entries, strides = checked_window(m, head, shape, operands)
    positions = sem.Array.of(I64, 0)
    for extent, offset, size, stride in zip(shape, offsets, read_sizes(m, entries), strides):
        along = _index(m, offset) + _index(m, stride) * sem.iota(I64, (size,), 0)
        positions = positions[..., None] * extent + along
    return positions


def _reduced(head: Head, sizes: Sequence[int], part: Type) -> tuple[int, ...]:
    return tuple(sizes[axis] for axis in kept_dimensions(head.attrs["static_sizes"], part.shape) or ())


def _extract_slice_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    return _window_type(attrs, require_ranked(operands[0]), wanted, operands[1:])


def _sample_extract_slice(random: Random, wanted: Type | None) -> Sample:
    result = sample_ranked(random, wanted)
    sizes = list(result.shape)
    if len(sizes) < 3 and random.random() < 0.25:
        sizes.insert(random.randint(0, len(sizes)), 1)
    spare = random.choice(((0,), (0, 0, 1), (0, 1, 2)))
    offsets = [random.choice(spare) for _ in sizes]
    strides = [random.choice((1, 1, 1, 2)) if len(spare) > 1 else 1 for _ in sizes]
    spans = zip(offsets, sampling.sharpen(random, sizes), strides)
    shape = [offset + max(size - 1, 0) * stride + 1 + random.choice(spare) for offset, size, stride in spans]
    attrs = _sample_window(random, offsets, tuple(sizes), strides)
    return Sample(attrs, [result.with_shape(sampling.blur(random, shape)), *dynamic_operands(*attrs.values())], result)


def _extract_slice_axes(head: Head) -> AxisMap:
    cut, kept, changed = _window_axes(head, 0, head.type)
    rank = len(head.operand_types[0].shape)
    labels = reducing(rank, [axis for axis in range(rank) if axis not in kept])
    return AxisMap((labels,), len(kept), [labels[axis] for axis in cut if axis in kept], attributes=changed)


def _extract_slice(m: sem.Machine, head: Head, x: sem.Array, *operands: sem.Array) -> sem.Array:
    positions = _window(m, head, x.shape, operands)
    return sem.take(x, positions).reshape(_reduced(head, positions.shape, head.type))


define(
    "extract_slice",
    1,
    _extract_slice_type,
    _sample_extract_slice,
    _extract_slice,
    _views_source,
    **_EXTRACTING,
    axes=_extract_slice_axes,
)


def _insert_slice_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    _window_type(attrs, require_ranked(operands[1]), operands[0], operands[2:])
    return operands[1]


def _sample_insert_slice(random: Random, wanted: Type | None) -> Sample:
    result = sample_ranked(random, wanted)
    whole = random.random() < 0.3
    offsets, sizes, strides = [], [], []
    for extent in sampling.sharpen(random, result.shape):
        offsets.append(0 if whole or random.random() < 0.5 else random.randrange(max(extent, 1)))
        strides.append(1 if whole else random.choice((1, 1, 1, 2)))
        most = -((offsets[-1] - extent) // strides[-1])
        sizes.append(most if whole or not most else 0 if random.random() < 0.05 else random.randint(1, most))
    attrs = _sample_window(random, offsets, blurred(random, sizes), strides)
    source = result.with_shape(size for size in attrs["static_sizes"] if size != 1 or random.random() < 0.8)
    return Sample(attrs, [source, result, *dynamic_operands(*attrs.values())], result)


def _insert_slice_axes(head: Head) -> AxisMap:
    cut, kept, changed = _window_axes(head, 1, head.operand_types[0])
    axes = tuple(range(len(head.type.shape)))
    return AxisMap((kept, axes), len(axes), cut, attributes=changed, order=lambda new: new.operands[1])


def insert_slice(m: sem.Machine, head: Head, part: sem.Array, x: sem.Array, *operands: sem.Array) -> sem.Array:
    positions = _window(m, head, x.shape, operands)
    m.undefined(part.shape != _reduced(head, positions.shape, head.operand_types[0]), "the slice's shape disagrees")
    return sem.put(x, positions, part.reshape(positions.shape))


define(
    "insert_slice",
    2,
    _insert_slice_type,
    _sample_insert_slice,
    insert_slice,
    copies_source,
    **_INSERTING,
    axes=_insert_slice_axes,
)


def _parallel_insert_slice_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    _insert_slice_type(attrs, operands, None)
    return types.results(())


define(
    "parallel_insert_slice",
    2,
    _parallel_insert_slice_type,
    None,
    None,
    copies_source,
    effect=Effect.WRITES,
    interface=Write(1),
    verify=lambda op: need_window(op, subjects=2, results=0),
    canonicalize=[absorb_source_cast],
    **_INSERTING,
)
