"""Reads a matrix as a diagonal plus products of smaller tensors, whatever layouts and scalings lie between them."""

from collections.abc import Sequence
from functools import cache, reduce
from itertools import accumulate, combinations
from operator import mul
from typing import NamedTuple

from congrue.engine.einsum.factors import (
    ADD,
    DOT,
    MULTIPLY,
    NEGATE,
    RESHAPE,
    SLICE,
    Factor,
    Labels,
    contracted,
    is_plain,
    is_splat,
    mapped,
    number,
    reshaped,
    shape_for,
    union,
)
from congrue.engine.einsum.networks import Network, dissolves, read
from congrue.engine.einsum.picks import Pick, everything, labels_of, picked
from congrue.engine.einsum.prospects import source_of
from congrue.engine.einsum.spreads import SCATTER
from congrue.engine.einsum.stablehlo import filled, is_mapped
from congrue.engine.ir.types import Type
from congrue.engine.ops import IllTyped, require
from congrue.engine.structure import patches
from congrue.engine.structure.arithmetic import elementwise
from congrue.engine.structure.entries import Entries
from congrue.engine.structure.patterns import pattern_of
from congrue.engine.structure.systems import Axes
from congrue.engine.terms import Term, leaf, once_per_term, postorder, term

MOST_OPS = 64  # as large as the matrix
_DEEPEST_VECTOR = 4  # ops


class Summands(NamedTuple):
    axes: Axes
    diagonals: list[Factor]  # along the rows
    products: list[Network]


def multiplied(factors: Sequence[Factor], like: Type, is_negative: bool = False) -> Factor:
    """Elementwise, the smallest first."""
    ordered = sorted(factors, key=lambda each: (each.divides, len(each.labels)))
    start = [] if ordered and not ordered[0].divides else [number(like, 1)]
    made = reduce(lambda a, b: contracted(a, b, union(a.labels, b.labels), ()), [*start, *ordered])
    return elementwise(NEGATE, made) if is_negative else made


def spelling(factors: Sequence[Factor], labels: Labels) -> frozenset[object]:
    """The same for two products of the same terms, if these labels of the one stand for those of the other."""
    names = {label: at for at, label in enumerate(labels)}
    parts = [(source_of(each), each.divides, *[names.get(label, label) for label in each.labels]) for each in factors]
    return frozenset([(each, parts.count(each)) for each in parts])


def _with_identities(matrix: Term, identity: Term) -> Term:
    """The matrix, with each diagonal one under it as a vector times this identity."""
    size = matrix.type.shape[-1]

    @cache
    def as_diagonal(x: Term) -> Term | None:
        picks = everything(x.type.shape)
        for rows, columns in combinations([at for at, own in enumerate(x.type.shape) if own == size], 2):
            if patches.offsets_of(pattern_of(x, rows, columns)) == (0, 0):
                values = Entries()(x, [picks[rows] if at == columns else each for at, each in enumerate(picks)])
                ones = Factor(identity, labels_of([picks[rows], picks[columns]]))
                return reshaped(mapped(MULTIPLY, labels_of(picks), values, ones).term, x.type.shape)
        return None

    def added_by(x: Term) -> Term | None:
        adds = x.key == SCATTER and len(x.args) == 3 and x.attrs["body"] == ADD
        return as_diagonal(Term(x.head, (filled(x.type, 0), *x.args[1:]))) if adds else None

    def is_leaf(x: Term) -> bool:
        return not _is_large(x, matrix) or bool(as_diagonal(x)) or not (_opens(x, matrix) or added_by(x))

    made: dict[Term, Term] = {}
    inner = postorder([matrix], is_leaf)
    require(0 < len(inner) <= MOST_OPS, "it is no sum of products")
    for x in inner:
        args = [made.get(each) or (_is_large(each, matrix) and as_diagonal(each)) or each for each in x.args]
        added = added_by(x)
        made[x] = term(ADD, args[0], added) if added else Term(x.head, tuple(args))
    return made[matrix]


def _is_large(x: Term, matrix: Term) -> bool:
    return is_plain(x) and x.type.size in (matrix.type.size, matrix.type.shape[-1] ** 2)


def _opens(x: Term, matrix: Term) -> bool:
    """A small sum stays whole, since multiplied out it would lose what it cancels."""
    if x.key == DOT and any(_is_large(each, matrix) for each in x.args):
        return False
    return x.key != SLICE and dissolves(x) and (x.key == MULTIPLY or _is_large(x, matrix))


@once_per_term
def summands_of(matrix: Term) -> Summands:
    """There are none where it cannot be read so."""
    try:
        return _summands(matrix)
    except IllTyped:
        return Summands(Axes((), (), ()), [], [])


def _summands(matrix: Term) -> Summands:
    size = matrix.type.shape[-1]
    identity = leaf(matrix.type.with_shape((size, size)))
    reading = read(_with_identities(matrix, identity), lambda x, _: _opens(x, matrix))
    sizes = list(accumulate([each.size for each in reading.output[::-1]], mul))
    first, middle = (len(sizes) - 1 - sizes.index(each) for each in (size * size, size))
    axes = Axes(reading.output[:first], reading.output[first:middle], reading.output[middle:])
    require(shape_for(axes.rows) == shape_for(axes.columns), "its rows and columns are split otherwise")
    found = Summands(axes, [], [])
    for network in reading.networks:
        factors = [each for each in network.factors if source_of(each) is not identity]
        ones = [each.labels for each in network.factors if source_of(each) is identity]
        if not ones:
            found.products.extend([] if any(is_splat(each.term, 0) for each in factors) else [network])
            continue
        require(not network.summed and set(ones) <= {axes.rows + axes.columns, axes.columns + axes.rows})
        ends = dict(zip(axes.columns, axes.rows))
        values = [_plain(each, [Pick(ends.get(label, label)) for label in each.labels]) for each in factors]
        found.diagonals.append(multiplied(values, matrix.type, network.is_negative))
    return found


def _plain(factor: Factor, picks: Sequence[Pick]) -> Factor:
    return _without_repeats(factor.term, picks, _DEEPEST_VECTOR)._replace(divides=factor.divides)


def _without_repeats(x: Term, picks: Sequence[Pick], depth: int) -> Factor:
    """As `picked`, but it looks for the repeats under a few elementwise ops too."""
    shape, inner = x.type.shape, x.args[0] if x.key == RESHAPE else x
    if not (depth and is_mapped(inner) and all(each.type.shape == inner.type.shape for each in inner.args)):
        return picked(x, picks)
    operands = [_without_repeats(reshaped(each, shape), picks, depth - 1) for each in inner.args]
    labels = union(*[each.labels for each in operands])
    if len(labels) == len(labels_of(picks)):
        return picked(x, picks)
    return mapped(inner.key, labels, *operands, type=inner.type.with_shape(shape_for(labels)), **inner.attrs)
