"""What saturation learned: which terms are equal, and which refine which."""

import math
from collections.abc import Iterable

from congrue.engine.egraph.rule_index import keys_of
from congrue.engine.language.rule import Outline
from congrue.engine.terms import Term

MOST_ROOTS_SAMPLED = 100


class Classes:
    """A class goes by the number of its oldest term, which is the input's where the input has one."""

    def __init__(self, terms: list[Term]) -> None:
        self.terms = terms
        self.leaders: dict[int, int] = {}  # only for terms that do not lead their class
        self.links: list[tuple[Term, Term]] = []  # the second may stand in for the first, never the reverse
        self.superseded: set[Term] = set()  # left sides, which lose a tie
        self.merges: list[tuple[int, int]] = []  # of leaders, in order, for the explorer to step through
        self.largest = 1
        self.matched: set[Term] = set()  # every op of a left side that fired

    def leader(self, term: Term) -> Term:
        return self.terms[self.leaders[term.id]] if term.id in self.leaders else term

    def merge(self, first: Term, second: Term) -> bool:
        first, second = self.leader(first), self.leader(second)
        if first is second:
            return False
        if first.id > second.id:
            first, second = second, first
        self.merges.append((first.id, second.id))
        moved = (second, *second.equals)
        first.equals += moved
        second.equals = ()
        self.largest = max(self.largest, len(first.equals) + 1)
        for term in moved:
            self.leaders[term.id] = first.id
        return True

    def reached(self, terms: Iterable[Term], links: Iterable[tuple[Term, Term]]) -> set[Term]:
        """Every term that extraction may use for these, if it follows only the given links."""
        targets: dict[Term, list[Term]] = {}
        for source, target in links:
            targets.setdefault(source, []).append(target)
        found, pending = set[Term](), list(terms)
        while pending:
            if (term := pending.pop()) not in found:
                found.add(term)
                pending += [self.leader(term), *term.equals, *term.args, *targets.get(term, ())]
        return found

    def may_exceed(self, outline: Outline, roots: list[Term], most: int) -> bool:
        """Whether, to judge by a sample, a pattern has more matches than this, if its repeated variables all agreed."""
        inner = sum(key != "const" for key in keys_of(outline)) - 1
        if 2 * len(roots) * (2 * self.largest) ** inner <= most:
            return False
        known: dict[tuple[int, Term], int] = {}

        def in_class(pattern: Outline, member: Term) -> int:
            leader = self.leader(member)
            if (id(pattern), leader) not in known:
                known[id(pattern), leader] = at(pattern, (leader, *leader.equals))
            return known[id(pattern), leader]

        def at(pattern: Outline, terms: Iterable[Term]) -> int:
            operands, total = pattern[4:], 0
            nested = [(place, each) for place, each in enumerate(operands) if each[0] == "op"]
            for term in (term for term in terms if term.key == pattern[2]):
                if len(term.args) != len(operands) or any(each[0] == "star" for each in operands):
                    total += math.prod(sum(in_class(each, arg) for arg in term.args) for _, each in nested)
                else:
                    for args in (term.args, term.args[::-1])[: 1 + pattern[3]]:
                        total += math.prod(in_class(each, args[place]) for place, each in nested)
            return total

        stride = 1 + len(roots) // MOST_ROOTS_SAMPLED
        return at(outline, roots[::-stride]) * stride > most
