"""Finds, in the journal of one round, the shortest derivation of each output from its input.

Terms are numbered by structure, and each entry of the journal is an edge between two numbers. An edge that only changes
operands calls for derivations of its own, from earlier entries, so the search always ends.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from congrue.engine.rewriting.batch import Batch
from congrue.engine.rewriting.report import Entry
from congrue.engine.terms import Term, postorder


class Numbering:
    """One number, and one plain term, for all terms of the same structure."""

    def __init__(self, label: Callable[[Term], Any] = lambda term: term.head) -> None:
        self.label = label
        self.terms: list[Term] = []
        self._numbers: dict[Term, int] = {}
        self._by_structure: dict[Any, int] = {}

    def __call__(self, subject: Term) -> int:
        numbers = self._numbers
        for term in postorder([subject], numbers.__contains__) if subject not in numbers else ():
            operands = [numbers[arg] for arg in term.args]
            is_leaf = term.key == "leaf"
            structure = (
                term.source
                if is_leaf
                else (self.label(term), *(sorted(operands) if term.head.op.commutative else operands))
            )
            numbers[term] = self._by_structure.setdefault(structure, len(self.terms))
            if numbers[term] == len(self.terms):
                self.terms.append(term if is_leaf else Term(term.head, tuple(self.terms[n] for n in operands)))
                numbers[self.terms[-1]] = numbers[term]
        return numbers[subject]


class Hop(NamedTuple):
    """One entry, taken forward or back. If it only changes operands, `operands` derive each."""

    entry: Entry
    is_forward: bool
    operands: list["Derivation"]

    @property
    def ends(self) -> tuple[Term, Term]:
        return (self.entry.before, self.entry.after) if self.is_forward else (self.entry.after, self.entry.before)


@dataclass(eq=False)
class Derivation:
    start: Term
    hops: list[Hop] = field(default_factory=list)


class Prover:
    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.number = number = Numbering()
        self._journal = batch.builder.journal or []
        self._edges: dict[int, list[tuple[int, int, bool]]] = {}  # to (end, position in the journal, is forward)
        for position, entry in enumerate(self._journal):
            before, after = number(entry.before), number(entry.after)
            if before != after:
                self._edges.setdefault(before, []).append((after, position, True))
                if entry.is_exact:
                    self._edges.setdefault(after, []).append((before, position, False))
        self._known: dict[Any, Derivation] = {}
        self._pending: list[tuple[Derivation, Term, int | None]] = []

    def roots(self) -> list[tuple[Derivation, Term, int]]:
        """For each operand of the skeleton: its derivation, what the IR now has there, and its unit."""
        batch, found = self.batch, []
        for written, root, output in zip(batch.encoder.input_roots, batch.encoder.roots, batch.output_roots):
            if root.scope.unit in batch.kept:
                found.append((self._to_output(written, root), output, root.scope.unit))
        while self._pending:
            self._fill(*self._pending.pop())
        return found

    def _to_output(self, start: Term, member: Term) -> Derivation:
        choices = self.batch.choices
        return self._derivation(start, choices.resolve(choices.leaders[member.id]), None)

    def _derivation(self, start: Term, end: Term, limit: int | None) -> Derivation:
        """From entries before `limit`; without one, it goes on from `end` to the picks for its operands."""
        goal = (self.number(start), end.id if limit is None else self.number(end), limit)
        if goal not in self._known:
            self._known[goal] = Derivation(start)
            self._pending.append((self._known[goal], end, limit))
        return self._known[goal]

    def _fill(self, derivation: Derivation, end: Term, limit: int | None) -> None:
        for position, is_forward in self._path(derivation.start, end, len(self._journal) if limit is None else limit):
            hop = Hop(self._journal[position], is_forward, [])
            if hop.entry.cause is None:
                before, after = hop.ends
                hop.operands.extend(self._derivation(old, new, position) for old, new in zip(before.args, after.args))
            derivation.hops.append(hop)
        if limit is None and end.args:
            derivation.hops.append(
                Hop(Entry(None, end, end, False), True, [self._to_output(arg, arg) for arg in end.args])
            )

    def _path(self, start: Term, end: Term, limit: int) -> list[tuple[int, bool]]:
        first, last = self.number(start), self.number(end)
        came: dict[int, tuple[int, int, bool] | None] = {first: None}
        queue = deque([first])
        while last not in came:
            current = queue.popleft()
            for following, position, is_forward in self._edges.get(current, ()):
                if position < limit and following not in came:
                    came[following] = (current, position, is_forward)
                    queue.append(following)
        path = []
        while step := came[last]:
            last = step[0]
            path.append(step[1:])
        return path[::-1]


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
