"""Sums and products of many floats, in an order that the specification leaves free.

Back ends gather them as a tree, or in a wider type, so that a long sum stays accurate. These meanings gather all but
short sums in doubles, and round once. What the order does decide is unspecified: overflow on the way, cancellation.
"""

import math
from collections.abc import Sequence

from congrue.engine import semantics as sem
from congrue.engine.dialects.stablehlo.conversions import convert, converted
from congrue.engine.dialects.stablehlo.elementwise import multiply
from congrue.engine.ir.constants import float_dtype, float_info
from congrue.engine.ir.types import F32, F64, Type, parse_type

ACCUMULATORS = {"stablehlo.add": "add", "stablehlo.multiply": "multiply"}  # NumPy's name for each

_LONGEST_IN_ORDER = 32  # XLA gathers this many floats of 32 bits or more from left to right, in their own type
# Up to these numbers of terms and of multiply-adds, each product is rounded as an elementwise one would be.
_LONGEST_STEPPED, _MOST_STEPPED = 1024, 1 << 20
_MOST_DRIFT = 2  # ulps
_MOST_CANCELLATION = 256  # the sum of the terms' sizes over the size of their sum


def _widest(*elements: Type) -> Type:
    return parse_type("complex<f64>") if any(each.kind == "complex" for each in elements) else F64


def _sizes(x: sem.Array) -> sem.Array:
    """The absolute values as doubles, with 0 for those that are not finite."""
    sizes = abs(x.convert(_widest(x.element)))
    return sem.where(sem.is_finite(sizes), sizes, 0)


def _overflows(bound: sem.Array, *elements: Type) -> sem.Array:
    return ~(bound <= max(float(float_info(float_dtype(each)).max) for each in elements))


def _order_shows(result: sem.Array, other: sem.Array, sizes: sem.Array, *elements: Type) -> sem.Array:
    """`other` is the sum as a plain loop gives it, and `sizes` the sum of the terms' sizes."""
    cancels = (sizes > _sizes(result) * _MOST_CANCELLATION) & other.convert(result.element).ne(result)
    return sem.is_finite(abs(result)) & cancels | _overflows(sizes, *elements)


def accumulated(m: sem.Machine, combiner: str, row: sem.Array, reduced: Sequence[int]) -> sem.Array:
    """The sum or product along the last axis, whose first element is the initial value. The row holds numbers.

    XLA rounds a narrow float after each term. It cuts each of the `reduced` sizes into blocks, and gathers those as
    a tree. A window has no such sizes, and is one block.
    """
    gather, element = getattr(sem.np, ACCUMULATORS[combiner]), row.element

    def as_tree(x: sem.Array) -> sem.Array:
        return sem.Array(x.element, gather.reduce(sem.np.ascontiguousarray(x.data), -1, initial=None), computed=True)

    def in_order(x: sem.Array) -> sem.Array:
        return sem.Array(x.element, gather.accumulate(x.data, -1)[..., -1].copy(), computed=True)

    def is_open() -> sem.Array:
        sizes = _sizes(row)
        if gather is sem.np.add:
            return _order_shows(exact, in_order(row.convert(_at_least_f32(element))), as_tree(sizes), element)
        smallest = as_tree(sem.where(sizes > 0, sem.minimum(sizes, 1), 1))
        return _overflows(sem.maximum(as_tree(sem.maximum(sizes, 1)), 1 / smallest), element)

    def drifts() -> sem.Array:
        stepped = row[..., 1:]
        length = math.prod(min(size, _LONGEST_IN_ORDER) for size in reduced) if reduced else row.shape[-1]
        while (count := stepped.shape[-1]) > length:
            filler = sem.Array.full(element, (*stepped.shape[:-1], -count % length), gather.identity)
            blocks = (*stepped.shape[:-1], (count + length - 1) // length, length)
            stepped = in_order(sem.concatenate([stepped, filler], -1).reshape(blocks))
        found = in_order(sem.concatenate([row[..., :1], stepped], -1)).convert(exact.element)
        return abs(found - exact) > abs(exact) * _MOST_DRIFT * float(float_info(float_dtype(element)).eps)

    exact = as_tree(row.convert(_widest(element)))
    m.unspecified(is_open)
    m.unspecified(lambda: element.width < 32 and drifts())
    return in_order(row) if element.width >= 32 and row.shape[-1] <= _LONGEST_IN_ORDER + 1 else exact.convert(element)


def _at_least_f32(element: Type) -> Type:
    return F32 if element.width < 32 else element


def _holds(element: Type, x: sem.Array) -> bool:
    """Whether the type has every value of the array's."""
    return x.element is element or (element in (F32, F64) and x.element.is_float and x.element.width < element.width)


def _in_blocks(a: sem.Array, b: sem.Array) -> sem.Array:
    """A product of doubles has no wider type to be gathered in. It stays accurate as a tree of short sums."""
    if (count := a.shape[-1]) <= _LONGEST_IN_ORDER:
        return sem.matmul(a, b)
    half = count // 2
    return _in_blocks(a[..., :half], b[..., :half, :]) + _in_blocks(a[..., half:], b[..., half:, :])


def product(m: sem.Machine, element: Type, a: sem.Array, b: sem.Array) -> sem.Array:
    """`[batch, m, k]` by `[batch, k, n]`, rounded to the result's type only at the end.

    Each sum starts from +0, so none is -0. The specification does not say how integers and floats mix, and its
    interpreter converts the operands first.
    """
    usual = _product(m, element, a, b)
    if not m.is_source() or element.is_integer == a.element.is_integer == b.element.is_integer:
        return usual
    return m.either(
        "mixed operands", sem.TRUE, usual, lambda: _product(m, element, convert(a, element), convert(b, element))
    )


def _product(m: sem.Machine, element: Type, a: sem.Array, b: sem.Array) -> sem.Array:
    count, inexact = a.shape[-1], [each for each in (element, a.element, b.element) if not each.is_integer]
    if not inexact:
        return sem.matmul(convert(a, element), convert(b, element))
    if count > 1:
        m.note_freedom("reduction order")
    own = max(inexact, key=lambda each: (each.kind == "complex", each.width))
    own = own if _holds(own, a) and _holds(own, b) else _widest(*inexact)
    symbolic = a.symbolic or b.symbolic
    # Hardware keeps the products of narrow floats exact. Z3 is spared that, and a lone product needs none of it.
    inner = own if symbolic or count == 1 else _at_least_f32(own)
    left, right = convert(a, inner), convert(b, inner)
    if m.settings.allow:  # through the ops that permissions apply to
        left, right = (m.compute("stablehlo.multiply", x, x.like(1)) for x in (left, right))
    gathered = inner if symbolic or (count <= _LONGEST_IN_ORDER and own.width >= 32) else _widest(inner)
    exact = sem.Array.full(gathered, (*a.shape[:-1], b.shape[-1]), 0)
    if own is gathered and count > _LONGEST_IN_ORDER and not symbolic:
        exact += _in_blocks(left, right)
    elif count <= 1 or (count <= _LONGEST_STEPPED and count * exact.size <= _MOST_STEPPED and not m.settings.allow):
        for at in range(count):
            exact += multiply(left[..., at, None], right[..., at, None, :]).convert(gathered)
    else:
        exact += sem.matmul(left.convert(gathered), right.convert(gathered))

    def is_open() -> sem.Array:
        backwards = sem.matmul(left[..., ::-1], right[..., ::-1, :])
        shows = _order_shows(exact, backwards, sem.matmul(_sizes(left), _sizes(right)), *inexact)
        # An integer result is cut off after rounding, in whatever type the back end chose.
        return shows | backwards.convert(gathered).ne(exact) if element.is_integer else shows

    m.unspecified(is_open)
    result = converted(m, exact, element)
    # A tiny sum may have rounded to -0, which a back end keeps if it adds nothing afterwards. So may a lone product.
    m.unspecified(lambda: element.is_float and result.eq(0) & (exact.convert(F64) < 0))
    m.unspecified(lambda: count == 1 and inner.is_float and exact.eq(0) & sem.sign_bit(left * right))
    if m.settings.allow:
        return m.compute("stablehlo.add", result.like(0), result)
    return result if element.is_integer or element is gathered else result + 0
