"""What is known about floats: that they are never negative, or that they are NaN wherever another is."""

import math

from congrue.engine.language.helpers import helper
from congrue.engine.terms import Analysis, Term
from congrue.rules.stablehlo.operands import MOVES_ANY, MOVES_FIRST, is_same, names

DEEPEST_FOLLOWED = 6  # ops between a NaN and a value that it spoils

_ALWAYS = names("abs", "exponential", "logistic", "chlo.square")
_IF_FIRST = MOVES_FIRST | names("sqrt", "rsqrt", "tanh", "log_plus_one", "exponential_minus_one", "convert")
_IF_ALL = MOVES_ANY | names("add", "multiply", "divide", "select", "dot_general", "reduce", "reduce_window")
# A NaN in any operand gives a NaN, with any payload.
_ARITHMETIC = names(
    "add", "subtract", "multiply", "divide", "maximum", "minimum", "exponential", "exponential_minus_one", "log",
    "log_plus_one", "logistic", "sqrt", "rsqrt", "tanh", "sine", "cosine", "chlo.square",
)  # fmt: skip
_KEEPS_NAN = _ARITHMETIC | names("negate", "abs")


def _is_unsigned(x: Term) -> bool:
    key, args = x.key, x.args
    if not x.type.is_float:
        return x.type.is_bool or x.type.is_unsigned
    if x.constant:
        value = x.constant.value
        return value is not None and value >= 0 and math.copysign(1, value) > 0
    if key in _ALWAYS or (key == "stablehlo.multiply" and args[0] is args[1]):
        return True
    if key in _IF_FIRST:
        return _UNSIGNED(args[0])
    if key == "stablehlo.maximum":
        return any(map(_UNSIGNED, args))
    if key in ("stablehlo.reduce", "stablehlo.reduce_window") and x.attrs["body"] not in _IF_ALL:
        return False
    return key in _IF_ALL and all(map(_UNSIGNED, args))


_UNSIGNED = Analysis(_is_unsigned, bool.__or__, lambda x: x.type.is_float and (x.key in _IF_FIRST or x.key in _IF_ALL))


@helper
def never_negative(x: Term) -> bool:
    """Whether each element of a float is +0, positive, or a NaN that arithmetic made."""
    return x.type.is_float and _UNSIGNED(x)


@helper
def is_computed(x: Term) -> bool:
    """Whether arithmetic made it, so that no NaN in it has a payload to keep."""
    while x.key in MOVES_FIRST or x.key in ("stablehlo.negate", "stablehlo.abs"):
        x = x.args[0]
    is_sum = x.key == "stablehlo.reduce" and x.attrs["body"] == "stablehlo.add" and bool(x.args[0].type.size)
    return is_sum or x.key in _ARITHMETIC or x.key in ("stablehlo.dot_general", "stablehlo.convolution")


@helper
def is_nan_with(y: Term, x: Term, depth: int = DEEPEST_FOLLOWED) -> bool:
    """Whether y is NaN wherever x is."""
    if is_same(y, x):
        return True
    return depth > 0 and y.key in _KEEPS_NAN and any(is_nan_with(each, x, depth - 1) for each in y.args)
