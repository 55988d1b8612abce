"""Functions and calls. `engine.skeleton` inlines and removes them."""

from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.ir.attributes import STRING, SYMBOL, TEXT, TYPE, UNIT
from congrue.engine.ops import Effect

_INTERFACE = {"arg_attrs": TEXT.optional(), "res_attrs": TEXT.optional()}
_FUNCTION = {"sym_name": STRING, "function_type": TYPE, "sym_visibility": STRING.optional("public")}

define_fixed("func.func", 0, Effect.WRITES, attributes={**_FUNCTION, "no_inline": UNIT, **_INTERFACE})
define_fixed("func.return", 0, Effect.WRITES, variadic=True)
define_fixed(
    "func.call", 0, Effect.WRITES, variadic=True, attributes={"callee": SYMBOL, "no_inline": UNIT, **_INTERFACE}
)
define_fixed("func.call_indirect", 1, Effect.WRITES, variadic=True, attributes=_INTERFACE)
define_fixed("func.constant", 0, Effect.READS, attributes={"value": SYMBOL})
