"""What the `tensor` ops compute.

Sizes must be the same in all lanes, so asking for one may split the batch. Indices and offsets stay per lane.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce

from congrue.engine import semantics as sem
from congrue.engine.dialects.tensor.mixed import PADDING, WINDOW, kept_dimensions, merge
from congrue.engine.heads import Head
from congrue.engine.ir.types import I64, INDEX, Type

# A drawn size can be any number. Making a tensor this much larger than the fuel counts as running out of it.
_ELEMENTS_PER_FUEL = 64
_LARGEST_NUMPY_RANK = 30


def on_scalars(meaning: Callable[..., sem.Array]) -> Callable[..., sem.Array]:
    """The interpreter has no value for a tensor of vectors."""

    def run(m: sem.Machine, head: Head, *operands: sem.Array) -> sem.Array:
        if any(type.element.is_shaped for type in (head.type, *head.operand_types)):
            raise sem.CannotRun(f"{head.op.name} has no meaning on a tensor of vectors")
        return meaning(m, head, *operands)

    return run


def fitted(m: sem.Machine, value: sem.Array, type: Type) -> sem.Array:
    """The value, which is undefined unless it has a shape that the type allows."""
    fits = value.rank == type.rank and all(size in (None, actual) for size, actual in zip(type.shape, value.shape))
    m.undefined(type.is_ranked and not fits, f"a value of shape {list(value.shape)} does not fit {type}")
    return value


def _sizes(m: sem.Machine, entries: Sequence[int | sem.Array], exactly: int | None = None) -> list[int]:
    """`exactly` is the number of elements that the sizes must make."""
    most = m.settings.fuel * _ELEMENTS_PER_FUEL
    given = [m.defined(each, "a size").signed().convert(I64) for each in entries if not isinstance(each, int)]
    for size in given:
        m.undefined((size < 0) | (size > exactly) if exactly else size < 0, "a size is negative or does not fit")
    if exactly is not None and given:
        wrapped = reduce(operator.mul, given) * math.prod(each for each in entries if isinstance(each, int))
        m.undefined(wrapped.ne(exactly), "the numbers of elements differ")
    for size in given if not exactly else ():
        if m.possible(size > most):
            with m.only(size > most):
                m.give_up()
    drawn = map(m.concrete, given)
    sizes = [each if isinstance(each, int) else next(drawn) for each in entries]
    m.undefined(min(sizes, default=0) < 0, "a size is negative")
    m.undefined(exactly not in (None, math.prod(sizes)), "the numbers of elements differ")
    if len(sizes) > _LARGEST_NUMPY_RANK or (given and not exactly and math.prod(size or 1 for size in sizes) > most):
        m.give_up()
    return sizes


def _result_sizes(m: sem.Machine, head: Head, operands: Sequence[sem.Array]) -> list[int]:
    return _sizes(m, merge([head.type.shape], operands)[0])


def _position(m: sem.Machine, shape: Sequence[int], indices: Sequence[sem.Array]) -> sem.Array:
    flat, outside = sem.position(shape, [m.defined(each, "an index") for each in indices])
    m.undefined(outside, "out-of-bounds access")
    return flat


def index_vector(numbers: Sequence[int]) -> sem.Array:
    return sem.Array.per_lane(INDEX, [list(numbers)]) if numbers else sem.Array.full(INDEX, (0,), 0)


def cast(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    return fitted(m, x, head.type)


def bitcast(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    return fitted(m, m.bits(x, head.type.element), head.type)


def rank(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    return sem.Array.of(INDEX, x.rank)


def dim(m: sem.Machine, head: Head, x: sem.Array, axis: sem.Array) -> sem.Array:
    return extract(m, head, index_vector(x.shape), axis)


def empty(m: sem.Machine, head: Head, *sizes: sem.Array) -> sem.Array:
    return sem.Array.poisoned(head.type.element, _result_sizes(m, head, sizes))


def splat(m: sem.Machine, head: Head, value: sem.Array, *sizes: sem.Array) -> sem.Array:
    return value.broadcast_to(_result_sizes(m, head, sizes))


def from_elements(m: sem.Machine, head: Head, *elements: sem.Array) -> sem.Array:
    return sem.stack(elements).reshape(head.type.shape) if elements else empty(m, head).frozen()


def generate(m: sem.Machine, head: Head, *sizes: sem.Array) -> sem.Array:
    shape = _result_sizes(m, head, sizes)
    return m.map(m.regions[0], [sem.iota(INDEX, shape, axis) for axis in range(len(shape))], shape)[0]


def extract(m: sem.Machine, head: Head, x: sem.Array, *indices: sem.Array) -> sem.Array:
    return sem.take(x, _position(m, x.shape, indices))


def insert(m: sem.Machine, head: Head, value: sem.Array, x: sem.Array, *indices: sem.Array) -> sem.Array:
    return sem.put(x, _position(m, x.shape, indices), value)


def reshape(m: sem.Machine, head: Head, x: sem.Array, shape: sem.Array) -> sem.Array:
    return fitted(m, x.reshape(_sizes(m, [shape[axis] for axis in range(shape.size)], x.size)), head.type)


def collapse_shape(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    return x.reshape([math.prod(x.shape[axis] for axis in group) for group in head.attrs["reassociation"]])


def expand_shape(m: sem.Machine, head: Head, x: sem.Array, *sizes: sem.Array) -> sem.Array:
    (entries,) = merge([head.attrs["static_output_shape"]], sizes)
    groups = zip(head.attrs["reassociation"], x.shape)
    shape = [size for group, whole in groups for size in _sizes(m, [entries[axis] for axis in group], whole)]
    return fitted(m, x.reshape(shape or _sizes(m, entries, 1)), head.type)


def _index(m: sem.Machine, entry: int | sem.Array) -> sem.Array:
    return sem.Array.of(I64, entry) if isinstance(entry, int) else m.defined(entry, "an index").convert(I64)


def _window(m: sem.Machine, head: Head, shape: Sequence[int], operands: Sequence[sem.Array]) -> sem.Array:
    """The row-major position in the whole of each element of a slice. An empty range may start anywhere."""
    offsets, entries, strides = merge([head.attrs[name] for name in WINDOW], operands)
    for extent, size, stride in zip(shape, entries, strides):
        if not isinstance(size, int):
            m.undefined((_index(m, size) > extent) & _index(m, stride).ne(0), "the slice is out of bounds")
    sizes = _sizes(m, entries)
    positions = sem.Array.of(I64, 0)
    for extent, offset, size, stride in zip(shape, offsets, sizes, strides):
        start, step = _index(m, offset), _index(m, stride)
        if size > 1:
            # Such a stride could wrap round into bounds.
            m.undefined((step > extent) | (step < -extent), "the slice is out of bounds")
            repeats = step.eq(0) if "insert" in head.op.name else False
            m.undefined(repeats, "a slice is written with a stride of 0")
        along = start + step * sem.iota(I64, (size,), 0)
        m.undefined((along < 0) | (along >= extent), "the slice is out of bounds")
        positions = positions[..., None] * extent + along
    return positions


def _reduced(head: Head, sizes: Sequence[int], part: Type) -> tuple[int, ...]:
    return tuple(sizes[axis] for axis in kept_dimensions(head.attrs["static_sizes"], part.shape) or ())


def extract_slice(m: sem.Machine, head: Head, x: sem.Array, *operands: sem.Array) -> sem.Array:
    positions = _window(m, head, x.shape, operands)
    return sem.take(x, positions).reshape(_reduced(head, positions.shape, head.type))


def insert_slice(m: sem.Machine, head: Head, part: sem.Array, x: sem.Array, *operands: sem.Array) -> sem.Array:
    positions = _window(m, head, x.shape, operands)
    m.undefined(part.shape != _reduced(head, positions.shape, head.operand_types[0]), "the slice's shape disagrees")
    return sem.put(x, positions, part.reshape(positions.shape))


def pad(m: sem.Machine, head: Head, x: sem.Array, *operands: sem.Array) -> sem.Array:
    import numpy as np

    low, high = (_sizes(m, entries) for entries in merge([head.attrs[name] for name in PADDING], operands))
    shape = [sum(sizes) for sizes in zip(low, x.shape, high)]
    if operands and math.prod(size or 1 for size in shape) > m.settings.fuel * _ELEMENTS_PER_FUEL:
        m.give_up()
    result = fitted(m, sem.Array.poisoned(x.element, shape), head.type)
    if not shape:
        return x
    inside = tuple(slice(start, start + size) for start, size in zip(low, x.shape))
    outside = np.ones(shape, bool)
    outside[inside] = False
    # The region runs for the padding alone.
    places = np.nonzero(outside)
    (padding,) = m.map(m.regions[0], [sem.Array.of(INDEX, each) for each in places])
    return sem.updated(sem.updated(result.frozen(), places, padding), inside, x)


def concat(m: sem.Machine, head: Head, *parts: sem.Array) -> sem.Array:
    axis = head.attrs["dim"]
    m.undefined(len({each.shape[:axis] + each.shape[axis + 1 :] for each in parts}) > 1, "the shapes disagree")
    return fitted(m, sem.concatenate(parts, axis), head.type)


def _gathered(m: sem.Machine, shape: Sequence[int], indices: sem.Array, axes: Sequence[int]) -> sem.Array:
    """The row-major positions that the coordinates name, with the other dimensions whole."""
    rest = [size for axis, size in enumerate(shape) if axis not in axes]
    _position(m, [shape[axis] for axis in axes], [indices[..., each] for each in range(len(axes))])
    given = (indices.frozen()[..., each].reshape((*indices.shape[:-1], *[1] * len(rest))) for each in range(len(axes)))
    whole = (sem.iota(I64, rest, axis) for axis in range(len(rest)))
    return sem.position(shape, [next(given if axis in axes else whole) for axis in range(len(shape))])[0]


def _with_units(positions: sem.Array, indices: sem.Array, axes: Sequence[int], part: Type) -> sem.Array:
    shape = list(positions.shape)
    for axis in axes if part.rank != positions.rank else ():
        shape.insert(indices.rank - 1 + axis, 1)
    return positions.reshape(shape)


def gather(m: sem.Machine, head: Head, x: sem.Array, indices: sem.Array) -> sem.Array:
    axes = head.attrs["gather_dims"]
    return sem.take(x, _with_units(_gathered(m, x.shape, indices, axes), indices, axes, head.type))


def scatter(m: sem.Machine, head: Head, part: sem.Array, x: sem.Array, indices: sem.Array) -> sem.Array:
    axes = head.attrs["scatter_dims"]
    positions = _with_units(_gathered(m, x.shape, indices, axes), indices, axes, head.operand_types[0])
    m.undefined(part.shape != positions.shape, "the shapes disagree")
    order = sem.iota(I64, (positions.size,), 0).reshape(positions.shape)
    last_writer = sem.take(sem.put(sem.Array.full(I64, x.shape, 0), positions, order), positions)
    m.undefined(last_writer.ne(order), "the coordinates are not unique")
    return sem.put(x, positions, part)
