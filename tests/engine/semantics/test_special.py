"""The special functions that Congrue sums itself, against mpmath."""

import math

import mpmath
import numpy as np
import pytest

from congrue.engine.semantics import special_functions as special


@pytest.mark.parametrize("x", [1.001, 2, 3, 7.5, 20, 41])
def test_zeta(x):
    places = [1e-3, 0.5, 1, 3.25, 17, 300.0] + [-0.25, -2.5, -7.875] * (x % 1 == 0)
    with mpmath.workprec(500):
        expected = [float(mpmath.zeta(x, q)) for q in places]
    np.testing.assert_allclose(special.FUNCTIONS["zeta"](np.float64(x), np.array(places)), expected, rtol=1e-15)


def test_the_poles_and_limits_of_zeta_and_polygamma():
    x, q, expected = zip(
        (1, 2, math.inf), (2, -3, math.inf), (3, -3, math.nan), (2.5, -0.5, math.nan), (0.5, 1, math.nan),
        (math.inf, 1, 1), (1e30, 2, 0), (1e30, 0.5, math.inf), (2, math.inf, 0), (2, math.nan, math.nan),
    )  # fmt: skip
    np.testing.assert_array_equal(special.FUNCTIONS["zeta"](np.array(x), np.array(q)), expected)
    found = special.FUNCTIONS["polygamma"](np.array([0, 1, 2, 0.5, -1]), np.float64(1))
    np.testing.assert_allclose(found, [-np.euler_gamma, math.pi**2 / 6, -2 * float(mpmath.zeta(3)), math.nan, math.nan])


def test_bessel_i1e():
    places = [0.0, 1e-300, 0.1, -1, 8, 29.9, 30.1, -77, 1e4]
    with mpmath.workprec(100):
        expected = [float(mpmath.besseli(1, x) * mpmath.exp(-abs(x))) for x in places]
    found = special.FUNCTIONS["bessel_i1e"](np.array([*places, math.inf, math.nan]))
    np.testing.assert_allclose(found, [*expected, 0, math.nan], rtol=1e-15)
