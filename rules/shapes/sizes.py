"""What rules ask of the analysis of sizes."""

from collections.abc import Sequence

from congrue.engine.analysis.sizes import Entry, all_equal, contents, ranked_shape, shape, shaped_operand, size
from congrue.engine.analysis.symbolic import LARGEST_STATIC, Dimension, Size, distance, product
from congrue.engine.dialects.tensor.mixed import merge
from congrue.engine.ir.types import INDEX, Shape
from congrue.engine.language.helpers import Declined, helper
from congrue.engine.terms import Term, constant, term
from congrue.engine.views.writes import ANYWHERE, Box, Writes

__all__ = ["shaped_operand"]

LONGEST_SEARCH = 64  # back through a chain of insertions at indices that are not constants


def static(found: Size) -> int | None:
    """The number that a type or an attribute can hold in its place."""
    return found.number if found.number is not None and abs(found.number) < LARGEST_STATIC else None


def as_term(found: Size, may_measure: bool = False) -> Term:
    """A constant, or a value of the program; with `may_measure` also a new `tensor.dim`."""
    if found.number is not None:
        return constant(INDEX, found.number)
    if isinstance(found.source, Term):
        return found.source if found.source.type is INDEX else term("arith.index_cast", found.source, type=INDEX)
    if found.source is None or not may_measure:
        raise Declined("the program does not have this size as a value")
    return term("tensor.dim", found.source.tensor, constant(INDEX, found.source.axis))


@helper
def known_rank(tensor: Term) -> int:
    return len(ranked_shape(tensor))


@helper
def known_shape(tensor: Term) -> Shape:
    """Its type's shape, with every size that turns out to be a number."""
    return tuple(map(static, ranked_shape(tensor)))


@helper
def known_extents(vector: Term) -> tuple[int, ...] | None:
    """The numbers in a vector of indices, if all are known."""
    found = contents(vector)
    numbers = tuple(each.number for each in found or () if each.number is not None)
    return numbers if found is not None and len(numbers) == len(found) else None


@helper
def simpler_dimension(tensor: Term, axis: int) -> Term | None:
    """This size as a constant, as a value that the program has, or as a dimension of an earlier tensor."""
    found = ranked_shape(tensor)[axis] if axis >= 0 else None
    if found is None or (found.number is None and found.source == Dimension(tensor, axis)):
        return None
    return as_term(found, may_measure=True)


@helper
def simpler_count(extents: Term) -> Term | None:
    """The product of a vector of indices, where that is a constant or just one of them."""
    found = contents(extents)
    return None if found is None else as_term(product(found), may_measure=True)


@helper
def size_operands(tensor: Term) -> list[Term]:
    """Values that the program has for the dynamic sizes of this tensor's type."""
    return [as_term(each) for each, fixed in zip(ranked_shape(tensor), tensor.type.shape) if fixed is None]


@helper
def same_shape(first: Term, second: Term) -> bool:
    return all_equal(shape(first), shape(second))


@helper
def same_extents(first: Term, second: Term) -> bool:
    return first is second or all_equal(contents(first), contents(second))


@helper
def same_indices(first: Sequence[Entry], second: Sequence[Entry]) -> bool:
    return all_equal([*map(size, first)], [*map(size, second)])


def _point(indices: Sequence[Term]) -> Box:
    return tuple(ANYWHERE if (at := static(size(each))) is None else (at, at) for each in indices)


_INSERTIONS = Writes("tensor.insert", 1, lambda write: _point(write.args[2:]))


@helper
def element_inserted(x: Term, indices: Sequence[Term]) -> Term | None:
    """The value that a chain of `tensor.insert` leaves at these indices, if one of them is known to put it there."""
    point = _point(indices)
    for _ in range(LONGEST_SEARCH):
        x = _INSERTIONS.skip(x, point)
        if x.key != "tensor.insert":
            break
        if same_indices(x.args[2:], indices):
            return x.args[0]
        if not any(distance(size(a), size(b)) for a, b in zip(x.args[2:], indices)):
            break
        x = x.args[1]
    return None


@helper
def loosens(cast: Term) -> bool:
    """Whether a cast only forgets: the rank, or some static sizes."""
    source, result = cast.args[0].type, cast.type
    sizes_kept = source.is_ranked and all(after in (None, before) for before, after in zip(source.shape, result.shape))
    return source.encoding == result.encoding and (sizes_kept or not result.is_ranked)


@helper
def sharpened(cast: Term) -> Shape | None:
    """The shape that a cast's two types give together, where that says more than its operand's."""
    source = cast.args[0].type
    if not cast.type.is_ranked or source.encoding != cast.type.encoding:
        return None
    both = [a if a is not None else b for a, b in zip(source.shape, cast.type.shape)]
    joined = tuple(both) if source.is_ranked else cast.type.shape
    return joined if not source.is_ranked or joined != source.shape else None


@helper
def resized(maker: Term, sizes: Shape) -> Term:
    """A `tensor.empty`, `splat` or `generate` again, with more of its sizes static."""
    first, before = (1 if maker.key == "tensor.splat" else 0), maker.type.shape
    (entries,) = merge([before], maker.args[first:])
    dynamic = [entry for entry, size in zip(entries, sizes) if size is None]
    operands = (*maker.args[:first], *dynamic, *maker.args[first + before.count(None) :])
    return term(maker.key, *operands, type=maker.type.with_shape(sizes), **maker.attrs)
