"""The `linalg` dialect.

All its ops but `pack`, `unpack` and `softmax` are a loop nest around a scalar body. Each one only says which nest and
which body; types, cost and meaning follow from those two. An op of the class "overwriting" may leave its init unread.
"""

from congrue.engine.dialects.linalg import contractions, elementwise, packing, softmax, structured

__all__ = ["contractions", "elementwise", "packing", "softmax", "structured"]
