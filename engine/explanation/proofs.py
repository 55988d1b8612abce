"""Finds, in the journal of one round, the shortest derivation of each output from its input.

Terms are numbered by structure, and each entry of the journal is an edge between two numbers. An edge that only changes
operands calls for derivations of its own, from earlier entries, so the search always ends.
"""

from collections import deque
from collections.abc import Sequence
from typing import Any

from congrue.engine.egraph.report import Entry
from congrue.engine.enodes import ENode
from congrue.engine.explanation.derivations import Derivation, Hop, Numbering
from congrue.engine.explanation.trimming import trimmed
from congrue.engine.rewriting.batch import Batch
from congrue.engine.terms import Term

# Once the way that extraction took is found, this many more terms are searched for a direct one.
MOST_EXTRA_TERMS = 200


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
        self._outputs: dict[ENode, Term] = {}
        self._known: dict[Any, Derivation] = {}
        self._pending: list[tuple[Derivation, Term, int | None]] = []

    def roots(self) -> list[tuple[Derivation, ENode, int]]:
        """For each operand of the skeleton: its derivation, what the IR now has there, and its unit."""
        batch, found = self.batch, []
        for written, root, output in zip(batch.encoder.input_roots, batch.encoder.roots, batch.output_roots):
            if root.scope.unit in batch.kept:
                found.append((self._to_output(written, root), output, root.scope.unit))
        while self._pending:
            self._fill(*self._pending.pop())
        return found

    def _to_output(self, start: Term, member: ENode) -> Derivation:
        choices = self.batch.choices
        return self.derivation(start, choices.resolve(choices.leaders[member.id]), None)

    def derivation(self, start: Term, end: Term, limit: int | None) -> Derivation:
        """From entries before `limit`; without one, it goes on from `end` to the picks for its operands."""
        goal = (self.number(start), end.id if limit is None and isinstance(end, ENode) else self.number(end), limit)
        if limit is not None and goal[0] == goal[1]:
            goal, end = (goal[0], goal[0], 0), start  # the empty one, whatever the limit
        if (found := self._known.get(goal)) is None:
            found = self._known[goal] = Derivation(start)
            if limit is None or end is not start:
                self._pending.append((found, end, limit))
        return found

    def _output(self, picked: ENode) -> Term:
        """A picked term with the picks for its operands, all the way down."""
        choices, outputs, pending = self.batch.choices, self._outputs, [picked]
        while pending:
            term = pending[-1]
            operands = [choices.resolve(choices.leaders[arg.id]) for arg in term.args]
            if missing := [each for each in operands if each not in outputs]:
                pending += missing
            elif pending.pop() not in outputs:
                args = tuple([outputs[each] for each in operands])
                outputs[term] = term if args == term.args else Term(term.head, args)
        return outputs[picked]

    def _fill(self, derivation: Derivation, end: Term, limit: int | None) -> None:
        goals = [self._output(end), end] if limit is None and isinstance(end, ENode) else [end]
        path = self.path(derivation.start, goals, len(self._journal) if limit is None else limit)
        assert path is not None
        hops = derivation.hops
        settled, latest = 0, 0  # the hops after the settled ones only change operands; the latest of their entries
        for position, is_forward in path:
            hop = Hop(self._journal[position], is_forward, [])
            if hop.entry.cause is None:
                before, after = hop.ends
                hop.operands.extend(self.derivation(old, new, position) for old, new in zip(before.args, after.args))
                hops.append(hop)
                latest = max(latest, position)
                continue
            fewer = trimmed(self, hops[settled].ends[0], hop.entry, latest) if is_forward and hops[settled:] else ()
            hops[settled:] = fewer or [*hops[settled:], hop]
            settled, latest = len(hops), 0
        if (
            limit is None
            and isinstance(end, ENode)
            and self.number(hops[-1].ends[1] if hops else derivation.start) != self.number(goals[0])
        ):
            hops.append(Hop(Entry(None, end, end, False), True, [self._to_output(arg, arg) for arg in end.args]))

    def path(self, start: Term, goals: Sequence[Term], limit: int) -> list[tuple[int, bool]] | None:
        """The fewest entries before `limit` to the first goal or, if that is far or out of reach, to the last."""
        first, best, sure = self.number(start), self.number(goals[0]), self.number(goals[-1])
        came: dict[int, tuple[int, int, bool] | None] = {first: None}
        queue, patience = deque([first]), MOST_EXTRA_TERMS
        while queue and patience and best not in came:
            current = queue.popleft()
            patience -= sure in came
            for following, position, is_forward in self._edges.get(current, ()):
                if position < limit and following not in came:
                    came[following] = (current, position, is_forward)
                    queue.append(following)
        last, path = best if best in came else sure, []
        if last not in came:
            return None
        while step := came[last]:
            last = step[0]
            path.append(step[1:])
        return path[::-1]
