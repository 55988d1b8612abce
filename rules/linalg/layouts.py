"""What rules ask about fills and tilings."""

from congrue.engine.analysis.sizes import Entry, ranked_shape, size
from congrue.engine.analysis.symbolic import equal
from congrue.engine.dialects.linalg.packing import has_padding
from congrue.engine.dialects.tensor.mixed import merge
from congrue.engine.language import runtime
from congrue.engine.language.helpers import helper
from congrue.engine.terms import Term
from congrue.rules.shapes.fillers import filler, same_value
from congrue.rules.shapes.sizes import as_term, known_shape, same_indices, static
from congrue.rules.shapes.windows import Window, without_insertions_beside


@helper
def uniform(tensor: Term) -> Term | None:
    """The one value in all elements of a fill, a splat or a constant."""
    if tensor.key == "linalg.fill":
        return tensor.args[0]
    return None if tensor.key == "tensor.pad" else filler(tensor)


@helper
def holds_only(tensor: Term, where: Window, value: Term | None) -> bool:
    """Whether this part of the tensor is filled with the value, whatever was inserted elsewhere."""
    return same_value(uniform(without_insertions_beside(tensor, where)), value)


@helper
def padding_value(op: Term) -> Term | None:
    return op.args[2] if op.key == "linalg.pack" and has_padding(op.attrs, op.args) else None


def _tiles(op: Term) -> list[Entry]:
    sizes = op.attrs["static_inner_tiles"]
    return merge([sizes], op.args[len(op.args) - sizes.count(None) :])[0]


@helper
def same_tiling(first: Term, second: Term) -> bool:
    alike = all(first.attrs[name] == second.attrs[name] for name in ("inner_dims_pos", "outer_dims_perm"))
    return alike and same_indices(_tiles(first), _tiles(second))


@helper
def has_whole_tiles(pack: Term) -> bool:
    """Whether the source is known to fill its last tiles."""
    shape = known_shape(pack.args[0])
    tiled = zip((shape[dimension] for dimension in pack.attrs["inner_dims_pos"]), map(size, _tiles(pack)))
    return all(
        tile.number == 1 or (extent is not None and tile.number and extent % tile.number == 0) for extent, tile in tiled
    )


@helper
def corner(tensor: Term) -> Window:
    """The window at the origin that has the shape of this tensor, in values that the program has."""
    sizes = tuple(as_term(each) if (fixed := static(each)) is None else fixed for each in ranked_shape(tensor))
    return Window((0,) * len(sizes), sizes, (1,) * len(sizes), tuple(range(len(sizes))))


@helper
def trims_last_tiles(where: Window, unpack: Term) -> bool:
    """Whether the slice of an unpacked tensor starts at its origin and reaches into all of its tiles."""
    tiles = dict(zip(unpack.attrs["inner_dims_pos"], (size(each).number for each in _tiles(unpack))))
    if any(offset != 0 for offset in where.offsets) or any(stride != 1 for stride in where.strides):
        return False
    for dimension, (whole, part) in enumerate(zip(ranked_shape(unpack), map(size, where.sizes))):
        tile = tiles.get(dimension, 1)
        full, kept = whole.number, part.number
        same_tiles = tile and full is not None and kept is not None and -full // tile == -kept // tile
        if not equal(whole, part) and not same_tiles:
            return False
    return len(where.kept) == len(where.sizes)


@helper
def is_number(scalar: Term | None, number: int | float | None) -> bool:
    return bool(scalar and scalar.constant and runtime.is_number(scalar.constant, number))
