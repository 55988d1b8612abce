"""The special functions that NumPy lacks, on doubles."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from congrue.engine.semantics.effort import spend

_EFFORT_PER_FORMULA = 50_000


def _erf_inv(x: float) -> float:
    from statistics import NormalDist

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


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "bessel_i1e": _bessel_i1e,
    "digamma": np.vectorize(_digamma, [np.float64]),
    "erf_inv": np.vectorize(_erf_inv, [np.float64]),
    "polygamma": _polygamma,
    "zeta": _zeta,
}
