"""Where an op stands among loops, and so how often it runs."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from congrue.engine.heads import Head
from congrue.engine.ir.nodes import Op
from congrue.engine.ops import Effect

# Exact extraction prices in floats, which must still tell apart the ops outside the loops.
MOST_RUNS = 10**9


class Nest(NamedTuple):
    """The regions of one op."""

    depth: int
    runs: int  # for each call of the function
    outer: Nest | None  # where the ops go that do not change in it, if it is a loop that they may leave

    def inner(self, trips: int, may_be_left: bool) -> Nest:
        return Nest(self.depth + 1, min(self.runs * trips, MOST_RUNS), self if may_be_left else None)

    def outermost(self, head: Head, operands: Iterable[Nest]) -> Nest:
        """Where an op of this nest can run, whose operands are made in those."""
        if head.op.effect is not Effect.PURE or head.annotations or may_trap(head):
            return self
        return self.around(max([each.depth for each in operands], default=0))

    def around(self, depth: int) -> Nest:
        """The outermost that a pure op can reach from here, if its operands are made at that depth."""
        nest = self
        while nest.outer and nest.depth > depth:
            nest = nest.outer
        return nest


ONCE = Nest(0, 1, None)

type Inside = Callable[[Op, Nest], Nest]  # the nest of an op's regions, from the op's own


def may_trap(head: Head) -> bool:
    """Of a pure op. Dynamic shapes may disagree, and an assertion before the op may be there to rule that out."""
    if head.op.may_trap and head.op.may_trap(head):
        return True
    if head.type.kind not in ("tensor", "results"):
        return False
    return any(each.kind == "tensor" and not each.is_static for each in (*head.operand_types, *head.types))
