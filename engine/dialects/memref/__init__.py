"""Buffers. No op that touches one becomes a term, whatever its effect: the passes simplify them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.dialects.memref import folding
from congrue.engine.dialects.tensor import casts, elements
from congrue.engine.dialects.tensor.mixed import MIXED, WINDOW, kept_dimensions, merge
from congrue.engine.dialects.tensor.run_time_sizes import fitted
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import BOOLEAN, NESTED_INTEGERS, STRING, SYMBOL, TEXT, TYPE, UNIT, array, integer
from congrue.engine.ir.forms import need_one_result, need_window
from congrue.engine.ir.types import INDEX
from congrue.engine.ops import Effect, Work, define, size_in_bytes, traffic
from congrue.engine.ops.interfaces import Allocation, View, Write
from congrue.engine.passes.rewriter import Rewrite

_ALIGNED = {"alignment": integer().optional()}
_ACCESS = {"nontemporal": BOOLEAN.optional(False), **_ALIGNED}
_SEGMENTS = {"operandSegmentSizes": array("i32")}
_WINDOW = {**dict.fromkeys(WINDOW, MIXED), **_SEGMENTS}
_ALLOCATION = {**_SEGMENTS, **_ALIGNED}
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
    contents = elements.empty(m, head, *sizes[: head.type.shape.count(None)])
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
    fitted(m, sem.Array.poisoned(buffer.element, buffer.shape), head.type)
    has_map = any(each.encoding.startswith("affine_map") for each in (head.type, *head.operand_types))
    if head.type.is_ranked and not has_map and 0 not in buffer.shape:
        m.undefined(not sem.fits(buffer, head.type), f"the buffer's layout does not fit {head.type}")
    return buffer


def _strided_metadata(m: sem.Machine, head: Head, buffer: sem.Buffer) -> list[sem.Datum]:
    _require_strides(head)
    numbers = buffer.offset, *buffer.shape, *buffer.strides
    return [sem.Buffer(buffer.storage, (), ()), *(sem.Array.of(INDEX, each) for each in numbers)]


def _define(name: str, arity: int, effect: Effect, *rewrites: Rewrite, **description: Any) -> None:
    define_fixed(f"memref.{name}", arity, effect, canonicalize=rewrites, **description)


def _define_view(name: str, *rewrites: Rewrite, **description: Any) -> None:
    _define(name, 1, Effect.TRAPS, *rewrites, folding.share, interface=View(), **description)


define("memref.alloc", attributes=_ALLOCATION, interface=Allocation(), meaning=_allocate)
define("memref.alloca", attributes=_ALLOCATION, interface=Allocation(on_stack=True), meaning=_allocate_on_stack)
_define(
    "dealloc", 1, Effect.WRITES, folding.skip_casts, interface=Write(0), meaning=lambda m, head, buffer: m.free(buffer)
)
_define("global", 0, Effect.WRITES, attributes=_GLOBAL)
_define(
    "get_global",
    0,
    Effect.PURE,
    folding.share,
    attributes={"name": SYMBOL},
    verify=need_one_result,
    meaning=_get_global,
)

_define(
    "load",
    1,
    Effect.READS,
    *folding.LOADING,
    variadic=True,
    attributes=_ACCESS,
    verify=need_one_result,
    work=loaded,
    meaning=lambda m, head, buffer, *indices: m.load(buffer, indices),
)
_define(
    "store",
    2,
    Effect.WRITES,
    *folding.STORING,
    variadic=True,
    attributes=_ACCESS,
    interface=Write(1),
    work=stored,
    meaning=lambda m, head, value, buffer, *indices: m.store(buffer, value, indices),
)
_define(
    "copy",
    2,
    Effect.WRITES,
    folding.skip_casts,
    folding.self_copy,
    interface=Write(1),
    work=lambda head: Work(bytes=traffic(head)),
    meaning=_copy,
)

_define(
    "rank",
    1,
    Effect.PURE,
    folding.skip_casts,
    folding.fold_rank,
    folding.share,
    verify=need_one_result,
    meaning=lambda m, head, buffer: sem.Array.of(INDEX, len(buffer.shape)),
)
_define(
    "dim",
    2,
    Effect.TRAPS,
    folding.skip_casts,
    folding.fold_dim,
    folding.share,
    verify=need_one_result,
    meaning=casts.dim,
)
_define("extract_strided_metadata", 1, Effect.READS, meaning=_strided_metadata)

_define_view("cast", folding.fold_cast, meaning=_cast)
_define_view("subview", folding.whole_subview, variadic=True, attributes=_WINDOW, verify=need_window, meaning=_subview)
_define_view("reinterpret_cast", variadic=True, attributes=_WINDOW, verify=need_window, meaning=_reinterpret_cast)
_define_view(
    "collapse_shape",
    folding.collapse_of_collapse,
    folding.collapse_of_expand,
    attributes=_GROUPS,
    meaning=_collapse_shape,
)
_define_view(
    "expand_shape",
    folding.expand_of_collapse,
    variadic=True,
    attributes={**_GROUPS, "static_output_shape": MIXED},
    meaning=_expand_shape,
)
