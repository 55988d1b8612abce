"""Where terms live: one scope per block."""

from congrue.engine.ir.nodes import Block, Op, Region
from congrue.engine.terms import Term

# A nested region may be a loop's, so work in it counts this many times that of the block around it.
NESTING_WEIGHT = 100
MOST_WEIGHT = NESTING_WEIGHT**3


class Scope:
    __slots__ = ("block", "home", "is_open", "number", "steps", "unit", "weight")

    def __init__(self, block: Block, home: "Scope | None", weight: int, unit: int, number: int) -> None:
        self.block = block
        self.number = number  # a block comes after those that dominate it
        self.home: Scope = home or self  # the entry block of the nearest isolated region, where constants go
        self.weight = weight
        self.unit = unit  # which function of the batch
        self.is_open = True  # it dominates the block being encoded
        # In source order: a floating op with its term, or an op that stays with the terms of its operands.
        self.steps: list[tuple[Op, Term | list[Term]]] = []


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
