"""Branches between blocks. `engine.skeleton` folds them."""

from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.ir.attributes import CONSTANT, STRING, array
from congrue.engine.ops import Effect

_SEGMENTS = {"operandSegmentSizes": array("i32")}
_CASES = {"case_values": CONSTANT.optional(), "case_operand_segments": array("i32")}
_WEIGHTS = {"branch_weights": array("i32").optional()}

define_fixed("cf.br", 0, Effect.WRITES, variadic=True)
define_fixed("cf.cond_br", 1, Effect.WRITES, variadic=True, attributes={**_SEGMENTS, **_WEIGHTS})
define_fixed("cf.switch", 1, Effect.WRITES, variadic=True, attributes={**_SEGMENTS, **_CASES})
define_fixed("cf.assert", 1, Effect.WRITES, attributes={"msg": STRING})
