"""What the `shape` ops compute. An error value is poison, and a constraint that fails ends the run."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from congrue.engine import semantics as sem
from congrue.engine.dialects.shape.inference import SHAPE, SIZE
from congrue.engine.dialects.tensor import meanings as tensor
from congrue.engine.heads import Head
from congrue.engine.ir.types import I1, I64, INDEX, Type


def _read(m: sem.Machine, head: Head, operands: Sequence[sem.Array]) -> list[sem.Array]:
    """With sizes as indices. One that no op of this dialect made is a 64-bit name."""
    read = []
    for value, type in zip(operands, head.operand_types):
        if not isinstance(value, sem.Array) or (type.kind == "other" and value.rank != (type is SHAPE)):
            raise sem.CannotRun(f"{head.op.name} has no meaning on this {type}")
        if type is SIZE:
            m.undefined(value.frozen().convert(INDEX).convert(I64).ne(value.frozen()), "a size does not fit an index")
        read.append(value.convert(INDEX) if type is SIZE else value)
    return read


def _written(m: sem.Machine, value: sem.Array, type: Type) -> sem.Array:
    return value if type is SHAPE else value.convert(I64) if type is SIZE else tensor.fitted(m, value, type)


def on_any_types(meaning: Callable[..., Any]) -> Callable[..., list[sem.Array]]:
    """Extends a meaning from extent tensors and indices to `!shape.shape` and `!shape.size`."""

    def run(m: sem.Machine, head: Head, *operands: sem.Array) -> list[sem.Array]:
        made = meaning(m, head, *_read(m, head, operands))
        return [_written(m, *each) for each in zip(made if isinstance(made, list) else [made], head.types)]

    return run


def _same(m: sem.Machine, head: Head, value: sem.Array) -> sem.Array:
    return value


dim, get_extent = tensor.dim, tensor.extract
to_extent_tensor = from_extent_tensor = size_to_index = index_to_size = _same


def const_size(m: sem.Machine, head: Head) -> sem.Array:
    return sem.Array.of(INDEX, head.attrs["value"])


def from_extents(m: sem.Machine, head: Head, *sizes: sem.Array) -> sem.Array:
    return sem.stack(sizes) if sizes else tensor.index_vector(())


def split_at(m: sem.Machine, head: Head, shape: sem.Array, index: sem.Array) -> list[sem.Array]:
    m.undefined((index < -shape.size) | (index > shape.size), "out-of-bounds access")
    place = m.concrete(index, "an index")
    return [shape[:place], shape[place:]]


def shape_of(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    return tensor.index_vector(x.shape)


def const_shape(m: sem.Machine, head: Head) -> sem.Array:
    return sem.Array.from_constant(head.attrs["shape"])


def concat(m: sem.Machine, head: Head, *shapes: sem.Array) -> sem.Array:
    return sem.concatenate(shapes)


def rank(m: sem.Machine, head: Head, shape: sem.Array) -> sem.Array:
    return sem.Array.of(INDEX, shape.size)


def num_elements(m: sem.Machine, head: Head, shape: sem.Array) -> sem.Array:
    return sem.total(shape, operator.mul, 1)


def add(m: sem.Machine, head: Head, a: sem.Array, b: sem.Array) -> sem.Array:
    return a + b


def mul(m: sem.Machine, head: Head, a: sem.Array, b: sem.Array) -> sem.Array:
    return a * b


def div(m: sem.Machine, head: Head, a: sem.Array, b: sem.Array) -> sem.Array:
    return m.compute("arith.floordivsi", a, b)


def _broadcast(shapes: Sequence[sem.Array]) -> tuple[sem.Array, sem.Array]:
    """The extents, and where they clash."""
    length = max(each.size for each in shapes)
    aligned = [sem.concatenate([sem.Array.full(INDEX, (length - each.size,), 1), each]) for each in shapes]
    result = reduce(lambda a, b: sem.where(a.eq(1), b, a), aligned)
    return result, reduce(operator.or_, (each.ne(1) & each.ne(result) for each in aligned))


def broadcast(m: sem.Machine, head: Head, *shapes: sem.Array) -> sem.Array:
    result, clashes = _broadcast(shapes)
    return result.poison_where(clashes)


def is_broadcastable(m: sem.Machine, head: Head, *shapes: sem.Array) -> sem.Array:
    return ~sem.any_of(_broadcast(shapes)[1])


def shape_eq(m: sem.Machine, head: Head, first: sem.Array, *others: sem.Array) -> sem.Array:
    if any(each.size != first.size for each in others):
        return sem.Array.of(I1, 0)
    return reduce(operator.and_, (sem.all_of(first.eq(each)) for each in others), sem.Array.of(I1, 1))


def const_witness(m: sem.Machine, head: Head) -> sem.Array:
    return sem.Array.of(I64, int(head.attrs["passing"]))


def _require(m: sem.Machine, condition: sem.Array) -> None:
    if m.settings.is_judged:
        m.abort(~m.defined(condition, "a branch condition"), "a failed shape constraint")
    else:
        m.undefined(~condition, "a shape constraint fails")


def cstr_require(m: sem.Machine, head: Head, condition: sem.Array) -> sem.Array:
    _require(m, condition)
    return sem.Array.of(I64, 1)


def cstr_eq(m: sem.Machine, head: Head, *shapes: sem.Array) -> sem.Array:
    return cstr_require(m, head, shape_eq(m, head, *_read(m, head, shapes)) if shapes else sem.Array.of(I1, 1))


def cstr_broadcastable(m: sem.Machine, head: Head, *shapes: sem.Array) -> sem.Array:
    return cstr_require(m, head, is_broadcastable(m, head, *_read(m, head, shapes)))


def assuming_all(m: sem.Machine, head: Head, *witnesses: sem.Array) -> sem.Array:
    return sem.where(reduce(operator.or_, (each.eq(0) for each in witnesses)), sem.Array.of(I64, 0), 1)


def assuming(m: sem.Machine, head: Head, witness: sem.Array) -> list[sem.Datum]:
    _require(m, witness.ne(0))
    return m.call(m.regions[0])
