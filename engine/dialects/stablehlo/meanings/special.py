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
from congrue.engine.semantics.derived import conjugate, imaginary, is_infinite, is_nan, make_complex, real, sign_bit
from congrue.engine.semantics.effort import spend
from congrue.engine.semantics.numeric import FUNCTIONS

_EFFORT_PER_FORMULA = 50_000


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

    spend(_EFFORT_PER_FORMULA)
    try:
        with mpmath.workprec(80):
            return float(formula(mpmath, *arguments))
    except ArithmeticError, TypeError, ValueError:
        return math.nan


_DIRECT_TERMS = 16
_BERNOULLI = ((1, 6), (-1, 30), (1, 42), (-1, 30), (5, 66), (-691, 2730), (7, 6), (-3617, 510), (43867, 798))


def _hurwitz(x: np.ndarray, q: np.ndarray) -> np.ndarray:
    """For x > 1 and q > 0, by Euler and Maclaurin's formula. mpmath takes seconds on some arguments."""
    start = q + _DIRECT_TERMS
    term = start**-x
    total, term = start ** (1 - x) / (x - 1) + term / 2, term * x / start / 2
    for turn, (numerator, denominator) in enumerate(_BERNOULLI, 1):
        total = total + term * numerator / denominator
        term = term * (x + 2 * turn - 1) / start * (x + 2 * turn) / start / ((2 * turn + 1) * (2 * turn + 2))
    return sum(((q + step) ** -x for step in reversed(range(_DIRECT_TERMS))), np.nan_to_num(total))


@np.errstate(all="ignore")
def _zeta(x: np.ndarray, q: np.ndarray) -> np.ndarray:
    x, q = np.broadcast_arrays(np.asarray(x, np.longdouble), np.asarray(q, np.longdouble))
    part, sign = q - np.floor(q), np.where(x % 2, -1, 1)
    found = np.array(_hurwitz(x, np.where(q > 0, q, part)))
    if (low := q < 0).any():  # the negative terms are those of two other sums, mirrored
        power, mirror = x[low], np.ceil(q[low]) - q[low]
        found[low] = found[low] + sign[low] * _hurwitz(power, mirror) - sign[low] * _hurwitz(power, 1 - q[low])
    is_pole = (q <= 0) & (part == 0)
    is_real = (x > 1) & ((q > 0) | ((x == np.floor(x)) & ~is_pole))
    is_infinite = (x == 1) | ((x > 1) & is_pole & (x % 2 == 0))
    return np.where(is_infinite, np.inf, np.where(is_real, found, np.nan)).astype(np.float64)


def _digamma(x: float) -> float:
    if math.isnan(x) or (x <= 0 and (math.isinf(x) or x.is_integer())):
        return math.nan
    return _precisely(lambda mp, at: mp.digamma(at) if at > 0 else mp.digamma(1 - at) - mp.pi / mp.tan(mp.pi * at), x)


_factorial = np.vectorize(lambda n: math.gamma(n + 1) if 0 <= n <= 170 else math.inf, [np.float64])


@np.errstate(all="ignore")
def _polygamma(order: np.ndarray, x: np.ndarray) -> np.ndarray:
    order, x = np.broadcast_arrays(order, x)
    found = np.array(np.where(order % 2, 1, -1) * _factorial(order) * _zeta(order + 1, x))
    found[order == 0] = FUNCTIONS["digamma"](x[order == 0])
    return np.where((order >= 0) & (order % 1 == 0), found, np.nan)


@np.errstate(all="ignore")
def _bessel_i1e(x: np.ndarray) -> np.ndarray:
    """By the power series up to 30, and the asymptotic one beyond."""
    size = np.abs(np.asarray(x, np.longdouble))
    near, far = np.ones_like(size), np.ones_like(size)
    for k in range(60, 0, -1):
        near = 1 + near * (size * size / 4) / (k * (k + 1))
    for k in range(24, 0, -1):
        far = 1 + far * ((2 * k - 1) ** 2 - 4) / (8 * k * size)
    pi = np.arccos(np.longdouble(-1))
    found = np.where(size <= 30, near * size / 2 * np.exp(-size), far / np.sqrt(2 * pi * size))
    return np.copysign(found, x).astype(np.float64)


FUNCTIONS.update(zeta=_zeta, polygamma=_polygamma, bessel_i1e=_bessel_i1e)
for _function in (_erf_inv, _digamma):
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


def _square(x: Array) -> Array:
    """CHLO squares a complex number in a form that neither cancels nor overflows early."""
    if not is_complex(x):
        return multiply(x, x)
    a, b = real(x), imaginary(x)
    return make_complex(where(derived.is_finite(a) & abs(a).eq(abs(b)), 0, (a - b) * (a + b)), a * b * 2)


def _high_half(a: Array, b: Array) -> Array:
    width = a.element.width
    return (derived.widened(a, width) * derived.widened(b, width) >> width).convert(a.element)


plain("chlo.square", _square)
plain("chlo.conj", lambda x: conjugate(x) if is_complex(x) else x)
plain("chlo.is_inf", is_infinite)
plain("chlo.is_neg_inf", lambda x: is_infinite(x) & sign_bit(x))
plain("chlo.is_pos_inf", lambda x: is_infinite(x) & ~sign_bit(x))
plain("chlo.next_after", _next_after)
plain("chlo.mulhi", _high_half)
