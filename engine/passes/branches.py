"""Ops that run one of their regions once: `if`, `index_switch`, `case` and `execute_region`."""

from congrue.engine.ir.nodes import Block, Op, Region, Value
from congrue.engine.ir.types import I1
from congrue.engine.ops import Effect
from congrue.engine.passes import blocks
from congrue.engine.passes.conditions import consequences, negated
from congrue.engine.passes.context import Context, integers
from congrue.engine.passes.slots import YIELDS
from congrue.engine.passes.walk import Rewrite, Walk


def take(walk: Walk, op: Op, region: Region, reason: str) -> bool:
    if region:
        end = region[0].ops[-1]
        # StableHLO lets a branch return a more or less static type than its op.
        if end.name not in YIELDS or any(a.type is not b.type for a, b in zip(end.operands, op.results)):
            return False
        walk.dissolve(op, region[0], (), end.operands)
    return walk.context.fire(reason)


def _constant_if(walk: Walk, op: Op) -> bool:
    truth = walk.truth(op.operands[0])
    return truth is not None and take(walk, op, op.regions[0 if truth else 1], "constant_branch")


def _constant_case(walk: Walk, op: Op) -> bool:
    index = walk.context.number(op.operands[0]) if len(op.regions) > 1 else 0
    if index is None:
        return False
    return take(walk, op, op.regions[index if 0 <= index < len(op.regions) else -1], "constant_branch")


def _constant_switch(walk: Walk, op: Op) -> bool:
    cases = [walk.context.number(case) for case in integers(op, "cases")]
    index = walk.context.number(op.operands[0])
    if None in cases:
        return False
    if index is not None or not cases:
        return take(walk, op, op.regions[cases.index(index) + 1 if index in cases else 0], "constant_branch")
    for case, region in zip(integers(op, "cases"), op.regions[1:]):
        walk.facts[region[0]] = {op.operands[0]: case}
    return False


def _execute_region(walk: Walk, op: Op) -> bool:
    region = op.regions[0]
    if len(region) > 1:
        blocks.tidy(region, walk.context)
    return len(region) == 1 and blocks.may_dissolve(op, walk.context) and take(walk, op, region, "execute_region")


def _arms(op: Op) -> list[Block]:
    """The two blocks of an `scf.if`, with a new one for a missing `else`."""
    return [region[0] if region else Block((), [Op("scf.yield")]) for region in op.regions]


def _is_empty(region: Region) -> bool:
    return not region or len(region[0].ops) == 1


def _drop_negation(walk: Walk, op: Op) -> bool:
    inner = negated(op.operands[0], walk.context)
    if inner is not None and op.regions[1]:
        op.operands, op.regions = [inner], op.regions[::-1]
        walk.context.fire("negated_condition")
    return False


def _polarity(condition: Value, context: Context) -> tuple[Value, bool]:
    inner = negated(condition, context)
    return (context.resolve(condition), True) if inner is None else (inner, False)


def _next_if(walk: Walk, tested: Value, results: set[Value]) -> Op | None:
    """Take the next op if it is an `if` on the same value, first visiting the pure ops that may go before it."""
    context, pending = walk.context, walk.scope.pending
    for op in reversed(pending):
        if op.name == "scf.if" and context.is_plain(op) and _polarity(op.operands[0], context)[0] is tested:
            while pending[-1] is not op:
                walk.visit(pending.pop())
            return pending.pop()
        if op.regions or context.effect(op) is not Effect.PURE or not results.isdisjoint(context.operands(op)):
            break
    return None


def _merge_following(walk: Walk, op: Op) -> None:
    context = walk.context
    tested, sense = _polarity(op.operands[0], context)
    results = set(op.results)
    arms = _arms(op)
    while not (walk.has_affine and results) and (following := _next_if(walk, tested, results)):
        same = _polarity(following.operands[0], context)[1] == sense
        for arm, added in zip(arms, _arms(following)[:: 1 if same else -1]):
            end = arm.ops.pop()
            if arm not in walk.renamed:
                end.operands = list(end.operands)
                walk.renamed[arm] = dict(zip(op.results, end.operands))
            renamed = walk.renamed[arm]
            yielded = [renamed.get(value, value) for value in context.operands(added.ops[-1])]
            assert isinstance(end.operands, list)
            end.operands += yielded
            renamed.update(zip(following.results, yielded))
            arm.ops += [*added.ops[:-1], end]
        for result in following.results:
            result.op = op
        op.results += following.results
        results.update(following.results)
        op.regions = [[arm] for arm in arms]
        context.fire("merged_ifs")


def _merge_nested(walk: Walk, op: Op) -> bool:
    """`if a { if b { … } }` tests `select(a, b, false)`: an `and` would branch on a poison `b` when `a` is false."""
    context = walk.context
    then, otherwise = _arms(op)
    inner = then.ops[0]
    if len(then.ops) != 2 or inner.name != "scf.if" or not context.is_plain(inner):
        return False
    if not _is_empty(op.regions[1]) or not _is_empty(inner.regions[1]):
        return False
    condition = context.resolve(inner.operands[0])
    facts = consequences(op.operands[0], True, context)
    if condition in facts or walk.truth(condition) is not None:
        return False
    if condition.op and walk.outcome(condition.op, facts) is not None:
        return False
    taken, skipped = (dict(zip(inner.results, context.operands(arm.ops[-1]))) for arm in _arms(inner))
    yielded = context.operands(then.ops[-1])
    if [skipped.get(value, value) for value in yielded] != context.operands(otherwise.ops[-1]):
        return False
    both = Op("arith.select", [op.operands[0], condition, walk.constant(I1, 0)], [I1], location=op.location)
    inner.regions[0][0].ops[-1].operands = [taken.get(value, value) for value in yielded]
    op.operands, op.regions = list(both.results), [inner.regions[0], op.regions[1]]
    walk.push([both, op])
    return context.fire("nested_ifs")


def _merge(walk: Walk, op: Op) -> bool:
    _merge_following(walk, op)
    # A block with renamings of its own has to be visited as it is.
    if op.regions[0][0] not in walk.renamed and _merge_nested(walk, op):
        return True
    for region, holds in zip(op.regions, (True, False)):
        if region:
            walk.facts[region[0]] = consequences(op.operands[0], holds, walk.context)
    return False


def _to_select(walk: Walk, op: Op) -> bool:
    """Only where the `if` then goes and at most one scalar select comes, so that nothing gets dearer."""
    context, condition = walk.context, op.operands[0]
    if not op.results:
        if op.name == "scf.if" and op.regions[1] and _is_empty(op.regions[1]):
            op.regions = [op.regions[0], []]
        return False
    choices = []
    for result, first, second in zip(op.results, *(context.operands(region[0].ops[-1]) for region in op.regions)):
        if result in context.replaced:
            continue
        is_condition = (first is condition or context.number(first) == -1) and (
            second is condition or context.number(second) == 0
        )
        if is_condition and result.type is condition.type:
            context.replace([result], [condition], "if_to_select")
        else:
            choices.append((result, first, second))
    if len(choices) != 1 or not all(map(_is_empty, op.regions)):
        return False
    result, first, second = choices[0]
    type = result.type
    on_tensors = op.name == "stablehlo.if"
    if type.size != 1 or type.shape or (type.kind == "tensor") != on_tensors or not first.type is second.type is type:
        return False
    select = Op("stablehlo.select" if on_tensors else "arith.select", [condition, first, second], [type])
    select.location = op.location
    context.replace([result], select.results)
    walk.push([select])
    return context.fire("if_to_select")


def _known_comparison(walk: Walk, op: Op) -> bool:
    outcome = walk.outcome(op)
    if outcome is None:
        return False
    walk.context.replace(op.results, [walk.constant(I1, outcome)])
    return walk.context.fire("known_condition")


def _direct_call(walk: Walk, op: Op) -> bool:
    if callee := walk.context.producer(op.operands[0], "func.constant"):
        op.name, op.operands = "func.call", op.operands[1:]
        op.set("callee", callee.get("value"))
        walk.context.fire("direct_call")
    return False


def _true_assertion(walk: Walk, op: Op) -> bool:
    return bool(walk.truth(op.operands[0])) and walk.context.fire("true_assertion")


BEFORE: dict[str, list[Rewrite]] = {
    "scf.if": [_constant_if, _drop_negation, _merge],
    "scf.index_switch": [_constant_switch],
    "scf.execute_region": [_execute_region],
    "stablehlo.if": [_constant_if],
    "stablehlo.case": [_constant_case],
    "arith.cmpi": [_known_comparison],
    "func.call_indirect": [_direct_call],
    "cf.assert": [_true_assertion],
}
AFTER: dict[str, list[Rewrite]] = {"scf.if": [_to_select], "stablehlo.if": [_to_select]}
