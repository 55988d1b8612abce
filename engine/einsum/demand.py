"""Moves a slice or a gather onto the operands of the op that it reads, so that the rest is never computed."""

from collections.abc import Sequence
from typing import Any

from congrue.engine.analysis.uses import users_of
from congrue.engine.dialects.stablehlo.common import others, pick
from congrue.engine.dialects.stablehlo.contractions import dot_lists, dot_numbers
from congrue.engine.dialects.stablehlo.indexing import window_dimensions
from congrue.engine.einsum.factors import (
    DOT,
    LAYOUTS,
    REDUCE,
    RESHAPE,
    SLICE,
    Factor,
    Label,
    Labels,
    arranged,
    beneath_layouts,
    is_plain,
    reshaped,
    shape_for,
    union,
)
from congrue.engine.einsum.picks import Pick, everything, picked, picks_of
from congrue.engine.einsum.stablehlo import is_mapped
from congrue.engine.enodes import original
from congrue.engine.ir.attributes import Struct
from congrue.engine.ir.types import Shape
from congrue.engine.ops import Attrs, elements, require
from congrue.engine.terms import RESULT, Term, term
from congrue.engine.views.reshapes import groups, kept_whole

# Copying most of each operand would cost more than the little that is left out saves.
LARGEST_PART = 0.75
MOST_USERS_SEEN = 64


def is_small_part(part: Term, whole: Term) -> bool:
    """Whether this is much less than the whole, and the other slices of the whole do not take the rest."""
    size = elements(whole.type)
    if not part.type.size or part.type.size > LARGEST_PART * size:
        return False
    taken, seen = 0, [original(whole)]
    for each in seen:
        for user in users_of(each) if len(seen) < MOST_USERS_SEEN else ():
            if user and user not in seen and user.key == SLICE:
                taken += elements(user.type)
            elif user and user not in seen and (is_mapped(user) or user.key in LAYOUTS) and user.type.size == size:
                seen.append(user)
    return taken < size


def cut(bounds: Attrs, shape: Shape, places: Sequence[int | None]) -> dict[str, Any]:
    """A slice of a result, as one of an operand whose dimensions go to these places, or to none."""
    whole = {"start_indices": [0] * len(shape), "limit_indices": shape, "strides": [1] * len(shape)}
    return {
        name: [default if place is None else bounds[name][place] for default, place in zip(defaults, places)]
        for name, defaults in whole.items()
    }


def product_places(numbers: Struct, side: int, ranks: Sequence[int]) -> list[int | None]:
    """Where in a product each dimension of one operand goes."""
    lists = dot_lists(numbers)
    free = others(ranks[side], lists[side], lists[2 + side])
    start = ranks[0] - len(lists[2]) if side else len(lists[0])
    places = {each: at for at, each in enumerate(lists[side])} | {each: at for at, each in enumerate(free, start)}
    return list(map(places.get, range(ranks[side])))


def kept_places(rank: int, reduced: Sequence[int]) -> list[int | None]:
    places = {each: at for at, each in enumerate(others(rank, reduced))}
    return list(map(places.get, range(rank)))


def unwindowed_places(x: Term) -> list[int | None]:
    """The dimensions of a `reduce_window` along which each element of the result has only its own."""
    plain = {"window_dimensions": 1, "window_strides": 1, "base_dilations": 1, "padding": (0, 0)}
    return [
        at if all(not x.attrs[name] or x.attrs[name][at] == value for name, value in plain.items()) else None
        for at in range(len(x.type.shape))
    ]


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


def cuts_only(shape: Shape, whole: Shape, places: Sequence[int | None]) -> bool:
    return all(size == whole[at] or at in places for at, size in enumerate(shape))


def picked_first(picker: Term) -> Term | None:
    """What a `gather` or a `dynamic_slice` gives, computed from only the elements that it depends on."""
    x = picker.args[0]
    op = x.args[0] if x.head.op is RESULT and x.args[0].key == REDUCE else x
    if op.key not in (DOT, REDUCE, SLICE, *LAYOUTS) and not is_mapped(op):
        return None
    picks, labels = picks_of(picker)
    require(all(map(is_plain, op.args)), "a size is dynamic or zero")
    if x.key == DOT:
        made = _of_product(x, picks)
    elif x.key == REDUCE:
        made = _of_reduction(x, picks)
    elif x.head.op is RESULT:
        made = _of_reduction(x.args[0], picks)
        made = made._replace(term=term("result", made.term, **x.attrs))
    elif is_mapped(x):
        made = _of_elementwise(x, picks, labels)
    elif beneath_layouts(x)[0] is not x:
        made = picked(x, picks)
    else:
        made = _of_reshape(x, picks) if x.key == RESHAPE else _of_slice(x, picks)
    return reshaped(arranged(made, labels), picker.type.shape)


def _of_elementwise(x: Term, picks: Sequence[Pick], labels: Labels) -> Factor:
    parts = [picked(each, picks) if each.type.shape else Factor(each, ()) for each in x.args]
    labels = tuple([label for label in labels if any(label in part.labels for part in parts)])
    operands = [arranged(part, labels) for part in parts]
    return Factor(term(x.key, *operands, type=x.type.with_shape(shape_for(labels)), **x.attrs), labels)


def _with(factor: Factor, labels: Sequence[Label]) -> Factor:
    """Repeated along any of these labels that it lacks, since each of their values is a term of the sum."""
    wanted = union(factor.labels, labels)
    return Factor(arranged(factor, wanted), wanted)


def _of_product(x: Term, picks: Sequence[Pick]) -> Factor:
    numbers, ranks = x.attrs["dot_dimension_numbers"], [len(each.type.shape) for each in x.args]
    lists = dot_lists(numbers)
    sums = everything(pick(x.args[0].type.shape, lists[2]))
    inner = [each.label for each in sums if each.label]
    sides = []
    for side, operand in enumerate(x.args):
        places = enumerate(product_places(numbers, side, ranks))
        own = [sums[lists[2 + side].index(at)] if place is None else picks[place] for at, place in places]
        sides.append(_with(picked(operand, own), inner))
    batch = [label for label in sides[0].labels if label in sides[1].labels and label not in inner]
    numbers = dot_numbers(*[list(map(side.labels.index, group)) for group in (batch, inner) for side in sides])
    labels = tuple([label for label in union(batch, sides[0].labels, sides[1].labels) if label not in inner])
    attrs = {**x.attrs, "dot_dimension_numbers": numbers}
    return Factor(term(DOT, *[side.term for side in sides], type=x.type.with_shape(shape_for(labels)), **attrs), labels)


def _of_reduction(x: Term, picks: Sequence[Pick]) -> Factor:
    inputs, reduced = len(x.head.types), x.attrs["dimensions"]
    whole = everything(x.args[0].type.shape)
    inner = [each.label for each in pick(whole, sorted(reduced)) if each.label]
    own = [run if at is None else picks[at] for run, at in zip(whole, kept_places(len(whole), reduced))]
    parts = [picked(operand, own) for operand in x.args[:inputs]]
    labels = union(*[part.labels for part in parts])
    kept = tuple([label for label in labels if label not in inner])
    # The body may depend on the order of the elements, so the reduced dimensions keep theirs.
    labels = labels if [label for label in labels if label in inner] == inner else (*kept, *inner)
    attrs = {**x.attrs, "dimensions": [at for at, label in enumerate(labels) if label in inner]}
    return Factor(term(REDUCE, *[arranged(part, labels) for part in parts], *x.args[inputs:], **attrs), kept)


def _of_reshape(x: Term, picks: Sequence[Pick]) -> Factor:
    """The dimensions that are split or merged must be read whole, and by labels of their own."""
    source, target = x.args[0].type.shape, x.type.shape
    own, whole = everything(source), kept_whole(source, target)
    for before, after in whole.items():
        own[before] = picks[after]
    runs = [run for run in groups(source, target) if run[0][0] not in whole]
    old = [own[at].label for before, _ in runs for at in before]
    new = [picks[at].label for _, after in runs for at in after]
    used = [label for each in picks for label in (each.label, *(each.indices.labels if each.indices else ()))]
    require(all(picks[at].size == target[at] for _, after in runs for at in after), "it cuts what is regrouped")
    require(all(used.count(label) == 1 for label in new), "it takes a diagonal of what is regrouped")
    part = picked(x.args[0], own)
    kept = tuple([label for label in part.labels if label not in old])
    labels = (*kept, *filter(None, new))
    return Factor(reshaped(arranged(part, (*kept, *filter(None, old))), shape_for(labels)), labels)


def _of_slice(x: Term, picks: Sequence[Pick]) -> Factor:
    """An index would be clamped to other bounds, so it may only run along a dimension that is whole."""
    rows = list(zip(picks, x.attrs["start_indices"], x.attrs["strides"], x.type.shape, x.args[0].type.shape))
    require(all(size == whole for each, _, _, size, whole in rows if each.indices), "an index runs along a cut")
    moved = [each._replace(start=start + each.start * step, step=each.step * step) for each, start, step, *_ in rows]
    return picked(x.args[0], moved)


def free_places(numbers: Struct, side: int, ranks: Sequence[int]) -> list[int | None]:
    """As `product_places`, but with none for the batch dimensions."""
    batch = dot_lists(numbers)[side]
    return [None if at in batch else place for at, place in enumerate(product_places(numbers, side, ranks))]
