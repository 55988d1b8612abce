"""What the `shape` ops compute on extent tensors and indices. Shapes that do not broadcast give poison."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce

from congrue.engine import semantics as sem
from congrue.engine.dialects.tensor import meanings as tensor
from congrue.engine.heads import Head
from congrue.engine.ir.types import I1, INDEX


def without_errors(meaning: Callable[..., sem.Array]) -> Callable[..., sem.Array]:
    def run(m: sem.Machine, head: Head, *operands: sem.Array) -> sem.Array:
        if any(each.kind not in ("tensor", "index", "int") for each in (*head.operand_types, head.type)):
            raise sem.CannotRun(f"{head.op.name} has a meaning on tensors and indices only")
        return tensor.fitted(m, meaning(m, head, *operands), head.type)

    return run


dim, get_extent, to_extent_tensor = tensor.dim, tensor.extract, tensor.cast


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


def size_to_index(m: sem.Machine, head: Head, size: sem.Array) -> sem.Array:
    return size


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
