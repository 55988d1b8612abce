"""The block outside which a tensor is zero, if `0 * x` is: the gradient of a slice stays within one through layers."""

from collections.abc import Sequence

from congrue.engine.einsum.factors import (
    ADD,
    DIVIDE,
    DOT,
    LAYOUTS,
    MULTIPLY,
    NEGATE,
    REDUCE,
    SELECT,
    SLICE,
    SUBTRACT,
    beneath_layouts,
    is_plain,
    is_splat,
    number,
)
from congrue.engine.einsum.networks import dissolves, is_ring
from congrue.engine.einsum.spreads import PAD
from congrue.engine.ops.reindexing import map_of
from congrue.engine.terms import Analysis, Term, term
from congrue.engine.views.reshapes import kept_whole
from congrue.engine.views.stablehlo import around, block

# A range for each dimension that is not taken whole.
Block = dict[int, range]

# Copying most of each operand would cost more than the little that is left out saves.
LARGEST_PART = 0.75
_FOLLOWED = frozenset({ADD, SUBTRACT, MULTIPLY, DIVIDE, NEGATE, SELECT, DOT, REDUCE, *LAYOUTS})


def _moved(inner: Block, places: Sequence[int | None]) -> Block:
    return {place: run for at, run in inner.items() if (place := places[at]) is not None}


def _either(a: Block, b: Block) -> Block:
    return {at: range(min(run.start, b[at].start), max(run.stop, b[at].stop)) for at, run in a.items() if at in b}


def _both(a: Block, b: Block) -> Block:
    return {at: min(a.get(at, run), run, key=len) for at, run in (a | b).items()}


def _of_pad(x: Term) -> Block:
    rows = zip(x.attrs["edge_padding_low"], x.attrs["edge_padding_high"], x.type.shape)
    runs = [(range(max(low, 0), size - max(high, 0)), size) for low, high, size in rows]
    return {at: run for at, (run, size) in enumerate(runs) if 0 < len(run) < size}


def _support(x: Term) -> Block:
    if x.key == PAD and is_plain(x) and is_splat(x.args[1], 0):
        return _of_pad(x)
    inner = list(map(support, x.args)) if x.key in _FOLLOWED else []
    if not any(inner) or not is_ring(x.type) or not all(map(is_plain, (x, *x.args))):
        return {}
    if x.key in LAYOUTS:
        core, places = beneath_layouts(x)
        if core is not x:
            return _moved(support(core), places)
        whole = kept_whole(x.args[0].type.shape, x.type.shape)
        return {whole[at]: run for at, run in inner[0].items() if at in whole}
    if x.key == SELECT:
        arms = [each for each, arm in zip(inner[1:], x.args[1:]) if not is_splat(arm, 0)]
        return _either(arms[0], arms[-1]) if arms else {}
    if x.key in (ADD, SUBTRACT, MULTIPLY):
        return _both(*inner) if x.key == MULTIPLY else _either(*inner)
    if x.key == DOT or (x.key == REDUCE and dissolves(x)):
        return _both(*[_moved(each, map_of(x.head).places(at)) for at, each in enumerate(inner)])
    return {} if x.key == REDUCE or (x.key == DIVIDE and x.type.is_integer) else inner[0]


support = Analysis(_support, depends=lambda x: x.key in _FOLLOWED)


def _within(x: Term, runs: Block) -> Term:
    whole = [runs.get(at, range(size)) for at, size in enumerate(x.type.shape)]
    return term(SLICE, x, **block([run.start for run in whole], tuple(map(len, whole)))) if runs else x


def within_support(x: Term) -> Term | None:
    """A product or a sum of only the blocks that are not zero, padded to its size."""
    if not any(map(support, x.args)) or not dissolves(x):
        return None
    outer, shape = support(x), x.type.shape
    roles = map_of(x.head).operands
    runs = _both(*[_moved(support(each), own) for each, own in zip(x.args, roles)])
    operands = [
        _within(each, {at: runs[role] for at, role in enumerate(own) if role in runs})
        for each, own in zip(x.args, roles)
    ]
    if not any((new.type.size or 0) <= LARGEST_PART * (old.type.size or 0) for new, old in zip(operands, x.args)):
        return None
    made = term(x.key, *operands, **x.attrs)
    starts = tuple([outer[at].start if at in outer else 0 for at in range(len(shape))])
    return term(PAD, made, number(x.type, 0).term, **around(starts, made.type.shape, shape)) if outer else made
