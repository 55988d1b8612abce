"""Ops that no rule builds: those of the skeleton, which keep their place, and pure ones without a meaning."""

from collections.abc import Callable
from typing import Any

from congrue.engine.ops import Effect, Work, define, never_built, per_element


def define_fixed(name: str, arity: int, effect: Effect, **description: Any) -> None:
    description.setdefault("work", lambda _: Work())
    define(name, arity, effect=effect, infer=never_built, **description)


def define_in_place(name: str, arity: int, meaning: Callable[..., Any], **description: Any) -> None:
    """An op that can be run, and that the passes know nothing of."""
    define_fixed(name, arity, Effect.WRITES, meaning=meaning, **description)


def define_opaque(dialect: str, names: str) -> None:
    """Ops of which only this is known: their results follow from their operands. They are shared, or go if unused."""
    for name in names.split():
        define_fixed(f"{dialect}.{name}", 0, Effect.TRAPS, variadic=True, work=per_element(1), sample=lambda *_: None)
