"""A failing input as a Counterexample, and as JSON text that gives the same input back."""

import json
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from congrue.engine.communication.groups import simulated_shape
from congrue.engine.errors import CongrueError
from congrue.engine.generation.elements import from_bits
from congrue.engine.ir.constants import to_bits
from congrue.engine.ir.locations import names_in
from congrue.engine.ir.types import I1, Type
from congrue.engine.semantics.arrays import Array, carrier
from congrue.engine.semantics.derived import imaginary, make_complex, real
from congrue.engine.semantics.nontermination import NEVER_ENDS
from congrue.engine.semantics.outcomes import Arrangement
from congrue.engine.verification.differential import Mismatches, Trial
from congrue.engine.verification.inputs import Inputs, InputSpace
from congrue.engine.verification.observations import Observation, ObservedValue, event_trace, seen
from congrue.engine.verification.programs import Program
from congrue.engine.verification.verdicts import POISON, Counterexample, Datum

_MOST_SHORTENED = 1 << 13
_ARRANGED = ("addresses", "spacings", "is_first_call", "conduct")


def counterexample(trial: Trial, space: InputSpace, inputs: Inputs, found: Mismatches) -> Counterexample:
    """`found` is what the trial made of these inputs, of which there is one."""
    renamed = _renamer(trial.source)
    names = list(map(renamed, space.names))
    given = [_argument(name, type, each, inputs.devices) for name, type, each in zip(names, space.types, inputs.arrays)]
    for second, first in inputs.aliases.items():
        given[second] = Datum(f"{names[second]} (the same buffer as {names[first]})", *_rest(given[first]))
    for at, number in enumerate(space.numbers):
        if remarks := _remarks(inputs.arrangement, number, space):
            given[at] = Datum(f"{given[at].name} ({', '.join(remarks)})", *_rest(given[at]))
    undefined = bool(found.target.undefined[0])
    source, target = (
        [replace(each, name=renamed(each.name)) for each in _results(view, program.signature.outputs)]
        for view, program in ((found.source, trial.source), (found.target, trial.target))
    )
    kind, where, place = _parting(found, source, target, undefined)
    uses_index = any(type.is_index for type in trial.source.types | trial.target.types)
    grids = {simulated_shape(grid) for grid in trial.source.grids}
    return Counterexample(  # type: ignore[misc]
        trial.source.name,
        kind,
        where,
        given,
        source,
        [] if undefined else target,
        *place,
        grid=grids.pop() if len(grids) == 1 else (),
        index_width=trial.index_width if uses_index else None,
        text=_to_text(given, inputs),
    )


def _renamer(program: Program) -> Callable[[str], str]:
    """What puts the user's names for the parameters into a label."""
    entry = program.roots[0].regions[0][0]
    names = [names_in(entry.argument_locations.get(each, "")) for each in entry.arguments]
    known = {f"%arg{number}": own[0] for number, own in enumerate(names) if own}
    is_fit = len(names) == len(program.parameters)
    return lambda label: re.sub(r"%arg\d+", lambda found: known.get(found[0], found[0]), label) if is_fit else label


def spelled(value: Array) -> str:
    """Its first lane, with as many digits as tell each number from its neighbours."""
    return _argument("", value.element, value, 1, exact=False).spell()


def _remarks(arrangement: Arrangement, number: int, space: InputSpace) -> list[str]:
    remarks = []
    if number in arrangement.addresses:
        remarks.append(f"at byte {arrangement.addresses[number] / 8:g} of a shared memory")
    if number in arrangement.spacings:
        spacing = arrangement.spacings[number]
        remarks.append("dynamic offset {}, inner stride {}, {} between rows".format(*spacing))
        remarks += ["transposed"] * any(spacing[3:])
    if arrangement.is_first_call and number >= len(space.source.parameters):
        remarks.append("unless it has an initial value")
    return remarks


def _rest(datum: Datum) -> tuple[Any, ...]:
    return datum.type, datum.shape, datum.devices


def _parting(
    found: Mismatches, source: list[Datum], target: list[Datum], undefined: bool
) -> tuple[str, str, tuple[Any, ...]]:
    if undefined:
        first = next(each for each in found.target.outcome.causes if each.where.data.any())
        if first.cause == NEVER_ENDS:
            return "termination", "the source ends, and the target never does", ()
        return "undefined behaviour", f"in the target{f', at {first.op.name}' if first.op else ''}: {first.cause}", ()
    ours, theirs = event_trace(found.source.outcome), event_trace(found.target.outcome)
    if ours != theirs:
        turn, pair = next(
            each for each in enumerate(zip([*ours, "nothing"], [*theirs, "nothing"])) if len(set(each[1])) > 1
        )
        return "effect", f"effect {turn} is {pair[0]} in the source and {pair[1]} in the target", ()
    for number, (mine, other) in enumerate(zip(source, target)):
        if mine.shape != other.shape and mine.name == other.name:
            shapes = list(mine.shape), list(other.shape)
            return (
                "shape",
                f"{mine.name} has the shape {shapes[0]} in the source and {shapes[1]} in the target",
                (number,),
            )
    if found.wrong is None:
        return "effect", "the two leave other buffers with unknown code", ()
    graver = list(map(_beyond_zeros, found.wrong, found.source.seen, found.target.seen))
    number, mask = next(each for masks in (graver, found.wrong) for each in enumerate(masks) if each[1].any())
    device, *position = map(int, np.argwhere(mask[0])[0])
    values = []
    for datum in (source[number], target[number]):
        values.append(datum.devices[device % len(datum.devices)])
        for index in position:
            values[-1] = values[-1][index]
    place = (
        source[number].name
        + (f" at {position}" if position else "")
        + (f" on device {device}" if mask.shape[1] > 1 else "")
    )
    spelled = [json.dumps(each).strip('"') for each in values]
    where = f"{place} is {spelled[0]} in the source and {spelled[1]} in the target"
    return POISON if values[1] == POISON else "value", where, (number, tuple(position), device)


def _beyond_zeros(wrong: np.ndarray, ours: ObservedValue, theirs: ObservedValue) -> np.ndarray:
    """Where more differs than the sign of a zero, which would make a real fault look harmless."""
    are_equal = ours.data == theirs.data
    return wrong & ~(are_equal if theirs.poison is None else are_equal & ~theirs.poison)


def _argument(name: str, type: Type, value: Array, devices: int, exact: bool = True) -> Datum:
    if value.element.kind != "complex":
        return _datum(seen(name, value, 1, devices), type.text, exact)
    parts = np.stack([real(value).data, imaginary(value).data], -1)
    pairs = Array.per_lane(value.element.members[0], parts, value.is_poison().data[..., None])
    return _datum(seen(name, pairs, 1, devices), type.text, exact)


def _results(view: Observation, declared: Sequence[Type]) -> list[Datum]:
    types = {f"result {number}": type.text for number, type in enumerate(declared) if type.kind != "tuple"}
    return [
        _datum(
            each, types.get(each.label) or (each.element.with_shape(each.shape) if each.shape else each.element).text
        )
        for each in view.seen
    ]


def _datum(value: ObservedValue, type: str, exact: bool = False) -> Datum:
    data = value.data[0]
    if value.element.is_integer:
        shown = data.astype(object)
    else:
        bits, places = np.unique(data.view(f"u{data.itemsize}"), return_inverse=True)
        floats = bits.view(data.dtype)
        names = floats.astype(np.float64).astype(object)
        # Any double reads back as the same bits. Only a few are worth the search for a shorter one.
        for at in range(len(bits)) if len(bits) <= _MOST_SHORTENED else np.flatnonzero(~np.isfinite(floats)):
            names[at] = _float(value.element, floats[at], int(bits[at]), exact)
        shown = names[places].reshape(data.shape)
    if value.poison is not None:
        shown = np.where(value.poison[0], POISON, shown)
    return Datum(value.label, type, value.shape, shown.tolist())


def _float(element: Type, held: Any, bits: int, exact: bool) -> float | str:
    """The shortest number that reads back as these bits."""
    value = float(held)
    if math.isnan(value):
        return f"0x{bits:X}" if exact and bits != to_bits(element, math.nan) else "nan"
    if math.isinf(value):
        return str(value)
    shorter = (float(f"{value:.{digits}e}") for digits in range(17))
    return value if value.is_integer() and abs(value) < 1e6 else next(x for x in shorter if to_bits(element, x) == bits)


def _to_text(given: Sequence[Datum], inputs: Inputs) -> str:
    entries: list[Any] = []
    for place, datum in enumerate(given):
        if place in inputs.aliases:
            entries.append({"same_as": inputs.aliases[place]})
        elif 0 in datum.shape:
            entries.append({"shape": inputs.arrays[place].shape})
        elif len(flat := np.ravel(np.array(datum.devices, object))) > 8 and _are_alike(flat):
            entries.append({"shape": inputs.arrays[place].shape, "all": flat[0]})
        else:
            entries.append(datum.devices[0] if inputs.devices == 1 else {"devices": datum.devices})
    setup = {"salt": int(inputs.salts[0]), **{name: getattr(inputs.arrangement, name) for name in _ARRANGED}}
    setup = {name: value for name, value in setup.items() if value}
    return json.dumps([*entries, setup] if setup else entries, separators=(",", ":"))


def _are_alike(cells: np.ndarray) -> bool:
    first = repr(cells[0])  # which tells the two zeros apart
    return all(repr(each) == first for each in cells)


def read_inputs(text: str, space: InputSpace) -> Inputs:
    """The one input that a JSON list spells. Raises CongrueError."""
    try:
        entries = json.loads(text)
        if not isinstance(entries, list):
            raise ValueError("expected a list with one entry per argument")
        has_setup = entries and isinstance(entries[-1], dict) and entries[-1].keys() & {"salt", *_ARRANGED}
        setup = entries.pop() if has_setup else {}
        if len(entries) != len(space.types):
            raise ValueError(f"expected {len(space.types)} arguments, found {len(entries)}")
        aliases = {n: each["same_as"] for n, each in enumerate(entries) if isinstance(each, dict) and "same_as" in each}
        types = space.types
        if not all(0 <= a < b and types[a] is types[b] and types[a].kind == "memref" for b, a in aliases.items()):
            raise ValueError("same_as names an earlier memref of the same type")
        arrays = [_read(entries[aliases.get(n, n)], type, space.devices) for n, type in enumerate(space.types)]
        return Inputs(
            arrays, np.array([int(setup.get("salt", 0))], np.int64), space.devices, aliases, _arranged(setup, space)
        )
    except (ValueError, TypeError, LookupError, OverflowError, AttributeError) as error:
        raise CongrueError(f"error: cannot read the input to replay: {error}") from None


def _arranged(setup: dict[str, Any], space: InputSpace) -> Arrangement:
    aliasing = space.aliasing
    addresses = {int(number): int(bit) for number, bit in setup.get("addresses", {}).items()}
    spacings = {int(number): tuple(map(int, each)) for number, each in setup.get("spacings", {}).items()}
    if not all(aliasing.fits(a, b, addresses[b] - addresses[a]) for a, b in combinations(sorted(addresses), 2)):
        raise ValueError("these buffers cannot lie at these addresses")
    if not addresses.keys() <= aliasing.types.keys():
        raise ValueError("only a buffer has an address")
    if not all(len(each) in (3, 4) and min(each[0], each[2]) >= 0 for each in spacings.values()):
        raise ValueError("a spacing is an offset, a stride and the room between rows")
    return Arrangement(
        aliasing.usual.globals, spacings, addresses, bool(setup.get("is_first_call")), int(setup.get("conduct", 0))
    )


def _read(entry: Any, type: Type, devices: int) -> Array:
    element = carrier(type.element)
    pair = (2,) if element.kind == "complex" else ()
    if isinstance(entry, dict) and "shape" in entry:
        cells = np.full((devices, *entry["shape"], *pair), entry.get("all", 0), object)
    else:
        cells = np.array(entry["devices"] if isinstance(entry, dict) else [entry] * devices, object)
    shape = cells.shape[1 : cells.ndim - len(pair)]
    fits = not type.is_ranked or (
        len(shape) == len(type.shape) and all(a in (b, None) for a, b in zip(type.shape, shape))
    )
    if not fits or len(cells) != devices:
        raise ValueError(f"{len(cells)} value(s) of shape {list(shape)} do not fit {type} on {devices} device(s)")
    part = element.members[0] if pair else element
    bits = [_bits(part, each) for each in cells.ravel()]
    data = np.array(bits, object) if part.is_integer else from_bits(part, np.array(bits, np.uint64))
    value = Array.per_lane(part, data.reshape(cells.shape)).poison_where(Array(I1, np.asarray(cells == POISON, bool)))
    return make_complex(value[..., 0], value[..., 1]) if pair else value


def _bits(element: Type, cell: Any) -> int:
    if not isinstance(cell, str):
        return to_bits(element, cell)
    return 0 if cell == POISON else int(cell, 16) if cell.startswith("0x") else to_bits(element, float(cell))
