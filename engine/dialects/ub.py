"""The `ub` dialect."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from congrue.engine import sampling
from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.ir import attributes
from congrue.engine.ir.types import Type
from congrue.engine.ops import Attrs, Effect, Sample, Work, define, require

if TYPE_CHECKING:
    from random import Random

    from congrue.engine.heads import Head


def _poison(machine: sem.Machine, head: Head) -> sem.Array:
    if not head.type.is_static or head.type.kind in ("memref", "tuple"):
        raise sem.CannotRun(f"poison of type {head.type}")
    return sem.Array.poisoned(head.type.element, head.type.shape)


def _infer(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    assert wanted is not None
    require(wanted.is_static or wanted.kind == "vector", "poison has no meaning without a shape")
    return wanted


def _sample(random: Random, wanted: Type | None) -> Sample | None:
    type = wanted or sampling.element(random)
    return Sample({}, [], type) if type.is_static else None


define(
    "ub.poison",
    attributes={"value": attributes.TEXT.optional("#ub.poison")},
    explicit_type=True,
    infer=_infer,
    sample=_sample,
    work=lambda _: Work(),
    meaning=_poison,
)
define_fixed("ub.unreachable", 0, Effect.WRITES, meaning=lambda machine, head: machine.undefined(True, "unreachable"))
