"""TOSA's dot products, and its products of matrices."""

import math
import operator
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from congrue.engine import semantics as sem
from congrue.engine.dialects.tosa import common
from congrue.engine.dialects.tosa.common import Meaning, define, magnitude
from congrue.engine.heads import Head
from congrue.engine.ir.constants import float_dtype, float_info
from congrue.engine.ir.types import Type
from congrue.engine.ops import Accumulation

Term = Sequence[sem.Array]  # factors that broadcast


def in_order(m: sem.Machine, terms: Sequence[Term]) -> sem.Array:
    """The sum from left to right, in the factors' own type."""
    return reduce(partial(common.add, m), (reduce(operator.mul, factors) for factors in terms))


def rounding_error(summands: Sequence[sem.Array], extra_ulps: float) -> sem.Array:
    """How far the order may move a sum that is one step of an op. Where it may overflow, there is no bound."""
    element, size = summands[0].element, reduce(operator.add, map(magnitude, summands))
    bound = sem.where(size.eq(0), 0, common.ulp(size, element) * (math.sqrt(len(summands)) + extra_ulps))
    return sem.where(size < float(float_info(float_dtype(element)).max), bound, math.inf)


def sum_of_products(m: sem.Machine, terms: Sequence[Term], element: Type) -> sem.Array:
    """A dot product as `element`. Integers may not overflow on the way."""
    return common.either_zero(m, in_order(m, terms).convert(element))


def define_product(name: str, arity: int, meaning: Meaning, **description: Any) -> None:
    define(name, arity, meaning, accumulation=lambda _: Accumulation.SUM_OF_PRODUCTS, **description)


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


define_product("matmul", 4, _matmul)
define_product("matmul_t", 4, matmul_transposed)
