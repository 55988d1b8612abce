"""What saturation learned: which terms are equal, and which refine which."""

from congrue.engine.terms import Term


class Classes:
    """A class goes by the number of its oldest term, which is the input's where the input has one."""

    def __init__(self, terms: list[Term]) -> None:
        self.terms = terms
        self.leaders: dict[int, int] = {}  # only for terms that do not lead their class
        self.links: list[tuple[Term, Term]] = []  # the second may stand in for the first, never the reverse
        self.superseded: set[Term] = set()  # left sides, which lose a tie
        self.matched: set[Term] = set()  # every op of a left side that fired

    def leader(self, term: Term) -> Term:
        return self.terms[self.leaders[term.id]] if term.id in self.leaders else term

    def merge(self, first: Term, second: Term) -> bool:
        first, second = self.leader(first), self.leader(second)
        if first is second:
            return False
        if first.id > second.id:
            first, second = second, first
        moved = (second, *second.equals)
        first.equals += moved
        second.equals = ()
        for term in moved:
            self.leaders[term.id] = first.id
        return True
