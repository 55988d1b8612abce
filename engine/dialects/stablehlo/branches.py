"""StableHLO's branches, whose conditions are tensors."""

from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.types import I1
from congrue.engine.ops.interfaces import If
from congrue.engine.passes.branches import merge_following
from congrue.engine.passes.context import Context
from congrue.engine.passes.rewriter import Rewriter


def case_to_if(rewriter: Rewriter, op: Op) -> bool:
    """JAX spells an `if` as a `case` on its condition, converted."""
    conversion = rewriter.context.producer(op.operands[0], "stablehlo.convert")
    if len(op.regions) != 2 or conversion is None or conversion.operands[0].type is not I1.with_shape(()):
        return False
    op.name, op.operands, op.regions = "stablehlo.if", list(conversion.operands), op.regions[::-1]
    rewriter.push([op])
    return rewriter.context.fire("case_to_if")


def same_arms(rewriter: Rewriter, op: Op) -> bool:
    context = rewriter.context
    first, *others = (block for (block,) in op.regions)
    yielded = first.ops[-1].operands
    if any(a.type is not b.type for a, b in zip(yielded, op.results)):
        return False
    if not all(_is_alike(first, other, context) for other in others):
        return False
    rewriter.inline_block(op, first, (), yielded)
    return context.fire("same_arms")


def _is_alike(one: Block, other: Block, context: Context) -> bool:
    if len(one.ops) != len(other.ops):
        return False
    twins: dict[Value, Value] = {}
    for a, b in zip(one.ops, other.ops):
        head = context.decoder.head(a)
        if a.regions or head is None or not head.key or head is not context.decoder.head(b):
            return False
        if (head.constant and head.constant.is_elided) or not (context.effect(a).floats or a is one.ops[-1]):
            return False
        if [twins.get(value, value) for value in context.operands(a)] != context.operands(b):
            return False
        twins.update(zip(a.results, b.results))
    return True


def use_condition(rewriter: Rewriter, op: Op) -> bool:
    """Drop a negation, take in the next `if` on the same condition, and settle that condition in the arms."""
    context = rewriter.context
    while negation := context.producer(op.operands[0], "stablehlo.not"):
        op.operands, op.regions = context.operands(negation), op.regions[::-1]
        context.fire("negated_condition")
    merge_following(rewriter, op, context.interface_as(op, If))
    (condition,) = context.operands(op)
    for region, holds in zip(op.regions, (True, False)):
        for inner in Op("", regions=[region]).walk():
            # What an arm yields is left alone: both may yield the same value.
            if inner is not region[0].ops[-1]:
                operands = context.operands(inner)
                settled = [_given(value, condition, holds, rewriter) for value in operands]
                if settled != operands:
                    inner.operands = settled
                    context.fire("known_condition")
    return False


def _given(value: Value, condition: Value, holds: bool, rewriter: Rewriter) -> Value:
    if value is condition and value.type.is_static:
        return rewriter.constant(value.type, int(holds), "stablehlo.constant")
    select = rewriter.context.producer(value, "stablehlo.select")
    if select is None or (operands := rewriter.context.operands(select))[0] is not condition:
        return value
    chosen = operands[1 if holds else 2]
    return chosen if chosen.type is value.type else value
