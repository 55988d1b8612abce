"""Where the helpers of earlier releases are now, so that the `use` lines of a stored file still find them.

A helper that has moved is listed under its old module. One that is gone, or takes other arguments now, keeps its old
form here.
"""

from collections.abc import Callable, Sequence
from typing import Any

from congrue.engine.analysis.uses import note_uses
from congrue.engine.dialects.stablehlo.common import others, pick
from congrue.engine.dialects.stablehlo.contractions import dot_lists
from congrue.engine.dialects.stablehlo.indexing import window_dimensions
from congrue.engine.einsum import chains, copies, factoring, gathers, regrouping, structure, support
from congrue.engine.einsum.factors import BROADCAST, DOT, LAYOUTS, REDUCE, SLICE, is_plain, reshaped
from congrue.engine.einsum.stablehlo import is_mapped
from congrue.engine.ir.attributes import Struct
from congrue.engine.ir.types import Shape
from congrue.engine.language.helpers import helpers_of
from congrue.engine.ops import Attrs
from congrue.engine.ops.reindexing import map_of
from congrue.engine.terms import Term, term
from congrue.engine.views.reshapes import Dimensions, squeezed
from congrue.engine.views.spans import Span
from congrue.engine.views.stablehlo import bounds_of, spans_in
from congrue.engine.views.writes import apart
from congrue.rules.movement import payoffs
from congrue.rules.shapes.windows import Window
from congrue.rules.stablehlo import axes, windows


def is_narrowed(x: Term) -> bool:
    """A cheap first guard, which only had to be true wherever anything is known."""
    return bool(x.args or x.constant or x.forms[1:])


def disjoint(a: Window, b: Window) -> bool:
    """In some axis the windows have static ranges, and those do not meet."""
    return apart(a.box, b.box)


def pieces(parts: Sequence[Term], dimension: int, bounds: Attrs) -> list[Term] | None:
    """What a slice of a concatenation takes from each part."""
    joined = term("stablehlo.concatenate", *parts, dimension=dimension)
    note_uses([joined], [joined])  # with one user, it may be cut into any number of pieces
    return windows.pieces(joined, bounds) or ([] if joined.type.shape[dimension] is not None else None)


def cut(bounds: Attrs, shape: Shape, places: Sequence[int | None]) -> dict[str, Any]:
    """A slice of a result, as one of an operand whose dimensions go to these places, or to none."""
    whole = {"start_indices": [0] * len(shape), "limit_indices": shape, "strides": [1] * len(shape)}
    return {
        name: [default if place is None else bounds[name][place] for default, place in zip(defaults, places)]
        for name, defaults in whole.items()
    }


def cuts_only(shape: Shape, whole: Shape, places: Sequence[int | None]) -> bool:
    return all(size == whole[at] or at in places for at, size in enumerate(shape))


def product_places(numbers: Struct, side: int, ranks: Sequence[int]) -> list[int | None]:
    """Where in a product each dimension of one operand goes."""
    lists = dot_lists(numbers)
    free = others(ranks[side], lists[side], lists[2 + side])
    start = ranks[0] - len(lists[2]) if side else len(lists[0])
    places = {each: at for at, each in enumerate(lists[side])} | {each: at for at, each in enumerate(free, start)}
    return list(map(places.get, range(ranks[side])))


def free_places(numbers: Struct, side: int, ranks: Sequence[int]) -> list[int | None]:
    """As `product_places`, but with none for the batch dimensions."""
    batch = dot_lists(numbers)[side]
    return [None if at in batch else place for at, place in enumerate(product_places(numbers, side, ranks))]


def kept_places(rank: int, reduced: Sequence[int]) -> list[int | None]:
    places = {each: at for at, each in enumerate(others(rank, reduced))}
    return list(map(places.get, range(rank)))


def unwindowed_places(x: Term) -> Sequence[int | None]:
    return map_of(x.head).places(0)


def index_places(gather: Term) -> list[int | None]:
    """Where in a gather's result each dimension of its indices goes."""
    numbers = gather.attrs["dimension_numbers"]
    batch = others(len(gather.type.shape), numbers.offset_dims)
    vector = numbers.index_vector_dim
    return [*batch[:vector], None, *batch[vector:]][: len(gather.args[1].type.shape)]


def table_places(gather: Term) -> list[int | None]:
    """Likewise for its operand, as far as no index shifts them."""
    numbers, rank = gather.attrs["dimension_numbers"], len(gather.args[0].type.shape)
    places = dict(zip(numbers.operand_batching_dims, pick(index_places(gather), numbers.start_indices_batching_dims)))
    places.update(zip(window_dimensions(numbers, rank), numbers.offset_dims))
    return [None if each in numbers.start_index_map else places.get(each) for each in range(rank)]


def gathered_sizes(gather: Term, shape: Shape) -> list[int]:
    """The `slice_sizes` with which that gather gives this shape."""
    sizes, offsets = list(gather.attrs["slice_sizes"]), gather.attrs["dimension_numbers"].offset_dims
    for dimension, place in enumerate(table_places(gather)):
        if place is not None and place in offsets:
            sizes[dimension] = shape[place]
    return sizes


def picked_first(picker: Term) -> Term | None:
    """What a `gather` or a `dynamic_slice` gives, computed from only the elements that it depends on."""
    x = picker.args[0]
    whole = x.args[0] if x.key == "result" and x.args[0].key == REDUCE else x
    if whole.key == SLICE:
        return gathers.gathered_from_source(picker)
    if whole.key not in (DOT, REDUCE, *LAYOUTS) and not is_mapped(whole):
        return None
    operands, attrs, type, places = gathers.gathered(picker, whole)
    made = term(whole.key, *operands, type=type, **attrs)
    made = made if whole is x else term("result", made, **x.attrs)
    made = reshaped(made, squeezed(made.type.shape))
    return term(BROADCAST, made, broadcast_dimensions=places, type=picker.type)


def without_copies(x: Term, places: Sequence[int | None]) -> tuple[int, ...] | None:
    """The shape of a broadcast, with size 1 wherever it only repeats along a dimension that has a place."""
    own = [at for at, size in zip(x.attrs["broadcast_dimensions"], x.args[0].type.shape) if size != 1]
    least = tuple([size if at in own or places[at] is None else 1 for at, size in enumerate(x.type.shape)])
    return least if least != x.type.shape and is_plain(x) else None


def before_moving(bounds: Attrs, shape: Shape, dimensions: Dimensions) -> Attrs:
    """A slice of a broadcast or a transpose, as one of its operand, whose dimensions go to `dimensions`."""
    taken = pick(spans_in(bounds), dimensions)
    return bounds_of(Span(0, 1) if size == 1 and each.size else each for size, each in zip(shape, taken))


def free_order(numbers: Struct, side: int, permutation: Dimensions, rank: int) -> Dimensions:
    """The transpose of a product's result that stands in for a transpose of one operand."""
    lists = dot_lists(numbers)
    order = axes.ranks(pick(permutation, others(len(permutation), lists[side], lists[2 + side])))
    start = rank - len(order) if side else len(lists[0])
    return (*range(start), *[start + each for each in order], *range(start + len(order), rank))


# By the module that a file names with `use`.
FORMER: dict[str, list[Callable[..., Any]]] = {
    "algebra.chains": [chains.reordered_chain],
    "algebra.copies": [copies.distinct_shape, without_copies, copies.without_repeats],
    "algebra.demand": [
        cut,
        cuts_only,
        free_places,
        gathered_sizes,
        index_places,
        payoffs.is_small_part,
        kept_places,
        picked_first,
        product_places,
        table_places,
        unwindowed_places,
    ],
    "algebra.factoring": [factoring.factored_sum],
    "algebra.regrouping": [regrouping.regrouped_product],
    "algebra.structure": [structure.is_one_hot, structure.without_zero_terms],
    "algebra.support": [support.within_support],
    "linalg.bodies": [*helpers_of("linalg.generics").values()],
    "scalar.known": [is_narrowed],
    "shapes.bodies": [*helpers_of("shapes.fillers").values()],
    "shapes.regrouping": [*helpers_of("shapes.reshapes").values()],
    "shapes.windows": [disjoint],
    "stablehlo.axes": [free_order],
    "stablehlo.bodies": [*helpers_of("stablehlo.pruning").values()],
    "stablehlo.numbers": [*helpers_of("stablehlo.ranges").values()],
    "stablehlo.windows": [before_moving, pieces],
}
