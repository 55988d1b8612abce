"""How often an op's regions are taken to run. Costs rest on this, and nothing that has to be right."""

from congrue.engine.ir.nodes import MODULE, Op
from congrue.engine.nests import Nest
from congrue.engine.ops.interfaces import Branch, Function, Loop, Parallel
from congrue.engine.passes.context import Context, declared
from congrue.engine.passes.trip_counts import most_trips, trip_count

# Solvers that iterate until they converge take tens of steps. A higher guess would make the short ones slower.
ASSUMED_TRIPS = 32


def expected_trips(loop: Op, context: Context) -> int:
    """The count where it is known, and otherwise a guess, within any bound that the loop has."""
    if (count := trip_count(loop, context)) is not None:
        return count
    return min(ASSUMED_TRIPS, most_trips(loop, context) or ASSUMED_TRIPS)


def may_be_left(op: Op, context: Context) -> bool:
    """Whether this is a loop that an invariant op may be taken out of."""
    entry = context.entry(op)
    if entry is None or not entry.open_regions or not isinstance(entry.interface, Loop):
        return False
    return not (isinstance(entry.interface, Parallel) and entry.interface.is_mapped(op))


def nest_inside(context: Context, op: Op, around: Nest) -> Nest:
    """A region that is no branch's or function's may be a loop's."""
    if op.name == MODULE or isinstance(declared(op), Branch | Function):
        return around.inner(1, False)
    # Where ops are only counted, work that leaves a loop saves nothing.
    is_left = context.options.skeleton and not context.options.counts_ops and may_be_left(op, context)
    return around.inner(max(expected_trips(op, context), 1), is_left)
