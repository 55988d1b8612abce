"""What a loop computes on every trip, though only the last value is used, is computed once after it."""

from collections import Counter
from collections.abc import Set
from typing import NamedTuple

from congrue.engine.ir.nodes import Block, Op, Value, clone_region
from congrue.engine.ops import Effect
from congrue.engine.ops.interfaces import For, While
from congrue.engine.passes.context import Context
from congrue.engine.passes.rewriter import Rewriter
from congrue.engine.passes.trip_counts import trip_count
from congrue.engine.payloads import float_op

LONG_LOOP = 10  # trips


class _Step(NamedTuple):
    position: int
    operands: list[Value]  # with what its regions capture
    cost: int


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
    steps = _repeatable(body, handed_on.keys(), context)
    wanted = [
        at
        for at in unread
        if op.results[at] not in context.replaced
        and yielded[at].type is op.results[at].type
        and yielded[at].op in steps
    ]
    # Values that share their dear part pay only together.
    for group in [wanted, *([[at] for at in wanted if uses[yielded[at]] == 1] if wanted[1:] else [])]:
        spared = _used_only_for([yielded[at] for at in group], steps, handed_on.keys(), uses)
        group = [at for at in group if yielded[at].op in spared and op.results[at] not in context.replaced]
        needed = _sources([yielded[at] for at in group], steps, handed_on.keys())
        saved, added = (sum([steps[inner].cost for inner in ops]) for ops in (spared, needed))
        # What loses a user may now be regrouped. In a long loop, that chance is worth a part of one more trip.
        may_regroup = "reassoc" in context.options.allow and trips >= LONG_LOOP
        if group and (saved >= added if context.options.counts_ops else may_regroup or saved * trips >= added):
            # A region may still name a carried value that has just been found to repeat another.
            for inner in (each for outer in needed for each in (outer, *outer.walk())):
                inner.operands = context.operands(inner)
            copies = dict(handed_on)
            rewriter.push(clone_region([Block((), needed)], copies)[0].ops)
            context.replace([op.results[at] for at in group], [copies[yielded[at]] for at in group], "last_value")
    return False


def _repeatable(body: Block, known: Set[Value], context: Context) -> dict[Op, _Step]:
    """The ops that could run after the loop, where only these of its values are known; in order."""
    lost, steps = set(body.arguments) - known, dict[Op, _Step]()
    for op in body.ops[:-1]:
        floating = float_op(op, context.decoder) if context.effect(op) is Effect.PURE else None
        if floating and lost.isdisjoint(operands := list(map(context.resolve, floating[1]))):
            steps[op] = _Step(len(steps), operands, context.costs[floating[0]])
        else:
            lost.update(value for value in op.results if value not in known)
    return steps


def _sources(values: list[Value], steps: dict[Op, _Step], known: Set[Value]) -> list[Op]:
    """The ops that make these values from those that are known; in order."""
    found, pending = set[Op](), list(values)
    while pending:
        if (value := pending.pop()) not in known and value.op in steps and value.op not in found:
            found.add(value.op)
            pending += steps[value.op].operands
    return sorted(found, key=lambda op: steps[op].position)


def _used_only_for(values: list[Value], steps: dict[Op, _Step], known: Set[Value], uses: Counter[Value]) -> set[Op]:
    """The ops that the loop can do without, once it no longer yields these values."""
    dropped, found = Counter(values), set[Op]()
    for op in reversed(_sources(values, steps, known)):
        if all(dropped[each] == uses[each] for each in op.results):
            found.add(op)
            dropped.update(steps[op].operands)
    return found
