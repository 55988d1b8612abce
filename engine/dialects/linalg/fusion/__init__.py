"""Fusion of `linalg` ops on tensors. It is a pass, since it depends on how often a value is used.

It runs once the rules are done, which leaves them named ops to match, and sizes in their simplest form.
"""

from collections import Counter
from collections.abc import Iterable

from congrue.engine.dialects.linalg.fusion.graph import used_by
from congrue.engine.dialects.linalg.fusion.planning import Plan
from congrue.engine.dialects.linalg.loops import is_structured
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.passes.context import Context
from congrue.engine.payloads import priced_op


def fuse(function: Op, context: Context) -> None:
    uses = Counter(value for op in function.walk() for value in op.operands)

    def cost(ops: Iterable[Op]) -> int:
        return sum(context.costs[found[0]] for op in ops if (found := priced_op(op, context.decoder)))

    for block in reversed(list(function.blocks())):
        if any(is_structured(op.name) and op.results for op in block.ops):
            # The reshapes that split loops may cost more than fusion saves.
            for may_split in (True, False):
                plan = Plan(block, uses, context, may_split)
                ops = plan.ops()
                if cost(set(ops).difference(block.ops)) <= cost(set(block.ops).difference(ops)):
                    _replace(block, ops, uses)
                    context.fired.update(plan.fired)
                    break


def _replace(block: Block, ops: list[Op], uses: Counter[Value]) -> None:
    uses.subtract(value for op in set(block.ops).difference(ops) for value in used_by(op))
    uses.update(value for op in set(ops).difference(block.ops) for value in used_by(op))
    block.ops = ops
    for op in ops:
        for value in op.results:
            value.op = op
