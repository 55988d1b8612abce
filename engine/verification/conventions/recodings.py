"""The ways in which a pass may represent the same elements in another type: a change of element, then one of shape."""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from congrue.engine.ir.affine import parse_map
from congrue.engine.ir.text import split
from congrue.engine.ir.types import I64, Shape, Type, integer
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array, concatenate, stack
from congrue.engine.semantics.buffers import row_major, spaced, strided_layout
from congrue.engine.semantics.derived import put, take


class Recoding(NamedTuple):
    encode: Callable[[Array], Array]
    decode: Callable[[Array, Shape], Array]  # it is told what is known of the shape to give


UNCHANGED = Recoding(lambda x: x, lambda x, _: x)


def scalar(type: Type) -> Type:
    """The element, and for a buffer of vectors the element of those."""
    return type.element.element


def extents(type: Type) -> Shape:
    return (*type.shape, *type.element.shape) if type.is_shaped else ()


def agree(a: Sequence[int | None], b: Sequence[int | None]) -> bool:
    """Whether one value can have both shapes."""
    return len(a) == len(b) and all(x == y or None in (x, y) for x, y in zip(a, b))


def shapes_agree(a: Type, b: Type) -> bool:
    if "vector" in (a.kind, b.kind):  # here a size that is not static is scalable
        return a.with_element(I64) is b.with_element(I64)
    return not (a.is_ranked and b.is_ranked) or agree(extents(a), extents(b))


def has_map(type: Type) -> bool:
    """Whether a memref's layout is one that no strides describe."""
    return type.kind == "memref" and type.encoding.startswith("affine_map<") and strided_layout(type) is None


def _same(outer: Type, inner: Type) -> Recoding | None:
    ours, theirs = scalar(outer), scalar(inner)
    kinds = {ours.kind, theirs.kind}
    is_signless = kinds == {"int"} and ours.width == theirs.width
    is_index = ours.kind == "index" and theirs.text in ("i32", "i64")
    if not (ours is theirs or is_signless or is_index) or not shapes_agree(outer, inner):
        return None
    return UNCHANGED if ours is theirs else Recoding(lambda x: x.convert(theirs), lambda x, _: x.convert(ours))


def _halved(outer: Type, inner: Type) -> Recoding | None:
    """A wide integer as its low and its high half."""
    wide, half = scalar(outer), scalar(inner)
    if not (wide.kind == half.kind == "int" and wide.width == 2 * half.width):
        return None
    if "vector" not in (inner.kind, inner.element.kind) or not agree((*extents(outer), 2), extents(inner)):
        return None
    return Recoding(
        lambda x: stack([x.convert(half), (x >> half.width).convert(half)], -1),
        lambda x, _: x[..., 0].unsigned().convert(wide) | x[..., 1].convert(wide) << half.width,
    )


def _widened(outer: Type, inner: Type) -> Recoding | None:
    """A narrow integer in the low bits of a wider one."""
    narrow, wide = scalar(outer), scalar(inner)
    if not (narrow.kind == wide.kind == "int" and 1 < narrow.width < 8 <= wide.width and shapes_agree(outer, inner)):
        return None
    return Recoding(lambda x: x.unsigned().convert(wide), lambda x, _: x.convert(narrow))


def _packed(outer: Type, inner: Type) -> Recoding | None:
    """Narrow elements side by side in the words of a flat buffer, the first in the lowest bits."""
    narrow, word = outer.element, inner.element
    are_numbers = narrow.kind in ("int", "float") and word.kind == "int"
    if not (are_numbers and outer.kind == inner.kind == "memref" and outer.is_ranked and inner.rank in (0, 1)):
        return None
    count, spare = divmod(word.width, max(narrow.width, 1))
    if count < 2 or spare or not _is_dense(outer):
        return None
    if outer.size is not None and inner.size not in (None, -(-outer.size // count)):
        return None
    bits, places = integer(narrow.width, "u"), range(0, word.width, narrow.width)

    def encode(x: Array) -> Array:
        # Poison would spread to the neighbours in its word, so it becomes some number.
        flat = x.frozen().flatten().bitcast(bits).convert(word)
        flat = concatenate([flat, Array.full(word, (-flat.size % count,), 0)])
        words = sum((flat[n::count] << at for n, at in enumerate(places)), Array.of(word, 0))
        return words if inner.rank else words.reshape(())

    def decode(x: Array, shape: Shape) -> Array:
        if None in shape:
            raise CannotRun(f"{inner} does not say how many elements {outer} has")
        parts = stack([(x.flatten() >> at).convert(bits) for at in places], -1).flatten()
        return _reshaped(parts[: math.prod(shape)].bitcast(narrow), shape)

    return Recoding(encode, decode)


def _is_dense(type: Type) -> bool:
    """Whether its elements may follow each other in row-major order, from some offset."""
    layout = strided_layout(type)
    if layout is None:
        return not has_map(type)
    return agree(layout[1], row_major(type.shape) if type.is_static else (None,) * len(type.shape))


def _reshaped(x: Array, shape: Shape) -> Array:
    known = math.prod(size for size in shape if size is not None)
    if shape.count(None) > 1 or (None in shape and not known):
        raise CannotRun("a flat value does not say which shape it stands for")
    sizes = [x.size // known if size is None else size for size in shape]
    # What does not fit stays flat, and is seen to differ.
    return x.reshape(sizes) if math.prod(sizes) == x.size else x


def _count(type: Type) -> tuple[int, int] | None:
    """Its elements where `vscale` is 1, and its scalable axes. None if a size is dynamic."""
    if type.kind == "vector":
        return math.prod(map(int, re.findall(r"(?<=[<\[x])\d+", type.text))), type.shape.count(None)
    return None if None in extents(type) else (math.prod(extents(type)), 0)


def _flattened(outer: Type, inner: Type) -> Recoding | None:
    if scalar(outer) is not scalar(inner) or not (outer.is_ranked and inner.is_ranked) or len(extents(inner)) > 1:
        return None
    if outer.kind == "tensor" or (outer.kind == "memref" and not _is_dense(outer)):
        return None
    if _count(outer) != _count(inner):
        return None
    return Recoding(lambda x: x.reshape((x.size,)[: len(extents(inner))]), _reshaped)


def _normalized(outer: Type, inner: Type) -> Recoding | None:
    """A buffer's layout, applied to its indices."""
    is_plain = outer.kind == inner.kind == "memref" and outer.element is inner.element and not outer.element.is_shaped
    if not (is_plain and inner.is_ranked and outer.encoding.startswith(("affine_map<", "strided<"))):
        return None
    map = parse_map(split(outer.encoding)[0]) if has_map(outer) else None
    if has_map(inner) or (map and map.symbols) or inner.rank != (len(map.results) if map else 1):
        return None
    keeps_offset = (strided_layout(inner) or (0,))[0] != 0

    def indices(shape: Shape) -> list[np.ndarray]:
        grids = list(np.indices(shape))
        if map:
            return [np.broadcast_to(each, shape) for each in map.evaluate(grids)]
        offset, strides, _ = spaced(outer, shape, None)
        return [np.tensordot(strides, grids, 1).astype(int) + (0 if keeps_offset else offset)]

    def places(found: list[np.ndarray], sizes: Sequence[int]) -> Array:
        if any(((each < 0) | (each >= size)).any() for each, size in zip(found, sizes)):
            raise CannotRun(f"the layout of {outer} does not fit {inner}")
        return Array.of(I64, np.asarray(sum(each * step for each, step in zip(found, row_major(sizes)))))

    def encode(x: Array) -> Array:
        found = indices(x.shape)
        sizes = [int(each.max(initial=-1)) + 1 if size is None else size for each, size in zip(found, inner.shape)]
        return put(Array.poisoned(x.element, sizes), places(found, sizes), x)

    def decode(x: Array, shape: Shape) -> Array:
        if None in shape:
            raise CannotRun(f"{inner} does not say which shape {outer} has")
        return take(x, places(indices(shape), x.shape))

    return Recoding(encode, decode)


def recoding(outer: Type, inner: Type) -> Recoding | None:
    """How the contents of `outer` are those of `inner`, if in any known way."""
    loses_map = has_map(outer) and not has_map(inner)
    table = (_normalized,) if loses_map else (_same, _halved, _widened, _packed, _flattened, _normalized)
    return next(filter(None, (find(outer, inner) for find in table)), None)
