"""The meanings of reductions, windows, sorting and maps."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from congrue.engine.dialects.stablehlo.common import others, pick, window_count
from congrue.engine.dialects.stablehlo.meanings.elements import convert, total_order
from congrue.engine.dialects.stablehlo.meanings.registry import means, require_one_shape
from congrue.engine.dialects.stablehlo.meanings.sums import ACCUMULATORS, accumulated
from congrue.engine.dialects.stablehlo.reductions import windows
from congrue.engine.heads import Head
from congrue.engine.ir.nodes import Region
from congrue.engine.ir.types import I1, I32, I64
from congrue.engine.monoids import MONOIDS
from congrue.engine.semantics.arrays import Array, concatenate, where
from congrue.engine.semantics.derived import any_of, identical, iota, is_nan, put, take
from congrue.engine.semantics.interpreter import Machine
from congrue.engine.semantics.lanes import FALSE, TRUE

_LONGEST_CHAIN = 128  # beyond this many elements a body runs as a tree


def _combiner(region: Region) -> str | None:
    """The monoid that the region applies to its two arguments, if it does nothing else."""
    block = region[0]
    first, last = block.ops[0], block.ops[-1]
    plain = len(block.ops) == 2 and set(first.operands) == set(block.arguments) and list(last.operands) == first.results
    return first.name if plain and first.name in MONOIDS else None


def _promoted(region: Region, values: Sequence[Array]) -> list[Array]:
    """A body may work in wider types than the operands have."""
    return [convert(x, argument.type.element) for x, argument in zip(values, region[0].arguments)]


def _differ(first: Sequence[Array], second: Sequence[Array]) -> Array:
    return reduce(operator.or_, (~identical(a, b) for a, b in zip(first, second)))


def reduce_last(
    m: Machine, region: Region, inputs: Sequence[Array], initial: Sequence[Array], sizes: Sequence[int] = ()
) -> list[Array]:
    """A back end may combine the elements in any order, and use the initial values any number of times.

    `sizes` are those of the dimensions that the last axis was made of, unless it holds a window.
    """
    inputs, initial, combiner = _promoted(region, inputs), _promoted(region, initial), _combiner(region)
    results, count = _reduced(m, region, inputs, initial, sizes), inputs[0].shape[-1]
    if count:
        m.unspecified(lambda: _differ(results, m.map(region, [*initial, *results])))
        m.unspecified(lambda: count == 1 and _differ(results, [each[..., 0] for each in inputs]))
        m.unspecified(lambda: not combiner and _differ(results, m.reduce(region, inputs, initial)))
        m.unspecified(
            lambda: not combiner and _differ(results, m.reduce(region, [x[..., ::-1] for x in inputs], initial))
        )
    if count > 1 and not (counts := _differ(initial, m.map(region, [*initial, *initial]))).never():
        again = _chosen(m, "uses of the initial value", counts)
        if not again.never():
            return [where(again, *pair) for pair in zip(m.map(region, [*initial, *results]), results)]
    return results


def _chosen(m: Machine, cause: str, condition: Array) -> Array:
    """Whether a run takes the unusual one of two allowed results: one choice for the whole op."""
    return m.either(cause, any_of(condition), FALSE, lambda: TRUE)


def _reduced(
    m: Machine, region: Region, inputs: Sequence[Array], initial: Sequence[Array], sizes: Sequence[int]
) -> list[Array]:
    (*kept, count), combiner = inputs[0].shape, _combiner(region)
    totals = [each.broadcast_to(kept) for each in initial]
    if combiner and MONOIDS[combiner].is_exact(inputs[0].element):
        return m.reduce(region, inputs, initial)
    if count > 1 and not all(each.element.is_integer for each in inputs):
        m.note_freedom("reduction order")
    if combiner in ACCUMULATORS and count > 1 and not (m.symbolic or m.settings.allow):
        row = concatenate([totals[0][..., None], inputs[0]], -1)
        return [accumulated(m, combiner, row, sizes)]
    if count > _LONGEST_CHAIN:
        return m.reduce(region, inputs, initial)
    for position in range(count):
        totals = m.map(region, [*totals, *(each[..., position] for each in inputs)])
    return totals


def grouped(x: Array, *groups: Sequence[int]) -> Array:
    """With one axis for each group of dimensions."""
    sizes = [math.prod(pick(x.shape, group)) for group in groups]
    return x.transpose([each for group in groups for each in group]).reshape(sizes)


@means("reduce")
def _reduce(m: Machine, head: Head, *operands: Array) -> list[Array]:
    count, reduced = len(operands) // 2, sorted(head.attrs["dimensions"])
    require_one_shape(m, operands[:count])
    kept = [[each] for each in others(operands[0].rank, reduced)]
    rows = [grouped(x, *kept, reduced) for x in operands[:count]]
    return reduce_last(m, m.regions[0], rows, operands[count:], pick(operands[0].shape, reduced))


def windows_of(x: Array, filler: Array, steps: Sequence[tuple[int, int, tuple[int, int], int, int]]) -> Array:
    """Every window of the padded array, with its elements along a new last axis."""
    counts = [window_count(size, *step) or 0 for size, step in zip(x.shape, steps)]
    length = math.prod(window for window, *_ in steps)
    whole = filler.broadcast_to((*counts, length))
    if not whole.size or not x.size:
        return whole
    # The padding is never spelled out: with a long stride it may be far larger than the windows.
    places, inside = np.array(0), np.array(True)
    for axis, (size, count, (window, stride, (low, _), base, spread)) in enumerate(zip(x.shape, counts, steps)):
        source, rest = np.divmod(np.arange(count)[:, None] * stride + np.arange(window) * spread - low, base)
        along = [1] * 2 * x.rank
        along[axis], along[x.rank + axis] = count, window
        places = places * size + source.clip(0, size - 1).reshape(along)
        if not (real := (rest == 0) & (source >= 0) & (source < size)).all():
            inside = inside & real.reshape(along)
    found = x.flatten()[places]
    return (found if inside.all() else where(Array.of(I1, inside), found, filler)).reshape(whole.shape)


@means("reduce_window")
def _reduce_window(m: Machine, head: Head, *operands: Array) -> list[Array]:
    count, steps = len(operands) // 2, windows(head.attrs, operands[0].rank)
    require_one_shape(m, operands[:count])
    inputs = [windows_of(x, filler, steps) for x, filler in zip(operands[:count], operands[count:])]
    return reduce_last(m, m.regions[0], inputs, operands[count:])


def _turns(positions: Array) -> np.ndarray:
    """For each update in each lane, how many earlier ones have its position."""
    if positions.symbolic:
        return np.arange(positions.size)[None]
    order = np.argsort(positions.data, 1, kind="stable")
    ordered, places = np.take_along_axis(positions.data, order, 1), np.arange(positions.size)
    starts = np.where((ordered != np.roll(ordered, 1, 1)) | (ordered < 0), places, 0)
    turns = np.empty_like(order)
    np.put_along_axis(turns, order, places - np.maximum.accumulate(starts, 1), 1)
    return turns


def repeats(positions: Array) -> Array:
    """Where a position that is not negative is one of several alike."""
    flat = positions.flatten()
    if not flat.symbolic:
        return Array(I1, _turns(flat) > 0)
    order = iota(I64, flat.shape, 0)
    return flat[:, None].eq(flat) & (flat >= 0) & (order[:, None] < order)


def combine_at(
    m: Machine, region: Region, targets: Sequence[Array], positions: Array, updates: Sequence[Array]
) -> list[Array]:
    """Combine updates into row-major positions, in order; a negative position drops its update."""
    targets, updates = _promoted(region, targets), [each.flatten() for each in _promoted(region, updates)]
    positions = positions.flatten()
    turns = _turns(positions)
    if turns.any():
        if not all(each.element.is_integer for each in targets):
            m.note_freedom("reduction order")
        # Updates of one element come in any order, and each is rounded.
        monoid = MONOIDS.get(_combiner(region) or "")
        m.unspecified(lambda: not (monoid and monoid.is_exact(targets[0].element)))
    for turn in np.unique(turns):
        due = np.flatnonzero((turns == turn).any(0))
        places = where(Array(I1, turns[:, due] == turn), positions[due], -1)
        combined = m.map(region, [*(take(x, places) for x in targets), *(each[due] for each in updates)])
        targets = [put(x, places, new) for x, new in zip(targets, combined)]
    return targets


@means("select_and_scatter")
def _select_and_scatter(m: Machine, head: Head, x: Array, source: Array, initial: Array) -> list[Array]:
    numbered = iota(I64, (x.size,), 0).reshape(x.shape)
    candidates = windows_of(numbered, Array.of(I64, -1), windows(head.attrs, x.rank))
    m.undefined(candidates.shape[:-1] != source.shape, "the operands' shapes disagree")
    m.unspecified(lambda: is_nan(x))  # It makes the choice depend on the order.
    chosen = candidates[..., 0]
    for position in range(1, candidates.shape[-1]):
        other = candidates[..., position]
        (stays,) = m.map(m.regions[0], [take(x, chosen), take(x, other)])
        chosen = where((other < 0) | ((chosen >= 0) & stays), chosen, other)
    return combine_at(m, m.regions[1], [initial.broadcast_to(x.shape)], chosen, [source])


Before = Callable[[Sequence[Array], Sequence[Array]], Array]


def _sort_last(parts: Sequence[Array], before: Before) -> list[Array]:
    """A stable bitonic network along the last axis; the last part returned holds the original positions."""
    count = parts[0].shape[-1]
    parts, places = [*parts, iota(I32, parts[0].shape, parts[0].rank - 1)], np.arange(count)
    for level in range(max(count - 1, 0).bit_length()):
        for mask in ((2 << level) - 1, *(1 << each for each in reversed(range(level)))):
            partners = np.where(places ^ mask < count, places ^ mask, places)
            lower = np.flatnonzero(places < partners)
            if len(lower):
                (*a, a_place), (*b, b_place) = ([x[..., side] for x in parts] for side in (lower, partners[lower]))
                backwards = before(b, a)
                swaps = where(backwards.eq(before(a, b)), b_place < a_place, backwards)
                pair = np.searchsorted(lower, np.minimum(places, partners)).clip(max=len(lower) - 1)
                parts = [where(swaps[..., pair], x[..., partners], x) for x in parts]
    return parts


@means("sort")
def _sort(m: Machine, head: Head, *operands: Array) -> list[Array]:
    require_one_shape(m, operands)
    axis, region = head.attrs["dimension"] % operands[0].rank + 1, m.regions[0]

    def swapped(x: Array) -> Array:
        return x.move(lambda data: data.swapaxes(axis, -1))

    def before(a: Sequence[Array], b: Sequence[Array]) -> Array:
        return m.map(region, [each for pair in zip(a, b) for each in pair])[0]

    ordered = _sort_last([swapped(x) for x in operands], before)[:-1]
    m.unspecified(lambda: _contradicts_itself(before, ordered))
    if not head.attrs["is_stable"]:
        first, second = [x[..., :-1] for x in ordered], [x[..., 1:] for x in ordered]
        ties = ~before(first, second) & _differ(first, second)
        m.unspecified(lambda: ties)
        if not (flipped := _chosen(m, "order of ties", ties)).never():
            other = _sort_last([swapped(x)[..., ::-1] for x in operands], before)
            ordered = [where(flipped, *pair) for pair in zip(other, ordered)]
    return [swapped(x) for x in ordered]


def _contradicts_itself(before: Before, ordered: Sequence[Array]) -> Array:
    """Where the comparator is no strict weak order, as `<` is not on NaN, so that the algorithm decides."""
    rises = before([x[..., :-1] for x in ordered], [x[..., 1:] for x in ordered])
    steps = concatenate([Array.full(I1, (*rises.shape[:-1], 1), 0), rises], -1).convert(I64)
    ranks = steps.move(lambda data: data.cumsum(-1))[..., : ordered[0].shape[-1]]
    pairs = before([x[..., :, None] for x in ordered], [x[..., None, :] for x in ordered])
    return pairs.ne(ranks[..., :, None] < ranks[..., None, :])


def top_k(m: Machine, x: Array, count: int) -> list[Array]:
    key = total_order(m, x) if x.element.is_float else x
    return [each[..., :count] for each in _sort_last([key, x], lambda a, b: a[0] > b[0])[1:]]


means("chlo.top_k")(lambda m, head, x: top_k(m, x, head.attrs["k"]))


@means("map")
def _map(m: Machine, head: Head, *operands: Array) -> list[Array]:
    require_one_shape(m, operands)
    return m.map(m.regions[0], operands)
