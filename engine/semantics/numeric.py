"""The element primitives on NumPy.

An `i1` is a bool. Other integers are their values, as int64, uint64 if unsigned, or Python's beyond 64 bits.
Floats are in their own dtype. Every primitive is total: meanings say which inputs are poison or undefined.
"""

import math
import operator
from collections.abc import Callable
from contextvars import ContextVar
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from congrue.engine.ir.constants import float_dtype
from congrue.engine.ir.rounding import rounded, to_odd
from congrue.engine.ir.types import I1, Type
from congrue.engine.semantics import CannotRun, special_functions
from congrue.engine.semantics.broadcasting import broadcast_arrays
from congrue.engine.semantics.effort import spend

Data = np.ndarray

# While set, every float is held and computed as an f64, whatever its type.
UNROUNDED: ContextVar[bool] = ContextVar("unrounded", default=False)

_EFFORT_PER_FRACTION = 3000
_F64, _I64, _U64, _OBJECT = map(np.dtype, ("f8", "i8", "u8", "O"))


@lru_cache(maxsize=1024)
def _own_dtype(element: Type) -> np.dtype:
    if element.is_integer:
        wide = _OBJECT if element.width > 64 else _U64 if element.is_unsigned else _I64
        return np.dtype(bool) if element is I1 else wide
    try:
        return float_dtype(element)
    except ValueError as error:
        raise CannotRun(str(error)) from None


def dtype(element: Type) -> np.dtype:
    return _F64 if element.kind == "float" and UNROUNDED.get() else _own_dtype(element)


def limits(element: Type) -> tuple[int, int]:
    """The least and greatest integer; `i1` is unsigned."""
    width = element.width
    if element is I1 or element.is_unsigned or not width:
        return 0, (1 << width) - 1
    return -(1 << width - 1), (1 << width - 1) - 1


def wrap(element: Type, data: Data) -> Data:
    """Integers of any dtype, modulo the element's width."""
    width, target = element.width, _own_dtype(element)
    if target is _OBJECT or data.dtype is _OBJECT:
        low = limits(element)[0]
        data = data.astype(np.uint8) if data.dtype == bool else data
        return (((data.astype(object) - low) & (1 << width) - 1) + low).astype(target)
    if element is I1:
        return data if data.dtype == bool else (data & 1).astype(bool)
    if data.dtype is not target:
        data = data.astype(target)
    return data if width == 64 else data << 64 - width >> 64 - width


def round_to(element: Type, data: Data) -> Data:
    """Floats of any dtype, correctly rounded."""
    return rounded(data, dtype(element))


def _computable(data: Data) -> Data:
    return data.astype(_F64) if data.itemsize < 4 else data


def _quotient(a: Data, b: Data) -> Data:
    if a.size == b.size == 1 and a.item() >= 0 < b.item():
        return a // b
    b = np.where(b == 0, 1, b)
    floor = a // b
    return np.where((floor < 0) & (floor * b != a), floor + 1, floor)


def _amount(element: Type, b: Data) -> Data:
    if b.size == 1 and 0 <= b.item() <= element.width:
        return b
    return np.where((b < 0) | (b > element.width), element.width, b)


_INTEGER: dict[str, Callable[..., Data]] = {
    "add": lambda _, a, b: a + b,
    "sub": lambda _, a, b: a - b,
    "mul": lambda _, a, b: a * b,
    "div": lambda _, a, b: _quotient(a, b),
    "rem": lambda _, a, b: a - _quotient(a, b) * b,
    "neg": lambda _, a: 0 - a,
    "not": lambda _, a: ~a,
    "shl": lambda element, a, b: a << _amount(element, b),
    "shr": lambda element, a, b: a >> _amount(element, b),
}
_BITWISE = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_COMPARISONS = {"eq": operator.eq, "lt": operator.lt, "le": operator.le}


def _round_away(a: Data) -> Data:
    whole = np.trunc(a)
    return np.where(np.abs(a - whole) >= 0.5, whole + np.sign(a), whole)


def _fused_double(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact) if exact else a * b + c
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def fused(element: Type, a: Data, b: Data, c: Data) -> Data:
    if element.width == 64:
        spend(np.broadcast(a, b, c).size * _EFFORT_PER_FRACTION)
        return np.frompyfunc(_fused_double, 3, 1)(a, b, c).astype(_F64)
    product, addend = a.astype(_F64) * b, c.astype(_F64)
    total = product + addend
    part = total - product
    return to_odd(total, (product - (total - part)) + (addend - part))


def _each(function: Callable[[float], float]) -> Callable[[Data], Data]:
    def total(x: float) -> float:
        try:
            return function(x)
        except ValueError, OverflowError:  # a pole
            return math.inf

    return lambda a: np.frompyfunc(total, 1, 1)(a).astype(_F64)


def _power(a: Data, b: Data) -> Data:
    """Correctly rounded where one basic operation gives the answer, which NumPy's own is not."""
    if a.dtype != _F64:
        return np.pow(a, b)
    made = np.where(b == 2, a * a, np.where(b == -1, 1 / a, np.where((b == 0.5) & (a > 0), np.sqrt(a), np.pow(a, b))))
    return np.where((b == 0) | (a == 1), 1.0, made)  # also for a signalling NaN


def _log1p(a: Data) -> Data:
    """NumPy adds 1 to a complex number first, which loses a small real part."""
    if a.dtype == _F64:
        return np.log1p(a)
    x, y = a.real, a.imag
    found = np.log(a + 1)
    found.real = np.where(np.abs(a) < 0.5, np.log1p((2 * x + y * y) + x * x) / 2, found.real)
    found.imag = np.atan2(y, x + 1)
    return found


def _atan2(y: Data, x: Data) -> Data:
    return np.atan2(y, x) if y.dtype == _F64 else np.log((x + y * 1j) / np.sqrt(x * x + y * y)) * -1j


_FLOAT: dict[str, Callable[..., Data]] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "rem": np.fmod, "sqrt": np.sqrt,
    "neg": np.negative, "abs": np.abs, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "round_even": np.rint,
    "round_away": _round_away,
}  # fmt: skip

FUNCTIONS: dict[str, Callable[..., Data]] = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log10")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(np, name) for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    **{name: _each(getattr(math, name)) for name in ("erf", "erfc", "lgamma")},
    **special_functions.FUNCTIONS,
    "pow": _power,
    "log1p": _log1p,
    "atan2": _atan2,
    "cbrt": lambda a: np.cbrt(a) if a.dtype == _F64 else np.pow(a, 1 / 3),
    "rsqrt": lambda a: 1 / np.sqrt(a),
}


def apply(name: str, element: Type, *data: Data) -> Data:
    """The primitive of this name on operands of one element type."""
    if element.is_integer:
        if plain := _BITWISE.get(name) or _COMPARISONS.get(name):
            return plain(*data)
        if element is I1:
            if name == "not":
                return ~data[0]
            data = tuple(each.astype(_U64) for each in data)
        return wrap(element, _INTEGER[name](element, *data))
    if name in ("neg", "abs") and data[0].itemsize < 4:
        return _FLOAT[name](data[0])  # these keep a NaN's payload
    operands = [_computable(each) for each in data]
    if name in _COMPARISONS:
        return _COMPARISONS[name](*operands)
    if name == "sign_bit":
        return np.signbit(operands[0])
    if name == "fma":
        return round_to(element, fused(element, *operands))
    if name in _FLOAT:
        if element.kind == "complex" and name in ("div", "sqrt"):  # Each has several steps that round.
            operands = [each.astype(np.complex128) for each in operands]
        return round_to(element, _FLOAT[name](*operands))
    precise = np.complex128 if element.kind == "complex" else _F64
    # Full arrays: NumPy's shortcuts for one repeated exponent differ from `pow` at -0 and -inf.
    full = broadcast_arrays(*operands)
    rows = [np.array(each, precise).ravel() for each in full]  # Much of NumPy takes only so many axes.
    return round_to(element, FUNCTIONS[name](*rows)).reshape(full[0].shape)


def _integer_as_double(value: int, odd: bool) -> float:
    spare = abs(value).bit_length() - 53
    if odd and spare > 0:
        kept = abs(value) >> spare | bool(abs(value) & (1 << spare) - 1)
        value = (kept if value > 0 else -kept) << spare
    return float(value) if abs(value) < 2**1024 - 2**970 else math.inf if value > 0 else -math.inf


def _saturate(target: Type, data: Data) -> Data:
    low, high = limits(target)
    whole = np.trunc(data.astype(_F64))
    above, below = whole >= _integer_as_double(high + 1, False), whole < _integer_as_double(low, False)
    inner = np.where(above | below | ~np.isfinite(whole), 0, whole)
    kind = _own_dtype(target)
    result = np.frompyfunc(int, 1, 1)(inner) if kind is _OBJECT else inner.astype(kind)
    return np.where(above, np.array(high, kind), np.where(below, np.array(low, kind), result))


def convert(source: Type, target: Type, data: Data) -> Data:
    if source.kind == "complex" and target.kind != "complex":
        data = data.real
    if target.is_integer:
        return wrap(target, data) if source.is_integer else _saturate(target, data)
    if source.is_integer:
        if source.width > 53 and data.size and max(int(data.max()), -int(data.min())) > 2**53:
            narrow = target.text not in ("f64", "complex<f64>")
            if data.dtype is _OBJECT:
                data = np.frompyfunc(_integer_as_double, 2, 1)(data, narrow)
            elif narrow:
                high, low = (data >> 11 << 11).astype(_F64), (data & 0x7FF).astype(_F64)  # both exact
                data = to_odd(nearest := high + low, low - (nearest - high))
        data = data.astype(_F64)
    return round_to(target, data)


def bitcast(source: Type, target: Type, data: Data) -> Data:
    if not source.is_integer:
        data = data.astype(_own_dtype(source), copy=False)
        data = data.view(f"u{data.itemsize}")
    if target.is_integer:
        return wrap(target, data)
    own = _own_dtype(target)
    bits = data.astype(_U64) & np.uint64((1 << target.width) - 1)
    return round_to(target, bits.astype(f"u{own.itemsize}").view(own))


def from_numbers(element: Type, value: Any) -> Data:
    """Python or NumPy numbers as data: integers wrap and floats round."""
    data = np.asarray(value)
    if element.is_integer:
        exact = data.dtype.kind in "biuO"  # NumPy reads a mix of huge and negative integers as floats
        return wrap(element, data if exact else np.frompyfunc(int, 1, 1)(np.array(value, object)))
    with np.errstate(all="ignore"):
        return round_to(element, data.astype(_F64) if data.dtype.kind in "biuO" else data)
