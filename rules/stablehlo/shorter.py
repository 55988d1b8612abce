"""The searches that only save ops. They stand apart from `parts`, so that other runs need not import them."""

from congrue.engine.analysis.truth import simpler_logic
from congrue.engine.einsum.progressions import progression
from congrue.engine.parts.batches import is_head_of_family, slice_of_batch
from congrue.engine.parts.masks import box_as_pad, chosen_by_box
from congrue.engine.parts.mosaics import in_fewer_pieces
from congrue.engine.parts.moves import computed_before_moving, is_no_longer, reshaped_before_slicing
from congrue.engine.parts.stencils import is_outermost, longer_reduction, sum_in_one_op
from congrue.engine.parts.windows import tiles

__all__ = [
    "box_as_pad",
    "chosen_by_box",
    "computed_before_moving",
    "in_fewer_pieces",
    "is_head_of_family",
    "is_no_longer",
    "is_outermost",
    "longer_reduction",
    "progression",
    "reshaped_before_slicing",
    "simpler_logic",
    "slice_of_batch",
    "sum_in_one_op",
    "tiles",
]
