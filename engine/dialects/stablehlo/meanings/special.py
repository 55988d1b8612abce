"""The meanings of CHLO's elementwise ops."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np

from congrue.engine.dialects.stablehlo.meanings.elements import is_complex, multiply, plain, transcendental
from congrue.engine.ir.types import integer
from congrue.engine.semantics import derived
from congrue.engine.semantics.arrays import Array, where
from congrue.engine.semantics.derived import imaginary, is_infinite, is_nan, make_complex, real, sign_bit
from congrue.engine.semantics.numeric import FUNCTIONS


def _erf_inv(x: float) -> float:
    size = abs(x)
    if not 0 < size < 1:
        return x if x == 0 else math.copysign(math.inf, x) if size == 1 else math.nan
    guess = -NormalDist().inv_cdf((1 - size) / 2) / math.sqrt(2)
    # `1 - size` loses the low bits of a small argument; one step of Newton's method restores them.
    error = math.erf(guess) - size if size < 0.5 else 0
    return math.copysign(guess - error * math.sqrt(math.pi) / 2 * math.exp(guess * guess), x)


def _precisely(formula: Callable[..., Any], *arguments: float) -> float:
    """A formula over mpmath, as a double; NaN at a pole and where it is not real."""
    import mpmath

    try:
        with mpmath.workprec(80):
            return float(formula(mpmath, *arguments))
    except (ArithmeticError, TypeError, ValueError):
        return math.nan


# The reflection and recurrence formulas take time in proportion to a negative argument.
_LEAST_ARGUMENT = -1e4


def _zeta(x: float, q: float) -> float:
    if x == 1 or (x > 1 and q <= 0 and q.is_integer() and x % 2 == 0):
        return math.inf
    if not (x > 1 and q > _LEAST_ARGUMENT) or (q <= 0 and not x.is_integer()):
        return math.nan
    if x > 2000 and q > 0:  # only the first term counts
        return 1.0 if q == 1 else 0.0 if q > 1 else math.inf
    return _precisely(lambda mp, *given: mp.zeta(*given), x, q)


def _digamma(x: float) -> float:
    if math.isnan(x) or (x <= 0 and (math.isinf(x) or x.is_integer())):
        return math.nan
    return _precisely(lambda mp, at: mp.digamma(at) if at > 0 else mp.digamma(1 - at) - mp.pi / mp.tan(mp.pi * at), x)


def _polygamma(order: float, x: float) -> float:
    if order < 0 or not order.is_integer():
        return math.nan
    factorial = math.gamma(order + 1) if order <= 170 else math.inf
    return (1 if order % 2 else -1) * factorial * _zeta(order + 1, x) if order else _digamma(x)


def _bessel_i1e(x: float) -> float:
    if not math.isfinite(x) or x == 0:
        return 1 / x if x else x
    return _precisely(lambda mp, at: mp.besseli(1, at) * mp.exp(-abs(at)), x)


for _function in (_erf_inv, _zeta, _digamma, _polygamma, _bessel_i1e):
    FUNCTIONS[_function.__name__[1:]] = np.vectorize(_function, [np.float64])
for _name in (
    "acos", "acosh", "asin", "asinh", "atan", "atanh", "cosh", "sinh", "tan", "erf", "erfc", "lgamma", "erf_inv",
    "zeta", "digamma", "polygamma", "bessel_i1e",
):  # fmt: skip
    transcendental(f"chlo.{_name}", _name)


def _next_after(x: Array, towards: Array) -> Array:
    bits = x.bitcast(integer(x.element.width))
    stepped = where((x < towards) ^ sign_bit(x), bits + 1, bits - 1).bitcast(x.element)
    stepped = where(x.eq(0), derived.copy_sign(bits.like(1).bitcast(x.element), towards), stepped)
    return where(is_nan(x) | is_nan(towards), math.nan, where(x.eq(towards), towards, stepped))


def _high_half(a: Array, b: Array) -> Array:
    width = a.element.width
    return (derived.widened(a, width) * derived.widened(b, width) >> width).convert(a.element)


plain("chlo.square", lambda x: multiply(x, x))
plain("chlo.conj", lambda x: make_complex(real(x), -imaginary(x)) if is_complex(x) else x)
plain("chlo.is_inf", is_infinite)
plain("chlo.is_neg_inf", lambda x: is_infinite(x) & sign_bit(x))
plain("chlo.is_pos_inf", lambda x: is_infinite(x) & ~sign_bit(x))
plain("chlo.next_after", _next_after)
plain("chlo.mulhi", _high_half)
