"""StableHLO's gather and scatter."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine import semantics as sem
from congrue.engine.analysis import transfers
from congrue.engine.dialects.stablehlo.combining import combine_at, repeats
from congrue.engine.dialects.stablehlo.common import (
    BODY,
    DIMENSIONS,
    FALSE_BY_DEFAULT,
    define,
    define_unbuilt,
    grouped,
    inverse,
    others,
    pick,
    require_body,
    require_dimensions,
    sample_combiner,
    sample_index,
    sample_tensor,
    scalar,
    shape_of,
)
from congrue.engine.dialects.stablehlo.dynamic_slices import read_index, require_fit, require_indices
from congrue.engine.dialects.stablehlo.layout import moves
from congrue.engine.dialects.stablehlo.reductions import common_shape, running_body
from congrue.engine.dialects.stablehlo.run_time_checks import fitting, require_one_shape
from congrue.engine.heads import Body, Head
from congrue.engine.ir import attributes, types
from congrue.engine.ir.attributes import Struct
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.types import F64, I1, I64, Shape, Type
from congrue.engine.ops import Attrs, Effect, Sample, Work, elements, require, size_in_bytes
from congrue.engine.ops.axes import AxisMap, Labels, Relabelling

if TYPE_CHECKING:
    from random import Random


# A scatter's fields are a gather's under other names, in the same order.
_GATHER_LISTS = (
    "offset_dims", "collapsed_slice_dims", "operand_batching_dims", "start_indices_batching_dims", "start_index_map",
)  # fmt: skip
_SCATTER_LISTS = (
    "update_window_dims", "inserted_window_dims", "input_batching_dims", "scatter_indices_batching_dims",
    "scatter_dims_to_operand_dims",
)  # fmt: skip
GATHER_NUMBERS = attributes.struct("stablehlo.gather", **dict.fromkeys(_GATHER_LISTS, ()), index_vector_dim=0)


def as_gather(numbers: Struct) -> Struct:
    """The numbers of the gather that reads what a scatter writes."""
    lists = {name: numbers[other] for name, other in zip(_GATHER_LISTS, _SCATTER_LISTS)}
    return Struct(**lists, index_vector_dim=numbers.index_vector_dim)


def as_scatter(numbers: Struct) -> Struct:
    """The numbers of the scatter that writes what a gather reads."""
    lists = {name: numbers[other] for name, other in zip(_SCATTER_LISTS, _GATHER_LISTS)}
    return Struct(**lists, index_vector_dim=numbers.index_vector_dim)


def window_dimensions(numbers: Struct, rank: int) -> tuple[int, ...]:
    """The operand's dimensions that `offset_dims` run along."""
    return others(rank, numbers.collapsed_slice_dims, numbers.operand_batching_dims)


def scattered_sizes(numbers: Struct, rank: int, updates: Shape) -> list[int]:
    """The `slice_sizes` of that gather."""
    sizes = dict(zip(window_dimensions(numbers, rank), pick(updates, numbers.offset_dims)))
    return [sizes.get(each, 1) for each in range(rank)]


def gathered_shape(numbers: Struct, sizes: Sequence[int], operand: Shape, indices: Shape) -> Shape:
    offsets, collapsed, batching, index_batching, index_map = (numbers[name] for name in _GATHER_LISTS)
    vector = numbers.index_vector_dim
    require(0 <= vector <= len(indices) and (*indices, 1)[vector] == len(index_map), "the index vectors do not fit")
    require(len(sizes) == len(operand) == len(offsets + collapsed + batching), "the ranks do not add up")
    for dimensions in (collapsed, batching):
        require_dimensions(dimensions, len(operand), ordered=True)
    for dimensions in (collapsed, index_map):
        require_dimensions(dimensions + batching, len(operand))
    require_dimensions((*index_batching, vector), len(indices) + (vector == len(indices)))
    require(pick(operand, batching) == pick(indices, index_batching), "the batching dimensions differ")
    require(all(sizes[each] == 1 for each in collapsed + batching), "a dimension that is dropped has size 1")
    require_fit(sizes, operand)
    batch = pick(indices, others(len(indices), [vector]))
    rank = len(offsets) + len(batch)
    require_dimensions(offsets, rank, ordered=True)
    return pick(pick(sizes, window_dimensions(numbers, len(operand))) + batch, inverse(offsets + others(rank, offsets)))


def _gather_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    shapes = shape_of(operands[0]), require_indices(operands[1])
    return operands[0].with_shape(gathered_shape(attrs["dimension_numbers"], attrs["slice_sizes"], *shapes))


def _gather_labels(numbers: Struct, table: Shape, indices: Shape, gathered: Shape) -> tuple[Labels, Labels]:
    """The labels of a gather's table and indices. The table's axes that an index moves or a slice cuts are inner."""
    rank, vector = len(gathered), numbers.index_vector_dim
    batch = others(rank, numbers.offset_dims)
    of_indices = (*batch[:vector], rank, *batch[vector:])[: len(indices)]
    places = dict(zip(numbers.operand_batching_dims, pick(of_indices, numbers.start_indices_batching_dims)))
    for axis, offset in zip(window_dimensions(numbers, len(table)), numbers.offset_dims):
        places[axis] = offset
    return tuple([places.get(axis, rank + 1 + axis) for axis in range(len(table))]), of_indices


def _windowed(numbers: Struct, table: Shape, gathered: Shape) -> list[int]:
    """The axes of a gather's result along which a slice is moved by an index, or is a part of the table."""
    spans = zip(window_dimensions(numbers, len(table)), numbers.offset_dims)
    return [
        offset
        for axis, offset in spans
        if axis in numbers.start_index_map or table[axis] is None or table[axis] != gathered[offset]
    ]


def _renumbered(indexed: Labels, vector: int, table: Labels, indices: Labels, gathered: Labels) -> list[Any]:
    """The fields of the numbers of a gather with these labels. Its index vectors move the `indexed` axes."""
    batching = [label for label in table if label in indices]
    return [
        [at for at, label in enumerate(gathered) if label not in indices],
        [at for at, label in enumerate(table) if label not in gathered],
        list(map(table.index, batching)),
        list(map(indices.index, batching)),
        list(map(table.index, indexed)),
        indices.index(vector) if vector in indices else len(indices),
    ]


def _gather_axes(head: Head) -> AxisMap:
    numbers, rank = head.attrs["dimension_numbers"], len(head.type.shape)
    table, indices = (each.shape for each in head.operand_types)
    labels = _gather_labels(numbers, table, indices, head.type.shape)

    def order(new: Relabelling) -> list[Any]:
        """Offsets and batch axes may interleave in any way, but each kind keeps the order of its operand."""
        batch = iter([label for label in new.operands[1] if label in new.result])
        offsets = iter([label for label in new.operands[0] if label in new.result and label not in new.operands[1]])
        return [next(batch if label in new.operands[1] else offsets, None) for label in new.result]

    def changed(new: Relabelling) -> Attrs:
        fields = _renumbered(
            pick(labels[0], numbers.start_index_map), rank, new.operands[0], new.operands[1], new.result
        )
        # A batching axis has the slice size 1, whatever its own.
        shape = [1 if label in new.operands[1] else size for label, size in zip(new.operands[0], new.shapes[0])]
        sizes = new._replace(shapes=(tuple(shape),)).sizes(head.attrs["slice_sizes"])
        renumbered = Struct(**dict(zip((*_GATHER_LISTS, "index_vector_dim"), fields)))
        return {"dimension_numbers": renumbered, "slice_sizes": sizes, "indices_are_sorted": False}

    return AxisMap(labels, rank, _windowed(numbers, table, head.type.shape), attributes=changed, order=order)


def gather_work(head: Head) -> Work:
    return Work(bytes=2 * size_in_bytes(head.type) + size_in_bytes(head.operand_types[1]))


def _sample_indices(random: Random, batch: Shape, length: int) -> tuple[Type, int]:
    """The type of indices with these batch sizes, and its `index_vector_dim`."""
    vector = random.choice((len(batch), random.randint(0, len(batch))))
    implicit = vector == len(batch) and length == 1 and random.random() < 0.3
    shape = batch if implicit else (*batch[:vector], length, *batch[vector:])
    return types.tensor(shape, sample_index(random)), vector


def _sample_gather(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted)
    offsets = sampling.subset(random, len(type.shape))
    batch = pick(type.shape, others(len(type.shape), offsets))
    batched = sampling.subset(random, len(batch), 1) if batch and random.random() < 0.2 else ()
    rank = len(offsets) + len(batched) + random.choice((0, 1, 1, 2) if offsets else (1, 1, 2))
    dropped = sampling.subset(random, rank, rank - len(offsets), ordered=False)
    batching, collapsed = dropped[: len(batched)], sorted(dropped[len(batched) :])
    kept = dict(zip(others(rank, dropped), pick(type.shape, offsets)))
    sizes = [kept.get(each, 1) for each in range(rank)]
    shape = [size + random.choice((0, 0, 1, 2) if each in kept else (0, 1, 2, 3)) for each, size in enumerate(sizes)]
    for each, other in zip(batching, batched):
        shape[each] = batch[other]
    free = others(rank, batching)
    index_map = collapsed if collapsed and random.random() < 0.5 else random.sample(free, random.randint(1, len(free)))
    indices, vector = _sample_indices(random, batch, len(index_map))
    lists = (offsets, collapsed, batching, [each + (each >= vector) for each in batched], index_map)
    numbers = Struct(**dict(zip(_GATHER_LISTS, lists)), index_vector_dim=vector)
    attrs = {"dimension_numbers": numbers, "slice_sizes": sizes, "indices_are_sorted": False}
    return Sample(attrs, [type.with_shape(shape), indices], type)


def _positions(
    numbers: Struct, sizes: Sequence[int], shape: Sequence[int], indices: sem.Array, clamps: bool
) -> sem.Array:
    """In the shape of a gather's result, the position that each element comes from; -1 outside the operand."""
    vector, along = numbers.index_vector_dim, window_dimensions(numbers, len(shape))
    indices = indices[..., None] if vector == indices.rank else indices
    batch = others(indices.rank, [vector])
    whole = pick(indices.shape, batch) + pick(sizes, along)
    indices = indices.transpose((vector, *batch))[(..., *[None] * len(along))]
    coordinates = [sem.Array.of(I64, 0)] * len(shape)
    for entry, each in enumerate(numbers.start_index_map):
        coordinates[each] = sem.clamp(indices[entry], 0, shape[each] - sizes[each]) if clamps else indices[entry]
    for each, other in zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims):
        coordinates[each] = sem.iota(I64, whole, batch.index(other))
    for axis, each in enumerate(along, len(batch)):
        coordinates[each] += sem.iota(I64, whole, axis)
    flat, outside = sem.position(shape, coordinates)
    placed = others(len(whole), numbers.offset_dims) + numbers.offset_dims
    return (flat if clamps else sem.where(outside, -1, flat)).broadcast_to(whole).transpose(inverse(placed))


def _require_sorted(m: sem.Machine, numbers: Struct, indices: sem.Array) -> None:
    """The index vectors of each batch must not fall, read in the order of the operand's dimensions."""
    vector, batching = numbers.index_vector_dim, numbers.start_indices_batching_dims
    indices = indices[..., None] if vector == indices.rank else indices
    rows = grouped(indices, [vector], batching, others(indices.rank, [vector], batching))
    falls = sem.Array.of(I1, 0)
    for entry in reversed(inverse(numbers.start_index_map)):
        earlier, later = rows[entry, :, :-1], rows[entry, :, 1:]
        falls = (later < earlier) | (later.eq(earlier) & falls)
    m.undefined(falls, "the indices are not sorted")


def _gather(m: sem.Machine, head: Head, x: sem.Array, indices: sem.Array) -> sem.Array:
    attrs = head.attrs
    if attrs["indices_are_sorted"]:
        _require_sorted(m, attrs["dimension_numbers"], m.defined(indices, "an index"))
    return sem.take(
        x, _positions(attrs["dimension_numbers"], attrs["slice_sizes"], x.shape, read_index(m, indices), True)
    )


define(
    "gather",
    2,
    attributes={"dimension_numbers": GATHER_NUMBERS, "slice_sizes": DIMENSIONS, "indices_are_sorted": FALSE_BY_DEFAULT},
    infer=_gather_type,
    axes=_gather_axes,
    work=gather_work,
    sample=_sample_gather,
    meaning=_gather,
    transfer=transfers.MOVES_FIRST,
)


def _scatter_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    count = len(operands) // 2
    inputs, indices, updates = operands[:count], operands[count], operands[count + 1 :]
    require(list(map(scalar, inputs)) == list(map(scalar, updates)), "each input needs updates of its type")
    require_body(attrs["body"], [*inputs, *inputs], inputs)
    numbers, shape, written = as_gather(attrs["scatter_dimension_numbers"]), common_shape(inputs), common_shape(updates)
    require_dimensions(numbers.offset_dims, len(written))
    sizes = scattered_sizes(numbers, len(shape), written)
    require(None not in sizes and gathered_shape(numbers, sizes, shape, require_indices(indices)) == written)
    return types.results(inputs)


def _sample_scatter(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted, least_rank=1)
    rank = len(type.shape)
    inserted = sampling.subset(random, rank)
    sizes = [
        1 if at in inserted else random.choice((size, random.randint(0, size))) for at, size in enumerate(type.shape)
    ]
    batch = sampling.shape(random, random.choice((0, 0, 1, 1, 2)))
    index_map = sampling.subset(random, rank, random.randint(1, rank), ordered=False)
    indices, vector = _sample_indices(random, batch, len(index_map))
    offsets = sampling.subset(random, rank - len(inserted) + len(batch), rank - len(inserted))
    numbers = Struct(**dict(zip(_SCATTER_LISTS, (offsets, inserted, (), (), index_map))), index_vector_dim=vector)
    updates = type.with_shape(gathered_shape(as_gather(numbers), sizes, type.shape, indices.shape))
    body: object = sample_combiner(random, type)
    if not batch and random.random() < 0.6:
        body = overwriting(type)
    attrs = {"scatter_dimension_numbers": numbers, "indices_are_sorted": False, "unique_indices": False, "body": body}
    return Sample(attrs, [type, indices, updates], type)


def _scatter_axes(head: Head) -> AxisMap:
    """The labels of the gather that reads what it writes, renamed since the result is now the table."""
    count, rank = len(head.types), len(head.types[0].shape)
    numbers = as_gather(head.attrs["scatter_dimension_numbers"])
    shape, indices, updates = (head.operand_types[at].shape for at in (0, count, count + 1))
    table, of_indices = _gather_labels(numbers, shape, indices, updates)
    name = {label: rank + label for label in range(len(updates) + 1)} | dict(zip(table, range(rank)))
    windowed = _windowed(numbers, shape, updates)
    whole = [axis for axis, label in enumerate(table) if label > len(updates) or label in windowed]

    def changed(new: Relabelling) -> Attrs:
        # Updates of one element are applied in their order. That of the operand's own axes does not matter.
        new._replace(operands=(*operands[:count], *new.operands[count:]), result=operands[0]).require_order()
        labels = new.operands[0], new.operands[count], new.operands[count + 1]
        fields = _renumbered(numbers.start_index_map, name[len(updates)], *labels)
        renumbered = Struct(**dict(zip((*_SCATTER_LISTS, "index_vector_dim"), fields)))
        return {"scatter_dimension_numbers": renumbered, "indices_are_sorted": False}

    written = tuple([name[label] for label in range(len(updates))])
    operands = (tuple(range(rank)),) * count + (tuple(map(name.get, of_indices)),) + (written,) * count
    return AxisMap(operands, rank, whole, attributes=changed)


def overwriting(type: Type) -> Body:
    """The body of a scatter that replaces elements."""
    arguments = [Value(scalar(type)), Value(scalar(type))]
    return Body(Block(arguments, [Op(BODY.terminator, arguments[1:])]))


def _scatter(m: sem.Machine, head: Head, *operands: sem.Array) -> list[sem.Array]:
    count, numbers = len(operands) // 2, as_gather(head.attrs["scatter_dimension_numbers"])
    targets, updates = operands[:count], operands[count + 1 :]
    require_one_shape(m, targets)
    shape, indices = targets[0].shape, operands[count]
    sizes = scattered_sizes(numbers, len(shape), updates[0].shape)
    # Unlike a gather, a scatter may index an empty dimension: all its updates are then dropped.
    room = [1 if not size and each in numbers.collapsed_slice_dims else size for each, size in enumerate(shape)]
    with fitting(m):
        written = gathered_shape(numbers, sizes, tuple(room), indices.shape)
    m.undefined(any(each.shape != written for each in updates), "the operands' shapes disagree")
    positions = _positions(numbers, sizes, shape, read_index(m, indices), False)
    if head.attrs["indices_are_sorted"]:
        _require_sorted(m, numbers, m.defined(indices, "an index"))
    if head.attrs["unique_indices"]:
        m.undefined(repeats(positions), "the indices are not unique")
    # The specification drops the elements that fall outside, and XLA every window that has any.
    window = tuple(at + 1 for at in numbers.offset_dims)
    m.unspecified(
        lambda: (positions >= 0) & (positions < 0).move(lambda each: each.max(window, keepdims=True, initial=False))
    )
    return combine_at(m, m.regions[0], targets, positions, updates)


define(
    "scatter",
    3,
    variadic=True,
    attributes={
        "scatter_dimension_numbers": attributes.struct(
            "stablehlo.scatter", **dict.fromkeys(_SCATTER_LISTS, ()), index_vector_dim=0
        ),
        "indices_are_sorted": FALSE_BY_DEFAULT,
        "unique_indices": FALSE_BY_DEFAULT,
    },
    payloads=[BODY],
    infer=_scatter_type,
    axes=_scatter_axes,
    work=lambda head: running_body(head, elements(head.operand_types[2 * len(head.types)])),
    sample=_sample_scatter,
    meaning=_scatter,
    transfer=transfers.folding("body", initial=0, folded=2),
)


def _torch_index_select(m: sem.Machine, head: Head, x: sem.Array, indices: sem.Array) -> sem.Array:
    """A gather along one dimension, so an index out of range is clamped."""
    along, batch = head.attrs["dim"] % x.rank, head.attrs["batch_dims"]
    batch += indices.rank if batch < 0 else 0
    before, count, after = x.shape[:along], x.shape[along], x.shape[along + 1 :]
    m.undefined(not count or batch > along or before[:batch] != indices.shape[:batch], "the operands' shapes disagree")
    own, inner = indices.shape[batch:], math.prod(after)
    rows = indices.convert(I64).reshape((*before[:batch], *[1] * (along - batch), math.prod(own), 1))
    m.unspecified(lambda: (indices < 0) | (indices.convert(F64) >= count))
    rows = sem.minimum(sem.maximum(rows, rows.like(0)), rows.like(count - 1))
    starts = sem.iota(I64, (math.prod(before),), 0).reshape((*before, 1, 1)) * count
    return sem.take(x, (starts + rows) * inner + sem.iota(I64, (inner,), 0)).reshape((*before, *own, *after))


# Deprecated, and still read by every converter.
define_unbuilt(
    "torch_index_select",
    2,
    Effect.TRAPS,
    _torch_index_select,
    attributes=dict.fromkeys(("dim", "batch_dims"), attributes.integer()),
    work=moves,
)
