"""Sequential loops: those that run at most once, and what the others are known to give."""

from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.types import I1
from congrue.engine.ops.interfaces import For, If, While
from congrue.engine.passes.conditions import consequences
from congrue.engine.passes.last_values import sink_last_values
from congrue.engine.passes.rewriter import Rewriter, RewriteTable
from congrue.engine.passes.trip_counts import trip_count


def _short_for(rewriter: Rewriter, op: Op) -> bool:
    context = rewriter.context
    count = trip_count(op, context)
    if count not in (0, 1):
        return False
    loop, body = context.interface_as(op, For), op.regions[0][0]
    if count == 0:
        context.replace(op.results, loop.initial_values(op))
        return context.fire("zero_trips")
    (span,) = loop.ranges(op, context) or ()
    lower = rewriter.constant(body.arguments[0].type, span.lower) if isinstance(span.lower, int) else span.lower
    rewriter.inline_block(op, body, [lower, *loop.initial_values(op)], body.ops[-1].operands)
    return context.fire("one_trip")


def _last_value(rewriter: Rewriter, op: Op) -> bool:
    """A loop that runs gives what it yields, if that is the same every time."""
    context = rewriter.context
    for result, value in zip(op.results, context.operands(op.regions[0][0].ops[-1])):
        if rewriter.is_outside(value) and result not in context.replaced and trip_count(op, context):
            context.replace([result], [value], "forwarded_value")
    return False


def _short_while(rewriter: Rewriter, op: Op) -> bool:
    context = rewriter.context
    loop, count, ((test,), (body,)) = context.interface_as(op, While), trip_count(op, context), op.regions
    if loop.condition:
        if count == 0:
            rewriter.inline_block(op, test, op.operands, loop.passed(op))
        return count == 0 and context.fire("zero_trips")
    if count not in (0, 1) or any(inner.regions or not context.effect(inner).floats for inner in test.ops[:-1]):
        return False
    carried = zip(op.results, op.operands, body.arguments, body.ops[-1].operands)
    if any(len({value.type for value in values}) > 1 for values in carried):
        return False
    if count:
        rewriter.inline_block(op, body, op.operands, body.ops[-1].operands)
    else:
        context.replace(op.results, op.operands)
    return context.fire("one_trip" if count else "zero_trips")


def _move_if_into_body(rewriter: Rewriter, op: Op) -> bool:
    """An `if` on the loop's own condition, last before the test, runs exactly when the body does."""
    context, ((test,), (body,)) = rewriter.context, op.regions
    end = test.ops[-1]
    branch = test.ops[-2] if len(test.ops) > 1 else end
    if not context.interface_as(op, While).condition or not isinstance(context.interface(branch), If):
        return False
    condition, *passed = context.operands(end)
    then, otherwise = branch.regions
    if context.resolve(branch.operands[0]) is not condition or (otherwise and len(otherwise[0].ops) > 1):
        return False
    if rewriter.has_scoped_ops:
        return False
    del test.ops[-2]
    local = {*test.arguments, *(value for inner in test.ops for value in inner.results)}
    copies: dict[Value, Value] = {}
    for inner in Op("", regions=[then]).walk():
        inner.operands = [
            copies.setdefault(value, Value(value.type)) if value in local else value
            for value in context.operands(inner)
        ]
    taken = dict(zip(branch.results, then[0].ops[-1].operands))
    skipped = dict(zip(branch.results, otherwise[0].ops[-1].operands)) if otherwise else {}
    for position, value in enumerate(passed):
        if value in taken:
            context.replace([body.arguments[position]], [taken[value]])
            body.arguments[position] = Value(value.type)
    body.argument_locations = {key: text for key, text in body.argument_locations.items() if key in body.arguments}
    end.operands = [condition, *(skipped.get(value, value) for value in passed), *copies]
    body.arguments += copies.values()
    op.results += [Value(value.type, op) for value in copies]
    body.ops[:0] = then[0].ops[:-1]
    context.fire("if_into_loop_body")
    return False


def _assume_condition(rewriter: Rewriter, op: Op) -> bool:
    """The condition holds of what is passed to the body, and fails of what the loop gives."""
    context, ((test,), (body,)) = rewriter.context, op.regions
    condition = context.resolve(test.ops[-1].operands[0])
    if condition.type is not I1:
        return False
    passed = [context.resolve(value) for value in context.interface_as(op, While).passed(op)]
    received = dict(zip(passed, body.arguments))
    rewriter.facts[body] = {
        (key[0], received.get(key[1], key[1]), received.get(key[2], key[2])): fact
        for key, fact in consequences(condition, True, context).items()
        if isinstance(key, tuple)
    }
    for value, argument, result in zip(passed, body.arguments, op.results):
        if value is condition:
            context.replace([argument, result], [rewriter.constant(I1, 1), rewriter.constant(I1, 0)], "known_condition")
    return False


BEFORE: RewriteTable = {For: [_short_for], While: [_short_while, _move_if_into_body, _assume_condition]}
AFTER: RewriteTable = {For: [_last_value, sink_last_values], While: [sink_last_values]}
