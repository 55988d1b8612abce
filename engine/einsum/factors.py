"""Tensors with labelled dimensions, as in `einsum`, and the StableHLO that multiplies and sums them."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from congrue.engine.dialects.stablehlo.common import inverse, pick, scalar
from congrue.engine.dialects.stablehlo.contractions import dot_numbers
from congrue.engine.einsum.stablehlo import filled
from congrue.engine.ir.types import Type
from congrue.engine.terms import Term, term
from congrue.engine.views.reshapes import proper, squeezed

ADD, SUBTRACT, NEGATE = "stablehlo.add", "stablehlo.subtract", "stablehlo.negate"
MULTIPLY, DIVIDE, DOT, REDUCE = "stablehlo.multiply", "stablehlo.divide", "stablehlo.dot_general", "stablehlo.reduce"
BROADCAST, RESHAPE, TRANSPOSE = "stablehlo.broadcast_in_dim", "stablehlo.reshape", "stablehlo.transpose"
SLICE, DYNAMIC_SLICE, GATHER = "stablehlo.slice", "stablehlo.dynamic_slice", "stablehlo.gather"
SELECT, CONVERT, COMPARE, IOTA = "stablehlo.select", "stablehlo.convert", "stablehlo.compare", "stablehlo.iota"
LAYOUTS = (BROADCAST, RESHAPE, TRANSPOSE)
LINALG_TRANSPOSE = "linalg.transpose"
# Each with the labels of its operands and its result.
NAMED = {
    "linalg.matmul": "mk kn mn",
    "linalg.matvec": "mk k m",
    "linalg.vecmat": "k kn n",
    "linalg.dot": "k k ",
    "linalg.batch_matmul": "bmk bkn bmn",
    "linalg.batch_matvec": "bmk bk bm",
    "linalg.batch_vecmat": "bk bkn bn",
}
LINALG_PRODUCTS = (*NAMED, "linalg.batch_reduce_matmul", "linalg.contract")


class Label:
    """An index that runs over more than one value. Once a reshape has split it, its parts stand for it."""

    __slots__ = ("parts", "size")

    def __init__(self, size: int) -> None:
        self.size = size
        self.parts: tuple[Label, ...] = ()


Labels = tuple[Label, ...]


class Factor(NamedTuple):
    term: Term
    labels: Labels  # one for each of its dimensions
    divides: bool = False  # whether it stands for its reciprocal


def is_plain(x: Term) -> bool:
    """Whether this is a tensor of known size that has elements."""
    type = x.head.type
    return type.kind == "tensor" and type.is_static and not type.encoding and 0 not in type.shape


def is_splat(x: Term, number: int) -> bool:
    return bool(x.constant and x.constant.bits is not None and x.constant.value == number)


def union(*groups: Iterable[Label]) -> Labels:
    return tuple(dict.fromkeys([label for group in groups for label in group]))


def shape_for(labels: Iterable[Label]) -> tuple[int, ...]:
    return tuple([label.size for label in labels])


def count(labels: Iterable[Label]) -> int:
    return math.prod([label.size for label in labels])


def converted(x: Term, element: Type) -> Term:
    return x if x.type.element is element else term(CONVERT, x, type=x.type.with_element(element))


def beneath_reshapes(x: Term) -> Term:
    while x.key == RESHAPE:
        x = x.args[0]
    return x


def reshaped(x: Term, shape: Sequence[int | None]) -> Term:
    if x.type.shape != tuple(shape):
        x = beneath_reshapes(x)
    return x if x.type.shape == tuple(shape) else term(RESHAPE, x, type=x.type.with_shape(shape))


def arranged(factor: Factor, labels: Labels) -> Term:
    """The factor with these dimensions, repeated along those that it lacks."""
    if factor.labels == labels:
        return factor.term
    places = tuple(map(labels.index, factor.labels))
    if len(places) == len(labels):
        return term(TRANSPOSE, factor.term, permutation=inverse(places))
    type = factor.term.type.with_shape(shape_for(labels))
    return term(BROADCAST, factor.term, broadcast_dimensions=places, type=type)


def mapped(name: str, labels: Labels, *factors: Factor, **attrs: object) -> Factor:
    return Factor(term(name, *[arranged(each, labels) for each in factors], **attrs), labels)  # type: ignore[arg-type]


def number(like: Type, value: int | float) -> Factor:
    return Factor(filled(scalar(like), value), ())


def summed(factor: Factor, keep: Collection[Label]) -> Factor:
    """The sum over its other labels. Those of a divisor must wait until it has divided."""
    dimensions = [at for at, label in enumerate(factor.labels) if label not in keep]
    if not dimensions or factor.divides:
        return factor
    made = term(REDUCE, factor.term, number(factor.term.type, 0).term, dimensions=dimensions, body=ADD)
    return Factor(made, tuple([label for label in factor.labels if label in keep]))


def contracted(a: Factor, b: Factor, keep: Labels, precision: Sequence[str], in_order: bool = False) -> Factor:
    """The product, summed over the labels not to `keep`; `in_order` asks for their order, if that costs nothing."""
    a, b = summed(a, keep + b.labels), summed(b, keep + a.labels)
    common = [label for label in a.labels if label in b.labels]
    inner = [label for label in common if label not in keep]
    if a.divides or b.divides or not inner:
        labels = union(*sorted([a.labels, b.labels], key=count, reverse=True))
        if in_order and len(labels) > max(len(a.labels), len(b.labels)):
            labels = union([label for label in keep if label in labels], labels)
        if a.divides == b.divides:
            return mapped(MULTIPLY, labels, a, b)._replace(divides=a.divides)
        return summed(mapped(DIVIDE, labels, *((b, a) if a.divides else (a, b))), keep)
    batch = tuple([label for label in (keep if in_order else a.labels) if label in common and label in keep])
    left, right = (tuple([label for label in each.labels if label not in common]) for each in (a, b))
    if in_order and left and right and keep.index(right[0]) < keep.index(left[0]):
        a, b, left, right = b, a, right, left
    lists = [list(map(each.labels.index, group)) for group in (batch, inner) for each in (a, b)]
    made = term(DOT, a.term, b.term, dot_dimension_numbers=dot_numbers(*lists), precision_config=precision)
    return Factor(made, batch + left + right)


def beneath_layouts(x: Term) -> tuple[Term, tuple[int | None, ...]]:
    """What x only repeats and reorders, and the dimension of x that each of its own is; None for those of size 1."""
    places: tuple[int | None, ...] = tuple(range(len(x.type.shape)))
    while x.key in LAYOUTS and is_plain(x.args[0]):
        shape = x.args[0].type.shape
        if x.key == BROADCAST:
            places = pick(places, x.attrs["broadcast_dimensions"])
        elif x.key == TRANSPOSE:
            places = pick(places, inverse(x.attrs["permutation"]))
        elif squeezed(shape) == squeezed(x.type.shape):
            moved = dict(zip(proper(shape), pick(places, proper(x.type.shape))))
            places = tuple(map(moved.get, range(len(shape))))
        else:
            break
        x = x.args[0]
    return x, tuple([None if size == 1 else place for size, place in zip(x.type.shape, places)])
