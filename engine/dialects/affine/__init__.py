"""The `affine` dialect: computing indices, and the loops, branches and accesses that take them."""

from congrue.engine.dialects.affine import indices as indices
from congrue.engine.dialects.affine import linearization as linearization
from congrue.engine.dialects.affine import loops as loops
