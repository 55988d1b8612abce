"""What one optimisation did."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from congrue.engine.language.rule import Rule
from congrue.engine.terms import Term

FOLD = "fold"  # constant folding goes by this name, as if it were a rule


class Rewrite(NamedTuple):
    """One firing. The operands of `before` that the pattern did not look into stand for their classes."""

    rule: Rule | None  # None for a fold
    before: Term
    after: Term  # as the rule built it, before its parts were simplified


@dataclass
class Report:
    rounds: int = 0
    iterations: int = 0
    fired: Counter[str] = field(default_factory=Counter)
    grown: Counter[str] = field(default_factory=Counter)  # nodes added to e-graphs, by rule
    limits: list[str] = field(default_factory=list)  # those that were hit: iterations, nodes, time, rounds
    remarks: list[str] = field(default_factory=list)
    history: list[Any] = field(default_factory=list)  # with `explain`: each finished Batch

    def hit(self, limit: str) -> None:
        if limit not in self.limits:
            self.limits.append(limit)

    @property
    def stop_reason(self) -> str:
        if not self.limits:
            return "saturated"
        grew = ", ".join(f"{name} ({count:,} nodes)" for name, count in self.grown.most_common(3) if count)
        return f"reached the limit on {' and '.join(self.limits)}" + (f"; grew most: {grew}" if grew else "")
