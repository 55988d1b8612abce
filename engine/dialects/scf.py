"""Structured control flow. `engine.skeleton` simplifies it."""

from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.ir.attributes import TEXT, UNIT, array
from congrue.engine.ops import Effect

_SEGMENTS = {"operandSegmentSizes": array("i32")}
_BOUNDS = {"staticLowerBound": array(), "staticUpperBound": array(), "staticStep": array()}

define_fixed("scf.if", 1, Effect.NESTED, open_regions=True)
define_fixed("scf.index_switch", 1, Effect.NESTED, open_regions=True, attributes={"cases": array()})
define_fixed("scf.execute_region", 0, Effect.NESTED, open_regions=True, attributes={"no_inline": UNIT})
define_fixed("scf.for", 3, Effect.NESTED, variadic=True, open_regions=True, attributes={"unsignedCmp": UNIT})
define_fixed("scf.while", 0, Effect.NESTED, variadic=True, open_regions=True)
define_fixed("scf.parallel", 3, Effect.NESTED, variadic=True, open_regions=True, attributes=_SEGMENTS)
define_fixed(
    "scf.forall",
    0,
    Effect.NESTED,
    variadic=True,
    open_regions=True,
    attributes={**_BOUNDS, **_SEGMENTS, "mapping": TEXT.optional()},
)

define_fixed("scf.yield", 0, Effect.WRITES, variadic=True)
define_fixed("scf.condition", 1, Effect.WRITES, variadic=True)
define_fixed("scf.reduce", 0, Effect.WRITES, variadic=True, open_regions=True)
define_fixed("scf.reduce.return", 1, Effect.WRITES)
# Its region holds inserts alone: whatever they use is computed outside it.
define_fixed("scf.forall.in_parallel", 0, Effect.WRITES, open_regions=True)
