"""What a structured op computes: its body, once per trip of its loops, in the order that the loops are listed.

Trips that write different elements do not see each other, so they run all at once. This module imports NumPy, and
the tables load it only when an op runs.
"""

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from congrue.engine import semantics as sem
from congrue.engine.dialects.affine.indices import results_of
from congrue.engine.dialects.scf import iterate
from congrue.engine.heads import Head
from congrue.engine.ir.affine import AffineMap
from congrue.engine.ir.nodes import Block
from congrue.engine.ir.types import INDEX
from congrue.engine.monoids import MONOIDS
from congrue.engine.payloads import floats

if TYPE_CHECKING:
    from congrue.engine.dialects.linalg.loops import Nest

# Up to this many trips in a row, a reduction runs as it is written even where another order gives the same.
_FEW_TRIPS = 8
_MANY_TRIPS, _FEW_AT_ONCE = 32, 1 << 13
_DISAGREE = "the operands' shapes disagree"


def run(m: sem.Machine, head: Head, nest: Nest, *operands: sem.Datum) -> list[sem.Array]:
    shapes = [each.shape for each in operands]
    extents, inits = nest.extents(shapes), operands[nest.inputs :]
    if m.is_compiling and any(isinstance(each, sem.Buffer) for each in inits):
        # The sizes may be known only when the loop runs. An index that is a sum is checked where it is used.
        for loop, extent in enumerate(extents):
            for at, axis in nest.places(loop):
                m.agree(shapes[at][axis], extent, _DISAGREE)
        _on_memory(m, nest, extents, operands)
        return list(inits) if head.types else []
    for size, wanted in nest.demands(shapes):
        m.agree(size, wanted, _DISAGREE)
    if not all(extents):
        return list(inits) if head.types else []
    in_order = any(op.regions or not floats(m.head(op)) for op in m.regions[0][0].ops[:-1])
    at_once = math.prod(extents[loop] for loop in _own_loops(nest) if loop is not None)
    # On so few elements a step keeps NumPy idle. Integers are regrouped, and take few steps.
    is_narrow = m.lanes * at_once <= _FEW_AT_ONCE and any(each.element.is_float for each in inits)
    if is_narrow and not in_order and (steps := math.prod(extents) // at_once) > _MANY_TRIPS:
        may_race = any(isinstance(each, sem.Buffer) for each in operands)
        if (results := m.run_compiled(may_race, steps * len(m.regions[0][0].ops))) is not None:
            return results
    if head.types:
        return _on_values(m, nest, extents, operands, in_order)
    if in_order or _overlap(nest, operands):
        if m.run_compiled() is None:
            _on_memory(m, nest, extents, operands)
    else:
        contents = [m.load(each) if isinstance(each, sem.Buffer) else each for each in operands]
        for buffer, result in zip(inits, _on_values(m, nest, extents, contents, False)):
            m.store(buffer, result)
    return []


def _own_loops(nest: Nest) -> set[int | None]:
    """Those whose trips write different elements."""
    return set.intersection(*({index.dim for index in map.results} for map in nest.maps[nest.inputs :]))


def _overlap(nest: Nest, operands: Sequence[sem.Datum]) -> bool:
    """Whether one trip may write what another reads through a different operand."""
    views = [(each, map) for each, map in zip(operands, nest.maps) if isinstance(each, sem.Buffer)]
    for at in range(nest.inputs, len(operands)):
        sharing = [view for view in views if view[0].storage.meets(operands[at].storage)]
        if len(sharing) > 1 and not (len(set(sharing)) == 1 and nest.maps[at].is_permutation):
            return True
    return False


def _on_memory(m: sem.Machine, nest: Nest, extents: Sequence[int], operands: Sequence[sem.Datum]) -> None:
    def step(trip: list[sem.Array], nothing: list[sem.Datum]) -> list[sem.Datum]:
        indices = [results_of(m, map, trip) for map in nest.maps]
        arguments = [m.load(x, at) if isinstance(x, sem.Buffer) else x for x, at in zip(operands, indices)]
        for at, result in enumerate(_step(m, arguments, trip, ()), nest.inputs):
            m.store(operands[at], result, indices[at])
        return nothing

    iterate(m, [[sem.Array.of(INDEX, each) for each in (0, extent, 1)] for extent in extents], step, [])


def _step(
    m: sem.Machine, arguments: Sequence[sem.Array], trip: Sequence[object], shape: Sequence[int]
) -> list[sem.Array]:
    indexed = any(op.name == "linalg.index" for op in m.op.walk())
    indices = [sem.Array.of(INDEX, 0).like(each) for each in trip] if indexed else []
    return m.map(m.regions[0], arguments, shape, linalg_index=indices)


def _on_values(
    m: sem.Machine, nest: Nest, extents: Sequence[int], operands: Sequence[sem.Array], in_order: bool
) -> list[sem.Array]:
    written, own = nest.maps[nest.inputs :], _own_loops(nest)
    spread = [loop for loop in range(nest.depth) if loop in own and not in_order]
    stepped = [loop for loop in range(nest.depth) if loop not in spread]
    shape = [extents[loop] for loop in spread]
    # Where each init is the spread loops in some order, its elements are carried from trip to trip.
    carried = all(sorted(map.projection or ()) == spread and len(map.results) == len(spread) for map in written)
    state = list(operands[nest.inputs :])
    if carried:
        state = [_arranged(x, map, spread) for x, map in zip(state, written)]
    if carried and math.prod(extents[loop] for loop in stepped) > _FEW_TRIPS:
        regrouped = _regrouped(m, nest, spread, stepped, operands, state[0])
        if regrouped is not None:
            return [regrouped.transpose([spread.index(loop) for loop in written[0].projection or ()])]
    trip: list[object] = [0] * nest.depth
    for loop, grid in zip(spread, np.indices(shape, sparse=True)):
        trip[loop] = grid
    inputs = [each.flatten() for each in operands[: nest.inputs]]
    for steps in itertools.product(*(range(extents[loop]) for loop in stepped)):
        for loop, step in zip(stepped, steps):
            trip[loop] = step
        places = [
            _places(m, map, trip, x.shape) for map, x in zip(nest.maps, operands[: nest.inputs if carried else None])
        ]
        arguments = [x[at] for x, at in zip(inputs, places)]
        if carried:
            state = _step(m, [*arguments, *state], trip, shape)
        else:
            targets = [np.broadcast_to(at, shape) for at in places[nest.inputs :]]
            results = _step(m, [*arguments, *(x.flatten()[at] for x, at in zip(state, targets))], trip, shape)
            state = [sem.put(x, sem.Array.of(INDEX, at), new) for x, at, new in zip(state, targets, results)]
    if carried:
        return [x.transpose([spread.index(loop) for loop in map.projection or ()]) for x, map in zip(state, written)]
    return state


def _arranged(x: sem.Array, map: AffineMap, loops: Sequence[int]) -> sem.Array:
    """An operand that is indexed by just these loops, with its axes in their order."""
    return x.transpose([(map.projection or ()).index(loop) for loop in loops])


def _places(m: sem.Machine, map: AffineMap, trip: Sequence[object], shape: Sequence[int]) -> np.ndarray:
    """The row-major positions that these trips touch."""
    flat = np.asarray(0)
    for expression, index, size in zip(map.results, map.evaluate(trip), shape):
        if expression.dim is None:
            m.undefined(bool(np.any((index < 0) | (index >= size))), "out-of-bounds access")
        flat = flat * size + index
    return np.asarray(flat)


def _regrouped(
    m: sem.Machine, nest: Nest, spread: list[int], stepped: list[int], operands: Sequence[sem.Array], init: sem.Array
) -> sem.Array | None:
    """A long reduction in few steps, where its order cannot be seen: an exact monoid, or an integer product."""
    block, loops = m.regions[0][0], [set(map.projection or ()) for map in nest.maps]
    heads = [m.head(op) for op in block.ops[:-1]]
    if len(operands) != nest.inputs + 1 or any(head is None or head.flags for head in heads):
        return None
    if any(map.projection is None for map in nest.maps) or not all(each >= set(stepped) for each in loops[:-1]):
        return None
    names = _chain(block)
    if len(names) == nest.inputs == 1 and names[0] in MONOIDS and MONOIDS[names[0]].is_exact(init.element):
        if loops[0] >= set(spread):
            lines = _arranged(operands[0], nest.maps[0], [*spread, *stepped]).reshape((*init.shape, -1))
            return m.reduce(m.regions[0], [lines], [init])[0]
    elif names == ["arith.muli", "arith.addi"] and loops[0] | loops[1] >= set(spread):
        batch, rows, columns = (
            [loop for loop in spread if (loop in loops[0], loop in loops[1]) == sides]
            for sides in ((True, True), (True, False), (False, True))
        )
        extents = nest.extents([each.shape for each in operands])
        left, right = (
            _arranged(x, map, [*itertools.chain(*groups)]).reshape(
                [math.prod(extents[loop] for loop in each) for each in groups]
            )
            for x, map, groups in zip(operands, nest.maps, ((batch, rows, stepped), (batch, stepped, columns)))
        )
        order = [*batch, *rows, *columns]
        product = sem.matmul(left, right).reshape([extents[loop] for loop in order])
        return init + product.transpose([order.index(loop) for loop in spread])
    return None


def _chain(block: Block) -> list[str]:
    """The ops of a body that folds its arguments from left to right, taking operands in either order; else none."""
    if len(block.ops) != len(block.arguments) or block.arguments[-1].type.is_bool:
        return []
    value = block.arguments[0]
    for op, argument in zip(block.ops[:-1], block.arguments[1:]):
        if len(op.operands) != 2 or set(op.operands) != {value, argument}:
            return []
        value = op.results[0]
    return [op.name for op in block.ops[:-1]] if list(block.ops[-1].operands) == [value] else []
