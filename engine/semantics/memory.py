"""The memory that a function shares with the outside: its arguments, globals, and whatever a callee may have kept."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import TYPE_CHECKING

import numpy as np

from congrue.engine.ir.constants import parse_constant
from congrue.engine.ir.nodes import Op
from congrue.engine.ir.types import I64, Type, parse_type
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.buffers import Buffer, Storage, row_major, strided_layout
from congrue.engine.semantics.derived import put
from congrue.engine.semantics.opaque import unknown_array
from congrue.engine.semantics.outcomes import Datum

if TYPE_CHECKING:
    from congrue.engine.semantics.interpreter import Machine

_WIDEST_LAYOUT = 1 << 22  # elements, with the gaps between them


def global_buffer(m: "Machine", name: str) -> Buffer:
    declared = m.symbol(name)
    if declared not in m.globals:
        text = declared.get("initial_value") if declared else None
        if declared is None or text is None:
            raise CannotRun(f"the contents of @{name} are not in the module")
        type = parse_type(declared.get("type") or "")
        is_set = text not in ("", "unit")
        contents = Array.from_constant(parse_constant(text)) if is_set else Array.poisoned(type.element, type.shape)
        _declare(m, declared, contents)
    return m.globals[declared]


def _declare(m: "Machine", declared: Op, contents: Array) -> Buffer:
    buffer = m.globals[declared] = Buffer.holding(contents, len(m.outcome.lanes))
    buffer.storage.is_constant = declared.get("constant") is not None
    return buffer


def enter(m: "Machine", function: Op, given: list[Datum], identities: Sequence[int]) -> list[Datum]:
    """The arguments, with buffers for the contents of memrefs. After them `given` has the contents of globals."""
    parameters, arrangement = function.regions[0][0].arguments, m.settings.arrangement
    buffers: dict[int, Buffer] = {}
    for number, parameter in enumerate(parameters):
        if parameter.type.kind == "memref":
            if identities[number] not in buffers:
                is_made = isinstance(given[number], Buffer)
                buffers[identities[number]] = given[number] if is_made else _laid_out(m, number, parameter.type, given)
            given[number] = buffers[identities[number]]
            m.shared.append((f"%arg{number}", given[number]))
    m.op = function.regions[0][0].ops[0] if arrangement.globals else None  # which decides what a name stands for
    for number, name in enumerate(arrangement.globals, len(parameters)):
        given[number] = _shared_global(m, name, given[number])
        m.shared.append((f"@{name}", given[number]))
    m.op = None
    placed = [(given[number].storage, address) for number, address in arrangement.addresses.items()]
    for (storage, address), (other, start) in permutations(placed, 2):
        storage.overlaps.append((other, start - address))
    for storage, _ in reversed(placed):
        storage.mirror(Array.of(I64, np.arange(storage.contents.size)))
    return given[: len(parameters)]


def _shared_global(m: "Machine", name: str, contents: Array) -> Buffer:
    declared = m.symbol(name)
    if declared is None:
        return m.allocate(contents)
    type = parse_type(declared.get("type") or "")
    if type.shape != contents.shape or type.element is not contents.element:
        raise CannotRun(f"@{name} has another type in each program")
    if m.settings.arrangement.is_first_call and declared.get("initial_value") is not None:
        return global_buffer(m, name)
    return _declare(m, declared, contents)


def _laid_out(m: "Machine", number: int, type: Type, given: Sequence[Array]) -> Buffer:
    contents, layout = given[number], strided_layout(type)
    if layout is None:
        return m.allocate(contents)
    start, step, padding = m.settings.arrangement.spacings.get(number, (0, 1, 0))
    offset, strides = start if layout[0] is None else layout[0], list(layout[1])
    for axis in reversed(range(len(strides))):
        strides[axis] = step if strides[axis] is None else strides[axis]
        step = max(step, abs(strides[axis]) * contents.shape[axis]) + padding
    if not offset and tuple(strides) == row_major(contents.shape):
        return m.allocate(contents)
    spans = [stride * max(size - 1, 0) for stride, size in zip(strides, contents.shape)]
    backwards = -sum(span for span in spans if span < 0)
    offset += backwards if layout[0] is None else 0
    extent = offset + sum(span for span in spans if span > 0) + 1
    if offset < backwards or extent > _WIDEST_LAYOUT:
        raise CannotRun(f"the memory of {type} cannot be laid out")
    gaps = Array.poisoned(contents.element, (extent,))
    gaps = unknown_array(m, f"around %arg{number}", contents.element, (extent,), []) if m.settings.unknown_ops else gaps
    buffer = Buffer(Storage(gaps, m.lanes), contents.shape, tuple(strides), offset)
    places = buffer.positions()
    m.undefined(not type.is_static and len(np.unique(places.data)) < places.size, "the sizes do not fit the strides")
    buffer.storage.contents = put(gaps, places, contents)
    return buffer


def left_behind(m: "Machine", results: Sequence[Datum]) -> Iterator[tuple[str, Array]]:
    """What the caller can find in memory, beyond the contents of arguments and results."""
    for label, buffer in m.shared:
        if not label.startswith("%"):
            yield f"{label} afterwards", m.snapshot(buffer)
        elif buffer.offset or buffer.strides != row_major(buffer.shape):
            whole = Buffer(buffer.storage, buffer.storage.contents.shape, (1,))
            yield f"the memory around {label} afterwards", m.snapshot(whole)
    yield from ((f"{label} afterwards", m.snapshot(buffer)) for label, buffer in m.kept)
    owners = [buffer for _, buffer in (*m.shared, *m.kept)]
    for number, each in enumerate(results):
        if isinstance(each, Buffer):
            owners.append(each)
            yield f"the place of result {number} (buffer, offset, strides)", _place(each, owners)


def _place(buffer: Buffer, owners: Sequence[Buffer]) -> Array:
    """A caller that writes to a returned buffer sees which others change."""
    storage = buffer.storage
    number, owner = next(each for each in enumerate(owners) if each[1].storage is storage)
    place = [0] * (2 + len(buffer.shape))
    if 0 in buffer.shape:
        return Array.of(I64, np.array(place))
    if storage.is_constant:  # which the caller may not write to
        return Array.poisoned(I64, (len(place),))
    place[0] = number
    if number < len(owners) - 1:
        place[1:] = (
            buffer.offset - owner.offset,
            *(step * (size > 1) for step, size in zip(buffer.strides, buffer.shape)),
        )
    made = Array.of(I64, np.array(place))
    return made if storage.freed is None else made.poison_where(storage.freed)
