"""Constants, structs and arrays."""

import re
from collections.abc import Callable, Sequence

from congrue.engine import semantics as sem
from congrue.engine.dialects.llvm.entries import define, head_of
from congrue.engine.dialects.llvm.layout import element_of
from congrue.engine.dialects.vector.common import shape_of
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import TEXT, array
from congrue.engine.ir.constants import Constant, parse_constant
from congrue.engine.ir.text import split, unescaped
from congrue.engine.ir.types import I8, Type, index_width
from congrue.engine.ops import Twin

_POSITION = {"position": array()}
_SPECIAL = re.compile(r"#llvm\.(zero|undef|poison)")


def _filled(type: Type, make: Callable[[Type, Sequence[int]], sem.Array]) -> sem.Datum:
    if type.kind != "tuple":
        return make(element_of(type), shape_of(type))
    made = {member: _filled(member, make) for member in set(type.members)}
    return tuple(made[member] for member in type.members)


def zero(type: Type) -> sem.Datum:
    return _filled(type, lambda element, shape: sem.Array.full(element, shape, 0))


def _elements_in(text: str, element: Type) -> sem.Array:
    """What a string or a constant spells. Its own type may be `index`, or a float that LLVM holds as an integer."""
    if text.startswith('"'):
        return sem.Array.of(I8, list(unescaped(text[1:-1])))
    constant = parse_constant(text)
    if constant.bits is not None:
        return sem.Array.from_constant(_splat(constant, element)).broadcast_to(shape_of(constant.type))
    with index_width(64):
        x = sem.Array.from_constant(constant)
        return x.convert(element) if x.element.is_integer == element.is_integer else x.bitcast(element)


def _splat(constant: Constant, type: Type) -> Constant:
    if constant.type.is_float and (type.is_integer or type.element is constant.type.element):
        return Constant.of_bits(type, constant.bits or 0)
    with index_width(64):
        return Constant.of(type, constant.value)


def nested(x: sem.Array, type: Type) -> sem.Datum:
    """The elements, in order, as arrays of arrays of this type."""
    if type.kind != "tuple":
        return x.reshape(shape_of(type))
    rows = x.reshape((len(type.members), x.size // max(len(type.members), 1)))
    return tuple(nested(rows[number], member) for number, member in enumerate(type.members))


def constant_value(text: str, type: Type) -> sem.Datum:
    if special := _SPECIAL.fullmatch(text):
        return zero(type) if special[1] == "zero" else _filled(type, sem.Array.poisoned)
    if text.startswith("["):
        members = type.members or [type.element] * len(split(text[1:-1]))
        parts = [constant_value(*pair) for pair in zip(split(text[1:-1]), members)]
        return tuple(parts) if type.kind == "tuple" else sem.stack(parts)
    innermost = type
    while innermost.members:
        innermost = innermost.members[0]
    try:
        return nested(_elements_in(text, element_of(innermost)), type)
    except ValueError, TypeError:
        raise sem.CannotRun(f"a constant of type {type} cannot be read") from None


def _plain_constant(head: Head) -> Head | None:
    """As an `arith.constant`, the search for inputs knows its value."""
    text, type = head.attrs["value"], head.type
    if not (type.is_integer or type.is_float) or not type.is_static or text.startswith(("[", "#", '"')):
        return None
    constant = parse_constant(text)
    if constant.type is not type and constant.bits is not None:
        constant = _splat(constant, type)
    return head_of("arith.constant", (), type, value=constant) if constant.type is type else None


def _members(whole: sem.Datum, at: int) -> tuple[sem.Datum, ...]:
    if type(whole) is not tuple or not 0 <= at < len(whole):
        raise sem.CannotRun("a struct or an array has no such member, or is too long to be a value")
    return whole


def _extract(m: sem.Machine, head: Head, whole: sem.Datum) -> sem.Datum:
    for at in head.attrs["position"]:
        whole = _members(whole, at)[at]
    return whole


def _inserted(whole: sem.Datum, position: Sequence[int], part: sem.Datum) -> sem.Datum:
    if not position:
        return part
    at = position[0]
    return (*_members(whole, at)[:at], _inserted(whole[at], position[1:], part), *whole[at + 1 :])


def _poison(m: sem.Machine, head: Head) -> sem.Datum:
    return _filled(head.type, sem.Array.poisoned)


define(
    "mlir.constant",
    0,
    lambda m, head: constant_value(head.attrs["value"], head.type),
    attributes={"value": TEXT},
    twin=Twin("arith.constant", _plain_constant),
)
define("mlir.zero", 0, lambda m, head: zero(head.type))
define("mlir.poison", 0, _poison)
define("mlir.undef", 0, _poison)
define("extractvalue", 1, _extract, attributes=_POSITION)
define(
    "insertvalue", 2, lambda m, head, whole, part: _inserted(whole, head.attrs["position"], part), attributes=_POSITION
)
