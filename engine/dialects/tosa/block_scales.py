"""TOSA's microscaling formats, in which a block of small floats along the last axis shares one scale."""

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_opaque
from congrue.engine.dialects.tosa import common, products
from congrue.engine.dialects.tosa.common import define
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.types import F64

_BLOCK = 32
_BLOCK_SIZE = {"block_size": attributes.named("#tosa.block_size<{}>", f"BLOCK_SIZE_{_BLOCK}")}


def _unscaled(m: sem.Machine, head: Head, data: sem.Array, scales: sem.Array) -> sem.Array:
    common.need_sizes(m, scales.rank > 0 and data.shape == (*scales.shape[:-1], scales.shape[-1] * _BLOCK))
    blocks = data.reshape((*scales.shape, _BLOCK)).convert(F64) * scales.convert(F64)[..., None]
    return blocks.reshape(data.shape).convert(head.type.element)


def _matmul(m: sem.Machine, head: Head, *operands: sem.Array) -> sem.Array:
    a, b = (_unscaled(m, head, *pair) for pair in (operands[:2], operands[2:]))
    return products.matmul_transposed(m, head, a, b, a.like(0), b.like(0))


define("cast_from_block_scaled", 2, _unscaled, attributes=_BLOCK_SIZE)
products.define_product("matmul_t_block_scaled", 4, _matmul, attributes=_BLOCK_SIZE)
# Which scale a block gets is not settled while the specification is a draft.
define_opaque("tosa", "cast_to_block_scaled")
