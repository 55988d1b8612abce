"""What the ops mean that make a buffer or end its life."""

from collections.abc import Sequence
from dataclasses import replace

from congrue.engine import semantics as sem
from congrue.engine.dialects.tensor.mixed import merge
from congrue.engine.dialects.tensor.run_time_sizes import read_sizes
from congrue.engine.heads import Head
from congrue.engine.ir.affine import parse_map
from congrue.engine.ir.text import split
from congrue.engine.ir.types import Type


def _layout(type: Type, shape: Sequence[int], symbols: Sequence[int]) -> tuple[int, Sequence[int], int]:
    """The offset, the strides and the size of the memory. Without symbols, what the type leaves open is compact."""
    found = sem.strided_layout(type)
    if symbols and type.encoding.startswith("affine_map<"):
        found = sem.linear_layout(parse_map(split(type.encoding)[0]), symbols)
    elif symbols and found:
        (offset,), strides = merge([found[:1], found[1]], symbols)
        found = offset, tuple(strides)
    return sem.spaced(type, shape, None, found)


def fresh(m: sem.Machine, type: Type, shape: Sequence[int], symbols: Sequence[int] = ()) -> sem.Buffer:
    """A buffer of poison. The shape leaves out the axes of a vector element."""
    element, vector = sem.element_parts(type)
    if type.encoding.startswith(("strided<", "affine_map<")):
        offset, strides, size = _layout(type, shape, symbols)
        whole = m.allocate(sem.Array.poisoned(element, (size, *vector)))
        return replace(whole, vector_rank=len(vector)).viewed(shape, strides, offset)
    return replace(m.allocate(sem.Array.poisoned(element, (*shape, *vector))), vector_rank=len(vector))


def allocate(m: sem.Machine, head: Head, *operands: sem.Array) -> sem.Buffer:
    """The operands are the dynamic sizes, and then the symbols of the layout."""
    type = head.types[0]
    count = type.shape.count(None)
    shape = read_sizes(m, merge([type.shape], operands)[0])
    made = fresh(m, type, shape, [m.concrete(each, "a symbol") for each in operands[count:]])
    if operands[count:]:
        m.undefined(sem.is_crowded(made), "the layout gives two elements one place")
    return made


def allocate_on_stack(m: sem.Machine, head: Head, *operands: sem.Array) -> sem.Buffer:
    m.stack.append(allocate(m, head, *operands))
    m.stack[-1].storage.may_be_freed = False
    return m.stack[-1]


def stack_scope(m: sem.Machine, head: Head) -> list[sem.Datum]:
    outer, m.stack = m.stack, []
    try:
        results = m.call(m.regions[0])
        for each in m.stack:
            each.storage.free(m.active)
        return results
    finally:
        m.stack = outer


def holding(m: sem.Machine, type: Type, contents: sem.Array) -> sem.Buffer:
    """A new buffer of this type, with these contents."""
    vector = sem.element_parts(type)[1]
    if not type.encoding:
        return replace(m.allocate(contents), vector_rank=len(vector))
    made = fresh(m, type, contents.shape[: contents.rank - len(vector)])
    m.store(made, contents)
    return made


def reallocate(m: sem.Machine, head: Head, old: sem.Buffer, *size: sem.Array) -> sem.Buffer:
    made = allocate(m, head, *size)
    kept = [min(old.shape[0], made.shape[0])]
    m.store(made.viewed(kept, [1], 0), m.load(old.viewed(kept, old.layout.strides, old.layout.offset)))
    m.free(old)
    made.storage.has_open_place = sem.is_callers(m, old) or old.storage.has_open_place
    return made
