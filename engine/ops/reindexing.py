"""The same op on operands that were sliced, gathered or transposed as its axis map allows.

Each function gives a new head, whose `attrs` and `type` are those of the term to build, or raises IllTyped.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from congrue.engine.heads import Head, make_head
from congrue.engine.ir import types
from congrue.engine.ir.types import Shape
from congrue.engine.memory import cached_for_run
from congrue.engine.ops.axes import REPEATED, AxisMap, Labels, Relabelling, axis_map
from congrue.engine.ops.description import IllTyped, require


class Relabelled(NamedTuple):
    head: Head
    labels: Labels  # of its result: those that were asked for, but in the order that the op gives


def map_of(head: Head) -> AxisMap:
    found = axis_map(head)
    if found is None:
        raise IllTyped(f"{head.op.name} has no axis map")
    return found


def relabelled(
    head: Head, operands: Sequence[Labels], shapes: Sequence[Shape], result: Labels, shape: Shape
) -> Relabelled:
    """The op on operands with these labels and shapes, for a result with those.

    Each fixed axis keeps its label and size, in any place. Free axes may be resized, dropped, merged or added, under
    any hashable labels that are not fixed ones: a gather puts the axes of its indices in place of one.
    """
    old = map_of(head)
    new = Relabelling(old, tuple(operands), tuple(shapes), result, shape)
    described = len(operands) - old.left_out
    require(new.operands[described:] == old.operands[described:], "no attribute can follow that operand's axes")
    order = old.order(new) if old.order else [label for each in (*operands, result) for label in each]
    order = tuple([label for label in dict.fromkeys(order) if label in result])
    require(len(order) == len(result), "an axis of the result is lost")
    new = new._replace(result=order, shape=tuple([shape[result.index(label)] for label in order]))
    if not old.attributes:
        new.require_order()
    attrs = {**head.attrs, **old.attributes(new)} if old.attributes else head.attrs
    given = [each if own == each.shape else each.with_shape(own) for each, own in zip(head.operand_types, shapes)]
    wanted = types.results(each if new.shape == each.shape else each.with_shape(new.shape) for each in head.types)
    made = make_head(head.op, attrs, given, wanted)
    _require_same_roles(new, map_of(made))
    return Relabelled(made, order)


def _require_same_roles(asked: Relabelling, found: AxisMap) -> None:
    """That the new op's own map is the one asked for, but for the names of labels and for axes of size 1."""
    pairs: set[tuple[Hashable, int]] = set()
    # An op without attributes for its axes tells them by position, so even a fixed one of size 1 may not make way.
    by_position, is_fixed = not asked.old.attributes, asked.old.is_fixed
    sides = zip((*asked.operands, asked.result), (*found.operands, range(found.rank)), (*asked.shapes, asked.shape))
    for wanted, labels, sizes in sides:
        rows = zip(wanted, labels, sizes)
        pairs.update([(one, other) for one, other, size in rows if size != 1 or (by_position and is_fixed(one))])
    is_renaming = len(pairs) == len({one for one, _ in pairs}) == len({other for _, other in pairs})
    require(is_renaming, "the op does not pair the axes so")
    for one, other in pairs:
        is_alike = is_fixed(one) == found.is_fixed(other) and (one in asked.result) == (other < found.rank)
        require(is_alike, "the op does not treat the axes so")


@cached_for_run(1 << 14)
def resized(head: Head, shape: Shape) -> Head:
    """The op that gives this shape, on operands that were sliced or gathered along its free axes."""
    old, before = map_of(head), head.types[0].shape
    require(all(shape[axis] == before[axis] for axis in old.whole), "the op needs that axis whole")
    changed = {axis: size for axis, size in enumerate(shape) if size != before[axis]}
    shapes = [tuple(map(changed.get, labels, each.shape)) for labels, each in zip(old.operands, head.operand_types)]
    axes = tuple(range(old.rank))
    made = relabelled(head, old.operands, shapes, axes, shape)
    require(made.labels == axes, "the op does not keep the order of its axes")
    return made.head


@cached_for_run(1 << 14)
def transposed(head: Head, permutation: tuple[int, ...]) -> tuple[Relabelled, tuple[tuple[int, ...], ...]]:
    """The op that comes closest to this transpose of its result, and the transpose that each operand then needs.

    Axis `i` of the new result is axis `labels[i]` of the old. Inner axes stay where they are.
    """
    old, orders = map_of(head), []
    for labels in map(old.ordered_by, range(len(old.operands))):
        outer = [at for at, label in enumerate(labels) if label is not REPEATED and label < old.rank]
        moved = dict(zip(outer, sorted(outer, key=lambda at: permutation.index(labels[at]))))
        orders.append(tuple([moved.get(at, at) for at in range(len(labels))]))
    operands = [tuple([labels[at] for at in order]) for labels, order in zip(old.operands, orders)]
    shapes = [tuple([each.shape[at] for at in order]) for each, order in zip(head.operand_types, orders)]
    shape = tuple([head.types[0].shape[axis] for axis in permutation])
    return relabelled(head, operands, shapes, permutation, shape), tuple(orders)
