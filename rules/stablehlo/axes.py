"""Where dimensions go under reshapes, broadcasts and transposes. Dimensions of size 1 are free to go anywhere."""

from collections.abc import Mapping, Sequence

from congrue.engine.dialects.stablehlo import common
from congrue.engine.dialects.stablehlo.common import inverse, pick, unless_all
from congrue.engine.dialects.stablehlo.contractions import dot_lists, dot_numbers, einsum_letters
from congrue.engine.ir.attributes import Struct
from congrue.engine.ir.types import Shape, Type
from congrue.engine.language.helpers import helper
from congrue.engine.ops import require
from congrue.engine.terms import Term
from congrue.engine.views.reshapes import Dimensions, groups, kept_whole, proper, squeezed

__all__ = ["proper", "squeezed"]


@helper
def at(values: Sequence[int], positions: Sequence[int]) -> Dimensions:
    return pick(values, positions)


@helper
def others(rank: int, *taken: Sequence[int]) -> Dimensions:
    return common.others(rank, *taken)


@helper
def is_tidy(new: Shape, old: Shape) -> bool:
    """Whether an op may be tried in this shape too. Each placing of size-1 dimensions would copy the program."""
    return new.count(1) < old.count(1) or 1 not in new[1:]


@helper
def is_sorted(values: Sequence[int]) -> bool:
    return list(values) == sorted(values)


@helper
def ranks(values: Sequence[int]) -> Dimensions:
    """The place of each value once they are sorted."""
    return inverse(inverse(values))


@helper
def placed(shape: Shape, destinations: Sequence[int], rank: int) -> Dimensions | None:
    """`broadcast_dimensions`, given those of the proper dimensions; in increasing order where they can be."""
    if len(shape) > rank:
        return None
    given, free = iter(destinations), list(common.others(rank, destinations))
    dimensions: list[int] = []
    for size in shape:
        if size == 1:
            dimensions.append(next((each for each in free if not dimensions or each > dimensions[-1]), free[0]))
            free.remove(dimensions[-1])
        else:
            dimensions.append(next(given))
    return tuple(dimensions)


@helper
def regrouped(shape: Shape, dimensions: Dimensions, whole: Shape, target: Shape) -> tuple[Shape, Dimensions] | None:
    """The reshape and the broadcast that do what a broadcast to `whole` and a reshape to `target` did."""
    require(None not in shape, "a dynamic size may be 1")
    varying = pick(dimensions, proper(shape))
    runs = []
    for before, after in groups(whole, target):
        if not set(before).isdisjoint(varying):
            start = varying.index(before[0]) if before[0] in varying else 0
            if varying[start : start + len(before)] != before:
                return None
            runs.append((start, after))
    moved = tuple([each for _, after in sorted(runs) for each in after])
    return pick(target, moved), moved


@helper
def covered(source: Shape, target: Shape, dimensions: Sequence[int]) -> Dimensions | None:
    """The dimensions of a reshape's operand that make up exactly these of its result."""
    found: list[int] = []
    for before, after in groups(source, target):
        if not set(after).isdisjoint(dimensions):
            if not set(after).issubset(dimensions):
                return None
            found += before
    return tuple(found)


@helper
def renumbered(numbers: Struct, side: int, dimensions: Sequence[int] | Mapping[int, int]) -> Struct:
    """A product's dimension numbers, with each dimension of one operand replaced by its entry in `dimensions`."""
    lists = dot_lists(numbers)
    return dot_numbers(*[[dimensions[d] for d in each] if at % 2 == side else each for at, each in enumerate(lists)])


@helper
def before_reshape(numbers: Struct, side: int, source: Shape, target: Shape) -> Struct:
    """A product's dimension numbers for an operand as it was before a reshape of its free dimensions."""
    return renumbered(numbers, side, kept_whole(target, source))


@helper
def in_order(numbers: Struct, left_rank: int, permutation: Dimensions, shape: Shape, swap: bool) -> Struct | None:
    """Dimension numbers under which a product, its operands swapped or not, comes out already transposed."""
    left_batch, right_batch, left_sum, right_sum = dot_lists(numbers)
    batch = tuple([each for each in permutation if each < len(left_batch)])
    middle = left_rank - len(left_sum)
    free = range(len(batch), middle), range(middle, len(shape))
    made = (*batch, *free[swap], *free[not swap])
    if [each for each in made if shape[each] != 1] != [each for each in permutation if shape[each] != 1]:
        return None
    batches, sums = (pick(left_batch, batch), pick(right_batch, batch)), (left_sum, right_sum)
    return dot_numbers(batches[swap], batches[not swap], sums[swap], sums[not swap])


@helper
def product_type(like: Type, x: Term, y: Term, numbers: Struct) -> Type:
    """The type of a product with these operands and the elements of `like`."""
    left_batch, right_batch, left_sum, right_sum = dot_lists(numbers)
    left, right = x.type.shape, y.type.shape
    shape = pick(left, left_batch + common.others(len(left), left_batch, left_sum))
    return like.with_shape(shape + pick(right, common.others(len(right), right_batch, right_sum)))


@helper
def more_padding(padding: Sequence[Dimensions], low: Dimensions, high: Dimensions) -> tuple[Dimensions, ...] | None:
    """The `padding` of a window that also does a pad's work. Cropping does not add up, so there is none."""
    padding = common.filled(padding, len(low), (0, 0))
    if min((0, *low, *high, *(each for pair in padding for each in pair))) < 0:
        return None
    return unless_all([(a + before, b + after) for (a, b), before, after in zip(padding, low, high)], (0, 0))


@helper
def einsum_as_product(config: str) -> tuple[Struct, Dimensions] | None:
    """The dimension numbers of the product, and the transpose of its result."""
    left, right, out = einsum_letters(config) or ("", "", "?")
    shared = [each for each in left if each in right]
    batch, summed = [each for each in shared if each in out], [each for each in shared if each not in out]
    made = batch + [each for each in left + right if each not in shared]
    if sorted(made) != sorted(out) or len(set(left)) < len(left) or len(set(right)) < len(right):
        return None
    lists = [list(map(own.index, letters)) for letters in (batch, summed) for own in (left, right)]
    return dot_numbers(*lists), tuple(map(made.index, out))


@helper
def among(numbers: Struct, left: Dimensions, right: Dimensions) -> Struct:
    """A product's dimension numbers, once its operands keep only these dimensions."""
    rows = zip(dot_lists(numbers), (left, right, left, right))
    return dot_numbers(*[[kept.index(each) for each in own if each in kept] for own, kept in rows])
