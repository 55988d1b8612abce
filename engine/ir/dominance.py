"""Which blocks of a region dominate which."""

from congrue.engine.ir.nodes import Block, Region


def dominator_tree(region: Region) -> dict[Block, list[Block]]:
    """The blocks that each reachable block immediately dominates (Cooper, Harvey and Kennedy's method)."""
    order, predecessors = _postorder(region[0])
    number = {block: position for position, block in enumerate(order)}
    parent = {region[0]: region[0]}

    def common(first: Block, second: Block) -> Block:
        while first is not second:
            if number[first] < number[second]:
                first = parent[first]
            else:
                second = parent[second]
        return first

    changed = True
    while changed:
        changed = False
        for block in reversed(order[:-1]):
            found, *others = [each for each in predecessors[block] if each in parent]
            for other in others:
                found = common(found, other)
            if parent.get(block) is not found:
                parent[block], changed = found, True
    children: dict[Block, list[Block]] = {block: [] for block in order}
    for block in reversed(order[:-1]):
        children[parent[block]].append(block)
    return children


def reverse_postorder(region: Region) -> list[Block]:
    """The reachable blocks, each after those that dominate it."""
    return _postorder(region[0])[0][::-1]


def natural_loops(region: Region) -> dict[Block, list[Block]]:
    """The blocks of each loop in reverse postorder, by the header that dominates them."""
    order, predecessors = _postorder(region[0])
    number = {block: position for position, block in enumerate(order)}
    loops = {}
    for header in order:
        if pending := [each for each in predecessors[header] if number[each] <= number[header]]:
            inside = {header}
            while pending:
                if (block := pending.pop()) not in inside:
                    inside.add(block)
                    pending += predecessors[block]
            if header is region[0] or region[0] not in inside:
                loops[header] = sorted(inside, key=number.__getitem__, reverse=True)
    return loops


def _postorder(entry: Block) -> tuple[list[Block], dict[Block, list[Block]]]:
    def successors(block: Block) -> list[Block]:
        return list(block.ops[-1].successors) if block.ops else []

    order: list[Block] = []
    predecessors: dict[Block, list[Block]] = {entry: []}
    path = [(entry, successors(entry))]
    while path:
        block, pending = path[-1]
        if not pending:
            order.append(path.pop()[0])
            continue
        following = pending.pop()
        if following not in predecessors:
            path.append((following, successors(following)))
        predecessors.setdefault(following, []).append(block)
    return order, predecessors
