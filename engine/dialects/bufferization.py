"""The ways between tensors and buffers, and the ops that decide who owns a buffer."""

from typing import Any

from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed, define_in_place
from congrue.engine.dialects.memref import allocation, views
from congrue.engine.dialects.tensor import elements
from congrue.engine.dialects.tensor.entries import require_scalars
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import UNIT, array
from congrue.engine.ir.forms import need_one_result
from congrue.engine.ir.nodes import Op
from congrue.engine.ir.types import I1
from congrue.engine.ops import Effect
from congrue.engine.passes.rewriter import Rewriter


def _buffers(m: sem.Machine) -> dict[sem.Array, sem.Buffer]:
    """For each tensor, the buffer that it came from or first became."""
    return m.state.setdefault("buffers of tensors", {})


def _to_tensor(m: sem.Machine, head: Head, buffer: sem.Buffer) -> sem.Array:
    require_scalars(head)
    _buffers(m)[tensor := m.load(buffer)] = buffer
    return tensor


def _to_buffer(m: sem.Machine, head: Head, tensor: sem.Array) -> sem.Buffer:
    require_scalars(head)
    made = allocation.holding(m, head.type, tensor)
    if (earlier := _buffers(m).setdefault(tensor, made)) is not made:
        sem.may_be_one(m, earlier, made)
    return made


def _clone(m: sem.Machine, head: Head, buffer: sem.Buffer) -> sem.Buffer:
    made = allocation.holding(m, head.type, m.load(buffer))
    sem.may_be_one(m, buffer, made)
    return made


def _alloc_tensor(m: sem.Machine, head: Head, *operands: sem.Array) -> sem.Array:
    require_scalars(head)
    sizes, copies, _ = head.attrs["operandSegmentSizes"]
    if copies:
        return operands[sizes]
    contents = elements.empty(m, head, *operands[:sizes])
    return contents.frozen() if "sparse" in head.type.encoding else contents  # A sparse tensor starts as zeros.


def _materialize(m: sem.Machine, head: Head, source: sem.Array, destination: sem.Datum) -> sem.Array | None:
    require_scalars(head)
    views.check_same_shape(m, source.shape, destination.shape)
    if head.types:
        return source
    m.store(destination, source)
    return None


def _dealloc(m: sem.Machine, head: Head, *operands: Any) -> list[sem.Array]:
    """Free each allocation once, unless a retained buffer lies in it. That one gains the ownership."""
    count = head.attrs["operandSegmentSizes"][0]
    owned: dict[sem.Storage, sem.Array] = {}
    for buffer, condition in zip(operands[:count], operands[count:]):
        root = buffer.storage.root
        owned[root] = m.defined(condition, "a branch condition") | owned.get(root, 0)
    retained = [each.storage.root for each in operands[2 * count :]]
    for root, condition in owned.items():
        if root not in retained and not condition.never():
            with m.only(condition):
                m.free(sem.Buffer(root, (), ()))
    return [owned.get(root, sem.Array.of(I1, 0)) for root in retained]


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

_SEGMENTS = {"operandSegmentSizes": array("i32")}

define_in_place("bufferization.alloc_tensor", 0, _alloc_tensor, variadic=True, attributes=_SEGMENTS)
define_in_place("bufferization.materialize_in_destination", 2, _materialize)
define_in_place("bufferization.clone", 1, _clone)
define_in_place("bufferization.dealloc", 0, _dealloc, variadic=True, attributes=_SEGMENTS)
define_in_place("bufferization.dealloc_tensor", 1, lambda *_: None)
