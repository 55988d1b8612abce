"""The device simulator. Devices are lanes that run in lockstep, so a collective is a rearrangement of lanes.

Each dialect's meaning finds its groups and its way of combining, and leaves the rest to `communicate`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from congrue.engine.communication.groups import Topology
from congrue.engine.communication.meshes import Table
from congrue.engine.ir.nodes import Region
from congrue.engine.ir.types import I1, I64, Type, integer
from congrue.engine.memory import cached_for_run
from congrue.engine.ops.signatures import agree
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array, where
from congrue.engine.semantics.derived import any_of
from congrue.engine.semantics.interpreter import Machine


class Reduction(NamedTuple):
    combine: Callable[[Array, Array], Array]
    is_ordered: bool = False  # whether the combination might not commute


class Membership(NamedTuple):
    """Each device's group, padded with the device itself, its place in that, and the group's size or else 0."""

    peers: np.ndarray
    places: np.ndarray
    sizes: np.ndarray


@cached_for_run(256)
def membership(table: Table, devices: int) -> Membership:
    peers = np.repeat(np.arange(devices)[:, None], max(map(len, table), default=1), 1)
    places, sizes = np.zeros(devices, int), np.zeros(devices, int)
    for row in map(list, table):
        if max(row) >= devices:
            raise CannotRun(f"a group names device {max(row)}, and there are {devices}")
        peers[row, : len(row)], places[row], sizes[row] = row, range(len(row)), len(row)
    return Membership(peers, places, sizes)


def topology_of(machine: Machine) -> Topology:
    partitions = machine.state.get("partitions") or machine.settings.partitions
    return Topology(machine.devices // partitions, partitions)


def by_device(machine: Machine, values: Sequence[int] | np.ndarray, element: Type = I64) -> Array:
    """A scalar that has the given value on each device."""
    return Array.per_lane(element, np.tile(values, machine.lanes // machine.devices))


def exchange(machine: Machine, x: Array, sources: np.ndarray) -> Array:
    """Device d gets the value of device `sources[d]`, or a stack of several."""
    return machine.per_device(machine.across_devices(x)[sources])


def on_all_devices(machine: Machine, x: Array, role: str) -> list[int]:
    """Each device's value of a scalar that decides who talks to whom."""
    everyone = np.broadcast_to(np.arange(machine.devices), (machine.devices, machine.devices))
    return machine.concrete(exchange(machine, x, everyone), role)


def rendezvous(machine: Machine, peers: np.ndarray) -> None:
    """It is undefined behaviour to wait for a peer that is in another branch."""
    if machine.active.lanes > 1:
        machine.undefined(any_of(~exchange(machine, machine.active, peers)), "only part of a group reaches this op")


def by_op(machine: Machine, name: str) -> Reduction:
    """Combining by an `arith` op, which reads any integer as signless."""

    def combine(a: Array, b: Array) -> Array:
        element = integer(a.element.width) if a.element.kind == "int" else a.element
        return machine.compute(name, a.bitcast(element), b.bitcast(element)).bitcast(a.element)

    return Reduction(combine)


def by_region(machine: Machine, region: Region, is_ordered: bool) -> Reduction:
    return Reduction(lambda a, b: machine.map(region, [a, b])[0], is_ordered)


def _all_reduce(machine: Machine, x: Array, table: Table, reduction: Reduction) -> Array:
    """Combine as a tree, neighbours first. A free order follows the device numbers, however the group lists them."""
    table = table if reduction.is_ordered else tuple(tuple(sorted(row)) for row in table)
    peers, places, sizes = membership(table, machine.devices)
    width = peers.shape[1]
    if width > 2 and not x.element.is_integer:
        machine.note_freedom("reduction order")
    for step in (1 << power for power in range((width - 1).bit_length())):
        combines = by_device(machine, (places % (2 * step) == 0) & (places + step < sizes), I1)
        other = exchange(machine, x, peers[np.arange(len(peers)), np.minimum(places + step, width - 1)])
        with machine.only(combines):
            x = where(combines, reduction.combine(x, other), x)
    return exchange(machine, x, peers[:, 0])


def communicate(
    machine: Machine,
    x: Array,
    table: Table,
    reduction: Reduction | None = None,
    split: int | None = None,
    concat: int | None = None,
) -> Array:
    """Within each group: reduce; cut dimension `split` and keep the device's own piece; join all along `concat`."""
    peers, places, sizes = membership(table, machine.devices)
    count = peers.shape[1]
    if not sizes.all():
        raise CannotRun(f"the groups do not cover the {machine.devices} devices")
    if reduction or concat is not None:
        rendezvous(machine, peers)
    if reduction:
        x = _all_reduce(machine, x, table, reduction)
    if split is None and concat is None:
        return x
    sources = np.arange(machine.devices) if concat is None else peers
    if split is None:
        x = exchange(machine, x, sources)
    else:
        machine.undefined(x.shape[split] % count != 0, "the group's size does not divide the dimension")
        cut = x.reshape((*x.shape[:split], count, x.shape[split] // count, *x.shape[split + 1 :]))
        pieces = machine.across_devices(cut.move(lambda data: np.moveaxis(data, split + 1, 1)))
        x = machine.per_device(pieces[sources, places if concat is None else places[:, None]])
    if concat is None:
        return x
    shape = [size * count if axis == concat else size for axis, size in enumerate(x.shape[1:])]
    return x.move(lambda data: np.moveaxis(data, 1, concat + 1)).reshape(shape)


def send(machine: Machine, x: Array, sources: Sequence[int] | np.ndarray, otherwise: Array) -> Array:
    """Each device gets its source's value, and `otherwise` where that is -1."""
    sources = np.asarray(sources)
    chosen = np.where(sources < 0, np.arange(machine.devices), sources)
    rendezvous(machine, chosen)
    return where(by_device(machine, sources >= 0, I1), exchange(machine, x, chosen), otherwise)


def rooted(
    machine: Machine,
    x: Array,
    table: Table,
    root: int,
    otherwise: Array,
    reduction: Reduction | None = None,
    split: int | None = None,
    concat: int | None = None,
) -> Array:
    """As `communicate`, but what is reduced or joined reaches only the root, and anything else comes from it."""
    peers, places, sizes = membership(table, machine.devices)
    machine.undefined(not 0 <= root < min(map(len, table)), "the root is not in the group")
    if reduction or concat is not None:
        is_root = by_device(machine, places == root, I1)
        return where(is_root, communicate(machine, x, table, reduction, concat=concat), otherwise)
    x = send(machine, x, np.where(sizes > 0, peers[:, root], -1), otherwise)
    return x if split is None else communicate(machine, x, table, split=split)


def as_result(machine: Machine, x: Array, type: Type) -> Array:
    machine.undefined(not agree(x.shape, type.shape), f"the result does not have the type {type}")
    return x
