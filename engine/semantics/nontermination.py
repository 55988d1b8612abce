"""Shows that a run never ends: it comes back to a block with the same memory, and the same values that steer it."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.types import I1
from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.buffers import Buffer
from congrue.engine.semantics.derived import all_of, identical, imaginary, real
from congrue.engine.semantics.lanes import FALSE, TRUE

if TYPE_CHECKING:
    from congrue.engine.semantics.interpreter import Machine

WHILE = ("scf.while", "stablehlo.while", "tosa.while_loop")
_MAY_END = ("cf.assert", "shape.cstr_require")
NEVER_ENDS = "the run never ends"


class CycleDetector:
    """Watches one call of a function. By Brent's method it keeps one state, and replaces it at doubling intervals."""

    def __init__(self, function: Op, caller: CycleDetector | None) -> None:
        self.function, self.caller = function, caller
        self._entry: list[Any] = []
        self._visits, self._next = 0, 1
        self._block: Block | None = None
        self._active = TRUE
        self._state: list[Any] = []

    @cached_property
    def _steering(self) -> list[Value]:
        return _steering(self.function)

    def enter(self, m: Machine, arguments: Sequence[Any]) -> None:
        """A call that repeats one of those which it is inside never returns."""
        self._entry, caller = _state(m, arguments), self.caller
        while caller:
            if caller.function is self.function:
                m.undefined(_same(caller._entry, self._entry), NEVER_ENDS)
            caller = caller.caller

    def visit(self, m: Machine, block: Block) -> None:
        self._visits += 1
        if block is self._block:
            m.undefined(self._active & _same(self._state, self._now(m)), NEVER_ENDS)
        if self._visits >= self._next:
            self._block, self._active, self._state, self._next = block, m.active, self._now(m), 2 * self._next + 1

    def _now(self, m: Machine) -> list[Any]:
        return _state(m, [m.values.get(each) for each in self._steering])


def _state(m: Machine, values: Sequence[Any]) -> list[Any]:
    buffers = [each for each in (*values, *m.globals.values()) if isinstance(each, Buffer)]
    reached = [each for root in m.addressed for each, _ in [(root, 0), *root.overlaps]]
    memory = [each.contents for each in (*(buffer.storage for buffer in buffers), *reached)]
    # What the outside answers depends on the number of events so far.
    return [len(m.outcome.events), *values, *memory]


def _same(a: Any, b: Any) -> Array:
    """The lanes in which the two are the same."""
    if a is b:
        return TRUE
    if type(a) is Array and type(b) is Array:
        if a.shape != b.shape:
            return FALSE
        if a.element.kind == "complex":
            return _same([real(a), imaginary(a)], [real(b), imaginary(b)])
        return all_of(identical(a.frozen(), b.frozen()) & a.is_poison().eq(b.is_poison()))
    if isinstance(a, list | tuple) and type(a) is type(b) and len(a) == len(b):
        same = TRUE
        for pair in zip(a, b):
            if (same := same & _same(*pair)).never():
                break
        return same
    return Array.of(I1, int(type(a) is type(b) and a == b))


def _is_memory(value: Value) -> bool:
    return value.type.kind == "memref" or "llvm.ptr" in value.type.text


def _steering(function: Op) -> list[Value]:
    """The values that may decide where control goes. A count that only grows beside a loop is not among them."""
    pending: list[Value] = []
    sources: dict[Value, list[Value]] = {}

    def flows(values: Any, *destinations: Any) -> None:
        for each in destinations:
            for value, destination in zip(values, each):
                sources.setdefault(destination, []).append(value)

    for op in function.walk():
        if op.name in WHILE:
            (first,), (second,) = op.regions
            condition, *passed = first.ops[-1].operands
            pending.append(condition)
            flows(op.operands, first.arguments)
            flows(second.ops[-1].operands, first.arguments)
            flows(passed if op.name == "scf.while" else first.arguments, second.arguments, op.results)
        elif op.successors:
            arguments = [each for block in op.successors for each in block.arguments]
            own = len(op.operands) - len(arguments)
            pending += op.operands[:own]
            flows(op.operands[own:], arguments)
        elif op.regions:
            blocks = [block for region in op.regions for block in region if block.ops]
            pending += [*op.operands, *(each for b in blocks for each in (*b.arguments, *b.ops[-1].operands))]
        elif "call" in op.name or op.name in _MAY_END or any(map(_is_memory, op.operands)):
            pending += op.operands
        else:
            sources.update((result, list(op.operands)) for result in op.results)
    found: dict[Value, None] = {}
    while pending:
        if (value := pending.pop()) not in found:
            found[value] = None
            pending += sources.get(value, ())
    return list(found)
