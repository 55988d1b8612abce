"""How `arith` spells its flags. The `math` and `complex` dialects borrow its attributes."""

from collections.abc import Collection
from functools import partial

from congrue.engine import ops
from congrue.engine.ir.attributes import Attribute
from congrue.engine.ir.text import inside, split


def unit(flag: str) -> Attribute:
    return Attribute(lambda _: {flag}, lambda _: "", choices=(flag,))


def set_of(spelling: str, family: tuple[str, ...]) -> Attribute:
    def read(text: str) -> Collection[str]:
        words = set(split(inside(text))) - {"none"}
        return frozenset(family if words == {"fast"} else words)

    return Attribute(read, lambda flags: f"{spelling}<{', '.join(flags)}>", choices=family)


FLAG_ATTRIBUTES = {
    "isExact": unit("exact"),
    "nonNeg": unit("nneg"),
    "overflowFlags": set_of("#arith.overflow", ops.OVERFLOW),
    "fastmath": set_of("#arith.fastmath", ops.FAST_MATH),
}

define = partial(ops.define, flag_attributes=FLAG_ATTRIBUTES)
