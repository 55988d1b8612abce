"""The undefined behaviour that all StableHLO and CHLO ops share: poison, and sizes that turn out not to fit."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from congrue.engine import semantics as sem
from congrue.engine.heads import Head
from congrue.engine.ir.text import split
from congrue.engine.ir.types import Type
from congrue.engine.ops import Attrs, Effect, OpDef


def type_of(x: sem.Array) -> Type:
    return x.element.with_shape(x.shape)


def run_checked(meaning: Callable[..., Any], m: sem.Machine, head: Head, *operands: sem.Datum) -> sem.Datum:
    op = head.op
    if op.effect.floats and any(each.is_shaped and each.element.kind == "other" for each in head.operand_types):
        raise sem.CannotRun(f"{op.name} is given quantised or unknown elements")
    # What `--allow nnan` or `ninf` poisons flows on, so that moving an op past a reshape adds no undefined behaviour.
    if op.effect.floats and m.settings.allow.isdisjoint(("nnan", "ninf")):
        operands = tuple([m.defined(each) if type(each) is sem.Array else each for each in operands])
    if op.effect is not Effect.TRAPS and all(each.is_static for each in head.operand_types) and head.type.is_static:
        return meaning(m, head, *operands)
    if op.effect is Effect.PURE and not op.payloads and not op.explicit_type:
        with fitting(m):
            inferred(op, head.attrs, operands, head.type)
    made = meaning(m, head, *operands)
    for result, declared in zip(made if type(made) is list else [made], head.types):
        if type(result) is sem.Array:
            m.undefined(not _has_type(result, declared), "the result does not have the shape of its type")
    return made


def bounds(type: Type) -> tuple[int | None, ...]:
    """The most elements that each dimension may have; None where there is no limit."""
    found = re.fullmatch(r"#(?:stablehlo|mhlo)\.(?:bounds<|type_extensions<bounds = \[)(.*?)\]?>", type.encoding)
    limits = [int(each) if each.isdigit() else None for each in split(found[1])] if found else [None] * len(type.shape)
    return tuple([limit if size is None else size for size, limit in zip(type.shape, limits)])


def _has_type(x: sem.Array, type: Type) -> bool:
    if type.kind != "tensor" or not type.is_ranked:
        return True
    return x.rank == type.rank and all(
        wanted in (None, size) and (most is None or size <= most)
        for size, wanted, most in zip(x.shape, type.shape, bounds(type))
    )


@contextmanager
def fitting(m: sem.Machine) -> Iterator[None]:
    """Sizes found at run time must be ones that the verifier would accept, were they static."""
    try:
        yield
    except ValueError as error:
        m.undefined(True, f"the operands' shapes disagree: {error}")


def inferred(op: OpDef, attrs: Attrs, operands: Sequence[sem.Datum], declared: Type) -> Type:
    """The static type of the result on these operands. Only its element is taken from the declared one."""
    if any(type(each) is not sem.Array for each in operands) or declared.kind == "tuple":
        return declared
    return op.infer(
        attrs, [type_of(each) for each in operands], declared.element.with_shape(()) if declared.is_shaped else None
    )


def require_one_shape(m: sem.Machine, operands: Sequence[sem.Array]) -> None:
    m.undefined(len({each.shape for each in operands}) > 1, "the operands' shapes disagree")
