"""The two ways between tensors and buffers."""

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import UNIT
from congrue.engine.ops import Effect


def _to_tensor(m: sem.Machine, head: Head, buffer: sem.Buffer) -> sem.Array:
    return m.load(buffer)


def _to_buffer(m: sem.Machine, head: Head, tensor: sem.Array) -> sem.Buffer:
    return m.allocate(tensor)


define_fixed(
    "bufferization.to_tensor", 1, Effect.READS, attributes={"restrict": UNIT, "writable": UNIT}, meaning=_to_tensor
)
define_fixed("bufferization.to_buffer", 1, Effect.READS, attributes={"read_only": UNIT}, meaning=_to_buffer)
