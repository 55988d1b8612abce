"""What the ops of the `vector` dialect share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed, define_in_place
from congrue.engine.ir.attributes import Attribute
from congrue.engine.ir.types import Type
from congrue.engine.ops import Effect, per_element

MASK = "vector mask"  # in the machine's state: that of the `vector.mask` around the op being run


def shape_of(type: Type) -> tuple[int, ...]:
    if not type.is_static:
        raise sem.CannotRun("a scalable vector")
    return type.shape


@contextmanager
def masked(m: sem.Machine, mask: sem.Array) -> Iterator[None]:
    m.state[MASK] = mask
    try:
        yield
    finally:
        del m.state[MASK]


def require_alike(m: sem.Machine, *shapes: Sequence[int]) -> None:
    """MLIR's verifier takes `[4]` for `4` in some ops, which then fit only where `vscale` is 1."""
    m.undefined(len(set(map(tuple, shapes))) > 1, "the operands' shapes disagree")


def define_pure(
    name: str, meaning: Callable[..., Any], accumulation: Any = None, fuses: bool = False, **attributes: Attribute
) -> None:
    """An op that is shared, and goes if unused. No rule builds it, and it is never folded."""
    define_fixed(
        f"vector.{name}",
        0,
        Effect.TRAPS,
        variadic=True,
        attributes=attributes,
        work=per_element(1),
        sample=lambda *_: None,
        meaning=meaning,
        # The folder would not see a `vector.mask` around it, and back ends look for masks and steps in this form.
        folds=False,
        accumulation=accumulation,
        fuses=fuses,
    )


def define_pinned(name: str, arity: int, meaning: Callable[..., Any], **attributes: Attribute) -> None:
    """An op that keeps its place."""
    define_in_place(f"vector.{name}", arity, meaning, variadic=True, attributes=attributes)
