"""Result types of the `shape` ops. An operand that may hold an error needs a result that can pass it on."""

from collections.abc import Callable, Sequence
from typing import Any

from congrue.engine.dialects.tensor.mixed import compatible, total
from congrue.engine.ir import types
from congrue.engine.ir.types import I1, INDEX, Type, parse_type
from congrue.engine.ops import Attrs, require

Operands = Sequence[Type]
Infer = Callable[[Attrs, Operands, Type | None], Type]

SHAPE, SIZE, WITNESS = map(parse_type, ("!shape.shape", "!shape.size", "!shape.witness"))


def extents(length: int | None) -> Type:
    return types.tensor([length], INDEX)


def is_extents(type: Type) -> bool:
    return type.kind == "tensor" and type.rank == 1 and type.is_index


def _lengths(operands: Operands) -> list[Any]:
    require(all(each is SHAPE or is_extents(each) for each in operands), "expected shapes")
    return [None if each is SHAPE else each.shape[0] for each in operands]


def _scalars(operands: Operands) -> None:
    require(all(each in (INDEX, SIZE) for each in operands), "expected indices or sizes")


def _shape(length: int | None, operands: Operands, wanted: Type | None) -> Type:
    if wanted is SHAPE or SHAPE in operands:
        return SHAPE
    result = wanted or extents(length)
    require(is_extents(result) and compatible(result, extents(length)), "expected an extent tensor of another length")
    return result


def _size(operands: Operands, wanted: Type | None) -> Type:
    return SIZE if wanted is SIZE or SHAPE in operands or SIZE in operands else INDEX


def shape_of(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    require(operands[0].kind == "tensor", "expected a tensor")
    return _shape(operands[0].rank, operands, wanted)


def const_shape(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    require(is_extents(attrs["shape"].type), "expected a vector of indices")
    return SHAPE if wanted is SHAPE else extents(attrs["shape"].type.size)


def broadcast(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    lengths = _lengths(operands)
    return _shape(None if None in lengths else max(lengths), operands, wanted)


def concat(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    return _shape(total(_lengths(operands)), operands, wanted)


def split_at(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    _scalars(operands[1:])
    _lengths(operands[:1])
    return types.results([_shape(None, operands, None)] * 2)


def to_extent_tensor(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    require(wanted is not SHAPE, "expected an extent tensor")
    return _shape(_lengths(operands)[0], (), wanted)


def from_extent_tensor(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    require(is_extents(operands[0]), "expected an extent tensor")
    return SHAPE


def from_extents(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    _scalars(operands)
    return SHAPE


def dim(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    require(operands[0].kind == "tensor", "expected a tensor")
    return arithmetic(attrs, operands[1:], wanted)


def reader(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    """Of an op that takes a shape, perhaps with an index, and gives a size."""
    _lengths(operands[:1])
    _scalars(operands[1:])
    return _size(operands, wanted)


def arithmetic(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    _scalars(operands)
    return _size(operands, wanted)


def size_to_index(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    _scalars(operands)
    return INDEX


def to_size(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    require(all(each is INDEX for each in operands), "expected an index")
    return SIZE


def predicate(attrs: Attrs, operands: Operands, wanted: Type | None) -> Type:
    _lengths(operands)
    return I1
