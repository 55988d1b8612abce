"""Buffers. No op that touches one becomes a term, whatever its effect: `engine.skeleton` simplifies them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.dialects.tensor import meanings as on_tensors
from congrue.engine.dialects.tensor.mixed import MIXED, WINDOW, kept_dimensions, merge
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import BOOLEAN, NESTED_INTEGERS, STRING, SYMBOL, TEXT, TYPE, UNIT, array, integer
from congrue.engine.ir.types import INDEX
from congrue.engine.ops import Effect, Work, size_in_bytes, traffic

_ALIGNED = {"alignment": integer().optional()}
_ACCESS = {"nontemporal": BOOLEAN.optional(False), **_ALIGNED}
_SEGMENTS = {"operandSegmentSizes": array("i32")}
_WINDOW = {**dict.fromkeys(WINDOW, MIXED), **_SEGMENTS}
_GROUPS = {"reassociation": NESTED_INTEGERS}
_GLOBAL = {
    "sym_name": STRING,
    "sym_visibility": STRING.optional("public"),
    "type": TYPE,
    "initial_value": TEXT.optional(),
    "constant": UNIT,
    **_ALIGNED,
}


def loaded(head: Head) -> Work:
    return Work(bytes=size_in_bytes(head.type))


def stored(head: Head) -> Work:
    return Work(bytes=size_in_bytes(head.operand_types[0]))


def _allocate(m: sem.Machine, head: Head, *sizes: sem.Array) -> sem.Buffer:
    contents = on_tensors.empty(m, head, *sizes[: head.type.shape.count(None)])
    offset, strides = sem.strided_layout(head.type) or (0, sem.row_major(contents.shape))
    if not offset and strides == sem.row_major(contents.shape):
        return m.allocate(contents)
    if offset is None or None in strides or min(strides, default=0) < 0:
        raise sem.CannotRun(f"{head.type} cannot be allocated")
    whole = m.allocate(sem.Array.poisoned(contents.element, (sem.extent(head.type, contents.shape),)))
    return replace(whole, shape=contents.shape, strides=strides, offset=offset)


def _allocate_on_stack(m: sem.Machine, head: Head, *sizes: sem.Array) -> sem.Buffer:
    m.stack.append(_allocate(m, head, *sizes))
    m.stack[-1].storage.may_be_freed = False
    return m.stack[-1]


def _get_global(m: sem.Machine, head: Head) -> sem.Buffer:
    return sem.global_buffer(m, head.attrs["name"])


def _copy(m: sem.Machine, head: Head, source: sem.Buffer, target: sem.Buffer) -> None:
    m.undefined(source.shape != target.shape, "the shapes disagree")
    m.store(target, m.load(source))


def _numbers(m: sem.Machine, entries: Sequence[int | sem.Array], most: int) -> list[int]:
    """Lanes split by value, so those with a value that no view could have are ruled out first."""
    for entry in entries:
        if not isinstance(entry, int):
            m.undefined((m.defined(entry, "a size") < -most) | (entry > most), "the view is out of bounds")
    return [entry if isinstance(entry, int) else m.concrete(entry) for entry in entries]


def _window(m: sem.Machine, head: Head, buffer: sem.Buffer, operands: Sequence[sem.Array]) -> list[list[int]]:
    most = max([buffer.storage.contents.size, *buffer.shape])
    window = [_numbers(m, entries, most) for entries in merge([head.attrs[name] for name in WINDOW], operands)]
    m.undefined(min(window[1], default=0) < 0, "a size is negative")
    return window


def _subview(m: sem.Machine, head: Head, buffer: sem.Buffer, *operands: sem.Array) -> sem.Buffer:
    offsets, sizes, steps = _window(m, head, buffer, operands)
    for extent, offset, size, step in zip(buffer.shape, offsets, sizes, steps):
        inside = 0 <= offset < extent and 0 <= offset + (size - 1) * step < extent
        m.undefined(size > 0 and not inside, "the view is out of bounds")
    kept = kept_dimensions(head.attrs["static_sizes"], head.type.shape) or ()
    return replace(
        buffer,
        shape=tuple(sizes[axis] for axis in kept),
        strides=tuple(steps[axis] * buffer.strides[axis] for axis in kept),
        offset=buffer.offset + sum(offset * stride for offset, stride in zip(offsets, buffer.strides)),
    )


def _require_strides(head: Head) -> None:
    """A buffer with any other map is held in row-major order, which an op that sees the memory would tell."""
    type = head.operand_types[0]
    if type.encoding.startswith("affine_map") and sem.strided_layout(type) is None:
        raise sem.CannotRun(f"the layout of {type} has no meaning")


def _reinterpret_cast(m: sem.Machine, head: Head, buffer: sem.Buffer, *operands: sem.Array) -> sem.Buffer:
    _require_strides(head)
    (offset,), sizes, strides = _window(m, head, buffer, operands)
    return replace(buffer, shape=tuple(sizes), strides=tuple(strides), offset=offset)


def _collapse_shape(m: sem.Machine, head: Head, buffer: sem.Buffer) -> sem.Buffer:
    shape, strides = [], []
    for group in head.attrs["reassociation"]:
        axes = [axis for axis in group if buffer.shape[axis] != 1] or group[-1:]
        shape.append(math.prod(buffer.shape[axis] for axis in axes))
        strides.append(buffer.strides[axes[-1]])
        apart = any(buffer.strides[a] != buffer.strides[b] * buffer.shape[b] for a, b in pairwise(axes))
        m.undefined(apart and 0 not in buffer.shape, "the collapsed dimensions are not contiguous")
    return replace(buffer, shape=tuple(shape), strides=tuple(strides))


def _expand_shape(m: sem.Machine, head: Head, buffer: sem.Buffer, *sizes: sem.Array) -> sem.Buffer:
    shape = _numbers(m, merge([head.attrs["static_output_shape"]], sizes)[0], max(buffer.shape, default=1))
    strides: list[int] = []
    for group, extent, stride in zip(head.attrs["reassociation"], buffer.shape, buffer.strides):
        parts = [shape[axis] for axis in group]
        m.undefined(min(parts) < 0 or math.prod(parts) != extent, "the numbers of elements differ")
        strides += [stride * each for each in sem.row_major(parts)]
    return replace(buffer, shape=tuple(shape), strides=tuple(strides or sem.row_major(shape)))


def _cast(m: sem.Machine, head: Head, buffer: sem.Buffer) -> sem.Buffer:
    on_tensors.fitted(m, sem.Array.poisoned(buffer.element, buffer.shape), head.type)
    has_map = any(each.encoding.startswith("affine_map") for each in (head.type, *head.operand_types))
    if head.type.is_ranked and not has_map and 0 not in buffer.shape:
        m.undefined(not sem.fits(buffer, head.type), f"the buffer's layout does not fit {head.type}")
    return buffer


def _strided_metadata(m: sem.Machine, head: Head, buffer: sem.Buffer) -> list[sem.Datum]:
    _require_strides(head)
    numbers = buffer.offset, *buffer.shape, *buffer.strides
    return [sem.Buffer(buffer.storage, (), ()), *(sem.Array.of(INDEX, each) for each in numbers)]


define_fixed("memref.alloc", 0, Effect.READS, variadic=True, attributes={**_SEGMENTS, **_ALIGNED}, meaning=_allocate)
define_fixed(
    "memref.alloca", 0, Effect.READS, variadic=True, attributes={**_SEGMENTS, **_ALIGNED}, meaning=_allocate_on_stack
)
define_fixed("memref.dealloc", 1, Effect.WRITES, meaning=lambda m, head, buffer: m.free(buffer))
define_fixed("memref.global", 0, Effect.WRITES, attributes=_GLOBAL)
define_fixed("memref.get_global", 0, Effect.PURE, attributes={"name": SYMBOL}, meaning=_get_global)

define_fixed(
    "memref.load",
    1,
    Effect.READS,
    variadic=True,
    attributes=_ACCESS,
    work=loaded,
    meaning=lambda m, head, buffer, *indices: m.load(buffer, indices),
)
define_fixed(
    "memref.store",
    2,
    Effect.WRITES,
    variadic=True,
    attributes=_ACCESS,
    work=stored,
    meaning=lambda m, head, value, buffer, *indices: m.store(buffer, value, indices),
)
define_fixed("memref.copy", 2, Effect.WRITES, work=lambda head: Work(bytes=traffic(head)), meaning=_copy)

define_fixed("memref.rank", 1, Effect.PURE, meaning=lambda m, head, buffer: sem.Array.of(INDEX, len(buffer.shape)))
define_fixed("memref.dim", 2, Effect.TRAPS, meaning=on_tensors.dim)
define_fixed("memref.extract_strided_metadata", 1, Effect.READS, meaning=_strided_metadata)
define_fixed("memref.cast", 1, Effect.TRAPS, meaning=_cast)
define_fixed("memref.subview", 1, Effect.TRAPS, variadic=True, attributes=_WINDOW, meaning=_subview)
define_fixed("memref.reinterpret_cast", 1, Effect.TRAPS, variadic=True, attributes=_WINDOW, meaning=_reinterpret_cast)
define_fixed("memref.collapse_shape", 1, Effect.TRAPS, attributes=_GROUPS, meaning=_collapse_shape)
define_fixed(
    "memref.expand_shape",
    1,
    Effect.TRAPS,
    variadic=True,
    attributes={**_GROUPS, "static_output_shape": MIXED},
    meaning=_expand_shape,
)
