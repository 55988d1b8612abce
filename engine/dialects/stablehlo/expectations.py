"""What StableHLO's test programs expect of their results, as ops of the `check` dialect or as custom calls."""

from collections.abc import Callable
from functools import partial

from congrue.engine import semantics as sem
from congrue.engine.dialects.stablehlo.elementwise import is_complex
from congrue.engine.ir.types import F64, I1, integer

type Agree = Callable[[sem.Array, sem.Array], sem.Array]


def equal(a: sem.Array, b: sem.Array) -> sem.Array:
    return a.eq(b) | (sem.is_nan(a) & sem.is_nan(b))


def within(tolerance: float, a: sem.Array, b: sem.Array) -> sem.Array:
    return equal(a, b) | (abs(a.convert(F64) - b.convert(F64)) <= tolerance)


def close(least: int, most: int, a: sem.Array, b: sem.Array) -> sem.Array:
    """By the number of floats between the two."""
    x, y = (abs(each).bitcast(integer(a.element.width, "u")).convert(integer(64, "u")) for each in (a, b))
    apart = sem.where(
        equal(a, b), 0, sem.where(sem.sign_bit(a).ne(sem.sign_bit(b)), x + y, sem.where(x < y, y - x, x - y))
    )
    return (equal(a, b) | (sem.is_finite(a) & sem.is_finite(b))) & (apart >= least) & (apart <= most)


def expect(agree: Agree, wording: str, m: sem.Machine, found: sem.Array, expected: sem.Array) -> sem.Array:
    """Report the first element that differs. `agree` judges floats; integers must be equal."""
    m.event([found, expected])
    if found.shape != expected.shape or found.element is not expected.element:
        m.fail(f"expected {expected.element.with_shape(expected.shape)}, found {found.element.with_shape(found.shape)}")
        return sem.Array.of(I1, 0)
    found, expected = m.defined(found), m.defined(expected)
    if is_complex(found):
        holds = agree(sem.real(found), sem.real(expected)) & agree(sem.imaginary(found), sem.imaginary(expected))
    else:
        holds = found.eq(expected) if found.element.is_integer else agree(found, expected)
    failed = ~holds & m.active
    if not failed.symbolic and not failed.never():
        lane, *index = sem.np.argwhere(failed.data)[0].tolist()
        got, wanted = (each.in_lanes(failed.lanes).data[lane, *index] for each in (found, expected))
        count = f"{sem.np.count_nonzero(failed.data[lane])} of {found.size} elements differ"
        m.fail(f"expected {wanted}{wording}, found {got} at index {index} ({count})")
    return sem.all_of(holds)


# A custom call has no attributes, so StableHLO's interpreter fixes the tolerances.
CUSTOM_CALLS: dict[str, Callable[[sem.Machine, sem.Array, sem.Array], sem.Array]] = {
    "check.expect_eq": partial(expect, equal, ""),
    "check.expect_close": partial(expect, partial(close, 0, 3), " within 3 ulp"),
    "check.expect_almost_eq": partial(expect, partial(within, 1e-3), " within 0.001"),
    "check.eq": partial(expect, partial(within, 1e-4), " within 0.0001"),
}
