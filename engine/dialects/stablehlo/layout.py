"""StableHLO's ops that move elements to places known at compile time."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine import semantics as sem
from congrue.engine.analysis import transfers
from congrue.engine.dialects.stablehlo.common import (
    DIMENSIONS,
    NUMBERS,
    common_type,
    define,
    dilated,
    inverse,
    others,
    require_dimensions,
    sample_tensor,
    scalar,
    shape_of,
)
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.types import I1, Type
from congrue.engine.ops import Attrs, Sample, Work, require, size_in_bytes, traffic
from congrue.engine.ops.axes import (
    REPEATED,
    AxisMap,
    Relabelling,
    aligned,
    along,
    as_asked,
    reshaping,
    transposing,
    working_along,
)
from congrue.engine.ops.signatures import Signature

if TYPE_CHECKING:
    from random import Random


def moves(head: Head) -> Work:
    return Work(bytes=traffic(head))


def copies_result(head: Head) -> Work:
    """It reads only what it writes."""
    return Work(bytes=2 * size_in_bytes(head.type))


def free(head: Head) -> Work:
    return Work()


def _shape(head: Head, sizes: Sequence[int | None] = ()) -> tuple[int, ...]:
    """The result's shape, with `sizes` for the dimensions that its type leaves open."""
    shape = tuple([found if size is None else size for size, found in zip_longest(head.type.shape, sizes)])
    if None in shape or not head.type.is_ranked:
        raise sem.CannotRun(f"nothing gives {head.op.name} the sizes of {head.type}")
    return shape  # type: ignore[return-value]


def _reshape_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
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


def _reshape(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    """One dimension of the result may be bounded: it takes the elements that are left."""
    declared = head.type.shape
    known = math.prod(size for size in declared if size is not None)
    shape = _shape(head, [x.size // known] * len(declared) if known and declared.count(None) == 1 else ())
    m.undefined(x.size != math.prod(shape), "a reshape that does not fit")
    return x.reshape(shape)


define(
    "reshape",
    1,
    infer=_reshape_type,
    explicit_type=True,
    axes=reshaping,
    work=free,
    sample=_sample_reshape,
    meaning=_reshape,
    transfer=transfers.MOVES_FIRST,
)


define(
    "transpose",
    1,
    attributes={"permutation": DIMENSIONS},
    signature=Signature(
        lambda attrs, ranks, rank: transposing(attrs["permutation"]),
        lambda random, type: ({"permutation": sampling.permutation(random, len(type.shape))}, [len(type.shape)]),
        least_fresh_rank=2,
    ),
    work=moves,
    meaning=lambda m, head, x: x.transpose(head.attrs["permutation"]),
    transfer=transfers.MOVES_FIRST,
)


def _broadcast_labels(attrs: Attrs, ranks: Sequence[int], rank: int) -> AxisMap:
    def changed(new: Relabelling) -> Attrs:
        placed = new.positions([label for label in new.operands[0] if label is not REPEATED])
        require(len(new.operands[0]) <= len(new.result), "the operand has too many dimensions")
        varying, spare = iter(placed), iter(others(len(new.result), placed))
        return {"broadcast_dimensions": [next(spare if label is REPEATED else varying) for label in new.operands[0]]}

    require_dimensions(attrs["broadcast_dimensions"], rank)
    return AxisMap((attrs["broadcast_dimensions"],), rank, attributes=changed, order=as_asked)


def _draw_broadcast(random: Random, type: Type) -> tuple[dict[str, Any], list[int]]:
    rank = len(type.shape)
    count = rank if random.random() < 0.25 else random.randint(0, rank)
    return {"broadcast_dimensions": sampling.subset(random, rank, count, ordered=random.random() < 0.7)}, [count]


def _broadcast_in_dim(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    dimensions = head.attrs["broadcast_dimensions"]
    m.undefined(len(dimensions) != x.rank, "a broadcast that does not fit")
    sizes = dict(zip(dimensions, x.shape))
    shape = _shape(head, [sizes.get(each) for each in range(len(head.type.shape))])
    m.undefined(any(size not in (1, shape[each]) for each, size in sizes.items()), "a broadcast that does not fit")
    return (
        x.transpose(inverse(dimensions)).reshape([sizes.get(each, 1) for each in range(len(shape))]).broadcast_to(shape)
    )


define(
    "broadcast_in_dim",
    1,
    attributes={"broadcast_dimensions": DIMENSIONS},
    signature=Signature(_broadcast_labels, _draw_broadcast, stretches=True),
    explicit_type=True,
    work=moves,
    meaning=_broadcast_in_dim,
    transfer=transfers.MOVES_FIRST,
)


def _leading_broadcast_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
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
    infer=_leading_broadcast_type,
    axes=_leading_broadcast_axes,
    work=moves,
    sample=_sample_leading_broadcast,
    meaning=lambda m, head, x: x.broadcast_to(head.attrs["broadcast_sizes"] + x.shape),
)


def _slice_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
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


def _slice(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    return x[tuple(map(slice, head.attrs["start_indices"], head.attrs["limit_indices"], head.attrs["strides"]))]


define(
    "slice",
    1,
    attributes={"start_indices": DIMENSIONS, "limit_indices": DIMENSIONS, "strides": DIMENSIONS},
    infer=_slice_type,
    axes=_slice_axes,
    work=copies_result,
    sample=_sample_slice,
    meaning=_slice,
    transfer=transfers.MOVES_FIRST,
)


def _pad_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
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


def _pad(m: sem.Machine, head: Head, x: sem.Array, value: sem.Array) -> sem.Array:
    widths = list(zip(head.attrs["edge_padding_low"], head.attrs["edge_padding_high"], head.attrs["interior_padding"]))
    if not any(map(any, widths)):
        return x
    shape = [max(0, low + dilated(size, gap + 1) + high) for size, (low, high, gap) in zip(x.shape, widths)]
    filler = value.broadcast_to(shape)
    if not x.size or not filler.size:
        return filler
    sources, inside = [], sem.np.array(True)
    for size, total, (low, _, gap) in zip(x.shape, shape, widths):
        source, rest = sem.np.divmod(sem.np.arange(total) - low, gap + 1)
        inside = inside[..., None] & (rest == 0) & (source >= 0) & (source < size)
        sources.append(source.clip(0, size - 1))
    return sem.where(sem.Array.of(I1, inside), x[sem.np.ix_(*sources)], filler)


define(
    "pad",
    2,
    attributes={"edge_padding_low": DIMENSIONS, "edge_padding_high": DIMENSIONS, "interior_padding": DIMENSIONS},
    infer=_pad_type,
    axes=_pad_axes,
    constant_type=scalar_after_first,
    work=moves,
    sample=_sample_pad,
    meaning=_pad,
    transfer=transfers.MOVES_ANY,
)


def resized(type: Type, dimension: int, size: int | None) -> Type:
    return type.with_shape((*type.shape[:dimension], size, *type.shape[dimension + 1 :]))


def _concatenate_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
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
    infer=_concatenate_type,
    axes=along("dimension"),
    work=moves,
    sample=_sample_concatenate,
    meaning=lambda m, head, *parts: sem.concatenate(parts, head.attrs["dimension"]),
    transfer=transfers.MOVES_ANY,
)


def _reverse_labels(attrs: Attrs, ranks: Sequence[int], rank: int | None) -> AxisMap:
    require_dimensions(attrs["dimensions"], ranks[0])
    return working_along(attrs, ["dimensions"], ranks, ranks[0])


def _draw_reverse(random: Random, type: Type) -> tuple[dict[str, Any], list[int]]:
    return {"dimensions": sampling.subset(random, len(type.shape), ordered=False)}, [len(type.shape)]


def _reverse(m: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
    return x.move(lambda data: sem.np.flip(data, tuple(each + 1 for each in head.attrs["dimensions"])))


define(
    "reverse",
    1,
    attributes={"dimensions": DIMENSIONS},
    signature=Signature(_reverse_labels, _draw_reverse),
    work=moves,
    meaning=_reverse,
    transfer=transfers.MOVES_FIRST,
)


def _iota_labels(attrs: Attrs, ranks: Sequence[int], rank: int) -> AxisMap:
    require_dimensions([attrs["iota_dimension"]], rank)
    return working_along(attrs, ["iota_dimension"], ranks, rank)


define(
    "iota",
    attributes={"iota_dimension": attributes.integer()},
    gives=NUMBERS,
    signature=Signature(
        _iota_labels,
        lambda random, type: ({"iota_dimension": random.randrange(len(type.shape))}, []),
        elements=((), ("T",)),
        check=lambda attrs, operands, result: require(not result.is_bool, "booleans are not allowed"),
        least_rank=1,
    ),
    explicit_type=True,
    work=moves,
    meaning=lambda m, head: sem.iota(head.type.element, _shape(head), head.attrs["iota_dimension"]),
    transfer=transfers.counting("iota_dimension"),
)
