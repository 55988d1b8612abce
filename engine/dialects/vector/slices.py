"""Windows of vectors. MLIR allows them no stride but 1."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from congrue.engine import semantics as sem
from congrue.engine.dialects.vector.common import define_typed, require_vectors, sample_vector, shape_of
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import NESTED_INTEGERS
from congrue.engine.ir.types import Shape, Type
from congrue.engine.ops import Attrs, Sample, Work, per_element, require, size_in_bytes

if TYPE_CHECKING:
    from random import Random


def _window(offsets: Sequence[int], sizes: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(offset, offset + size) for offset, size in zip(offsets, sizes))


def _extract(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    """The sizes are read from the type, since the attribute leaves `vscale` out."""
    return x[_window(head.attrs["offsets"], shape_of(head.type))]


def _insert(m: sem.Machine, head: Head, part: sem.Array, whole: sem.Array) -> sem.Array:
    return sem.updated(whole, _window(head.attrs["offsets"], (1,) * (whole.rank - part.rank) + part.shape), part)


def _require_inside(offsets: Sequence[int], sizes: Shape, whole: Type) -> None:
    require(len(offsets) == len(sizes) <= len(whole.shape), "the window has other axes")
    rows = zip(offsets, sizes, whole.shape)
    require(all(size and 0 <= start <= (room or 0) - size for start, size, room in rows), "the window does not fit")


def _extract_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    (whole,), sizes = operands, attrs["sizes"]
    require_vectors(whole)
    _require_inside(attrs["offsets"], sizes, whole)
    require(sizes and attrs["strides"] == (1,) * len(sizes), "each stride must be 1")
    return whole.with_shape([*sizes, *whole.shape[len(sizes) :]])


def _insert_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    part, whole = operands
    require_vectors(part, whole)
    _require_inside(attrs["offsets"], (1,) * (len(whole.shape) - len(part.shape)) + part.shape, whole)
    require(part.shape and attrs["strides"] == (1,) * len(part.shape), "each stride must be 1")
    require(part.element is whole.element, "the elements differ in type")
    return whole


def _sample_extract(random: Random, wanted: Type | None) -> Sample | None:
    if not (part := sample_vector(random, wanted)) or not part.shape:
        return None
    sizes = shape_of(part)[: random.randint(1, len(part.shape))]
    offsets = [random.choice((0, 0, 1, 2)) for _ in sizes]
    shape = [
        *(start + size + random.choice((0, 0, 1)) for start, size in zip(offsets, sizes)),
        *part.shape[len(sizes) :],
    ]
    return Sample({"offsets": offsets, "sizes": sizes, "strides": [1] * len(sizes)}, [part.with_shape(shape)], part)


def _sample_insert(random: Random, wanted: Type | None) -> Sample | None:
    if not (whole := sample_vector(random, wanted)) or not whole.shape:
        return None
    shape, rank = shape_of(whole), random.randint(1, len(whole.shape))
    sizes = [random.randint(1, size) if axis >= len(shape) - rank else 1 for axis, size in enumerate(shape)]
    offsets = [random.randint(0, room - size) for room, size in zip(shape, sizes)]
    return Sample({"offsets": offsets, "strides": [1] * rank}, [whole.with_shape(sizes[-rank:]), whole], whole)


define_typed(
    "extract_strided_slice",
    1,
    _extract,
    attributes=dict.fromkeys(("offsets", "sizes", "strides"), NESTED_INTEGERS),
    infer=_extract_type,
    sample=_sample_extract,
    work=lambda head: Work(0, 2 * size_in_bytes(head.type)),
)
define_typed(
    "insert_strided_slice",
    2,
    _insert,
    attributes=dict.fromkeys(("offsets", "strides"), NESTED_INTEGERS),
    infer=_insert_type,
    sample=_sample_insert,
    work=per_element(0),
)
