"""The two ways between tensors and buffers."""

from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.ir.attributes import UNIT
from congrue.engine.ops import Effect

define_fixed("bufferization.to_tensor", 1, Effect.READS, attributes={"restrict": UNIT, "writable": UNIT})
define_fixed("bufferization.to_buffer", 1, Effect.READS, attributes={"read_only": UNIT})
