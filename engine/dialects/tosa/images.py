"""TOSA's `resize`."""

from typing import NamedTuple

from congrue.engine import semantics as sem
from congrue.engine.dialects.tosa import common
from congrue.engine.dialects.tosa.common import define, magnitude
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.types import I64

_LARGEST_IMAGE, _FINEST_STEP, _MOST_SHRINKING = 16383, 2048, 16
_ULPS, _SHARE = 20, 0.006  # of the largest element; a blend may be off by either


class _Samples(NamedTuple):
    """Along one axis, the neighbours of each new element. It lies `past / unit` of the way from one to the other."""

    before: list[int]
    after: list[int]
    past: list[int]
    unit: int

    def nearest(self) -> list[int]:
        return [high if 2 * past >= self.unit else low for low, high, past in zip(self.before, self.after, self.past)]


def _samples(m: sem.Machine, size: int, unit: int, step: int, offset: int, border: int) -> _Samples:
    reach, span = _MOST_SHRINKING * unit, (size - 1) * unit - offset + border
    is_valid = 0 < unit <= _FINEST_STEP and 0 < step < reach and -unit <= offset < reach and -reach <= border < unit
    m.undefined(not is_valid, "a resize's scale, offset or border is out of range")
    is_fit = span >= 0 and span % step == 0 and max(size, span // step + 1) <= _LARGEST_IMAGE
    m.undefined(not is_fit, "the scale does not fit the image")
    places = range(offset, offset + span + 1, step)
    return _Samples(
        [max(each // unit, 0) for each in places],
        [min(each // unit + 1, size - 1) for each in places],
        [each % unit for each in places],
        unit,
    )


def _blend(a: sem.Array, b: sem.Array, samples: _Samples, shape: tuple[int, ...]) -> sem.Array:
    """Integers are left multiplied by the unit."""
    past = sem.Array.of(I64, samples.past).reshape(shape).convert(a.element)
    weight, whole = (past / samples.unit, 1) if a.element.is_float else (past, samples.unit)
    return a * (whole - weight) + b * weight


def _resize(m: sem.Machine, head: Head, x: sem.Array, *shapes: sem.Array) -> sem.Array:
    common.need_ranks(m, 4, x)
    scale, offset, border = map(m.concrete, shapes)
    rows, columns = (_samples(m, *each) for each in zip(x.shape[1:], scale[::2], scale[1::2], offset, border))
    x = x.convert(head.type.element)
    if head.attrs["mode"] == "NEAREST_NEIGHBOR":
        return x[:, rows.nearest()][:, :, columns.nearest()]
    corners = [x[:, ys][:, :, xs] for ys in (rows.before, rows.after) for xs in (columns.before, columns.after)]
    top, bottom = (_blend(corners[n], corners[n + 1], columns, (-1, 1)) for n in (0, 2))
    result = _blend(top, bottom, rows, (-1, 1, 1))
    if not x.element.is_float:
        return result

    def error() -> sem.Array:
        largest = sem.total(magnitude(x).flatten(), sem.maximum)
        return sem.maximum(common.ulp(largest, x.element) * _ULPS, largest * _SHARE)

    return common.either_zero(m, m.within(result, error))


_MODE = attributes.named("#tosa.resize_mode<{}>", "NEAREST_NEIGHBOR", "BILINEAR")
define("resize", 4, _resize, attributes={"mode": _MODE})
