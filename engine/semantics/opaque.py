"""Ops without a meaning. A pure one is an unknown function of its operands; any other is an event, in order.

On numbers the unknown function is a hash, so two programs that ask the same question get the same answer.
"""

import math
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from congrue.engine.ir.nodes import Op, references
from congrue.engine.ir.types import F64, I1, I64, Type, integer
from congrue.engine.memory import cached_for_run
from congrue.engine.semantics import CannotRun, numeric
from congrue.engine.semantics.arrays import Array, carrier, where
from congrue.engine.semantics.buffers import (
    Buffer,
    as_scalars,
    element_parts,
    fits,
    is_crowded,
    place_among,
    row_major,
    spaced,
)
from congrue.engine.semantics.derived import any_of, imaginary, is_nan, limits, put, real, take
from congrue.engine.semantics.outcomes import HUGE_ANSWERS, Datum

if TYPE_CHECKING:
    from congrue.engine.semantics.interpreter import Machine

_U64 = integer(64, "u")
_UNKNOWN_SIZE = 2
_HALF, _ODD = np.array(32, np.uint64), np.array(0xD6E8FEB86659FD93, np.uint64)
_STRETCHES = 1 << 12
_OPS_PER_UNKNOWN = 2  # on small numbers, which take as long
_MOST_KEPT = 8  # buffers that one call looks at, of those that callees hold on to
_SPACINGS = (None, (1, 2, 1), (3, 1, 0))
CALLS = ("func.call", "func.call_indirect")
_UPSTREAM = frozenset(
    """affine amdgpu amx arith arm_neon arm_sme arm_sve async bufferization builtin cf chlo complex emitc gpu index
    linalg llvm math memref mhlo nvgpu nvvm ptr quant rocdl scf shape shard sparse_tensor spirv stablehlo tensor tosa ub
    vector x86vector""".split()  # noqa: SIM905
)


def is_upstream(name: str) -> bool:
    """Whether one of MLIR's own dialects has the op. MLIR assumes that an op of any other may do anything."""
    return name.partition(".")[0] in _UPSTREAM and name not in CALLS


def largest_modest_index(width: int) -> int:
    """A product of three such fits."""
    return (1 << (width - 1) // 3) - 1


def _salts(machine: Machine) -> Array:
    assert machine.settings.salts is not None
    if "salts" not in machine.state:
        machine.state["salts"] = Array.per_lane(I64, machine.settings.salts[machine.outcome.lanes])
    return machine.widen(machine.state["salts"])


def _mix(x: np.ndarray) -> np.ndarray:
    x = (x ^ (x >> _HALF)) * _ODD
    x = (x ^ (x >> _HALF)) * _ODD
    return x ^ (x >> _HALF)


def _arrays(values: Sequence[Datum]) -> list[Array]:
    found = []
    for each in values:
        if isinstance(each, tuple):
            found += _arrays(each)
        elif not isinstance(each, Array):
            raise CannotRun(f"an op without a meaning is given {type(each).__name__}")
        else:
            found += [real(each), imaginary(each)] if each.element.kind == "complex" else [each]
    return found


@cached_for_run(16)
def _noise(count: int) -> np.ndarray:
    return _mix(np.arange(1, count + 1, dtype=np.uint64))


def _digest(state: np.ndarray, x: Array) -> np.ndarray:
    """A state has a word for each lane."""
    if x.element.is_float:
        x = where(is_nan(x), 0x7FF8 << 48, x.convert(F64).bitcast(I64))
    words = x.convert(_U64).data
    return _mix(state + (_mix(words.reshape(len(words), x.size) + _noise(x.size)).sum(1) if x.rank else words))


def _draw(state: np.ndarray, element: Type, shape: Sequence[int]) -> Array:
    """Each lane's state picks a stretch of one long row of answers."""
    count = math.prod(shape)
    row = _answers(element, element.width, numeric.UNROUNDED.get(), 1 << count.bit_length())
    starts = (state >> _HALF).astype(np.int64) % _STRETCHES
    places = (starts[:, None] + np.arange(count)).reshape(len(state), *shape) if shape else starts
    return Array(element, row.take(places), computed=element.is_float)


@cached_for_run(32)
def _answers(element: Type, width: int, is_unrounded: bool, count: int) -> np.ndarray:
    """Small numbers half of the time, so that the value can serve as an index or a size; now and then an edge."""
    words = Array(_U64, _noise(_STRETCHES + count)[None])
    small = (words >> 8) & 3
    if element.is_integer:
        usual = where((words & 16).eq(0), small, words >> 5 ^ words << 40).convert(element)
        edges: list[Any] = [*limits(element), -1, 0]
    else:
        usual = ((words.convert(I64) >> 56).convert(F64) / 4).convert(element)
        edges = [np.nan, np.inf, -np.inf, -0.0]
    return where((words & 7).eq(0), take(Array.of(element, edges), small), usual).data[0]


def unknown_value(machine: Machine, name: str, type: Type, operands: Sequence[Datum] = ()) -> Datum:
    """The value that the unknown function of this name gives; poison if an operand holds any."""
    if type.kind == "tuple":
        return tuple(unknown_value(machine, f"{name}.{n}", each, operands) for n, each in enumerate(type.members))
    held = as_scalars(type)
    shape = [_UNKNOWN_SIZE if size is None else size for size in (held.shape if held.is_ranked else (None,))]
    value = unknown_array(machine, name, carrier(held.element), shape, _arrays(operands))
    spacing = _SPACINGS[machine.settings.arrangement.conduct % len(_SPACINGS)]
    return laid_out(machine, name, type, value, spacing) if type.kind == "memref" else value


def laid_out(machine: Machine, name: str, type: Type, contents: Array, spacing: Sequence[int] | None) -> Buffer:
    """A buffer from outside. What lies between its elements is unknown."""
    buffer = new_buffer(machine, type, contents, spacing, name if machine.settings.unknown_ops else None)
    is_open = not type.is_static and buffer.strides != row_major(buffer.shape)
    machine.undefined(is_open and is_crowded(buffer), "the sizes do not fit the strides")
    return buffer


def new_buffer(
    machine: Machine, type: Type, contents: Array, spacing: Sequence[int] | None = None, name: str | None = None
) -> Buffer:
    """Memory of its own, laid out as the type and the spacing say. Without a name its gaps hold poison."""
    vector = element_parts(type)[1]
    if vector and not type.is_ranked:
        raise CannotRun(f"{type} has no meaning")
    shape = contents.shape[: contents.rank - len(vector)]
    offset, strides, size = spaced(type, shape, spacing)
    if not offset and strides == row_major(shape):
        return replace(machine.allocate(contents), vector_rank=len(vector))
    gaps = Array.poisoned(contents.element, (size, *vector))
    if name is not None:
        gaps = unknown_array(machine, f"around {name}", gaps.element, gaps.shape, [])
    buffer = replace(machine.allocate(gaps), vector_rank=len(vector)).viewed(shape, strides, offset)
    buffer.storage.contents = put(gaps.flatten(), buffer.positions(), contents)
    return buffer


def unknown_array(machine: Machine, name: str, element: Type, shape: Sequence[int], given: list[Array]) -> Array:
    if machine.symbolic:
        from congrue.engine.semantics.symbolic import uninterpreted

        lanes = max((each.lanes for each in given), default=1)
        rows = [each.frozen().in_lanes(lanes).flatten().terms() for each in given]
        data = np.empty((lanes, *shape), object)
        for lane, *index in np.ndindex(data.shape):
            terms: list[Any] = [term for row in rows for term in row[lane]]
            data[lane, *index] = uninterpreted(f"{name}{index}", element, terms)
        value = Array(element, data, symbolic=True)
    else:
        state = np.array([zlib.crc32(name.encode(), machine.settings.seed) * int(_ODD) % 2**64], np.uint64)
        for each in given:
            state = _digest(state, each.frozen())
        value = _draw(state, element, shape)
        if element.is_index and given and machine.settings.salts is not None:
            modest = Array(element, np.fmod(value.data, largest_modest_index(machine.settings.index_width) + 1))
            value = where((_salts(machine) & HUGE_ANSWERS).ne(0), value, modest)
    for each in given:
        if each.poison is not None:
            value = value.poison_where(any_of(each.poison))
    return value


def run_unknown(machine: Machine, op: Op, operands: list[Datum], pure: bool) -> list[Datum]:
    if not machine.settings.unknown_ops or op.successors:
        raise CannotRun(f"{op.name} has no meaning")
    machine.outcome.uninterpreted.add(op.name)
    machine.outcome.overhead += _OPS_PER_UNKNOWN
    name = machine.description
    given: list[Datum] = [machine.snapshot(each) for each in operands]
    if not pure:
        machine.event(operands)
        # The answer depends on the events so far, and in a run on numbers also on the input's salt.
        name += f" at {len(machine.outcome.events)}"
        given = [] if machine.symbolic or machine.settings.salts is None else [_salts(machine) & ~HUGE_ANSWERS]
    # Nothing says how often a region runs, so each runs once, on unknown arguments, and what it yields is seen.
    for number, region in enumerate(op.regions):
        if region:
            types = [each.type for each in region[0].arguments]
            arguments = [unknown_value(machine, f"{name} ^{number}.{n}", each, given) for n, each in enumerate(types)]
            yielded = machine.call(region, arguments)
            if pure:
                given = [*given, *yielded]
            else:
                machine.event(yielded, signature=f"the end of region {number} of {op.name}")
    reaches_far = not pure and not is_upstream(op.name)
    if reaches_far:
        _touch_from_outside(machine, name, given, operands if op.name in CALLS else ())
    for number, each in enumerate(operands):
        if isinstance(each, Buffer) and not pure and not each.storage.is_constant:
            machine.store(each, unknown_array(machine, f"{name} %{number}", each.element, each.shape, given))
    results = [unknown_value(machine, f"{name} #{n}", result.type, given) for n, result in enumerate(op.results)]
    if reaches_far:
        _keep(machine, operands)
        results = [_perhaps_old(machine, op, number, each) for number, each in enumerate(results)]
        _keep(machine, [*[None] * len(operands), *results])
    return results


def _touch_from_outside(machine: Machine, name: str, salts: list[Array], passed: Sequence[Datum]) -> None:
    """Unknown code reads the memory that it can reach, and writes some of it. A function sees what it is `passed`."""
    events, kept = machine.outcome.events, machine.kept
    if len(kept) > _MOST_KEPT:
        if machine.symbolic:
            raise CannotRun("callees may keep too many buffers for Z3")
        step = len(kept) // (_MOST_KEPT // 2)
        kept = kept[machine.settings.arrangement.conduct % step : -_MOST_KEPT // 2 : step] + kept[-_MOST_KEPT // 2 :]
    reachable = [*machine.shared, *kept]
    if events and events[-1].active is None:
        seen = ((f"{label} at effect {len(events) - 1}", machine.snapshot(each)) for label, each in reachable)
        machine.outcome.memory += seen
        owners = [each for _, each in machine.shared]
        for number, each in enumerate(passed):
            if isinstance(each, Buffer):
                label = f"the place of operand {number} of effect {len(events) - 1} (buffer, offset, strides)"
                machine.outcome.memory.append((label, place_among(each, owners)))
                owners.append(each)
    for label, buffer in reachable:
        if not buffer.storage.is_constant:
            writes = unknown_array(machine, f"{name} writes {label}", I1, (), salts)
            if (writes := writes & salts[0].ne(0) if salts else writes).never():
                continue
            with machine.only(writes):
                machine.store(buffer, unknown_array(machine, f"{name} {label}", buffer.element, buffer.shape, salts))


def _keep(machine: Machine, values: Sequence[Datum]) -> None:
    for number, each in enumerate(values):
        if isinstance(each, Buffer) and each.storage.lanes == len(machine.outcome.lanes):
            machine.kept.append((f"the buffer kept from effect {len(machine.outcome.events) - 1} ({number})", each))


def _perhaps_old(machine: Machine, op: Op, number: int, fresh: Datum) -> Datum:
    """A function may return any buffer that it can reach."""
    conduct, type = machine.settings.arrangement.conduct, op.results[number].type
    if not conduct or op.name not in CALLS or not isinstance(fresh, Buffer):
        return fresh
    callee = machine.symbol(next(references(op), ""))
    if callee and "llvm.noalias" in (callee.get("res_attrs") or ""):
        return fresh
    reachable = [each for _, each in (*machine.shared, *machine.kept)]
    turn = (conduct // len(_SPACINGS) + number) % (len(reachable) + 1)
    old = [*reachable, fresh][turn]
    sizes = as_scalars(type).shape if type.is_ranked else old.shape
    is_alike = len(sizes) == len(old.shape) and all(size in (None, own) for size, own in zip(sizes, old.shape))
    is_alike &= old.vector == fresh.vector
    is_usable = old.storage.lanes == machine.lanes and not old.storage.is_constant
    return old if is_usable and old.element is fresh.element and is_alike and fits(old, type) else fresh
