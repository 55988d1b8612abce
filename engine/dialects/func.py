"""Functions and calls. `engine.skeleton` inlines and removes them."""

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import STRING, SYMBOL, TEXT, TYPE, UNIT
from congrue.engine.ops import Effect

_INTERFACE = {"arg_attrs": TEXT.optional(), "res_attrs": TEXT.optional()}
_FUNCTION = {"sym_name": STRING, "function_type": TYPE, "sym_visibility": STRING.optional("public")}


def _call(m: sem.Machine, head: Head, *arguments: sem.Datum) -> list[sem.Datum]:
    return m.call_function(head.attrs["callee"], arguments)


def _call_indirect(m: sem.Machine, head: Head, callee: sem.Datum, *arguments: sem.Datum) -> list[sem.Datum]:
    return (
        m.call_function(callee, arguments)
        if isinstance(callee, str)
        else sem.run_unknown(m, m.op, [callee, *arguments], False)
    )


def _constant(m: sem.Machine, head: Head) -> str:
    """A function value is the function's name."""
    return head.attrs["value"]


define_fixed("func.func", 0, Effect.WRITES, attributes={**_FUNCTION, "no_inline": UNIT, **_INTERFACE})
define_fixed("func.return", 0, Effect.WRITES, variadic=True)
define_fixed(
    "func.call",
    0,
    Effect.WRITES,
    variadic=True,
    attributes={"callee": SYMBOL, "no_inline": UNIT, **_INTERFACE},
    meaning=_call,
)
define_fixed("func.call_indirect", 1, Effect.WRITES, variadic=True, attributes=_INTERFACE, meaning=_call_indirect)
define_fixed("func.constant", 0, Effect.READS, attributes={"value": SYMBOL}, meaning=_constant)
