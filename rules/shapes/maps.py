"""Affine maps with their operands worked in."""

from collections.abc import Sequence
from dataclasses import replace

from congrue.engine.dialects.affine.composition import Definition, composed
from congrue.engine.ir.affine import AffineMap, dim, symbol
from congrue.engine.language.helpers import Declined, helper
from congrue.engine.terms import Term


def _definition(operand: Term) -> Definition[Term]:
    if operand.constant and isinstance(value := operand.constant.value, int):
        return value
    return (operand.attrs["map"], operand.args) if operand.key == "affine.apply" else None


@helper
def absorbed(map: AffineMap, operands: Sequence[Term]) -> tuple[AffineMap, tuple[Term, ...]] | None:
    """With constants and `affine.apply` worked in, and each operand and result once; None if that changes nothing."""
    try:
        made, args = composed(map, operands, _definition) or (map, tuple(operands))
    except OverflowError as error:
        raise Declined(str(error)) from None
    made = replace(made, results=tuple(dict.fromkeys(made.results)))
    return None if (made, args) == (map, tuple(operands)) else (made, args)


@helper
def only_operand(map: AffineMap) -> bool:
    return map.dims + map.symbols == 1 and map.results in ((dim(0),), (symbol(0),))
