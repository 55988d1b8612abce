"""Regions of several blocks: folding branches, merging blocks, and dropping those that are never reached."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from congrue.engine.ir import types
from congrue.engine.ir.constants import Constant, parse_constant
from congrue.engine.ir.forms import branch_spans
from congrue.engine.ir.nodes import Block, Op, Region, Value
from congrue.engine.passes.context import Context, set_integers
from congrue.engine.passes.slots import Slot, share_duplicates

Edge = tuple[Block, list[Value]]


def is_branch(op: Op, context: Context) -> bool:
    return op.name in ("cf.br", "cf.cond_br", "cf.switch") and context.is_plain(op)


def set_edges(branch: Op, edges: Sequence[Edge]) -> None:
    sizes = [len(values) for _, values in edges]
    selector = [] if branch.name == "cf.br" else [branch.operands[0]]
    branch.operands = selector + [value for _, values in edges for value in values]
    branch.successors = [block for block, _ in edges]
    if selector:
        set_integers(branch, "operandSegmentSizes", (1, sizes[0], sum(sizes[1:])), "i32")
    if branch.name == "cf.switch":
        set_integers(branch, "case_operand_segments", sizes[1:], "i32")


def block_slots(region: Region, context: Context) -> list[Slot]:
    """The arguments of the blocks that only plain branches lead to."""
    incoming: dict[Block, list[tuple[Op, range]]] = defaultdict(list)
    opaque: set[Block] = set()
    for end in (block.ops[-1] for block in region if block.ops):
        if is_branch(end, context):
            for target, span in zip(end.successors, branch_spans(end)):
                incoming[target].append((end, span))
        else:
            opaque.update(end.successors)
    return [
        Slot([argument], [(branch, span[i]) for branch, span in incoming[block]])
        for block in region[1:]
        if block not in opaque
        for i, argument in enumerate(block.arguments)
    ]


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


def open_execute_regions(region: Region, context: Context) -> None:
    """Make the blocks of each `scf.execute_region` blocks of this region."""
    pending, done = region[::-1], []
    while pending:
        block = pending.pop()
        pieces, ops, block.ops = [block], block.ops, []
        for op in ops:
            if op.name == "scf.execute_region" and len(op.regions[0]) > 1 and may_dissolve(op, context):
                rest = Block(Value(result.type) for result in op.results)
                context.replace(op.results, rest.arguments)
                for inner in op.regions[0]:
                    if inner.ops[-1].name == "scf.yield":
                        inner.ops[-1] = _jump((rest, list(inner.ops[-1].operands)), inner.ops[-1])
                pieces[-1].ops.append(_jump((op.regions[0][0], []), op))
                pieces += [*op.regions[0], rest]
                context.fire("execute_region")
            else:
                pieces[-1].ops.append(op)
        done.append(block)
        pending += reversed(pieces[1:])
    region[:] = done


def may_dissolve(execute_region: Op, context: Context) -> bool:
    return execute_region.get("no_inline") is None and context.is_plain(execute_region)


def tidy(region: Region, context: Context) -> None:
    _drop_unreachable(region, context)
    _bypass_empty_blocks(region, context)
    order = reachable(region)
    entries = Counter(target for block in order for target in successors(block))
    merged: set[Block] = set()
    for block in order:
        while block not in merged and (entries[block] or block is region[0]) and block.ops:
            if not is_branch(block.ops[-1], context):
                break
            _fold_branch(block, entries, context)
            end = block.ops[-1]
            target = end.successors[0]
            if end.name != "cf.br" or entries[target] != 1 or target is block:
                break
            context.replace(target.arguments, end.operands)
            block.ops[-1:] = target.ops
            merged.add(target)
            context.fire("merged_blocks")
    region[:] = [block for block in region if block not in merged]
    _drop_unreachable(region, context)
    slots = block_slots(region, context)
    for slot in slots:
        sent = set(map(context.resolve, slot.sent())) - set(slot.receivers)
        if len(sent) == 1:
            context.replace(slot.receivers, sent, "forwarded_value")
    for group in _by_block(slots, region):
        share_duplicates(group, context)


def _by_block(slots: list[Slot], region: Region) -> list[list[Slot]]:
    slot_of = {slot.receivers[0]: slot for slot in slots}
    return [[slot_of[value] for value in block.arguments if value in slot_of] for block in region]


def _drop_unreachable(region: Region, context: Context) -> None:
    kept = set(reachable(region))
    if len(kept) < len(region):
        region[:] = [block for block in region if block in kept]
        context.fire("unreachable_blocks")


def _jump(edge: Edge, replaced: Op) -> Op:
    return Op("cf.br", edge[1], successors=[edge[0]], location=replaced.location)


def _edges(branch: Op, context: Context) -> list[Edge]:
    operands = context.operands(branch)
    return [(target, operands[span.start : span.stop]) for target, span in zip(branch.successors, branch_spans(branch))]


def case_values(switch: Op) -> list[int]:
    text = switch.get("case_values")
    return parse_constant(text).array().tolist() if text else []


def _fold_branch(block: Block, entries: Counter[Block], context: Context) -> None:
    branch = block.ops[-1]
    if branch.name == "cf.br":
        return
    edges, selector = _edges(branch, context), context.number(branch.operands[0])
    if all(edge == edges[0] for edge in edges):
        kept = [edges[0]]
    elif branch.name == "cf.cond_br":
        kept = edges if selector is None else [edges[0 if selector else 1]]
    else:
        cases = list(zip(case_values(branch), edges[1:]))
        if selector is not None:
            kept = [next((edge for value, edge in cases if value == selector), edges[0])]
        else:
            distinct = len({value for value, _ in cases}) == len(cases)
            cases = [(value, edge) for value, edge in cases if edge != edges[0] or not distinct]
            kept = [edges[0], *(edge for _, edge in cases)]
            if len(kept) < len(edges):
                type = types.parse_type(f"vector<{len(cases)}x{branch.operands[0].type}>")
                branch.set("case_values", Constant.of(type, [value for value, _ in cases]).text)
                set_edges(branch, kept)
    if len(kept) == 1:
        block.ops[-1] = _jump(kept[0], branch)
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
    empty = {
        block
        for block in region[1:]
        if len(block.ops) == 1 and block.ops[0].name == "cf.br" and not block.ops[0].attributes
    }
    if any(block.arguments for block in empty):
        holder = Op("", regions=[region])
        own = {block.ops[0]: set(block.arguments) for block in empty}
        used = {value for op in holder.walk() for value in context.operands(op) if value not in own.get(op, ())}
        empty = {block for block in empty if used.isdisjoint(block.arguments)}
    # Later blocks go first, so that a run of empty blocks is crossed in one step.
    for block in reversed(reachable(region)):
        if block.ops and is_branch(block.ops[-1], context) and not empty.isdisjoint(successors(block)):
            edges = _edges(block.ops[-1], context)
            for position, (target, values) in enumerate(edges):
                if target in empty and target.ops[0].successors[0] not in empty:
                    onward, sent = _edges(target.ops[0], context)[0]
                    passed = dict(zip(target.arguments, values))
                    edges[position] = (onward, [passed.get(value, value) for value in sent])
                    context.fire("empty_block")
            set_edges(block.ops[-1], edges)
