"""What a DMA means, in `memref` and in `affine`. The source is read at the start.

The destination holds poison until a wait on the transfer's tag, so a program that waits too late shows it.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from congrue.engine import semantics as sem
from congrue.engine.dialects.tensor.run_time_sizes import read_position
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import read_plain
from congrue.engine.ir.types import I1, I64, Type


class Element(NamedTuple):
    buffer: sem.Buffer
    indices: Sequence[sem.Array]
    type: Type

    def position(self, m: sem.Machine) -> sem.Array:
        return read_position(m, self.buffer.layout.shape, self.indices)


def _is_reached(m: sem.Machine) -> bool:
    """Transfers are kept outside the lanes, so those must agree on this, and a compiled loop must stop here."""
    return m.possible(sem.Array.of(I1, 1)) and m.decide_active()


def _pending(m: sem.Machine, tag: Element) -> list[Callable[[], None]]:
    """What is left to do of the transfers that have this tag."""
    place = m.concrete(sem.take(tag.buffer.positions(), tag.position(m)), "a tag")
    return m.state.setdefault("transfers", {}).setdefault((tag.buffer.storage, place), [])


def _space(type: Type) -> int:
    spaces = sem.memory_space(type)
    if spaces and not spaces[0][0].isdigit():
        raise sem.CannotRun(f"the memory space of {type} has no number")
    return read_plain(spaces[0]) if spaces else 0


def _reached(m: sem.Machine, first: Element, distances: sem.Array) -> list[sem.Array]:
    """The indices of the elements that lie so far past the first, in row-major order."""
    rest, shape = first.position(m) + distances, first.buffer.layout.shape
    indices: list[sem.Array] = []
    m.undefined((rest < 0) | (rest >= math.prod(shape)), sem.OUT_OF_BOUNDS)
    for size in reversed(shape):
        indices.insert(0, rest % size)
        rest = rest / size
    return indices


def start(m: sem.Machine, source: Element, target: Element, tag: Element, count: sem.Array, *gaps: sem.Array) -> None:
    """`gaps` are a stride and the number of elements that follow each. They apply to the lower memory space."""
    if not _is_reached(m):
        return
    most = math.prod(source.buffer.layout.shape)
    m.undefined((m.defined(count, "a size") < 0) | (count > most), sem.OUT_OF_BOUNDS)
    reads = writes = sem.iota(I64, (m.concrete(count),), 0)
    if not reads.size:
        return
    if gaps:
        stride, run = (m.defined(each, "a stride").convert(I64) for each in gaps)
        m.undefined((run <= 0) | (reads.size - reads.size / run * run).ne(0), "the runs do not divide the transfer")
        spread = reads / run * stride + reads % run
        reads, writes = (reads, spread) if _space(target.type) < _space(source.type) else (spread, writes)
    values, places = m.load(source.buffer, _reached(m, source, reads)), _reached(m, target, writes)
    values = values if places else values.reshape(target.buffer.shape)
    m.store(target.buffer, sem.Array.poisoned(values.element), places)
    _pending(m, tag).append(partial(m.store, target.buffer, values, places))


def wait(m: sem.Machine, tag: Element) -> None:
    pending = _pending(m, tag) if _is_reached(m) else []
    while pending:
        pending.pop(0)()


def _element(head: Head, operands: Sequence[Any], at: int) -> tuple[Element, int]:
    """The buffer at this position with its indices, and the position after them."""
    end = at + 1 + len(head.operand_types[at].shape)
    return Element(operands[at], operands[at + 1 : end], head.operand_types[at]), end


def memref_start(m: sem.Machine, head: Head, *operands: Any) -> None:
    source, at = _element(head, operands, 0)
    target, at = _element(head, operands, at)
    tag, end = _element(head, operands, at + 1)
    start(m, source, target, tag, operands[at], *operands[end:])


def memref_wait(m: sem.Machine, head: Head, *operands: Any) -> None:
    wait(m, _element(head, operands, 0)[0])
