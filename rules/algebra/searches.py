"""The searches of `engine/einsum` that rules may call."""

from congrue.engine.einsum.chains import reordered_chain
from congrue.engine.einsum.copies import distinct_shape, shapes_without_copies, without_repeats
from congrue.engine.einsum.factoring import factored_sum
from congrue.engine.einsum.regrouping import regrouped_product
from congrue.engine.einsum.splitting import (
    as_reduction,
    gathered_afterwards,
    has_cheaper_part,
    is_mostly_overhead,
    split_over_parts,
    written_out,
)
from congrue.engine.einsum.structure import is_one_hot, without_zero_terms
from congrue.engine.einsum.support import within_support

__all__ = [
    "as_reduction",
    "distinct_shape",
    "factored_sum",
    "gathered_afterwards",
    "has_cheaper_part",
    "is_mostly_overhead",
    "is_one_hot",
    "regrouped_product",
    "reordered_chain",
    "shapes_without_copies",
    "split_over_parts",
    "within_support",
    "without_repeats",
    "without_zero_terms",
    "written_out",
]
