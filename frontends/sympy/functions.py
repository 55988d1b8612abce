"""What the ops on single elements mean over the real numbers. One table serves both directions."""

import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple

import sympy
from sympy import Abs, Piecewise, floor, sign

from congrue.engine.heads import Head
from congrue.engine.ir.constants import from_bits, to_bits
from congrue.engine.ir.types import Type

Meaning = Callable[..., Any]

LARGEST_DENOMINATOR = 1000


class Spellings(NamedTuple):
    arith: str | None
    stablehlo: str | None


def _same(name: str, dialect: str = "stablehlo") -> Spellings:
    return Spellings(f"math.{name}", f"{dialect}.{name}")


FLOAT_OPS: dict[Meaning, Spellings] = {
    operator.add: Spellings("arith.addf", "stablehlo.add"),
    operator.sub: Spellings("arith.subf", "stablehlo.subtract"),
    operator.mul: Spellings("arith.mulf", "stablehlo.multiply"),
    operator.truediv: Spellings("arith.divf", "stablehlo.divide"),
    operator.neg: Spellings("arith.negf", "stablehlo.negate"),
    operator.pow: Spellings("math.powf", "stablehlo.power"),
    sympy.Max: Spellings("arith.maximumf", "stablehlo.maximum"),
    sympy.Min: Spellings("arith.minimumf", "stablehlo.minimum"),
    sympy.Abs: Spellings("math.absf", "stablehlo.abs"),
    sympy.exp: Spellings("math.exp", "stablehlo.exponential"),
    sympy.sin: Spellings("math.sin", "stablehlo.sine"),
    sympy.cos: Spellings("math.cos", "stablehlo.cosine"),
    sympy.ceiling: _same("ceil"),
    sympy.sign: Spellings(None, "stablehlo.sign"),
    sympy.loggamma: Spellings(None, "chlo.lgamma"),
    **{getattr(sympy, name): _same(name) for name in ("sqrt", "log", "tan", "tanh", "atan2", "floor")},
    **{
        getattr(sympy, name): _same(name, "chlo")
        for name in ("asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh", "erf", "erfc")
    },
}
BOOLEAN_OPS: dict[Meaning, Spellings] = {
    sympy.And: Spellings("arith.andi", "stablehlo.and"),
    sympy.Or: Spellings("arith.ori", "stablehlo.or"),
    sympy.Xor: Spellings("arith.xori", "stablehlo.xor"),
}
RELATIONS = {"eq": sympy.Eq, "ne": sympy.Ne, "lt": sympy.Lt, "le": sympy.Le, "gt": sympy.Gt, "ge": sympy.Ge}


def truncated(x: Any) -> Any:
    return sign(x) * floor(Abs(x))


def remainder(a: Any, b: Any) -> Any:
    return a - b * truncated(a / b)


def choose(condition: Any, a: Any, b: Any) -> Any:
    return Piecewise((a, condition), (b, True))


def _extreme(kind: Any) -> Meaning:
    # To compare its arguments SymPy factors them, which fails on an entry of a sum of matrices.
    return lambda *values: kind(*values, evaluate=not any(sympy.S(each).has(sympy.MatrixExpr) for each in values))


largest, smallest = _extreme(sympy.Max), _extreme(sympy.Min)


def clamped(x: Any, low: Any, high: Any) -> Any:
    return smallest(largest(x, low), high)


def _rounded_to_even(x: Any) -> Any:
    half = sympy.S.Half
    return choose(sympy.Eq(x - floor(x), half), 2 * floor(x / 2 + half), floor(x + half))


def _by_name(table: dict[Meaning, Spellings]) -> dict[str, Meaning]:
    return {name: meaning for meaning, names in table.items() for name in names if name}


def _spread(table: dict[str, Meaning]) -> dict[str, Meaning]:
    return {name: meaning for names, meaning in table.items() for name in names.split()}


_ON_NUMBERS = _by_name(FLOAT_OPS) | _spread(
    {
        "arith.addi index.add": operator.add,
        "arith.subi index.sub": operator.sub,
        "arith.muli index.mul": operator.mul,
        "math.fpowi": operator.pow,
        "arith.maximumf arith.maxnumf arith.maximumnumf arith.maxsi index.maxs stablehlo.maximum": largest,
        "arith.minimumf arith.minnumf arith.minimumnumf arith.minsi index.mins stablehlo.minimum": smallest,
        "math.absi": Abs,
        "chlo.tan": sympy.tan,
        "chlo.digamma": sympy.digamma,
        "chlo.erf_inv": sympy.erfinv,
        "chlo.lgamma": lambda x: sympy.log(Abs(sympy.gamma(x))),
        "chlo.square": lambda x: x**2,
        "arith.divsi index.divs": lambda a, b: truncated(a / b),
        "arith.floordivsi index.floordivs": lambda a, b: floor(a / b),
        "arith.ceildivsi index.ceildivs": lambda a, b: sympy.ceiling(a / b),
        "arith.remf arith.remsi index.rems stablehlo.remainder": remainder,
        "arith.shli index.shl stablehlo.shift_left": lambda a, b: a * 2**b,
        "arith.shrsi index.shrs": lambda a, b: floor(a / 2**b),
        "math.rsqrt stablehlo.rsqrt": lambda x: 1 / sympy.sqrt(x),
        "math.cbrt stablehlo.cbrt": lambda x: sign(x) * sympy.cbrt(Abs(x)),
        "math.exp2 stablehlo.exp2": lambda x: 2**x,
        "math.expm1 stablehlo.exponential_minus_one": lambda x: sympy.exp(x) - 1,
        "math.log1p stablehlo.log_plus_one": lambda x: sympy.log(1 + x),
        "math.log2 stablehlo.log2": lambda x: sympy.log(x, 2),
        "math.log10": lambda x: sympy.log(x, 10),
        "stablehlo.logistic": lambda x: 1 / (1 + sympy.exp(-x)),
        "math.fma stablehlo.fma": lambda a, b, c: a * b + c,
        "math.trunc": truncated,
        "math.round stablehlo.round_nearest_afz": lambda x: sign(x) * floor(Abs(x) + sympy.S.Half),
        "math.roundeven stablehlo.round_nearest_even": _rounded_to_even,
        "math.copysign": lambda a, b: choose(b < 0, -Abs(a), Abs(a)),
        "math.clampf": clamped,
        "stablehlo.clamp": lambda low, x, high: clamped(x, low, high),
        "math.isnan math.isinf chlo.is_inf": lambda x: sympy.false,
        "math.isfinite stablehlo.is_finite": lambda x: sympy.true,
    }
)
_ON_BOOLEANS = _by_name(BOOLEAN_OPS) | _spread(
    {
        "stablehlo.not": sympy.Not,
        "stablehlo.add stablehlo.maximum": sympy.Or,
        "stablehlo.multiply stablehlo.minimum": sympy.And,
    }
)
_CASTS = {
    "stablehlo.convert", "arith.extf", "arith.truncf", "arith.sitofp", "arith.fptosi", "arith.extsi",
    "arith.index_cast", "index.casts",
}  # fmt: skip


def meaning_of(head: Head) -> Meaning | None:
    """The function that an op applies to each element, or None if it has none over the reals."""
    name, source, target = head.op.name, head.operand_types[0], head.type
    if name in ("arith.select", "stablehlo.select"):
        return sympy.ITE if target.is_bool else choose
    if name in ("arith.cmpf", "arith.cmpi", "stablehlo.compare"):
        return _comparison(head)
    if name in _CASTS or (source.is_bool and name in ("arith.extui", "arith.uitofp")):
        return _cast(name, source, target)
    if source.is_bool:
        return _ON_BOOLEANS.get(name)
    if source.is_integer and name in ("stablehlo.divide", "stablehlo.power"):
        return lambda a, b: truncated(_ON_NUMBERS[name](a, b))
    return _ON_NUMBERS.get(name)


def _comparison(head: Head) -> Meaning | None:
    predicate = head.attrs.get("predicate") or head.attrs["comparison_direction"].lower()
    if predicate in ("true", "ord", "false", "uno"):
        return lambda a, b: sympy.S(predicate in ("true", "ord"))
    if head.operand_types[0].is_bool:
        return {"eq": lambda a, b: sympy.Not(sympy.Xor(a, b)), "ne": sympy.Xor}.get(predicate)
    reads_signed_as_unsigned = head.op.name == "arith.cmpi" and predicate.startswith("u")
    if head.attrs.get("compare_type") == "UNSIGNED" and not head.operand_types[0].is_unsigned:
        reads_signed_as_unsigned = True
    return None if reads_signed_as_unsigned else RELATIONS[predicate[-2:]]


def _cast(name: str, source: Type, target: Type) -> Meaning:
    if source.is_bool and not target.is_bool:
        is_signed = name not in ("stablehlo.convert", "arith.extui", "arith.uitofp")
        return lambda x: choose(x, -1 if is_signed else 1, 0)
    if target.is_bool and not source.is_bool:
        return lambda x: sympy.Ne(x, 0)
    return truncated if source.is_float and target.is_integer else unchanged


def unchanged(x: Any) -> Any:
    return x


def number(value: int | float, element: Type, exact: bool) -> Any:
    """A constant as SymPy's number: unless `exact`, the simplest one that rounds to it."""
    if element.is_bool:
        return sympy.S(bool(value))
    if element.is_integer:
        return sympy.Integer(int(value))
    value = float(value)
    if value - value != 0:
        return sympy.nan if value != value else sympy.oo if value > 0 else -sympy.oo
    if exact or (value.is_integer() and abs(value) < 2**53):
        return sympy.Rational(*value.as_integer_ratio())
    simple = [sympy.Rational(Fraction(value).limit_denominator(bound)) for bound in (10, 100, LARGEST_DENOMINATOR)]
    named = [sympy.pi, -sympy.pi, sympy.E, -sympy.E]
    for candidate in [simple[0], *named, *simple[1:]] if abs(value) < 2**24 else ():
        if from_bits(element, to_bits(element, float(candidate))) == value:
            return candidate
    return sympy.Float(value)
