"""The float ops of `arith`. The interpreter applies fast-math flags, so no meaning mentions them."""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from congrue.engine import semantics as sem
from congrue.engine.analysis import transfers
from congrue.engine.dialects._fixed import define_in_place
from congrue.engine.dialects._scalar import FLOAT, INT, define_cast, define_test, define_uniform
from congrue.engine.dialects.arith.integers import Meaning, resize
from congrue.engine.ir import attributes, types
from congrue.engine.ir.constants import float_dtype, float_info
from congrue.engine.ops import FAST_MATH, per_element

if TYPE_CHECKING:
    from congrue.engine.heads import Head

PREDICATES = (
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true",
)  # fmt: skip
_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")
_ROUNDING = replace(attributes.numbered(*_MODES), write=lambda name: f"{_MODES.index(name)} : i32", default=None)


def define_float(name: str, arity: int, function: Callable[..., Any], flops: float = 1, **description: Any) -> None:
    """An op on floats of one type, from a function of the machine and the operands."""
    description.update(flags=FAST_MATH, work=per_element(flops))
    define_uniform(name, arity, FLOAT, meaning=lambda machine, head, *xs: function(machine, *xs), **description)


def _ignoring_nan(extreme: str, ties_are_free: bool) -> Meaning:
    def function(machine: sem.Machine, a: sem.Array, b: sem.Array) -> sem.Array:
        result = sem.where(sem.is_nan(a), b, sem.where(sem.is_nan(b), a, getattr(sem, extreme)(a, b)))
        result = _computed(result).poison_where(b.is_poison())
        if not ties_are_free:
            return result
        return machine.either("zero tie", a.eq(b) & sem.sign_bit(a).ne(sem.sign_bit(b)), result, result.__neg__)

    return function


def _computed(x: sem.Array) -> sem.Array:
    return sem.Array(x.element, x.data, x.poison, x.symbolic, computed=True)


define_float("arith.addf", 2, lambda _, a, b: a + b, commutative=True, transfer=transfers.ADD)
define_float("arith.subf", 2, lambda _, a, b: a - b, transfer=transfers.SUBTRACT)
define_float("arith.mulf", 2, lambda _, a, b: a * b, commutative=True, transfer=transfers.MULTIPLY)
define_float("arith.divf", 2, lambda _, a, b: a / b, flops=4, transfer=transfers.DIVIDE)
define_float("arith.remf", 2, lambda _, a, b: a % b, flops=8)
define_float("arith.negf", 1, lambda _, a: -a)
define_float(
    "arith.maximumf", 2, lambda _, a, b: _computed(sem.maximum(a, b)), commutative=True, transfer=transfers.MAXIMUM
)
define_float(
    "arith.minimumf", 2, lambda _, a, b: _computed(sem.minimum(a, b)), commutative=True, transfer=transfers.MINIMUM
)
define_float("arith.maxnumf", 2, _ignoring_nan("maximum", True), commutative=True)
define_float("arith.minnumf", 2, _ignoring_nan("minimum", True), commutative=True)
define_float("arith.maximumnumf", 2, _ignoring_nan("maximum", False), commutative=True)
define_float("arith.minimumnumf", 2, _ignoring_nan("minimum", False), commutative=True)


def is_below_normal(x: sem.Array) -> sem.Array:
    return abs(x) < float(float_info(float_dtype(x.element)).smallest_normal)


define_float("arith.flush_denormals", 1, lambda _, x: sem.where(is_below_normal(x), sem.copy_sign(x.like(0), x), x))

_ORDERED: dict[str, Meaning] = {
    "eq": lambda a, b: a.eq(b),
    "ne": lambda a, b: (a < b) | (a > b),
    **{name: getattr(operator, name) for name in ("gt", "ge", "lt", "le")},
}


def _compare(machine: sem.Machine, head: Head, a: sem.Array, b: sem.Array) -> sem.Array:
    predicate = head.attrs["predicate"]
    if predicate[0] == "o" and predicate != "ord":
        return _ORDERED[predicate[1:]](a, b)
    unordered = sem.is_nan(a) | sem.is_nan(b)
    if predicate in ("ord", "uno"):
        return unordered if predicate == "uno" else ~unordered
    if predicate in ("true", "false"):
        return unordered | 1 if predicate == "true" else unordered & 0
    return unordered | _ORDERED[predicate[1:]](a, b)


define_test(
    "arith.cmpf",
    2,
    FLOAT,
    attributes={"predicate": attributes.numbered(*PREDICATES)},
    flags=FAST_MATH,
    meaning=_compare,
)


def _round(machine: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    element, mode = head.type.element, head.attrs.get("roundingmode")
    if element is _EXPONENT:  # It has no sign and no zero, and MLIR's folder and expansion take the nearest size.
        x = sem.maximum(abs(x).convert(types.F64), _LEAST_EXPONENT)
    nearest = x.convert(element)
    if element.width < 8:  # these formats have only finite numbers
        nearest = nearest.poison_where(~sem.is_finite(x))
    if mode in (None, "to_nearest_even") or machine.settings.unrounded:
        return nearest
    if not sem.is_infinite(nearest.like(float("inf"))).data[0]:
        raise sem.CannotRun(f"rounding {mode} into {element}")
    # The other candidate is the neighbour on the far side of x.
    bits, exact, rounded = (
        nearest.bitcast(types.integer(element.width)),
        x.convert(types.F64),
        nearest.convert(types.F64),
    )
    grew, shrank = abs(rounded) > abs(exact), abs(rounded) < abs(exact)
    inner, outer = (bits - 1).bitcast(element), (bits + 1).bitcast(element)
    if mode == "to_nearest_away":
        return sem.where(shrank & (outer.convert(types.F64) - exact).eq(exact - rounded), outer, nearest)
    outwards = {"downward": x < 0, "upward": x > 0, "toward_zero": x < x}[mode]
    return sem.where(outwards & shrank, outer, sem.where(~outwards & grew, inner, nearest))


def _extend(machine: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    """Where it undoes a truncation and both may be contracted, the rounding between them may be left out."""
    result = _round(machine, head, x)
    earlier = machine.op.operands[0].op if machine.op and machine.op.name == "arith.extf" else None
    truncation = machine.head(earlier) if earlier and earlier.name == "arith.truncf" else None
    if not earlier or not truncation or truncation.operand_types[0] is not head.type:
        return result
    if "contract" not in machine.settings.allow | (head.flags & truncation.flags):
        return result
    original = machine.value(earlier.operands[0])
    return machine.either("skipped rounding", ~sem.identical(result, original), result, original.frozen)


def _to_integer(sign: str) -> Meaning:
    def meaning(machine: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
        target = types.integer(head.type.width, sign)
        return x.convert(target).poison_where(~sem.fits_integer(x, target))

    return meaning


def _bitcast(machine: sem.Machine, head: Head, x: sem.Datum) -> sem.Datum:
    if type(x) is sem.Buffer:
        return replace(x, storage=x.storage.retyped(head.type.element, x.storage.start))
    return machine.bits(x, head.type.element)


_ROUNDS = {"attributes": {"roundingmode": _ROUNDING}, "flags": FAST_MATH, "meaning": _round}

define_cast("arith.extf", FLOAT, FLOAT, lambda a, b: a.width < b.width, flags=FAST_MATH, meaning=_extend)
define_cast("arith.truncf", FLOAT, FLOAT, lambda a, b: a.width > b.width, **_ROUNDS)
define_cast("arith.convertf", FLOAT, FLOAT, lambda a, b: a.width == b.width and a is not b, **_ROUNDS)
define_cast("arith.sitofp", INT, FLOAT, lambda a, b: True, meaning=resize(True))
define_cast("arith.uitofp", INT, FLOAT, lambda a, b: True, meaning=resize(False), flags=("nneg",))
define_cast("arith.fptosi", FLOAT, INT, lambda a, b: True, meaning=_to_integer("s"))
define_cast("arith.fptoui", FLOAT, INT, lambda a, b: True, meaning=_to_integer("u"))
define_cast(
    "arith.bitcast",
    INT | FLOAT,
    INT | FLOAT,
    lambda a, b: a.width == b.width,
    meaning=_bitcast,
)


def _scaled(machine: sem.Machine, head: Head, x: sem.Array, scale: sem.Array) -> sem.Array:
    """Only the exponent of the scale counts. The product or quotient is taken in the wider type."""
    if scale.element.width >= 16:
        scale = machine.compute("arith.truncf", scale, element=_EXPONENT)
    if head.op.name == "arith.scaling_extf":
        return machine.compute("arith.mulf", x.convert(head.type.element), scale.convert(head.type.element))
    return _round(machine, head, machine.compute("arith.divf", x, scale.convert(x.element)))


_EXPONENT, _LEAST_EXPONENT = types.parse_type("f8E8M0FNU"), 2.0**-127

define_in_place("arith.scaling_extf", 2, _scaled)
define_in_place("arith.scaling_truncf", 2, _scaled, attributes={"roundingmode": _ROUNDING})
