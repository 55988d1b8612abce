"""Grids and meshes as values that know their shape, and finding their declarations in a module."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from congrue.engine.ir.attributes import DYNAMIC, read_integers, read_plain
from congrue.engine.ir.nodes import Op
from congrue.engine.ir.text import STRING
from congrue.engine.memory import cached_for_run

Table = tuple[tuple[int, ...], ...]
Step = tuple[int, int]  # an axis, as the distance between neighbours along it and its size

_SIZED_AXIS = re.compile(rf"({STRING})\s*(?:,\s*size\s*)?=\s*(\d+)")
_AXIS = re.compile(rf"({STRING})(?:\s*(?::|,\s*sub_axis_info\s*=)\s*\((\d+)\)(\d+))?")
_DEVICE_IDS = re.compile(r"device_ids\s*=\s*(?:dense<|array<i64:)?\[?([\d,\s]*)")


@cached_for_run(1024)
def along(devices: int, steps: tuple[Step, ...]) -> Table:
    """The groups of devices that differ only along these axes, the first axis varying slowest."""
    offsets = [0]
    for stride, size in steps:
        offsets = [offset + stride * index for offset in offsets for index in range(size)]
    firsts = (first for first in range(devices) if all(first // stride % size == 0 for stride, size in steps))
    return tuple(tuple(first + offset for offset in offsets) for first in firsts)


class Grid(NamedTuple):
    """A `shard.grid`; None is a dynamic size."""

    name: str
    shape: tuple[int | None, ...] = ()

    def __repr__(self) -> str:
        return f"@{self.name}"


class Axis(NamedTuple):
    """An axis of a mesh, its name in quotes; or a factor of one, of `size`, with `before` devices ahead of it."""

    name: str
    before: int = 1
    size: int | None = None


class Mesh(NamedTuple):
    """A mesh of `sdy` or StableHLO. `reference` is how an attribute spells it: a symbol, or the mesh itself."""

    reference: str
    sizes: tuple[tuple[str, int], ...] = ()
    device_ids: tuple[int, ...] = ()

    @property
    def devices(self) -> int:
        return math.prod(size for _, size in self.sizes)

    def has_shape_of(self, other: Mesh) -> bool:
        return self[1:] == other[1:]

    def step(self, axis: Axis) -> Step:
        stride = self.devices
        for name, size in self.sizes:
            if name == axis.name:
                taken = axis.size or size
                if not taken or not axis.before or size % (axis.before * taken):
                    raise ValueError(f"the axis {name} has no such factor")
                return stride // (axis.before * taken), taken
            stride //= size or 1
        raise ValueError(f"the mesh has no axis {axis.name}")

    def groups(self, axes: tuple[Axis, ...]) -> Table:
        table = along(self.devices, tuple(map(self.step, axes)))
        return tuple(tuple(self.device_ids[each] for each in row) for row in table) if self.device_ids else table


class Layout(NamedTuple):
    """The numbers of replicas and partitions, where the module declares them."""

    replicas: int | None = None
    partitions: int | None = None

    def number_of(self, replicas: bool, partitions: bool) -> int | None:
        factors = (self.replicas if replicas else 1, self.partitions if partitions else 1)
        return (factors[0] or 0) * (factors[1] or 0) or None


def read_axes(text: str) -> tuple[Axis, ...]:
    """Every axis that the text names, in the spelling of `sdy` or of StableHLO."""
    return tuple(
        Axis(name, int(before or 1), int(size) if size else None) for name, before, size in _AXIS.findall(text)
    )


def find_grid(name: str, module: Op) -> Grid:
    shape = read_integers(_declaration(module, name, ("shape",)))
    return Grid(name, tuple(None if size == DYNAMIC else size for size in shape))


def find_mesh(reference: str, module: Op) -> Mesh:
    named = reference.startswith("@")
    text = _declaration(module, reference[1:].strip('"'), ("mesh", "stablehlo.mesh")) if named else reference
    ids = _DEVICE_IDS.search(text)
    sizes = tuple((name, int(size)) for name, size in _SIZED_AXIS.findall(text))
    return Mesh(reference, sizes, tuple(map(int, re.findall(r"\d+", ids[1]))) if ids else ())


def find_layout(module: Op) -> Layout:
    """What the modules that hold code declare; nothing, if they disagree."""
    layouts = {_own_layout(each) for each in _code_holders(module)}
    return layouts.pop() if len(layouts) == 1 else Layout()


def _own_layout(module: Op) -> Layout:
    texts = (module.get("mhlo.num_replicas"), module.get("mhlo.num_partitions"))
    return Layout(*(count if isinstance(count := read_plain(text or ""), int) else None for text in texts))


@cached_for_run(4)
def _code_holders(module: Op) -> list[Op]:
    return [each for each in _modules(module) if any(op.name != "builtin.module" for op in _children(each))]


def _children(module: Op) -> Iterator[Op]:
    return (op for region in module.regions for block in region for op in block.ops)


def _modules(module: Op) -> Iterator[Op]:
    yield module
    for op in _children(module):
        if op.name == "builtin.module":
            yield from _modules(op)


@cached_for_run(16)
def _declaration(module: Op, name: str, attributes: tuple[str, ...]) -> str:
    """The text that declares a symbol. Heads are shared across nested modules, so those must agree on it."""
    found = (op for each in _modules(module) if (op := each.symbols().get(name)))
    texts = {next(filter(None, map(op.get, attributes)), "") for op in found} - {""}
    if len(texts) != 1:
        raise ValueError(f"@{name} is not declared exactly once")
    return texts.pop()
