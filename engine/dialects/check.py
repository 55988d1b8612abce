"""The expectations that StableHLO's test programs state about their results."""

from functools import partial

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.dialects.stablehlo.expectations import close, equal, expect, within
from congrue.engine.dialects.stablehlo.run_time_checks import run_checked
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.constants import parse_constant
from congrue.engine.ops import Effect

_VALUE = {"value": attributes.CONSTANT}
_TOLERANCE = {"tolerance": attributes.CONSTANT.optional(parse_constant("1.0e-4 : f64"))}
_ULPS = {
    "min_ulp_difference": attributes.integer("ui64").optional(0),
    "max_ulp_difference": attributes.integer("ui64").optional(1),
}


def _operands(head: Head, given: tuple[sem.Array, ...]) -> tuple[sem.Array, ...]:
    return (*given, sem.Array.from_constant(head.attrs["value"])) if "value" in head.attrs else given


def _expect_eq(m: sem.Machine, head: Head, *given: sem.Array) -> None:
    expect(equal, "", m, *_operands(head, given))


def _expect_almost_eq(m: sem.Machine, head: Head, *given: sem.Array) -> None:
    tolerance = head.attrs["tolerance"].value
    expect(partial(within, tolerance), f" within {tolerance}", m, *_operands(head, given))


def _expect_close(m: sem.Machine, head: Head, found: sem.Array, expected: sem.Array) -> None:
    least, most = head.attrs["min_ulp_difference"], head.attrs["max_ulp_difference"]
    expect(partial(close, least, most), f" within {least} to {most} ulp", m, found, expected)


define_fixed("check.expect_eq", 2, Effect.WRITES, meaning=partial(run_checked, _expect_eq))
define_fixed("check.expect_eq_const", 1, Effect.WRITES, attributes=_VALUE, meaning=partial(run_checked, _expect_eq))
define_fixed(
    "check.expect_almost_eq", 2, Effect.WRITES, attributes=_TOLERANCE, meaning=partial(run_checked, _expect_almost_eq)
)
define_fixed(
    "check.expect_almost_eq_const",
    1,
    Effect.WRITES,
    attributes=_VALUE | _TOLERANCE,
    meaning=partial(run_checked, _expect_almost_eq),
)
define_fixed("check.expect_close", 2, Effect.WRITES, attributes=_ULPS, meaning=partial(run_checked, _expect_close))
