"""What is known about the values of integers, and which conversions lose nothing."""

from collections.abc import Sequence

from congrue.engine.dialects.stablehlo.elementwise import natural_order
from congrue.engine.ir.constants import float_dtype, float_info
from congrue.engine.ir.types import Type
from congrue.engine.language.helpers import helper
from congrue.engine.terms import Analysis, Term

Bounds = tuple[int, int]

_MOVES = {
    f"stablehlo.{name}"
    for name in ("reshape", "transpose", "broadcast_in_dim", "slice", "reverse", "dynamic_slice", "gather", "convert")
}
_MIXES = {"stablehlo.pad": 0, "stablehlo.concatenate": 0, "stablehlo.select": 1}  # with the first operand that counts
_COMPUTES = {
    f"stablehlo.{name}"
    for name in ("add", "subtract", "multiply", "divide", "remainder", "maximum", "minimum", "clamp", "and", "negate")
}


def _limits(type: Type) -> Bounds:
    if type.is_unsigned or type.is_bool:
        return 0, (1 << type.width) - 1
    return -(1 << type.width - 1), (1 << type.width - 1) - 1


def _computed(name: str, operands: Sequence[Bounds]) -> Sequence[int]:
    """Numbers whose least and greatest bound the result, were there no overflow; none if nothing is known."""
    (a, b), (c, d) = operands[0], operands[-1]
    if name == "clamp":
        return [min(max(low, x), high) for low, x, high in zip(*operands)]
    if name in ("divide", "remainder"):
        return () if a < 0 or c <= 0 else (a // d, b // c) if name == "divide" else (0, min(b, d - 1))
    if name == "and":
        tops = [high for low, high in operands if low >= 0]
        return (0, min(tops)) if tops else ()
    return {
        "add": (a + c, b + d),
        "subtract": (a - d, b - c),
        "multiply": (a * c, a * d, b * c, b * d),
        "maximum": (max(a, c), max(b, d)),
        "minimum": (min(a, c), min(b, d)),
        "negate": (-a, -b),
    }[name]


def _bounds(x: Term) -> Bounds | None:
    if x.type.kind != "tensor" or x.type.element.kind != "int":
        return None
    (least, most), found = _limits(x.type), []
    if x.type.is_bool:
        return least, most
    if x.constant and x.constant.is_decoded and x.type.size:
        value = x.constant.value
        found = [int(value)] if value is not None else [int(x.constant.array().min()), int(x.constant.array().max())]
    elif x.key == "stablehlo.iota":
        found = [0, x.type.shape[x.attrs["iota_dimension"]] - 1]
    elif x.key in _MOVES:
        found = list(_BOUNDS(x.args[0]) or ())
    elif x.key in _MIXES:
        found = [edge for each in x.args[_MIXES[x.key] :] for edge in bounds(each)]
    elif x.key in _COMPUTES:
        found = list(_computed(x.key.partition(".")[2], [bounds(each) for each in x.args]))
    return (min(found), max(found)) if found and least <= min(found) and max(found) <= most else (least, most)


_BOUNDS = Analysis(_bounds, depends=lambda x: x.type.is_integer and (x.key in _MOVES | _COMPUTES or x.key in _MIXES))


@helper
def bounds(x: Term) -> Bounds:
    """The least and the greatest value of an integer."""
    found = _BOUNDS(x)
    if found is None:
        raise ValueError(f"{x.type} has no bounds")
    return found


@helper
def is_natural(order: str, x: Term) -> bool:
    """Whether a `compare_type` is the one that the operands' type suggests."""
    return order in ("NOTYPE", natural_order(x.type))


@helper
def decided(direction: str, x: Term, y: Term) -> bool | None:
    """The result of comparing two integers, if their bounds settle it."""
    (a, b), (c, d) = bounds(x), bounds(y)
    possible = [name for name, can in (("LT", a < d), ("EQ", a <= d and c <= b), ("GT", b > c)) if can]
    holds = {"NE": ("LT", "GT"), "LE": ("LT", "EQ"), "GE": ("GT", "EQ")}.get(direction, (direction,))
    outcomes = {each in holds for each in possible}
    return outcomes.pop() if len(outcomes) == 1 else None


_IEEE = ("f16", "bf16", "f32", "f64", "f8E5M2")


@helper
def holds_all(wide: Type, x: Term) -> bool:
    """Whether converting x to this type keeps every value."""
    source, target = x.type.element, wide.element
    if source.is_integer and target.is_integer:
        return _limits(target)[0] <= bounds(x)[0] and bounds(x)[1] <= _limits(target)[1]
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
