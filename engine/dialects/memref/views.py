"""What the ops mean that give another view of the same memory.

In a compiled loop a size, a stride or an offset may be known only at run time. So these meanings use nothing on one
but arithmetic and comparisons, and join conditions with `&` and `|`.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from congrue.engine import semantics as sem
from congrue.engine.dialects.tensor.mixed import WINDOW, kept_dimensions, merge, product
from congrue.engine.dialects.tensor.run_time_sizes import read_position
from congrue.engine.heads import Head
from congrue.engine.ir.types import INDEX, Type

_OUTSIDE, _NEGATIVE, _MISCOUNTED = "the view is out of bounds", "a size is negative", "the numbers of elements differ"


def _index(number: Any) -> sem.Array:
    return number if type(number) is sem.Array else sem.Array.of(INDEX, number)


def _numbers(m: sem.Machine, entries: Sequence[Any]) -> list[int]:
    return [m.number(each) if type(each) is sem.Array else each for each in entries]


def _choose(m: sem.Machine, condition: Any, a: int, b: int) -> int:
    if type(condition) is sem.Array:
        return m.number(sem.where(condition, _index(a), _index(b)))
    return a if condition else b


def _window(m: sem.Machine, head: Head, operands: Sequence[sem.Array]) -> list[list[Any]]:
    return merge([head.attrs[name] for name in WINDOW], [m.defined(each, "a size") for each in operands])


def _check_axis(m: sem.Machine, extent: Any, offset: Any, size: Any, step: Any) -> None:
    m.undefined(size < 0, _NEGATIVE)
    last = offset + (size - 1) * step
    m.undefined((size > 0) & ((offset < 0) | (offset >= extent) | (last < 0) | (last >= extent)), _OUTSIDE)


def subview(m: sem.Machine, head: Head, buffer: sem.Buffer, *operands: sem.Array) -> sem.Buffer:
    window, source = _window(m, head, operands), buffer.layout
    for axis in zip(source.shape, *window):
        # Lanes split by value, so those in which the view is undefined are ruled out first.
        if any(type(each) is sem.Array for each in axis):
            _check_axis(m, *map(_index, axis))
    offsets, sizes, steps = (_numbers(m, entries) for entries in window)
    for axis in zip(source.shape, offsets, sizes, steps):
        _check_axis(m, *axis)
    kept = _kept_axes(head)
    return buffer.viewed(
        [sizes[axis] for axis in kept],
        [steps[axis] * source.strides[axis] for axis in kept],
        sum((offset * stride for offset, stride in zip(offsets, source.strides)), source.offset),
    )


def _kept_axes(head: Head) -> Sequence[int]:
    """Where several axes have the size 1, the strides in the result's type say which of them are left."""
    source, sizes, shape = head.operand_types[0], head.attrs["static_sizes"], head.type.shape
    if len(sizes) > len(shape) and 1 in shape:
        steps = zip(sem.static_strides(source), head.attrs["static_strides"])
        given = list(zip(sizes, map(product, steps)))
        remaining = iter(enumerate(given))
        wanted = zip(shape, sem.static_strides(head.type))
        kept = [next((axis for axis, own in remaining if own == each), -1) for each in wanted]
        if -1 not in kept:
            return kept
    return kept_dimensions(sizes, shape) or ()


def _require_strides(type: Type) -> None:
    """A buffer with any other map is held in row-major order, which an op that sees the memory would tell."""
    if type.encoding.startswith("affine_map") and sem.strided_layout(type) is None:
        raise sem.CannotRun(f"the layout of {type} has no meaning")


def reinterpret_cast(m: sem.Machine, head: Head, buffer: sem.Buffer, *operands: sem.Array) -> sem.Buffer:
    _require_strides(head.operand_types[0])
    window = _window(m, head, operands)
    for size in window[1]:
        m.undefined(size < 0, _NEGATIVE)
        m.undefined(size > sem.LARGEST, _OUTSIDE)
    (offset,), sizes, strides = (_numbers(m, entries) for entries in window)
    return buffer.viewed(sizes, strides, offset)


def collapse_shape(m: sem.Machine, head: Head, buffer: sem.Buffer) -> sem.Buffer:
    source, shape, strides = buffer.layout, [], []
    is_filled = math.prod(source.shape) > 0
    for *outer, last in head.attrs["reassociation"]:
        count, stride = source.shape[last], source.strides[last]
        for axis in reversed(outer):
            # The stride of an axis of size 1 says nothing.
            is_long = source.shape[axis] != 1
            stride = _choose(m, is_long & (count == 1), source.strides[axis], stride)
            is_apart = is_filled & is_long & (source.strides[axis] != stride * count)
            m.undefined(is_apart, "the collapsed dimensions are not contiguous")
            count = count * source.shape[axis]
        shape.append(count)
        strides.append(stride)
    return buffer.viewed(shape, strides, source.offset)


def expand_shape(m: sem.Machine, head: Head, buffer: sem.Buffer, *sizes: sem.Array) -> sem.Buffer:
    source, groups = buffer.layout, head.attrs["reassociation"]
    (entries,) = merge([head.attrs["static_output_shape"]], [m.defined(each, "a size") for each in sizes])
    for group, extent in zip(groups, source.shape if sizes else ()):
        _check_factors(m, [entries[axis] for axis in group], extent)
    shape, strides = _numbers(m, entries), []
    for group, extent, stride in zip(groups, source.shape, source.strides):
        parts = [shape[axis] for axis in group]
        m.undefined(math.prod(parts) != extent, _MISCOUNTED)
        strides += [stride * each for each in sem.row_major(parts)]
    return buffer.viewed(shape, strides or sem.row_major(shape), source.offset)


def _check_factors(m: sem.Machine, sizes: Sequence[Any], count: int) -> None:
    """Rule lanes out before they split by these sizes. The product may wrap, so it is to be checked again."""
    total = _index(1)
    for size in map(_index, sizes):
        m.undefined((size < 0) | (size > sem.LARGEST), _MISCOUNTED)
        total = total * size
    m.agree(total, _index(count), _MISCOUNTED)


def reshape(m: sem.Machine, head: Head, buffer: sem.Buffer, sizes: sem.Buffer) -> sem.Buffer:
    source, given = buffer.layout, m.defined(m.load(sizes), "a size").signed().convert(INDEX)
    entries, count = [given[axis] for axis in range(given.size)], math.prod(source.shape)
    _check_factors(m, entries, count)
    m.undefined(sem.misfits(source, 0, sem.row_major(source.shape)), "the buffer is not contiguous")
    shape = _numbers(m, entries)
    m.undefined(math.prod(shape) != count, _MISCOUNTED)
    return _sized(m, buffer.viewed(shape, sem.row_major(shape), source.offset), head.type)


def _sized(m: sem.Machine, buffer: sem.Buffer, type: Type) -> sem.Buffer:
    """The buffer, which is undefined unless it has a shape that the type allows."""
    if type.is_ranked:
        shape, cause = buffer.layout.shape, f"the buffer's shape does not fit {type}"
        m.undefined(len(shape) != type.rank, cause)
        for size, own in zip(type.shape, shape):
            m.undefined(size is not None and own != size, cause)
    return buffer


def cast(m: sem.Machine, head: Head, buffer: sem.Buffer) -> sem.Buffer:
    source = _sized(m, buffer, head.type).layout
    has_map = any(each.encoding.startswith("affine_map") for each in (head.type, *head.operand_types))
    if head.type.is_ranked and not has_map:
        layout = sem.strided_layout(head.type) or (0, sem.row_major(source.shape))
        is_wrong = (math.prod(source.shape) > 0) & sem.misfits(source, *layout)
        m.undefined(is_wrong, f"the buffer's layout does not fit {head.type}")
    return buffer


def transpose(m: sem.Machine, head: Head, buffer: sem.Buffer) -> sem.Buffer:
    source, map = buffer.layout, head.attrs["permutation"]
    order = map.evaluate(range(map.dims))
    return buffer.viewed(
        [source.shape[each] for each in order], [source.strides[each] for each in order], source.offset
    )


def view(m: sem.Machine, head: Head, bytes: sem.Buffer, shift: sem.Array, *sizes: sem.Array) -> sem.Buffer:
    element, vector = sem.element_parts(head.type)
    sem.require_unpadded(element, vector)
    if element.kind not in ("int", "index", "float", "complex"):
        raise sem.CannotRun(f"the bytes of {element} are not specified")
    (entries,) = merge([head.type.shape + vector], [m.defined(each, "a size") for each in sizes])
    shift, room, needed = m.defined(shift, "an offset"), _index(bytes.shape[0]), _index(sem.stored_bits(element) // 8)
    for size in map(_index, entries):
        m.undefined((size < 0) | (size > sem.LARGEST), _OUTSIDE)
        needed = sem.minimum(needed * size, sem.LARGEST + 1)
    m.undefined((shift < 0) | (shift > room) | (needed > room - shift), _OUTSIDE)
    # The shift moves the base pointer, so the view's own offset is 0.
    start = bytes.storage.start + m.concrete(shift + _index(bytes.offset), "an offset")
    shape = tuple(_numbers(m, entries))
    return sem.Buffer(bytes.storage.retyped(element, start), shape, sem.row_major(shape), 0, len(vector))


def type_cast(m: sem.Machine, head: Head, buffer: sem.Buffer) -> sem.Buffer:
    """For `vector.type_cast`: other axes count as those of the element."""
    return replace(buffer, vector_rank=len(head.type.element.shape))


def strided_metadata(m: sem.Machine, head: Head, buffer: sem.Buffer) -> list[sem.Datum]:
    _require_strides(head.operand_types[0])
    source = buffer.layout
    return [buffer.viewed((), (), 0), *map(_index, (source.offset, *source.shape, *source.strides))]


def dim(m: sem.Machine, head: Head, buffer: sem.Buffer, axis: sem.Array) -> sem.Array:
    shape = buffer.layout.shape
    place, size = read_position(m, [len(shape)], [axis]), _index(0)
    for number, each in enumerate(shape):
        size = sem.where(place.eq(number), _index(each), size)
    return size


def check_same_shape(m: sem.Machine, a: Sequence[int], b: Sequence[int]) -> None:
    m.undefined(len(a) != len(b), "the shapes disagree")
    for ours, theirs in zip(a, b):
        m.agree(ours, theirs, "the shapes disagree")
