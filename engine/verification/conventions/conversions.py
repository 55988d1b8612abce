"""How one value of the signature that is judged, the outer one, is passed to or from a function of another type.

It is *held* as one value of a built-in type: its contents recoded, and perhaps put in a buffer. A function in the
`llvm` dialect then gets that value in the parts that its calling convention has for it.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from congrue.engine.ir.types import I1, Shape, Type, parse_type
from congrue.engine.semantics import TooLarge
from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.buffers import Buffer, is_crowded, memory_space, static_strides, strided_layout
from congrue.engine.semantics.derived import put
from congrue.engine.semantics.interpreter import Machine
from congrue.engine.semantics.lanes import FALSE
from congrue.engine.semantics.opaque import new_buffer
from congrue.engine.semantics.outcomes import Datum
from congrue.engine.verification.conventions.parts import Parts, lowerings
from congrue.engine.verification.conventions.recodings import (
    UNCHANGED,
    Recoding,
    extents,
    has_map,
    recoding,
    scalar,
    shapes_agree,
)


@dataclass(frozen=True)
class Conversion:
    outer: Type  # narrowed to the values that the held type admits too
    held: Type
    parts: Parts
    recoding: Recoding | None = None  # None passes the value itself, so that a buffer stays the same memory

    @property
    def copies(self) -> bool:
        """Whether the function works on a copy of an outer buffer."""
        return self.outer.kind == "memref" and self.recoding is not None

    @property
    def index_width(self) -> int | None:
        is_lowered = scalar(self.outer).is_index and not scalar(self.held).is_index
        return scalar(self.held).width if is_lowered else self.parts.index_width

    def copying(self) -> Conversion:
        """The same, on a copy. Both programs must work on one if either does, or only one would see overlaps."""
        if self.outer.kind != "memref" or self.copies:
            return self
        return replace(self, recoding=UNCHANGED)

    def hold(self, m: Machine, value: Datum, spacing: Sequence[int] | None = None) -> Datum:
        if self.recoding is None:
            return value
        contents = self.recoding.encode(m.snapshot(value))
        if self.held.kind != "memref":
            return contents
        buffer = new_buffer(m, self.held, contents, spacing)
        if self.held.encoding and is_crowded(buffer):
            raise TooLarge(f"the sizes do not fit the strides of {self.held}")
        return buffer

    def contents(self, m: Machine, held: Datum, shape: Shape | None = None) -> Datum:
        """The outer contents that a held value stands for."""
        held = m.snapshot(held)
        return self.recoding.decode(held, extents(self.outer) if shape is None else shape) if self.recoding else held

    def release(self, m: Machine, held: Datum, shape: Shape | None = None) -> Datum:
        """The inverse of `hold`."""
        if self.recoding is None:
            return held
        if isinstance(held, Buffer) and held.storage.freed is not None and not self.copies:
            m.undefined(held.storage.freed, "a buffer that stands for a tensor has been freed")
        contents = self.contents(m, held, shape)
        return new_buffer(m, self.outer, contents) if self.copies else contents


def written_gaps(buffer: Buffer) -> Array:
    """For one from `new_buffer`: the places between its elements that no longer hold poison."""
    contents = buffer.storage.contents
    if contents.size == math.prod(buffer.shape):
        return FALSE
    return put(~contents.is_poison(), buffer.positions(), Array.of(I1, 0))


def _layout(type: Type) -> tuple[int | None, ...]:
    """The offset and the strides, with None for what the type leaves open."""
    if layout := strided_layout(type):
        return layout[0], *layout[1]
    return 0, *(-1 if step is None else step for step in static_strides(type))  # no type spells one that a size fixes


def _admits(general: Type, special: Type) -> bool:
    """Whether every layout of the second memref type is one of the first."""
    if not (general.is_ranked and special.is_ranked):
        return not general.is_ranked
    if has_map(general) or has_map(special):
        return general.encoding == special.encoding
    shape = _narrowed(general, special).shape
    pairs = zip(_layout(general.with_shape(shape)), _layout(special.with_shape(shape)))
    return all(mine in (None, other) for mine, other in pairs)


def _narrowed(outer: Type, inner: Type) -> Type:
    """The outer type, with the sizes that only the inner one fixes."""
    if outer.kind not in ("tensor", "memref") or not inner.is_ranked or not shapes_agree(outer, inner):
        return outer
    sizes = zip(outer.shape, inner.shape) if outer.is_ranked else zip(inner.shape, inner.shape)
    return outer.with_shape(other if mine is None else mine for mine, other in sizes)


def with_layout(type: Type, layout: str) -> Type:
    """A tensor or a memref type, as a memref type with this layout."""
    sizes = "".join(f"{'?' if size is None else size}x" for size in type.shape) if type.is_ranked else "*x"
    spaces = memory_space(type) if type.kind == "memref" else []
    return parse_type(f"memref<{', '.join(filter(None, (f'{sizes}{type.element}', layout, *spaces)))}>")


def _spelled_layout(type: Type) -> str:
    layout = type.encoding
    for space in memory_space(type):
        layout = layout.removesuffix(space).removesuffix(", ")
    return layout


def conversion(outer: Type, held: Type) -> Conversion | None:
    """Between two built-in types."""
    parts = Parts((held,))
    if outer is held:
        return Conversion(outer, held, parts)
    values = ("vector", "int", "index", "float")
    are_alike = outer.kind == held.kind or (outer.kind in values and held.kind in values)
    is_bufferized = (outer.kind, held.kind) == ("tensor", "memref")
    if not (are_alike or is_bufferized) or "sparse" in outer.encoding + held.encoding:
        return None
    narrowed = _narrowed(outer, held)
    if outer.kind == held.kind == "memref" and outer.element is held.element and shapes_agree(outer, held):
        if _admits(held, outer):
            return Conversion(narrowed, held, parts)
        if _admits(outer, held):
            return Conversion(with_layout(narrowed, _spelled_layout(held)), held, parts)
    found = recoding(outer, held)
    return found and Conversion(narrowed, held, parts, found)


def conversions(outer: Type, inner: Sequence[Type]) -> Iterator[Conversion]:
    """The ways in which the first few of the inner types may stand for the outer one."""
    if not inner:
        return
    if found := conversion(outer, inner[0]):
        yield found
    elif (held := conversion(outer, with_layout(outer, "") if outer.kind == "tensor" else outer)) and not has_map(
        outer
    ):
        yield from (replace(held, parts=parts) for parts in lowerings(held.held, inner))
