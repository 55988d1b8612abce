"""Mutable memory. A buffer is a strided view; the machine reads and writes it, since it knows which lanes run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from congrue.engine.ir.affine import AffineMap, parse_map
from congrue.engine.ir.text import inside, split
from congrue.engine.ir.types import I1, I64, Type, integer
from congrue.engine.semantics.arrays import Array, concatenate, stack, where
from congrue.engine.semantics.derived import put


@dataclass(eq=False)
class Storage:
    """One allocation. Where several threads share it, they are consecutive lanes of the machine."""

    contents: Array  # flat
    lanes: int
    freed: Array | None = None  # a boolean per lane
    is_constant: bool = False
    # Others that lie in the same memory, each with the bit at which it starts. They may have other element types.
    overlaps: list[tuple["Storage", int]] = field(default_factory=list)

    def meets(self, other: "Storage") -> bool:
        return other is self or any(other is each for each, _ in self.overlaps)

    def mirror(self, places: Array) -> None:
        """Pass what was just written at these places on to the overlapping storages."""
        written = put(Array.full(I1, self.contents.shape, 0), places, Array.of(I1, 1))
        for other, start in self.overlaps:
            element, mine, theirs = other.contents.element, self.contents, other.contents
            unit = math.gcd(mine.element.width, element.width)
            if mine.element is not element:
                mine, theirs = _in_units(mine, unit), _in_units(theirs, unit)
            mask = written[np.arange(mine.size) // (self.contents.element.width // unit)]
            shift = start // unit
            low, high = max(-shift, 0), min(theirs.size, mine.size - shift)
            if low < high:
                common = slice(low + shift, high + shift)
                middle = where(mask[common], mine[common], theirs[low:high])
                joined = concatenate([theirs[:low], middle, theirs[high:]])
                other.contents = joined if joined.element is element else _from_units(joined, element)


def _in_units(x: Array, unit: int) -> Array:
    """Little-endian."""
    bits = x.bitcast(integer(x.element.width, "u"))
    return stack([(bits >> at).convert(integer(unit, "u")) for at in range(0, x.element.width, unit)], -1).flatten()


def _from_units(units: Array, element: Type) -> Array:
    unit, whole = units.element.width, integer(element.width, "u")
    count = element.width // unit
    bits = units[::count].convert(whole)
    for at in range(1, count):
        bits = bits | units[at::count].convert(whole) << at * unit
    return bits.bitcast(element)


@dataclass(frozen=True)
class Buffer:
    """Make a view with `dataclasses.replace`."""

    storage: Storage
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @staticmethod
    def holding(contents: Array, lanes: int = 1) -> "Buffer":
        return Buffer(Storage(contents.flatten(), lanes), contents.shape, row_major(contents.shape))

    @property
    def element(self) -> Type:
        return self.storage.contents.element

    def positions(self) -> Array:
        """Where each element lies in the storage."""
        grids = np.indices(self.shape, sparse=True)
        return Array.of(I64, np.asarray(sum((grid * step for grid, step in zip(grids, self.strides)), self.offset)))


def row_major(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@lru_cache(maxsize=1024)
def strided_layout(type: Type) -> tuple[Any, tuple[Any, ...]] | None:
    """The offset and the strides that a memref type spells out, with None for a dynamic one."""
    if type.encoding.startswith("affine_map<"):
        return _linear_layout(parse_map(split(type.encoding)[0]))
    if not type.encoding.startswith("strided<"):
        return None
    strides, *offset = split(inside(split(type.encoding)[0]))
    texts = [offset[0].partition(":")[2] if offset else "0", *split(strides[1:-1])]
    first, *rest = (None if "?" in each else int(each) for each in texts)
    return first, tuple(rest)


def _linear_layout(map: AffineMap) -> tuple[int, tuple[int, ...]] | None:
    if len(map.results) != 1 or map.symbols or map.results[0].divisors():
        return None
    offset, *ends = (map.evaluate([int(axis == one) for axis in range(map.dims)])[0] for one in range(-1, map.dims))
    return offset, tuple(end - offset for end in ends)


def extent(type: Type, shape: Sequence[int]) -> int:
    """About how many elements lie in the memory of such a buffer, gaps included."""
    offset, strides = strided_layout(type) or (0, ())
    spanned = (offset or 0) + sum(abs(stride or 0) * max(size - 1, 0) for stride, size in zip(strides, shape)) + 1
    return max(math.prod(shape), spanned if strides else 0)


def memory_space(type: Type) -> list[str]:
    return [each for each in split(type.encoding) if not each.startswith(("strided<", "affine_map<"))]
