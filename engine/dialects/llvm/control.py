"""Branches, functions and calls."""

from collections.abc import Sequence

from congrue.engine import semantics as sem
from congrue.engine.dialects.llvm.entries import define, define_twin
from congrue.engine.dialects.llvm.layout import holds_pointer
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import SYMBOL
from congrue.engine.ir.nodes import Op
from congrue.engine.ops import lookup


def _function_at(m: sem.Machine, pointer: sem.Array) -> str:
    functions = ((op, buffer) for op, buffer in m.globals.items() if op and op.get("function_type"))
    for function, buffer in functions:
        if m.decide(pointer.eq(m.address_of(buffer.storage)), "a callee"):
            return (function.get("sym_name") or "")[1:-1]
    raise sem.CannotRun("a call through a pointer to an unknown function")


def _call(m: sem.Machine, head: Head, *arguments: sem.Datum) -> list[sem.Datum]:
    callee = head.attrs["callee"]
    if callee is None:
        callee, arguments = _function_at(m, arguments[0]), arguments[1:]
    declared = m.symbol(callee)
    if (declared and any(declared.regions)) or declared in m.stand_ins or m.external(callee, len(arguments)):
        return m.call_function(callee, arguments)
    return _call_unknown(m, head, callee, arguments)


def _call_unknown(m: sem.Machine, head: Head, callee: str, arguments: Sequence[sem.Datum]) -> list[sem.Datum]:
    """The outside sees the `func.call` that this was lowered from."""
    call = m.op
    given, symbol = call.operands[len(call.operands) - len(arguments) :], call.get("callee") or f"@{callee}"
    if any(holds_pointer(each.type) for each in (*given, *call.results)):
        raise sem.CannotRun(f"@{callee} has no body, and takes or returns a pointer")
    m.op = Op("func.call", given, head.types, (("callee", symbol),), location=call.location)
    try:
        return m.call_outside(callee, arguments)
    finally:
        m.op = call


def _unreachable(m: sem.Machine, head: Head) -> None:
    m.undefined(True, "unreachable")


for _name in ("br", "cond_br", "switch"):
    _branch = lookup(f"cf.{_name}")
    assert _branch is not None and _branch.interface is not None
    define_twin(_name, _branch.name, verify=_branch.interface.verify)
define("unreachable", 0, _unreachable)
define("call", 0, _call, variadic=True, attributes={"callee": SYMBOL.optional()})
