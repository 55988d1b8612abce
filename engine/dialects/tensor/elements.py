"""The `tensor` ops that make a tensor from scalars, or reach one element."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from congrue.engine import ops, sampling
from congrue.engine import semantics as sem
from congrue.engine.analysis import transfers
from congrue.engine.dialects.tensor.entries import (
    BODY,
    define,
    dynamic_operands,
    priced_bytes,
    require_indices,
    require_ranked,
    require_yields,
    sample_body,
    sample_ranked,
    view,
)
from congrue.engine.dialects.tensor.mixed import merge
from congrue.engine.dialects.tensor.run_time_sizes import read_position, read_sizes
from congrue.engine.heads import Head
from congrue.engine.ir import types
from congrue.engine.ir.types import INDEX, Type
from congrue.engine.ops import Attrs, Effect, Sample, Work, require, size_in_bytes
from congrue.engine.ops.axes import AxisMap

if TYPE_CHECKING:
    from random import Random


def _fills_result(head: Head) -> Work:
    return Work(bytes=priced_bytes(head.type))


def _computes_result(head: Head) -> Work:
    steps = sum(1 for op in head.attrs["body"].block.ops[:-1] if op.operands)
    return Work(steps * priced_bytes(head.type) / max(1, size_in_bytes(head.type.element)), priced_bytes(head.type))


def _element_constant(position: int, operands: Sequence[Type | None], wanted: Type | None) -> Type | None:
    return wanted.element if wanted else next((each for each in operands if each), None)


def _result_sizes(m: sem.Machine, head: Head, operands: Sequence[sem.Array]) -> list[int]:
    return read_sizes(m, merge([head.type.shape], operands)[0])


def _empty_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    result = require_ranked(wanted)
    require_indices(operands, result.shape.count(None))
    return result


def _sample_empty(random: Random, wanted: Type | None) -> Sample:
    result = sample_ranked(random, wanted)
    return Sample({}, dynamic_operands(result.shape), result)


def empty(m: sem.Machine, head: Head, *sizes: sem.Array) -> sem.Array:
    return sem.Array.poisoned(head.type.element, _result_sizes(m, head, sizes))


define(
    "empty",
    0,
    _empty_type,
    _sample_empty,
    empty,
    view,
    variadic=True,
    explicit_type=True,
    constant_type=lambda *_: INDEX,
)


def _splat_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    result = _empty_type(attrs, operands[1:], wanted)
    require(operands[0] is result.element and (result.is_integer or result.is_float), "expected a number of its type")
    return result


def _sample_splat(random: Random, wanted: Type | None) -> Sample:
    result = sample_ranked(random, wanted)
    return Sample({}, [result.element, *dynamic_operands(result.shape)], result)


def _splat_axes(head: Head) -> AxisMap | None:
    return AxisMap(((),), len(head.type.shape)) if head.type.is_static else None


def _splat(m: sem.Machine, head: Head, value: sem.Array, *sizes: sem.Array) -> sem.Array:
    return value.broadcast_to(_result_sizes(m, head, sizes))


define(
    "splat", 1, _splat_type, _sample_splat, _splat, _fills_result, variadic=True, explicit_type=True, axes=_splat_axes
)


def _from_elements_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(wanted or (operands and not operands[0].is_shaped), "the type must be given")
    result = require_ranked(wanted or types.tensor([len(operands)], operands[0]))
    require(result.size == len(operands) and all(each is result.element for each in operands), "wrong elements")
    return result


def _sample_from_elements(random: Random, wanted: Type | None) -> Sample | None:
    result = sampling.tensor(random, wanted)
    count = (result and result.size) or 0
    return Sample({}, [result.element] * count, result) if result and count <= 130 else None


def _from_elements(m: sem.Machine, head: Head, *elements: sem.Array) -> sem.Array:
    return sem.stack(elements).reshape(head.type.shape) if elements else empty(m, head).frozen()


define(
    "from_elements",
    0,
    _from_elements_type,
    _sample_from_elements,
    _from_elements,
    _fills_result,
    variadic=True,
    effect=Effect.PURE,
    constant_type=_element_constant,
)


def _generate_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    result = _empty_type(attrs, operands, wanted)
    require_yields(attrs["body"], result)
    return result


def _sample_generate(random: Random, wanted: Type | None) -> Sample:
    result = sample_ranked(random, wanted)
    body, captured = sample_body(random, result)
    return Sample({"body": body}, [*dynamic_operands(result.shape), *captured], result)


def _generate(m: sem.Machine, head: Head, *sizes: sem.Array) -> sem.Array:
    shape = _result_sizes(m, head, sizes)
    return m.map(m.regions[0], [sem.iota(INDEX, shape, axis) for axis in range(len(shape))], shape)[0]


define(
    "generate",
    0,
    _generate_type,
    _sample_generate,
    _generate,
    _computes_result,
    variadic=True,
    explicit_type=True,
    payloads=BODY,
)


def _extract_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require_indices(operands[1:], len(require_ranked(operands[0]).shape))
    return operands[0].element


def _sample_extract(random: Random, wanted: Type | None) -> Sample:
    element = wanted or sampling.element(random)
    require(element.kind in sampling.NUMBERS)
    source = types.tensor(sampling.shape(random, random.choice((0, 1, 1, 1, 2, 2)), dynamic=True), element)
    return Sample({}, [source, *[INDEX] * len(source.shape)], element)


def extract(m: sem.Machine, head: Head, x: sem.Array, *indices: sem.Array) -> sem.Array:
    return sem.take(x, read_position(m, x.shape, indices))


define("extract", 1, _extract_type, _sample_extract, extract, view, variadic=True, transfer=transfers.MOVES_FIRST)


def _insert_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(operands[0] is _extract_type(attrs, operands[1:], None), "the element differs in type")
    return operands[1]


def _sample_insert(random: Random, wanted: Type | None) -> Sample:
    result = sample_ranked(random, wanted)
    return Sample({}, [result.element, result, *[INDEX] * len(result.shape)], result)


def _insert(m: sem.Machine, head: Head, value: sem.Array, x: sem.Array, *indices: sem.Array) -> sem.Array:
    return sem.put(x, read_position(m, x.shape, indices), value)


define("insert", 2, _insert_type, _sample_insert, _insert, view, variadic=True)


ops.define("tensor.yield", 1, effect=Effect.WRITES, work=view)
