"""Operations built from the primitives, and so written once for numbers and for terms."""

import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from congrue.engine.ir.types import F64, I1, I64, Type, integer, parse_type
from congrue.engine.semantics import CannotRun, numeric
from congrue.engine.semantics.arrays import Array, concatenate, join, primitive, where
from congrue.engine.semantics.broadcasting import broadcast_shape
from congrue.engine.semantics.effort import spend_on

limits = numeric.limits

_LONGEST_EXPONENT = 1 << 12  # bits; each takes two products


def is_nan(x: Array) -> Array:
    return x.ne(x)


def is_finite(x: Array) -> Array:
    return ~(is_nan(x) | is_infinite(x))


def is_infinite(x: Array) -> Array:
    return abs(x).eq(math.inf) if np.isinf(x.like(math.inf).data[0]) else x < x


def sign_bit(x: Array) -> Array:
    return primitive("sign_bit", x)


def copy_sign(magnitude: Array, sign: Array) -> Array:
    return where(sign_bit(sign), -abs(magnitude), abs(magnitude))


def identical(a: Array, b: Array) -> Array:
    """Whether the elements are the same value: -0 is not +0, and any NaN is any other."""
    if a.element.kind == "complex":
        return identical(real(a), real(b)) & identical(imaginary(a), imaginary(b))
    if a.element.is_integer or a.symbolic or b.symbolic:
        return a.eq(b) if a.element.is_integer else primitive("same", a, b)
    return (a.eq(b) & sign_bit(a).eq(sign_bit(b))) | (is_nan(a) & is_nan(b))


def maximum(a: Array, b: Any) -> Array:
    """On floats, NaN wins and -0 is less than +0."""
    b = a.like(b)
    return where(a >= b if a.element.is_integer else (a > b) | is_nan(a) | (a.eq(b) & sign_bit(b)), a, b)


def minimum(a: Array, b: Any) -> Array:
    b = a.like(b)
    return where(a <= b if a.element.is_integer else (a < b) | is_nan(a) | (a.eq(b) & sign_bit(a)), a, b)


def clamp(x: Array, low: Any, high: Any) -> Array:
    return minimum(maximum(x, low), high)


def fits_integer(x: Array, element: Type) -> Array:
    """Whether the float, without its fraction, is a value of this integer type."""
    low, high = limits(element)
    whole = primitive("trunc", x).convert(F64)
    largest = int(sys.float_info.max)
    return (whole >= float(max(low, -largest))) & (whole < (float(high + 1) if high < largest else math.inf))


def widened(x: Array, extra: int) -> Array:
    """The same integer with more bits."""
    unsigned = x.element is I1 or x.element.is_unsigned
    return x.convert(integer(x.element.width + extra, "u" if unsigned else "s"))


def count_ones(x: Array) -> Array:
    bits = x.unsigned()
    return sum(((bits >> place) & 1 for place in range(1, x.element.width)), bits & 1).bitcast(x.element)


def count_leading_zeros(x: Array) -> Array:
    bits = x.unsigned()
    for step in range((x.element.width - 1).bit_length()):
        bits |= bits >> (1 << step)
    return count_ones(~bits).bitcast(x.element)


def count_trailing_zeros(x: Array) -> Array:
    return count_ones(~x & (x - 1))


def integer_power(base: Array, exponent: Array) -> Array:
    """By repeated squaring, with the exponent's bits read as unsigned."""
    result, bits = base.like(1), exponent.unsigned()
    for step in range(exponent.element.width):
        if step == _LONGEST_EXPONENT:
            raise CannotRun("the exponent has too many bits")
        result = where((bits & 1).eq(1), result * base, result)
        base, bits = base * base, bits >> 1
        if bits.never():
            break
    return result.poison_where(base.is_poison())


def regroup_bits(x: Array, width: int) -> Array:
    """The bits along the last axis as unsigned integers of another width. The first holds the least significant."""
    own = x.element.width
    if own == width:
        return x.unsigned()
    unit, wanted = math.gcd(own, width), integer(width, "u")
    bits = x.unsigned()[..., None]
    pieces = (bits >> iota(bits.element, (own // unit,), 0) * unit).convert(integer(unit, "u")).convert(wanted)
    pieces = pieces.reshape((*x.shape[:-1], x.shape[-1] * own // width, width // unit))
    return total(pieces << iota(wanted, (width // unit,), 0) * unit, operator.or_)


def real(z: Array) -> Array:
    return Array(z.element.members[0], z.data.real, z.poison, computed=True)


def imaginary(z: Array) -> Array:
    return Array(z.element.members[0], z.data.imag, z.poison, computed=True)


def float_parts(x: Array) -> tuple[Array, ...]:
    """Two for complex numbers, and none for integers."""
    return (real(x), imaginary(x)) if x.element.kind == "complex" else (x,) if x.element.is_float else ()


def conjugate(z: Array) -> Array:
    return make_complex(real(z), -imaginary(z))


def make_complex(re: Array, im: Array) -> Array:
    if re.symbolic or im.symbolic:
        raise CannotRun("the solver has no complex numbers")
    element = parse_type(f"complex<{re.element}>")
    data = np.empty(broadcast_shape(re.data, im.data), numeric.dtype(element))
    data.real, data.imag = re.data, im.data
    return Array(element, data).poison_where(re.is_poison() | im.is_poison())


def complex_product(a: Array, b: Array) -> Array:
    """By the textbook's formula, with each step rounded."""
    (p, q), (r, s) = (real(a), imaginary(a)), (real(b), imaginary(b))
    return make_complex(p * r - q * s, p * s + q * r)


def iota(element: Type, shape: Sequence[int], axis: int) -> Array:
    along = [size if each == axis else 1 for each, size in enumerate(shape)]
    return Array(I64, np.arange(shape[axis]).reshape(1, *along)).convert(element).broadcast_to(shape)


def fold_last(combine: Callable[[list[Array], list[Array]], Sequence[Array]], parts: Sequence[Array]) -> list[Array]:
    """Combine along the last axis, which is not empty: as a tree, neighbours first, in order."""
    parts = list(parts)
    while (count := parts[0].shape[-1]) > 1:
        paired = combine([each[..., 0 : count - 1 : 2] for each in parts], [each[..., 1::2] for each in parts])
        parts = [concatenate([new, old[..., -1:]], -1) if count % 2 else new for new, old in zip(paired, parts)]
    return [each[..., 0] for each in parts]


def total(x: Array, combine: Callable[[Array, Array], Array] = operator.add, empty: Any = 0) -> Array:
    """The sum, or another combination, along the last axis."""
    if not x.shape[-1]:
        return Array.full(x.element, x.shape[:-1], empty)
    return fold_last(lambda a, b: [combine(a[0], b[0])], [x])[0]


def any_of(x: Array) -> Array:
    """Whether any element is true: one boolean per lane."""
    if x.symbolic or x.poison is not None:
        return total(x.flatten(), operator.or_)
    return Array(I1, np.asarray(x.data.any(axis=tuple(range(1, x.data.ndim))))) if x.rank else x


def all_of(x: Array) -> Array:
    return ~any_of(~x)


def matmul(a: Array, b: Array) -> Array:
    """`[…, m, k]` by `[…, k, n]`, of equal rank. Floats are summed in any order."""
    element = a.element
    if a.symbolic or b.symbolic or a.poison is not None or b.poison is not None or element is I1:
        columns = b.move(lambda data: data.swapaxes(-1, -2))
        return total(a[..., :, None, :] * columns[..., None, :, :], operator.or_ if element is I1 else operator.add)
    if a.data.dtype == object:
        spend_on(np.broadcast_to(a.data, (b.shape[-1], *a.data.shape)), element.width)
    if element.is_integer:
        return Array(element, numeric.wrap(element, a.data @ b.data))
    return Array(element, numeric.round_to(element, a.data @ b.data), computed=True)


def position(shape: Sequence[int], indices: Sequence[Array]) -> tuple[Array, Array]:
    """The row-major position that one index per axis names, and whether any of them is out of bounds."""
    flat = Array.of(I64, 0)
    for size, index in zip(shape, indices):
        flat = flat * size + index.convert(I64)
    return flat, is_outside(shape, indices)


def is_outside(shape: Sequence[int], indices: Sequence[Array]) -> Array:
    outside = Array.of(I1, 0)
    for size, each in zip(shape, indices):
        index = each.convert(I64)
        outside = outside | (index < 0) | (index >= size)
    return outside


def _at_places(rows: numeric.Data, places: numeric.Data) -> numeric.Data:
    if len(places) == 1 and rows.flags.c_contiguous:  # `take` is the faster, but would first copy any other
        return rows.take(places[0], 1)
    return rows[np.arange(len(rows)).reshape(-1, *(1,) * (places.ndim - 1)), places]


def take(x: Array, positions: Array) -> Array:
    """The elements at row-major positions, which may differ by lane. One out of bounds gives some element."""
    flat, positions = x.flatten(), positions.convert(I64)
    if not x.size:
        return Array.full(x.element, positions.shape, 0)
    if positions.symbolic:
        result = flat[0].broadcast_to(positions.shape)
        for place in range(1, x.size):
            result = where(positions.eq(place), flat[place], result)
    else:
        places = np.minimum(np.maximum(positions.data, 0), x.size - 1)
        result = flat.move(lambda data: _at_places(data, places))
    return result if positions.poison is None else result.poison_where(positions.poison)


def put(x: Array, positions: Array, values: Array) -> Array:
    """A copy with values at row-major positions. Those out of bounds are dropped, and the last of equals wins."""
    values = values.broadcast_to(positions.shape).flatten()
    flat, positions = x.flatten(), positions.frozen().convert(I64).flatten()
    if positions.symbolic:
        every = iota(I64, flat.shape, 0)
        for each in range(positions.size):
            flat = where(every.eq(positions[each]), values[each], flat)
        return flat.reshape(x.shape)
    places = positions.data
    is_dropped = (places < 0) | (places >= x.size)

    def scatter(old: numeric.Data, new: numeric.Data) -> numeric.Data:
        if len(places) == 1 and not np.count_nonzero(is_dropped):
            made = old.copy()
            made[:, places[0]] = new
            return made
        made = np.empty((max(len(old), len(places)), x.size + 1), old.dtype)
        made[:, :-1] = old
        made[np.arange(len(made))[:, None], np.where(is_dropped, x.size, places)] = new
        return made[:, :-1]

    return join(scatter, flat, values).reshape(x.shape)


def updated(x: Array, index: Any, values: Array) -> Array:
    """A copy after `x[index] = values`, for an index that is the same in every lane."""
    return put(x, iota(I64, (x.size,), 0).reshape(x.shape)[index], values)
