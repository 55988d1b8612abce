"""What a user may choose about one optimisation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from congrue.engine.errors import CongrueError, missing_extra

if TYPE_CHECKING:
    from congrue.engine.heads import Head

FOLD = "fold"  # constant folding goes by this name, as if it were a rule


@dataclass(frozen=True)
class Options:
    allow: frozenset[str] = frozenset()  # fast-math permissions granted to every op
    index_width: int | None = None  # None: rewrites hold at 32 bits and at 64
    cost: str | Callable[[Head], float] = "flops"
    extract: str = "greedy"
    apply: tuple[str, ...] = ()
    params: Mapping[str, Any] = field(default_factory=dict)
    folds: bool = True  # evaluate ops on constants
    skeleton: bool = True  # inline, and simplify branches and loops
    fusion: bool = True  # of `linalg` ops
    widening: bool = True  # whether a module without f64 may gain ops on it
    max_rounds: int = 3
    max_iterations: int = 1000
    max_nodes: int | None = None  # that rules may add to one e-graph; None for 100,000 and two for each of its input's
    max_memory: int = 2000  # megabytes that one saturation may add to the process's peak
    time_limit: float = 60.0
    explain: bool = False  # keep a record of every rewrite
    on_iteration: Callable[[Any], None] | None = None  # called with the Saturation after each of its iterations

    def __post_init__(self) -> None:
        if self.index_width not in (None, 32, 64):
            raise CongrueError(f"error: index_width is 32, 64 or None, not {self.index_width!r}")
        if self.extract not in ("greedy", "exact"):
            raise CongrueError(f"error: extract is 'greedy' or 'exact', not {self.extract!r}")
        if self.extract == "exact" and not find_spec("highspy"):
            raise missing_extra("exact extraction", "exact")
        for name in ("max_rounds", "max_iterations", "max_nodes", "max_memory", "time_limit"):
            if not (getattr(self, name) or 0) >= 0:
                raise CongrueError(f"error: {name.replace('_', ' ')} may not be {getattr(self, name)}")

    @property
    def counts_ops(self) -> bool:
        """Whether the cost is the program's size, to which it is all one how often an op runs."""
        return self.cost == "ops"
