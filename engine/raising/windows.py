"""The blocks of a tensor that a dynamic slice or update touches, trip by trip."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from congrue.engine.dialects.stablehlo.indexing import overwriting
from congrue.engine.einsum.factors import converted, reshaped
from congrue.engine.ir.attributes import Struct
from congrue.engine.ir.types import I64
from congrue.engine.memory import cached_for_run
from congrue.engine.ops import require
from congrue.engine.ops.batching import inserted
from congrue.engine.raising.drafts import filled, hlo, known, taken
from congrue.engine.raising.stacks import Stack, lifted
from congrue.engine.terms import Term, leaf
from congrue.engine.views.stablehlo import block

MOST_RUNS = 3  # Each takes ops of its own.

# The integers that a term comes to, with an axis in front for each loop around this one that they depend on.
type Tables = Callable[[Term], np.ndarray | None]


class Places:
    """The start of a window along one axis, on each trip."""

    def __init__(self, table: np.ndarray, is_shifted: bool = False) -> None:
        self.table = table
        self.is_shifted = is_shifted  # by the counters of outer loops; the table is then the greatest
        self.least, self.most = int(table.min()), int(table.max())
        steps = np.diff(table) if self.least != self.most else None
        self.step = None if steps is None or np.ptp(steps) else int(steps[0])  # if it moves evenly

    @cached_property
    def gap(self) -> int:
        """The least distance between two trips."""
        if self.step or self.least == self.most:
            return abs(self.step or 0)
        return int(np.diff(np.sort(self.table)).min())


@cached_for_run(1 << 8)
def _places(start: Stack | None, room: int, trips: int, table_of: Tables) -> Places | None:
    table = np.zeros((), int) if start is None else known(start.term)
    if table is not None:
        return Places(np.broadcast_to(table.clip(0, room).astype(int), trips))
    table = table_of(start.term) if start and start.axis is not None else None
    if table is None or table.min() < 0 or table.max() > room:
        return None
    rows = table.astype(int).reshape(-1, trips)
    return None if np.ptp(np.diff(rows), axis=0).any() else Places(rows.max(0), is_shifted=True)


class Side(NamedTuple):
    """A window along one axis."""

    start: Stack  # as the program gives it
    size: int
    room: int  # the greatest start, to which any greater is clamped
    places: Places | None  # the clamped starts, where they are known

    @staticmethod
    def of(start: Stack, size: int, room: int, trips: int, table_of: Tables) -> Side:
        return Side(start, size, room, _places(start if room else None, room, trips, table_of))

    @property
    def moves(self) -> bool:
        return self.start.axis is not None if self.places is None else self.places.least != self.places.most

    @property
    def step(self) -> int | None:
        return self.places.step if self.places else None

    def least(self) -> Term:
        """The least start. It must be known where the side moves."""
        x, places = self.start.term, self.places
        if places and not places.is_shifted:
            return filled(x.type.with_shape(()), places.least)
        at = int(places.table.argmin()) if places else 0
        return reshaped(self.start.at(range(at, at + 1)).term, ())

    def clamped(self) -> Term:
        """The start in a type that back ends index with."""
        x, table = self.start.term, known(self.start.term)
        if table is None or table.min() < 0 or table.max() > self.room:
            most = min(self.room, (1 << x.type.width - (not x.type.is_unsigned)) - 1)
            x = hlo("clamp", filled(x.type, 0), x, filled(x.type, most))
        return x if x.type.width >= 32 else converted(x, I64)


class Window(NamedTuple):
    sides: tuple[Side, ...]
    trips: int
    table_of: Tables

    @staticmethod
    def of(shape: Sequence[int], sizes: Sequence[int], starts: Sequence[Stack], trips: int, table_of: Tables) -> Window:
        require(all(sizes), "the window is empty")
        rows = zip(shape, sizes, starts, strict=True)
        sides = [Side.of(start, size, whole - size, trips, table_of) for whole, size, start in rows]
        return Window(tuple(sides), trips, table_of)

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple([side.size for side in self.sides])

    @property
    def moving(self) -> list[int]:
        return [axis for axis, side in enumerate(self.sides) if side.moves]

    def at(self, positions: range) -> Window:
        """For some of the trips."""
        if positions == range(self.trips) or not self.sides:
            return self
        shape, starts = zip(*[(side.room + side.size, side.start.at(positions)) for side in self.sides])
        return Window.of(shape, self.sizes, starts, len(positions), self.table_of)

    def corner(self) -> list[Term]:
        """The starts of the block that holds the window on every trip."""
        return [side.least() for side in self.sides]

    def indices(self) -> tuple[list[int], Stack]:
        """The axes along which the window may not start at 0, and a vector of its starts along those."""
        axes = [axis for axis, side in enumerate(self.sides) if side.places is None or side.places.most] or [0]
        parts = [self.sides[axis].start._replace(term=self.sides[axis].clamped()) for axis in axes]
        if all(part.axis is None for part in parts):
            return axes, Stack(_joined([reshaped(part.term, (1,)) for part in parts], 0))
        return axes, Stack(_joined([reshaped(part.along(0, self.trips), (self.trips, 1)) for part in parts], 1), 0)


def _joined(parts: Sequence[Term], axis: int) -> Term:
    return hlo("concatenate", *parts, dimension=axis) if len(parts) > 1 else parts[0]


def may_meet_later(first: Window, second: Window, order: slice) -> bool:
    """Whether the second may touch what the first did on an earlier trip. `order` puts the trips in that of time."""
    for one, other in zip(first.sides, second.sides):
        if one.places is None or other.places is None:
            continue
        if (one.places.is_shifted or other.places.is_shifted) and one.start != other.start:
            continue
        earlier, later = one.places.table[order][:-1], other.places.table[order][1:]
        is_above = later >= np.maximum.accumulate(earlier) + one.size
        is_below = later + other.size <= np.minimum.accumulate(earlier)
        if (is_above | is_below).all():
            return False
        if np.array_equal(one.places.table, other.places.table) and one.places.gap >= max(one.size, other.size):
            return False
    return True


def lasting(window: Window, order: slice) -> list[range]:
    """The runs of trips whose writes are not written over. Raises IllTyped where writes may overlap in part."""
    trips = range(window.trips)
    moving = [side for side in window.sides if side.moves]
    if not moving:
        return [range(trips[order][-1], trips[order][-1] + 1)]
    if any(side.places and side.places.gap >= side.size for side in moving):
        return [trips]
    tables = [each.table for _, size, _, each in moving if each and not (np.diff(each.table) % size).any()]
    require(len(tables) == len(moving), "the writes may overlap")
    _, latest = np.unique(np.stack(tables, 1)[order][::-1], axis=0, return_index=True)
    kept = np.sort(np.arange(window.trips)[order][::-1][latest])
    gaps = np.flatnonzero(np.diff(kept) > 1)
    require(len(gaps) < MOST_RUNS, "the writes that last are scattered")
    return [range(run[0], run[-1] + 1) for run in np.split(kept, gaps + 1)]


def _block(x: Term, corner: Sequence[Term], sizes: Sequence[int]) -> Term:
    starts = [known(each) for each in corner]
    if tuple(sizes) == x.type.shape:
        return x
    if any(each is None for each in starts):
        return hlo("dynamic_slice", x, *corner, slice_sizes=sizes)
    return hlo("slice", x, **block([int(each) for each in starts if each is not None], tuple(sizes)))


def _updated(x: Term, update: Term, corner: Sequence[Term]) -> Term:
    return update if update.type is x.type else hlo("dynamic_update_slice", x, update, *corner)


def _with_trips(corner: Sequence[Term], axis: int | None) -> tuple[Term, ...]:
    return inserted(corner, axis, filled(corner[0].type, 0))


def read(x: Stack, window: Window) -> Stack:
    """A `dynamic_slice` on every trip."""
    sizes, trips, moving = window.sizes, window.trips, window.moving
    if sizes == x.shape:
        return x
    if not moving:
        return Stack(_block(x.term, _with_trips(window.corner(), x.axis), inserted(sizes, x.axis, trips)), x.axis)
    if x.axis is None and len(moving) == 1 and (rows := _rows(x.term, window, moving[0])):
        return Stack(rows, moving[0])
    axes, indices = window.indices()
    numbers = Struct(
        offset_dims=range(len(sizes)), collapsed_slice_dims=(), operand_batching_dims=(),
        start_indices_batching_dims=(), start_index_map=axes, index_vector_dim=0,
    )  # fmt: skip
    gather = hlo("gather", _one_trip(x), _one_trip(indices), dimension_numbers=numbers, slice_sizes=sizes)
    return lifted(gather.head, [x, indices], trips)[0]


def _one_trip(x: Stack) -> Term:
    return leaf(x.term.type.with_shape(x.shape))


def _rows(x: Term, window: Window, axis: int) -> Term | None:
    """The same as a slice, for a window that moves evenly along one axis and does not overlap itself."""
    side, trips = window.sides[axis], window.trips
    if side.step is None or side.places is None or (stride := abs(side.step)) < side.size:
        return None

    def with_sizes(*sizes: int) -> tuple[int, ...]:
        return (*window.sizes[:axis], *sizes, *window.sizes[axis + 1 :])

    if side.size == 1:
        extent = (trips - 1) * stride + 1
        rows = taken(_block(x, window.corner(), with_sizes(extent)), axis, range(0, extent, stride))
    elif side.places.most + stride <= side.room + side.size:
        rows = reshaped(_block(x, window.corner(), with_sizes(trips * stride)), with_sizes(trips, stride))
        rows = taken(rows, axis + 1, range(side.size))
    else:
        return None
    return reshaped(taken(rows, axis, range(trips)[:: side.step // stride]), with_sizes(trips, side.size))


def _scatter(x: Term, indices: Term, updates: Term, axes: Sequence[int], **attrs: Any) -> Term:
    """Of whole windows. The indices and the updates may both have one more axis, in front."""
    leading = len(indices.type.shape) - 1
    numbers = Struct(
        update_window_dims=range(leading, len(updates.type.shape)), inserted_window_dims=(), input_batching_dims=(),
        scatter_indices_batching_dims=(), scatter_dims_to_operand_dims=axes, index_vector_dim=leading,
    )  # fmt: skip
    return hlo("scatter", x, indices, updates, scatter_dimension_numbers=numbers, **attrs)


def updated_apart(x: Stack, update: Stack, window: Window) -> Stack:
    """A `dynamic_update_slice` on every trip, each of a tensor of its own."""
    if update.shape == x.shape:
        return update
    trips = window.trips
    if not window.moving:
        if x.axis is None and update.axis is None:
            return Stack(_updated(x.term, update.term, window.corner()))
        return Stack(_updated(x.along(0, trips), update.along(0, trips), _with_trips(window.corner(), 0)), 0)
    axes, indices = window.indices()
    scatter = _scatter(_one_trip(x), _one_trip(indices), _one_trip(update), axes, body=overwriting(x.term.type))
    return lifted(scatter.head, [x, indices, update], trips)[0]


def written(x: Term, update: Stack, window: Window) -> Term:
    """The tensor after the writes of all trips, which must not overlap."""
    trips, moving = window.trips, window.moving
    if trips == 1:
        return _updated(x, reshaped(update.term, window.sizes), window.corner())
    if is_dense(window):
        axis = moving[0]
        rows = Stack(update.along(axis, trips), axis) if update.axis is None else update
        is_falling = update.axis is not None and (window.sides[axis].step or 0) < 0
        rows = rows.at(range(trips)[:: -1 if is_falling else 1])
        sizes = [size * trips if at == axis else size for at, size in enumerate(window.sizes)]
        return _updated(x, reshaped(rows.along(axis, trips), sizes), window.corner())
    return scattered(x, update, window, body=overwriting(x.type), unique_indices=True)


def is_dense(window: Window) -> bool:
    """Whether the trips fill one block."""
    moving = [side for side in window.sides if side.moves]
    return len(moving) == 1 and moving[0].step in (moving[0].size, -moving[0].size)


def scattered(x: Term, update: Stack, window: Window, **attrs: Any) -> Term:
    axes, indices = window.indices()
    return _scatter(x, indices.along(0, window.trips), update.along(0, window.trips), axes, **attrs)
