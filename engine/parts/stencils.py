"""A sum of many terms as one op: a reduction over siblings, or a window or a convolution over slices of one tensor.

The same goes for a product, a maximum and the other monoids, which have no weights.
"""

import math
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from congrue.engine.analysis.uses import users_of
from congrue.engine.dialects.stablehlo.common import unless_all
from congrue.engine.dialects.stablehlo.contractions import dot_numbers
from congrue.engine.einsum.factors import (
    ADD,
    DOT,
    MULTIPLY,
    NEGATE,
    REDUCE,
    SLICE,
    SUBTRACT,
    Label,
    is_plain,
    reshaped,
)
from congrue.engine.einsum.picks import Pick
from congrue.engine.einsum.stablehlo import filled
from congrue.engine.ir.attributes import Struct
from congrue.engine.ir.types import Type
from congrue.engine.monoids import MONOIDS
from congrue.engine.ops import IllTyped, elements, require
from congrue.engine.ops.batching import inserted
from congrue.engine.parts.batches import MOST_SIBLINGS, in_runs, kind_of
from congrue.engine.parts.reads import Read, laid_out, new_ops, peeled, whole
from congrue.engine.parts.siblings import LARGEST_CONSTANT, Joiner
from congrue.engine.terms import Term, term

HIGHEST = ("HIGHEST", "HIGHEST")  # so that no accelerator rounds the terms
MOST_LOOKED_AT = 24  # ops under a term, to tell its place among its siblings


class Summand(NamedTuple):
    term: Term
    weight: float = 1


def _monoid_of(x: Term) -> str:
    return ADD if x.key == SUBTRACT else x.key


def is_outermost(x: Term) -> bool:
    """Whether this is no mere step of a longer sum."""
    users = users_of(x)
    return len(users) != 1 or not users[0] or _monoid_of(users[0]) != _monoid_of(x)


def _takes_weights(type: Type) -> bool:
    """Hardware keeps the products of narrow floats wider."""
    return type.width >= 32 if type.is_float else type.is_integer and type.width >= 8 and not type.is_unsigned


def _summands(root: Term) -> list[Summand]:
    """In their order. A step that has other uses stays one term."""
    found: list[Summand] = []
    op, pending = _monoid_of(root), [Summand(root)]
    is_weighted = op == ADD and _takes_weights(root.type)
    while pending:
        x, weight = summand = pending.pop()
        require(len(found) + len(pending) < MOST_SIBLINGS, "the sum is too long")
        factors = [each.constant.value if each.constant else None for each in x.args]
        if x is not root and len(users_of(x)) > 1:
            found.append(summand)
        elif x.key == op:
            pending += [Summand(each, weight) for each in reversed(x.args)]
        elif is_weighted and x.key in (SUBTRACT, NEGATE):
            pending += [Summand(x.args[-1], -weight), *[Summand(each, weight) for each in x.args[:-1]]]
        elif is_weighted and x.key == MULTIPLY and factors.count(None) == 1:
            at = factors.index(None)
            require(2.0**-60 < abs(scaled := weight * (factors[1 - at] or 0)) < 2.0**60, "a weight is out of range")
            pending.append(Summand(x.args[at], scaled))
        else:
            found.append(summand)
    return found


def _position(x: Term) -> list[Any]:
    """Where the slices start that a term is made of."""
    below = [x]
    for each in below:
        if each.key != SLICE and len(below) < MOST_LOOKED_AT:
            below += each.args
    return [each.attrs["start_indices"] for each in below if each.key == SLICE]


def _initial(op: str, type: Type) -> Term:
    value = 0 if op == ADD else MONOIDS[op].neutral(type)
    require(value is not None, "the type has no neutral element")
    return filled(type.with_shape(()), value)


def _weights(values: Any, type: Type) -> Term:
    import numpy as np

    array = np.array(values, float if type.is_float else object)
    return filled(type.with_shape(array.shape), array)


def _reduced(op: str, summands: Sequence[Summand], like: Read) -> tuple[Term, int]:
    """The sum over a batch of the terms, and how many ops the batch replaces."""
    run, type = Label(len(summands)), like.term.type
    found = Joiner([1] * run.size, run, True).join([Read(each.term, like.picks) for each in summands])
    require(run in found.axes, "the terms are equal")
    at, weights = found.axes.index(run), [each.weight for each in summands]
    if set(weights) == {1}:
        made = term(REDUCE, found.term, _initial(op, type), dimensions=[at], body=op)
    else:
        numbers = dot_numbers((), (), (at,), (0,))
        made = term(DOT, found.term, _weights(weights, type), dot_dimension_numbers=numbers, precision_config=HIGHEST)
    return laid_out(made, found.axes[:at] + found.axes[at + 1 :], like.axes), len(found.replaced)


def _windowed(op: str, summands: Sequence[Summand], like: Read) -> tuple[Term, int]:
    """The sum of shifted slices of one tensor, and how many slices it replaces. They must fill a grid."""
    reads, passed = zip(*[peeled(Read(each.term, like.picks)) for each in summands])
    x, first = reads[0]
    require(len({(each.term, *[(own.label, own.step) for own in each.picks]) for each in reads}) == 1, "they differ")
    starts = [tuple([own.start for own in each.picks]) for each in reads]
    lows, highs = ([edge(column) for column in zip(*starts)] for edge in (min, max))
    gaps = [math.gcd(*[at - low for at in column]) or 1 for column, low in zip(zip(*starts), lows)]
    sizes = [(high - low) // gap + 1 for low, high, gap in zip(lows, highs, gaps)]
    require(len(set(starts)) == len(starts) == math.prod(sizes) <= LARGEST_CONSTANT, "they fill no grid")
    ends = [high + own.step * (own.size - 1) + 1 for high, own in zip(highs, first)]
    padding = unless_all([(-low, end - size) for low, end, size in zip(lows, ends, x.type.shape)], (0, 0))
    steps = {"padding": padding, "window_strides": unless_all([own.step for own in first])}
    weights, axes = [each.weight for _, each in sorted(zip(starts, summands), key=lambda row: row[0])], reads[0].axes
    if set(weights) == {1}:
        attrs: dict[str, Any] = {"window_dimensions": sizes, "window_dilations": unless_all(gaps), "body": op, **steps}
        made = term("stablehlo.reduce_window", x, _initial(op, x.type), **attrs)
    else:
        made, axes = (
            _convolved(x, _weights(weights, x.type), sizes, rhs_dilation=unless_all(gaps), **steps),
            (None, None, *axes),
        )
    return laid_out(made, axes, like.axes), len(set().union(*passed))


def _convolved(x: Term, weights: Term, sizes: Sequence[int], **steps: Any) -> Term:
    """Every axis of x is a spatial one, after a batch and a feature of size 1."""
    layout = range(len(sizes) + 2)
    return term(
        "stablehlo.convolution",
        reshaped(x, (1, 1, *x.type.shape)),
        reshaped(weights, (1, 1, *sizes)),
        dimension_numbers=Struct(input=layout, kernel=layout, output=layout),
        feature_group_count=1,
        batch_group_count=1,
        precision_config=HIGHEST,
        **steps,
    )


def _scaled(x: Term, weight: float) -> Term:
    return x if weight == 1 else term(MULTIPLY, x, filled(x.type, weight))


def _total(op: str, summands: Sequence[Summand]) -> Term:
    first, *rest = sorted(summands, key=lambda each: each.weight == -1)
    made = _scaled(*first)
    for x, weight in rest:
        made = term(SUBTRACT, made, x) if weight == -1 else term(op, made, _scaled(x, weight))
    return made


def sum_in_one_op(root: Term) -> Term | None:
    """The sum, with each group of terms that are alike as one op."""
    require(is_plain(root), "a size is dynamic or zero")
    op, like, summands = _monoid_of(root), whole(root), _summands(root)

    def join(alike: Sequence[Summand]) -> Summand:
        scale = alike[0].weight if len({each.weight for each in alike}) == 1 else 1
        terms = [Summand(x, 1 if scale != 1 else weight) for x, weight in alike]
        steps, found = len(alike) - 1 + sum(abs(each.weight) != 1 for each in alike), []
        for way in (_reduced, _windowed):
            with suppress(IllTyped):
                made, replaced = way(op, terms, like)
                # A reducer is an op too.
                found.append((steps + replaced - new_ops(made) - all(each.weight == 1 for each in terms), made))
        require(found and (best := max(found, key=lambda each: each[0]))[0] > 0, "it saves nothing")
        return Summand(best[1], scale)

    groups: dict[Hashable, list[Summand]] = {}
    for each in summands:
        core = peeled(whole(each.term))[0].term
        groups.setdefault(core if elements(core.type) > elements(root.type) else kind_of(each.term), []).append(each)
    fewer = [
        each for alike in groups.values() for each in in_runs(sorted(alike, key=lambda x: _position(x.term)), join)
    ]
    return _total(op, fewer) if len(fewer) < len(summands) else None


def _terms_of(op: str, read: Read, run: Label) -> tuple[Read, int]:
    """The terms of a reduction along the run, and how many they are. Anything else is one term."""
    (x, picks), _ = peeled(read)
    if x.key != REDUCE or x.attrs["body"] != op or len(x.attrs["dimensions"]) != 1:
        return read, 1
    require(x.args[1].head is _initial(op, x.type).head and is_plain(x.args[0]), "the initial value counts")
    count = x.args[0].type.shape[at := x.attrs["dimensions"][0]]
    return Read(x.args[0], inserted(picks, at, Pick(run if count > 1 else None))), count


def longer_reduction(op: str, first: Term, second: Term) -> Term:
    """A reduction and the terms that go on where its own stop, as one reduction."""
    require(is_plain(first), "a size is dynamic or zero")
    like, run = whole(first), Label(0)
    reads, counts = zip(*[_terms_of(op, Read(each, like.picks), run) for each in (first, second)])
    run.size = sum(counts)
    require(run.size > 2, "neither is a reduction")
    found = Joiner(counts, run, False).join(reads)
    require(run in found.axes, "the terms are equal")
    made = term(REDUCE, found.term, _initial(op, first.type), dimensions=[found.axes.index(run)], body=op)
    return laid_out(made, tuple([each for each in found.axes if each is not run]), like.axes)
