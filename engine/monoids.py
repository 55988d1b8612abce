"""The commutative monoids: one table for identity rules, reductions and collectives."""

import math
from collections.abc import Callable
from typing import NamedTuple

from congrue.engine.ir.constants import from_bits, to_bits
from congrue.engine.ir.types import Type

Element = Callable[[Type], int | float | None]


class Monoid(NamedTuple):
    op: str
    kind: str  # sum, product, min, max, and, or, xor
    neutral: Element  # None where the type has no such value
    absorbing: Element = lambda _: None
    idempotent: bool = False
    signedness: str = ""  # "signed" or "unsigned", where the op rather than the type decides

    def is_exact(self, type: Type) -> bool:
        """Whether regrouping keeps the value; where it does not, it needs `reassoc`."""
        return type.is_integer or self.kind in ("min", "max")


def _if_held(type: Type, value: float) -> float | None:
    """The float, unless the format lacks it, as some 8-bit ones lack infinities and -0."""
    if not type.is_float:
        return None
    held = from_bits(type.element, to_bits(type.element, value))
    same = math.isnan(held) if math.isnan(value) else repr(held) == repr(value)
    return value if same else None


def _number(value: int) -> Element:
    return lambda type: from_bits(type.element, to_bits(type.element, value)) if type.is_integer else None


def _float(value: float) -> Element:
    return lambda type: _if_held(type, value)


def _signed_min(type: Type) -> int:
    return -(1 << type.width - 1)


def _signed_max(type: Type) -> int:
    return (1 << type.width - 1) - 1


def _by_type(signed: Element, unsigned: Element, floating: Element, boolean: Element | None = None) -> Element:
    """StableHLO reads the sign from the type, and `i1` as an unsigned boolean."""

    def element(type: Type) -> int | float | None:
        if not type.is_integer:
            return floating(type)
        return (boolean or unsigned)(type) if type.is_bool else (unsigned if type.is_unsigned else signed)(type)

    return element


def _none(type: Type) -> None:
    return None


_zero, _one, _ones = _number(0), _number(1), _number(-1)
_nan, _lowest, _highest = _float(math.nan), _float(-math.inf), _float(math.inf)


def _integer_monoids(dialect: str, *names: str) -> list[Monoid]:
    rows = [
        ("sum", _zero, _none, False, ""),
        ("product", _one, _zero, False, ""),
        ("and", _ones, _zero, True, ""),
        ("or", _zero, _ones, True, ""),
        ("xor", _zero, _none, False, ""),
        ("max", _signed_min, _signed_max, True, "signed"),
        ("min", _signed_max, _signed_min, True, "signed"),
        ("max", _zero, _ones, True, "unsigned"),
        ("min", _ones, _zero, True, "unsigned"),
    ]
    return [Monoid(f"{dialect}.{name}", *row) for name, row in zip(names, rows)]


MONOIDS = {
    monoid.op: monoid
    for monoid in (
        *_integer_monoids("arith", "addi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui"),
        *_integer_monoids("index", "add", "mul", "and", "or", "xor", "maxs", "mins", "maxu", "minu"),
        Monoid("arith.addf", "sum", _float(-0.0), _nan),
        Monoid("arith.mulf", "product", _float(1.0), _nan),
        Monoid("arith.maximumf", "max", _lowest, _nan, True),
        Monoid("arith.minimumf", "min", _highest, _nan, True),
        # These drop a NaN operand, so NaN is neutral and no infinity is. The sign is MLIR's choice.
        Monoid("arith.maxnumf", "max", _float(-math.nan), _highest, True),
        Monoid("arith.minnumf", "min", _nan, _lowest, True),
        Monoid("stablehlo.add", "sum", _by_type(_zero, _zero, _float(-0.0)), _by_type(_none, _none, _nan, _ones)),
        Monoid("stablehlo.multiply", "product", _by_type(_one, _one, _float(1.0)), _by_type(_zero, _zero, _nan)),
        Monoid("stablehlo.and", "and", _ones, _zero, True),
        Monoid("stablehlo.or", "or", _zero, _ones, True),
        Monoid("stablehlo.xor", "xor", _zero),
        Monoid(
            "stablehlo.maximum",
            "max",
            _by_type(_signed_min, _zero, _lowest),
            _by_type(_signed_max, _ones, _nan),
            True,
        ),
        Monoid(
            "stablehlo.minimum",
            "min",
            _by_type(_signed_max, _ones, _highest),
            _by_type(_signed_min, _zero, _nan),
            True,
        ),
    )
}
