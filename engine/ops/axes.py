"""Axis maps: how the axes of an op's operands run into those of its result, for one use of the op.

As in an einsum, every axis has a label. Axis `r` of the result has the label `r`, and all results of an op have the
same axes. An operand's axis has one of these:

- A result's label that is **free**. Index `i` of the result along it depends only on index `i` of each operand axis
  with that label, and not on `i` itself. So to slice, reverse or gather the result along it is to do the same to those
  operand axes, which all have the result's size. An operand without the label is repeated along it.
- A result's label that is in `whole`. The axis goes there, but it is padded, cut, sorted or the like, so it may only
  be transposed.
- An **inner** label, from `rank` up. The axis does not reach the result, and is read whole. If the label is in
  `summed`, the op combines the elements along it, and the axes that share it are in step.
- `REPEATED`. The axis has size 1, and its one element serves for every index of the result.

`ops.reindexing` gives the same op on operands that were sliced, gathered or transposed so. An op that may trap can trap
less on a part. The devices of a collective must all take the same part, so only a static one moves through it.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from itertools import count
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

from congrue.engine.ir.types import Shape
from congrue.engine.memory import cached_for_run
from congrue.engine.ops.description import Attrs, require

if TYPE_CHECKING:
    from congrue.engine.heads import Head

type Labels = tuple[Any, ...]

REPEATED = None


class AxisMap(NamedTuple):
    operands: tuple[Labels, ...]  # `axis_map` gives inner labels to any that are left out at the end
    rank: int
    whole: Collection[int] = ()
    summed: Collection[int] = ()
    # The attributes that change with the axes; it may raise IllTyped. Without it, fixed axes must keep their order.
    attributes: Callable[[Relabelling], Attrs] | None = None
    # The order of the result's labels, where it is not that in which they first appear among the operands.
    order: Callable[[Relabelling], Sequence[Hashable]] | None = None
    left_out: int = 0  # the operands at the end, such as what a body captures, of which the op's entry says nothing
    is_positional: bool = False  # each operand has the result's rank, so a repeated axis must move with the result's

    def is_fixed(self, label: Hashable) -> bool:
        """Whether this is an inner label or one in `whole`. Any label that the map does not know is free."""
        return type(label) is int and (label >= self.rank or label in self.whole)

    @property
    def free(self) -> tuple[int, ...]:
        return tuple([axis for axis in range(self.rank) if axis not in self.whole])

    def ordered_by(self, operand: int) -> Labels:
        """The labels by which an operand's axes follow a transpose of the result."""
        is_described = operand < len(self.operands) - self.left_out
        return tuple(range(self.rank)) if self.is_positional and is_described else self.operands[operand]

    def places(self, operand: int) -> tuple[int | None, ...]:
        """For each axis of an operand, the free axis of the result that it runs along, or None."""
        return tuple([None if self.is_fixed(label) else label for label in self.operands[operand]])


class Relabelling(NamedTuple):
    """The axes of an op that is being rebuilt, in the labels of the `old` map."""

    old: AxisMap
    operands: tuple[Labels, ...]
    shapes: tuple[Shape, ...]
    result: Labels
    shape: Shape

    def per_axis(self, values: Sequence[Any], neutral: Any, operand: int | None = None) -> list[Any]:
        """An attribute with an entry for each axis of the result, or of an operand. A free one gets `neutral`."""
        old = range(self.old.rank) if operand is None else self.old.operands[operand]
        new = self.result if operand is None else self.operands[operand]
        return [values[old.index(label)] if self.old.is_fixed(label) else neutral for label in new]

    def sizes(self, values: Sequence[int], operand: int = 0) -> list[int]:
        """The same for an attribute in which a free axis has its size."""
        found = self.per_axis(values, None, operand)
        for at, (label, size) in enumerate(zip(self.operands[operand], self.shapes[operand])):
            if not self.old.is_fixed(label):
                require(size is not None, "a size is dynamic")
                found[at] = size
        return found

    def positions(self, labels: Iterable[Hashable], operand: int | None = None) -> list[int]:
        """Where these labels are in an operand, or in the result."""
        among, labels = self.result if operand is None else self.operands[operand], list(labels)
        require(all(label in among for label in labels), "an axis is missing")
        return list(map(among.index, labels))

    def require_order(self) -> None:
        """That the fixed axes of each operand, and of the result, are in the order that they had."""
        fixed, before = self.old.is_fixed, (*self.old.operands, range(self.old.rank))
        for old, new in zip(before, (*self.operands, self.result)):
            require(list(filter(fixed, old)) == list(filter(fixed, new)), "the order of these axes matters")


def as_asked(new: Relabelling) -> Labels:
    """The `order` of an op that can give its result's axes in any."""
    return new.result


def aligned(head: Head, whole: Collection[int] = (), **more: Any) -> AxisMap:
    """The map of an op whose operands have the axes of its result, or are scalars."""
    axes = tuple(range(len(head.types[0].shape)))
    return AxisMap(tuple([axes if each.shape else () for each in head.own_types]), len(axes), whole, **more)


def working_along(attrs: Attrs, names: Sequence[str], ranks: Sequence[int], rank: int) -> AxisMap:
    """The map of an aligned op that works along the axes in these attributes, each one axis or a list."""
    lists = {name: attrs[name] if isinstance(attrs[name], tuple) else [attrs[name] % rank] for name in names}

    def changed(new: Relabelling) -> Attrs:
        moved = {name: new.positions(axes) for name, axes in lists.items()}
        return {name: axes if isinstance(attrs[name], tuple) else axes[0] for name, axes in moved.items()}

    operands = tuple([tuple(range(rank if own else 0)) for own in ranks])
    return AxisMap(operands, rank, [axis for axes in lists.values() for axis in axes], attributes=changed)


def along(*names: str) -> Callable[[Head], AxisMap]:
    """The same as the `axes` of an op."""
    return lambda head: working_along(
        head.attrs, names, [len(each.shape) for each in head.own_types], len(head.types[0].shape)
    )


def transposing(permutation: Sequence[int], name: str = "permutation") -> AxisMap:
    """The map of a transpose by the attribute of that name."""
    rank = len(permutation)
    require(sorted(permutation) == list(range(rank)), "not a permutation of the dimensions")
    labels = tuple(map(permutation.index, range(rank)))
    return AxisMap((labels,), rank, attributes=lambda new: {name: new.positions(new.result, 0)}, order=as_asked)


def reducing(rank: int, reduced: Collection[int]) -> Labels:
    """The labels of an operand whose other axes are the result's, in order. The reduced ones are inner."""
    kept, inner = count(), count(rank - len(reduced))
    return tuple([next(inner if axis in reduced else kept) for axis in range(rank)])


def reshape_groups(source: Shape, target: Shape) -> list[tuple[Labels, Labels]]:
    """The smallest runs of axes that a reshape turns into each other. Axes of size 1 are in none."""
    require(all(source) and all(target), "a size is dynamic or zero")
    left, right = ([axis for axis, size in enumerate(shape) if size != 1] for shape in (source, target))
    found = []
    while left:
        before, after = [left.pop(0)], [right.pop(0)]
        while (difference := prod(source[axis] for axis in before) - prod(target[axis] for axis in after)) != 0:
            before.append(left.pop(0)) if difference < 0 else after.append(right.pop(0))
        found.append((tuple(before), tuple(after)))
    return found


def reshaping(head: Head, **more: Any) -> AxisMap | None:
    """The map of a reshape: an axis is free if it is neither split nor merged."""
    source, target = head.operand_types[0].shape, head.type.shape
    if not (all(source) and all(target)):
        return None
    kept = {before[0]: after[0] for before, after in reshape_groups(source, target) if len(before + after) == 2}
    labels = [REPEATED if size == 1 else kept.get(axis, len(target) + axis) for axis, size in enumerate(source)]
    whole = [axis for axis, size in enumerate(target) if size != 1 and axis not in kept.values()]
    return AxisMap((tuple(labels),), len(target), whole, order=as_asked, **more)


@cached_for_run(1 << 14)
def axis_map(head: Head) -> AxisMap | None:
    """None if the op has none, or a type says more than a shape: an encoding, or a vector's scalable size."""
    describe = head.op.axes or (aligned if "elementwise" in head.op.classes else None)
    if describe is None or not head.key or not head.types:
        return None
    for each in (*head.types, *head.operand_types):
        if each.encoding or not (each.is_ranked if each.kind == "tensor" else each.is_static) or each.kind == "memref":
            return None
    found = describe(head)
    if found is None or len(found.operands) == len(head.operand_types):
        return found
    inner = count(1 + max([found.rank - 1, *[label or 0 for each in found.operands for label in each]]))
    rest = [tuple([next(inner) for _ in each.shape]) for each in head.operand_types[len(found.operands) :]]
    return found._replace(operands=(*found.operands, *rest), left_out=len(rest))
