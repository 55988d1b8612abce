"""Functions and calls."""

from collections.abc import Sequence

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import SYMBOL, TEXT, TYPE, UNIT
from congrue.engine.ir.forms import Malformed, need, need_one_result
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.types import Type, parse_type
from congrue.engine.ops import Effect, define
from congrue.engine.ops.interfaces import Call, Function, Terminator
from congrue.engine.passes.rewriter import Rewriter

_BOUNDARY = {"arg_attrs": TEXT.optional(), "res_attrs": TEXT.optional()}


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


def _verify_function(op: Op) -> None:
    try:
        signature = parse_type(op.get("function_type") or "")
    except ValueError:
        raise Malformed("has a 'function_type' that is not a type") from None
    need(signature.kind == "function" and len(op.regions) == 1, "a 'sym_name', a 'function_type' and one region")
    body = op.regions[0]
    sides: list[tuple[Sequence[Value], Sequence[Type], str]]
    sides = [(block.arguments, signature.members, "has arguments") for block in body[:1]]
    ends = (block.ops[-1] for block in body)
    sides += [(end.operands, signature.outputs, "returns values") for end in ends if end.name == "func.return"]
    for values, types, what in sides:
        if "".join(str([value.type for value in values]).split()) != "".join(str(list(types)).split()):
            raise Malformed(f"{what} that do not fit its type {signature}")


def _direct_call(rewriter: Rewriter, op: Op) -> bool:
    if callee := rewriter.context.producer(op.operands[0], "func.constant"):
        op.name, op.operands = "func.call", op.operands[1:]
        op.set("callee", callee.get("value"))
        rewriter.context.fire("direct_call")
    return False


define(
    "func.func",
    attributes={"function_type": TYPE, "no_inline": UNIT, **_BOUNDARY},
    interface=Function("func.return"),
    verify=_verify_function,
)
define("func.return", interface=Terminator())
define("func.call", attributes={"no_inline": UNIT, **_BOUNDARY}, interface=Call(), meaning=_call)
define(
    "func.call_indirect",
    1,
    attributes=_BOUNDARY,
    interface=Call(attribute=None),
    canonicalize=[_direct_call],
    meaning=_call_indirect,
)
define_fixed("func.constant", 0, Effect.READS, attributes={"value": SYMBOL}, verify=need_one_result, meaning=_constant)
