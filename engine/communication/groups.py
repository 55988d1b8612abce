"""Which devices talk to each other.

`shard` names groups by the axes of a grid, whose sizes may be dynamic; StableHLO lists them, or names the axes of a
mesh. Rules and the simulator see only `Groups`, so that each law of communication is written once.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

from congrue.engine.communication.meshes import Axis, Grid, Layout, Mesh, Table, along
from congrue.engine.memory import cached_for_run
from congrue.engine.ops import Attrs

# What the numbers in a StableHLO group stand for.
REPLICAS, PARTITIONS, WHOLE_REPLICAS, DEVICES = "replicas", "partitions", "whole replicas", "devices"
# The sizes that the simulator gives a dynamic axis of a grid. The first is the usual one.
SIMULATED_AXES = (2, 3)
_simulated_axis = ContextVar("simulated_axis", default=SIMULATED_AXES[0])


class Topology(NamedTuple):
    """The simulated devices. Device `replica * partitions + partition`; a block's work items count as devices."""

    replicas: int = 1
    partitions: int = 1

    @property
    def devices(self) -> int:
        return self.replicas * self.partitions


class Groups(ABC):
    """Disjoint groups of devices. Where `ordered` is false, the order within a group does not matter."""

    @property
    @abstractmethod
    def size(self) -> int | None:
        """The number of devices in each group, if it is known and the same for all."""

    @abstractmethod
    def attrs(self) -> dict[str, Any]:
        """The attributes that name these groups."""

    @abstractmethod
    def members(self, topology: Topology) -> Table:
        """Each group's devices, in order."""

    @abstractmethod
    def normalised(self, ordered: bool) -> Groups: ...

    @abstractmethod
    def same(self, other: Groups, ordered: bool) -> bool: ...

    @abstractmethod
    def within(self, other: Groups) -> bool:
        """Whether each of these groups lies inside one of the other's."""

    @abstractmethod
    def product(self, minor: Groups, ordered: bool, overlap: bool = False) -> Groups | None:
        """The groups that result from replacing each member by its `minor` group, if they are disjoint.

        Without `overlap`, no device may be reached twice.
        """


@dataclass(frozen=True)
class GridGroups(Groups):
    grid: Grid
    axes: tuple[int, ...]

    @property
    def is_valid(self) -> bool:
        rank = len(self.grid.shape)
        return len(set(self.axes)) == len(self.axes) and all(0 <= axis < rank for axis in self.axes)

    @property
    def size(self) -> int | None:
        sizes: list[Any] = [self.grid.shape[axis] for axis in self.axes] if self.is_valid else [None]
        return None if None in sizes else math.prod(sizes)

    def attrs(self) -> dict[str, Any]:
        return {"grid": self.grid, "grid_axes": self.axes}

    def members(self, topology: Topology) -> Table:
        shape = simulated_shape(self.grid)
        steps = tuple((math.prod(shape[axis + 1 :]), shape[axis]) for axis in self.axes)
        return along(topology.devices, steps)

    def normalised(self, ordered: bool) -> GridGroups:
        if not self.is_valid:
            return self
        axes = [axis for axis in self.axes if self.grid.shape[axis] != 1]
        return GridGroups(self.grid, tuple(axes if ordered else sorted(axes)))

    def same(self, other: Groups, ordered: bool) -> bool:
        return self.normalised(ordered) == other.normalised(ordered)

    def within(self, other: Groups) -> bool:
        on_grid = isinstance(other, GridGroups) and other.grid == self.grid
        return on_grid and set(self.normalised(True).axes) <= set(other.attrs()["grid_axes"])

    def product(self, minor: Groups, ordered: bool, overlap: bool = False) -> GridGroups | None:
        if not isinstance(minor, GridGroups) or minor.grid != self.grid or not (self.is_valid and minor.is_valid):
            return None
        axes = self.normalised(True).axes + minor.normalised(True).axes
        joined = GridGroups(self.grid, tuple(dict.fromkeys(axes)))
        return joined.normalised(ordered) if overlap or joined.axes == axes else None


def simulated_shape(grid: Grid) -> tuple[int, ...]:
    return tuple(size or _simulated_axis.get() for size in grid.shape)


def simulating_axes_of(size: int) -> AbstractContextManager[object]:
    return _simulated_axis.set(size)


class ReplicaGroups(NamedTuple):
    """The attribute `replica_groups`. With a mesh, `table` follows from the axes; an empty one means everyone."""

    table: Table
    mesh: Mesh | None = None
    axes: tuple[Axis, ...] = ()
    layout: Layout = Layout()

    def __repr__(self) -> str:
        return str([list(row) for row in self.table])

    def over(self, axes: Iterable[Axis]) -> ReplicaGroups:
        assert self.mesh is not None
        axes = tuple(axes)
        return self._replace(table=self.mesh.groups(axes), axes=axes)


@dataclass(frozen=True)
class TableGroups(Groups):
    listed: ReplicaGroups
    mode: str

    @property
    def space(self) -> str:
        """The mode, or DEVICES where the module's layout makes it mean the same."""
        layout = self.listed.layout
        other = layout.replicas if self.mode == PARTITIONS else layout.partitions
        return DEVICES if other == 1 else self.mode

    @property
    def count(self) -> int | None:
        """How many numbers there are to put in groups, if the module says."""
        return self.listed.layout.number_of(self.mode != PARTITIONS, self.mode in (PARTITIONS, DEVICES))

    @property
    def table(self) -> Table:
        return self.listed.table or ((tuple(range(self.count)),) if self.count else ())

    @property
    def size(self) -> int | None:
        sizes = set(map(len, self.table))
        factor = self.listed.layout.partitions if self.mode == WHOLE_REPLICAS else 1
        return sizes.pop() * factor if len(sizes) == 1 and factor else None

    def attrs(self) -> dict[str, Any]:
        return {"replica_groups": self.listed}

    def members(self, topology: Topology) -> Table:
        return in_devices(self.listed.table, self.mode, topology)

    def normalised(self, ordered: bool) -> TableGroups:
        listed, mesh = self.listed, self.listed.mesh
        if mesh is None:
            return replace(self, listed=listed._replace(table=_sorted(listed.table, ordered)))
        axes = [axis for axis in listed.axes if mesh.step(axis)[1] > 1] or listed.axes[:1]
        return replace(self, listed=listed.over(axes if ordered else sorted(axes, key=mesh.step, reverse=True)))

    def _is_comparable(self, other: TableGroups) -> bool:
        return other.space == self.space and bool(self.table) == bool(other.table)

    def same(self, other: Groups, ordered: bool) -> bool:
        if not isinstance(other, TableGroups) or not self._is_comparable(other):
            return False
        return _sorted(self.table, ordered) == _sorted(other.table, ordered)

    def within(self, other: Groups) -> bool:
        if not isinstance(other, TableGroups) or not self._is_comparable(other):
            return False
        home = {member: row for row in other.table for member in row}
        return all(row[0] in home and set(row).issubset(home[row[0]]) for row in self.table)

    def product(self, minor: Groups, ordered: bool, overlap: bool = False) -> TableGroups | None:
        if not isinstance(minor, TableGroups) or not self._is_comparable(minor) or not self.table:
            return None
        # Both would reach every partition.
        if self.space == WHOLE_REPLICAS and not overlap:
            return None
        table = _product(self.table, minor.table, ordered, overlap)
        if table is None:
            return None
        mine, theirs = self.listed, minor.listed
        if mine.mesh and theirs.mesh and mine.mesh.has_shape_of(theirs.mesh):
            axes = tuple(dict.fromkeys(mine.axes + theirs.axes))
            if all(axis.size is None for axis in axes) and _sorted(mine.mesh.groups(axes), ordered) == table:
                return replace(self, listed=mine.over(axes)).normalised(ordered)
        return replace(self, listed=ReplicaGroups(table, layout=mine.layout))


@cached_for_run(1024)
def _sorted(table: Table, ordered: bool) -> Table:
    return tuple(sorted(row if ordered else tuple(sorted(row)) for row in table))


@cached_for_run(1024)
def _product(major: Table, minor: Table, ordered: bool, overlap: bool) -> Table | None:
    home = {member: row for row in minor for member in row}
    if set(home) != set(chain(*major)):
        return None
    rows = [[device for member in row for device in home[member]] for row in major]
    table = set(_sorted(tuple(tuple(dict.fromkeys(row) if overlap else row) for row in rows), ordered))
    return tuple(sorted(table)) if sum(map(len, table)) == len(home) else None


def mode(attrs: Attrs) -> str:
    """What the numbers in the groups of a StableHLO op stand for."""
    if attrs.get("use_global_device_ids"):
        return DEVICES
    if not attrs["channel_handle"] or attrs["channel_handle"].handle <= 0:
        return REPLICAS
    return WHOLE_REPLICAS if "use_global_device_ids" in attrs else PARTITIONS


@cached_for_run(1024)
def in_devices(table: Table, mode: str, topology: Topology) -> Table:
    """A StableHLO table as groups of device numbers."""
    replicas, partitions = topology
    count = {PARTITIONS: partitions, DEVICES: topology.devices}.get(mode, replicas)
    table = table or (tuple(range(count)),)
    if mode == DEVICES:
        return table
    if mode == PARTITIONS:
        return tuple(tuple(r * partitions + p for p in row) for row in table for r in range(replicas))
    if mode == REPLICAS:
        return tuple(tuple(r * partitions + p for r in row) for row in table for p in range(partitions))
    return tuple(tuple(r * partitions + p for p in range(partitions) for r in row) for row in table)
