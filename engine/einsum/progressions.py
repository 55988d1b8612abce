"""Integer tensors that count: each element is a start plus a step along each dimension, however that is spelled."""

from itertools import pairwise
from typing import NamedTuple

from congrue.engine.einsum.factors import (
    ADD,
    CONVERT,
    IOTA,
    LAYOUTS,
    MULTIPLY,
    SLICE,
    SUBTRACT,
    beneath_layouts,
    is_plain,
)
from congrue.engine.terms import Analysis, Term
from congrue.engine.views.reshapes import groups

_FOLLOWED = frozenset({ADD, SUBTRACT, MULTIPLY, CONVERT, SLICE, *LAYOUTS})


class Progression(NamedTuple):
    start: int
    steps: tuple[int, ...]  # 0 along a dimension of size 1


def is_index(x: Term) -> bool:
    return is_plain(x) and x.type.element.kind == "int" and not x.type.is_bool


def _of_constant(x: Term) -> Progression | None:
    assert x.constant is not None
    shape = x.type.shape
    if x.constant.value is not None:
        return Progression(int(x.constant.value), (0,) * len(shape))
    if not x.constant.is_decoded:
        return None
    import numpy as np

    array = x.constant.array().astype(object)
    differences = [set(np.diff(array, axis=axis).flat) or {0} for axis in range(len(shape))]
    is_even = all(len(each) == 1 for each in differences)
    return Progression(array.flat[0], tuple([each.pop() for each in differences])) if is_even else None


def _reshaped(x: Term) -> Progression | None:
    """Axes that are merged must count on where the next one stops."""
    if (inner := progression(x.args[0])) is None:
        return None
    source, steps = x.args[0].type.shape, [0] * len(x.type.shape)
    for before, after in groups(source, x.type.shape):
        if any(inner.steps[a] != inner.steps[b] * source[b] for a, b in pairwise(before)):
            return None
        step = inner.steps[before[-1]]
        for axis in reversed(after):
            steps[axis], step = step, step * x.type.shape[axis]
    return Progression(inner.start, tuple(steps))


def _unwrapped(x: Term) -> Progression | None:
    """As if the type could hold any number."""
    rank = len(x.type.shape)
    if x.constant:
        return _of_constant(x)
    if x.key == IOTA:
        return Progression(0, tuple([int(each == x.attrs["iota_dimension"]) for each in range(rank)]))
    if x.key not in _FOLLOWED:
        return None
    if x.key in LAYOUTS:
        core, places = beneath_layouts(x)
        if core is x:
            return _reshaped(x)
        if (inner := progression(core)) is None:
            return None
        moved = dict(zip(places, inner.steps))
        return Progression(inner.start, tuple([moved.get(each, 0) for each in range(rank)]))
    a, b = progression(x.args[0]), progression(x.args[-1])
    if a is None or b is None or x.key == CONVERT:
        return a and b
    if x.key == SLICE:
        start = a.start + sum(step * first for step, first in zip(a.steps, x.attrs["start_indices"]))
        return Progression(start, tuple([step * stride for step, stride in zip(a.steps, x.attrs["strides"])]))
    if x.key == MULTIPLY:
        steps = tuple([s * b.start + t * a.start for s, t in zip(a.steps, b.steps)])
        return None if any(a.steps) and any(b.steps) else Progression(a.start * b.start, steps)
    sign = 1 if x.key == ADD else -1
    return Progression(a.start + sign * b.start, tuple([s + sign * t for s, t in zip(a.steps, b.steps)]))


def _progression(x: Term) -> Progression | None:
    found = _unwrapped(x) if is_index(x) else None
    if found is None:
        return None
    spans = [step * (size - 1) for step, size in zip(found.steps, x.type.shape)]
    least = 0 if x.type.is_unsigned else -(1 << x.type.width - 1)
    low, high = (found.start + sum(edge(span, 0) for span in spans) for edge in (min, max))
    if low < least or high >= least + (1 << x.type.width):
        return None
    return Progression(found.start, tuple([step if span else 0 for step, span in zip(found.steps, spans)]))


progression = Analysis(_progression, depends=lambda x: x.key in _FOLLOWED and is_index(x))
