"""Branches, functions and calls."""

from congrue.engine import semantics as sem
from congrue.engine.dialects.llvm.entries import define, define_twin
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import SYMBOL
from congrue.engine.ops import lookup


def _call(m: sem.Machine, head: Head, *arguments: sem.Datum) -> list[sem.Datum]:
    callee = head.attrs["callee"]
    if callee is None:
        callee, arguments = arguments[0], arguments[1:]
        if not isinstance(callee, str):
            raise sem.CannotRun("a call through a pointer to an unknown function")
    return m.call_function(callee, arguments)


def _unreachable(m: sem.Machine, head: Head) -> None:
    m.undefined(True, "unreachable")


for _name in ("br", "cond_br", "switch"):
    _branch = lookup(f"cf.{_name}")
    assert _branch is not None and _branch.interface is not None
    define_twin(_name, _branch.name, verify=_branch.interface.verify)
define("unreachable", 0, _unreachable)
define("call", 0, _call, variadic=True, attributes={"callee": SYMBOL.optional()})
