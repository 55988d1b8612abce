"""Buffers. No op that touches one becomes a term, whatever its effect: `engine.skeleton` simplifies them."""

from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import BOOLEAN, NESTED_INTEGERS, STRING, SYMBOL, TEXT, TYPE, UNIT, array, integer
from congrue.engine.ops import Effect, Work, size_in_bytes, traffic

_ALIGNED = {"alignment": integer().optional()}
_ACCESS = {"nontemporal": BOOLEAN.optional(False), **_ALIGNED}
_SEGMENTS = {"operandSegmentSizes": array("i32")}
_WINDOW = {"static_offsets": array(), "static_sizes": array(), "static_strides": array(), **_SEGMENTS}
_GROUPS = {"reassociation": NESTED_INTEGERS}
_GLOBAL = {
    "sym_name": STRING,
    "sym_visibility": STRING.optional("public"),
    "type": TYPE,
    "initial_value": TEXT.optional(),
    "constant": UNIT,
    **_ALIGNED,
}


def _loaded(head: Head) -> Work:
    return Work(bytes=size_in_bytes(head.type))


def _stored(head: Head) -> Work:
    return Work(bytes=size_in_bytes(head.operand_types[0]))


define_fixed("memref.alloc", 0, Effect.READS, variadic=True, attributes={**_SEGMENTS, **_ALIGNED})
define_fixed("memref.alloca", 0, Effect.READS, variadic=True, attributes={**_SEGMENTS, **_ALIGNED})
define_fixed("memref.dealloc", 1, Effect.WRITES)
define_fixed("memref.global", 0, Effect.WRITES, attributes=_GLOBAL)
define_fixed("memref.get_global", 0, Effect.PURE, attributes={"name": SYMBOL})

define_fixed("memref.load", 1, Effect.READS, variadic=True, attributes=_ACCESS, work=_loaded)
define_fixed("memref.store", 2, Effect.WRITES, variadic=True, attributes=_ACCESS, work=_stored)
define_fixed("memref.copy", 2, Effect.WRITES, work=lambda head: Work(bytes=traffic(head)))

define_fixed("memref.rank", 1, Effect.PURE)
define_fixed("memref.dim", 2, Effect.TRAPS)
define_fixed("memref.cast", 1, Effect.TRAPS)
define_fixed("memref.subview", 1, Effect.TRAPS, variadic=True, attributes=_WINDOW)
define_fixed("memref.reinterpret_cast", 1, Effect.TRAPS, variadic=True, attributes=_WINDOW)
define_fixed("memref.collapse_shape", 1, Effect.TRAPS, attributes=_GROUPS)
define_fixed(
    "memref.expand_shape", 1, Effect.TRAPS, variadic=True, attributes={**_GROUPS, "static_output_shape": array()}
)
