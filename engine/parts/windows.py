"""Slices and pads on either side of a window or a convolution, which can do their work itself."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from congrue.engine.dialects.stablehlo.common import dilated, unless_all
from congrue.engine.dialects.stablehlo.convolution import window_steps
from congrue.engine.dialects.stablehlo.pooling import windows
from congrue.engine.einsum.factors import REDUCE, is_plain, reshaped
from congrue.engine.monoids import MONOIDS
from congrue.engine.ops import require
from congrue.engine.parts.reads import sliced
from congrue.engine.terms import Term, term
from congrue.engine.views.spans import Span
from congrue.engine.views.stablehlo import spans_in

CONVOLUTION = "stablehlo.convolution"


class _Sweep(NamedTuple):
    """How a window passes along one axis."""

    source: int  # that axis, of the operand
    target: int  # and of the result
    window: int
    stride: int
    padding: tuple[int, int]
    base: int
    spread: int


def _sweeps(x: Term) -> list[_Sweep]:
    require(all(map(is_plain, (x, *x.args))), "a size is dynamic or zero")
    if x.key != CONVOLUTION:
        return [_Sweep(at, at, *each) for at, each in enumerate(windows(x.attrs, len(x.type.shape)))]
    layouts, kernel = x.attrs["dimension_numbers"], x.args[1].type.shape
    rows = zip(layouts.input[2:], layouts.output[2:], layouts.kernel[2:], window_steps(x.attrs, len(kernel) - 2))
    return [_Sweep(source, target, kernel[at], *steps) for source, target, at, steps in rows]


def _swept(x: Term, operand: Term, sweeps: Sequence[_Sweep]) -> Term:
    attrs: dict[str, Any] = {
        "window_strides": unless_all([each.stride for each in sweeps]),
        "padding": unless_all([each.padding for each in sweeps], (0, 0)),
    }
    for each in sweeps:  # XLA takes no more than all of the operand from one side
        require(min(each.padding) > -dilated(operand.type.shape[each.source], each.base), "it crops everything")
    return term(x.key, operand, *x.args[1:], **{**x.attrs, **attrs})


def _for_part(part: Term) -> list[_Sweep]:
    x, spans, found = part.args[0], spans_in(part.attrs), []
    for each in _sweeps(x):
        span, size = spans[each.target], dilated(x.args[0].type.shape[each.source], each.base)
        low, stride = each.padding[0] - span.start * each.stride, each.stride * span.step if span.size > 1 else 1
        high = (span.size - 1) * stride + dilated(each.window, each.spread) - size - low
        found.append(each._replace(stride=stride, padding=(low, high)))
    return found


def only_these_windows(part: Term) -> Term:
    """A slice of a window or of a convolution, as that op with other padding and strides."""
    require(is_plain(part), "a size is dynamic or zero")
    x = part.args[0]
    return _swept(x, x.args[0], _for_part(part))


def window_of_source(x: Term) -> Term:
    """A window or a convolution on a dense slice, as one that crops. It must not pad where the slice cuts."""
    part, found = x.args[0], []
    spans, source = spans_in(part.attrs), part.args[0]
    require(is_plain(source) and all(each.step == 1 for each in spans), "the slice has strides")
    for each in _sweeps(x):
        span = spans[each.source]
        cuts = span.start, source.type.shape[each.source] - span.start - span.size
        require(all(own <= 0 or not cut for own, cut in zip(each.padding, cuts)), "it pads where the slice cuts")
        found.append(
            each._replace(padding=(each.padding[0] - cuts[0] * each.base, each.padding[1] - cuts[1] * each.base))
        )
    return _swept(x, source, found)


def one_window(part: Term) -> Term:
    """A slice that leaves one window along each axis that has any, as a reduction."""
    require(is_plain(part), "a size is dynamic or zero")
    x, spans, reduced = part.args[0], [], []
    operand, initial = x.args
    for each, count in zip(_for_part(part), part.type.shape):
        size, start = operand.type.shape[each.source], -each.padding[0]
        spans.append(Span(start, each.window, each.spread) if each.window > 1 else Span(start, count, each.stride))
        require(each.base == 1 and 1 in (count, each.window), "there are several windows")
        require(start >= 0 and spans[-1].positions[-1] < size, "a window meets the padding")
        reduced += [each.source] * (each.window > 1)
    require(reduced and x.attrs["body"] in MONOIDS, "the order of the elements may show")
    return reshaped(
        term(REDUCE, sliced(operand, spans), initial, dimensions=reduced, body=x.attrs["body"]), part.type.shape
    )


def tiles(x: Term, axes: Sequence[int]) -> bool:
    """Whether each element is in exactly one window along these axes, and is a window by itself along the others."""
    for each, size, count in zip(_sweeps(x), x.args[0].type.shape, x.type.shape):
        are_blocks = each.spread == 1 and (each.stride == each.window or count == 1)
        are_strands = each.stride == 1 and each.spread == count
        fits = (are_blocks or are_strands) and each.window * count == size and (each.source in axes or each.window == 1)
        if not fits or each.base > 1 or any(each.padding):
            return False
    return True
