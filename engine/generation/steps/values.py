"""A value of a program being drafted, with what its type hides, and the spelling of attributes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

Known = int | None  # None where only the run knows


@dataclass(frozen=True)
class Val:
    """Without a name it stands for a type. It prints as its name."""

    element: str
    kind: str = "scalar"  # or tensor, vector, memref
    sizes: tuple[int, ...] = ()  # those that the run is meant to have
    hidden: frozenset[int] = frozenset()  # the axes that the type writes as `?`
    layout: tuple[Known, ...] = ()  # a memref's strides and then its offset, unless it is contiguous
    name: str = ""
    below: int = 0  # an index is known to be less than this, and not negative
    is_affine: bool = False  # an index may be an operand of an affine map

    def __str__(self) -> str:
        return self.name

    @property
    def type(self) -> str:
        if self.kind == "scalar":
            return self.element
        layout = ""
        if self.layout:
            *strides, offset = map(_spelled, self.layout)
            layout = f", strided<{listed(strides)}, offset: {offset}>"
        return f"{self.kind}<{''.join(f'{_spelled(size)}x' for size in self.shape)}{self.element}{layout}>"

    @property
    def shape(self) -> tuple[Known, ...]:
        return tuple(None if axis in self.hidden else size for axis, size in enumerate(self.sizes))

    @property
    def rank(self) -> int:
        return len(self.sizes)

    @property
    def count(self) -> int:
        return math.prod(self.sizes)

    @property
    def is_float(self) -> bool:
        return "f" in self.element

    @property
    def width(self) -> int:
        return int(self.element.lstrip("bfiu")) if self.element != "index" else 64

    @property
    def addressing(self) -> tuple[Known, ...]:
        """The strides and then the offset, whether the type states them or not."""
        return self.layout or (*(product(self.shape[axis + 1 :]) for axis in range(self.rank)), 0)

    def but(self, **changes: Any) -> Val:
        """A type that differs from this one as said."""
        return replace(self, **{"name": "", "below": 0, "is_affine": False, **changes})

    def of(self, element: str) -> Val:
        return self.but(element=element)

    def shaped(self, sizes: Iterable[int], hidden: Iterable[int] = (), kind: str = "") -> Val:
        return Val(self.element, kind or self.kind, tuple(sizes), frozenset(hidden))

    def along(self, axes: Iterable[int]) -> Val:
        """The type with these of its axes, in this order."""
        axes = list(axes)
        return self.shaped((self.sizes[n] for n in axes), (at for at, n in enumerate(axes) if n in self.hidden))

    def resized(self, axis: int, size: int) -> Val:
        return self.shaped((*self.sizes[:axis], size, *self.sizes[axis + 1 :]), self.hidden)

    @property
    def scalar(self) -> Val:
        return Val(self.element)


INDEX, BOOLEAN = Val("index"), Val("i1")


def _spelled(number: Known) -> str:
    return "?" if number is None else str(number)


def product(factors: Sequence[Known]) -> Known:
    return 0 if 0 in factors else None if None in factors else math.prod(filter(None, factors))


def commas(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def listed(items: Iterable[object]) -> str:
    return f"[{commas(items)}]"


def types(values: Iterable[Val]) -> str:
    return commas(each.type for each in values)


def typed(values: Sequence[Val]) -> str:
    return f"{commas(values)} : {types(values)}" if values else ""


def array(numbers: Iterable[int], element: str = "i64") -> str:
    text = commas(numbers)
    return f"array<{element}{text and ': '}{text}>"


def boolean(truth: bool) -> str:
    return str(truth).lower()


def affine_map(dimensions: int, results: Iterable[int | str]) -> str:
    """A number among the results names a dimension."""
    spelled = (f"d{each}" if isinstance(each, int) else each for each in results)
    return f"affine_map<({commas(f'd{n}' for n in range(dimensions))}) -> ({commas(spelled)})>"
