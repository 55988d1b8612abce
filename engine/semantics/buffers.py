"""Mutable memory. A buffer is a strided view; the machine reads and writes it, since it knows which lanes run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from congrue.engine.ir.affine import AffineMap, parse_map
from congrue.engine.ir.text import inside, split
from congrue.engine.ir.types import I1, I64, Type, integer, parse_type
from congrue.engine.memory import cached_for_run
from congrue.engine.semantics import CannotRun, TooLarge
from congrue.engine.semantics.arrays import Array, concatenate, stack, where
from congrue.engine.semantics.derived import imaginary, iota, make_complex, put, real

_WIDEST_LAYOUT = 1 << 22  # elements, with the gaps between them


@dataclass(eq=False)
class Storage:
    """One allocation. Where several threads share it, they are consecutive lanes of the machine."""

    contents: Array  # flat
    lanes: int
    freed: Array | None = None  # a boolean per lane
    is_constant: bool = False
    may_be_freed: bool = True  # false on the stack, and for a global
    touched: set[int] | None = None  # if it is given, it gains some of the places that are read or written
    # Others that lie in the same memory, each with the bit at which it starts. They may have other element types.
    overlaps: list[tuple[Storage, int]] = field(default_factory=list)
    # One allocation may be seen in several element types: each is a storage of its own, which overlaps the others.
    base: Storage | None = None
    start: int = 0  # bytes past the start of the base
    is_blank: bool = False  # it has not been accessed, so its contents may still change their type
    has_open_place: bool = False  # it may be the memory that it has replaced or copied
    address: int | None = None  # once something has asked for it
    misalignment: int = 0  # bytes by which its address lies past a round one

    @property
    def root(self) -> Storage:
        return self.base or self

    def free(self, where: Array) -> None:
        for each in (self, *(other for other, _ in self.overlaps)):
            each.freed = where if each.freed is None else each.freed | where

    def retyped(self, element: Type, start: int = 0) -> Storage:
        """The same memory as elements of this type, from so many bytes past the start of the allocation."""
        root = self.root
        bits = root.contents.size * stored_bits(root.contents.element)
        count, leftover = divmod(max(bits - 8 * start, 0), stored_bits(element))
        if root.is_blank and not (start or leftover):
            root.contents = Array.poisoned(element, (count,))
        root.is_blank = False
        neighbours = [(root, 0), *root.overlaps]
        for each, _ in neighbours:
            if each.root is root and each.contents.element is element and each.start == start:
                return each
        made = replace(root, contents=Array.poisoned(element, (count,)), touched=None, base=root, start=start)
        made.overlaps = [(each, at - 8 * start) for each, at in neighbours]
        for each, at in made.overlaps:
            each.overlaps.append((made, -at))
            each._pass_on(Array.full(I1, each.contents.shape, 0), made, -at)
        return made

    def meets(self, other: Storage) -> bool:
        return other is self or any(other is each for each, _ in self.overlaps)

    def mirror(self, places: Array, values: Array) -> None:
        """Pass what was just written at these places on to the overlapping storages."""
        element, written = self.contents.element, None
        for other, start in self.overlaps:
            shift, misfit = divmod(start, stored_bits(element))
            if other.contents.element is element and not misfit:
                other.contents = put(other.contents, where(places < 0, -1, places - shift), values)
                continue
            if written is None:
                written = put(Array.full(I1, self.contents.shape, 0), places, Array.of(I1, 1))
            self._pass_on(written, other, start)

    def _pass_on(self, written: Array, other: Storage, start: int) -> None:
        """Also where the other holds poison: one poison byte makes a whole element so, and hides the rest of it."""
        element, mine, theirs = other.contents.element, self.contents, other.contents
        unit = math.gcd(stored_bits(mine.element), stored_bits(element), start)
        if mine.element is not element or unit < stored_bits(element):
            mine, theirs = _in_units(mine, unit), _in_units(theirs, unit)
        mask = written[np.arange(mine.size) // (stored_bits(self.contents.element) // unit)]
        shift = start // unit
        low, high = max(-shift, 0), min(theirs.size, mine.size - shift)
        if low < high:
            common, old = slice(low + shift, high + shift), theirs[low:high]
            middle = where(mask[common] if old.poison is None else mask[common] | old.poison, mine[common], old)
            joined = concatenate([theirs[:low], middle, theirs[high:]])
            other.contents = joined if joined.element is element else _from_units(joined, element)


def stored_bits(element: Type) -> int:
    """The room that an element takes in memory: a whole number of bytes, which is a power of two."""
    if element.kind == "complex":
        return 2 * stored_bits(element.members[0])
    return max(8, 1 << (element.width - 1).bit_length())


def require_unpadded(scalar: Type, vector: Sequence[int]) -> None:
    """A buffer holds vectors as consecutive scalars. Back ends do so only where a row's size is a power of two."""
    if vector and (vector[-1].bit_count() != 1 or scalar.width != stored_bits(scalar)):
        raise CannotRun(f"back ends pad or pack a vector of {vector[-1]} x {scalar} in a buffer")


def _in_units(x: Array, unit: int) -> Array:
    """Cut each element into units of memory, the least significant first."""
    if x.element.kind == "complex":
        x = stack([real(x), imaginary(x)], -1).flatten()
    room = stored_bits(x.element)
    bits = x.bitcast(integer(x.element.width, "u")).convert(integer(room, "u"))
    if unit > room:
        return _from_units(bits, integer(unit, "u"))
    return stack([(bits >> at).convert(integer(unit, "u")) for at in range(0, room, unit)], -1).flatten()


def _from_units(units: Array, element: Type) -> Array:
    """The inverse of `_in_units`. An element whose spare bits are not zero is poison."""
    unit, room = units.element.width, stored_bits(element)
    count, whole = room // unit, integer(room, "u")
    bits = units[::count].convert(whole)
    for at in range(1, count):
        bits = bits | units[at::count].convert(whole) << at * unit
    if element.kind == "complex":
        parts = _in_units(bits, room // 2)
        return make_complex(*(_from_units(parts[at::2], element.members[0]) for at in range(2)))
    if room > element.width:
        bits = bits.poison_where((bits >> element.width).frozen().ne(0)).convert(integer(element.width, "u"))
    return bits.bitcast(element)


class Layout(NamedTuple):
    """Where a buffer's elements lie, counted in whole elements, as a memref's descriptor has it."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int


@dataclass(frozen=True)
class Buffer:
    """A view of scalars. Where a memref's elements are vectors, their axes come last and are contiguous."""

    storage: Storage
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    vector_rank: int = 0

    @staticmethod
    def holding(contents: Array, lanes: int = 1) -> Buffer:
        return Buffer(Storage(contents.flatten(), lanes), contents.shape, row_major(contents.shape))

    @property
    def element(self) -> Type:
        return self.storage.contents.element

    @property
    def is_whole(self) -> bool:
        """Whether it is all of its storage, in order."""
        is_plain = type(self.storage) is Storage and not self.offset and self.strides == row_major(self.shape)
        return is_plain and math.prod(self.shape) == self.storage.contents.size

    @property
    def vector(self) -> tuple[int, ...]:
        return self.shape[len(self.shape) - self.vector_rank :]

    @property
    def layout(self) -> Layout:
        if not self.vector_rank:
            return Layout(self.shape, self.strides, self.offset)
        rank, size = len(self.shape) - self.vector_rank, math.prod(self.vector)
        return Layout(self.shape[:rank], tuple(each // size for each in self.strides[:rank]), self.offset // size)

    def viewed(self, shape: Sequence[int], strides: Sequence[int], offset: int) -> Buffer:
        """The same memory and elements in another layout."""
        if vector := self.vector:
            size = math.prod(vector)
            strides, offset = (*(each * size for each in strides), *row_major(vector)), offset * size
        return replace(self, shape=(*shape, *vector), strides=tuple(strides), offset=offset)

    def completed(self, indices: Sequence[Array]) -> Sequence[Array]:
        """An index for each axis. Those that are left out, such as a vector's, are taken whole and come last."""
        rest = self.shape[len(indices) :]
        if not rest:
            return indices
        given = (each.reshape((*each.shape, *[1] * len(rest))) for each in indices)
        return [*given, *(iota(I64, rest, axis) for axis in range(len(rest)))]

    def positions(self) -> Array:
        """Where each element lies in the storage."""
        if math.prod(self.shape) > max(self.storage.contents.size, _WIDEST_LAYOUT):
            raise TooLarge(f"a view of shape {list(self.shape)} is too large")
        return _positions(self.shape, self.strides, self.offset)


@cached_for_run(4)
def _positions(shape: tuple[int, ...], strides: tuple[int, ...], offset: int) -> Array:
    grids = np.indices(shape, sparse=True)
    return Array.of(I64, np.asarray(sum((grid * step for grid, step in zip(grids, strides)), offset)))


def place_among(buffer: Buffer, owners: Sequence[Buffer]) -> Array:
    """Whose memory it is, and its offset and strides there. Whoever writes to a buffer sees which others change."""
    storage = buffer.storage
    number = next((number for number, each in enumerate(owners) if each.storage.root is storage.root), len(owners))
    place = [0] * (2 + len(buffer.shape))
    if 0 in buffer.shape:
        return Array.of(I64, np.array(place))
    if storage.is_constant or storage.has_open_place:  # Nobody may write to a constant.
        return Array.poisoned(I64, (len(place),))
    place[0] = number
    if number < len(owners):
        place[1:] = (
            buffer.offset - owners[number].offset + 8 * storage.start // stored_bits(buffer.element),
            *(step * (size > 1) for step, size in zip(buffer.strides, buffer.shape)),
        )
    made = Array.of(I64, np.array(place))
    return made if storage.freed is None else made.poison_where(storage.freed)


def element_parts(type: Type) -> tuple[Type, tuple[int, ...]]:
    """The scalars of a memref type, and the shape of the vector that they make in each element."""
    element = type.element
    if element.kind != "vector":
        return element, ()
    if not element.is_static:
        raise CannotRun(f"{type} has no meaning")
    return element.element, element.shape


def as_scalars(type: Type) -> Type:
    """The type of a value's contents: in a memref, the axes of a vector element follow the others."""
    if type.kind != "memref" or type.element.kind != "vector" or not (type.is_ranked and type.element.is_static):
        return type
    scalars = parse_type(f"memref<{', '.join([type.element.element.text, *memory_space(type)])}>")
    return scalars.with_shape(type.shape + type.element.shape)


def row_major(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@lru_cache(maxsize=1024)
def strided_layout(type: Type) -> tuple[Any, tuple[Any, ...]] | None:
    """The offset and the strides that a memref type spells out, with None for a dynamic one."""
    if type.encoding.startswith("affine_map<"):
        return _open_layout(parse_map(split(type.encoding)[0]))
    if not type.encoding.startswith("strided<"):
        return None
    strides, *offset = split(inside(split(type.encoding)[0]))
    texts = [offset[0].partition(":")[2] if offset else "0", *split(strides[1:-1])]
    first, *rest = (None if "?" in each else int(each) for each in texts)
    return first, tuple(rest)


def static_strides(type: Type) -> tuple[int | None, ...]:
    """Those of a ranked memref type, whether it spells them out or not."""
    if layout := strided_layout(type):
        return layout[1]
    inner = (type.shape[axis + 1 :] for axis in range(len(type.shape)))
    return tuple(None if None in each else math.prod(each) for each in inner)


def linear_layout(map: AffineMap, symbols: Sequence[int]) -> tuple[int, tuple[int, ...]] | None:
    """The offset and the strides that a map has for these symbols, if it has any."""
    if len(map.results) != 1 or map.results[0].divisors():
        return None
    points = ([int(axis == one) for axis in range(map.dims)] for one in range(-1, map.dims))
    offset, *ends = (map.evaluate([*point, *symbols])[0] for point in points)
    return offset, tuple(end - offset for end in ends)


def _open_layout(map: AffineMap) -> tuple[Any, tuple[Any, ...]] | None:
    """A map's layout, if each of its symbols is the offset or one stride. Numbers beyond any index stand for them."""
    marks = [1 << (64 << number) for number in range(min(map.symbols, 16))]
    if len(marks) < map.symbols or not (found := linear_layout(map, marks)):
        return None
    numbers = [found[0], *found[1]]
    large = [each for each in numbers if abs(each) >> 63]
    if len(set(large).intersection(marks)) < len(large):
        return None
    offset, *strides = (None if each in large else each for each in numbers)
    return offset, tuple(strides)


def spaced(
    type: Type, shape: Sequence[int], spacing: Sequence[int] | None, known: tuple[Any, tuple[Any, ...]] | None = None
) -> tuple[int, tuple[int, ...], int]:
    """The offset, the strides and the size of its memory, with a spacing for what neither the type nor `known` says."""
    usual = (0, row_major(shape)) if type.is_ranked else (None, (None,) * len(shape))
    given, open_strides = known or strided_layout(type) or usual
    start, step, padding, *is_transposed = spacing or (0, 1, 0)
    strides: list[Any] = list(open_strides)
    sign, step = -1 if step < 0 and given is None else 1, abs(step)
    for axis in range(len(shape))[:: 1 if any(is_transposed) and set(strides) == {None} else -1]:
        strides[axis] = sign * step if strides[axis] is None else strides[axis]
        step = max(step, abs(strides[axis]) * shape[axis]) + padding
    spans = [stride * max(size - 1, 0) for stride, size in zip(strides, shape)]
    backwards = -sum(span for span in spans if span < 0)
    offset = start + backwards if given is None else given
    size = offset + sum(span for span in spans if span > 0) + 1
    if not offset and tuple(strides) == row_major(shape):
        return 0, tuple(strides), math.prod(shape)
    if offset < backwards or size > _WIDEST_LAYOUT:
        raise TooLarge(f"the memory of {type} cannot be laid out")
    return offset, tuple(strides), size


def is_crowded(buffer: Buffer) -> bool:
    """Whether two of its elements lie in one place."""
    places = buffer.positions()
    return len(np.unique(places.data)) < places.size


def is_spaced(type: Type) -> bool:
    """Whether a memref type leaves its offset or a stride open."""
    layout = strided_layout(type)
    return not type.is_ranked or (layout is not None and None in (layout[0], *layout[1]))


def misfits(layout: Layout, offset: int | None, strides: Sequence[int | None]) -> Any:
    """Whether it lies otherwise than these numbers say, of which None says nothing. A compiled loop gets an Array."""
    found = offset is not None and layout.offset != offset
    for size, step, own in zip(layout.shape, strides, layout.strides):
        if step is not None:
            found = found | ((size > 1) & (own != step))
    return found


def fits(buffer: Buffer, type: Type) -> bool:
    """Whether the buffer lies as a memref type of its rank says."""
    return not misfits(buffer.layout, *strided_layout(type) or (0, row_major(buffer.layout.shape)))


def extent(type: Type, shape: Sequence[int]) -> int:
    """About how many elements lie in the memory of such a buffer, gaps included."""
    offset, strides = strided_layout(type) or (0, ())
    spanned = (offset or 0) + sum(abs(stride or 0) * max(size - 1, 0) for stride, size in zip(strides, shape)) + 1
    return max(math.prod(shape), spanned if strides else 0)


def memory_space(type: Type) -> list[str]:
    return [each for each in split(type.encoding) if not each.startswith(("strided<", "affine_map<"))]
