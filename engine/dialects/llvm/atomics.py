"""Ops that read, change and write memory in one step. Every ordering is run as the strongest."""

from collections.abc import Callable

from congrue.engine import semantics as sem
from congrue.engine.dialects.llvm.entries import define
from congrue.engine.dialects.llvm.memory import load, store
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import numbered
from congrue.engine.ir.types import Type

# In the order of their numbers. Each is an op of `arith`, or else one of those below.
_OPERATIONS = numbered(
    "xchg", "addi", "subi", "andi", "nand", "ori", "xori", "maxsi", "minsi", "maxui", "minui", "addf", "subf",
    "maxnumf", "minnumf", "uinc_wrap", "udec_wrap", "usub_cond", "usub_sat", "maximumf", "minimumf",
)  # fmt: skip
_ON_UNSIGNED: dict[str, Callable[[sem.Array, sem.Array], sem.Array]] = {
    "nand": lambda old, x: ~(old & x),
    "uinc_wrap": lambda old, x: sem.where(old >= x, 0, old + 1),
    "udec_wrap": lambda old, x: sem.where(old.eq(0) | (old > x), x, old - 1),
    "usub_cond": lambda old, x: sem.where(old >= x, old - x, old),
    "usub_sat": lambda old, x: sem.where(old >= x, old - x, 0),
}


def _update(m: sem.Machine, pointer: sem.Array, type: Type, change: Callable[[sem.Array], sem.Array]) -> sem.Array:
    if m.lanes != len(m.outcome.lanes):
        raise sem.CannotRun("an atomic op of the llvm dialect among threads")
    with m.atomically():
        old = load(m, pointer, type)
        store(m, change(old), pointer, type)
    return old


def _read_modify_write(m: sem.Machine, head: Head, pointer: sem.Array, value: sem.Array) -> sem.Array:
    name = head.attrs["bin_op"]

    def change(old: sem.Array) -> sem.Array:
        if name in _ON_UNSIGNED:
            return _ON_UNSIGNED[name](old.unsigned(), value.unsigned()).bitcast(old.element)
        return value if name == "xchg" else m.compute(f"arith.{name}", old, value)

    return _update(m, pointer, head.type, change)


def _compare_and_exchange(
    m: sem.Machine, head: Head, pointer: sem.Array, expected: sem.Array, new: sem.Array
) -> sem.Datum:
    """A weak one may fail for no reason, but never does here."""
    found = _update(m, pointer, head.operand_types[1], lambda old: sem.where(old.eq(expected), new, old))
    return found, found.eq(expected)


define("atomicrmw", 2, _read_modify_write, attributes={"bin_op": _OPERATIONS})
define("cmpxchg", 3, _compare_and_exchange)
define("fence", 0, lambda m, head: None)
