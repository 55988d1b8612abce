"""Along which dimensions a tensor only repeats itself, however many ops lie between it and the broadcast."""

from collections.abc import Sequence

from congrue.engine.einsum.building import written
from congrue.engine.einsum.factors import DOT, IOTA, LAYOUTS, REDUCE, RESHAPE, beneath_layouts, is_plain, union
from congrue.engine.einsum.networks import dissolves, read
from congrue.engine.einsum.stablehlo import is_mapped
from congrue.engine.heads import Head
from congrue.engine.ir.types import Shape
from congrue.engine.memory import cached_for_run
from congrue.engine.ops.reindexing import map_of
from congrue.engine.terms import Analysis, Term, leaf
from congrue.engine.views.reshapes import proper


def _follows(x: Term) -> bool:
    return _is_followed(x.head)


@cached_for_run(1 << 12)
def _is_followed(head: Head) -> bool:
    x = Term(head, tuple(map(leaf, head.operand_types)))
    return (x.key in (DOT, REDUCE, *LAYOUTS) or is_mapped(x)) and is_plain(x) and all(map(is_plain, x.args))


def _moved(axes: frozenset[int], places: Sequence[int | None]) -> frozenset[int]:
    return frozenset([place for at in axes if (place := places[at]) is not None])


@cached_for_run(1 << 12)
def _through(head: Head, *operands: frozenset[int]) -> frozenset[int]:
    return frozenset().union(*[_moved(axes, map_of(head).places(at)) for at, axes in enumerate(operands)])


def _varying(x: Term) -> frozenset[int]:
    if x.constant and x.constant.bits is not None:
        return frozenset()
    if x.key == IOTA:
        return frozenset([x.attrs["iota_dimension"]])
    if _follows(x):
        if x.key not in LAYOUTS:
            return _through(x.head, *map(varying, x.args))
        core, places = beneath_layouts(x)
        if core is not x:
            return _moved(varying(core), places)
    return frozenset(proper(x.type.shape))


varying = Analysis(_varying, depends=_follows)


def distinct_shape(x: Term) -> tuple[int, ...] | None:
    """Its shape with size 1 wherever it only repeats, if it does anywhere."""
    axes = varying(x)
    least = tuple([size if at in axes else 1 for at, size in enumerate(x.type.shape)])
    return least if is_plain(x) and least != x.type.shape else None


def shapes_without_copies(op: Term, operand: int) -> tuple[Shape, Shape] | None:
    """The shapes of a broadcast operand and of the result, with size 1 where that repeats along an axis of its own."""
    x, axes = op.args[operand], map_of(op.head)
    shared = {label for at, labels in enumerate(axes.operands) if at != operand for label in labels}
    places, own = axes.places(operand), map_of(x.head).places(0)
    copied = {place for at, place in enumerate(places) if at not in own and place not in (None, *shared)}
    least = tuple([1 if place in copied else size for place, size in zip(places, x.type.shape)])
    result = tuple([1 if axis in copied else size for axis, size in enumerate(op.type.shape)])
    return (least, result) if least != x.type.shape and is_plain(x) else None


def without_repeats(product: Term) -> Term | None:
    """The product of what its operands repeat, even where a reshape has merged the copies with other dimensions."""
    reshapes = [beneath_layouts(each)[0] for each in product.args if is_plain(each)]
    if not any(each.key == RESHAPE and each.args[0].key in LAYOUTS for each in reshapes) or not dissolves(product):
        return None
    reading = read(product, lambda *_: False)
    (network,) = reading.networks
    own = [each.labels for each in network.factors]
    is_same_sum = len(own) == 2 and network.summed and all(label in each for label in network.summed for each in own)
    return written(reading, product.type) if is_same_sum and not set(reading.output) <= set(union(*own)) else None
