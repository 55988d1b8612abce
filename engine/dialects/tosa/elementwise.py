"""TOSA's elementwise ops and activations."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from congrue.engine import semantics as sem
from congrue.engine.dialects.tosa import common
from congrue.engine.dialects.tosa.common import NAN_MODE, Meaning, define, magnitude
from congrue.engine.dialects.tosa.entries import ANY, BOOLEANS, FLOATS, INTEGERS, NUMBERS, broadcasting
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.constants import Constant, float_dtype, float_info
from congrue.engine.ir.types import F32, I1, I8, I32, I64, Type, integer

I16 = integer(16)
_TABLE_SIZES = {8: 256, 16: 513}
_FRACTION_BITS = 7  # of a 16-bit index into a table


def _define(name: str, arity: int, meaning: Meaning, elements: Sequence[str] = NUMBERS, **description: Any) -> None:
    description = broadcasting(arity, elements) | description
    define(name, arity, lambda m, head, *xs: meaning(m, head, *common.broadcast(m, *xs)), **description)


def _plain(function: Callable[..., sem.Array]) -> Meaning:
    return lambda m, head, *xs: function(*xs)


for _kind, _elements in (("bitwise", INTEGERS), ("logical", BOOLEANS)):
    _define(f"{_kind}_and", 2, _plain(operator.and_), _elements)
    _define(f"{_kind}_or", 2, _plain(operator.or_), _elements)
    _define(f"{_kind}_xor", 2, _plain(operator.xor), _elements)
    _define(f"{_kind}_not", 1, _plain(operator.invert), _elements)
_TEST = broadcasting(2, NUMBERS, lambda element: I1)
_define("equal", 2, _plain(lambda a, b: a.eq(b)), **_TEST)
_define("greater", 2, _plain(lambda a, b: common.ordered(a) > common.ordered(b)), **_TEST)
_define("greater_equal", 2, _plain(lambda a, b: common.ordered(a) >= common.ordered(b)), **_TEST)
_define("select", 3, lambda m, head, *xs: sem.where(*xs), **broadcasting(3, ANY, has_condition=True))
_define("clz", 1, lambda m, head, x: sem.count_leading_zeros(x), INTEGERS)
_define("add", 2, lambda m, head, a, b: common.add(m, a, b), takes_permissions=True)
_define("sub", 2, lambda m, head, a, b: common.subtract(m, a, b), takes_permissions=True)


def _absolute(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    return abs(x) if x.element.is_float else sem.where(x < 0, common.subtract(m, x.like(0), x), x)


def _negate(m: sem.Machine, head: Head, x: sem.Array, *zeros: sem.Array) -> sem.Array:
    before, after = (common.zero_point(m, each) for each in zeros)
    if x.element.is_float:
        return -x
    wide = integer(max(x.element.width, 32))
    return common.saturated(common.subtract(m, before.convert(wide) + after.convert(wide), x.convert(wide)), x.element)


def _multiply(m: sem.Machine, head: Head, a: sem.Array, b: sem.Array, shift: sem.Array) -> sem.Array:
    """Without a shift the product wraps."""
    element, shift = head.type.element, common.scalar(m, shift).convert(I64)
    a, b = common.broadcast(m, a, b)
    m.undefined((shift < 0) | (shift > (63 if a.element is I32 else 0)), "a shift out of range")
    product = a.convert(element) * b.convert(element)
    if a.element is not I32 or shift.ne(0).never():
        return product
    # Halving last keeps the sum from overflowing at a shift of 63.
    shifted = (a.convert(I64) * b.convert(I64) >> shift - 1) + 1 >> 1
    return common.narrowed(m, sem.where(shift > 0, shifted, product.convert(I64)), element)


def _divide(m: sem.Machine, head: Head, a: sem.Array, b: sem.Array) -> sem.Array:
    return m.compute("arith.divsi", *(each.convert(integer(a.element.width)) for each in (a, b)))


_define("abs", 1, _absolute)
define("negate", 3, _negate, takes_permissions=True, **broadcasting(1, NUMBERS, extras=lambda element: [element] * 2))
_PRODUCT = broadcasting(2, NUMBERS, lambda element: I32 if element in (I8, I16) else element, extras=lambda _: [I8])
define("mul", 3, _multiply, takes_permissions=True, **_PRODUCT)
_define("intdiv", 2, _divide, ("i32",))


def _shifting(shift: Callable[[Head, sem.Array, sem.Array], sem.Array]) -> Meaning:
    def meaning(m: sem.Machine, head: Head, x: sem.Array, amount: sem.Array) -> sem.Array:
        m.undefined(amount.unsigned() >= x.element.width, "a shift out of range")
        return shift(head, x, amount)

    return meaning


def _shift_arithmetically(head: Head, x: sem.Array, amount: sem.Array) -> sem.Array:
    x, amount = x.signed(), amount.signed()
    return (x >> amount) + sem.where(amount > 0, x >> amount - 1 & 1, 0) if head.attrs["round"] else x >> amount


_define("logical_left_shift", 2, _shifting(lambda head, x, amount: x << amount), INTEGERS)
_define("logical_right_shift", 2, _shifting(lambda head, x, amount: x.unsigned() >> amount.unsigned()), INTEGERS)
_define(
    "arithmetic_right_shift", 2, _shifting(_shift_arithmetically), INTEGERS, attributes={"round": attributes.BOOLEAN}
)


def _choosing(name: str) -> Meaning:
    return lambda m, head, a, b: common.either_zero(m, common.extreme(name, head, a, b))


def _clamp(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    low, high = (sem.Array.from_constant(head.attrs[name]).convert(x.element) for name in ("min_val", "max_val"))
    m.undefined(~(low <= high), "the bounds of a clamp are out of order")
    return common.either_zero(m, sem.minimum(common.extreme("maximum", head, x, low), high))


for _name in ("maximum", "minimum"):
    _define(_name, 2, _choosing(_name), attributes=NAN_MODE)
_define(
    "clamp",
    1,
    _clamp,
    attributes={"min_val": attributes.CONSTANT, "max_val": attributes.CONSTANT, **NAN_MODE},
    **broadcasting(
        1, NUMBERS, attrs=lambda _, type: {"min_val": Constant.of(type, 1), "max_val": Constant.of(type, 2)}
    ),
)


def _look_up(m: sem.Machine, head: Head, x: sem.Array, table: sem.Array) -> sem.Array:
    """An index of 16 bits interpolates between two entries."""
    common.need_sizes(m, table.shape == (_TABLE_SIZES.get(x.element.width),))
    place = x.signed().convert(I32) + (1 << x.element.width - 1)
    if x.element.width == 8:
        return sem.take(table, place)
    base, following = (sem.take(table, (place >> _FRACTION_BITS) + step).convert(I32) for step in (0, 1))
    slope = common.narrowed(m, following - base, table.element).convert(I32)
    return (base << _FRACTION_BITS) + slope * (place & (1 << _FRACTION_BITS) - 1)


define("table", 2, _look_up)


def _define_function(
    name: str, arity: int, function: Meaning, reach: Meaning | None = None, **description: Any
) -> None:
    """A result may be off by an ulp of `reach(element, magnitudes of the result and the operands)`."""

    def meaning(m: sem.Machine, head: Head, *operands: sem.Array) -> sem.Array:
        if not operands[0].element.is_float:
            raise sem.CannotRun(f"tosa.{name} has no meaning on integers")
        result: sem.Array = function(*operands)
        if reach is None:
            return result

        def error() -> sem.Array:
            bound = common.ulp(reach(result.element, *map(magnitude, (result, *operands))), result.element)
            is_ordinary = sem.is_finite(result) & sem.is_finite(bound) & sem.is_finite(operands[0]) & operands[0].ne(0)
            return sem.where(is_ordinary, bound, 0)

        return m.within(result, error)

    _define(name, arity, meaning, FLOATS, **description)


def _primitive(name: str) -> Meaning:
    return lambda *operands: sem.primitive(name, *operands)


def _exp_ulps(element: Type, x: sem.Array) -> sem.Array:
    return 2 * x + (3 if element is F32 else 1)


def _log_reach(result: sem.Array) -> sem.Array:
    return sem.maximum(5 * result, 0.5)


def _power_reach(element: Type, result: sem.Array, base: sem.Array, exponent: sem.Array) -> sem.Array:
    """The errors of the steps of `exp(log(base) * exponent)`."""
    log = abs(sem.primitive("log", base))
    return result * (_exp_ulps(element, log * exponent) + (_log_reach(log) + log / 2) * exponent)


def _half_precision(element: Type) -> int:
    """The ulps in an error that spoils half of the fraction's bits."""
    bits = int(float_info(float_dtype(element)).nmant)
    return 1 << bits - bits // 2


_define_function("ceil", 1, _primitive("ceil"))
_define_function("floor", 1, _primitive("floor"))
_define_function("reciprocal", 1, lambda x: 1 / x, lambda _, y, x: y, takes_permissions=True)
_define_function("rsqrt", 1, _primitive("rsqrt"), lambda _, y, x: 2 * y)
_define_function("exp", 1, _primitive("exp"), lambda element, y, x: y * _exp_ulps(element, x))
_define_function("log", 1, _primitive("log"), lambda _, y, x: _log_reach(y))
_define_function("erf", 1, _primitive("erf"), lambda _, y, x: 5 * y)
_define_function("sin", 1, _primitive("sin"), lambda element, y, x: 2 * x * _half_precision(element))
_define_function("cos", 1, _primitive("cos"), lambda element, y, x: (1 + x) * _half_precision(element))
_define_function("tanh", 1, _primitive("tanh"), lambda element, y, x: sem.maximum(4 * y * _exp_ulps(element, x), 0.5))
_define_function("sigmoid", 1, lambda x: 1 / (sem.primitive("exp", -x) + 1), lambda _, y, x: 2 * y * (1 + x))
_define_function("pow", 2, _primitive("pow"), _power_reach)
