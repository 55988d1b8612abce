"""Guards of the rules that compute only what is used."""

from congrue.engine.einsum.copies import distinct_shape, without_copies
from congrue.engine.einsum.demand import (
    cut,
    cuts_only,
    free_places,
    gathered_sizes,
    index_places,
    is_small_part,
    kept_places,
    picked_first,
    product_places,
    table_places,
    unwindowed_places,
)

__all__ = [
    "cut",
    "cuts_only",
    "distinct_shape",
    "free_places",
    "gathered_sizes",
    "index_places",
    "is_small_part",
    "kept_places",
    "picked_first",
    "product_places",
    "table_places",
    "unwindowed_places",
    "without_copies",
]
