"""`linalg.pack` cuts a tensor into tiles, and `linalg.unpack` puts it together again."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine import semantics as sem
from congrue.engine.dialects.linalg.loops import REDUNDANT
from congrue.engine.dialects.tensor.mixed import MIXED, merge
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.attributes import Attribute
from congrue.engine.ir.types import INDEX, Shape, Type
from congrue.engine.ops import Attrs, Effect, Sample, Work, define, require, size_in_bytes

if TYPE_CHECKING:
    from random import Random

_ARRAY = attributes.array()


def _read_order(text: str) -> tuple[int, ...]:
    order = _ARRAY.read(text)
    return () if order == tuple(range(len(order))) else order


_LAYOUT = {
    "inner_dims_pos": _ARRAY,
    "outer_dims_perm": Attribute(_read_order, _ARRAY.write, default=()),  # () is the identity
    "static_inner_tiles": MIXED,
}


def outer_order(attrs: Attrs, rank: int) -> tuple[int, ...]:
    """The unpacked dimension that each outer dimension counts the tiles of."""
    return attrs["outer_dims_perm"] or tuple(range(rank))


def packed_shape(attrs: Attrs, shape: Shape, tiles: Shape) -> Shape:
    """The least shape that holds `shape` in such tiles; None where a size is unknown."""
    counts: list[Any] = list(shape)
    for dimension, tile in zip(attrs["inner_dims_pos"], tiles):
        counts[dimension] = None if not tile or shape[dimension] is None else -(-shape[dimension] // tile)
    return (*(counts[dimension] for dimension in outer_order(attrs, len(shape))), *tiles)


def has_padding(attrs: Attrs, operands: Sequence[Any]) -> bool:
    """Whether the third operand of a `pack` is a padding value."""
    return len(operands) > 2 + attrs["static_inner_tiles"].count(None)


def _check_layout(attrs: Attrs, unpacked: Type, packed: Type, dynamic: Sequence[Type]) -> None:
    require(all(each.kind == "tensor" and each.is_ranked for each in (unpacked, packed)), "expected ranked tensors")
    require(unpacked.element is packed.element, "the elements differ in type")
    rank, tiled, tiles = len(unpacked.shape), attrs["inner_dims_pos"], attrs["static_inner_tiles"]
    require(len(set(tiled) & set(range(rank))) == len(tiled) == len(tiles), "each tile needs its own dimension")
    require(sorted(outer_order(attrs, rank)) == list(range(rank)), "not a permutation")
    require(all(tile is None or tile > 0 for tile in tiles), "a tile is empty")
    require(list(dynamic) == [INDEX] * tiles.count(None), "each dynamic tile needs one index")
    require(packed.shape[rank:] == tiles and packed.rank == rank + len(tiles), "the tiles do not fit the packed type")
    sizes = zip(packed_shape(attrs, unpacked.shape, tiles), packed.shape)
    require(all(None in pair or pair[0] == pair[1] for pair in sizes), "the number of tiles is wrong")


def _infer_pack(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    source, packed, *rest = operands
    padded = has_padding(attrs, operands)
    _check_layout(attrs, source, packed, rest[padded:])
    if padded:
        require(rest[0] is source.element, "the padding is no element of the source")
        return packed
    counts = dict(zip(outer_order(attrs, len(source.shape)), packed.shape))
    for dimension, tile in zip(attrs["inner_dims_pos"], attrs["static_inner_tiles"]):
        size, divisor = source.shape[dimension], tile or counts[dimension]
        require(not size or not divisor or size % divisor == 0, "a partial tile needs a padding value")
    return packed


def _infer_unpack(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    _check_layout(attrs, operands[1], operands[0], operands[2:])
    return operands[1]


def _pack_segments(attrs: Attrs, operands: Sequence[Type], result: Type) -> tuple[int, ...]:
    return 1, 1, int(has_padding(attrs, operands)), attrs["static_inner_tiles"].count(None)


def _work(head: Head) -> Work:
    return Work(0, size_in_bytes(head.operand_types[0]) + size_in_bytes(head.type))


def _tiling(
    m: sem.Machine, attrs: Attrs, unpacked: Shape, packed: Shape, dynamic: Sequence[sem.Array]
) -> tuple[list[int], list[int], list[int]]:
    """The unpacked shape in whole tiles; that with each tiled axis cut in two; and those axes in their packed order."""
    (tiles,) = merge([attrs["static_inner_tiles"]], [m.concrete(each, "a tile size") for each in dynamic])
    m.undefined(any(tile <= 0 for tile in tiles), "a tile is empty")
    for size, wanted in zip(packed, packed_shape(attrs, unpacked, tuple(tiles)), strict=True):
        m.agree(size, wanted, "the operands' shapes disagree")
    tile_of, order = dict(zip(attrs["inner_dims_pos"], tiles)), outer_order(attrs, len(unpacked))
    whole, first = [], []
    cut: list[int] = []
    for dimension in range(len(unpacked)):
        count = packed[order.index(dimension)]
        whole.append(count * tile_of.get(dimension, 1))
        first.append(len(cut))
        cut += [count, tile_of[dimension]] if dimension in tile_of else [count]
    return whole, cut, [*(first[dimension] for dimension in order), *(first[dimension] + 1 for dimension in tile_of)]


def _pack(m: sem.Machine, head: Head, source: sem.Datum, destination: sem.Datum, *rest: sem.Array) -> sem.Datum:
    padded = has_padding(head.attrs, head.operand_types)
    whole, cut, axes = _tiling(m, head.attrs, source.shape, destination.shape, rest[padded:])
    source = contents(m, source)
    if tuple(whole) != source.shape:
        m.undefined(not padded, "a partial tile has no padding value")
        source = sem.updated(rest[0].broadcast_to(whole), tuple(map(slice, source.shape)), source)
    return deliver(m, source.reshape(cut).transpose(axes), destination)


def _unpack(m: sem.Machine, head: Head, source: sem.Datum, destination: sem.Datum, *tiles: sem.Array) -> sem.Datum:
    whole, _, axes = _tiling(m, head.attrs, destination.shape, source.shape, tiles)
    joined = contents(m, source).transpose([axes.index(axis) for axis in range(len(axes))]).reshape(whole)
    return deliver(m, joined[tuple(map(slice, destination.shape))], destination)


def contents(m: sem.Machine, value: sem.Datum) -> sem.Array:
    return m.load(value) if isinstance(value, sem.Buffer) else value


def deliver(m: sem.Machine, result: sem.Array, destination: sem.Datum) -> sem.Array | None:
    if not isinstance(destination, sem.Buffer):
        return result
    m.store(destination, result)
    return None


def _sample_layout(random: Random, rank: int, tiles: Shape) -> dict[str, Any]:
    order = tuple(range(rank)) if random.random() < 0.5 else sampling.permutation(random, rank)
    return {
        "inner_dims_pos": sampling.subset(random, rank, len(tiles), ordered=random.random() < 0.5),
        "outer_dims_perm": () if order == tuple(range(rank)) else order,
        "static_inner_tiles": tiles,
    }


def _sample_pack(random: Random, wanted: Type | None) -> Sample | None:
    packed = sampling.tensor(random, wanted, dynamic=True, least_rank=2 if wanted is None else 1)
    if packed is None:
        return None
    rank = len(packed.shape) - random.choice((len(packed.shape) // 2,) * 4 + (min(1, len(packed.shape) // 2), 0))
    tiles, padded = packed.shape[rank:], random.random() < 0.5
    attrs = _sample_layout(random, rank, tiles)
    sizes = dict(zip(outer_order(attrs, rank), packed.shape))
    for dimension, tile in zip(attrs["inner_dims_pos"], tiles):
        whole = None if not tile or sizes[dimension] is None else sizes[dimension] * tile
        sizes[dimension] = whole - random.randrange(tile) if whole and padded else whole
    source = packed.with_shape(sampling.blur(random, [sizes[dimension] for dimension in range(rank)]))
    return Sample(attrs, [source, packed, *[packed.element] * padded, *[INDEX] * tiles.count(None)], packed)


def _sample_unpack(random: Random, wanted: Type | None) -> Sample | None:
    result = sampling.tensor(random, wanted, dynamic=True, least_rank=1)
    if result is None:
        return None
    rank = len(result.shape)
    tiles = tuple(random.choice((1, 2, 2, 2, 3, None)) for _ in range(random.randint(1, min(rank, 2))))
    attrs = _sample_layout(random, rank, tiles)
    outer = sampling.blur(random, packed_shape(attrs, result.shape, tiles)[:rank])
    return Sample(attrs, [result.with_shape((*outer, *tiles)), result, *[INDEX] * tiles.count(None)], result)


define(
    "linalg.pack",
    2,
    variadic=True,
    attributes={**_LAYOUT, "operandSegmentSizes": attributes.array("i32")},
    derived={"operandSegmentSizes": _pack_segments},
    effect=Effect.TRAPS,
    classes=["overwriting"],
    infer=_infer_pack,
    work=_work,
    meaning=_pack,
    sample=_sample_pack,
)
define(
    "linalg.unpack",
    2,
    variadic=True,
    attributes={**_LAYOUT, "operandSegmentSizes": REDUNDANT},
    derived={"operandSegmentSizes": lambda *_: None},
    effect=Effect.TRAPS,
    classes=["overwriting"],
    infer=_infer_unpack,
    work=_work,
    meaning=_unpack,
    sample=_sample_unpack,
)
