"""What a loop computes on every trip, though only the last value is used, is computed once after it."""

from collections import Counter

from congrue.engine.cost import Costs
from congrue.engine.ir.nodes import Block, Op, Value, clone_region
from congrue.engine.ops import Effect
from congrue.engine.ops.interfaces import For, While
from congrue.engine.passes.context import Context
from congrue.engine.passes.rewriter import Rewriter
from congrue.engine.passes.trip_counts import trip_count
from congrue.engine.payloads import float_op


def sink_last_values(rewriter: Rewriter, op: Op) -> bool:
    """The loop must be sure to run, and the value must follow from what the same trip hands on."""
    context, loop = rewriter.context, rewriter.context.interface(op)
    if rewriter.has_scoped_ops or not isinstance(loop, For | While) or (isinstance(loop, While) and loop.condition):
        return False
    if len(op.results) < 2:
        return False
    body, (flow,) = op.regions[-1][0], loop.flows(op)
    # Nested regions are walked only where the loop's own ops leave a candidate, or deep nests would take long.
    for users in (op.members(), op.walk()):
        uses = Counter(value for inner in users for value in context.operands(inner))
        unread = [at for at, phi in enumerate(zip(*flow.targets)) if not any(uses[each] for each in phi[1:])]
        if not unread or (trips := trip_count(op, context) or 0) < 2:
            return False
    yielded = context.operands(body.ops[-1])
    handed_on = {
        value: result
        for at, (value, result) in enumerate(zip(yielded, op.results))
        if at not in unread and value.type is result.type and result not in context.replaced
    }
    local = {*body.arguments, *[value for inner in body.ops for value in inner.results]}
    costs, after = Costs(context.options.cost), list[Op]()
    for at in unread:
        if op.results[at] in context.replaced or yielded[at].type is not op.results[at].type:
            continue
        prices = _sources(yielded[at], local - handed_on.keys(), context, costs)
        needed = [inner for inner in body.ops if inner in prices]
        saved = sum([prices[inner] for inner in _used_only_for(yielded[at], needed, uses, context)])
        if needed and saved * (1 if costs.is_size else trips) >= sum(prices.values()):
            copies = dict(handed_on)
            for inner in needed:
                inner.operands = context.operands(inner)
            after += clone_region([Block((), needed)], copies)[0].ops
            context.replace([op.results[at]], [copies[yielded[at]]], "last_value")
    rewriter.push(after)
    return False


def _sources(value: Value, inside: set[Value], context: Context, costs: Costs) -> dict[Op, int]:
    """The ops that make a value from what is known after the loop, with their costs; none if there are no such."""
    prices: dict[Op, int] = {}
    pending = [value]
    while pending:
        if (value := context.resolve(pending.pop())) not in inside or value.op in prices:
            continue
        floating = float_op(value.op, context.decoder) if value.op else None
        if value.op is None or floating is None or context.effect(value.op) is not Effect.PURE:
            return {}
        prices[value.op] = costs[floating[0]]
        pending += floating[1]
    return prices


def _used_only_for(value: Value, ops: list[Op], uses: Counter[Value], context: Context) -> list[Op]:
    """Those that the loop can do without, once it no longer yields the value."""
    dropped, found = Counter([value]), []
    for op in reversed(ops):
        if all(dropped[each] == uses[each] for each in op.results):
            found.append(op)
            dropped.update(context.operands(op))
    return found
