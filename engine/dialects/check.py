"""The expectations that StableHLO's test programs state about their results."""

from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.dialects.stablehlo.common import meaning
from congrue.engine.ir import attributes
from congrue.engine.ir.constants import parse_constant
from congrue.engine.ops import Effect

_VALUE = {"value": attributes.CONSTANT}
_TOLERANCE = {"tolerance": attributes.CONSTANT.optional(parse_constant("1.0e-4 : f64"))}
_ULPS = {
    "min_ulp_difference": attributes.integer("ui64").optional(0),
    "max_ulp_difference": attributes.integer("ui64").optional(1),
}

define_fixed("check.expect_eq", 2, Effect.WRITES, meaning=meaning)
define_fixed("check.expect_eq_const", 1, Effect.WRITES, attributes=_VALUE, meaning=meaning)
define_fixed("check.expect_almost_eq", 2, Effect.WRITES, attributes=_TOLERANCE, meaning=meaning)
define_fixed("check.expect_almost_eq_const", 1, Effect.WRITES, attributes=_VALUE | _TOLERANCE, meaning=meaning)
define_fixed("check.expect_close", 2, Effect.WRITES, attributes=_ULPS, meaning=meaning)
