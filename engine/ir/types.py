"""Interned types: two types are equal only if they are the same object."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakValueDictionary

from congrue.engine.ir.text import inside, split
from congrue.engine.memory import cached_for_run

Shape = tuple[Any, ...]  # an int per static dimension, None per dynamic one

INDEX_WIDTH: ContextVar[int] = ContextVar("index_width", default=64)

_INTEGER = re.compile(r"([su]?)i(\d+)")
_FLOAT = re.compile(r"(?:b?f|tf)(\d+)(?:E\d+M\d+\w*)?")
_SHAPED = re.compile(r"(tensor|vector|memref)\s*<\s*((?:(?:\d+|\?|\*|\[\d+\])\s*x\s*)*)(.*)>", re.S)
_LLVM_STRUCT = re.compile(r'!llvm\.struct<\s*(?:"[^"]*"\s*,\s*)?(?:packed\s*)?\((.*)\)\s*>', re.S)
_LLVM_ARRAY = re.compile(r"!llvm\.array<\s*(\d+)\s*x(.*)>", re.S)
_LARGEST_ARRAY = 1 << 12  # scalars or vectors, of one that is a tuple; a larger one is only the type of some memory
_interned: WeakValueDictionary[str, Type] = WeakValueDictionary()


@contextmanager
def index_width(bits: int) -> Iterator[None]:
    """Read `index` as this many bits wide."""
    token = INDEX_WIDTH.set(bits)
    try:
        yield
    finally:
        INDEX_WIDTH.reset(token)


class Type:
    """Make one with `parse_type`, `tensor` or `integer`.

    `kind` is int, index, float, complex, tensor, vector, memref, tuple, function, results or other.
    A scalar is its own `element` and has the shape (). `results` stands for the several results of one op.
    A struct or an array of the `llvm` dialect is a tuple.
    """

    __slots__ = (
        "__weakref__", "_dimensions", "_width", "element", "encoding", "is_float", "is_integer", "is_ranked",
        "is_shaped", "is_static", "kind", "members", "outputs", "shape", "text",
    )  # fmt: skip

    def __init__(self, text: str, kind: str, width: int = 0) -> None:
        self.text, self.kind, self._width = text, kind, width
        self.element: Type = self
        self.shape: Shape = ()  # empty when unranked too: ask `is_ranked`
        self.encoding = ""  # a tensor's encoding, or a memref's layout and memory space
        self.members: tuple[Type, ...] = ()  # of a tuple, complex or results; a function's inputs
        self.outputs: tuple[Type, ...] = ()  # of a function
        self._dimensions = ""
        self.is_shaped = False
        self.is_ranked = self.is_static = True
        # These two are about the elements. Booleans and `index` are integers.
        self.is_integer, self.is_float = kind in ("int", "index"), kind == "float"

    def __repr__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[Any, ...]:
        return (results, (self.members,)) if self.kind == "results" else (parse_type, (self.text,))

    @property
    def width(self) -> int:
        """Bits per element; for `index`, the width now in force."""
        return INDEX_WIDTH.get() if self.element.kind == "index" else self.element._width

    @property
    def rank(self) -> int | None:
        return len(self.shape) if self.is_ranked else None

    @property
    def size(self) -> int | None:
        """The number of elements, where it is static."""
        return math.prod(self.shape) if self.is_static else None

    @property
    def is_index(self) -> bool:
        return self.element.kind == "index"

    @property
    def is_bool(self) -> bool:
        return self.element.text == "i1"

    @property
    def is_unsigned(self) -> bool:
        return self.element.kind == "int" and self.element.text[0] == "u"

    @property
    def is_signless(self) -> bool:
        return self.is_integer and self.element.text[0] == "i"

    def with_element(self, element: Type) -> Type:
        return _shaped(self.kind, self._dimensions, element, self.encoding) if self.is_shaped else element

    def with_shape(self, shape: Iterable[int | None]) -> Type:
        """The same elements in another shape; a scalar becomes a tensor."""
        return _with_shape(self, *shape)


@cached_for_run(1 << 14, typed=True)
def _with_shape(type: Type, *shape: int | None) -> Type:
    dimensions = "".join("?x" if size is None else f"{size}x" for size in shape)
    if "-" in dimensions:
        raise ValueError(f"negative size in {dimensions}{type.element}")
    return _shaped(type.kind if type.is_shaped else "tensor", dimensions, type.element, type.encoding)


@cached_for_run(1 << 14)
def parse_type(text: str) -> Type:
    """The type that `text` spells. A dialect's type is kept as text, of kind `other`."""
    return _read(text.strip())


def tensor(shape: Iterable[int | None] | None, element: Type) -> Type:
    """A tensor type, unranked if `shape` is None."""
    return _shaped("tensor", "*x", element, "") if shape is None else element.with_shape(shape)


def integer(width: int, sign: str = "") -> Type:
    return parse_type(f"{sign}i{width}")


def function(inputs: Iterable[Type], outputs: Iterable[Type]) -> Type:
    inputs, outputs = tuple(inputs), tuple(outputs)
    bare = len(outputs) == 1 and outputs[0].kind != "function"
    text = f"({_join(inputs)}) -> " + (_join(outputs) if bare else f"({_join(outputs)})")
    made = _intern(text, "function", members=inputs)
    made.outputs = outputs
    return made


def results(members: Iterable[Type]) -> Type:
    """The type of an op as a term: its one result's, or all of them together."""
    members = tuple(members)
    return members[0] if len(members) == 1 else _intern(f"results({_join(members)})", "results", members=members)


def llvm_member(text: str) -> Type:
    """A type as it is spelled inside one of the `llvm` dialect, where that dialect's prefix may be left out."""
    type = parse_type(text)
    return parse_type(f"!llvm.{type}") if type.kind == "other" and not type.text.startswith("!") else type


def llvm_array(type: Type) -> tuple[int, Type] | None:
    """The length and the member of an `!llvm.array`."""
    found = _LLVM_ARRAY.fullmatch(type.text)
    return (int(found[1]), llvm_member(found[2])) if found else None


def _join(types: Iterable[Type]) -> str:
    return ", ".join(each.text for each in types)


def _intern(text: str, kind: str, width: int = 0, members: tuple[Type, ...] = ()) -> Type:
    made = _interned.get(text)
    if made is None:
        made = _interned[text] = Type(text, kind, width)
        made.members = members
    return made


@cached_for_run(1 << 14)
def _shaped(kind: str, dimensions: str, element: Type, encoding: str) -> Type:
    made = _intern(f"{kind}<{dimensions}{element.text}{encoding and ', '}{encoding}>", kind)
    if not made.is_shaped:
        made.element, made.encoding, made._dimensions = element, encoding, dimensions
        made.is_integer, made.is_float = element.kind in ("int", "index"), element.kind == "float"
        made.is_ranked = dimensions != "*x"
        if made.is_ranked:
            made.shape = tuple(int(size) if size.isdigit() else None for size in dimensions.split("x")[:-1])
        made.is_static = made.is_ranked and None not in made.shape
        made.is_shaped = True
    return made


def _read(text: str) -> Type:
    if found := _INTEGER.fullmatch(text):
        return _intern(text, "int", int(found[2]))
    if found := _FLOAT.fullmatch(text):
        return _intern(text, "float", int(found[1]))
    if (found := _SHAPED.fullmatch(text)) and (parts := split(found[3])):
        return _shaped(found[1], "".join(found[2].split()), parse_type(parts[0]), ", ".join(parts[1:]))
    if text.startswith(("tuple<", "complex<")) and text.endswith(">"):
        kind, members = text[: text.index("<")], tuple(map(parse_type, split(inside(text))))
        width = 2 * members[0].width if kind == "complex" and members else 0
        return _intern(f"{kind}<{_join(members)}>", kind, width, members)
    if text.startswith("(") and len(sides := split(text, "->")) == 2:
        inputs, outputs = (split(side[1:-1]) if side.startswith("(") else [side] for side in sides)
        return function(map(parse_type, inputs), map(parse_type, outputs))
    if found := _LLVM_STRUCT.fullmatch(text):
        return _intern(text, "tuple", members=tuple(map(llvm_member, split(found[1]))))
    if found := _LLVM_ARRAY.fullmatch(text):
        length, member = int(found[1]), llvm_member(found[2])
        if length * _leaves(member) <= _LARGEST_ARRAY:
            return _intern(text, "tuple", members=(member,) * length)
    return _intern(text, "index" if text == "index" else "other")


def _leaves(type: Type) -> int:
    """How many values make one of this type, at least 1."""
    if array := llvm_array(type):
        return max(array[0] * _leaves(array[1]), 1)
    return max(sum(map(_leaves, type.members)), 1)


INDEX, I1, I8, I16, I32, I64 = map(parse_type, ("index", "i1", "i8", "i16", "i32", "i64"))
F16, BF16, F32, F64 = map(parse_type, ("f16", "bf16", "f32", "f64"))
