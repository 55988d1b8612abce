"""The integer ops of `arith`. The `index` dialect has the same meanings."""

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from congrue.engine import semantics as sem
from congrue.engine.analysis import transfers
from congrue.engine.analysis.transfers import Transfer
from congrue.engine.dialects import _scalar
from congrue.engine.dialects._flags import define
from congrue.engine.dialects._scalar import INT, INTEGERS, define_cast, define_test, define_uniform
from congrue.engine.ir import attributes, types
from congrue.engine.ir.attributes import Attribute
from congrue.engine.ir.types import I1, Type
from congrue.engine.ops import OVERFLOW, Attrs, Effect, Sample, per_element, require
from congrue.engine.ops.interfaces import Comparison

if TYPE_CHECKING:
    from random import Random

    from congrue.engine.heads import Head

Meaning = Callable[..., Any]

PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_DIVISION_FLOPS = 4


def _read(x: sem.Array, signed: bool) -> sem.Array:
    return x.signed() if signed else x.unsigned()


def _promises(head: Head) -> list[bool]:
    """For each overflow flag, whether it speaks of signed numbers."""
    return [flag == "nsw" for flag in OVERFLOW if flag in head.flags]


def _overflows(function: Meaning, a: sem.Array, b: sem.Array, result: sem.Array, signed: bool) -> sem.Array:
    a, b, result = (_read(each.frozen(), signed) for each in (a, b, result))
    if function is operator.mul:
        width = a.element.width
        if not result.symbolic and ((a | b) >> max(width // 2 - 1, 0)).never() and width > 1:
            return result < result  # Twice a word's width is slow, and most factors are small.
        return (sem.widened(a, width) * sem.widened(b, width)).ne(sem.widened(result, width))
    if function is operator.add:
        return (result < a).ne(b < 0) if signed else result < a
    return (result > a).ne(b < 0) if signed else a < b


def _wrapping(function: Meaning) -> Meaning:
    def meaning(machine: sem.Machine, head: Head, a: sem.Array, b: sem.Array) -> sem.Array:
        result = function(a, b)
        for signed in _promises(head) if head.flags else ():
            result = result.poison_where(_overflows(function, a, b, result, signed))
        return result

    return meaning


def _division(signed: bool, result: Callable[[sem.Array, sem.Array], sem.Array]) -> Meaning:
    def meaning(machine: sem.Machine, head: Head, a: sem.Array, b: sem.Array) -> sem.Array:
        a, b = _read(a, signed), _read(machine.defined(b, "a divisor"), signed)
        machine.undefined(b.eq(0), "division by zero")
        if signed and not (by_minus_one := b.eq(-1)).never():
            # Poison may become any value, the minimum too.
            lowest = a.frozen().eq(sem.limits(a.element)[0]) | a.is_poison()
            machine.undefined(by_minus_one & lowest, "signed division overflows")
        return result(a, b).poison_where((a % b).ne(0)) if "exact" in head.flags else result(a, b)

    return meaning


def _ceiling(a: sem.Array, b: sem.Array) -> sem.Array:
    quotient = a / b
    return sem.where((a % b).ne(0) & (a < 0).eq(b < 0), quotient + 1, quotient)


def _floor(a: sem.Array, b: sem.Array) -> sem.Array:
    quotient = a / b
    return sem.where((a % b).ne(0) & (a < 0).ne(b < 0), quotient - 1, quotient)


def _too_far(amount: sem.Array) -> sem.Array:
    return amount.unsigned() > amount.element.width - 1


def _shift_left(machine: sem.Machine, head: Head, a: sem.Array, amount: sem.Array) -> sem.Array:
    result = a << amount
    for signed in _promises(head):
        result = result.poison_where((_read(result, signed) >> _read(amount, signed)).ne(_read(a, signed)).frozen())
    return result.poison_where(_too_far(amount))


def _shift_right(signed: bool) -> Meaning:
    def meaning(machine: sem.Machine, head: Head, a: sem.Array, amount: sem.Array) -> sem.Array:
        a, amount = _read(a, signed), _read(amount, signed)
        result = a >> amount
        if "exact" in head.flags:
            result = result.poison_where((result << amount).ne(a))
        return result.poison_where(_too_far(amount))

    return meaning


def _extreme(name: str, signed: bool) -> Meaning:
    return lambda machine, head, a, b: getattr(sem, name)(_read(a, signed), _read(b, signed))


def _bitwise(function: Meaning) -> Meaning:
    return lambda machine, head, a, b: function(a, b)


def compare(predicate: str, a: sem.Array, b: sem.Array) -> sem.Array:
    if predicate in ("eq", "ne"):
        return a.eq(b) if predicate == "eq" else a.ne(b)
    signed = predicate[0] == "s"
    return getattr(operator, predicate[1:])(_read(a, signed), _read(b, signed))


def resize(signed: bool) -> Meaning:
    """The meaning of a cast from an integer, which it reads as signed or as unsigned."""

    def meaning(machine: sem.Machine, head: Head, x: sem.Datum) -> sem.Datum:
        if type(x) is sem.Buffer:  # what bufferization makes of a cast of a tensor
            if sem.strided_layout(head.type):
                raise sem.CannotRun(f"a cast to {head.type} has no meaning")
            return machine.allocate(meaning(machine, head, machine.load(x)))
        result = _read(x, signed).convert(head.type.element)
        return result.poison_where(x.signed() < 0) if "nneg" in head.flags else result

    return meaning


def _truncate(machine: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    result = x.convert(head.type.element)
    for signed in _promises(head):
        result = result.poison_where(_read(result, signed).convert(x.element).ne(x))
    return result


def _entry(meaning: Meaning, transfer: Transfer | None, *flags: str, **more: Any) -> dict[str, Any]:
    return {"meaning": meaning, "transfer": transfer, "flags": flags, **more}


def _dividing(signed: bool, result: Meaning, transfer: Transfer | None, *flags: str) -> dict[str, Any]:
    return _entry(_division(signed, result), transfer, *flags, effect=Effect.TRAPS, work=per_element(_DIVISION_FLOPS))


# By their names in `arith` and in `index`.
BINARY: dict[tuple[str, str], dict[str, Any]] = {
    ("addi", "add"): _entry(_wrapping(operator.add), transfers.ADD, *OVERFLOW, commutative=True),
    ("subi", "sub"): _entry(_wrapping(operator.sub), transfers.SUBTRACT, *OVERFLOW),
    ("muli", "mul"): _entry(_wrapping(operator.mul), transfers.MULTIPLY, *OVERFLOW, commutative=True),
    ("divsi", "divs"): _dividing(True, operator.truediv, transfers.DIVIDE_SIGNED, "exact"),
    ("divui", "divu"): _dividing(False, operator.truediv, transfers.DIVIDE_UNSIGNED, "exact"),
    ("ceildivsi", "ceildivs"): _dividing(True, _ceiling, transfers.DIVIDE_CEILING),
    ("ceildivui", "ceildivu"): _dividing(False, _ceiling, None),
    ("floordivsi", "floordivs"): _dividing(True, _floor, transfers.DIVIDE_FLOOR),
    ("remsi", "rems"): _dividing(True, operator.mod, transfers.REMAINDER_SIGNED),
    ("remui", "remu"): _dividing(False, operator.mod, transfers.REMAINDER_UNSIGNED),
    ("andi", "and"): _entry(_bitwise(operator.and_), transfers.AND, commutative=True),
    ("ori", "or"): _entry(_bitwise(operator.or_), transfers.OR, commutative=True),
    ("xori", "xor"): _entry(_bitwise(operator.xor), transfers.XOR, commutative=True),
    ("shli", "shl"): _entry(_shift_left, transfers.SHIFT_LEFT, *OVERFLOW),
    ("shrsi", "shrs"): _entry(_shift_right(True), transfers.SHIFT_RIGHT_SIGNED, "exact"),
    ("shrui", "shru"): _entry(_shift_right(False), transfers.SHIFT_RIGHT_UNSIGNED, "exact"),
    ("maxsi", "maxs"): _entry(_extreme("maximum", True), transfers.MAXIMUM_SIGNED, commutative=True),
    ("maxui", "maxu"): _entry(_extreme("maximum", False), transfers.MAXIMUM_UNSIGNED, commutative=True),
    ("minsi", "mins"): _entry(_extreme("minimum", True), transfers.MINIMUM_SIGNED, commutative=True),
    ("minui", "minu"): _entry(_extreme("minimum", False), transfers.MINIMUM_UNSIGNED, commutative=True),
}

for (_name, _), _description in BINARY.items():
    define_uniform(f"arith.{_name}", 2, INTEGERS, "integer_binary", **_description)


def relation(predicate: str) -> tuple[str, bool]:
    """A predicate's name without its sign, and whether it is signed."""
    return predicate[-2:], predicate[0] == "s"


def define_comparison(name: str, kinds: frozenset[str], attribute: str, spelling: Attribute) -> None:
    define_test(
        name,
        2,
        kinds,
        attributes={attribute: spelling},
        meaning=lambda machine, head, a, b: compare(head.attrs[attribute], a, b),
        transfer=transfers.comparing(lambda head: relation(head.attrs[attribute])),
        interface=Comparison(lambda head: head.attrs[attribute]),
    )


define_comparison("arith.cmpi", INTEGERS, "predicate", attributes.numbered(*PREDICATES))


def one_is_index(source: Type, target: Type) -> bool:
    return source.is_index != target.is_index


SIGNED_CAST = _entry(resize(True), transfers.RESIZE_SIGNED)
UNSIGNED_CAST = _entry(resize(False), transfers.RESIZE_UNSIGNED, "nneg")

define_cast("arith.extsi", INT, INT, lambda a, b: a.width < b.width, **SIGNED_CAST)
define_cast("arith.extui", INT, INT, lambda a, b: a.width < b.width, **UNSIGNED_CAST)
define_cast(
    "arith.trunci", INT, INT, lambda a, b: a.width > b.width, **_entry(_truncate, transfers.TRUNCATE, *OVERFLOW)
)
define_cast("arith.index_cast", INTEGERS, INTEGERS, one_is_index, **SIGNED_CAST)
define_cast("arith.index_castui", INTEGERS, INTEGERS, one_is_index, **UNSIGNED_CAST)


def _define_extended(name: str, meaning: Meaning, carries: bool, commutative: bool = True) -> None:
    def infer(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
        type = operands[0]
        require(type is operands[1], "the operands differ in type")
        _scalar.require_numbers(type, INTEGERS)
        return types.results([type, type.with_element(I1) if carries else type])

    def sample(random: Random, wanted: Type | None) -> Sample | None:
        type = _scalar.sample_type(random, wanted.members[0] if wanted and wanted.members else wanted, INTEGERS)
        return Sample({}, [type, type], infer({}, [type, type], None)) if type else None

    define(name, 2, takes=INTEGERS, infer=infer, sample=sample, meaning=meaning, commutative=commutative)


def _on_one_shape(meaning: Meaning) -> Meaning:
    def checked(machine: sem.Machine, head: Head, a: sem.Array, b: sem.Array) -> list[sem.Array]:
        machine.undefined(a.shape != b.shape, "the operands' shapes disagree")
        return meaning(a, b)

    return checked


def _full_product(signed: bool) -> Meaning:
    def product(a: sem.Array, b: sem.Array) -> list[sem.Array]:
        width = a.element.width
        return [a * b, sem.widened(_read(a, signed), width) * sem.widened(_read(b, signed), width) >> width]

    return _on_one_shape(product)


_define_extended("arith.mulsi_extended", _full_product(True), carries=False)
_define_extended("arith.mului_extended", _full_product(False), carries=False)
_define_extended("arith.addui_extended", _on_one_shape(lambda a, b: [a + b, compare("ult", a + b, a)]), carries=True)
_define_extended(
    "arith.subui_extended", _on_one_shape(lambda a, b: [a - b, compare("ult", a, b)]), carries=True, commutative=False
)
