"""What StableHLO's ops compute.

Where the specification leaves a result open, these follow XLA and say so with `unspecified`, which stops a fold.
Floats are summed in doubles and rounded once.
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
