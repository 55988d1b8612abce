"""Small questions about StableHLO terms, which the searches and the rules both ask."""

from typing import Any

from congrue.engine.heads import Body
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.types import Type
from congrue.engine.terms import Term, constant


def is_mapped(x: Term) -> bool:
    return bool(x.key) and ("hlo_elementwise" in x.head.op.classes or x.key in ("stablehlo.select", "stablehlo.clamp"))


def splat(x: Term, type: Type) -> Constant | None:
    """The same bits in every element of another shape."""
    return x.constant.repeated(type) if x.constant else None


def filled(type: Type, values: Any) -> Term:
    """A constant as a term that can be used several times."""
    return constant(type, values, "stablehlo.constant")


def overwrites(body: Body | str) -> bool:
    """Whether the body of a scatter only gives the update."""
    if not isinstance(body, Body) or len(body.block.arguments) != 2:
        return False
    return list(body.block.ops[-1].operands) == body.block.arguments[1:] and not body.captures
