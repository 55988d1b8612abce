"""The life of one e-graph, iteration by iteration, read back from a round that kept its history."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from congrue.engine.cost import SCALE
from congrue.engine.egraph.classes import Classes
from congrue.engine.egraph.saturation import Sizes
from congrue.engine.enodes import ENode
from congrue.engine.extraction.choices import Choices
from congrue.engine.extraction.greedy import extract, parts_of
from congrue.engine.rewriting.batch import Batch

# Costs come from extracting again at each iteration; a larger graph has it done at every second or third.
MOST_EXTRACTED_NODES = 100_000


class Timeline:
    """Iteration 0 is the input, as the rules that offer no choice left it."""

    def __init__(self, batch: Batch) -> None:
        self.batch, self.nodes, self.classes = batch, batch.builder.nodes, batch.classes
        self.sizes = list(batch.saturation.sizes)
        if self.sizes[-1] != (end := Sizes(len(self.nodes), len(self.classes.merges), len(self.classes.links))):
            self.sizes.append(end)  # a limit cut an iteration short
        while len(self.sizes) > 1 and self.sizes[-1] == self.sizes[-2]:
            self.sizes.pop()
        self._node_counts = [sizes.nodes for sizes in self.sizes]

    def born(self, node: ENode) -> int:
        return bisect_right(self._node_counts, node.id)

    def merges(self) -> Iterator[tuple[int, int, int]]:
        """The leader that stayed, the one that joined it, and the iteration."""
        counts = [sizes.merges for sizes in self.sizes]
        return ((*pair, bisect_right(counts, n)) for n, pair in enumerate(self.classes.merges))

    def links(self) -> Iterator[tuple[ENode, ENode, int, str]]:
        """The source, the target, the iteration and the rule."""
        counts = [sizes.links for sizes in self.sizes]
        rules = {(firing.root, firing.made): firing.rule.name for firing in reversed(self.batch.saturation.firings)}
        return (
            (a, b, bisect_right(counts, n), rules.get((a, b), "")) for n, (a, b, _) in enumerate(self.classes.links)
        )

    def leader(self, node: ENode) -> int:
        return self.batch.choices.leaders[node.id]

    def _is_used(self, node: ENode) -> bool:
        return bool(self.batch.choices.references[self.leader(node)]) and node.scope.unit in self.batch.kept

    def is_extracted(self, node: ENode) -> bool:
        return self._is_used(node) and self.batch.choices.picked[self.leader(node)] is node

    def is_followed(self, source: ENode, target: ENode) -> bool:
        picked = self.batch.choices.current(self.leader(source))
        return self._is_used(source) and picked.node is None and picked.operands == (self.leader(target),)

    @cached_property
    def grown(self) -> Counter[str]:
        return Counter(self.batch.builder.makers.values())

    @cached_property
    def rewrites(self) -> int:
        return sum(entry.cause is not None for entry in self.batch.builder.journal or ())

    @cached_property
    def costs(self) -> dict[int, float]:
        """By iteration: the cost of what extraction would have picked, had the search stopped there."""
        batch, last = self.batch, len(self.sizes) - 1
        stride = math.ceil(sum(self._node_counts) / MOST_EXTRACTED_NODES) or 1
        copies: list[ENode] = []  # merging writes to nodes, so the replay has its own
        classes, costs = Classes(copies), {}
        for iteration in range(0, last, stride):
            sizes = self.sizes[iteration]
            for node in self.nodes[len(copies) : sizes.nodes]:
                copies.append(ENode(node.head, tuple(copies[arg.id] for arg in node.args), node.id, node.scope))
            for first, second in self.classes.merges[len(classes.merges) : sizes.merges]:
                classes.merge(copies[first], copies[second])
            classes.links = self.classes.links[: sizes.links]
            choices = Choices(classes, [copies[root.id] for root in batch.encoder.roots], batch.run.costs)
            touched = [node for node in self.classes.matched if node.id < sizes.nodes] + copies[self.sizes[0].nodes :]
            for part in parts_of(choices, {choices.leaders[node.id] for node in touched}):
                extract(choices, part, math.inf)
            costs[iteration] = self._cost(choices)
        return costs | {last: self._cost(batch.choices)}

    def _cost(self, choices: Choices) -> float:
        picks = (choices.picked[number] for number in choices.used())
        return sum(self.batch.run.costs[node.head] for node in picks if node) / SCALE
