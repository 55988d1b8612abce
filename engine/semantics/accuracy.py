"""Whether a computed function is within one unit in the last place, as mpmath judges it.

NumPy's functions of f64 depend on the processor, and any formula for a complex function loses one part somewhere.
So the folder does not rely on their error: it measures each value that it would write.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from congrue.engine.ir.constants import float_info
from congrue.engine.semantics import effort
from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.broadcasting import broadcast_arrays

# The C library's: accurate to a few bits of a double, and fixed by its standard at zeros, poles and infinities.
_ELEMENTARY = frozenset(
    """exp exp2 expm1 log log2 log10 log1p cbrt rsqrt pow sin cos tan sinh cosh tanh asin acos atan atan2 asinh acosh
    atanh erf erfc""".split()  # noqa: SIM905
)
_WITH_CUTS = frozenset(
    {"log", "log2", "log1p", "sqrt", "rsqrt", "cbrt", "pow", "asin", "acos", "atan", "asinh", "acosh", "atanh"}
)
_BITS = 128
_EFFORT_PER_BIT = 60

# mpmath lacks these under the same name. Zeta is left out, since mpmath takes seconds over some values.
_FORMULAS: dict[str, Callable[..., Any] | None] = {
    "div": lambda mp, a, b: a / b,
    "exp2": lambda mp, x: mp.power(2, x),
    "log2": lambda mp, x: mp.log(x, 2),
    "pow": lambda mp, a, b: mp.power(a, b),
    "rsqrt": lambda mp, x: 1 / mp.sqrt(x),
    "cbrt": lambda mp, x: mp.cbrt(x) if type(x) is mp.mpc else mp.sign(x) * mp.cbrt(abs(x)),
    "atan2": lambda mp, y, x: mp.nan if type(x) is mp.mpc else mp.atan2(y, x),  # Rounding picks a complex one's branch.
    "logistic": lambda mp, x: 1 / (1 + mp.exp(-x)),
    "lgamma": lambda mp, x: mp.loggamma(x).real,
    "digamma": lambda mp, x: mp.digamma(x) if x > 0 else mp.digamma(1 - x) - mp.pi * mp.cospi(x) / mp.sinpi(x),
    "erf_inv": lambda mp, x: mp.erfinv(x),
    "bessel_i1e": lambda mp, x: mp.besseli(1, x) * mp.exp(-abs(x)),
    "zeta": None,
    "polygamma": None,
}


def is_accurate(name: str, operands: Sequence[Array], result: Array) -> bool:
    """Whether every element, and each part of a complex one, is within one ulp of the function of this name."""
    is_complex = result.element.kind == "complex"
    is_elementary = name in _ELEMENTARY and not is_complex
    if is_elementary and result.element.width < 64:  # It was computed as a double.
        return True
    columns = [each.data.astype("c16" if is_complex else "f8") for each in (result, *operands)]
    rows = np.stack(broadcast_arrays(*columns), -1).reshape(-1, len(columns))
    finite = np.isfinite(rows).all(1)
    if not (is_elementary or finite.all()):
        return False
    # On a branch cut the sign of a zero picks the side, and XLA does not always heed it.
    parts = np.ascontiguousarray(rows[:, 1:]).view("f8")
    if is_complex and name in _WITH_CUTS and (np.signbit(parts) & (parts == 0)).any():
        return False
    rows = rows[finite & rows[:, 1:].all(1)] if is_elementary else rows
    info = float_info(result.data.real.dtype)
    return all(_is_near(name, arguments, found, info) for found, *arguments in dict.fromkeys(map(tuple, rows.tolist())))


def _is_near(name: str, arguments: Sequence[complex], found: complex, info: Any) -> bool:
    import mpmath

    # A complex function is accurate only next to its larger part, and the smaller may be the square of a small one.
    exponents = [abs(math.frexp(part)[1]) for each in arguments for part in (each.real, each.imag)]
    bits = _BITS + (3 * max(exponents) if type(found) is complex else 0)
    effort.spend((bits + max(exponents)) * _EFFORT_PER_BIT * (1 + bits // 256) * (1 if name in _ELEMENTARY else 16))
    formula = _FORMULAS.get(name, lambda mp, *values: getattr(mp, name)(*values))
    if formula is None:
        return False
    with mpmath.workprec(bits):
        try:
            exact = formula(mpmath, *map(mpmath.mpmathify, arguments))
        except ArithmeticError, ValueError, mpmath.libmp.NoConvergence:
            return False
        return all(
            abs(wanted - part) <= _ulp(part, info)
            for wanted, part in ((exact.real, found.real), (exact.imag, found.imag))
        )


def _ulp(x: float, info: Any) -> float:
    return math.ldexp(float(info.eps), math.frexp(max(abs(x), float(info.smallest_normal)))[1] - 1)
