"""The `math` dialect."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from congrue.engine import sampling
from congrue.engine import semantics as sem
from congrue.engine.analysis import transfers
from congrue.engine.dialects import _scalar
from congrue.engine.dialects._flags import define
from congrue.engine.dialects._scalar import FLOAT, INTEGERS, define_test, define_uniform
from congrue.engine.dialects.arith.floats import define_float, is_below_normal
from congrue.engine.dialects.arith.integers import Meaning
from congrue.engine.ir import types
from congrue.engine.ir.types import F64, Type
from congrue.engine.ops import FAST_MATH, Attrs, Effect, Sample, per_element, require

if TYPE_CHECKING:
    from random import Random

    from congrue.engine.heads import Head

_TRANSCENDENTAL_FLOPS = 10
_EXACT = {"ceil": "ceil", "floor": "floor", "trunc": "trunc", "round": "round_away", "roundeven": "round_even"}
_APPROXIMATE = (
    "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "rsqrt", "erf", "erfc",
    "sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh",
)  # fmt: skip
_TRANSFERS = {"exp": transfers.NOT_NEGATIVE, **dict.fromkeys(("expm1", "log1p", "rsqrt", "tanh"), transfers.KEEPS_SIGN)}


def _exact(name: str) -> Meaning:
    return lambda machine, *operands: sem.primitive(name, *operands)


def _approximate(name: str) -> Meaning:
    return lambda machine, *operands: machine.approximate(machine.function(name, *operands))


def _clamp(machine: sem.Machine, x: sem.Array, low: sem.Array, high: sem.Array) -> sem.Array:
    return sem.maximum(sem.minimum(x, high), low).poison_where(low > high)


for _name, _primitive in _EXACT.items():
    define_float(f"math.{_name}", 1, _exact(_primitive))
for _name in _APPROXIMATE:
    define_float(f"math.{_name}", 1, _approximate(_name), _TRANSCENDENTAL_FLOPS, transfer=_TRANSFERS.get(_name))
define_float("math.atan2", 2, _approximate("atan2"), _TRANSCENDENTAL_FLOPS)
define_float("math.powf", 2, _approximate("pow"), 2 * _TRANSCENDENTAL_FLOPS)
define_float("math.sqrt", 1, _exact("sqrt"), 4, transfer=transfers.KEEPS_SIGN)
define_float("math.fma", 3, _exact("fma"), 2, fuses=True)
define_float("math.absf", 1, lambda _, x: abs(x), transfer=transfers.ABSOLUTE)
define_float("math.copysign", 2, lambda machine, magnitude, sign: machine.with_sign_of(magnitude, sign))
define_float("math.clampf", 3, _clamp, 2)

define_test("math.isnan", 1, FLOAT, flags=FAST_MATH, meaning=lambda machine, head, x: sem.is_nan(x))
define_test("math.isinf", 1, FLOAT, flags=FAST_MATH, meaning=lambda machine, head, x: sem.is_infinite(x))
define_test("math.isfinite", 1, FLOAT, flags=FAST_MATH, meaning=lambda machine, head, x: sem.is_finite(x))
define_test(
    "math.isnormal", 1, FLOAT, flags=FAST_MATH, meaning=lambda machine, head, x: sem.is_finite(x) & ~is_below_normal(x)
)


def _integer_power(machine: sem.Machine, head: Head, base: sem.Array, exponent: sem.Array) -> sem.Array:
    """A negative power is the truncated reciprocal, so it is a division."""
    base, exponent = base.signed(), exponent.signed()
    # Poison may become any value.
    divides = (exponent.frozen() < 0) | exponent.is_poison()
    machine.undefined(divides & (base.frozen().eq(0) | base.is_poison()), "division by zero")
    power = sem.integer_power(base, exponent)
    return sem.where(exponent < 0, sem.where(abs(base).eq(1), power, 0), power)


def _counting(name: str) -> Meaning:
    return lambda machine, head, x: getattr(sem, name)(x)


define_uniform("math.absi", 1, INTEGERS, meaning=lambda machine, head, x: abs(x.signed()), transfer=transfers.ABSOLUTE)
for _name, _count in {"ctlz": "count_leading_zeros", "cttz": "count_trailing_zeros", "ctpop": "count_ones"}.items():
    define_uniform(f"math.{_name}", 1, INTEGERS, meaning=_counting(_count), transfer=transfers.COUNT_BITS)
define_uniform(
    "math.ipowi", 2, INTEGERS, meaning=_integer_power, effect=Effect.TRAPS, work=per_element(_TRANSCENDENTAL_FLOPS)
)


def _power_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    base, exponent = operands
    _scalar.require_numbers(base, FLOAT)
    _scalar.require_numbers(exponent, INTEGERS)
    require(base.with_element(exponent.element) is exponent, "the operands differ in shape")
    return base


def _sample_power(random: Random, wanted: Type | None) -> Sample | None:
    type = _scalar.sample_type(random, wanted, FLOAT)
    return Sample({}, [type, type.with_element(sampling.element(random, _scalar.INT))], type) if type else None


def _float_power(machine: sem.Machine, head: Head, base: sem.Array, exponent: sem.Array) -> sem.Array:
    exponent = exponent.signed()
    power = exponent.convert(F64)
    machine.unspecified(lambda: power.convert(exponent.element).ne(exponent))
    size = machine.function("pow", abs(base).convert(F64), power).convert(base.element)
    return machine.approximate(sem.where(sem.sign_bit(base) & (exponent & 1).ne(0), -size, size))


define(
    "math.fpowi",
    2,
    takes=FLOAT,
    classes=("elementwise",),
    flags=FAST_MATH,
    infer=_power_type,
    sample=_sample_power,
    work=per_element(_TRANSCENDENTAL_FLOPS),
    meaning=_float_power,
)


def _pair_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    _scalar.require_numbers(operands[0], FLOAT)
    return types.results([operands[0], operands[0]])


def _sample_pair(random: Random, wanted: Type | None) -> Sample | None:
    type = _scalar.sample_type(random, wanted.members[0] if wanted and wanted.members else wanted, FLOAT)
    return Sample({}, [type], types.results([type, type])) if type else None


define(
    "math.sincos",
    1,
    takes=FLOAT,
    flags=FAST_MATH,
    infer=_pair_type,
    sample=_sample_pair,
    work=per_element(_TRANSCENDENTAL_FLOPS),
    meaning=lambda machine, head, x: [_approximate(name)(machine, x) for name in ("sin", "cos")],
)
