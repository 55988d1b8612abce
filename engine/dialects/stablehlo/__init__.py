"""StableHLO, by family of op.

Where the specification leaves a result open, the meanings follow XLA and say so with `unspecified`, which stops a fold.
"""

from congrue.engine.dialects.stablehlo import (  # noqa: F401
    batch_norm,
    collectives,
    contractions,
    control,
    conversions,
    convolution,
    dynamic,
    dynamic_slices,
    elementwise,
    indexing,
    layout,
    linear_algebra,
    pooling,
    reductions,
    sorting,
)
