"""CHLO: special functions, `top_k`, and the ops that broadcast their operands."""

from collections.abc import Sequence

from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.dialects.stablehlo.common import (
    DIMENSIONS,
    FLOATS,
    INEXACT,
    INTEGERS,
    NUMBERS,
    REAL,
    define,
    enumeration,
    meaning,
    shape_of,
)
from congrue.engine.dialects.stablehlo.elementwise import DIRECTIONS, ORDERS, elementwise, to_booleans
from congrue.engine.ir import attributes, types
from congrue.engine.ir.types import Type
from congrue.engine.ops import Attrs, Effect, Work, elements, per_element, require, traffic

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


BROADCASTING = (
    "add", "and", "atan2", "compare", "complex", "divide", "maximum", "minimum", "multiply", "next_after", "or",
    "polygamma", "power", "remainder", "select", "shift_left", "shift_right_arithmetic", "shift_right_logical",
    "subtract", "xor", "zeta",
)  # fmt: skip
_COMPARISON = {
    "comparison_direction": enumeration("comparison_direction", *DIRECTIONS, dialect="chlo"),
    "compare_type": enumeration("comparison_type", *ORDERS, dialect="chlo").optional("NOTYPE"),
}


def _front_end(name: str, arity: int, **described: attributes.Attribute) -> None:
    """An op that a front end lowers before it optimises: it runs and folds, and no rule builds one."""
    define_fixed(
        f"chlo.{name}",
        arity,
        Effect.TRAPS,
        attributes=described,
        meaning=meaning,
        constant_op="stablehlo.constant",
        work=per_element(1),
    )


for _name in BROADCASTING:
    _front_end(
        f"broadcast_{_name}",
        3 if _name == "select" else 2,
        broadcast_dimensions=DIMENSIONS.optional(None),
        **(_COMPARISON if _name == "compare" else {}),
    )
_front_end("constant", 0, value=attributes.CONSTANT)
_front_end("constant_like", 1, value=attributes.CONSTANT)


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
