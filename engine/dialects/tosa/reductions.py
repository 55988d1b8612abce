"""TOSA's reductions along one axis."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from congrue.engine import semantics as sem
from congrue.engine.dialects.tosa import common
from congrue.engine.dialects.tosa.common import AXIS, NAN_MODE, Meaning, define
from congrue.engine.dialects.tosa.entries import BOOLEANS, NUMBERS, along_axis
from congrue.engine.dialects.tosa.products import sum_of_products
from congrue.engine.heads import Head
from congrue.engine.ir.types import BF16, F32, I64
from congrue.engine.ops import Accumulation, Work, elements, traffic


def _lines(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    """The operand with the op's axis last, and an axis of size 1 in its place."""
    axis = common.axis_of(m, head, x)
    return x[..., None].transpose([*range(axis), x.rank, *range(axis + 1, x.rank), axis])


def _reducing(combine: Callable[[sem.Machine, Head, sem.Array], sem.Array]) -> Meaning:
    return lambda m, head, x: combine(m, head, _lines(m, head, x))


def _sum(m: sem.Machine, head: Head, lines: sem.Array) -> sem.Array:
    element = lines.element
    gathered = lines.convert(F32 if element is BF16 else element)
    terms = [(gathered[..., at],) for at in range(lines.shape[-1])]
    return sum_of_products(m, [(gathered.like(0),), *terms], element)


def _product(m: sem.Machine, head: Head, lines: sem.Array) -> sem.Array:
    return reduce(operator.mul, (lines[..., at] for at in range(lines.shape[-1])))


def _extreme(name: str, m: sem.Machine, head: Head, lines: sem.Array) -> sem.Array:
    return common.either_zero(m, sem.total(lines, partial(common.extreme, name, head)))


def _place_of(name: str, m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    """The first place of the extreme, which may be a NaN."""
    lines, axis = _lines(m, head, x), head.attrs["axis"]
    best = sem.total(lines, partial(common.extreme, name, head))[..., None]
    is_best = lines.eq(best) | (sem.is_nan(lines) & sem.is_nan(best))
    places = sem.total(sem.where(is_best, sem.iota(I64, lines.shape, x.rank), x.shape[axis]), sem.minimum)
    return common.narrowed(m, places.reshape(x.shape[:axis] + x.shape[axis + 1 :]), head.type.element)


def _work(head: Head) -> Work:
    return Work(elements(head.operand_types[0]), traffic(head))


def _define(name: str, combine: Callable[..., sem.Array], kinds: Sequence[str] = NUMBERS, **description: Any) -> None:
    description = {"attributes": AXIS, **along_axis(kinds, lambda sizes: 1), **description}
    define(f"reduce_{name}", 1, _reducing(combine), work=_work, **description)


_define("all", lambda m, head, lines: sem.total(lines, operator.and_), BOOLEANS)
_define("any", lambda m, head, lines: sem.total(lines, operator.or_), BOOLEANS)
_define("sum", _sum, accumulation=lambda _: Accumulation.SUM)
_define("product", _product, accumulation=lambda _: Accumulation.PRODUCT)
for _name in ("maximum", "minimum"):
    _define(_name[:3], partial(_extreme, _name), attributes={**AXIS, **NAN_MODE})
    define(f"arg{_name[:3]}", 1, partial(_place_of, _name), attributes={**AXIS, **NAN_MODE})
