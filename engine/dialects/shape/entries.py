"""What the entries of the `shape` ops share.

An error value is poison, so an operand that may hold one needs a result that can pass it on. Samples are on extent
tensors and indices, since the verifier cannot draw a `!shape.shape`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from congrue.engine import ops
from congrue.engine import semantics as sem
from congrue.engine.dialects.tensor.run_time_sizes import fitted
from congrue.engine.heads import Head
from congrue.engine.ir import types
from congrue.engine.ir.types import I64, INDEX, Type, parse_type
from congrue.engine.ops import ANY_ELEMENT, Sample, Work, require

if TYPE_CHECKING:
    from random import Random


SHAPE, SIZE = parse_type("!shape.shape"), parse_type("!shape.size")


def define(
    name: str,
    arity: int,
    infer: Callable[..., Type],
    meaning: Callable[..., Any],
    sample: Callable[..., Sample | None] = lambda random, wanted: None,
    **description: Any,
) -> None:
    ops.define(
        f"shape.{name}",
        arity,
        gives=ANY_ELEMENT,
        infer=infer,
        sample=sample,
        constant_type=lambda *_: INDEX,
        work=lambda head: Work(flops=bool(head.operand_types)),
        meaning=partial(_on_any_types, meaning),
        **description,
    )


def extents(length: int | None) -> Type:
    return types.tensor([length], INDEX)


def is_extents(type: Type) -> bool:
    return type.kind == "tensor" and type.rank == 1 and type.is_index


def lengths_of(operands: Sequence[Type]) -> list[Any]:
    require(all(each is SHAPE or is_extents(each) for each in operands), "expected shapes")
    return [None if each is SHAPE else each.shape[0] for each in operands]


def require_scalars(operands: Sequence[Type]) -> None:
    require(all(each in (INDEX, SIZE) for each in operands), "expected indices or sizes")


def some_extents(random: Random) -> Type:
    return extents(random.choice((None, None, 0, 1, 1, 2, 2, 3)))


def read_operands(m: sem.Machine, head: Head, operands: Sequence[sem.Array]) -> list[sem.Array]:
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
    return value if type is SHAPE else value.convert(I64) if type is SIZE else fitted(m, value, type)


def _on_any_types(meaning: Callable[..., Any], m: sem.Machine, head: Head, *operands: sem.Array) -> list[sem.Array]:
    """Extends a meaning from extent tensors and indices to `!shape.shape` and `!shape.size`."""
    made = meaning(m, head, *read_operands(m, head, operands))
    return [_written(m, *each) for each in zip(made if isinstance(made, list) else [made], head.types)]


def unchanged(m: sem.Machine, head: Head, value: sem.Array) -> sem.Array:
    return value
