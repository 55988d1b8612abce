"""The meanings of the ops that work element by element."""

import math
from collections.abc import Callable

import numpy as np

from congrue.engine.dialects.stablehlo.elementwise import natural_order
from congrue.engine.dialects.stablehlo.meanings.registry import means
from congrue.engine.heads import Head
from congrue.engine.ir.constants import float_dtype, float_info
from congrue.engine.ir.types import F64, I1, Type, integer, parse_type
from congrue.engine.semantics import CannotRun, derived
from congrue.engine.semantics.accuracy import is_accurate
from congrue.engine.semantics.arrays import Array, primitive, stack, where
from congrue.engine.semantics.derived import imaginary, is_nan, make_complex, real
from congrue.engine.semantics.interpreter import Machine

COMPLEX128 = parse_type("complex<f64>")


def is_complex(x: Array) -> bool:
    return x.element.kind == "complex"


def plain(name: str, function: Callable[..., Array]) -> None:
    means(name)(lambda m, head, *operands: function(*operands))


def transcendental(name: str, function: str) -> None:
    means(name)(lambda m, head, *operands: m.approximate(m.function(function, *operands)))


def add(a: Array, b: Array) -> Array:
    return a | b if a.element is I1 else a + b


def multiply(a: Array, b: Array) -> Array:
    if is_complex(a):
        return derived.complex_product(a, b)
    return a & b if a.element is I1 else a * b


def _traps_elsewhere(a: Array, b: Array) -> Array:
    """Where integer division is left to the back end. XLA gives a number, and those that lower it to LLVM trap."""
    least = derived.limits(a.element)[0]
    return b.eq(0) | (a.eq(least) & b.eq(-1)) if least else b.eq(0)


def _signs_its_zeros_otherwise(quotient: Array, numerator: Array) -> Array:
    """Some back ends divide `a * conj(b)` by a positive number, and others scale by a part of `b`, sign and all."""
    first, second = (
        part(quotient).eq(0) & derived.sign_bit(part(quotient)).ne(derived.sign_bit(part(numerator)))
        for part in (real, imaginary)
    )
    return first | second


@means("divide")
def _divide(m: Machine, head: Head, a: Array, b: Array) -> Array:
    if is_complex(a):
        quotient = m.function("div", a, b)
        m.unspecified(lambda: _signs_its_zeros_otherwise(quotient, multiply(a, derived.conjugate(b))))
        return quotient
    if not a.element.is_integer:
        return a / b
    m.unspecified(lambda: _traps_elsewhere(a, b))
    return where(b.eq(0), -1, a / b)


@means("remainder")
def _remainder(m: Machine, head: Head, a: Array, b: Array) -> Array:
    if is_complex(a):
        raise CannotRun("the remainder of complex numbers is not specified")
    if not a.element.is_integer:
        return a % b
    m.unspecified(lambda: _traps_elsewhere(a, b))
    return where(b.eq(0), a, a % b)


def _sign(x: Array) -> Array:
    if is_complex(x):
        size = abs(x.convert(COMPLEX128))
        unit = make_complex(real(x).convert(F64) / size, imaginary(x).convert(F64) / size)
        return where(size.eq(0), x, unit.convert(x.element))
    return where(x > 0, 1, where(x < 0, -1, x))


def _less(a: Array, b: Array) -> Array:
    return (real(a) < real(b)) | (real(a).eq(real(b)) & (imaginary(a) < imaginary(b))) if is_complex(a) else a < b


def maximum(a: Array, b: Array) -> Array:
    return where(_less(b, a), a, b) if is_complex(a) else derived.maximum(a, b)


def minimum(a: Array, b: Array) -> Array:
    return where(_less(a, b), a, b) if is_complex(a) else derived.minimum(a, b)


plain("add", add)
plain("subtract", lambda a, b: a - b)
plain("multiply", multiply)
plain("maximum", maximum)
plain("minimum", minimum)
plain("clamp", lambda low, x, high: minimum(maximum(x, low), high))
plain("fma", lambda a, b, c: primitive("fma", a, b, c))
plain("select", where)
plain("and", lambda a, b: a & b)
plain("or", lambda a, b: a | b)
plain("xor", lambda a, b: a ^ b)
plain("not", lambda x: ~x)
plain("shift_left", lambda a, b: a << b)
plain("shift_right_arithmetic", lambda a, b: a.signed() >> b.signed())
plain("shift_right_logical", lambda a, b: a.unsigned() >> b.unsigned())
plain("popcnt", derived.count_ones)
plain("count_leading_zeros", derived.count_leading_zeros)
plain("negate", lambda x: -x)
plain("abs", lambda x: abs(x.convert(COMPLEX128)).convert(x.element.members[0]) if is_complex(x) else abs(x))
plain("sign", _sign)
means("sqrt")(lambda m, head, x: m.function("sqrt", x) if is_complex(x) else primitive("sqrt", x))
plain("ceil", lambda x: primitive("ceil", x))
plain("floor", lambda x: primitive("floor", x))
plain("round_nearest_afz", lambda x: primitive("round_away", x))
plain("round_nearest_even", lambda x: primitive("round_even", x))
plain("is_finite", derived.is_finite)
plain("complex", make_complex)
plain("real", lambda x: real(x) if is_complex(x) else x)
plain("imag", lambda x: imaginary(x) if is_complex(x) else Array.full(x.element, x.shape, 0))
transcendental("cosine", "cos")
transcendental("sine", "sin")
transcendental("exponential", "exp")
transcendental("exponential_minus_one", "expm1")
transcendental("log_plus_one", "log1p")
for _name in ("atan2", "cbrt", "exp2", "log", "log2", "rsqrt", "tan", "tanh"):
    transcendental(_name, _name)


@means("constant")
def _constant(m: Machine, head: Head) -> Array:
    return Array.from_constant(head.attrs["value"])


@means("logistic")
def _logistic(m: Machine, head: Head, x: Array) -> Array:
    """The specification rounds each step, which may end far from the function."""
    result = x.like(1) / (m.approximate(m.function("exp", -x)) + 1)
    m.unspecified(lambda: not is_accurate("logistic", [x], result))
    return result


@means("power")
def _power(m: Machine, head: Head, base: Array, exponent: Array) -> Array:
    if not base.element.is_integer:
        # NumPy's vectorised `pow` misrounds some squares.
        return m.approximate(where(exponent.eq(2), multiply(base, base), m.function("pow", base, exponent)))
    # XLA reads six bits of the exponent, since more would overflow.
    m.unspecified(lambda: (exponent.convert(F64) >= 64) | ((exponent < 0) & base.eq(0)))
    return where((exponent < 0) & base.ne(1) & base.ne(-1), 0, derived.integer_power(base, exponent))


def convert(x: Array, element: Type) -> Array:
    if element.kind == "other" or (x.symbolic and element.kind == "complex"):
        raise CannotRun(f"no conversion to {element} is available")
    return (real(x) if is_complex(x) else x).ne(0) if element is I1 else x.convert(element)


def converted(m: Machine, x: Array, element: Type) -> Array:
    """As `convert`, which follows XLA where the specification has no result."""
    result = convert(x, element)
    if element is I1:
        m.unspecified(lambda: is_complex(x) and ~result & imaginary(x).ne(0))
    elif element.is_integer and not x.element.is_integer:
        m.unspecified(lambda: ~derived.fits_integer(x.convert(F64), element))
    return result


@means("convert")
def _convert(m: Machine, head: Head, x: Array) -> Array:
    return converted(m, x, head.type.element)


def total_order(m: Machine, x: Array) -> Array:
    """Integers that compare as IEEE's totalOrder does."""
    bits = m.bits(x, integer(x.element.width))
    return where(bits < 0, bits ^ derived.limits(bits.element)[1], bits)


@means("compare")
def _compare(m: Machine, head: Head, a: Array, b: Array) -> Array:
    order, direction = head.attrs["compare_type"], head.attrs["comparison_direction"]
    if a.element.is_float and order == "TOTALORDER":
        a, b = total_order(m, a), total_order(m, b)
    elif a.element.is_integer and a.element is not I1 and order in ("SIGNED", "UNSIGNED"):
        # The reference interpreter takes the sign from the type alone.
        m.unspecified(lambda: order != natural_order(a.element) and (a.signed() < 0) ^ (b.signed() < 0))
        a, b = (a.signed(), b.signed()) if order == "SIGNED" else (a.unsigned(), b.unsigned())
    if direction in ("EQ", "NE"):
        return a.eq(b) if direction == "EQ" else a.ne(b)
    if direction in ("GT", "GE"):
        a, b = b, a
    return _less(a, b) if direction in ("LT", "GT") else _less(a, b) | a.eq(b)


@means("bitcast_convert")
def _bitcast_convert(m: Machine, head: Head, x: Array) -> Array:
    """The first of several narrow elements holds the least significant bits."""
    target = head.type.element
    if target is x.element:
        return x
    if target.kind == "other":
        raise CannotRun(f"no conversion to {target} is available")
    m.unspecified(lambda: I1 in (target, x.element))  # Some keep a boolean in a byte.
    if target.width > x.element.width:
        m.undefined(x.shape[-1:] != (target.width // x.element.width,), "the bits do not fill the result")
    if is_complex(x):
        dtype = float_dtype(target)
        pieces = np.ascontiguousarray(x.data if target.width > x.element.width else x.data[..., None]).view(dtype)
        return Array(target, pieces if target.width < x.element.width else pieces[..., 0])
    bits, wanted = m.bits(x, integer(x.element.width, "u")), integer(target.width, "u")
    if target.width < x.element.width:
        bits = stack([(bits >> start).convert(wanted) for start in range(0, x.element.width, target.width)], -1)
    elif target.width > x.element.width:
        bits = derived.total(bits.convert(wanted) << derived.iota(wanted, x.shape[-1:], 0) * x.element.width)
    return bits.bitcast(target)


def with_mantissa(x: Array, kept: int) -> Array:
    """Rounded to even at this many bits of mantissa. A NaN may become anything."""
    if (dropped := int(float_info(float_dtype(x.element)).nmant) - kept) <= 0:
        return x
    bits = x.bitcast(integer(x.element.width, "u"))
    bits += ((bits >> dropped) & 1) + ((1 << dropped - 1) - 1)
    return (bits >> dropped << dropped).bitcast(x.element)


@means("reduce_precision")
def _reduce_precision(m: Machine, head: Head, x: Array) -> Array:
    """Round the mantissa to even, then overflow to infinity and flush what would be subnormal."""
    own, exponent, mantissa = (
        float_info(float_dtype(x.element)),
        head.attrs["exponent_bits"],
        head.attrs["mantissa_bits"],
    )
    result = with_mantissa(x, mantissa)
    if exponent < own.nexp:
        bias, size = (1 << exponent - 1) - 1, abs(result)
        size = where(size >= 2.0 ** (bias + 1), math.inf, where(size < 2.0 ** (1 - bias), 0, size))
        result = derived.copy_sign(size, result)
    if mantissa:
        return where(is_nan(x), x, result)
    m.unspecified(lambda: is_nan(x))
    return where(is_nan(x), m.with_sign_of(x.like(math.inf), x), result)  # no mantissa is left to make a NaN
