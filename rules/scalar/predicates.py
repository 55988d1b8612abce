"""The predicates of `cmpi` and `cmpf` as sets of outcomes, so that logic on them is logic on bits."""

import math
import operator

from congrue.engine.dialects.arith import integers
from congrue.engine.language import runtime
from congrue.engine.language.helpers import helper
from congrue.engine.terms import Term

OUTCOMES = {"equal": 1, "greater": 2, "less": 4, "unordered": 8}
_ORDERED = {"eq": 1, "gt": 2, "ge": 3, "lt": 4, "le": 5, "ne": 6}
_FLOAT = {
    **{"false": 0, "ord": 7, "uno": 8, "true": 15},
    **{f"o{name}": bits for name, bits in _ORDERED.items()},
    **{f"u{name}": bits | 8 for name, bits in _ORDERED.items()},
}
_CONNECTIVES = {"arith.andi": operator.and_, "arith.ori": operator.or_, "arith.xori": operator.xor}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def _outcomes(predicate: str, x: Term | None) -> int:
    return _FLOAT[predicate] if x and x.type.is_float else _ORDERED[predicate[-2:]]


def _predicate(outcomes: int, x: Term, sign: str) -> str | bool:
    if outcomes in (0, 15 if x.type.is_float else 7):
        return bool(outcomes)
    name = next(name for name, bits in (_FLOAT if x.type.is_float else _ORDERED).items() if bits == outcomes)
    return name if x.type.is_float or name in ("eq", "ne") else sign + name


@helper
def integer_predicates() -> tuple[str, ...]:
    return integers.PREDICATES


@helper
def accepts(predicate: str, outcome: str, x: Term | None = None) -> bool:
    """`x` is needed for floats, since `ult` is a predicate of both kinds."""
    return bool(_outcomes(predicate, x) & OUTCOMES[outcome])


@helper
def swapped(predicate: str) -> str:
    return predicate[:-2] + _MIRRORED.get(predicate[-2:], predicate[-2:])


@helper
def negated(predicate: str, x: Term) -> str:
    return str(_predicate(_outcomes(predicate, x) ^ (15 if x.type.is_float else 7), x, predicate[0])).lower()


@helper
def as_unsigned(predicate: str) -> str:
    return "u" + predicate[1:] if predicate[0] == "s" else predicate


@helper
def combined(connective: str, first: str, second: str, x: Term) -> str | bool | None:
    """The one predicate, or the constant, that two on the same operands make; None if they differ in sign."""
    signs = {each[:-2] for each in (first, second)} - {""}
    if len(signs) > 1 and not x.type.is_float:
        return None
    return _predicate(_CONNECTIVES[connective](_outcomes(first, x), _outcomes(second, x)), x, "".join(signs))


def _read(number: int, width: int, is_signed: bool) -> int:
    half = (1 << width - 1) * is_signed
    return (number + half) % (1 << width) - half


@helper
def satisfies(predicate: str, a: int, b: int, x: Term) -> bool:
    """The comparison of two numbers of x's type."""
    a, b = (_read(each, x.type.width, predicate[0] == "s") for each in (a, b))
    return getattr(operator, predicate[-2:])(a, b)


def _compare(x: Term, predicate: str, bound: int) -> Term | runtime.Untyped:
    return runtime.build("arith.cmpi", [x, runtime.const(bound)], {"predicate": predicate}, None)


@helper
def one_bound(connective: str, x: Term, first: str, a: int, second: str, b: int) -> Term | runtime.Untyped | None:
    """One test of x that does the work of two against constants, if there is one."""
    # Each test is constant between these points, so agreeing on them is agreeing everywhere.
    top = 1 << x.type.width - 1
    points = [each + step for each in (a, b, 0, top) for step in (-2, -1, 0, 1, 2)]
    wanted = [_CONNECTIVES[connective](satisfies(first, n, a, x), satisfies(second, n, b, x)) for n in points]
    if len(set(wanted)) == 1:
        return runtime.const(wanted[0])
    near = [(predicate, each + step) for step in (0, 1, -1) for each in (a, b) for predicate in integers.PREDICATES]
    for predicate, bound in [(first, a), (second, b), *near]:
        if all(satisfies(predicate, n, bound, x) == answer for n, answer in zip(points, wanted)):
            return _compare(x, predicate, bound)
    return None


@helper
def integer_test(x: Term, is_signed: bool, predicate: str, bound: float) -> Term | runtime.Untyped:
    """The test of an integer that equals comparing its exact value with a float."""
    if math.isnan(bound):
        return runtime.const(bool(_FLOAT[predicate] & OUTCOMES["unordered"]))
    low = -(1 << x.type.width - 1) * is_signed
    outcomes = _FLOAT[predicate] & 7
    if not low <= bound <= low + (1 << x.type.width) - 1:
        return runtime.const(bool(outcomes & OUTCOMES["greater" if bound < low else "less"]))
    if bound != math.floor(bound):  # then being equal to the floor is being less
        outcomes = outcomes & 6 | outcomes >> 2
    test = _predicate(outcomes, x, "s" if is_signed else "u")
    return runtime.const(test) if isinstance(test, bool) else _compare(x, test, math.floor(bound))
