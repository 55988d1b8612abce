"""TOSA's dot products, and its products of matrices."""

import math
import operator
from collections.abc import Sequence
from functools import partial, reduce

from congrue.engine import semantics as sem
from congrue.engine.dialects.tosa import common
from congrue.engine.dialects.tosa.common import define, magnitude
from congrue.engine.heads import Head
from congrue.engine.ir.constants import float_dtype, float_info
from congrue.engine.ir.types import F64, Type

Term = Sequence[sem.Array]  # factors that broadcast


def in_order(m: sem.Machine, terms: Sequence[Term]) -> sem.Array:
    """The sum from left to right, in the factors' own type."""
    return reduce(partial(common.add, m), (reduce(operator.mul, factors) for factors in terms))


def rounding_error(terms: Sequence[Term], element: Type, extra_ulps: float = 0) -> sem.Array:
    """How far two orders may put a sum apart, once it is rounded to `element`.

    There is no bound where it may overflow, or a factor is not finite. Small whole numbers leave no room at all.
    """
    own = terms[0][0].element
    info = float_info(float_dtype(own))
    size, is_whole = sem.Array.of(F64, 0), sem.Array.of(F64, extra_ulps).eq(0)
    for factors in terms:
        size += reduce(operator.mul, map(magnitude, factors))
        for each in factors:
            is_whole &= each.eq(sem.primitive("trunc", each))
    count = len(terms)
    bound = common.ulp(size, own) * (max(math.sqrt(count), count / 16) + extra_ulps)
    bound = bound if element is own else bound + common.ulp(size, element)
    bound = sem.where(size.eq(0) | (is_whole & (size < 2.0 ** int(info.nmant))), 0, bound)
    return sem.where(size < float(info.max), bound, math.inf)


def sum_of_products(m: sem.Machine, terms: Sequence[Term], element: Type) -> sem.Array:
    """A dot product as `element`. Integers may not overflow on the way, and floats may be summed in any order."""
    if not element.is_float:
        return in_order(m, terms).convert(element)
    result = in_order(m, terms).convert(element)
    if len(terms) > 1:
        result = m.within(result, partial(rounding_error, terms, element))
    return common.either_zero(m, result)


def centred(m: sem.Machine, x: sem.Array, zero: sem.Array, element: Type) -> sem.Array:
    """The operand without its zero point, in the type that sums are gathered in."""
    zero = common.zero_point(m, zero)
    return x.convert(element) if element.is_float else x.convert(element) - zero.convert(element)


def _matmul(m: sem.Machine, head: Head, a: sem.Array, b: sem.Array, a_zero: sem.Array, b_zero: sem.Array) -> sem.Array:
    element = head.type.element
    common.need_sizes(m, a.rank >= 2 and b.rank >= 2 and a.shape[-1] == b.shape[-2])
    common.need_sizes(m, all(x == y or 1 in (x, y) for x, y in zip(a.shape[-3::-1], b.shape[-3::-1])))
    a, b = centred(m, a, a_zero, element), centred(m, b, b_zero, element)
    terms = [(a[..., at, None], b[..., at, None, :]) for at in range(a.shape[-1])]
    return sum_of_products(m, [(a.like(0),), *terms], element)


def matmul_transposed(m: sem.Machine, head: Head, a: sem.Array, b: sem.Array, *zeros: sem.Array) -> sem.Array:
    common.need_sizes(m, b.rank >= 2)
    return _matmul(m, head, a, b.transpose([*range(b.rank - 2), b.rank - 1, b.rank - 2]), *zeros)


define("matmul", 4, _matmul)
define("matmul_t", 4, matmul_transposed)
