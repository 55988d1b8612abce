"""Booleans that are true in one box of a tensor, or everywhere outside it: comparisons of counts, and their logic."""

import operator
from bisect import bisect_left
from typing import NamedTuple

from congrue.engine.dialects.stablehlo.elementwise import is_natural_order
from congrue.engine.einsum.factors import COMPARE, LAYOUTS, beneath_layouts, is_plain
from congrue.engine.einsum.progressions import progression
from congrue.engine.einsum.spreads import PAD
from congrue.engine.einsum.stablehlo import filled
from congrue.engine.ops import require
from congrue.engine.parts.blocks import written_at
from congrue.engine.parts.reads import sliced
from congrue.engine.terms import Analysis, Term, term
from congrue.engine.views.spans import span_of
from congrue.engine.views.stablehlo import around

AND, OR, NOT = "stablehlo.and", "stablehlo.or", "stablehlo.not"
_FOLLOWED = frozenset({AND, OR, NOT, *LAYOUTS})


class Mask(NamedTuple):
    box: tuple[range, ...]
    inside: bool = True  # its value there

    @property
    def negated(self) -> Mask:
        return Mask(self.box, not self.inside)

    @property
    def is_empty(self) -> bool:
        return not all(self.box)


def _compared(x: Term) -> Mask | None:
    a, b = map(progression, x.args)
    if a is None or b is None or not is_natural_order(x.attrs["compare_type"], x.args[0].type):
        return None
    steps, box = list(map(operator.sub, a.steps, b.steps)), list(map(range, x.type.shape))
    if len(axes := [at for at, step in enumerate(steps) if step]) != 1:
        return None
    axis, direction = axes[0], x.attrs["comparison_direction"]
    sign, size = 1 if steps[axis] > 0 else -1, len(box[axis])
    # The difference times the sign rises: it is negative up to `low`, and positive from `high`.
    low, high = (
        bisect_left(box[axis], edge, key=lambda at: sign * (a.start - b.start + steps[axis] * at)) for edge in (0, 1)
    )
    less, greater = (range(low), range(high, size))[::sign]
    box[axis] = {"EQ": range(low, high), "NE": range(low, high), "LT": less, "GE": less}.get(direction, greater)
    return Mask(tuple(box), direction in ("EQ", "LT", "GT"))


def _as_true_box(mask: Mask, shape: tuple[int, ...]) -> tuple[range, ...] | None:
    """What lies outside a box is a box too if that cuts one axis, at one end."""
    if mask.inside:
        return mask.box
    if mask.is_empty:
        return tuple(map(range, shape))
    cut = [at for at, (own, size) in enumerate(zip(mask.box, shape)) if len(own) < size] or [0]
    own, size = mask.box[at := cut[0]], shape[at]
    if len(cut) > 1 or (own.start and own.stop < size):
        return None
    return (*mask.box[:at], range(own.start) if own.start else range(own.stop, size), *mask.box[at + 1 :])


def _both(first: Mask | None, second: Mask | None, shape: tuple[int, ...]) -> Mask | None:
    a, b = (each and _as_true_box(each, shape) for each in (first, second))
    return (a and b and Mask(tuple([range(max(x.start, y.start), min(x.stop, y.stop)) for x, y in zip(a, b)]))) or None


def _mask(x: Term) -> Mask | None:
    if not (is_plain(x) and x.type.is_bool and x.type.shape):
        return None
    shape = x.type.shape
    if x.key == COMPARE:
        return _compared(x)
    if x.key == PAD:
        inside, outside = (each.constant.value if each.constant else None for each in x.args)
        if None in (inside, outside) or inside == outside or any(x.attrs["interior_padding"]):
            return None
        rows = zip(x.attrs["edge_padding_low"], x.args[0].type.shape, shape)
        return Mask(tuple([range(max(low, 0), min(low + size, whole)) for low, size, whole in rows]), bool(inside))
    if x.key in LAYOUTS:
        core, places = beneath_layouts(x)
        if core is x or (inner := mask_of(core)) is None:
            return None
        moved = dict(zip(places, inner.box))
        return Mask(
            tuple([range(0) if inner.is_empty else moved.get(at, range(size)) for at, size in enumerate(shape)]),
            inner.inside,
        )
    if x.key not in _FOLLOWED:
        return None
    first, last = mask_of(x.args[0]), mask_of(x.args[-1])
    if x.key == AND:
        return _both(first, last, shape)
    found = first if x.key == NOT else _both(first and first.negated, last and last.negated, shape)
    return found and found.negated


mask_of: Analysis[Mask | None] = Analysis(_mask, depends=lambda x: x.key in _FOLLOWED)


def chosen_by_box(predicate: Term, x: Term, y: Term) -> Term:
    """`select(predicate, x, y)`, as one of them written over the other."""
    mask = mask_of(predicate)
    require(mask, "the predicate is no box")
    assert mask is not None
    inner, outer = (x, y) if mask.inside else (y, x)
    if mask.is_empty:
        return outer
    part, corner = sliced(inner, list(map(span_of, mask.box))), [each.start for each in mask.box]
    return written_at(outer, part, corner)


def box_as_pad(predicate: Term) -> Term:
    type, mask = predicate.type, mask_of(predicate)
    require(mask, "the predicate is no box")
    assert mask is not None
    if mask.is_empty:
        return filled(type, int(not mask.inside))
    sizes = tuple(map(len, mask.box))
    inside, outside = (
        filled(type.with_shape(sizes), int(mask.inside)),
        filled(type.with_shape(()), int(not mask.inside)),
    )
    return term(PAD, inside, outside, **around([each.start for each in mask.box], sizes, type.shape))
