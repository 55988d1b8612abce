"""The values that stand for those of other dialects once they are lowered: above all, a memref's descriptor.

A ranked descriptor is (allocated pointer, aligned pointer, offset, sizes, strides), without the last two at rank 0.
An unranked one is a rank and a pointer to a ranked one.
"""

from congrue.engine import semantics as sem
from congrue.engine.dialects.llvm.layout import POINTER, element_of, is_pointer, layout
from congrue.engine.dialects.llvm.memory import load, store
from congrue.engine.dialects.llvm.values import nested
from congrue.engine.dialects.vector.common import shape_of
from congrue.engine.ir.types import I64, Type, llvm_array, parse_type

_MOST_RANK = 32


def descriptor_type(rank: int | None, index: Type = I64) -> Type:
    if rank is None:
        return parse_type(f"!llvm.struct<({index}, ptr)>")
    return parse_type(f"!llvm.struct<(ptr, ptr, {index}{f', array<{rank} x {index}>' * 2 if rank else ''})>")


def index_type(type: Type, llvm_type: Type) -> Type | None:
    """The integer that `index` has become, if this pair of types shows it."""
    if type.kind == "memref" and llvm_type.kind == "tuple" and len(llvm_type.members) > 2 * type.is_ranked:
        return llvm_type.members[2 * type.is_ranked]
    while llvm_type.kind == "tuple" and llvm_type.members:
        llvm_type = llvm_type.members[0]
    return llvm_type.element if type.is_index and type.kind != "memref" and llvm_type.element.kind == "int" else None


def is_lowering(type: Type, llvm_type: Type) -> bool:
    """Whether MLIR's type converter may turn the one into the other."""
    if type.kind == "memref":
        index = index_type(type, llvm_type)
        if index is None or index.kind != "int":
            return False
        return _without_spaces(llvm_type) == _without_spaces(descriptor_type(type.rank, index))
    if type.kind == "vector" and len(type.shape) > 1:
        array = llvm_array(llvm_type) if llvm_type.kind == "tuple" else None
        inner = parse_type(type.text.replace(f"<{type.shape[0]}x", "<", 1))
        return array is not None and array[0] == type.shape[0] and is_lowering(inner, array[1])
    if type.kind == "vector":
        is_alike = llvm_type.kind == "vector" and llvm_type.shape == (type.shape or (1,))
        return is_alike and is_lowering(type.element, llvm_type.element)
    if type.kind == "complex":
        return llvm_type.text.startswith("!llvm.struct") and llvm_type.members == type.members * 2
    if llvm_type.kind == "int" and llvm_type.is_signless and type is not llvm_type:
        return type.kind == "index" or (type.width == llvm_type.width and (type.kind == "int" or type.width <= 8))
    return type is llvm_type


def _without_spaces(type: Type) -> list[Type]:
    return [POINTER if is_pointer(member) else member for member in type.members]


def lowered(m: sem.Machine, value: sem.Datum, type: Type, llvm_type: Type) -> sem.Datum:
    """The value of `llvm_type` that stands for one of `type`. A memref may also become a bare pointer."""
    if type.kind == "memref":
        if is_pointer(llvm_type):
            return m.address_of(value.storage)
        index = index_type(type, llvm_type) or I64
        return _descriptor(m, value, index) if type.is_ranked else _unranked_descriptor(m, value, index)
    if type.kind == "complex":
        return sem.real(value), sem.imaginary(value)
    innermost = llvm_type
    while innermost.members:
        innermost = innermost.members[0]
    return nested(_recast(m, value, element_of(innermost)), llvm_type)


def raised(m: sem.Machine, value: sem.Datum, llvm_type: Type, type: Type) -> sem.Datum:
    """The value of `type` that one of `llvm_type` stands for."""
    if type.kind == "memref":
        if is_pointer(llvm_type):
            offset, strides = sem.strided_layout(type) or (0, None)
            if not type.is_static or None in (offset, *(strides or ())):
                raise sem.CannotRun(f"a bare pointer does not tell the sizes and strides of {type}")
            return _view(m, value, type.element, type.shape, strides or sem.row_major(type.shape), offset)
        return buffer_of(m, value if type.is_ranked else ranked_descriptor(m, value), type.element)
    if type.kind == "complex":
        return sem.make_complex(*value)
    return _recast(m, _stacked(value), sem.carrier(type.element)).reshape(shape_of(type))


def _recast(m: sem.Machine, x: sem.Array, element: Type) -> sem.Array:
    return x.convert(element) if x.element.is_integer and element.is_integer else m.bits(x, element)


def _stacked(value: sem.Datum) -> sem.Array:
    return sem.stack([_stacked(each) for each in value]) if type(value) is tuple else value


def _descriptor(m: sem.Machine, buffer: sem.Buffer, index: Type) -> tuple[sem.Datum, ...]:
    def number(each: int) -> sem.Array:
        return (sem.Array.of(I64, 0) + each).convert(index)

    sem.require_unpadded(buffer.element, buffer.vector)
    shape, strides, offset = buffer.layout
    extents = (tuple(map(number, shape)), tuple(map(number, strides))) if shape else ()
    return m.address_of(buffer.storage.root), m.address_of(buffer.storage), number(offset), *extents


def _unranked_descriptor(m: sem.Machine, buffer: sem.Buffer, index: Type) -> tuple[sem.Array, sem.Array]:
    type = descriptor_type(len(buffer.layout.shape), index)
    address = m.address_of(m.allocate_bytes(layout(type).size).storage)
    store(m, _descriptor(m, buffer, index), address, type)
    return sem.Array.of(index, len(buffer.layout.shape)), address


def ranked_descriptor(m: sem.Machine, unranked: sem.Datum) -> tuple[sem.Datum, ...]:
    """The one that an unranked descriptor points to."""
    rank, address = unranked
    m.undefined((rank < 0) | (rank > _MOST_RANK), "a descriptor's rank is out of range")
    return load(m, address, descriptor_type(m.concrete(sem.clamp(rank, 0, _MOST_RANK), "a rank"), rank.element))


def buffer_of(m: sem.Machine, descriptor: sem.Datum, element: Type) -> sem.Buffer:
    """The buffer that a ranked descriptor describes."""
    _, aligned, offset, *extents = descriptor
    shape, strides = (tuple(m.number(each) for each in row) for row in extents or ((), ()))
    for size in shape:
        m.undefined(size < 0, "a size is negative")
    return _view(m, aligned, element, shape, strides, m.number(offset, "an offset"))


def _view(
    m: sem.Machine, address: sem.Array, element: Type, shape: tuple[int, ...], strides: tuple[int, ...], offset: int
) -> sem.Buffer:
    scalar, vector = element.element, shape_of(element)
    if element.kind == "memref":
        raise sem.CannotRun("a buffer of buffers has no meaning")
    sem.require_unpadded(scalar, vector)
    storage, start = m.pointee(address)
    m.undefined(start < 0, sem.OUT_OF_BOUNDS)
    first = m.concrete(start, "an address")
    if storage.is_blank:  # Otherwise one that was aligned by hand would stay bytes, and each write would be done twice.
        storage.retyped(sem.carrier(scalar))
    typed = storage.retyped(sem.carrier(scalar), first)
    return sem.Buffer(typed, vector, sem.row_major(vector), 0, len(vector)).viewed(shape, strides, offset)
