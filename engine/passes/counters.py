"""Conditions that the range of a loop's counter settles. JAX tests every index for being negative."""

from congrue.engine.analysis.facts import result_fact, unknown
from congrue.engine.analysis.ranges import Range, spanning
from congrue.engine.analysis.transfers import Fact
from congrue.engine.heads import Head
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.passes.context import Context
from congrue.engine.passes.rewriter import Rewriter
from congrue.engine.passes.trip_counts import increment, trip_count


def settle_comparisons(rewriter: Rewriter, loop: Op) -> bool:
    """For a loop whose second region is its body, which takes and yields all that the loop carries."""
    context = rewriter.context
    known = {} if (settle_comparisons, loop) in context.memo else _counters(loop, context)

    def fact(value: Value) -> Fact:
        if value in known:
            return known[value]
        head = context.decoder.head(value.op) if value.op and not value.op.operands else None
        return result_fact(head, ()) if head and head.type is value.type else unknown(value.type)

    for op in list(loop.walk()) if known else ():
        if op.name == loop.name:  # One walk serves a whole nest.
            context.memo[settle_comparisons, op] = True
            known |= _counters(op, context)
        operands = context.operands(op)
        head = None if known.keys().isdisjoint(operands) else context.decoder.head(op)
        if head and _is_followed(head):
            found = known[op.results[0]] = result_fact(head, [*map(fact, operands)])
            if head.type.is_bool and isinstance(found, Range) and found.value is not None:
                constant = rewriter.constant(head.type, found.value, head.op.constant_op)
                context.replace(op.results, [constant], "counter_range")
    return False


def _is_followed(head: Head) -> bool:
    """An `index` is left out, since what holds at one width need not hold at the other."""
    has_index = any(each.is_index for each in (head.type, *head.operand_types))
    return bool(head.op.transfer) and head.type.is_integer and head.type.is_static and not has_index


def _counters(loop: Op, context: Context) -> dict[Value, Fact]:
    if not (count := trip_count(loop, context)):
        return {}
    body, found = loop.regions[1][0], dict[Value, Fact]()
    for initial, counter, following in zip(loop.operands, body.arguments, body.ops[-1].operands):
        first, step = context.number(initial), increment(following, [counter], context)
        if first is not None and step is not None and not counter.type.is_bool:
            found[counter] = spanning(counter.type, first, first + (count - 1) * step)
    return found
