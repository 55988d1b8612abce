"""The CHLO ops that JAX emits: special functions, and `top_k`."""

from collections.abc import Sequence

from congrue.engine.dialects.stablehlo.common import FLOATS, INEXACT, INTEGERS, NUMBERS, REAL, define, shape_of
from congrue.engine.dialects.stablehlo.elementwise import elementwise, to_booleans
from congrue.engine.ir import attributes, types
from congrue.engine.ir.types import Type
from congrue.engine.ops import Attrs, Work, elements, require, traffic

for _name in ("acos", "acosh", "asin", "asinh", "atan", "atanh", "conj", "cosh", "sinh", "tan"):
    elementwise(f"chlo.{_name}", 1, INEXACT)
for _name in ("bessel_i1e", "digamma", "erf", "erf_inv", "erfc", "lgamma"):
    elementwise(f"chlo.{_name}", 1, FLOATS)
for _name in ("next_after", "polygamma", "zeta"):
    elementwise(f"chlo.{_name}", 2, FLOATS)
for _name in ("is_inf", "is_neg_inf", "is_pos_inf"):
    elementwise(f"chlo.{_name}", 1, FLOATS, to_booleans, gives=INTEGERS)
elementwise("chlo.square", 1, INEXACT)
elementwise("chlo.mulhi", 2, INTEGERS, commutative=True)


def _top_k(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    shape = shape_of(operands[0], static=True)
    require(shape and 0 <= attrs["k"] <= shape[-1], "the last dimension has fewer than k elements")
    values = operands[0].with_shape((*shape[:-1], attrs["k"]))
    return types.results([values, values.with_element(types.I32)])


define(
    "chlo.top_k",
    1,
    attributes={"k": attributes.integer()},
    takes=REAL,
    gives=NUMBERS,
    infer=_top_k,
    work=lambda head: Work(elements(head.operand_types[0]), traffic(head)),
)
