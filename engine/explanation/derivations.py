"""How one term became another, and the numbering by structure that says when two are the same."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from congrue.engine.egraph.report import Entry
from congrue.engine.enodes import Leaf
from congrue.engine.terms import Term, postorder


class Numbering:
    """One number, and one plain term, for all terms of the same structure."""

    def __init__(self, label: Callable[[Term], Any] | None = None) -> None:
        self.label = label  # in place of the head
        self.terms: list[Term] = []
        self._numbers: dict[Term, int] = {}
        self._by_structure: dict[Any, int] = {}

    def __call__(self, subject: Term) -> int:
        numbers = self._numbers
        if subject in numbers:
            return numbers[subject]
        try:  # terms mostly come after their operands
            return self._number(subject)
        except KeyError:
            for term in postorder([subject], numbers.__contains__):
                self._number(term)
            return numbers[subject]

    def _number(self, term: Term) -> int:
        numbers, terms, head = self._numbers, self.terms, term.head
        operands = [numbers[arg] for arg in term.args]
        label: Any = self.label(term) if self.label else head
        if term.key == "leaf":
            label = term.value if type(term) is Leaf else term
        structure = (label, *(sorted(operands) if head.op.commutative else operands))
        number = numbers[term] = self._by_structure.setdefault(structure, len(terms))
        if number == len(terms):
            terms.append(term if term.key == "leaf" else Term(head, tuple([terms[each] for each in operands])))
            numbers[terms[-1]] = number
        return number


class Hop(NamedTuple):
    """One entry, taken forward or back. If it only changes operands, `operands` derive each."""

    entry: Entry
    is_forward: bool
    operands: list[Derivation]

    @property
    def ends(self) -> tuple[Term, Term]:
        return (self.entry.before, self.entry.after) if self.is_forward else (self.entry.after, self.entry.before)


@dataclass(eq=False)
class Derivation:
    start: Term
    hops: list[Hop] = field(default_factory=list)


def in_order(root: Derivation, seen: set[Derivation]) -> list[Hop | Derivation]:
    """The hops under a derivation in the order that they happen, and each derivation as it ends, but for those seen."""
    order: list[Hop | Derivation] = []
    pending: list[tuple[Hop | Derivation, bool]] = [(root, False)]
    while pending:
        item, is_done = pending.pop()
        if is_done:
            order.append(item)
        elif isinstance(item, Hop):
            pending += [(item, True), *((operand, False) for operand in reversed(item.operands))]
        elif item not in seen:
            seen.add(item)
            pending += [(item, True), *((hop, False) for hop in reversed(item.hops))]
    return order
