"""TOSA's casts, and the scaling of integers."""

from collections.abc import Callable, Sequence

from congrue.engine import semantics as sem
from congrue.engine.dialects.tosa import common
from congrue.engine.dialects.tosa.common import define
from congrue.engine.dialects.tosa.entries import ANY, broadcasting
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.types import I1, I32, I64, integer

_MODES = ("SINGLE_ROUND", "INEXACT_ROUND", "DOUBLE_ROUND")
_ROUNDING = {"rounding_mode": attributes.named("#tosa.rounding_mode<{}>", *_MODES)}
_INEXACT_BITS = 21  # of a product that is computed in three steps of f32


def _cast(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    element = head.type.element
    x = x.unsigned() if head.attrs["input_unsigned"] and x.element.is_integer else x
    if element is I1:
        return x.ne(0)
    if x.element.is_float and element.is_integer:
        return sem.primitive("round_even", x).convert(element).poison_where(sem.is_nan(x))
    return x.convert(element)


def _shifted_product(m: sem.Machine, x: sem.Array, multiplier: sem.Array, shift: sem.Array, mode: str) -> sem.Array:
    """`x * multiplier / 2 ** shift`, rounded, in 64 bits."""
    product, half = x * multiplier, sem.where(shift > 0, shift.like(1) << shift - 1, 0)
    if mode == "DOUBLE_ROUND":
        product += sem.where(shift > 31, sem.where(x < 0, x.like(-1 << 30), 1 << 30), 0)
    result = product + half >> shift
    if mode == "INEXACT_ROUND":
        slack = (abs(product) >> _INEXACT_BITS) + 1
        above, below = product + slack + half >> shift, product - slack + half >> shift
        result = m.either("inexact rounding", above > result, result, (result + 1).frozen)
        result = m.either("inexact rounding", below < result, result, (result - 1).frozen)
    return result


def scaled(
    m: sem.Machine, operands: Sequence[sem.Array], mode: str, is_wide: bool, forbid: Callable[[sem.Array, str], None]
) -> sem.Array:
    """The specification's scaling of a value by a multiplier, which may be wide, and a shift. It gives an i32."""
    x, multiplier, shift = (each.signed().convert(I64) for each in operands)
    forbid(multiplier < 0, "a negative multiplier")
    forbid((shift < 2) | (shift > 62), "a shift out of range")
    if is_wide:
        forbid((x >> shift - 1).ne(x >> 63), "a value too large for its shift")
    result = _shifted_product(m, x, multiplier, shift, mode)
    forbid(result.convert(I32).convert(I64).ne(result), "integer overflow")
    return result.convert(I32)


def _rescale(
    m: sem.Machine, head: Head, x: sem.Array, multiplier: sem.Array, shift: sem.Array, *zeros: sem.Array
) -> sem.Array:
    attrs = head.attrs
    channels = x.shape[-1:] if attrs["per_channel"] else (1,)
    common.need_sizes(m, multiplier.shape == shift.shape == channels)
    m.undefined(attrs["rounding_mode"] == "DOUBLE_ROUND" and not attrs["scale32"], "double rounding needs scale32")
    if not attrs["per_channel"]:
        multiplier, shift = multiplier[0], shift[0]
    source, target = (
        integer(type.width, "u" if attrs[flag] or type.is_unsigned else "s")
        for type, flag in ((x.element, "input_unsigned"), (head.type, "output_unsigned"))
    )
    before, after = (_zero_point(m, each.convert(type)) for each, type in zip(zeros, (source, target)))
    operands = x.convert(source).convert(I64) - before, multiplier, shift
    result = scaled(m, operands, attrs["rounding_mode"], attrs["scale32"], m.undefined)
    return common.saturated(common.add(m, result, after.convert(I32)).convert(I64), target)


def _zero_point(m: sem.Machine, x: sem.Array) -> sem.Array:
    """Beyond the usual ones, an unsigned integer of 16 bits may have it in the middle."""
    is_wide = x.element.is_unsigned and x.element.width == 16
    common.zero_point(m, x & 0x7FFF if is_wide else x)
    return x.reshape(()).convert(I64)


def _apply_scale(m: sem.Machine, head: Head, *operands: sem.Array) -> sem.Array:
    """MLIR's lowerings also use it for `mul`, and for narrow multipliers, which the specification's rules forbid."""
    return scaled(m, common.broadcast(m, *operands), head.attrs["rounding_mode"], False, m.unreliable)


define(
    "cast",
    1,
    _cast,
    attributes={"input_unsigned": attributes.BOOLEAN.optional()},
    explicit_type=True,
    **broadcasting(1, ANY, None),
)
define("apply_scale", 3, _apply_scale, attributes=_ROUNDING)
_FLAGS = dict.fromkeys(("scale32", "per_channel", "input_unsigned", "output_unsigned"), attributes.BOOLEAN)
define("rescale", 5, _rescale, attributes={**_FLAGS, **_ROUNDING})
