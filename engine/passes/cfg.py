"""Regions of several blocks: folding branches, merging blocks, and dropping those that are never reached."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from congrue.engine.ir import types
from congrue.engine.ir.constants import Constant, parse_constant
from congrue.engine.ir.nodes import Block, Op, Region, Value
from congrue.engine.ops.interfaces import ConditionalJump, Edge, Execute, Flow, Jump, Switch
from congrue.engine.passes.context import Context
from congrue.engine.passes.forwarding import phis, share_duplicates


def _ending(block: Block, context: Context) -> Jump | None:
    """The interface of the block's terminator, if that is a plain jump."""
    interface = context.interface(block.ops[-1]) if block.ops else None
    return interface if isinstance(interface, Jump) else None


def block_flows(region: Region, context: Context) -> list[Flow]:
    """For the arguments of the blocks that only plain jumps lead to."""
    incoming: dict[Block, list[tuple[Op, int]]] = defaultdict(list)
    opaque: set[Block] = set()
    for block in region:
        if jump := _ending(block, context):
            for target, span in zip(successors(block), jump.spans(block.ops[-1])):
                incoming[target].append((block.ops[-1], span.start))
        else:
            opaque.update(successors(block))
    return [Flow([block.arguments], incoming[block]) for block in region[1:] if block.arguments and block not in opaque]


def successors(block: Block) -> Sequence[Block]:
    return block.ops[-1].successors if block.ops else ()


def reachable(region: Region) -> list[Block]:
    """In reverse postorder, so a block comes after those that dominate it."""
    order, seen = [], {region[0]}
    path = [(region[0], iter(successors(region[0])))]
    while path:
        following = next((block for block in path[-1][1] if block not in seen), None)
        if following is None:
            order.append(path.pop()[0])
        else:
            seen.add(following)
            path.append((following, iter(successors(following))))
    return order[::-1]


def inline_executed_blocks(region: Region, context: Context) -> None:
    """Where an op only executes several blocks, make them blocks of this region."""
    pending, done = region[::-1], []
    while pending:
        block = pending.pop()
        pieces, ops, block.ops = [block], block.ops, []
        for op in ops:
            if op.regions and len(op.regions[0]) > 1 and (execute := inlinable(op, context)):
                rest = Block(Value(result.type) for result in op.results)
                context.replace(op.results, rest.arguments)
                for inner in op.regions[0]:
                    if inner.ops[-1].name == execute.terminator:
                        inner.ops[-1] = _jump(execute.jump, (rest, list(inner.ops[-1].operands)), inner.ops[-1])
                pieces[-1].ops.append(_jump(execute.jump, (op.regions[0][0], []), op))
                pieces += [*op.regions[0], rest]
                context.fire("execute_region")
            else:
                pieces[-1].ops.append(op)
        done.append(block)
        pending += reversed(pieces[1:])
    region[:] = done


def inlinable(op: Op, context: Context) -> Execute | None:
    interface = context.interface(op)
    return interface if isinstance(interface, Execute) and op.get("no_inline") is None else None


def simplify_cfg(region: Region, context: Context) -> None:
    _drop_unreachable(region, context)
    _bypass_empty_blocks(region, context)
    order = reachable(region)
    entries = Counter(target for block in order for target in successors(block))
    merged: set[Block] = set()
    for block in order:
        while block not in merged and (entries[block] or block is region[0]) and (jump := _ending(block, context)):
            if isinstance(jump, ConditionalJump):
                _fold_branch(block, jump, entries, context)
            end = block.ops[-1]
            target = end.successors[0]
            if isinstance(_ending(block, context), ConditionalJump) or entries[target] != 1 or target is block:
                break
            context.replace(target.arguments, end.operands)
            block.ops[-1:] = target.ops
            merged.add(target)
            context.fire("merged_blocks")
    region[:] = [block for block in region if block not in merged]
    _drop_unreachable(region, context)
    flows = block_flows(region, context)
    for phi, arriving in (pair for flow in flows for pair in phis(flow)):
        sent = set(map(context.resolve, arriving)) - set(phi)
        if len(sent) == 1:
            context.replace(phi, sent, "forwarded_value")
    for flow in flows:
        share_duplicates(flow, context)


def _drop_unreachable(region: Region, context: Context) -> None:
    kept = set(reachable(region))
    if len(kept) < len(region):
        region[:] = [block for block in region if block in kept]
        context.fire("unreachable_blocks")


def _jump(name: str, edge: Edge, replaced: Op) -> Op:
    return Op(name, edge[1], successors=[edge[0]], location=replaced.location)


def _edges(branch: Op, context: Context) -> list[Edge]:
    operands, spans = context.operands(branch), context.interface_as(branch, Jump).spans(branch)
    return [(target, operands[span.start : span.stop]) for target, span in zip(branch.successors, spans)]


def _case_values(switch: Op) -> list[int]:
    text = switch.get("case_values")
    return parse_constant(text).array().tolist() if text else []


def _fold_branch(block: Block, jump: ConditionalJump, entries: Counter[Block], context: Context) -> None:
    branch = block.ops[-1]
    edges, selector = _edges(branch, context), context.number(branch.operands[0])
    if all(edge == edges[0] for edge in edges):
        kept = [edges[0]]
    elif not isinstance(jump, Switch):
        kept = edges if selector is None else [edges[0 if selector else 1]]
    else:
        cases = list(zip(_case_values(branch), edges[1:]))
        if selector is not None:
            kept = [next((edge for value, edge in cases if value == selector), edges[0])]
        else:
            distinct = len({value for value, _ in cases}) == len(cases)
            cases = [(value, edge) for value, edge in cases if edge != edges[0] or not distinct]
            kept = [edges[0], *(edge for _, edge in cases)]
            if len(kept) < len(edges):
                type = types.parse_type(f"vector<{len(cases)}x{branch.operands[0].type}>")
                branch.set("case_values", Constant.of(type, [value for value, _ in cases]).text)
                jump.set_edges(branch, kept)
    if len(kept) == 1:
        block.ops[-1] = _jump(jump.jump, kept[0], branch)
    elif len(kept) == len(edges):
        return
    context.fire("constant_branch")
    entries.update(target for target, _ in kept)
    lost = [target for target, _ in edges]
    while lost:
        target = lost.pop()
        entries[target] -= 1
        if not entries[target]:
            lost += successors(target)


def _bypass_empty_blocks(region: Region, context: Context) -> None:
    """Send a branch straight on when its target does nothing but jump."""
    empty = {block for block in region[1:] if len(block.ops) == 1 and type(_ending(block, context)) is Jump}
    if any(block.arguments for block in empty):
        holder = Op("", regions=[region])
        own = {block.ops[0]: set(block.arguments) for block in empty}
        used = {value for op in holder.walk() for value in context.operands(op) if value not in own.get(op, ())}
        empty = {block for block in empty if used.isdisjoint(block.arguments)}
    # Later blocks go first, so that a run of empty blocks is crossed in one step.
    for block in reversed(reachable(region)):
        if (jump := _ending(block, context)) and not empty.isdisjoint(successors(block)):
            edges = _edges(block.ops[-1], context)
            for position, (target, values) in enumerate(edges):
                if target in empty and target.ops[0].successors[0] not in empty:
                    onward, sent = _edges(target.ops[0], context)[0]
                    passed = dict(zip(target.arguments, values))
                    edges[position] = (onward, [passed.get(value, value) for value in sent])
                    context.fire("empty_block")
            jump.set_edges(block.ops[-1], edges)
