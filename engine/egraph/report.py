"""What one optimisation did."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from congrue.engine.language.rule import Rule
from congrue.engine.terms import Term


class Entry(NamedTuple):
    """In the journal of a round: `after` refines `before`, for a cause that rests on earlier entries only."""

    cause: Rule | str | None  # a rule or FOLD; None if the two are one op, and each operand refines its counterpart
    before: Term
    after: Term
    is_exact: bool  # whether `before` refines `after` too
    matched: tuple[Term, ...] = ()  # the ops of `before` that a rule's pattern names


class Pass(NamedTuple):
    """A change to the skeleton, with the whole module before and after it in the generic form."""

    names: tuple[str, ...]
    before: str
    after: str


@dataclass
class Report:
    rounds: int = 0
    iterations: int = 0
    fired: Counter[str] = field(default_factory=Counter)
    grown: Counter[str] = field(default_factory=Counter)  # nodes added to e-graphs, by rule
    limits: list[str] = field(default_factory=list)  # those that were hit: iterations, nodes, matches, memory, time
    prunings: Counter[str] = field(default_factory=Counter)  # what else the search left out, and how often
    remarks: list[str] = field(default_factory=list)
    history: list[Any] = field(default_factory=list)  # with `explain`: each Batch and Pass, in order

    def hit(self, limit: str) -> None:
        if limit not in self.limits:
            self.limits.append(limit)

    def add(self, other: Report) -> None:
        """Take in the report on another part of the input."""
        self.rounds, self.iterations = self.rounds + other.rounds, self.iterations + other.iterations
        self.fired.update(other.fired)
        self.grown.update(other.grown)
        self.prunings.update(other.prunings)
        self.limits += [limit for limit in other.limits if limit not in self.limits]
        self.remarks += other.remarks
        self.history += other.history

    @property
    def is_saturated(self) -> bool:
        """Whether nothing cut the search short."""
        return not (self.limits or self.prunings)

    @property
    def stop_reason(self) -> str:
        if not self.limits:
            return "saturated" if self.is_saturated else "no more matches, after pruning"
        grew = ", ".join(f"{name} ({count:,} nodes)" for name, count in self.grown.most_common(3) if count)
        return f"reached the limit on {' and '.join(self.limits)}" + (f"; grew most: {grew}" if grew else "")
