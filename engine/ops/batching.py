"""One op that does the work of several alike, on operands that were stacked along a new axis."""

from collections.abc import Callable, Sequence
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
    for wanted in dict.fromkeys([axes, _places(old, axes, lambda labels: False)]):
        with suppress(IllTyped):
            return _with_new_axis(head, old, axes, wanted, size)
    # An op of fixed rank, such as a convolution, takes the uses along an axis that it has.
    for label in old.free:
        if all((label in labels) == (axis is not None) for labels, axis in zip(old.operands, axes)):
            with suppress(IllTyped):
                return _along_free_axis(head, old, axes, label, size)
    # Shared operands are repeated only as a last resort, and scalars after all others.
    with suppress(IllTyped):
        return _with_new_axis(head, old, axes, _places(old, axes, bool), size, _is_aligned(old))
    require(_is_aligned(old), f"{head.op.name} cannot take a new axis")
    return _with_new_axis(head, old, axes, _places(old, axes, lambda labels: True), size, True)


def _is_aligned(old: AxisMap) -> bool:
    described = old.operands[: len(old.operands) - old.left_out]
    return all(labels in ((), tuple(range(old.rank))) for labels in described)


def _places(old: AxisMap, axes: Axes, is_repeated: Callable[[Labels], bool]) -> Axes:
    """One place for the new axis in all the operands that have it, and in the shared ones that are to be repeated."""
    own = list(zip(axes, old.operands))[: len(axes) - old.left_out]
    first = next((axis for axis, labels in own if axis is not None and labels), 0)
    place = first if _is_aligned(old) else 0
    return (*[place if axis is not None or is_repeated(labels) else None for axis, labels in own], *axes[len(own) :])


def _with_new_axis(head: Head, old: AxisMap, axes: Axes, wanted: Axes, size: int, fills: bool = False) -> Batched:
    """With `fills`, a scalar that takes the new axis takes the result's others too."""
    result, shape = tuple(range(old.rank)), head.types[0].shape
    operands: list[Labels] = []
    spreads = []
    for labels, type, axis, place in zip(old.operands, head.operand_types, axes, wanted):
        is_filled = fills and place is not None and not labels
        operands.append(inserted(result if is_filled else labels, place, _NEW))
        sizes = inserted(shape if is_filled else type.shape, place, size)
        spreads.append(Spread(moved_dimensions(len(labels), axis, place), sizes))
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
        spreads.append(Spread(moved_dimensions(len(labels), axis, place), inserted(type.shape, place, size)))
    merged = tuple([size * (each or 0) if at == label else each for at, each in enumerate(shape)])
    return Batched(resized(head, merged), tuple(spreads), inserted(shape, label, size), label)


def moved_dimensions(rank: int, axis: int | None, place: int | None) -> tuple[int, ...]:
    """Where the axes of an operand go if the new one goes from `axis` to `place`. `rank` leaves that one out."""
    return inserted([at + (place is not None and at >= place) for at in range(rank)], axis, place)
