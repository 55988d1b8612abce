"""The `linalg` dialect.

All its ops but `pack`, `unpack`, `softmax` and the Winograd transforms are a loop nest around a scalar body. Each one
only says which nest and which body; types, cost and meaning follow from those two.
An op of the class "overwriting" may leave its init unread.
"""

from congrue.engine.dialects.linalg import (
    contractions,
    elementwise,
    fusion,
    in_place,
    packing,
    softmax,
    structured,
    winograd,
)
from congrue.engine.dialects.linalg.loops import structured_names
from congrue.engine.ops import lookup

__all__ = ["contractions", "elementwise", "packing", "softmax", "structured", "winograd"]

# These passes are written over the tables above, so they are added to their entries last.
for _entry in filter(None, map(lookup, (*structured_names(), *in_place.TILINGS))):
    _entry.function_pass = in_place.simplify
    _entry.fusion = fusion.fuse
