"""Guards on the bounds of integers, in the terms of StableHLO, and on which conversions lose nothing."""

from congrue.engine.analysis import ranges
from congrue.engine.analysis.facts import bounds_of, range_of
from congrue.engine.dialects.stablehlo.elementwise import is_natural_order
from congrue.engine.ir.constants import float_dtype, float_info
from congrue.engine.ir.types import Type, integer
from congrue.engine.language.helpers import helper
from congrue.engine.terms import Term


@helper
def bounds(x: Term) -> ranges.Bounds:
    """The least and the greatest value of an integer."""
    return bounds_of(x)


@helper
def is_natural(order: str, x: Term) -> bool:
    """Whether a `compare_type` is the one that the operands' type suggests."""
    return is_natural_order(order, x.type)


@helper
def decided(direction: str, x: Term, y: Term) -> bool | None:
    """The result of comparing two integers, if their bits and bounds settle it."""
    if y.type.element is x.type.element and x.type.is_integer:
        return ranges.compare(direction.lower(), ranges.reads_signed(x.type), range_of(x), range_of(y))
    both = integer(max(x.type.width, y.type.width) + 1)
    return ranges.compare(direction.lower(), True, *(ranges.spanning(both, *bounds(each)) for each in (x, y)))


_IEEE = ("f16", "bf16", "f32", "f64", "f8E5M2")


@helper
def holds_all(wide: Type, x: Term) -> bool:
    """Whether converting x to this type keeps every value."""
    source, target = x.type.element, wide.element
    if source.is_integer and target.is_integer:
        least, most = ranges.full(target.width).bounds(ranges.reads_signed(target))
        return least <= bounds(x)[0] and bounds(x)[1] <= most
    if target.text not in _IEEE or not (source.is_integer or source.text in (*_IEEE, "f8E4M3FN")):
        return False

    room = float_info(float_dtype(target))
    if source.is_integer:
        return max(map(abs, bounds(x))) <= 2 << int(room.nmant)
    own = float_info(float_dtype(source))
    return bool(own.nmant <= room.nmant and own.nexp <= room.nexp)


@helper
def is_signed(x: Term | Type) -> bool:
    """Whether the elements are real numbers whose negation is exact, or wraps as their products do."""
    type = x.type if isinstance(x, Term) else x
    return type.element.text in _IEEE or (type.is_integer and not type.is_unsigned and not type.is_bool)
