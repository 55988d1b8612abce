"""Ops that run one of their regions once, and ops whose result the branch around them decides."""

from congrue.engine.ir.nodes import Block, Op, Region, Value
from congrue.engine.ir.types import I1
from congrue.engine.ops import Effect
from congrue.engine.ops.interfaces import Branch, Comparison, Execute, If, Select
from congrue.engine.passes import cfg
from congrue.engine.passes.conditions import consequences, negated
from congrue.engine.passes.context import Context
from congrue.engine.passes.rewriter import Rewriter, RewriteTable


def _inline_region(rewriter: Rewriter, op: Op, branch: Branch, region: Region, reason: str) -> bool:
    if region:
        end = region[0].ops[-1]
        # A dialect may let a region yield a more or less static type than its op gives.
        if end.name != branch.terminator or any(a.type is not b.type for a, b in zip(end.operands, op.results)):
            return False
        rewriter.inline_block(op, region[0], (), end.operands)
    return rewriter.context.fire(reason)


def _constant_branch(rewriter: Rewriter, op: Op) -> bool:
    branch = rewriter.context.interface_as(op, Branch)
    if isinstance(branch, If) and (truth := rewriter.truth(op.operands[0])) is not None:
        taken: int | None = 0 if truth else 1
    else:
        taken = branch.taken(op, rewriter.context)
    return taken is not None and _inline_region(rewriter, op, branch, op.regions[taken], "constant_branch")


def _execute_in_place(rewriter: Rewriter, op: Op) -> bool:
    context, (region,) = rewriter.context, op.regions
    if len(region) > 1:
        cfg.simplify_cfg(region, context)
    execute = cfg.inlinable(op, context) if len(region) == 1 else None
    return execute is not None and _inline_region(rewriter, op, execute, region, "execute_region")


def _arms(op: Op, branch: If) -> list[Block]:
    """The two blocks, with a new one for a missing `else`."""
    return [region[0] if region else Block((), [Op(branch.terminator)]) for region in op.regions]


def _is_empty(region: Region) -> bool:
    return not region or len(region[0].ops) == 1


def _drop_negation(op: Op, context: Context) -> None:
    inner = negated(op.operands[0], context)
    if inner is not None and op.regions[1]:
        op.operands, op.regions = [inner], op.regions[::-1]
        context.fire("negated_condition")


def _polarity(condition: Value, context: Context) -> tuple[Value, bool]:
    inner = negated(condition, context)
    return (context.resolve(condition), True) if inner is None else (inner, False)


def _next_if(rewriter: Rewriter, name: str, tested: Value, results: set[Value]) -> Op | None:
    """Take the next op if it is an `if` on the same value, first visiting the pure ops that may go before it."""
    context, pending = rewriter.context, rewriter.scope.pending
    for op in reversed(pending):
        if op.name == name and context.is_plain(op) and _polarity(op.operands[0], context)[0] is tested:
            while pending[-1] is not op:
                rewriter.visit(pending.pop())
            return pending.pop()
        if op.regions or not op.results or not results.isdisjoint(context.operands(op)):
            break
        if context.effect(op) is not Effect.PURE:
            break
    return None


def merge_following(rewriter: Rewriter, op: Op, branch: If) -> None:
    context, results = rewriter.context, set(op.results)
    tested, sense = _polarity(op.operands[0], context)
    while not (rewriter.has_scoped_ops and results) and (following := _next_if(rewriter, op.name, tested, results)):
        same, arms = _polarity(following.operands[0], context)[1] == sense, _arms(op, branch)
        for arm, added in zip(arms, _arms(following, branch)[:: 1 if same else -1]):
            end = arm.ops.pop()
            if arm not in rewriter.renamed:
                end.operands = list(end.operands)
                rewriter.renamed[arm] = dict(zip(op.results, end.operands))
            renamed = rewriter.renamed[arm]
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


def _merge_nested(rewriter: Rewriter, op: Op, branch: If) -> bool:
    """`if a { if b { … } }` tests `select(a, b, false)`: an `and` would branch on a poison `b` when `a` is false."""
    context, then = rewriter.context, op.regions[0][0]
    inner = then.ops[0]
    if len(then.ops) != 2 or inner.name != op.name or not context.is_plain(inner) or not branch.select:
        return False
    if not _is_empty(op.regions[1]) or not _is_empty(inner.regions[1]):
        return False
    condition = context.resolve(inner.operands[0])
    facts = consequences(op.operands[0], True, context)
    if condition.type is not I1 or condition in facts or rewriter.truth(condition) is not None:
        return False
    if condition.op and rewriter.outcome(condition.op, facts) is not None:
        return False
    taken, skipped = (dict(zip(inner.results, context.operands(arm.ops[-1]))) for arm in _arms(inner, branch))
    yielded = context.operands(then.ops[-1])
    if [skipped.get(value, value) for value in yielded] != context.operands(_arms(op, branch)[1].ops[-1]):
        return False
    both = Op(branch.select, [op.operands[0], condition, rewriter.constant(I1, 0)], [I1], location=op.location)
    inner.regions[0][0].ops[-1].operands = [taken.get(value, value) for value in yielded]
    op.operands, op.regions = list(both.results), [inner.regions[0], op.regions[1]]
    rewriter.push([both, op])
    return context.fire("nested_ifs")


def _use_condition(rewriter: Rewriter, op: Op) -> bool:
    """Merge the `if` with others that a scalar condition relates it to, and say what holds in its arms."""
    context = rewriter.context
    if op.operands[0].type is not I1:
        return False
    branch = context.interface_as(op, If)
    _drop_negation(op, context)
    merge_following(rewriter, op, branch)
    # A block with renamings of its own has to be visited as it is.
    if op.regions[0][0] not in rewriter.renamed and _merge_nested(rewriter, op, branch):
        return True
    for region, holds in zip(op.regions, (True, False)):
        if not _is_empty(region):
            rewriter.facts[region[0]] = consequences(op.operands[0], holds, context)
    return False


def _to_select(rewriter: Rewriter, op: Op) -> bool:
    """Only where the `if` then goes and at most one scalar select comes, so that nothing gets dearer."""
    context, condition = rewriter.context, op.operands[0]
    if not op.results:
        if op.regions[1] and _is_empty(op.regions[1]) and not context.interface_as(op, If).needs_else:
            op.regions = [op.regions[0], []]
        return False
    (then,), (otherwise,) = op.regions
    choices = []
    for result, first, second in zip(op.results, context.operands(then.ops[-1]), context.operands(otherwise.ops[-1])):
        if result in context.replaced:
            continue
        if (
            result.type is condition.type
            and (first is condition or context.number(first) == -1)
            and (second is condition or context.number(second) == 0)
        ):
            context.replace([result], [condition], "if_to_select")
        else:
            choices.append((result, first, second))
    if len(choices) != 1 or len(then.ops) > 1 or len(otherwise.ops) > 1:
        return False
    (result, first, second), name = choices[0], context.interface_as(op, If).select
    type = result.type
    is_like_condition = type.size == 1 and not type.shape and (type.kind == "tensor") == condition.type.is_shaped
    if name is None or not is_like_condition or not first.type is second.type is type:
        return False
    select = Op(name, [condition, first, second], [type], location=op.location)
    context.replace([result], select.results)
    rewriter.push([select])
    return context.fire("if_to_select")


def _known_comparison(rewriter: Rewriter, op: Op) -> bool:
    return rewriter.replace(op, rewriter.outcome(op), "known_condition")


def _select_buffer(rewriter: Rewriter, op: Op) -> bool:
    """Rules never see an op on buffers."""
    condition, first, second = op.operands
    truth = (first is second or rewriter.truth(condition)) if first.type.kind == "memref" else None
    return truth is not None and rewriter.replace(op, first if truth else second, "buffer_fold")


BEFORE: RewriteTable = {
    Branch: [_constant_branch],
    If: [_use_condition],
    Execute: [_execute_in_place],
    Comparison: [_known_comparison],
    Select: [_select_buffer],
}
AFTER: RewriteTable = {If: [_to_select]}
