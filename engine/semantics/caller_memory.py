"""The memory that a function shares with the outside: its arguments, globals, and whatever a callee may have kept."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from typing import TYPE_CHECKING

import numpy as np

from congrue.engine.ir.constants import parse_constant
from congrue.engine.ir.global_variables import as_memref_global
from congrue.engine.ir.nodes import Op
from congrue.engine.ir.types import I64, Type, parse_type
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array, carrier
from congrue.engine.semantics.buffers import Buffer, as_scalars, element_parts, place_among, row_major
from congrue.engine.semantics.derived import identical
from congrue.engine.semantics.opaque import laid_out
from congrue.engine.semantics.outcomes import ANYTHING, Datum

if TYPE_CHECKING:
    from congrue.engine.semantics.interpreter import Machine

type StandIn = Callable[[Machine, Sequence[Datum]], list[Datum]]


class Adapter(Op):
    """A function as it is seen through another type."""

    stand_ins: Mapping[Op | None, StandIn]  # what runs in its place, and in that of some functions without a body
    converted: frozenset[str]  # the globals that it declares by itself, from what the caller has for them


def global_buffer(m: Machine, name: str) -> Buffer:
    declared = m.symbol(name)
    if declared not in m.globals:
        stated = declared and as_memref_global(declared)
        text = stated.get("initial_value") if stated else None
        # The judge gives contents to each such global of the source. One that only the target has may hold anything.
        text = "" if text is None and m.settings.is_judged else text
        if declared is None or stated is None or text is None:
            raise CannotRun(f"the contents of @{name} are not in the module")
        type = as_scalars(parse_type(stated.get("type") or ""))
        is_set = text not in ("", "unit")
        contents = Array.from_constant(parse_constant(text)) if is_set else Array.poisoned(type.element, type.shape)
        contents = _as_elements(contents, carrier(type.element)).reshape(type.shape)
        declare_global(m, declared, contents)
    return m.globals[declared]


def declare_global(m: Machine, declared: Op, contents: Array) -> Buffer:
    vector = element_parts(parse_type(declared.get("type") or ""))[1]
    buffer = m.globals[declared] = replace(Buffer.holding(contents, len(m.outcome.lanes)), vector_rank=len(vector))
    buffer.storage.is_constant = declared.get("constant") is not None
    buffer.storage.may_be_freed = False
    return buffer


def _as_elements(x: Array, element: Type) -> Array:
    """A lowered global holds `index` and the narrow floats as integers, although its initial value keeps its type."""
    return x.bitcast(element) if x.element.is_float and element.is_integer else x.convert(element)


def enter(m: Machine, function: Op, given: list[Datum], identities: Sequence[int]) -> list[Datum]:
    """The arguments, with buffers for the contents of memrefs. After them `given` has the contents of globals."""
    parameters, arrangement = function.regions[0][0].arguments, m.settings.arrangement
    buffers: dict[int, Buffer] = {}
    m.stand_ins, converted = (function.stand_ins, function.converted) if isinstance(function, Adapter) else ({}, ())
    for number, parameter in enumerate(parameters):
        if parameter.type.kind == "memref":
            if identities[number] not in buffers:
                made, spacing = given[number], arrangement.spacings.get(number)
                made = made if isinstance(made, Buffer) else laid_out(m, f"%arg{number}", parameter.type, made, spacing)
                buffers[identities[number]] = made
            given[number] = buffers[identities[number]]
            m.shared.append((f"%arg{number}", given[number]))
    m.op = function.regions[0][0].ops[0] if arrangement.globals else None  # which decides what a name stands for
    for number, name in enumerate(arrangement.globals, len(parameters)):
        given[number] = m.allocate(given[number]) if name in converted else _shared_global(m, name, given[number])
        m.shared.append((f"@{name}", given[number]))
    m.op = None
    for number, each in enumerate(given):
        if m.settings.touched is not None and isinstance(each, Buffer):
            each.storage.touched = m.settings.touched[number]
    placed = [(given[number].storage, address) for number, address in arrangement.addresses.items()]
    for (storage, address), (other, start) in permutations(placed, 2):
        storage.overlaps.append((other, start - address))
    for storage, _ in reversed(placed):
        storage.mirror(Array.of(I64, np.arange(storage.contents.size)), storage.contents)
    return given[: len(parameters)]


def _shared_global(m: Machine, name: str, contents: Array) -> Buffer:
    declared = m.symbol(name)
    if declared is None:
        return m.allocate(contents)
    stated = as_memref_global(declared)
    type = as_scalars(parse_type(stated.get("type") or "")) if stated else contents.element
    is_alike = type.element is contents.element or (
        type.is_integer and contents.element.is_integer and type.width == contents.element.width
    )
    if stated is None or type.shape != contents.shape or not is_alike:
        raise CannotRun(f"@{name} has another type in each program")
    if m.settings.arrangement.is_first_call and stated.get("initial_value") is not None:
        return global_buffer(m, name)
    return declare_global(m, declared, contents.convert(type.element))


def may_be_one(m: Machine, original: Buffer, copy: Buffer) -> None:
    """The target may take the original for the source's copy. If either is then changed, the results are open."""
    if m.is_source():
        m.unchanging += [(each.storage, each.storage.contents) for each in (original, copy)]
        copy.storage.has_open_place = True
        original.storage.has_open_place |= not is_callers(m, original)


def is_callers(m: Machine, buffer: Buffer) -> bool:
    return any(each.storage.root is buffer.storage.root for _, each in m.shared)


def left_behind(m: Machine, results: Sequence[Datum]) -> Iterator[tuple[str, Array]]:
    """What the caller can find in memory, beyond the contents of arguments and results."""
    for before, after in ((contents, storage.contents) for storage, contents in m.unchanging):
        if after is not before:
            m.note_freedom(
                ANYTHING, ~identical(before.frozen(), after.frozen()) | before.is_poison() ^ after.is_poison()
            )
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
            yield f"the place of result {number} (buffer, offset, strides)", place_among(each, owners)
            owners.append(each)
