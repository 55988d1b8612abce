"""What the ops of the `vector` dialect share."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed, define_in_place
from congrue.engine.ir.attributes import Attribute
from congrue.engine.ir.types import Type, parse_type
from congrue.engine.ops import Effect, define, per_element, require

if TYPE_CHECKING:
    from random import Random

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


def define_typed(name: str, arity: int, meaning: Callable[..., Any], **description: Any) -> None:
    """An op that rules may build. It is never folded either."""
    description.setdefault("work", per_element(1))
    define(f"vector.{name}", arity, effect=Effect.TRAPS, meaning=meaning, folds=False, **description)


def require_vectors(*operands: Type) -> None:
    require(all(each.kind == "vector" and each.size for each in operands), "expected a vector of a fixed size")


def sample_vector(random: Random, wanted: Type | None, kinds: Collection[str] = sampling.NUMBERS) -> Type | None:
    if wanted is not None:
        return wanted if wanted.kind == "vector" and wanted.is_static and wanted.element.kind in kinds else None
    return vector([size or 1 for size in sampling.shape(random, least_rank=1)], sampling.element(random, kinds))


def vector(shape: Sequence[int | None], element: Type) -> Type:
    return parse_type(f"vector<{''.join(f'{size}x' for size in shape)}{element}>")


def define_pinned(name: str, arity: int, meaning: Callable[..., Any], **attributes: Attribute) -> None:
    """An op that keeps its place."""
    define_in_place(f"vector.{name}", arity, meaning, variadic=True, attributes=attributes)
