"""TOSA's dot products, and its products of matrices."""

import math
import operator
from collections.abc import Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

from congrue.engine import semantics as sem
from congrue.engine.dialects.tosa import common
from congrue.engine.dialects.tosa.common import Meaning, define, magnitude
from congrue.engine.dialects.tosa.entries import NUMBERS, require_static, sample_tensor
from congrue.engine.heads import Head
from congrue.engine.ir.constants import float_dtype, float_info
from congrue.engine.ir.types import I8, I32, Type, tensor
from congrue.engine.ops import ASSUMED_DIMENSION, Accumulation, Attrs, Sample, Work, elements, require, traffic
from congrue.engine.ops.axes import AxisMap

if TYPE_CHECKING:
    from random import Random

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


def _matmul_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    a, b, *zeros = operands
    require_static(a, b, wanted, like=NUMBERS)
    assert wanted is not None
    require(a.rank == b.rank == 3 and (a.shape[0], a.shape[2]) == b.shape[:2], "the shapes disagree")
    require(zeros == [a.with_shape([1])] * 2 and a.element is b.element, "the elements differ in type")
    require(a.is_float == wanted.is_float and a.width <= wanted.width, "the result cannot hold the products")
    return wanted.with_shape([*a.shape[:2], b.shape[2]])


def _sample_matmul(random: Random, wanted: Type | None) -> Sample:
    result = sample_tensor(random, wanted or tensor([random.randint(1, 3) for _ in range(3)], I32), ("f32", "i32"))
    (batch, rows, columns), inner = result.shape, random.randint(1, 3)
    element = result.element if result.is_float else I8
    shapes = ([batch, rows, inner], [batch, inner, columns], [1], [1])
    return Sample({}, [tensor(shape, element) for shape in shapes], result)


def _matmul_work(head: Head) -> Work:
    inner = head.operand_types[0].shape[-1:] or (None,)
    return Work(2 * elements(head.type) * (inner[0] or ASSUMED_DIMENSION), traffic(head))


define_product(
    "matmul",
    4,
    _matmul,
    explicit_type=True,
    infer=_matmul_type,
    sample=_sample_matmul,
    axes=lambda head: AxisMap(((0, 1, 3), (0, 3, 2)), 3, summed=[3]),
    work=_matmul_work,
)
define_product("matmul_t", 4, matmul_transposed)
