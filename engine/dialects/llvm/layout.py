"""Where the parts of a value lie in memory, as on x86-64."""

import re
from typing import NamedTuple

from congrue.engine import semantics as sem
from congrue.engine.ir.types import I64, Type, llvm_array, parse_type
from congrue.engine.memory import cached_for_run

POINTER = parse_type("!llvm.ptr")

_PACKED = re.compile(r'!llvm\.struct<\s*(?:"[^"]*"\s*,\s*)?packed')
_WIDEST_ALIGNMENT = 16  # bytes, of a scalar


class Layout(NamedTuple):
    size: int  # bytes from one to the next in an array
    alignment: int
    offsets: tuple[int, ...] = ()  # of a struct's fields


def is_pointer(type: Type) -> bool:
    return type.text.startswith(POINTER.text)


def holds_pointer(type: Type) -> bool:
    return is_pointer(type.element) or any(map(holds_pointer, set(type.members)))


def element_of(type: Type) -> Type:
    """That of the Array which holds such a scalar or vector."""
    if is_pointer(type.element):
        return I64
    if not (type.is_integer or type.is_float):
        raise sem.CannotRun(f"a value of type {type} has no meaning")
    return type.element


def is_bit_packed(type: Type) -> bool:
    """A vector has no room between its elements, although an array of them may."""
    return type.kind == "vector" and sem.stored_bits(element_of(type)) != element_of(type).width


@cached_for_run(1 << 10)
def layout(type: Type) -> Layout:
    if array := llvm_array(type):
        member = layout(array[1])
        return Layout(array[0] * member.size, member.alignment)
    if type.kind == "tuple":
        end, alignment, offsets = 0, 1, []
        for member in map(layout, type.members):
            own = 1 if _PACKED.match(type.text) else member.alignment
            offsets.append(_rounded_up(end, own))
            end, alignment = offsets[-1] + member.size, max(alignment, own)
        return Layout(_rounded_up(end, alignment), alignment, tuple(offsets))
    if type.size is None:
        raise sem.CannotRun(f"{type} has no fixed size")
    size = max(8, 1 << (type.size * element_of(type).width - 1).bit_length()) // 8
    return Layout(size, size if type.is_shaped else min(size, _WIDEST_ALIGNMENT))


def fields(type: Type) -> list[tuple[int, Type]]:
    """The members of a struct or an array, each after its offset."""
    if array := llvm_array(type):
        return [(number * layout(array[1]).size, member) for number, member in enumerate(type.members)]
    return list(zip(layout(type).offsets, type.members))


def _rounded_up(size: int, alignment: int) -> int:
    return size + -size % alignment
