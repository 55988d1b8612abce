"""TOSA's convolutions and pools. An image has its batch first, and its channels last."""

import itertools
import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from congrue.engine import semantics as sem
from congrue.engine.dialects.tosa import common, products
from congrue.engine.dialects.tosa.common import LOCAL_BOUND, NAN_MODE, Meaning, define
from congrue.engine.dialects.tosa.conversions import scaled
from congrue.engine.dialects.tosa.layout import padded
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.types import F64, I32, I64

Sizes = Sequence[int]


def _windows(
    m: sem.Machine, x: sem.Array, filler: Any, kernel: Sizes, stride: Sizes, pad: Sizes, dilation: Sizes = (1, 1)
) -> dict[tuple[int, ...], sem.Array]:
    """For each place in the kernel, the elements that it meets in all the windows."""
    common.need_ranks(m, len(kernel) + 2, x)
    m.undefined(min(*kernel, *stride, *dilation) < 1 or min(pad) < 0, "a window's attributes are out of range")
    x = padded(x, [0, 0, *pad, 0, 0], x.like(filler))
    spans = [size - (length - 1) * gap for size, length, gap in zip(x.shape[1:], kernel, dilation)]
    is_fit = all(span > 0 and (span - 1) % step == 0 for span, step in zip(spans, stride))
    m.undefined(not is_fit, "the windows do not fit the image")
    return {
        place: x[
            :, *(slice(at * gap, at * gap + span, step) for at, gap, span, step in zip(place, dilation, spans, stride))
        ]
        for place in itertools.product(*map(range, kernel))
    }


def _centred(m: sem.Machine, head: Head, *operands: sem.Array) -> tuple[sem.Array, sem.Array, sem.Array]:
    """The image, the weights and the bias of a convolution, in the type that it sums in."""
    (x, weights, bias, *zeros), element = operands, head.attrs["acc_type"]
    common.need_ranks(m, len(head.attrs["stride"]) + 2, x, weights)
    x, weights = (products.centred(m, each, zero, element) for each, zero in zip((x, weights), zeros))
    return x, weights, bias.convert(element)


def _biased(m: sem.Machine, head: Head, terms: list[products.Term], bias: sem.Array, first: bool) -> sem.Array:
    """The specification adds the bias last, which decides where integers overflow. For floats it may come `first`."""
    common.need_sizes(m, bias.shape in ((1,), terms[0][1].shape[-1:]))
    terms = [(bias,), *terms] if first and bias.element.is_float else [(bias.like(0),), *terms, (bias,)]
    return products.sum_of_products(m, terms, head.type.element)


def _dense_terms(m: sem.Machine, x: sem.Array, weights: sem.Array, *geometry: Sizes) -> list[products.Term]:
    common.need_sizes(m, x.shape[-1] == weights.shape[-1])
    return [
        (window[..., channel, None], weights[:, *place, channel])
        for place, window in _windows(m, x, 0, weights.shape[1:-1], *geometry).items()
        for channel in range(x.shape[-1])
    ]


def _geometry(head: Head) -> list[Sizes]:
    return [head.attrs[name] for name in ("stride", "pad", "dilation")]


def _convolution(m: sem.Machine, head: Head, x: sem.Array, weights: sem.Array, bias: sem.Array) -> sem.Array:
    return _biased(m, head, _dense_terms(m, x, weights, *_geometry(head)), bias, first=True)


def _depthwise(m: sem.Machine, head: Head, x: sem.Array, weights: sem.Array, bias: sem.Array) -> sem.Array:
    *kernel, channels, copies = weights.shape
    common.need_sizes(m, x.shape[-1] == channels)
    x = x[..., None].broadcast_to((*x.shape, copies)).reshape((*x.shape[:-1], channels * copies))
    windows = _windows(m, x, 0, kernel, *_geometry(head))
    terms: list[products.Term] = [(window, weights[place].flatten()) for place, window in windows.items()]
    return _biased(m, head, terms, bias, first=False)


def _transposed(m: sem.Machine, head: Head, x: sem.Array, weights: sem.Array, bias: sem.Array) -> sem.Array:
    """A plain convolution with the kernel reversed, over the image with zeros between its elements."""
    (batch, height, width, channels), (down, across) = x.shape, head.attrs["stride"]
    pad = [extra + weights.shape[1 + side // 2] - 1 for side, extra in enumerate(head.attrs["out_pad"])]
    m.undefined(min(down, across) < 1, "a window's attributes are out of range")
    x = padded(x[:, :, None, :, None], [0, 0, 0, 0, 0, down - 1, 0, 0, 0, across - 1, 0, 0], x.like(0))
    x = x.reshape((batch, height * down, width * across, channels))
    x = x[:, : (height - 1) * down + 1, : (width - 1) * across + 1]
    terms = _dense_terms(m, x, weights[:, ::-1, ::-1], (1, 1), pad)
    return _biased(m, head, terms, bias, first=down == across == 1)


def _define_convolution(name: str, convolve: Meaning, *geometry: str) -> None:
    def meaning(m: sem.Machine, head: Head, x: sem.Array, weights: sem.Array, *others: sem.Array) -> sem.Array:
        def error() -> sem.Array:
            """A back end may multiply by zeros that it pads with, which matters unless all is finite."""
            is_finite = sem.all_of(sem.is_finite(x)) & sem.all_of(sem.is_finite(weights))
            return sem.where(is_finite, sem.Array.of(F64, 0), math.inf)

        result: sem.Array = convolve(m, head, *_centred(m, head, x, weights, *others))
        return m.within(result, error) if result.element.is_float else result

    own = dict.fromkeys(geometry, attributes.array()) | {"acc_type": attributes.TYPE, **LOCAL_BOUND}
    products.define_product(name, 5, meaning, attributes=own)


for _name, _meaning in {"conv2d": _convolution, "conv3d": _convolution, "depthwise_conv2d": _depthwise}.items():
    _define_convolution(_name, _meaning, "stride", "pad", "dilation")
_define_convolution("transpose_conv2d", _transposed, "stride", "out_pad")


def _pooled(m: sem.Machine, x: sem.Array, filler: Any, kernel: Sizes, stride: Sizes, pad: Sizes) -> list[sem.Array]:
    m.undefined(any(extra >= kernel[side // 2] for side, extra in enumerate(pad)), "a window of nothing but padding")
    return list(_windows(m, x, filler, kernel, stride, pad).values())


def _max_pool(m: sem.Machine, head: Head, geometry: Sequence[Sizes], x: sem.Array) -> sem.Array:
    ignored = math.nan if head.attrs["nan_mode"] == "IGNORE" else -math.inf
    windows = _pooled(m, x, ignored if x.element.is_float else sem.limits(x.element)[0], *geometry)
    return common.either_zero(m, reduce(partial(common.extreme, "maximum", head), windows))


def _average_pool(m: sem.Machine, head: Head, geometry: Sequence[Sizes], x: sem.Array, *zeros: sem.Array) -> sem.Array:
    element, gathered = x.element, head.attrs["acc_type"]
    x, after = products.centred(m, x, zeros[0], gathered), common.zero_point(m, zeros[1])
    windows = _pooled(m, x, 0, *geometry)
    total = products.in_order(m, [(each,) for each in (x.like(0), *windows)])
    # The padding does not count.
    count = products.in_order(m, [(each,) for each in _pooled(m, sem.Array.full(I64, x.shape, 1), 0, *geometry)])
    if element.is_float:
        result = (total / count.convert(gathered)).convert(element)

        def error() -> sem.Array:
            summing = products.rounding_error(windows, 0) / count.convert(F64)
            return summing + common.ulp(common.magnitude(result), element) * 2

        return common.either_zero(m, m.within(result, error))
    bits = 64 - sem.count_leading_zeros(count - 1)
    reciprocal = (count.like((1 << 30) + 1) << bits) / count
    average = scaled(m, (total, reciprocal, bits + 30), "SINGLE_ROUND", True, m.undefined)
    return common.saturated(common.add(m, average, after.convert(I32)), element)


def _define_pool(name: str, arity: int, pool: Meaning, own: dict[str, attributes.Attribute]) -> None:
    """The `adaptive` twin takes as shapes what the other has as attributes."""
    names = ("kernel", "stride", "pad")

    def fixed(m: sem.Machine, head: Head, *operands: sem.Array) -> Any:
        return pool(m, head, [head.attrs[each] for each in names], *operands)

    def adaptive(m: sem.Machine, head: Head, *operands: sem.Array) -> Any:
        return pool(m, head, [m.concrete(each) for each in operands[arity:]], *operands[:arity])

    define(name, arity, fixed, attributes=dict.fromkeys(names, attributes.array()) | own)
    define(f"{name}_adaptive", arity + len(names), adaptive, attributes=own)


_define_pool("max_pool2d", 1, _max_pool, NAN_MODE)
_define_pool("avg_pool2d", 3, _average_pool, {"acc_type": attributes.TYPE})
