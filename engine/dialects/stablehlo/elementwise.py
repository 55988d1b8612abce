"""StableHLO's constants and the ops that work element by element."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from congrue.engine import ops, sampling
from congrue.engine.analysis.ranges import reads_signed
from congrue.engine.dialects.stablehlo.common import (
    FLOATS,
    INEXACT,
    INTEGERS,
    NUMBERS,
    REAL,
    Infer,
    common_type,
    define,
    enumeration,
    is_tensor,
    sample_tensor,
    scalar,
    shape_of,
)
from congrue.engine.heads import Head
from congrue.engine.ir import attributes, types
from congrue.engine.ir.types import I1, Type
from congrue.engine.ops import Attrs, Sample, Work, require
from congrue.engine.ops.axes import AxisMap, aligned
from congrue.engine.ops.interfaces import Comparison

if TYPE_CHECKING:
    from random import Random

DIRECTIONS = ("EQ", "NE", "GE", "GT", "LE", "LT")
ORDERS = ("NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED")
_ORDERS_BY_KIND = {"int": ("SIGNED", "UNSIGNED"), "float": ("FLOAT", "TOTALORDER"), "complex": ("FLOAT",)}


def natural_order(type: Type) -> str:
    """The `compare_type` that an absent one stands for."""
    return "FLOAT" if not type.is_integer else "UNSIGNED" if type.is_unsigned or type.is_bool else "SIGNED"


def same_tensor(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(is_tensor(operands[0]), f"StableHLO does not compute on {operands[0]}")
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


def _complex(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    type = same_tensor(attrs, operands, wanted)
    require(type.element in (types.F32, types.F64), "complex numbers are made of f32 or f64")
    return type.with_element(types.parse_type(f"complex<{type.element}>"))


def elementwise(name: str, arity: int, takes: frozenset[str], infer: Infer = no_booleans, **more: Any) -> None:
    """Its classes are `elementwise`, `hlo_elementwise`, and `hlo_unary` or `hlo_binary` if it has no attributes."""
    classes = ["elementwise", "hlo_elementwise"]
    if arity < 3 and "attributes" not in more and not more.get("explicit_type"):
        classes.append("hlo_unary" if arity == 1 else "hlo_binary")
    define(name, arity, takes=takes, infer=infer, classes=classes, **more)


def _constant(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    type = attrs["value"].type
    require(is_tensor(type) and type.is_static, f"StableHLO has no constants of {type}")
    return type


def constant_work(head: Head) -> Work:
    """A splat is stored as one element."""
    return Work(bytes=ops.size_in_bytes(head.type if head.attrs["value"].bits is None else head.type.element))


define("constant", attributes={"value": attributes.CONSTANT}, is_constant=True, infer=_constant, work=constant_work)

for _name in ("add", "multiply"):
    elementwise(_name, 2, NUMBERS, same_tensor, commutative=True)
for _name in ("maximum", "minimum"):  # those of complex numbers run, but with NaNs they obey no law
    elementwise(_name, 2, REAL, same_tensor, commutative=True)
for _name in ("and", "or", "xor"):
    elementwise(_name, 2, INTEGERS, same_tensor, commutative=True)
for _name in ("subtract", "divide", "power"):
    elementwise(_name, 2, NUMBERS)
elementwise("remainder", 2, REAL)  # the specification leaves that of complex numbers undecided
for _name in ("shift_left", "shift_right_arithmetic", "shift_right_logical"):
    elementwise(_name, 2, INTEGERS)
for _name in ("popcnt", "count_leading_zeros"):
    elementwise(_name, 1, INTEGERS)
for _name in ("ceil", "floor", "round_nearest_afz", "round_nearest_even"):
    elementwise(_name, 1, FLOATS)
for _name in (
    "cbrt", "cosine", "exp2", "exponential", "exponential_minus_one", "log", "log2", "log_plus_one", "logistic",
    "rsqrt", "sine", "sqrt", "tan", "tanh",
):  # fmt: skip
    elementwise(_name, 1, INEXACT)
elementwise("atan2", 2, INEXACT)
elementwise("fma", 3, FLOATS, work=ops.per_element(2))
elementwise("not", 1, INTEGERS, same_tensor)
elementwise("negate", 1, NUMBERS)
elementwise("sign", 1, NUMBERS, _signed)
elementwise("abs", 1, NUMBERS, _real_part, gives=REAL)
elementwise("real", 1, INEXACT, _real_part, gives=FLOATS)
elementwise("imag", 1, INEXACT, _real_part, gives=FLOATS)
elementwise("complex", 2, FLOATS, _complex, gives=frozenset({"complex"}))
elementwise("is_finite", 1, FLOATS, to_booleans, gives=INTEGERS)


def _reduce_precision(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(attrs["exponent_bits"] >= 1 and attrs["mantissa_bits"] >= 0, "too few bits")
    return same_tensor(attrs, operands, wanted)


def _sample_reduce_precision(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted, FLOATS)
    exponent, mantissa = random.choice((2, 4, 5, 8, 11)), random.choice((0, 2, 3, 7, 10, 23, 52))
    return Sample({"exponent_bits": exponent, "mantissa_bits": mantissa}, [type], type)


elementwise(
    "reduce_precision",
    1,
    FLOATS,
    _reduce_precision,
    attributes={"exponent_bits": attributes.integer("i32"), "mantissa_bits": attributes.integer("i32")},
    sample=_sample_reduce_precision,
)


def _convert(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(wanted and is_tensor(wanted))
    assert wanted is not None
    return same_tensor(attrs, operands, wanted).with_element(wanted.element)


def _sample_convert(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted, dynamic=True)
    source = type.element if random.random() < 0.15 else sampling.element(random, REAL, unsigned=True)
    return Sample({}, [type.with_element(source)], type)


elementwise("convert", 1, NUMBERS, _convert, gives=NUMBERS, explicit_type=True, sample=_sample_convert)


def _bitcast(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    assert wanted is not None
    narrow, wide = sorted((operands[0], wanted), key=lambda type: type.width)
    require((narrow.element.kind == "complex") == (wide.element.kind == "complex"), "only one side is complex")
    pieces, rest = divmod(wide.width, narrow.width)
    require(not rest and shape_of(narrow) == shape_of(wide) + ((pieces,) if pieces > 1 else ()), "the bits differ")
    return wanted


def _sample_bitcast(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted)
    alike = {8: ("i8", "ui8", "f8E5M2"), 16: ("i16", "f16", "bf16"), 32: ("i32", "ui32", "f32"), 64: ("i64", "f64")}
    source = types.parse_type(random.choice(alike.get(type.width, (type.element.text,))))
    if type.width in (16, 32) and random.random() < 0.2:
        return Sample({}, [types.tensor((*type.shape, type.width // 8), types.I8)], type)
    return Sample({}, [type.with_element(source)], type)


def _bitcast_axes(head: Head) -> AxisMap:
    """The pieces of a wide element lie along the narrow side's last axis."""
    source, rank = len(head.operand_types[0].shape), len(head.type.shape)
    return AxisMap((tuple(range(source)),), rank, range(source, rank))


define(
    "bitcast_convert", 1, gives=NUMBERS, infer=_bitcast, axes=_bitcast_axes, explicit_type=True, sample=_sample_bitcast
)


def _compare(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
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


elementwise(
    "compare",
    2,
    NUMBERS,
    _compare,
    gives=INTEGERS,
    attributes={
        "comparison_direction": enumeration("comparison_direction", *DIRECTIONS),
        "compare_type": enumeration("comparison_type", *ORDERS).optional("NOTYPE"),
    },
    sample=_sample_compare,
    interface=Comparison(_predicate),
)


# The predicate of a select and the bounds of a clamp may be scalars, so neither op is in the class `elementwise`.


def _select(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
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


def _clamp(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    type = same_tensor(attrs, operands[1:2], wanted)
    common_type([type, *(each for each in operands if each is not scalar(type))])
    return type


def _sample_clamp(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted)
    low, high = (random.choice((type, type, scalar(type))) for _ in range(2))
    return Sample({}, [low, type, high], type)


define(
    "select",
    3,
    takes=INTEGERS,
    gives=NUMBERS,
    infer=_select,
    axes=aligned,
    constant_type=_select_constant,
    sample=_sample_select,
)
define("clamp", 3, takes=REAL, infer=_clamp, axes=aligned, work=ops.per_element(2), sample=_sample_clamp)
