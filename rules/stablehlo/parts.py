"""The searches of `engine/parts` that rules may call."""

from congrue.engine.dialects.stablehlo.indexing import as_gather, overwriting
from congrue.engine.parts.batches import batched_parts
from congrue.engine.parts.blocks import (
    is_last_write,
    is_same_block,
    read_at_once,
    read_past_write,
    without_hidden_write,
    writes_joined,
    written_into_update,
)
from congrue.engine.parts.bodies import applied, reads_old
from congrue.engine.parts.lattices import (
    gather_as_view,
    scatter_as_update,
    writes_inside,
    writes_once,
    writes_outside,
    writes_whole_windows,
)
from congrue.engine.parts.windows import one_window, only_these_windows, window_of_source

__all__ = [
    "applied",
    "as_gather",
    "batched_parts",
    "gather_as_view",
    "is_last_write",
    "is_same_block",
    "one_window",
    "only_these_windows",
    "overwriting",
    "read_at_once",
    "read_past_write",
    "reads_old",
    "scatter_as_update",
    "window_of_source",
    "without_hidden_write",
    "writes_inside",
    "writes_joined",
    "writes_once",
    "writes_outside",
    "writes_whole_windows",
    "written_into_update",
]
