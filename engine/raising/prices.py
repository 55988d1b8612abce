"""What work costs inside a loop, and outside it for all trips at once."""

from congrue.engine.cost import PER_BYTE, PER_OP, SCALE
from congrue.engine.dialects.stablehlo.overheads import (
    PER_BYTE_REREAD,
    PER_BYTE_STACKED,
    PER_COMPILED_LAUNCH,
    PER_FUSED_OP,
    PER_LAUNCH,
    PER_TRIP_BATCHED,
)
from congrue.engine.einsum.factors import DYNAMIC_SLICE, LAYOUTS, RESHAPE
from congrue.engine.einsum.spreads import SCATTER, UPDATE
from congrue.engine.heads import Head
from congrue.engine.ir.nodes import Op
from congrue.engine.ir.types import Type
from congrue.engine.ops import size_in_bytes
from congrue.engine.ops.interfaces import Loop
from congrue.engine.passes.repetition import expected_trips
from congrue.engine.raising.drafts import is_closed
from congrue.engine.raising.scans import Body, is_index
from congrue.engine.terms import Term

# The share of a loop's cost that must be saved. The prices are too rough to follow for less.
LEAST_SHARE = 0.2

_CALLS = frozenset(f"stablehlo.{name}" for name in ("custom_call", "sort", "fft", "triangular_solve", "cholesky"))
_FUSED = {
    *LAYOUTS, DYNAMIC_SLICE,
    *(f"stablehlo.{name}" for name in ("select", "clamp", "slice", "reverse", "pad", "iota", "concatenate")),
}  # fmt: skip


def is_fused(head: Head) -> bool:
    return head.op.name in _FUSED or "elementwise" in head.op.classes


class Prices:
    """For a cost that is a time. Each price is for all trips."""

    least_share = LEAST_SHARE

    def __init__(self, body: Body, trips: int) -> None:
        self.body, self.trips, self.costs = body, trips, body.context.costs
        # What XLA spends counts only in the default cost.
        self.scale = SCALE if body.context.options.cost == "flops" else 0
        calls = any(not op.name.startswith(("stablehlo.", "chlo.")) or op.name in _CALLS for op in body.loop.walk())
        self._launch = PER_LAUNCH if calls else PER_COMPILED_LAUNCH

    def launch(self) -> float:
        return self.trips * self._launch * self.scale

    def fixed(self, op: Op) -> float:
        """Of an op that cannot move, with those inside it."""
        context = self.body.context
        heads = [head for head in map(context.decoder.head, op.walk()) if head and head.op.effect.floats]
        trips = expected_trips(op, context) if isinstance(context.interface(op), Loop) else 1
        return self.launch() + trips * sum(self.in_loop(head, 0) for head in heads)

    def in_loop(self, head: Head, invariant_bytes: int) -> float:
        if head.op.name in (UPDATE, SCATTER):  # These work in place.
            return self.launch()
        if head.op.name == RESHAPE or (is_index(head.type) and is_fused(head) and head.op.name != DYNAMIC_SLICE):
            return 0  # It vanishes in the addressing of its user.
        if is_fused(head):
            return self.trips * max(self.costs[head] - (PER_OP - PER_FUSED_OP) * self.scale, 0)
        return self.launch() + self.trips * (self.costs[head] + PER_BYTE_REREAD * invariant_bytes * self.scale)

    def outside(self, x: Term) -> float:
        if x.key == RESHAPE:
            return 0
        if is_fused(x.head) or not x.args:
            return self.costs[x.head]
        if x.key == UPDATE and self.scale:  # It works in place here too.
            return (PER_LAUNCH + PER_BYTE * size_in_bytes(x.args[1].type)) * self.scale
        has_rows = x.type.size != 1
        return self.costs[x.head] + (PER_LAUNCH + has_rows * PER_TRIP_BATCHED * self.trips) * self.scale

    def memory(self, type: Type) -> float:
        """Of the stack of a value of this type."""
        return self.trips * PER_BYTE_STACKED * size_in_bytes(type) * self.scale

    def read(self, type: Type) -> float:
        """Of a value from its stack, on each trip."""
        return self.trips * (PER_OP + size_in_bytes(type)) * self.scale + 1

    def write(self, type: Type) -> float:
        return 1.25 * self.launch() + self.memory(type) + PER_LAUNCH * self.scale + 1

    def loop(self) -> float:
        """Of counting and testing."""
        return 2 * self.launch()


class Sizes(Prices):
    """For the number of ops. Most changes of layout merge or cancel later, and what is closed folds."""

    least_share = 0

    def launch(self) -> float:
        return 0

    def in_loop(self, head: Head, invariant_bytes: int) -> float:
        return self.costs[head] / (4 if head.op.name in LAYOUTS else 1)

    def outside(self, x: Term) -> float:
        return 0 if is_closed(x) or x.key == RESHAPE else self.in_loop(x.head, 0)

    def read(self, type: Type) -> float:
        return 2 * SCALE

    write = read

    def loop(self) -> float:
        return 2 * SCALE


def prices_for(body: Body, trips: int) -> Prices:
    return (Sizes if body.context.options.counts_ops else Prices)(body, trips)
