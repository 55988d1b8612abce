"""One op that does the work of several alike, on operands that were stacked along a new axis."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from congrue.engine.heads import Head
from congrue.engine.ir.types import Shape
from congrue.engine.memory import cached_for_run
from congrue.engine.ops.axes import AxisMap, Labels, as_asked
from congrue.engine.ops.description import IllTyped, require
from congrue.engine.ops.reindexing import map_of, relabelled, resized

type Axes = tuple[int | None, ...]

_NEW = "batch"


class Spread(NamedTuple):
    """What an operand needs first: a broadcast to `shape`, in which its axes go to `dimensions`."""

    dimensions: tuple[int, ...]
    shape: Shape


class Batched(NamedTuple):
    """Spread each operand and reshape it to the type that `head` takes, then reshape the results to `shape`.

    As a rule the spreads and the reshapes change nothing.
    """

    head: Head
    operands: tuple[Spread, ...]
    shape: Shape  # the old one, with the new axis
    axis: int  # where that is


def inserted(items: Sequence[Any], at: int | None, item: Any) -> tuple[Any, ...]:
    return tuple(items) if at is None else (*items[:at], item, *items[at:])


@cached_for_run(1 << 12)
def batched(head: Head, axes: Axes, size: int) -> Batched:
    """The op for `size` uses at once. Raises IllTyped.

    `axes` says where each operand has the new axis, and None that all uses share the operand.
    """
    old = map_of(head)
    require(any(axis is not None for axis in axes), "no operand is stacked")
    require(all(each.is_static for each in (*head.operand_types, *head.types)), "a size is dynamic")
    for wanted, fills in dict.fromkeys(_layouts(old, axes)):
        with suppress(IllTyped):
            return _with_new_axis(head, old, axes, wanted, fills, size)
    # An op of fixed rank, such as a convolution, takes the uses along an axis that it has.
    for label in old.free:
        if all((label in labels) == (axis is not None) for labels, axis in zip(old.operands, axes)):
            with suppress(IllTyped):
                return _along_free_axis(head, old, axes, label, size)
    raise IllTyped(f"{head.op.name} cannot take a new axis")


def _layouts(old: AxisMap, axes: Axes) -> Iterator[tuple[Axes, bool]]:
    """Places for the new axis, those that move least first, and whether scalars are to fill the result's shape."""
    yield axes, False
    described = len(axes) - old.left_out
    is_aligned = all(labels in ((), tuple(range(old.rank))) for labels in old.operands[:described])
    first = next((axis for axis, labels in zip(axes, old.operands) if axis is not None and labels), 0)
    place, captured = first if is_aligned else 0, axes[described:]
    own = list(zip(axes[:described], old.operands))
    yield (*[None if axis is None else place for axis, _ in own], *captured), False
    yield (*[None if axis is None and not labels else place for axis, labels in own], *captured), is_aligned
    if is_aligned:
        yield (*[place] * described, *captured), True


def _with_new_axis(head: Head, old: AxisMap, axes: Axes, wanted: Axes, fills: bool, size: int) -> Batched:
    result, shape = tuple(range(old.rank)), head.types[0].shape
    operands: list[Labels] = []
    spreads = []
    for labels, type, axis, place in zip(old.operands, head.operand_types, axes, wanted):
        is_filled = fills and place is not None and not labels
        operands.append(inserted(result if is_filled else labels, place, _NEW))
        sizes = inserted(shape if is_filled else type.shape, place, size)
        spreads.append(Spread(_dimensions(len(labels), axis, place), sizes))
    # A reshape takes the new axis in one place at most, and does not say which.
    first = min(next(place for place in wanted if place is not None), old.rank)
    for at in dict.fromkeys([first, *range(old.rank + 1)] if old.order is as_asked else [first]):
        with suppress(IllTyped):
            asked = inserted(result, at, _NEW), inserted(shape, at, size)
            made = relabelled(head, operands, [each.shape for each in spreads], *asked)
            if tuple([label for label in made.labels if label != _NEW]) == result:
                return Batched(made.head, tuple(spreads), made.head.types[0].shape, made.labels.index(_NEW))
    raise IllTyped("the op does not take the new axis there")


def _along_free_axis(head: Head, old: AxisMap, axes: Axes, label: int, size: int) -> Batched:
    shape, spreads = head.types[0].shape, []
    for labels, type, axis in zip(old.operands, head.operand_types, axes):
        place = None if axis is None else labels.index(label)
        spreads.append(Spread(_dimensions(len(labels), axis, place), inserted(type.shape, place, size)))
    merged = tuple([size * (each or 0) if at == label else each for at, each in enumerate(shape)])
    return Batched(resized(head, merged), tuple(spreads), inserted(shape, label, size), label)


def _dimensions(rank: int, axis: int | None, place: int | None) -> tuple[int, ...]:
    """Where the axes of an operand go if the new one goes from `axis` to `place`. `rank` leaves that one out."""
    return inserted([at + (place is not None and at >= place) for at in range(rank)], axis, place)
