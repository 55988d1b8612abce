"""Ops that only move elements, taken out of the elementwise op above them; and slices taken out of layouts."""

import math

from congrue.engine.dialects.stablehlo.indexing import overwriting
from congrue.engine.einsum.factors import DYNAMIC_SLICE, GATHER, SLICE, is_plain, reshaped
from congrue.engine.einsum.picks import CONCATENATE
from congrue.engine.einsum.spreads import PAD, SCATTER, UPDATE
from congrue.engine.einsum.stablehlo import filled, overwrites, splat
from congrue.engine.enodes import is_same
from congrue.engine.ops import require
from congrue.engine.parts.reads import REVERSE, new_ops, sliced
from congrue.engine.terms import Term, term
from congrue.engine.views.reshapes import slice_before
from congrue.engine.views.spans import Span, everything
from congrue.engine.views.stablehlo import bounds_of, spans_in

_MOVED = {SLICE: (0,), DYNAMIC_SLICE: (0,), GATHER: (0,), REVERSE: (0,), PAD: (0, 1), UPDATE: (0, 1)}


def _moved(x: Term) -> tuple[int, ...]:
    """The operands whose elements make up the result."""
    if x.key == SCATTER and len(x.args) == 3 and overwrites(x.attrs["body"]):
        return (0, 2)
    return tuple(range(len(x.args))) if x.key == CONCATENATE else _MOVED.get(x.key, ())


def _moves_alike(x: Term, y: Term) -> bool:
    if x.key != y.key or x.attrs != y.attrs or len(x.args) != len(y.args):
        return False
    pairs = enumerate(zip(x.args, y.args))
    return all(a.type.shape == b.type.shape if at in _moved(x) else is_same(a, b) for at, (a, b) in pairs)


def computed_before_moving(whole: Term) -> Term | None:
    """f(m(x), m(y), c) as m(f(x, y, c)), for an op m that moves elements and a splat c."""
    moving = [each for each in whole.args if not (each.constant and each.constant.bits is not None)]
    if (
        not moving
        or not (places := _moved(first := moving[0]))
        or not all(_moves_alike(first, each) for each in moving)
    ):
        return None
    require(all(map(is_plain, (whole, *first.args))) and first.type.shape == whole.type.shape, "a size is dynamic")
    args = list(first.args)
    for at in places:
        types = [each.type.with_shape(args[at].type.shape) for each in (*whole.args, whole)]
        own = [x.args[at] if x in moving else filled(type, splat(x, type)) for x, type in zip(whole.args, types)]
        args[at] = term(whole.key, *own, type=types[-1], **whole.attrs)
    body = {"body": overwriting(whole.type)} if first.key == SCATTER else {}
    return term(first.key, *args, **{**first.attrs, **body})


def is_no_longer(made: Term, whole: Term) -> bool:
    return new_ops(made) <= len({each for each in whole.args if not each.constant})


def reshaped_before_slicing(part: Term, shape: tuple[int, ...]) -> Term | None:
    """reshape(x[spans]) as a slice of a reshape of x, which is this shape with one longer axis."""
    x, spans = part.args[0], spans_in(part.attrs)
    require(is_plain(x) and is_plain(part), "a size is dynamic or zero")
    source = x.type.shape
    cut = [axis for axis, (own, size) in enumerate(zip(spans, source)) if own.size < size]
    first = sum(own.start * math.prod(source[axis + 1 :]) for axis, own in enumerate(spans))
    for axis, size in enumerate(shape) if len(cut) == 1 else ():
        length, rest = divmod(size * source[cut[0]], spans[cut[0]].size)
        start = first // math.prod(shape[axis + 1 :])
        longer = (*shape[:axis], length, *shape[axis + 1 :])
        wanted = (*everything(shape[:axis]), Span(start, size), *everything(shape[axis + 1 :]))
        found = None if rest or start + size > length else slice_before(wanted, source, longer)
        if found and bounds_of(found) == bounds_of(spans):
            return sliced(reshaped(x, longer), wanted)
    return None
