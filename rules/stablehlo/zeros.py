"""The sign of zero: where it is known, and where it cannot be seen.

`x + 0` is not `x`, because it turns -0 into +0, and JAX leaves one behind every sum over a dimension of size 1 and
every accumulator. Most can go all the same: either x is never -0, or whatever uses the sum treats both zeros alike.
"""

from congrue.engine.analysis.facts import sign_of
from congrue.engine.analysis.signs import Sign
from congrue.engine.language.helpers import helper
from congrue.engine.terms import Analysis, Term, term
from congrue.rules.stablehlo.operands import MOVES_ANY, MOVES_FIRST, names

DEEPEST_REBUILT = 48  # ops between an addition of 0 and the use that cannot see it


# Operands that differ only in the signs of their zeros give results that differ only so.
_BLURS_FIRST = MOVES_FIRST | names("negate", "divide", "convert", "tanh", "sine", "sqrt", "sign")
_BLURS_ANY = MOVES_ANY | names("add", "subtract", "multiply", "select")
_SUMS = names("add", "subtract", "reduce")


def _is_sum(x: Term) -> bool:
    return x.attrs.get("body") == "stablehlo.add" and len(x.head.types) == 1


@helper
def never_negative_zero(x: Term) -> bool:
    return sign_of(x) >= Sign.NOT_NEGATIVE_ZERO


def _is_zero(x: Term) -> bool:
    return bool(x.constant and x.constant.value == 0)


def _negated(x: Term) -> Term | None:
    return x.args[0] if x.key == "stablehlo.negate" else None


def _with_operands(x: Term, args: tuple[Term, ...]) -> Term | None:
    """A cheaper way to the same value but for the signs of zeros, if there is one."""
    key = x.key.partition(".")[2]
    if key in ("add", "subtract") and _is_zero(args[1]):
        return args[0]
    if key in ("add", "subtract") and _is_zero(args[0]):
        return args[1] if key == "add" else term("stablehlo.negate", args[1])
    if key == "subtract" and (positive := _negated(args[0])):
        return term("stablehlo.negate", term("stablehlo.add", positive, args[1]))
    if key == "negate" and args[0].key == "stablehlo.subtract":
        return term(args[0].key, *args[0].args[::-1])
    if key == "reduce" and _is_sum(x) and _is_zero(args[1]):
        if args[0].type.size == x.type.size and x.type.size:
            return term("stablehlo.reshape", args[0], type=x.type)
        if positive := _negated(args[0]):
            return term("stablehlo.negate", Term(x.head, (positive, args[1])))
    if key == "reshape" and (positive := _negated(args[0])):
        return term("stablehlo.negate", Term(x.head, (positive,)))
    return None


def _blurs(x: Term) -> bool:
    key = x.key
    is_blurring = key in _BLURS_FIRST or key in _BLURS_ANY or (key == "stablehlo.reduce" and _is_sum(x))
    return is_blurring and x.head.type.is_float


def _blurred(x: Term) -> tuple[Term, int] | None:
    """A cheaper term that differs at most in the signs of zeros, and how deep its new ops go."""
    if not _blurs(x):
        return None
    found = [_BLURRED(each) if at == 0 or x.key in _BLURS_ANY else None for at, each in enumerate(x.args)]
    if not any(found):
        simpler = _with_operands(x, x.args)
        return (simpler, 1) if simpler else None
    depth = 1 + max(each[1] for each in found if each)
    args = tuple([new[0] if new else old for new, old in zip(found, x.args)])
    simpler = _with_operands(x, args)
    # A sum that has no -0 anyway is the end of the line: the rules start again from its operands.
    if depth > DEEPEST_REBUILT or (not simpler and x.key in _SUMS and never_negative_zero(x)):
        return None
    return simpler or Term(x.head, args), depth


_BLURRED = Analysis(_blurred, depends=_blurs)


@helper
def up_to_zero_signs(x: Term) -> Term | None:
    """The value without the additions of 0 on the way to it; None if there are none."""
    found = _BLURRED(x)
    return found[0] if found else None
