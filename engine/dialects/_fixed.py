"""What the ops of the skeleton share: they keep their place, and no rule builds one."""

from collections.abc import Sequence
from typing import Any

from congrue.engine.ir.types import Type
from congrue.engine.ops import Attrs, Effect, IllTyped, Work, define


def _refuse(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    raise IllTyped("a rule cannot build control flow or an op on buffers")


def define_fixed(name: str, arity: int, effect: Effect, **description: Any) -> None:
    description.setdefault("work", lambda _: Work())
    define(name, arity, effect=effect, infer=_refuse, **description)
