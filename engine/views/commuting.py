"""What a slice, a transpose or a reshape on one side of an op is on its other side, by the op's axis map.

Each function raises IllTyped where the map does not let the view through.
"""

from contextlib import suppress
from typing import NamedTuple

from congrue.engine.heads import Head
from congrue.engine.ir.types import Shape
from congrue.engine.memory import cached_for_run
from congrue.engine.ops import IllTyped, require
from congrue.engine.ops.axes import REPEATED, Labels
from congrue.engine.ops.reindexing import map_of, relabelled
from congrue.engine.views.reshapes import Dimensions, groups
from congrue.engine.views.spans import Slice, Span, is_whole


def operand_slices(head: Head, wanted: Slice) -> tuple[Slice, ...]:
    """The part of each operand that this part of the result depends on."""
    axes, shape = map_of(head), head.types[0].shape
    require(all(is_whole(wanted[axis], shape[axis]) for axis in axes.whole), "the op needs that axis whole")
    return tuple(
        tuple([Span(0, size) if place is None else wanted[place] for size, place in zip(each.shape, axes.places(at))])
        for at, each in enumerate(head.operand_types)
    )


class Untransposed(NamedTuple):
    head: Head
    orders: tuple[Dimensions, ...]  # the transpose that each old operand needs
    back: Dimensions  # the transpose that makes the old result of the new


@cached_for_run(1 << 14)
def untransposed(head: Head, operand: int, permutation: Dimensions) -> Untransposed:
    """The op on one operand as it was before this transpose. The others are transposed only if they have to be."""
    axes = map_of(head)
    own = tuple(map(permutation.index, range(len(permutation))))
    labels = [axes.ordered_by(operand)[axis] for axis in own]
    orders = [tuple(range(len(each))) for each in axes.operands]
    orders[operand], result = own, tuple(range(axes.rank))
    with suppress(IllTyped):
        return _reordered(head, orders, result)
    orders = [own if at == operand else _following(axes.ordered_by(at), labels) for at in range(len(orders))]
    return _reordered(head, orders, _following(result, labels))


@cached_for_run(1 << 12)
def reshaped(head: Head, shape: Shape) -> Head:
    """The elementwise op that gives its result in another shape, on operands that are reshaped likewise.

    An operand must have all the axes that are regrouped together, or be repeated along all of them.
    """
    axes, old = map_of(head), head.types[0].shape
    labels, shapes = list(axes.operands), [each.shape for each in head.operand_types]
    for at, own in enumerate(axes.operands[: len(labels) - axes.left_out]):
        if not own and not axes.is_positional:
            continue
        require(axes.ordered_by(at) == axes.free and len(own) == axes.rank, "the op is not elementwise")
        sizes = list(shape)
        for before, after in groups(old, shape):
            repeated = {own[axis] is REPEATED for axis in before}
            require(len(repeated) == 1, "a repeated axis would merge with another")
            for axis in after if True in repeated else ():
                sizes[axis] = 1
        shapes[at] = tuple(sizes)
        labels[at] = tuple([("new", axis) if size == shape[axis] else REPEATED for axis, size in enumerate(sizes)])
    result = tuple([("new", axis) for axis in range(len(shape))])
    made = relabelled(head, labels, shapes, result, shape)
    require(made.labels == result, "the op does not keep the order of its axes")
    return made.head


def _following(labels: Labels, leading: list[int]) -> Dimensions:
    """The transpose that puts the axes which an operand shares with another in the order that they have there."""
    shared = [axis for axis, label in enumerate(labels) if label is not None and label in leading]
    moved = dict(zip(shared, sorted(shared, key=lambda axis: leading.index(labels[axis]))))
    return tuple([moved.get(axis, axis) for axis in range(len(labels))])


def _reordered(head: Head, orders: list[Dimensions], result: Dimensions) -> Untransposed:
    labels = [tuple([each[axis] for axis in order]) for each, order in zip(map_of(head).operands, orders)]
    shapes = [tuple([each.shape[axis] for axis in order]) for each, order in zip(head.operand_types, orders)]
    made = relabelled(head, labels, shapes, result, tuple([head.types[0].shape[axis] for axis in result]))
    return Untransposed(made.head, tuple(orders), tuple(map(made.labels.index, range(len(result)))))
