"""The intrinsics on numbers that no op of `arith` or `math` stands for, and the hints that compute nothing."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from itertools import islice

from congrue.engine import semantics as sem
from congrue.engine.dialects.arith.floats import is_below_normal
from congrue.engine.dialects.arith.integers import Meaning
from congrue.engine.dialects.llvm.entries import define, define_twin
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import BOOLEAN, STRING, array, integer, list_of, numbered
from congrue.engine.ir.constants import float_dtype, float_info
from congrue.engine.ir.types import F64, I64
from congrue.engine.ir.types import integer as integer_type
from congrue.engine.ops import FAST_MATH

_MOST_EXPONENT, _LEAST_EXPONENT, _PRECISION = 1023, -1022, 53  # of a double
_ROUNDING = numbered("toward_zero", "to_nearest_even", "upward", "downward", "to_nearest_away")


def _read(x: sem.Array, sign: str) -> sem.Array:
    return x.signed() if sign == "s" else x.unsigned()


def _exactly(function: Meaning, sign: str, a: sem.Array, b: sem.Array) -> sem.Array:
    """The result as a signed integer that is wide enough for it."""
    width = a.element.width
    wide = integer_type(2 * width + 1 if function is operator.mul else width + 2)
    return function(_read(a, sign).convert(wide), _read(b, sign).convert(wide))


def _with_overflow(function: Meaning, sign: str, m: sem.Machine, head: Head, a: sem.Array, b: sem.Array) -> sem.Datum:
    exact, result = _exactly(function, sign, a, b), function(a, b)
    return result, _read(result, sign).convert(exact.element).ne(exact)


def _saturating(function: Meaning, sign: str, m: sem.Machine, head: Head, a: sem.Array, b: sem.Array) -> sem.Array:
    return sem.clamp(_exactly(function, sign, a, b), *sem.limits(_read(a, sign).element))


def _saturating_shift(sign: str, m: sem.Machine, head: Head, a: sem.Array, amount: sem.Array) -> sem.Array:
    shifted, a = _read(m.compute("arith.shli", a, amount), sign), _read(a, sign)
    low, high = sem.limits(a.element)
    return sem.where((shifted >> _read(amount, sign)).eq(a), shifted, sem.where(a < 0, a.like(low), high))


def _three_way(sign: str, m: sem.Machine, head: Head, a: sem.Array, b: sem.Array) -> sem.Array:
    a, b = _read(a, sign), _read(b, sign)
    return (a > b).convert(head.type.element) - (a < b).convert(head.type.element)


for _sign in "su":
    for _name in ("add", "sub", "mul"):
        define(f"intr.{_sign}{_name}.with.overflow", 2, partial(_with_overflow, getattr(operator, _name), _sign))
    for _name in ("add", "sub"):
        define(f"intr.{_sign}{_name}.sat", 2, partial(_saturating, getattr(operator, _name), _sign))
    define(f"intr.{_sign}shl.sat", 2, partial(_saturating_shift, _sign))
    define(f"intr.{_sign}cmp", 2, partial(_three_way, _sign))


def _define_partial(name: str, twin: str, promise: str, excluded: Callable[[sem.Array], int]) -> None:
    """An op of `math`, whose attribute may make it poison for one operand."""

    def meaning(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
        result = m.compute(twin, x)
        return result.poison_where(x.eq(excluded(x))) if head.attrs[promise] else result

    define(name, 1, meaning, attributes={promise: BOOLEAN})


_define_partial("intr.abs", "math.absi", "is_int_min_poison", lambda x: 1 << x.element.width - 1)
_define_partial("intr.ctlz", "math.ctlz", "is_zero_poison", lambda x: 0)
_define_partial("intr.cttz", "math.cttz", "is_zero_poison", lambda x: 0)


def _funnel_shift(m: sem.Machine, head: Head, *operands: sem.Array) -> sem.Array:
    width = head.type.width
    high, low, amount = (each.unsigned().convert(integer_type(2 * width, "u")) for each in operands)
    both, amount = high << width | low, amount % width
    return both << amount >> width if head.op.name.endswith("fshl") else both >> amount


def _reversed(unit: int, m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    return sem.regroup_bits(sem.regroup_bits(x[..., None], unit)[..., ::-1], x.element.width)[..., 0]


define("intr.fshl", 3, _funnel_shift)
define("intr.fshr", 3, _funnel_shift)
define("intr.bitreverse", 1, partial(_reversed, 1))
define("intr.bswap", 1, partial(_reversed, 8))


def _is_in_class(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    """The attribute has a bit for either kind of NaN, and then one for each class from -∞ up to +∞."""
    wanted, nan, tiny = head.attrs["bit"], sem.is_nan(x), is_below_normal(x)
    sizes = [x.eq(0), tiny & x.ne(0), sem.is_finite(x) & ~tiny, sem.is_infinite(x)]
    negative = sem.sign_bit(x)
    is_quiet = nan
    if wanted & 3 in (1, 2):
        place = int(float_info(float_dtype(x.element)).nmant) - 1
        is_quiet = (m.bits(x, integer_type(x.element.width)) >> place & 1).ne(0)
    classes = [nan & ~is_quiet, nan & is_quiet, *(each & negative for each in sizes[::-1])]
    classes += [each & ~negative for each in sizes]
    return reduce(operator.or_, (each for bit, each in enumerate(classes) if wanted >> bit & 1), nan & 0)


def _scaled(m: sem.Machine, head: Head, x: sem.Array, exponent: sem.Array) -> sem.Array:
    """In steps that are powers of two themselves, of which only the last can round."""
    result, left = x.convert(F64), exponent.signed().convert(I64)
    for _ in range(2):
        step = sem.where(left < _LEAST_EXPONENT, left.like(_LEAST_EXPONENT + _PRECISION), 0)
        step = sem.where(left > _MOST_EXPONENT, _MOST_EXPONENT, step)
        result, left = result * _power_of_two(step), left - step
    return (result * _power_of_two(sem.clamp(left, _LEAST_EXPONENT, _MOST_EXPONENT))).convert(x.element)


def _power_of_two(exponent: sem.Array) -> sem.Array:
    return (exponent + _MOST_EXPONENT << _PRECISION - 1).bitcast(F64)


def _to_integer(rounding: str, m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    """What does not fit gives any number. This is the one that x86 gives."""
    whole, element = sem.primitive(rounding, x), head.type.element
    fits = sem.fits_integer(whole, element)
    m.note_freedom(sem.ANYTHING, ~fits)
    return sem.where(fits, whole.convert(element), sem.limits(element)[0])


def _sine_and_cosine(m: sem.Machine, head: Head, x: sem.Array) -> sem.Datum:
    return m.compute("math.sin", x), m.compute("math.cos", x)


define("intr.is.fpclass", 1, _is_in_class, attributes={"bit": integer("i32")})
define("intr.ldexp", 2, _scaled, flags=FAST_MATH)
define("intr.exp10", 1, lambda m, head, x: m.compute("math.powf", x.like(10), x, flags=head.flags), flags=FAST_MATH)
define("intr.sincos", 1, _sine_and_cosine)
for _name, _rounding in {"round": "round_away", "rint": "round_even"}.items():
    define(f"intr.l{_name}", 1, partial(_to_integer, _rounding))
    define(f"intr.ll{_name}", 1, partial(_to_integer, _rounding))
define_twin("intr.experimental.constrained.fptrunc", "arith.truncf", attributes={"roundingmode": _ROUNDING})
define_twin("intr.experimental.constrained.fpext", "arith.extf")


def _assume(m: sem.Machine, head: Head, condition: sem.Array, *bundled: sem.Array) -> None:
    m.undefined(~condition, "an assumption does not hold")
    operands = iter(bundled)
    for tag, size in zip(head.attrs["op_bundle_tags"], head.attrs["op_bundle_sizes"]):
        bundle = [each.convert(I64) for each in islice(operands, size)]
        if tag == "align" and size > 1:
            m.unreliable((bundle[0] - sum(bundle[2:]) & bundle[1] - 1).ne(0), "a pointer is not aligned as assumed")


_BUNDLES = {"op_bundle_tags": list_of(STRING).optional(()), "op_bundle_sizes": array("i32").optional(())}

define("intr.assume", 1, _assume, variadic=True, attributes=_BUNDLES)
for _name in "expect expect.with.probability ssa.copy launder.invariant.group strip.invariant.group".split():  # noqa: SIM905
    define(f"intr.{_name}", 1, lambda m, head, x, *hints: x, variadic=True)
for _name in "prefetch dbg.declare dbg.value dbg.label experimental.noalias.scope.decl".split():  # noqa: SIM905
    define(f"intr.{_name}", 0, lambda m, head, *hints: None, variadic=True)
