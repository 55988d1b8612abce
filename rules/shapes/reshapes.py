"""One `expand_shape` or `collapse_shape` in place of any reshaping whose sizes line up.

Two runs of dimensions line up if their products are equal as polynomials, or if an op guarantees it: `[n, 4]` expanded
from the collapse of `[?, 4]` has the same `n`. Only static factors other than 0 cancel, because a dynamic one may be 0.
"""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, islice, pairwise

from congrue.engine.analysis.sizes import Sizes, ranked_shape
from congrue.engine.analysis.symbolic import equal, product
from congrue.engine.dialects.tensor.mixed import merge
from congrue.engine.ir.types import INDEX, Shape
from congrue.engine.language.helpers import Declined, helper
from congrue.engine.ops import IllTyped
from congrue.engine.terms import Term, constant, term
from congrue.engine.views.reshapes import Cut, groupings
from congrue.rules.shapes.sizes import known_shape, size_operands

_MOST_GROUPINGS = 16


def _cuts(op: Term) -> list[Cut]:
    """Between two neighbouring cuts, the operand's and the result's dimensions have the same product."""
    groups = op.attrs.get("reassociation")
    if not groups:
        return [(0, 0), (len(ranked_shape(op.args[0])), len(ranked_shape(op)))]
    cuts = list(enumerate(accumulate(map(len, groups), initial=0)))
    return cuts if op.key == "tensor.expand_shape" else [(long, short) for short, long in cuts]


def _split(sizes: Sizes, axes: range) -> tuple[int, list[int]]:
    """The product of the static sizes, and where the others are."""
    numbers = {axis: sizes[axis].number for axis in axes}
    return math.prod(n for n in numbers.values() if n is not None), [axis for axis in axes if numbers[axis] is None]


def _aligner(before: Sizes, after: Sizes, cuts: Sequence[Cut]) -> Callable[[range, range], bool]:
    guaranteed = [(_split(before, range(a, c)), _split(after, range(b, d))) for (a, b), (c, d) in pairwise(cuts)]

    def line_up(old: range, new: range) -> bool:
        (a, old_dynamic), (b, new_dynamic) = _split(before, old), _split(after, new)
        for (c, left), (d, right) in guaranteed:
            if c > 0 and d > 0 and a * d == b * c and (left, right) == (old_dynamic, new_dynamic):
                return True
        return equal(product(before[axis] for axis in old), product(after[axis] for axis in new))

    return line_up


def _regroup(x: Term, before: Sizes, result: Term, cuts: Sequence[Cut], may_leave_open: bool = True) -> Term | None:
    after = ranked_shape(result)
    line_up = _aligner(before, after, cuts)
    expands = len(after) > len(before)
    fits = (lambda new, old: line_up(old, new)) if expands else line_up
    short, long = sorted((len(before), len(after)))
    for groups in islice(groupings(long, short, fits), _MOST_GROUPINGS):
        try:
            if len(after) == len(before):
                return term("tensor.cast", x, type=result.type)
            if not expands:
                return term("tensor.collapse_shape", x, type=result.type, reassociation=groups)
            if not may_leave_open and any(result.type.shape[g.start : g.stop].count(None) > 1 for g in groups):
                continue
            attrs = {"reassociation": groups, "static_output_shape": result.type.shape}
            return term("tensor.expand_shape", x, *size_operands(result), type=result.type, **attrs)
        except IllTyped:
            continue
    return None


@helper
def regrouped(op: Term) -> Term | None:
    """A `tensor.reshape` as a cast, an expansion or a collapse.

    MLIR 22 cannot lower an expansion into two dynamic sizes, so a reshape does not become one.
    """
    return _regroup(op.args[0], ranked_shape(op.args[0]), op, _cuts(op), may_leave_open=False)


@helper
def regrouped_pair(outer: Term, inner: Term) -> Term | None:
    """Two expansions or collapses as one, or as a cast."""
    x, later = inner.args[0], dict(_cuts(outer))
    before, between = ranked_shape(x), ranked_shape(inner)
    cuts = [(old, later[middle]) for old, middle in _cuts(inner) if middle in later]
    if inner.key == "tensor.expand_shape":
        products = (product(between[axis] for axis in group) for group in inner.attrs["reassociation"])
        before = [found if own.number is None else own for own, found in zip(before, products)]
    return _regroup(x, before, outer, cuts)


def _solved(sizes: Shape, whole: int) -> Shape:
    """Static sizes with this product, given all but one of them."""
    rest = math.prod(size for size in sizes if size is not None)
    if sizes.count(None) > 1 or (None in sizes and (rest <= 0 or whole % rest)):
        raise Declined("the sizes do not follow from their product")
    return tuple(whole // rest if size is None else size for size in sizes)


@helper
def expanded_like(x: Term, expansion: Term, shape: Shape | None = None) -> Term:
    """The same expansion of a more static operand, or with a more static `shape`."""
    groups = expansion.attrs["reassociation"]
    if x.type.encoding or expansion.type.encoding or not groups:
        raise Declined("the new type is not known")
    known, sizes = known_shape(expansion), list(shape or expansion.type.shape)
    for group, whole in zip(groups, x.type.shape, strict=True):
        if whole is not None:
            sizes[group[0] : group[-1] + 1] = _solved(tuple(known[axis] for axis in group), whole)
    (entries,) = merge([expansion.attrs["static_output_shape"]], expansion.args[1:])
    dynamic = [entry for entry, size in zip(entries, sizes) if size is None]
    operands = [constant(INDEX, each) if isinstance(each, int) else each for each in dynamic]
    return term("tensor.expand_shape", x, *operands, reassociation=groups, static_output_shape=sizes)


@helper
def flat_position(tensor: Term, indices: Sequence[Term]) -> int | None:
    """The row-major position of constant indices that are in bounds."""
    flat = 0
    for extent, index in zip(tensor.type.shape, indices, strict=True):
        value = 0 if extent == 1 else index.constant and index.constant.value
        if extent is None or not isinstance(value, int) or not 0 <= value < extent:
            return None
        flat = flat * extent + value
    return flat


@helper
def indices_at(tensor: Term, flat: int) -> list[Term]:
    """The inverse of `flat_position`."""
    shape = tensor.type.shape
    return [constant(INDEX, flat // math.prod(shape[axis + 1 :]) % size) for axis, size in enumerate(shape)]
