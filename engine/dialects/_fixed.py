"""Ops that no rule builds: those of the skeleton, which keep their place, and pure ones without a meaning."""

from collections.abc import Sequence
from typing import Any

from congrue.engine.ir.types import Type
from congrue.engine.ops import Attrs, Effect, IllTyped, Work, define, per_element


def _refuse(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    raise IllTyped("a rule cannot build control flow or an op on buffers")


def define_fixed(name: str, arity: int, effect: Effect, **description: Any) -> None:
    description.setdefault("work", lambda _: Work())
    define(name, arity, effect=effect, infer=_refuse, **description)


def define_opaque(dialect: str, names: str) -> None:
    """Ops of which only this is known: their results follow from their operands. They are shared, or go if unused."""
    for name in names.split():
        define_fixed(f"{dialect}.{name}", 0, Effect.TRAPS, variadic=True, work=per_element(1), sample=lambda *_: None)
