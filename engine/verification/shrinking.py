"""Makes a failing input simpler. Each round tries hundreds of edits at once, as the lanes of one batch."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from congrue.engine.ir.types import I1, Type
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array
from congrue.engine.verification.budget import STEPS, OutOfTime, OutOfWork
from congrue.engine.verification.differential import ELEMENTS_AT_ONCE, Trial, Unjudgeable
from congrue.engine.verification.inputs import Inputs, InputSpace
from congrue.engine.verification.ordinary import plainer

_MOST_EDITS = 600


class _Edit(NamedTuple):
    array: int
    start: int  # over all devices, in row-major order
    stop: int
    value: Any


def shrink(trial: Trial, space: InputSpace, failing: Inputs, effort: float) -> Inputs:
    """`failing` holds one input, and so does the result."""
    end, best = trial.spent + effort * STEPS, failing
    trial.budget.most = trial.budget.after(2 * effort)
    # Most of the time that is left goes to finding out what the difference needs.
    trial.budget.deadline = (trial.budget.deadline + 2 * time.monotonic()) / 3
    with suppress(OutOfWork, OutOfTime):
        best = plainest(trial, space, best) if effort else best
        while trial.spent < end:
            whole = (each for each in _smaller(space, best) if trial.spent < end and len(_failing(trial, each)))
            simpler = next(whole, None) or _simplify_elements(trial, best, end)
            if simpler is None:
                break
            best = simpler
    return best


def plainest(trial: Trial, space: InputSpace, failing: Inputs) -> Inputs:
    """The failing input without those of its unusual traits that it does not need."""
    plain = next((each for _, each in plainer(space, failing) if len(_failing(trial, each))), None)
    return failing if plain is None else plainest(trial, space, plain)


def _failing(trial: Trial, inputs: Inputs) -> np.ndarray:
    try:
        return trial.examine(inputs).failing()
    except CannotRun, Unjudgeable:
        return np.zeros(0, int)


def _smaller(space: InputSpace, inputs: Inputs) -> Iterator[Inputs]:
    """Inputs of lower rank or smaller sizes. Equal sizes, and the integers that equal them, also shrink together."""
    if inputs.salts.any():
        yield replace(inputs, salts=inputs.salts * 0)
    if inputs.aliases:
        yield replace(inputs, aliases={})
    for part in ("addresses", "spacings", "conduct"):
        if getattr(inputs.arrangement, part):
            plain = getattr(space.aliasing.usual, part)
            yield replace(inputs, arrangement=replace(inputs.arrangement, **{part: plain}))
    free = [
        (place, axis)
        for place, (type, array) in enumerate(zip(space.types, inputs.arrays))
        for axis, size in enumerate(array.shape)
        if size > 1 and (not type.is_ranked or type.shape[axis] is None)
    ]
    sizes = {pair: inputs.arrays[pair[0]].shape[pair[1]] for pair in free}
    groups = [[pair for pair in free if sizes[pair] == size] for size in sorted(set(sizes.values()))]
    for group in groups + [[pair] for pair in free]:
        size = sizes[group[0]]
        for kept in (slice(0, 1), slice(0, size - 1), slice(1, size)):
            arrays = list(inputs.arrays)
            for place, axis in group:
                arrays[place] = arrays[place][(*[slice(None)] * axis, kept)]
            yield replace(inputs, arrays=list(arrays))
            for place in space.structural:
                data = arrays[place].data
                arrays[place] = Array.per_lane(
                    arrays[place].element, np.where(data == size, kept.stop - kept.start, data)
                )
            yield from [replace(inputs, arrays=arrays)] if space.structural else []
    for place, (type, array) in enumerate(zip(space.types, inputs.arrays)):
        if not type.is_ranked and array.rank and array.shape[0]:
            yield replace(inputs, arrays=[each[0] if n == place else each for n, each in enumerate(inputs.arrays)])


def _simplify_elements(trial: Trial, inputs: Inputs, end: float) -> Inputs | None:
    room = max(1, min(_MOST_EDITS, ELEMENTS_AT_ONCE // 8 // (trial.weight * inputs.devices)))
    edits = _edits(inputs)
    while trial.spent < end and (chosen := [edit for _, edit in zip(range(room), edits)]):
        harmless = [chosen[number] for number in _failing(trial, _edited(inputs, [[edit] for edit in chosen]))]
        apart: list[_Edit] = []
        for edit in harmless:
            if all(
                edit.array != other.array or edit.stop <= other.start or other.stop <= edit.start for other in apart
            ):
                apart.append(edit)
        if apart:
            together = _edited(inputs, [apart[:count] for count in range(len(apart), 0, -1)])
            still = _failing(trial, together)
            return together.take(still[:1]) if len(still) else None
    return None


def _edited(inputs: Inputs, variants: Sequence[Sequence[_Edit]]) -> Inputs:
    batch = inputs.take(np.zeros(len(variants), int))
    data = [np.array(each.data).reshape(len(variants), each.size * inputs.devices) for each in batch.arrays]
    poison = [
        np.array(each.is_poison().in_lanes(each.lanes).data).reshape(rows.shape)
        for each, rows in zip(batch.arrays, data)
    ]
    for row, edits in enumerate(variants):
        for edit in edits:
            data[edit.array][row, edit.start : edit.stop] = edit.value
            poison[edit.array][row, edit.start : edit.stop] = False
    arrays = [
        Array.per_lane(each.element, values.reshape(each.data.shape), mask.reshape(each.data.shape))
        for each, values, mask in zip(batch.arrays, data, poison)
    ]
    return replace(batch, arrays=arrays)


def _edits(inputs: Inputs) -> Iterator[_Edit]:
    """The largest edits come first: whole arrays, then ever shorter runs, then single elements."""
    rows = [each.data.ravel() for each in inputs.arrays]
    masks = [each.is_poison().in_lanes(len(each.data)).data.ravel() for each in inputs.arrays]
    # Nothing is simpler than zero, and a large array is soon mostly that.
    places = [np.flatnonzero(_is_not_blank(row) | mask) for row, mask in zip(rows, masks)]
    parts = 1
    while parts < max(map(len, rows), default=0):
        for place, (row, mask) in enumerate(zip(rows, masks)):
            step = -(-len(row) // parts)
            for start in (np.unique(places[place] // step) * step).tolist() if step > 1 else ():
                run, poisoned = row[start : start + step], mask[start : start + step].any()
                yield _Edit(place, start, start + step, 0)
                if poisoned or not ((run == 0) | (run == 1)).all():
                    yield _Edit(place, start, start + step, 1)
        parts *= 4
    for place, (array, row, mask) in enumerate(zip(inputs.arrays, rows, masks)):
        chosen = places[place]
        for position, value, poisoned in zip(chosen.tolist(), row[chosen].tolist(), mask[chosen]):
            for simpler in (0, 1, value) if poisoned else _simpler(array.element, value):
                yield _Edit(place, position, position + 1, simpler)


def _is_not_blank(row: np.ndarray) -> np.ndarray:
    """Where any bit is set, as it is in -0."""
    return row != 0 if row.dtype == object else row.view(np.uint8).reshape(len(row), row.itemsize).any(1)


def _simpler(element: Type, value: Any) -> list[Any]:
    if element is I1 or element.kind == "complex":
        return [0] if value else []
    if element.is_integer:
        size, sign = abs(value), -1 if value < 0 else 1
        sizes = [
            1 << max(size.bit_length() - 1, 0),
            size // 2,
            *(size - (size >> n) for n in (2, 3, 5)),
            size & size - 1,
            size - 1,
        ]
        found: list[float] = [0, 1, -1, 2, -2, 3, -value, *(sign * each for each in sizes if each >= 0)]
        low: float
        low, high = (0, math.inf) if element.is_unsigned else (-(1 << element.width - 1), (1 << element.width - 1) - 1)
    else:
        found, low, high = [0.0, 1.0, -0.0, -1.0, 2.0, 3.0, 0.5, -2.0, abs(value)], -math.inf, math.inf
        if math.isfinite(value) and value:
            found += [float(f"{value:.{digits}e}") for digits in range(6)]
            found += [math.copysign(10.0 ** int(math.log10(abs(value)) * part), value) for part in (0.5, 0.75, 0.9)]
        with np.errstate(all="ignore"):
            found = Array.per_lane(element, np.array(found)).data.astype(np.float64).tolist()
    return sorted({repr(x): x for x in found if low <= x <= high and _cost(x) < _cost(value)}.values(), key=_cost)


def _cost(value: int | float) -> tuple[float, ...]:
    """How hard a number is to read."""
    if isinstance(value, int):
        return abs(value), value < 0
    if not math.isfinite(value):
        return 99, value != value, math.copysign(1, value) < 0
    if repr(value) == "-0.0":  # It suggests that the sign of a zero matters, so it is shown only where that is so.
        return 98, 0, True
    digits = next(n for n in range(18) if math.isclose(float(f"{value:.{n}e}"), value, rel_tol=1e-7))
    return digits, abs(math.log2(abs(value))) + (abs(value) < 1) if value else -1, math.copysign(1, value) < 0
