"""TOSA, by the pseudocode of its specification. Its ops can be run and judged, and none is folded.

Where the specification leaves the rounding of floats open, a meaning computes what MLIR's lowering to `linalg` does,
and says how far another result may lie from that.
"""

from congrue.engine.dialects.tosa import (  # noqa: F401
    block_scales,
    control,
    conversions,
    elementwise,
    fourier,
    images,
    layout,
    products,
    reductions,
    shapes,
    windows,
)
