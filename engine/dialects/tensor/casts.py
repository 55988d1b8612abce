"""The `tensor` ops that change what a type says, or ask what it leaves open."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from congrue.engine import sampling
from congrue.engine import semantics as sem
from congrue.engine.analysis import transfers
from congrue.engine.dialects.tensor.elements import extract
from congrue.engine.dialects.tensor.entries import define, require_indices, require_tensor, sample_any, view
from congrue.engine.dialects.tensor.loop_casts import size_of_initial_value
from congrue.engine.dialects.tensor.mixed import compatible
from congrue.engine.dialects.tensor.run_time_sizes import fitted, index_vector
from congrue.engine.heads import Head
from congrue.engine.ir import types
from congrue.engine.ir.types import INDEX, Type
from congrue.engine.ops import Attrs, Effect, Sample, require
from congrue.engine.ops.axes import aligned

if TYPE_CHECKING:
    from random import Random


def _lookalike(random: Random, type: Type) -> Type:
    if random.random() < 0.15:
        return random.choice((type, types.tensor(None, type.element)))
    sizes = sampling.sharpen(random, type.shape) if type.is_ranked else sampling.shape(random)
    return types.tensor(sampling.blur(random, sizes), type.element)


def _cast_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    source, result = require_tensor(operands[0]), require_tensor(wanted)
    require(source.element is result.element and compatible(source, result), "the types are incompatible")
    return result


def _sample_cast(random: Random, wanted: Type | None) -> Sample:
    result = sample_any(random, wanted)
    return Sample({}, [_lookalike(random, result)], result)


def _cast(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    return fitted(m, x, head.type)


define("cast", 1, _cast_type, _sample_cast, _cast, view, explicit_type=True, classes=["retyping"])


def _bitcast_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    source, result = require_tensor(operands[0]), require_tensor(wanted)
    require({source.element.kind, result.element.kind} <= {"int", "float"}, "expected integers or floats")
    require(source.width == result.width and compatible(source, result), "the types are incompatible")
    return result


def _sample_bitcast(random: Random, wanted: Type | None) -> Sample:
    result = sample_any(random, wanted)
    floats = {8: ["f8E5M2"], 16: ["f16", "bf16"], 32: ["f32"], 64: ["f64"]}.get(result.width, [])
    element = types.parse_type(random.choice([f"i{result.width}", f"ui{result.width}", *floats]))
    source = result if random.random() < 0.8 else _lookalike(random, result)
    return Sample({}, [source.with_element(element)], result)


def _bitcast(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    return fitted(m, m.bits(x, head.type.element), head.type)


define(
    "bitcast",
    1,
    _bitcast_type,
    _sample_bitcast,
    _bitcast,
    view,
    explicit_type=True,
    axes=lambda head: aligned(head) if head.type.shape == head.operand_types[0].shape else None,
)


def _rank_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require_tensor(operands[0])
    return INDEX


def _sample_rank(random: Random, wanted: Type | None) -> Sample | None:
    return Sample({}, [sample_any(random)], INDEX) if wanted in (None, INDEX) else None


def _rank(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    return sem.Array.of(INDEX, x.rank)


define("rank", 1, _rank_type, _sample_rank, _rank, view, effect=Effect.PURE, transfer=transfers.RANK)


def _dim_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(require_tensor(operands[0]).rank != 0, "the tensor has no dimensions")
    require_indices(operands[1:], 1)
    return INDEX


def sample_dim(random: Random, wanted: Type | None) -> Sample | None:
    return Sample({}, [sample_any(random), INDEX], INDEX) if wanted in (None, INDEX) else None


def dim(m: sem.Machine, head: Head, x: sem.Array, axis: sem.Array) -> sem.Array:
    return extract(m, head, index_vector(x.shape), axis)


define("dim", 2, _dim_type, sample_dim, dim, view, canonicalize=[size_of_initial_value], transfer=transfers.SIZE)
