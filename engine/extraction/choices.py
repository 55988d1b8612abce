"""The e-graph as extraction sees it: for each class its options, and a current pick with reference counts.

The counts make the cost of a change exact, sharing included, at the price of only what it touches.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from congrue.engine.cost import Costs
from congrue.engine.egraph.classes import Classes
from congrue.engine.enodes import ENode
from congrue.engine.pruning import pruned

WIDE = 64  # operands
# Each move along a chain may bring all the rest of it into use. Past this much work, joint moves have to do.
LEAST_RECOUNTS, RECOUNTS_PER_CLASS = 2_000_000, 100


class Option(NamedTuple):
    cost: int
    operands: tuple[int, ...]  # classes
    node: ENode | None  # None for a link, whose one operand is its target


class Choices:
    def __init__(self, classes: Classes, roots: list[ENode], costs: Costs) -> None:
        self.nodes = nodes = classes.nodes
        self.leaders = leaders = list(range(len(nodes)))
        for kept, joined in reversed(classes.merges):
            leaders[joined] = leaders[kept]
        # A leader is older than its operands' leaders, so picking every leader leaves no cycle.
        self.costs = [costs[node.head] * node.nest.runs for node in nodes]
        self.operands = [
            (leaders[args[0].id], leaders[args[1].id])
            if len(args := node.args) == 2
            else tuple([leaders[a.id] for a in args])
            for node in nodes
        ]
        self.picked: list[ENode | None] = list(nodes)
        self.options = self._options(classes)
        self.references = [0] * len(nodes)
        self._recounts = 0  # references, over all switches
        self.roots = [leaders[root.id] for root in roots]
        self._count(self.roots, 1)
        self.first_references = list(self.references) if self.options else self.references

    def _options(self, classes: Classes) -> dict[int, list[Option]]:
        """For the classes that have several. The leader's comes first."""
        leaders = self.leaders
        targets: dict[int, dict[int, None]] = {leaders[kept]: {} for kept, _ in classes.merges}
        for source, target, _ in classes.links:
            targets.setdefault(leaders[source.id], {})[leaders[target.id]] = None
        options = {}
        for number, linked in targets.items():
            congruent: dict[tuple[object, ...], list[ENode]] = {}
            for node in sorted(self.nodes[number].forms, key=lambda node: node.id):
                operands = self.operands[node.id]
                congruent.setdefault(
                    (node.head, *(sorted(operands) if node.head.op.commutative else operands)), []
                ).append(node)
            found = [
                Option(
                    self.costs[alike[0].id] + (not classes.superseded.isdisjoint(alike)),
                    self.operands[alike[0].id],
                    alike[0],
                )
                for alike in congruent.values()
            ]
            found += [Option(0, (target,), None) for target in linked]
            found = [option for option in found if number not in option.operands]
            if len(found) > 1:
                options[number] = found
                self.costs[number] = found[0].cost
        return options

    def operands_of(self, node: ENode) -> tuple[int, ...]:
        return tuple([self.leaders[arg.id] for arg in node.args])

    def current(self, number: int) -> Option:
        return tuple.__new__(Option, (self.costs[number], self.operands[number], self.picked[number]))

    def options_of(self, number: int) -> list[Option]:
        return self.options.get(number) or [self.current(number)]

    def switch(self, number: int, option: Option) -> int:
        """Pick an option, and give the change in total cost."""
        cost, operands = self.costs[number], self.operands[number]
        is_used = self.references[number] > 0
        self.costs[number], self.operands[number], self.picked[number] = option
        if not is_used:
            return 0
        return option.cost - cost + self._count(option.operands, 1) + self._count(operands, -1)

    def cannot_pay(self, number: int, option: Option) -> bool:
        """Whether a used class's option needs an unused wide op that alone costs more than the switch could free.

        A switch would find that too, but each of the op's users would count all of its operands.
        """
        for operand in option.operands:
            if not self.references[operand] and len(self.operands[operand]) > WIDE:
                self._count(self.operands[number], -1)
                freed = self.costs[number] + self._count(self.operands[number], 1)
                return option.cost + self.costs[operand] >= freed
        return False

    def _count(self, numbers: Iterable[int], step: int) -> int:
        references, change, edge = self.references, 0, int(step > 0)
        pending = list(numbers)
        for number in pending:
            count = references[number] = references[number] + step
            if count == edge:  # it has just come into use, or gone out of it
                change += self.costs[number]
                pending += self.operands[number]
        self._recounts += len(pending)
        return change * step

    def recounts_allowed(self, classes: int) -> int:
        """The limit for `has_recounted`, in a search of so many classes that starts now."""
        return self._recounts + LEAST_RECOUNTS + RECOUNTS_PER_CLASS * classes

    def has_recounted(self, most: int) -> bool:
        if self._recounts > most:
            pruned("single moves over long chains")
        return self._recounts > most

    def used(self) -> Iterator[int]:
        return (number for number, count in enumerate(self.references) if count)

    def resolve(self, number: int) -> ENode:
        """The node picked for a class, at the end of any links."""
        while (node := self.picked[number]) is None:
            number = self.operands[number][0]
        return node

    def components(self, region: set[int]) -> list[list[int]]:
        """The strongly connected components that the region reaches over all options, operands first (Tarjan's)."""
        order: list[list[int]] = []
        lowest = [0] * len(self.nodes)  # 0: not seen
        finished = len(lowest) + 1
        stack: list[int] = []

        def enter(number: int) -> tuple[int, int, Iterator[int]]:
            stack.append(number)
            lowest[number] = len(stack)
            options = self.options.get(number)
            return (
                number,
                len(stack),
                iter([o for each in options for o in each.operands] if options else self.operands[number]),
            )

        for start in sorted(region):
            path = [] if lowest[start] else [enter(start)]
            while path:
                number, position, following = path[-1]
                for operand in following:
                    if not lowest[operand]:
                        path.append(enter(operand))
                        break
                    lowest[number] = min(lowest[number], lowest[operand])
                else:
                    path.pop()
                    if lowest[number] < position:
                        lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[number])
                        continue
                    members = stack[position - 1 :]
                    del stack[position - 1 :]
                    for member in members:
                        lowest[member] = finished
                    if len(members) > 1 or number in region:
                        order.append(sorted(members))
        return order
