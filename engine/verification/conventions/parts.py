"""The parameters or results that carry one value, above all in the calling conventions of the `llvm` dialect.

A struct counts as its members, so an exploded descriptor, a returned one and packed results are all the same.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from congrue.engine.dialects.llvm import descriptors
from congrue.engine.dialects.llvm.layout import is_pointer
from congrue.engine.ir.types import I8, I32, I64, Type, parse_type
from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.buffers import Buffer, is_spaced
from congrue.engine.semantics.interpreter import Machine
from congrue.engine.semantics.memory_access import ADDRESS_BITS
from congrue.engine.semantics.outcomes import Datum
from congrue.engine.verification.programs import flattened

# What the outside can tell of a pointer: the bytes from there to the end of its allocation.
POINTEE = parse_type("memref<?xi8>")


class Parts(NamedTuple):
    types: tuple[Type, ...]
    split: Callable[[Machine, Datum], list[Datum]] = lambda m, value: [value]
    join: Callable[[Machine, Sequence[Datum]], Datum] = lambda m, values: values[0]
    index_width: int | None = None  # which they take for granted


def leaves(types: Sequence[Type]) -> list[Type]:
    return [leaf for each in types for leaf in flattened(each)]


def members(values: Sequence[Datum], types: Sequence[Type]) -> list[Datum]:
    """With each tuple replaced by its members."""
    pairs = zip(values, types)
    return [leaf for x, type in pairs for leaf in (members(x, type.members) if type.kind == "tuple" else [x])]


def grouped(values: Iterator[Datum], types: Sequence[Type]) -> list[Datum]:
    """The inverse of `members`."""
    return [tuple(grouped(values, type.members)) if type.kind == "tuple" else next(values) for type in types]


def struct_of(types: Sequence[Type]) -> Type:
    return parse_type(f"!llvm.struct<({', '.join(map(str, types))})>")


def lowerings(type: Type, inner: Sequence[Type]) -> Iterator[Parts]:
    """The ways in which the first few of the inner types are what MLIR's type converter makes of this one."""
    for lowered in _candidates(type, inner[0]):
        wanted = flattened(lowered)
        fits = (a is b or (is_pointer(a) and is_pointer(b)) for a, b in zip(wanted, inner))
        if len(wanted) <= len(inner) and all(fits):
            yield _lowering(type, lowered, tuple(inner[: len(wanted)]))
    if type is POINTEE and is_pointer(inner[0]):
        yield _lowering(type, inner[0], (inner[0],))._replace(join=lambda m, values: pointee(m, values[0]))


def _candidates(type: Type, first: Type) -> Iterator[Type]:
    if type.kind == "memref":
        yield from (descriptors.descriptor_type(type.rank, index) for index in (I64, I32))
        yield from [first] * (is_pointer(first) and type.is_static and not is_spaced(type))
        return
    lowered = struct_of(type.members * 2) if type.kind == "complex" else first
    for size in reversed(type.shape[:-1]):
        lowered = parse_type(f"!llvm.array<{size} x {lowered}>")
    if descriptors.is_lowering(type, lowered):
        yield lowered


def _lowering(type: Type, lowered: Type, types: tuple[Type, ...]) -> Parts:
    index = descriptors.index_type(type, lowered)
    return Parts(
        types,
        lambda m, value: members([descriptors.lowered(m, value, type, lowered)], [lowered]),
        lambda m, values: descriptors.raised(m, grouped(iter(values), [lowered])[0], lowered, type),
        index.width if index else None,
    )


def pointee(m: Machine, pointer: Array) -> Buffer:
    """As a `POINTEE`. The address itself says nothing, since another program may allocate in another order."""
    if not 0 < m.concrete(pointer >> ADDRESS_BITS, "an address") <= len(m.addressed):
        return m.allocate(Array.full(I8, (0,), 0))
    storage, offset = m.pointee(pointer)
    memory, start = storage.retyped(I8), m.concrete(offset, "an address")
    return Buffer(memory, (memory.contents.size - start if 0 <= start <= memory.contents.size else 0,), (1,), start)
