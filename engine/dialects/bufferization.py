"""The two ways between tensors and buffers."""

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import UNIT
from congrue.engine.ir.forms import need_one_result
from congrue.engine.ir.nodes import Op
from congrue.engine.ops import Effect
from congrue.engine.passes.rewriter import Rewriter


def _to_tensor(m: sem.Machine, head: Head, buffer: sem.Buffer) -> sem.Array:
    return m.load(buffer)


def _to_buffer(m: sem.Machine, head: Head, tensor: sem.Array) -> sem.Buffer:
    return m.allocate(tensor)


def _remember_contents(rewriter: Rewriter, op: Op) -> bool:
    rewriter.remember(("holds", rewriter.memory_version, op.results[0]), op.operands[0])
    return False


def _round_trip(rewriter: Rewriter, op: Op) -> bool:
    tensor = rewriter.recall(("holds", rewriter.memory_version, op.operands[0]))
    return tensor is not None and tensor.type is op.results[0].type and rewriter.replace(op, tensor, "buffer_fold")


define_fixed(
    "bufferization.to_tensor",
    1,
    Effect.READS,
    attributes={"restrict": UNIT, "writable": UNIT},
    verify=need_one_result,
    canonicalize=[_round_trip],
    meaning=_to_tensor,
)
define_fixed(
    "bufferization.to_buffer",
    1,
    Effect.READS,
    attributes={"read_only": UNIT},
    verify=need_one_result,
    canonicalize=[_remember_contents],
    meaning=_to_buffer,
)
