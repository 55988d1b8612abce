"""The life of one e-graph, iteration by iteration, read back from a round that kept its history."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from congrue.engine.cost import SCALE
from congrue.engine.egraph.classes import Classes
from congrue.engine.extraction.choices import Choices
from congrue.engine.extraction.greedy import extract, parts_of
from congrue.engine.rewriting.batch import Batch
from congrue.engine.terms import Term

# Costs come from extracting again at each iteration; a larger graph has it done at every second or third.
MOST_EXTRACTED_TERMS = 100_000


class Sizes(NamedTuple):
    terms: int
    merges: int
    links: int

    @property
    def classes(self) -> int:
        return self.terms - self.merges


class Timeline:
    """Iteration 0 is the input, as the rules that offer no choice left it."""

    def __init__(self, batch: Batch) -> None:
        self.batch, self.terms, self.classes = batch, batch.builder.terms, batch.classes
        saturation = batch.saturation
        self.sizes = [Sizes(saturation.input_size, 0, 0), *(Sizes(*each) for each in saturation.milestones)]
        if self.sizes[-1] != (end := Sizes(len(self.terms), len(self.classes.merges), len(self.classes.links))):
            self.sizes.append(end)  # a limit cut an iteration short
        while len(self.sizes) > 1 and self.sizes[-1] == self.sizes[-2]:
            self.sizes.pop()
        self._term_counts = [sizes.terms for sizes in self.sizes]

    def born(self, term: Term) -> int:
        return bisect_right(self._term_counts, term.id)

    def merges(self) -> Iterator[tuple[int, int, int]]:
        """The leader that stayed, the one that joined it, and the iteration."""
        counts = [sizes.merges for sizes in self.sizes]
        return ((*pair, bisect_right(counts, n)) for n, pair in enumerate(self.classes.merges))

    def links(self) -> Iterator[tuple[Term, Term, int, str]]:
        """The source, the target, the iteration and the rule."""
        counts = [sizes.links for sizes in self.sizes]
        rules = {(firing.root, firing.made): firing.rule.name for firing in reversed(self.batch.saturation.firings)}
        return ((*pair, bisect_right(counts, n), rules.get(pair, "")) for n, pair in enumerate(self.classes.links))

    def leader(self, term: Term) -> int:
        return self.batch.choices.leaders[term.id]

    def _is_used(self, term: Term) -> bool:
        return bool(self.batch.choices.references[self.leader(term)]) and term.scope.unit in self.batch.kept

    def is_extracted(self, term: Term) -> bool:
        return self._is_used(term) and self.batch.choices.picked[self.leader(term)] is term

    def is_followed(self, source: Term, target: Term) -> bool:
        picked = self.batch.choices.current(self.leader(source))
        return self._is_used(source) and picked.term is None and picked.operands == (self.leader(target),)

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
        stride = math.ceil(sum(self._term_counts) / MOST_EXTRACTED_TERMS) or 1
        copies: list[Term] = []  # merging writes to terms, so the replay has its own
        classes, costs = Classes(copies), {}
        for iteration in range(0, last, stride):
            sizes = self.sizes[iteration]
            for term in self.terms[len(copies) : sizes.terms]:
                copies.append(copy := Term(term.head, tuple(copies[arg.id] for arg in term.args)))
                copy.id, copy.scope = term.id, term.scope
            for first, second in self.classes.merges[len(classes.merges) : sizes.merges]:
                classes.merge(copies[first], copies[second])
            classes.links = [(copies[a.id], copies[b.id]) for a, b in self.classes.links[: sizes.links]]
            choices = Choices(classes, [copies[root.id] for root in batch.encoder.roots], batch.run.costs)
            touched = [term for term in self.classes.matched if term.id < sizes.terms] + copies[self.sizes[0].terms :]
            for part in parts_of(choices, {choices.leaders[term.id] for term in touched}):
                extract(choices, part, math.inf)
            costs[iteration] = self._cost(choices)
        return costs | {last: self._cost(batch.choices)}

    def _cost(self, choices: Choices) -> float:
        picks = (choices.picked[number] for number in choices.used())
        return sum(self.batch.run.costs[term.head] for term in picks if term) / SCALE
