"""Buffers. No op that touches one becomes a term, whatever its effect: the passes simplify them."""

from typing import Any

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed, define_in_place
from congrue.engine.dialects.memref import addresses, allocation, atomics, dma, folding, views
from congrue.engine.dialects.tensor.mixed import MIXED, WINDOW
from congrue.engine.heads import Head
from congrue.engine.ir.affine import MAP
from congrue.engine.ir.attributes import BOOLEAN, NESTED_INTEGERS, STRING, SYMBOL, TEXT, TYPE, UNIT, array, integer
from congrue.engine.ir.forms import need_one_result, need_regions, need_window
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


def _get_global(m: sem.Machine, head: Head) -> sem.Buffer:
    return sem.global_buffer(m, head.attrs["name"])


def copy(m: sem.Machine, head: Head, source: sem.Buffer, target: sem.Buffer) -> None:
    views.check_same_shape(m, source.shape, target.shape)
    m.copy(source, target)


def _define(name: str, arity: int, effect: Effect, *rewrites: Rewrite, **description: Any) -> None:
    define_fixed(f"memref.{name}", arity, effect, canonicalize=rewrites, **description)


def _define_view(name: str, *rewrites: Rewrite, **description: Any) -> None:
    _define(name, 1, Effect.TRAPS, *rewrites, folding.share, interface=View(), **description)


define("memref.alloc", attributes=_ALLOCATION, interface=Allocation(), meaning=allocation.allocate)
define(
    "memref.alloca", attributes=_ALLOCATION, interface=Allocation(on_stack=True), meaning=allocation.allocate_on_stack
)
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
    meaning=copy,
)

_define(
    "rank",
    1,
    Effect.PURE,
    folding.skip_casts,
    folding.fold_rank,
    folding.share,
    verify=need_one_result,
    meaning=lambda m, head, buffer: sem.Array.of(INDEX, len(buffer.layout.shape)),
)
_define(
    "dim",
    2,
    Effect.TRAPS,
    folding.skip_casts,
    folding.fold_dim,
    folding.share,
    verify=need_one_result,
    meaning=views.dim,
)
_define("extract_strided_metadata", 1, Effect.READS, meaning=views.strided_metadata)

_define_view("cast", folding.fold_cast, meaning=views.cast)
_define_view(
    "subview", folding.whole_subview, variadic=True, attributes=_WINDOW, verify=need_window, meaning=views.subview
)
_define_view("reinterpret_cast", variadic=True, attributes=_WINDOW, verify=need_window, meaning=views.reinterpret_cast)
_define_view(
    "collapse_shape",
    folding.collapse_of_collapse,
    folding.collapse_of_expand,
    attributes=_GROUPS,
    meaning=views.collapse_shape,
)
_define_view(
    "expand_shape",
    folding.expand_of_collapse,
    variadic=True,
    attributes={**_GROUPS, "static_output_shape": MIXED},
    meaning=views.expand_shape,
)

define_in_place("memref.view", 2, views.view, variadic=True, verify=need_one_result)
define_in_place("memref.reshape", 2, views.reshape, verify=need_one_result)
define_in_place("memref.transpose", 1, views.transpose, attributes={"permutation": MAP})
define_in_place("memref.memory_space_cast", 1, lambda m, head, buffer: buffer)
define_in_place("memref.assume_alignment", 1, lambda m, head, buffer: [buffer] * len(head.types))
define_in_place("memref.distinct_objects", 1, addresses.distinct_objects, variadic=True)
define_in_place("memref.extract_aligned_pointer_as_index", 1, addresses.aligned_pointer)
define_in_place("memref.realloc", 1, allocation.reallocate, variadic=True, verify=need_one_result)
define_in_place("memref.alloca_scope", 0, allocation.stack_scope, verify=lambda op: need_regions(op, 1))
define_in_place("memref.atomic_rmw", 2, atomics.read_modify_write, variadic=True, attributes={"kind": atomics.KIND})
define_in_place("memref.generic_atomic_rmw", 1, atomics.by_region, variadic=True, verify=lambda op: need_regions(op, 1))
define_in_place("memref.prefetch", 1, lambda *_: None, variadic=True)
define_in_place("memref.dma_start", 4, dma.memref_start, variadic=True)
define_in_place("memref.dma_wait", 2, dma.memref_wait, variadic=True)
