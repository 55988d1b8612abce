"""How the ops of this dialect are described, and how they spell their flags."""

from collections.abc import Callable, Sequence
from typing import Any

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.dialects._flags import FLAG_ATTRIBUTES, set_of, unit
from congrue.engine.heads import Head, intern_head
from congrue.engine.ir.attributes import Attribute, integer
from congrue.engine.ir.types import Type
from congrue.engine.ops import FAST_MATH, OVERFLOW, Effect, Twin, lookup


def bit_set(*family: str) -> Attribute:
    """Flags as the bits of a number, the first of them lowest."""
    number = integer("i32")
    return Attribute(
        lambda text: frozenset(flag for place, flag in enumerate(family) if number.read(text) >> place & 1),
        lambda flags: number.write(sum(1 << family.index(flag) for flag in flags)),
        choices=family,
    )


def _overflow() -> Attribute:
    as_number, as_words = bit_set(*OVERFLOW), set_of("#llvm.overflow", OVERFLOW)
    return Attribute(
        lambda text: (as_words if text.startswith("#") else as_number).read(text), as_number.write, choices=OVERFLOW
    )


_FLAG_ATTRIBUTES = {
    **{name: FLAG_ATTRIBUTES[name] for name in ("isExact", "nonNeg")},
    "isDisjoint": unit("disjoint"),
    "overflowFlags": _overflow(),
    "fastmathFlags": set_of("#llvm.fastmath", FAST_MATH),
}
# For an op that applies these flags itself, since they do not act on each element of its result alike.
OWN_FAST_MATH = {"fastmathFlags": _FLAG_ATTRIBUTES["fastmathFlags"].optional(())}


def define(name: str, arity: int, meaning: Callable[..., Any] | None, **description: Any) -> None:
    define_fixed(f"llvm.{name}", arity, Effect.WRITES, meaning=meaning, flag_attributes=_FLAG_ATTRIBUTES, **description)


def head_of(name: str, operands: Sequence[Type], result: Type, **given: Any) -> Head:
    """The head of another dialect's op, whose types may be this one's."""
    op = lookup(name)
    assert op is not None
    attrs = {each: given.get(each, kind.default) for each, kind in op.attributes.items()}
    if op.flags:
        attrs["flags"] = frozenset(given.get("flags", ())).intersection(op.flags)
    return intern_head(op, attrs, tuple(operands), result)


def twin_head(name: str, head: Head) -> Head:
    return head_of(name, head.operand_types, head.type, **head.attrs)


def define_twin(name: str, twin: str, **description: Any) -> None:
    """An op that means what one of another dialect does, with the same attributes and flags."""
    other = lookup(twin)
    assert other is not None

    def meaning(m: sem.Machine, head: Head, *operands: sem.Datum) -> list[sem.Datum]:
        return m.apply(twin_head(twin, head), *operands)

    description = {"attributes": other.attributes, "flags": other.flags, "variadic": other.variadic, **description}
    define(name, other.arity, meaning, twin=Twin(twin, lambda head: twin_head(twin, head)), **description)
