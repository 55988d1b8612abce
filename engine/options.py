"""What a user may choose about one optimisation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from congrue.engine.heads import Head


@dataclass(frozen=True)
class Options:
    allow: frozenset[str] = frozenset()  # fast-math permissions granted to every op
    index_width: int | None = None  # None: rewrites hold at 32 bits and at 64
    cost: "str | Callable[[Head], float]" = "flops"
    extract: str = "greedy"
    apply: tuple[str, ...] = ()
    params: Mapping[str, Any] = field(default_factory=dict)
    max_rounds: int = 3
    max_iterations: int = 30
    max_nodes: int = 100_000  # that rules may add to one e-graph
    time_limit: float = 60.0
    explain: bool = False  # keep a record of every rewrite
