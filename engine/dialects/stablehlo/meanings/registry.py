"""The table of meanings, and the undefined behaviour that all of them share."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from congrue.engine.heads import Head
from congrue.engine.ir.types import Type
from congrue.engine.ops import Effect, IllTyped
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.interpreter import Machine
from congrue.engine.semantics.outcomes import Datum

Meaning = TypeVar("Meaning", bound=Callable[..., Any])

MEANINGS: dict[str, Callable[..., Any]] = {}


def means(*names: str) -> Callable[[Meaning], Meaning]:
    def register(function: Meaning) -> Meaning:
        MEANINGS.update((name if "." in name else f"stablehlo.{name}", function) for name in names)
        return function

    return register


def type_of(x: Array) -> Type:
    return x.element.with_shape(x.shape)


def run(m: Machine, head: Head, *operands: Datum) -> Datum:
    op = head.op
    if op.effect.floats and any(each.is_shaped and each.element.kind == "other" for each in head.operand_types):
        raise CannotRun(f"{op.name} is given quantised or unknown elements")
    # What `--allow nnan` or `ninf` poisons flows on, so that moving an op past a reshape adds no undefined behaviour.
    if op.effect.floats and m.settings.allow.isdisjoint(("nnan", "ninf")):
        operands = tuple([m.defined(each) if type(each) is Array else each for each in operands])
    dynamic = not all(each.is_static for each in head.operand_types)
    if dynamic and op.effect is Effect.PURE:
        _require_agreement(m, head, operands)
    result = MEANINGS[op.name](m, head, *operands)
    if (dynamic or op.effect is Effect.TRAPS) and type(result) is Array:
        fits = all(wanted in (None, size) for wanted, size in zip(head.type.shape, result.shape))
        m.undefined(not fits, "the result does not have the shape of its type")
    return result


def _require_agreement(m: Machine, head: Head, operands: Sequence[Datum]) -> None:
    """Dynamic shapes must be ones that the verifier would accept, were they static."""
    op = head.op
    if op.payloads or op.explicit_type or head.type.encoding or any(type(each) is not Array for each in operands):
        return
    try:
        op.infer(head.attrs, [type_of(each) for each in operands], head.type)
    except IllTyped as error:
        m.undefined(True, f"the operands' shapes disagree: {error}")
