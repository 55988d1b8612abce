"""StableHLO's constants, and its arithmetic, comparisons and choices, which work element by element."""

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from congrue.engine import ops, sampling
from congrue.engine import semantics as sem
from congrue.engine.analysis import transfers
from congrue.engine.analysis.ranges import reads_signed
from congrue.engine.dialects.stablehlo.common import (
    COMPLEX,
    FLOATS,
    INEXACT,
    INTEGERS,
    NUMBERS,
    REAL,
    Infer,
    Meaning,
    common_type,
    define,
    enumeration,
    is_tensor,
    plain,
    sample_tensor,
    scalar,
)
from congrue.engine.heads import Head
from congrue.engine.ir import attributes, types
from congrue.engine.ir.types import F64, I1, Type, integer, parse_type
from congrue.engine.ops import Attrs, IllTyped, Sample, Work, require
from congrue.engine.ops.axes import aligned
from congrue.engine.ops.interfaces import Comparison

if TYPE_CHECKING:
    from random import Random


DIRECTIONS = ("EQ", "NE", "GE", "GT", "LE", "LT")
ORDERS = ("NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED")
_ORDERS_BY_KIND = {"int": ("SIGNED", "UNSIGNED"), "float": ("FLOAT", "TOTALORDER"), "complex": ("FLOAT",)}
COMPLEX128 = parse_type("complex<f64>")


def natural_order(type: Type) -> str:
    """The `compare_type` that an absent one stands for."""
    return "FLOAT" if not type.is_integer else "UNSIGNED" if type.is_unsigned or type.is_bool else "SIGNED"


def is_natural_order(order: str, type: Type) -> bool:
    return order in ("NOTYPE", natural_order(type))


def same_tensor(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    if not is_tensor(operands[0]):
        raise IllTyped(f"StableHLO does not compute on {operands[0]}")
    return common_type(operands)


def no_booleans(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(not operands[0].is_bool, "booleans are not allowed")
    return same_tensor(attrs, operands, wanted)


def to_booleans(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    return same_tensor(attrs, operands, wanted).with_element(I1)


def _signed(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(not operands[0].is_unsigned, "unsigned integers are not allowed")
    return no_booleans(attrs, operands, wanted)


def _real_part(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    type = _signed(attrs, operands, wanted)
    return type.with_element(type.element.members[0]) if type.element.kind == "complex" else type


def _complex_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    type = same_tensor(attrs, operands, wanted)
    require(type.element in (types.F32, types.F64), "complex numbers are made of f32 or f64")
    return type.with_element(types.parse_type(f"complex<{type.element}>"))


def elementwise(
    name: str, arity: int, takes: frozenset[str], meaning: Meaning, infer: Infer = no_booleans, **more: Any
) -> None:
    """Its classes are `elementwise`, `hlo_elementwise`, and `hlo_unary` or `hlo_binary` if it has no attributes."""
    classes = ["elementwise", "hlo_elementwise"]
    if arity < 3 and "attributes" not in more and not more.get("explicit_type"):
        classes.append("hlo_unary" if arity == 1 else "hlo_binary")
    define(name, arity, takes=takes, infer=infer, meaning=meaning, classes=classes, **more)


def transcendental(function: str) -> Meaning:
    return lambda m, head, *operands: m.approximate(m.function(function, *operands))


def _primitive(name: str) -> Meaning:
    return lambda m, head, *operands: sem.primitive(name, *operands)


def is_complex(x: sem.Array) -> bool:
    return x.element.kind == "complex"


def _constant_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    type = attrs["value"].type
    require(is_tensor(type) and type.is_static, f"StableHLO has no constants of {type}")
    return type


def constant_work(head: Head) -> Work:
    """A splat is stored as one element."""
    return Work(bytes=ops.size_in_bytes(head.type if head.attrs["value"].bits is None else head.type.element))


def _constant(m: sem.Machine, head: Head) -> sem.Array:
    return sem.Array.from_constant(head.attrs["value"])


define(
    "constant",
    attributes={"value": attributes.CONSTANT},
    is_constant=True,
    infer=_constant_type,
    work=constant_work,
    meaning=_constant,
)


def add(a: sem.Array, b: sem.Array) -> sem.Array:
    return a | b if a.element is I1 else a + b


def multiply(a: sem.Array, b: sem.Array) -> sem.Array:
    if is_complex(a):
        return sem.complex_product(a, b)
    return a & b if a.element is I1 else a * b


def _less(a: sem.Array, b: sem.Array) -> sem.Array:
    return (
        (sem.real(a) < sem.real(b)) | (sem.real(a).eq(sem.real(b)) & (sem.imaginary(a) < sem.imaginary(b)))
        if is_complex(a)
        else a < b
    )


def maximum(a: sem.Array, b: sem.Array) -> sem.Array:
    return sem.where(_less(b, a), a, b) if is_complex(a) else sem.maximum(a, b)


def minimum(a: sem.Array, b: sem.Array) -> sem.Array:
    return sem.where(_less(a, b), a, b) if is_complex(a) else sem.minimum(a, b)


elementwise("add", 2, NUMBERS, plain(add), same_tensor, commutative=True, transfer=transfers.ADD)
elementwise("subtract", 2, NUMBERS, plain(operator.sub), transfer=transfers.SUBTRACT)
elementwise("multiply", 2, NUMBERS, plain(multiply), same_tensor, commutative=True, transfer=transfers.MULTIPLY)
elementwise("negate", 1, NUMBERS, plain(operator.neg), transfer=transfers.NEGATE)
elementwise("fma", 3, FLOATS, _primitive("fma"), work=ops.per_element(2), fuses=True)
# Those of complex numbers run, but with NaNs they obey no law.
elementwise("maximum", 2, REAL, plain(maximum), same_tensor, commutative=True, transfer=transfers.MAXIMUM)
elementwise("minimum", 2, REAL, plain(minimum), same_tensor, commutative=True, transfer=transfers.MINIMUM)


def _traps_elsewhere(a: sem.Array, b: sem.Array) -> sem.Array:
    """Where integer division is left to the back end. XLA gives a number, and those that lower it to LLVM trap."""
    least = sem.limits(a.element)[0]
    return b.eq(0) | (a.eq(least) & b.eq(-1)) if least else b.eq(0)


def _signs_its_zeros_otherwise(quotient: sem.Array, numerator: sem.Array) -> sem.Array:
    """Some back ends divide `a * conj(b)` by a positive number, and others scale by a part of `b`, sign and all."""
    first, second = (
        part(quotient).eq(0) & sem.sign_bit(part(quotient)).ne(sem.sign_bit(part(numerator)))
        for part in (sem.real, sem.imaginary)
    )
    return first | second


def _divide(m: sem.Machine, head: Head, a: sem.Array, b: sem.Array) -> sem.Array:
    if is_complex(a):
        quotient = m.function("div", a, b)
        m.unspecified(lambda: _signs_its_zeros_otherwise(quotient, multiply(a, sem.conjugate(b))))
        return quotient
    if not a.element.is_integer:
        return a / b
    m.unspecified(lambda: _traps_elsewhere(a, b))
    return sem.where(b.eq(0), -1, a / b)


def _remainder(m: sem.Machine, head: Head, a: sem.Array, b: sem.Array) -> sem.Array:
    if is_complex(a):
        raise sem.CannotRun("the remainder of complex numbers is not specified")
    if not a.element.is_integer:
        return a % b
    m.unspecified(lambda: _traps_elsewhere(a, b))
    return sem.where(b.eq(0), a, a % b)


def _power(m: sem.Machine, head: Head, base: sem.Array, exponent: sem.Array) -> sem.Array:
    if not base.element.is_integer:
        # NumPy's vectorised `pow` misrounds some squares.
        return m.approximate(sem.where(exponent.eq(2), multiply(base, base), m.function("pow", base, exponent)))
    # XLA reads six bits of the exponent, since more would overflow.
    m.unspecified(lambda: (exponent.convert(F64) >= 64) | ((exponent < 0) & base.eq(0)))
    return sem.where((exponent < 0) & base.ne(1) & base.ne(-1), 0, sem.integer_power(base, exponent))


elementwise("divide", 2, NUMBERS, _divide, transfer=transfers.DIVIDE)
elementwise(
    "remainder", 2, REAL, _remainder, transfer=transfers.REMAINDER
)  # The specification leaves that of complex numbers undecided.
elementwise("power", 2, NUMBERS, _power)

elementwise("and", 2, INTEGERS, plain(operator.and_), same_tensor, commutative=True, transfer=transfers.AND)
elementwise("or", 2, INTEGERS, plain(operator.or_), same_tensor, commutative=True, transfer=transfers.OR)
elementwise("xor", 2, INTEGERS, plain(operator.xor), same_tensor, commutative=True, transfer=transfers.XOR)
elementwise("not", 1, INTEGERS, plain(operator.invert), same_tensor)
elementwise("shift_left", 2, INTEGERS, plain(operator.lshift), transfer=transfers.SHIFT_LEFT)
elementwise(
    "shift_right_arithmetic",
    2,
    INTEGERS,
    plain(lambda a, b: a.signed() >> b.signed()),
    transfer=transfers.SHIFT_RIGHT_SIGNED,
)
elementwise(
    "shift_right_logical",
    2,
    INTEGERS,
    plain(lambda a, b: a.unsigned() >> b.unsigned()),
    transfer=transfers.SHIFT_RIGHT_UNSIGNED,
)
elementwise("popcnt", 1, INTEGERS, plain(lambda x: sem.count_ones(x)), transfer=transfers.COUNT_BITS)
elementwise(
    "count_leading_zeros", 1, INTEGERS, plain(lambda x: sem.count_leading_zeros(x)), transfer=transfers.COUNT_BITS
)

elementwise("ceil", 1, FLOATS, _primitive("ceil"))
elementwise("floor", 1, FLOATS, _primitive("floor"))
elementwise("round_nearest_afz", 1, FLOATS, _primitive("round_away"))
elementwise("round_nearest_even", 1, FLOATS, _primitive("round_even"))
elementwise("is_finite", 1, FLOATS, plain(lambda x: sem.is_finite(x)), to_booleans, gives=INTEGERS)


def _logistic(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    """The specification rounds each step, which may end far from the function."""
    result = x.like(1) / (m.approximate(m.function("exp", -x)) + 1)
    m.unspecified(lambda: not sem.is_accurate("logistic", [x], result))
    return result


def _sqrt(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    return m.function("sqrt", x) if is_complex(x) else sem.primitive("sqrt", x)


elementwise("logistic", 1, INEXACT, _logistic, transfer=transfers.NOT_NEGATIVE)
elementwise("sqrt", 1, INEXACT, _sqrt, transfer=transfers.KEEPS_SIGN)
elementwise("cosine", 1, INEXACT, transcendental("cos"))
elementwise("sine", 1, INEXACT, transcendental("sin"))
elementwise("exponential", 1, INEXACT, transcendental("exp"), transfer=transfers.NOT_NEGATIVE)
elementwise("exponential_minus_one", 1, INEXACT, transcendental("expm1"), transfer=transfers.KEEPS_SIGN)
elementwise("log_plus_one", 1, INEXACT, transcendental("log1p"), transfer=transfers.KEEPS_SIGN)
elementwise("atan2", 2, INEXACT, transcendental("atan2"))
elementwise("rsqrt", 1, INEXACT, transcendental("rsqrt"), transfer=transfers.KEEPS_SIGN)
elementwise("tanh", 1, INEXACT, transcendental("tanh"), transfer=transfers.KEEPS_SIGN)
for _name in ("cbrt", "exp2", "log", "log2", "tan"):
    elementwise(_name, 1, INEXACT, transcendental(_name))


def _sign(x: sem.Array) -> sem.Array:
    if is_complex(x):
        size = abs(x.convert(COMPLEX128))
        unit = sem.make_complex(sem.real(x).convert(F64) / size, sem.imaginary(x).convert(F64) / size)
        return sem.where(size.eq(0), x, unit.convert(x.element))
    return sem.where(x > 0, 1, sem.where(x < 0, -1, x))


def _abs(x: sem.Array) -> sem.Array:
    return abs(x.convert(COMPLEX128)).convert(x.element.members[0]) if is_complex(x) else abs(x)


def _imag(x: sem.Array) -> sem.Array:
    return sem.imaginary(x) if is_complex(x) else sem.Array.full(x.element, x.shape, 0)


elementwise("sign", 1, NUMBERS, plain(_sign), _signed)
elementwise("abs", 1, NUMBERS, plain(_abs), _real_part, gives=REAL, transfer=transfers.ABSOLUTE)
elementwise("real", 1, INEXACT, plain(lambda x: sem.real(x) if is_complex(x) else x), _real_part, gives=FLOATS)
elementwise("imag", 1, INEXACT, plain(_imag), _real_part, gives=FLOATS)
elementwise("complex", 2, FLOATS, plain(lambda a, b: sem.make_complex(a, b)), _complex_type, gives=COMPLEX)


def _compare_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    orders = _ORDERS_BY_KIND.get(operands[0].element.kind, ())
    require(attrs["compare_type"] in ("NOTYPE", *orders), f"{operands[0].element} has no such order")
    return to_booleans(attrs, operands, wanted)


def _sample_compare(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted, dynamic=True).with_element(I1)
    compared = type.with_element(sampling.element(random, REAL, unsigned=True))
    unusual = "TOTALORDER" if compared.is_float else "UNSIGNED"
    order = random.choice(("NOTYPE", unusual, *[natural_order(compared)] * 3))
    return Sample({"comparison_direction": random.choice(DIRECTIONS), "compare_type": order}, [compared] * 2, type)


def _predicate(head: Head) -> str:
    direction = head.attrs["comparison_direction"].lower()
    is_unsigned = not reads_signed(head.operand_types[0]) or head.attrs["compare_type"] == "UNSIGNED"
    return direction if direction in ("eq", "ne") else ("u" if is_unsigned else "s") + direction


def _relation(head: Head) -> tuple[str, bool] | None:
    """Back ends disagree on an order that does not suit the type."""
    type, direction = head.operand_types[0], head.attrs["comparison_direction"]
    return (direction.lower(), reads_signed(type)) if is_natural_order(head.attrs["compare_type"], type) else None


def total_order(m: sem.Machine, x: sem.Array) -> sem.Array:
    """Integers that compare as IEEE's totalOrder does."""
    bits = m.bits(x, integer(x.element.width))
    return sem.where(bits < 0, bits ^ sem.limits(bits.element)[1], bits)


def _compare(m: sem.Machine, head: Head, a: sem.Array, b: sem.Array) -> sem.Array:
    order, direction = head.attrs["compare_type"], head.attrs["comparison_direction"]
    if a.element.is_float and order == "TOTALORDER":
        a, b = total_order(m, a), total_order(m, b)
    elif a.element.is_integer and a.element is not I1 and order in ("SIGNED", "UNSIGNED"):
        # The reference interpreter takes the sign from the type alone.
        m.unspecified(lambda: order != natural_order(a.element) and (a.signed() < 0) ^ (b.signed() < 0))
        a, b = (a.signed(), b.signed()) if order == "SIGNED" else (a.unsigned(), b.unsigned())
    if direction in ("EQ", "NE"):
        return a.eq(b) if direction == "EQ" else a.ne(b)
    if direction in ("GT", "GE"):
        a, b = b, a
    return _less(a, b) if direction in ("LT", "GT") else _less(a, b) | a.eq(b)


elementwise(
    "compare",
    2,
    NUMBERS,
    _compare,
    _compare_type,
    gives=INTEGERS,
    attributes={
        "comparison_direction": enumeration("comparison_direction", *DIRECTIONS),
        "compare_type": enumeration("comparison_type", *ORDERS).optional("NOTYPE"),
    },
    sample=_sample_compare,
    interface=Comparison(_predicate),
    transfer=transfers.comparing(_relation),
)


# The predicate of a select and the bounds of a clamp may be scalars, so neither op is in the class `elementwise`.


def _select_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    type = same_tensor(attrs, operands[1:], wanted)
    if operands[0] is scalar(I1):
        return type
    return common_type([type.with_element(I1), operands[0]]).with_element(type.element)


def _select_constant(position: int, known: Sequence[Type | None], wanted: Type | None) -> Type | None:
    type = wanted or next(filter(None, known[1:]), None)
    return type.with_element(I1) if type and position == 0 else type


def _sample_select(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted, dynamic=True)
    return Sample({}, [scalar(I1) if random.random() < 0.2 else type.with_element(I1), type, type], type)


define(
    "select",
    3,
    takes=INTEGERS,
    gives=NUMBERS,
    infer=_select_type,
    axes=aligned,
    constant_type=_select_constant,
    sample=_sample_select,
    meaning=plain(lambda *operands: sem.where(*operands)),
    transfer=transfers.SELECT,
)


def _clamp_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    type = same_tensor(attrs, operands[1:2], wanted)
    common_type([type, *(each for each in operands if each is not scalar(type))])
    return type


def _sample_clamp(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted)
    low, high = (random.choice((type, type, scalar(type))) for _ in range(2))
    return Sample({}, [low, type, high], type)


define(
    "clamp",
    3,
    takes=REAL,
    infer=_clamp_type,
    axes=aligned,
    work=ops.per_element(2),
    sample=_sample_clamp,
    meaning=plain(lambda low, x, high: minimum(maximum(x, low), high)),
    transfer=transfers.CLAMP,
)
