"""Casts between pointers and integers."""

from collections import defaultdict

from congrue.engine import semantics as sem
from congrue.engine.dialects.llvm.entries import define
from congrue.engine.dialects.llvm.layout import element_of
from congrue.engine.heads import Head
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.memory import cached_for_run

_TO_INTEGER = ("llvm.ptrtoint", "llvm.ptrtoaddr")


@cached_for_run(1 << 4)
def _revealing(module: Op) -> set[Op]:
    """The casts whose integer does more than become a pointer again, as it does where an allocation is aligned."""
    users: dict[Value, list[Op]] = defaultdict(list)
    for op in module.walk():
        for value in op.operands:
            users[value].append(op)

    def is_seen(cast: Op) -> bool:
        reached = [cast]
        for op in reached:
            following = (user for value in op.results for user in users[value] if user.name != "llvm.inttoptr")
            reached += [each for each in dict.fromkeys(following) if each not in reached]
        return any(not op.results or op.regions or "call" in op.name for op in reached[1:])

    def is_size(cast: Op) -> bool:
        """An offset from the null pointer is how a lowering asks for the size of a type."""
        step = cast.operands[0].op
        base = step.operands[0].op if step and step.name == "llvm.getelementptr" else None
        return base is not None and base.name == "llvm.mlir.zero"

    return {op for op in module.walk() if op.name in _TO_INTEGER and not is_size(op) and is_seen(op)}


def _resize(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    return x.unsigned().convert(element_of(head.type))


def _to_integer(m: sem.Machine, head: Head, pointer: sem.Array) -> sem.Array:
    if m.module and m.op in _revealing(m.module) and m.is_source():
        m.reveal_address()
    return _resize(m, head, pointer)


define("ptrtoint", 1, _to_integer)
define("ptrtoaddr", 1, _to_integer)
define("inttoptr", 1, _resize)
define("addrspacecast", 1, _resize)
