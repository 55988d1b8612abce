"""Kinds of attribute: how the text of one becomes a plain, hashable Python value, and back."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from congrue.engine.ir.constants import parse_constant
from congrue.engine.ir.nodes import Op
from congrue.engine.ir.text import inside, split
from congrue.engine.ir.types import parse_type

REQUIRED: Any = type("Required", (), {"__repr__": lambda _: "required"})()
DYNAMIC = -(2**63)  # how MLIR marks a size, offset or stride that an operand gives


@dataclass(frozen=True)
class Attribute:
    """`read` raises ValueError for text it does not understand, and the op is then left as it is."""

    read: Callable[[str], Any]
    write: Callable[[Any], str]
    default: Any = REQUIRED  # the value when absent; it is not written
    resolve: Callable[[Any, Op], Any] | None = None  # looks what was read up in the enclosing module
    choices: tuple[Any, ...] = ()  # every value, where there are few
    samples: tuple[Any, ...] = ()  # some values, for the verifier to try where it cannot step from one to the next

    def optional(self, default: Any = None) -> Attribute:
        return replace(self, default=default)


class Struct(Mapping[str, Any]):
    """A structured attribute. Its fields read as items or as Python attributes."""

    __slots__ = ("_fields", "_hash")

    def __init__(self, **fields: Any) -> None:
        self._fields = {name: freeze(value) for name, value in fields.items()}
        self._hash = hash(frozenset(self._fields.items()))

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(name)
        return self._fields[name]

    def __iter__(self) -> Any:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Struct) and self._fields == other._fields

    def __repr__(self) -> str:
        return "struct(" + ", ".join(f"{name}={value!r}" for name, value in self._fields.items()) + ")"

    def replace(self, **fields: Any) -> Struct:
        return Struct(**{**self._fields, **fields})


def freeze(value: Any) -> Any:
    """Lists and ranges as tuples, sets as frozensets."""
    if type(value) in (list, tuple, range):
        return tuple([each if type(each) is int else freeze(each) for each in value])
    return frozenset(value) if type(value) is set else value


def read_plain(text: str) -> Any:
    """Integers, booleans, strings and arrays of them, however typed; anything else stays text."""
    if text.startswith("array<"):
        return tuple(map(read_plain, split(inside(text).partition(":")[2])))
    if text.startswith("[") and text.endswith("]"):
        return tuple(map(read_plain, split(text[1:-1])))
    if text.startswith("dense<"):
        return freeze(parse_constant(text).array().tolist())
    if text.startswith('"'):
        return text[1:-1]
    if number := re.fullmatch(r"(-?\d+)(?:\s*:\s*\w+)?", text):
        return int(number[1])
    return {"true": True, "false": False}.get(text, text)


def write_plain(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(write_plain, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _is_integers(value: Any) -> bool:
    """One of 64 bits, or nested lists of them."""
    if isinstance(value, tuple):
        return all(map(_is_integers, value))
    return isinstance(value, int) and DYNAMIC <= value < 2**64


def _expecting(kind: type) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        value = read_plain(text)
        if not isinstance(value, kind) or (kind is not str and not _is_integers(value)):
            raise ValueError(f"expected {kind.__name__}, found {text}")
        return value

    return read


read_integers = _expecting(tuple)


def integer(type: str = "i64") -> Attribute:
    return Attribute(_expecting(int), lambda value: f"{value} : {type}")


def array(element: str = "i64") -> Attribute:
    """`array<i64: 1, 2>` as a tuple."""
    return Attribute(
        read_integers,
        lambda values: f"array<{element}: {write_plain(values)[1:-1]}>" if values else f"array<{element}>",
    )


def list_of(item: Attribute) -> Attribute:
    """`[a, b]` as a tuple."""
    return Attribute(
        lambda text: tuple(map(item.read, split(text[1:-1]))),
        lambda values: f"[{', '.join(map(item.write, values))}]",
        samples=tuple((each,) * length for each in item.choices for length in (1, 2)),
    )


def numbered(*names: str) -> Attribute:
    """An enumeration stored as its case's number, such as the predicate of `arith.cmpi`; read as the name."""
    return Attribute(
        lambda text: names[_expecting(int)(text)], lambda name: f"{names.index(name)} : i64", choices=names
    )


def named(spelling: str, *names: str) -> Attribute:
    """An enumeration written as `spelling`, such as `#gpu<dim {}>`; `#gpu.dim<x>` and `"x"` are read too."""

    def read(text: str) -> str:
        words = re.findall(r"\w+", text)
        if not words or words[-1] not in names:
            raise ValueError(f"expected one of {', '.join(names)}, found {text}")
        return words[-1]

    return Attribute(read, spelling.format, choices=names)


def struct(name: str, **defaults: Any) -> Attribute:
    """`#name<field = value, …>` as a Struct that has every field; a REQUIRED one is an integer."""

    def read(text: str) -> Struct:
        given = {field: read_plain(value) for field, value in (split(p, "=") for p in split(inside(text)))}
        fields = {**defaults, **given}
        if len(fields) != len(defaults) or REQUIRED in fields.values():
            raise ValueError(f"expected the fields {', '.join(defaults)}, found {text}")
        for field, value in given.items():
            kind = int if defaults[field] is REQUIRED else type(defaults[field])
            if kind in (int, tuple) and not (isinstance(value, kind) and _is_integers(value)):
                raise ValueError(f"expected integers for {field}, found {text}")
        return Struct(**fields)

    def write(value: Struct) -> str:
        fields = [f"{key} = {write_plain(value[key])}" for key in defaults if value[key] != defaults[key]]
        return f"#{name}<{', '.join(fields)}>"

    return Attribute(read, write)


BOOLEAN = Attribute(_expecting(bool), write_plain, choices=(False, True))
UNIT = Attribute(lambda _: True, lambda _: "", default=False, choices=(False, True))
STRING = Attribute(_expecting(str), '"{}"'.format)  # escapes stay as they are
SYMBOL = Attribute(lambda text: text[1:].strip('"'), '@"{}"'.format)
NESTED_INTEGERS = Attribute(read_integers, write_plain)
TYPE = Attribute(parse_type, str)
CONSTANT = Attribute(parse_constant, str)
TEXT = Attribute(str, str)  # carried along, never looked into
