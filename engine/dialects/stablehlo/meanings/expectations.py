"""The meanings of the `check` dialect's expectations, and of the custom calls that stand for them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from congrue.engine.dialects.stablehlo.meanings.elements import is_complex
from congrue.engine.dialects.stablehlo.meanings.registry import means
from congrue.engine.heads import Head
from congrue.engine.ir.types import F64, I1, integer
from congrue.engine.semantics.arrays import Array, where
from congrue.engine.semantics.derived import all_of, imaginary, is_finite, is_nan, real, sign_bit
from congrue.engine.semantics.interpreter import Machine

Agree = Callable[[Array, Array], Array]


def _equal(a: Array, b: Array) -> Array:
    return a.eq(b) | (is_nan(a) & is_nan(b))


def _within(tolerance: float, a: Array, b: Array) -> Array:
    return _equal(a, b) | (abs(a.convert(F64) - b.convert(F64)) <= tolerance)


def _close(least: int, most: int, a: Array, b: Array) -> Array:
    """By the number of floats between the two."""
    x, y = (abs(each).bitcast(integer(a.element.width, "u")).convert(integer(64, "u")) for each in (a, b))
    apart = where(_equal(a, b), 0, where(sign_bit(a).ne(sign_bit(b)), x + y, where(x < y, y - x, x - y)))
    return (_equal(a, b) | (is_finite(a) & is_finite(b))) & (apart >= least) & (apart <= most)


def _expect(agree: Agree, wording: str, m: Machine, found: Array, expected: Array) -> Array:
    """Report the first element that differs. `agree` judges floats; integers must be equal."""
    m.event([found, expected])
    if found.shape != expected.shape or found.element is not expected.element:
        m.fail(f"expected {expected.element.with_shape(expected.shape)}, found {found.element.with_shape(found.shape)}")
        return Array.of(I1, 0)
    found, expected = m.defined(found), m.defined(expected)
    if is_complex(found):
        holds = agree(real(found), real(expected)) & agree(imaginary(found), imaginary(expected))
    else:
        holds = found.eq(expected) if found.element.is_integer else agree(found, expected)
    failed = ~holds & m.active
    if not failed.symbolic and not failed.never():
        lane, *index = np.argwhere(failed.data)[0].tolist()
        got, wanted = (each.in_lanes(failed.lanes).data[lane, *index] for each in (found, expected))
        count = f"{np.count_nonzero(failed.data[lane])} of {found.size} elements differ"
        m.fail(f"expected {wanted}{wording}, found {got} at index {index} ({count})")
    return all_of(holds)


def _operands(head: Head, given: tuple[Array, ...]) -> tuple[Array, ...]:
    return (*given, Array.from_constant(head.attrs["value"])) if "value" in head.attrs else given


@means("check.expect_eq", "check.expect_eq_const")
def _expect_eq(m: Machine, head: Head, *given: Array) -> None:
    _expect(_equal, "", m, *_operands(head, given))


@means("check.expect_almost_eq", "check.expect_almost_eq_const")
def _expect_almost_eq(m: Machine, head: Head, *given: Array) -> None:
    tolerance = head.attrs["tolerance"].value
    _expect(partial(_within, tolerance), f" within {tolerance}", m, *_operands(head, given))


@means("check.expect_close")
def _expect_close(m: Machine, head: Head, found: Array, expected: Array) -> None:
    least, most = head.attrs["min_ulp_difference"], head.attrs["max_ulp_difference"]
    _expect(partial(_close, least, most), f" within {least} to {most} ulp", m, found, expected)


# A custom call has no attributes, so StableHLO's interpreter fixes the tolerances.
CUSTOM_CALLS: dict[str, Callable[[Machine, Array, Array], Array]] = {
    "check.expect_eq": partial(_expect, _equal, ""),
    "check.expect_close": partial(_expect, partial(_close, 0, 3), " within 3 ulp"),
    "check.expect_almost_eq": partial(_expect, partial(_within, 1e-3), " within 0.001"),
    "check.eq": partial(_expect, partial(_within, 1e-4), " within 0.0001"),
}
