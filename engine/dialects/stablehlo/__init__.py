"""StableHLO. The tables are here; their meanings, which need NumPy, are in `meanings` and load on first use."""

from congrue.engine.dialects.stablehlo import (  # noqa: F401
    collectives,
    contractions,
    control,
    dynamic,
    elementwise,
    indexing,
    layout,
    reductions,
)
