"""One description per op.

Each dialect is a module of `congrue.engine.dialects`, named after it, that calls `define` for its ops.
"""

from congrue.engine.ops.description import (
    ANY_ELEMENT,
    ASSUMED_DIMENSION,
    ASSUMED_RANK,
    FAST_MATH,
    OVERFLOW,
    Accumulation,
    Attrs,
    Effect,
    IllTyped,
    OpDef,
    Payload,
    Sample,
    Twin,
    Work,
    elements,
    never_built,
    per_element,
    require,
    same_type,
    size_in_bytes,
    traffic,
)
from congrue.engine.ops.registry import all_ops, define, hiding_user_ops, lookup, user_ops

__all__ = [
    "ANY_ELEMENT",
    "ASSUMED_DIMENSION",
    "ASSUMED_RANK",
    "FAST_MATH",
    "OVERFLOW",
    "Accumulation",
    "Attrs",
    "Effect",
    "IllTyped",
    "OpDef",
    "Payload",
    "Sample",
    "Twin",
    "Work",
    "all_ops",
    "define",
    "elements",
    "hiding_user_ops",
    "lookup",
    "never_built",
    "per_element",
    "require",
    "same_type",
    "size_in_bytes",
    "traffic",
    "user_ops",
]
