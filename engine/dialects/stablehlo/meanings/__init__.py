"""What StableHLO's ops compute.

Where the specification leaves a result open, these follow XLA (division by zero, conversions that overflow) or the
reference interpreter (the order of sums), so that a folded constant is what the program would have computed.
"""

from congrue.engine.dialects.stablehlo.meanings import (  # noqa: F401
    control,
    elements,
    indexing,
    layout,
    lowered,
    products,
    reductions,
    special,
)
from congrue.engine.dialects.stablehlo.meanings.registry import run

__all__ = ["run"]
