"""How a body combines many elements, in an order that the specification leaves free."""

import operator
from collections.abc import Sequence
from functools import reduce

from congrue.engine import semantics as sem
from congrue.engine.dialects.stablehlo.conversions import convert
from congrue.engine.dialects.stablehlo.summation import ACCUMULATORS, accumulated
from congrue.engine.ir.nodes import Region
from congrue.engine.ir.types import I1, I64
from congrue.engine.monoids import MONOIDS

_LONGEST_CHAIN = 128  # beyond this many elements a body runs as a tree


def _combiner(region: Region) -> str | None:
    """The monoid that the region applies to its two arguments, if it does nothing else."""
    block = region[0]
    first, last = block.ops[0], block.ops[-1]
    plain = len(block.ops) == 2 and set(first.operands) == set(block.arguments) and list(last.operands) == first.results
    return first.name if plain and first.name in MONOIDS else None


def _promoted(region: Region, values: Sequence[sem.Array]) -> list[sem.Array]:
    """A body may work in wider types than the operands have."""
    return [convert(x, argument.type.element) for x, argument in zip(values, region[0].arguments)]


def differ(first: Sequence[sem.Array], second: Sequence[sem.Array]) -> sem.Array:
    return reduce(operator.or_, (~sem.identical(a, b) for a, b in zip(first, second)))


def reduce_last(
    m: sem.Machine, region: Region, inputs: Sequence[sem.Array], initial: Sequence[sem.Array], sizes: Sequence[int] = ()
) -> list[sem.Array]:
    """A back end may combine the elements in any order, and use the initial values any number of times.

    `sizes` are those of the dimensions that the last axis was made of, unless it holds a window.
    """
    inputs, initial, combiner = _promoted(region, inputs), _promoted(region, initial), _combiner(region)
    results, count = _reduced(m, region, inputs, initial, sizes), inputs[0].shape[-1]
    if count:
        m.unspecified(lambda: differ(results, m.map(region, [*initial, *results])))
        m.unspecified(lambda: count == 1 and differ(results, [each[..., 0] for each in inputs]))
        m.unspecified(lambda: not combiner and differ(results, m.reduce(region, inputs, initial)))
        m.unspecified(
            lambda: not combiner and differ(results, m.reduce(region, [x[..., ::-1] for x in inputs], initial))
        )
    if count == 1 and m.is_source():  # Compilers drop such a reduction, whatever its initial values are.
        alone = [each[..., 0] for each in inputs]
        if not (dropped := chosen(m, "uses of the initial value", differ(results, alone))).never():
            return [sem.where(dropped, *pair) for pair in zip(alone, results)]
    if count > 1 and not (counts := differ(initial, m.map(region, [*initial, *initial]))).never():
        again = chosen(m, "uses of the initial value", counts)
        if not again.never():
            return [sem.where(again, *pair) for pair in zip(m.map(region, [*initial, *results]), results)]
    return results


def chosen(m: sem.Machine, cause: str, condition: sem.Array) -> sem.Array:
    """Whether a run takes the unusual one of two allowed results: one choice for the whole op."""
    return m.either(cause, sem.any_of(condition), sem.FALSE, lambda: sem.TRUE)


def _reduced(
    m: sem.Machine, region: Region, inputs: Sequence[sem.Array], initial: Sequence[sem.Array], sizes: Sequence[int]
) -> list[sem.Array]:
    (*kept, count), combiner = inputs[0].shape, _combiner(region)
    totals = [each.broadcast_to(kept) for each in initial]
    if combiner and MONOIDS[combiner].is_exact(inputs[0].element):
        return m.reduce(region, inputs, initial)
    if count > 1 and not all(each.element.is_integer for each in inputs):
        m.note_freedom("reduction order")
    if combiner in ACCUMULATORS and count > 1 and not (m.symbolic or m.settings.allow):
        row = sem.concatenate([totals[0][..., None], inputs[0]], -1)
        return [accumulated(m, combiner, row, sizes)]
    if count > _LONGEST_CHAIN:
        return m.reduce(region, inputs, initial)
    for position in range(count):
        totals = m.map(region, [*totals, *(each[..., position] for each in inputs)])
    return totals


def _turns(positions: sem.Array) -> sem.np.ndarray:
    """For each update in each lane, how many earlier ones have its position."""
    if positions.symbolic:
        return sem.np.arange(positions.size)[None]
    order = sem.np.argsort(positions.data, 1, kind="stable")
    ordered, places = sem.np.take_along_axis(positions.data, order, 1), sem.np.arange(positions.size)
    starts = sem.np.where((ordered != sem.np.roll(ordered, 1, 1)) | (ordered < 0), places, 0)
    turns = sem.np.empty_like(order)
    sem.np.put_along_axis(turns, order, places - sem.np.maximum.accumulate(starts, 1), 1)
    return turns


def repeats(positions: sem.Array) -> sem.Array:
    """Where a position that is not negative is one of several alike."""
    flat = positions.flatten()
    if not flat.symbolic:
        return sem.Array(I1, _turns(flat) > 0)
    order = sem.iota(I64, flat.shape, 0)
    return flat[:, None].eq(flat) & (flat >= 0) & (order[:, None] < order)


def combine_at(
    m: sem.Machine, region: Region, targets: Sequence[sem.Array], positions: sem.Array, updates: Sequence[sem.Array]
) -> list[sem.Array]:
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
    for turn in sem.np.unique(turns):
        due = sem.np.flatnonzero((turns == turn).any(0))
        places = sem.where(sem.Array(I1, turns[:, due] == turn), positions[due], -1)
        combined = m.map(region, [*(sem.take(x, places) for x in targets), *(each[due] for each in updates)])
        targets = [sem.put(x, places, new) for x, new in zip(targets, combined)]
    return targets
