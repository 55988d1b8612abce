"""Guards on floats: that they are never negative, or that they are NaN wherever another is."""

from congrue.engine.analysis.facts import sign_of
from congrue.engine.analysis.signs import Sign
from congrue.engine.language.helpers import helper
from congrue.engine.terms import Term
from congrue.rules.stablehlo.operands import MOVES_FIRST, is_same, names

DEEPEST_FOLLOWED = 6  # ops between a NaN and a value that it spoils

# A NaN in any operand gives a NaN, with any payload.
_ARITHMETIC = names(
    "add", "subtract", "multiply", "divide", "maximum", "minimum", "exponential", "exponential_minus_one", "log",
    "log_plus_one", "logistic", "sqrt", "rsqrt", "tanh", "sine", "cosine", "chlo.square",
)  # fmt: skip
_KEEPS_NAN = _ARITHMETIC | names("negate", "abs")


@helper
def never_negative(x: Term) -> bool:
    """Whether each element of a float is +0, positive, or a NaN that arithmetic made."""
    return sign_of(x) is Sign.NOT_NEGATIVE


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
