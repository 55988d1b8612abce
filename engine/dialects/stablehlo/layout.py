"""StableHLO's ops that move elements to places known at compile time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from congrue.engine import sampling
from congrue.engine.dialects.stablehlo.common import (
    DIMENSIONS,
    NUMBERS,
    common_type,
    define,
    dilated,
    inverse,
    others,
    pick,
    require_dimensions,
    sample_tensor,
    scalar,
    shape_of,
)
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.types import Type
from congrue.engine.ops import Attrs, Sample, Work, require, size_in_bytes, traffic
from congrue.engine.ops.axes import REPEATED, AxisMap, Relabelling, aligned, along, as_asked, reshaping

if TYPE_CHECKING:
    from random import Random


def moves(head: Head) -> Work:
    return Work(bytes=traffic(head))


def copies_result(head: Head) -> Work:
    """It reads only what it writes."""
    return Work(bytes=2 * size_in_bytes(head.type))


def free(head: Head) -> Work:
    return Work()


def _reshape(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    shape_of(operands[0])
    type = operands[0].with_shape(shape_of(wanted, static=True))
    require(operands[0].size in (None, type.size), "the number of elements changes")
    return type


def _sample_reshape(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted)
    sizes = [size for size in type.shape if size != 1]
    way = random.random()
    if way < 0.1:
        sizes = list(type.shape)
    elif way < 0.55:
        for _ in range(random.randint(0, 2)):
            sizes.insert(random.randint(0, len(sizes)), 1)
    elif way < 0.8 and sizes:
        start = random.randrange(len(sizes))
        merged = type.with_shape(sizes[start : start + 2]).size or 0
        sizes[start : start + 2] = sampling.factors(random, merged, random.randint(1, 2))
    else:
        sizes = list(sampling.factors(random, type.size or 0, random.randint(1, 3)))
    return Sample({}, [type.with_shape(sizes)], type)


define("reshape", 1, infer=_reshape, explicit_type=True, axes=reshaping, work=free, sample=_sample_reshape)


def _transpose(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    shape = shape_of(operands[0])
    require(sorted(attrs["permutation"]) == list(range(len(shape))), "not a permutation of the dimensions")
    return operands[0].with_shape(pick(shape, attrs["permutation"]))


def _sample_transpose(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted, least_rank=0 if wanted else 2, dynamic=wanted is not None)
    permutation = sampling.permutation(random, len(type.shape))
    return Sample({"permutation": permutation}, [type.with_shape(pick(type.shape, inverse(permutation)))], type)


def _transpose_axes(head: Head) -> AxisMap:
    def changed(new: Relabelling) -> Attrs:
        return {"permutation": new.positions(new.result, 0)}

    return AxisMap((inverse(head.attrs["permutation"]),), len(head.type.shape), attributes=changed, order=as_asked)


define(
    "transpose",
    1,
    attributes={"permutation": DIMENSIONS},
    infer=_transpose,
    axes=_transpose_axes,
    work=moves,
    sample=_sample_transpose,
)


def _broadcast_in_dim(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    source, target = shape_of(operands[0]), shape_of(wanted, static=True)
    dimensions = attrs["broadcast_dimensions"]
    require_dimensions(dimensions, len(target))
    require(len(dimensions) == len(source), "one dimension is needed for each of the operand's")
    require(all(size in (1, None, target[each]) for size, each in zip(source, dimensions)), "only size 1 expands")
    return operands[0].with_shape(target)


def sample_broadcast(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted)
    rank = len(type.shape)
    count = rank if random.random() < 0.25 else random.randint(0, rank)
    dimensions = sampling.subset(random, rank, count, ordered=random.random() < 0.7)
    sizes = [1 if random.random() < 0.25 else type.shape[each] for each in dimensions]
    return Sample({"broadcast_dimensions": dimensions}, [type.with_shape(sizes)], type)


def _broadcast_axes(head: Head) -> AxisMap | None:
    def changed(new: Relabelling) -> Attrs:
        placed = new.positions([label for label in new.operands[0] if label is not REPEATED])
        require(len(new.operands[0]) <= len(new.result), "the operand has too many dimensions")
        varying, spare = iter(placed), iter(others(len(new.result), placed))
        return {"broadcast_dimensions": [next(spare if label is REPEATED else varying) for label in new.operands[0]]}

    source, target = head.operand_types[0], head.type.shape
    placed = zip(source.shape, head.attrs["broadcast_dimensions"])
    labels = tuple([axis if size == target[axis] else REPEATED for size, axis in placed])
    return AxisMap((labels,), len(target), attributes=changed, order=as_asked) if source.is_static else None


define(
    "broadcast_in_dim",
    1,
    attributes={"broadcast_dimensions": DIMENSIONS},
    infer=_broadcast_in_dim,
    axes=_broadcast_axes,
    explicit_type=True,
    work=moves,
    sample=sample_broadcast,
)


def _broadcast(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(all(size is not None and size >= 0 for size in attrs["broadcast_sizes"]), "a size is negative")
    return operands[0].with_shape(attrs["broadcast_sizes"] + shape_of(operands[0]))


def _sample_leading_broadcast(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted)
    count = random.randint(0, len(type.shape))
    return Sample({"broadcast_sizes": type.shape[:count]}, [type.with_shape(type.shape[count:])], type)


def _leading_broadcast_axes(head: Head) -> AxisMap:
    return AxisMap(
        (tuple(range(len(head.attrs["broadcast_sizes"]), len(head.type.shape))),),
        len(head.type.shape),
        attributes=lambda new: {"broadcast_sizes": new.shape[: len(new.shape) - len(new.shapes[0])]},
        order=lambda new: [label for label in new.result if label not in new.operands[0]] + list(new.operands[0]),
    )


define(
    "broadcast",
    1,
    attributes={"broadcast_sizes": DIMENSIONS},
    infer=_broadcast,
    axes=_leading_broadcast_axes,
    work=moves,
    sample=_sample_leading_broadcast,
)


def _slice(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    shape = shape_of(operands[0])
    bounds = attrs["start_indices"], attrs["limit_indices"], attrs["strides"]
    require(all(len(each) == len(shape) for each in bounds), "one bound is needed for each dimension")
    for size, start, limit, stride in zip(shape, *bounds):
        require(0 <= start <= limit and (size is None or limit <= size) and stride > 0, "the slice does not fit")
    return operands[0].with_shape(len(range(*each)) for each in zip(*bounds))


def _sample_slice(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted, least_rank=0 if wanted else 1)
    starts, limits, strides, sizes = [], [], [], []
    for count in type.shape:
        whole = random.random() < 0.45
        starts.append(0 if whole else random.choice((0, 0, 1, 1, 2)))
        strides.append(1 if whole else random.choice((1, 1, 1, 2, 3)))
        slack = random.randrange(strides[-1]) if count else 0
        limits.append(starts[-1] + dilated(count, strides[-1]) + slack)
        sizes.append(limits[-1] + (0 if whole else random.choice((0, 0, 1, 2))))
    attrs = {"start_indices": starts, "limit_indices": limits, "strides": strides}
    return Sample(attrs, [type.with_shape(sizes)], type)


def _slice_axes(head: Head) -> AxisMap:
    starts, limits, strides = head.attrs["start_indices"], head.attrs["limit_indices"], head.attrs["strides"]

    def changed(new: Relabelling) -> Attrs:
        steps = new.per_axis(strides, 1)
        return {"start_indices": new.per_axis(starts, 0), "limit_indices": new.sizes(limits), "strides": steps}

    sizes = zip(head.operand_types[0].shape, head.type.shape)
    return aligned(
        head, [axis for axis, (old, new) in enumerate(sizes) if old is None or old != new], attributes=changed
    )


define(
    "slice",
    1,
    attributes={"start_indices": DIMENSIONS, "limit_indices": DIMENSIONS, "strides": DIMENSIONS},
    infer=_slice,
    axes=_slice_axes,
    work=copies_result,
    sample=_sample_slice,
)


def _pad(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    shape = shape_of(operands[0])
    widths = attrs["edge_padding_low"], attrs["edge_padding_high"], attrs["interior_padding"]
    require(operands[1] is scalar(operands[0]), "the padding value is not a scalar of the same type")
    require(all(len(each) == len(shape) for each in widths), "one width is needed for each dimension")
    sizes = [
        None if size is None else low + dilated(size, interior + 1) + high
        for size, low, high, interior in zip(shape, *widths)
    ]
    require(all(each is None or each >= 0 for each in (*sizes, *widths[2])), "a size is negative")
    return operands[0].with_shape(sizes)


def _sample_pad(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted, least_rank=0 if wanted else 1)
    crops, spreads = random.random() < 0.3, random.random() < 0.3
    lows, highs, interiors, sizes = [], [], [], []
    for total in type.shape:
        whole = random.random() < 0.4
        interiors.append(random.choice((0, 1, 2)) if spreads and not whole else 0)
        most = (total + interiors[-1]) // (interiors[-1] + 1) + (2 if crops else 0)
        sizes.append(total if whole else random.randint(min(most, int(random.random() < 0.9)), most))
        room = total - dilated(sizes[-1], interiors[-1] + 1)
        lows.append(0 if whole else random.randint(-2, 2) if crops else random.randint(0, room))
        highs.append(room - lows[-1])
    attrs = {"edge_padding_low": lows, "edge_padding_high": highs, "interior_padding": interiors}
    return Sample(attrs, [type.with_shape(sizes), scalar(type)], type)


def _pad_axes(head: Head) -> AxisMap:
    padded = [axis for axis, widths in enumerate(zip(*head.attrs.values())) if any(widths)]
    return aligned(
        head, padded, attributes=lambda new: {name: new.per_axis(widths, 0) for name, widths in head.attrs.items()}
    )


def scalar_after_first(position: int, known: Sequence[Type | None], wanted: Type | None) -> Type | None:
    type = known[0] or wanted
    return scalar(type) if type and position else None


define(
    "pad",
    2,
    attributes={"edge_padding_low": DIMENSIONS, "edge_padding_high": DIMENSIONS, "interior_padding": DIMENSIONS},
    infer=_pad,
    axes=_pad_axes,
    constant_type=scalar_after_first,
    work=moves,
    sample=_sample_pad,
)


def resized(type: Type, dimension: int, size: int | None) -> Type:
    return type.with_shape((*type.shape[:dimension], size, *type.shape[dimension + 1 :]))


def _concatenate(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    dimension = attrs["dimension"]
    require(all(0 <= dimension < len(shape_of(each)) for each in operands), "the dimension is out of range")
    others = common_type([resized(each, dimension, 0) for each in dict.fromkeys(operands)])
    sizes = [each.shape[dimension] for each in operands]
    return resized(others, dimension, None if None in sizes else sum(sizes))


def _sample_concatenate(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted, least_rank=1)
    dimension = random.randrange(len(type.shape))
    total, count = type.shape[dimension], random.choice((1, 2, 2, 2, 2, 3, 3))
    if total >= count and random.random() < 0.8:
        sizes = [size + 1 for size in sampling.parts(random, total - count, count)]
    else:
        sizes = list(sampling.parts(random, total, count))
    return Sample({"dimension": dimension}, [resized(type, dimension, size) for size in sizes], type)


define(
    "concatenate",
    1,
    variadic=True,
    attributes={"dimension": attributes.integer()},
    infer=_concatenate,
    axes=along("dimension"),
    work=moves,
    sample=_sample_concatenate,
)


def _reverse(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require_dimensions(attrs["dimensions"], len(shape_of(operands[0])))
    return operands[0]


def _sample_reverse(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted, dynamic=wanted is not None)
    return Sample({"dimensions": sampling.subset(random, len(type.shape), ordered=False)}, [type], type)


define(
    "reverse",
    1,
    attributes={"dimensions": DIMENSIONS},
    infer=_reverse,
    axes=along("dimensions"),
    work=moves,
    sample=_sample_reverse,
)


def _iota(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    assert wanted is not None
    require(0 <= attrs["iota_dimension"] < len(shape_of(wanted, static=True)), "the dimension is out of range")
    require(not wanted.is_bool, "booleans are not allowed")
    return wanted


def _sample_iota(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted, least_rank=1)
    return Sample({"iota_dimension": random.randrange(len(type.shape))}, [], type)


define(
    "iota",
    attributes={"iota_dimension": attributes.integer()},
    gives=NUMBERS,
    infer=_iota,
    axes=along("iota_dimension"),
    explicit_type=True,
    work=moves,
    sample=_sample_iota,
)
