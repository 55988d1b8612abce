"""The `vector` dialect. Its meanings see only fixed sizes: `ir.scalable` gives scalable vectors a length first."""

from congrue.engine.dialects.vector import (  # noqa: F401
    elements,
    masks,
    memory,
    printing,
    rearranging,
    reductions,
    slices,
    transfers,
)
