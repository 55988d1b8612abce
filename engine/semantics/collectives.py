"""The meanings of the collectives of `shard`, StableHLO and `flow`, and of the ops that start a mesh of devices."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from congrue.engine.communication.collectives import SCHEMES, Scheme, combiner
from congrue.engine.communication.groups import GridGroups, simulated_shape
from congrue.engine.communication.meshes import Axis, Grid, Table, find_mesh, read_axes
from congrue.engine.dialects.stablehlo.collectives import pairs
from congrue.engine.heads import Head
from congrue.engine.ir.attributes import DYNAMIC
from congrue.engine.ir.text import inside, split
from congrue.engine.ir.types import INDEX, Type, parse_type
from congrue.engine.payloads import float_op
from congrue.engine.semantics import CannotRun, devices
from congrue.engine.semantics.arrays import Array, stack
from congrue.engine.semantics.devices import as_result, by_device, communicate, topology_of
from congrue.engine.semantics.interpreter import Machine


def _dimensions(scheme: Scheme, head: Head) -> dict[str, Any]:
    return {"split": head.attrs.get(scheme.split), "concat": head.attrs.get(scheme.concat)}


def _named_reduction(machine: Machine, kind: str, type: Type) -> devices.Reduction:
    name = combiner("sum" if kind == "average" else kind, type)
    if name is None:
        raise CannotRun(f"the reduction '{kind}' of {type.element} has no meaning")
    return devices.by_op(machine, name)


# shard


def _grid_shape(machine: Machine, grid: Grid) -> tuple[int, ...]:
    shape = simulated_shape(grid)
    if machine.devices % math.prod(shape):
        raise CannotRun(f"the grid {grid} does not fit {machine.devices} devices")
    return shape


def _coordinates(machine: Machine, grid: Grid) -> tuple[np.ndarray, ...]:
    shape = _grid_shape(machine, grid)
    return np.unravel_index(np.arange(machine.devices) % math.prod(shape), shape)


def _grid_table(machine: Machine, head: Head) -> Table:
    groups = GridGroups(head.attrs["grid"], head.attrs["grid_axes"])
    _grid_shape(machine, groups.grid)
    if not groups.is_valid:
        raise CannotRun(f"the axes of {head.op.name} are not distinct axes of its grid")
    return groups.members(topology_of(machine))


def _root(machine: Machine, head: Head, dynamic: Sequence[Array]) -> int:
    shape, given, place = simulated_shape(head.attrs["grid"]), iter(dynamic), 0
    for axis, index in zip(head.attrs["grid_axes"], head.attrs["root"]):
        index = machine.concrete(next(given), "a root") if index == DYNAMIC else index
        machine.undefined(not 0 <= index < shape[axis], "the root is not in the group")
        place = place * shape[axis] + index
    return place


def shard_collective(machine: Machine, head: Head, x: Array, *root: Array) -> Array:
    if not isinstance(x, Array):
        raise CannotRun(f"{head.op.name} on a buffer has no meaning")
    scheme, table, kind = SCHEMES[head.op.name], _grid_table(machine, head), head.attrs.get("reduction")
    x = x.convert(head.type.element)
    parts = {"reduction": kind and _named_reduction(machine, kind, head.type), **_dimensions(scheme, head)}
    if scheme.rooted:
        x = devices.rooted(machine, x, table, _root(machine, head, root), Array.poisoned(x.element), **parts)
    else:
        x = communicate(machine, x, table, **parts)
    return as_result(machine, _average(x, len(table[0])) if kind == "average" else x, head.type)


def _average(total: Array, count: int) -> Array:
    if total.element.is_float:
        return total / count
    return (total.convert(parse_type(f"i{total.element.width + 32}")) / count).convert(total.element)


def shard_shift(machine: Machine, head: Head, x: Array) -> Array:
    grid, axis = head.attrs["grid"], head.attrs["shift_axis"]
    shape, own = _grid_shape(machine, grid), _coordinates(machine, grid)[axis]
    place = own - head.attrs["offset"]
    sources = np.arange(machine.devices) + (place % shape[axis] - own) * math.prod(shape[axis + 1 :])
    arrives = head.attrs["rotate"] | ((place >= 0) & (place < shape[axis]))
    return devices.send(machine, x, np.where(arrives, sources, -1), Array.poisoned(x.element))


def shard_query(machine: Machine, head: Head) -> list[Array]:
    grid = head.attrs["grid"]
    shape = _grid_shape(machine, grid)
    if "axes" not in head.attrs:
        return [by_device(machine, np.arange(machine.devices) % math.prod(shape), INDEX)]
    axes = head.attrs["axes"] or range(len(shape))
    if head.op.name == "shard.grid_shape":
        return [Array.of(INDEX, shape[axis]) for axis in axes]
    return [by_device(machine, _coordinates(machine, grid)[axis], INDEX) for axis in axes]


# StableHLO


def stablehlo_collective(machine: Machine, head: Head, *operands: Array) -> list[Array]:
    scheme, tensors = SCHEMES[head.op.name], [machine.defined(each) for each in operands]
    table = scheme.groups(head.attrs).members(topology_of(machine))
    roots = machine.concrete(tensors.pop(), "a root") if head.attrs.get("has_dynamic_root") else [0] * len(tensors)
    parts = _dimensions(scheme, head)
    if scheme.reducer:
        floated = float_op(machine.op, machine.decoder)
        commutes = floated and combiner(floated[0].attrs["body"], head.types[0])
        parts["reduction"] = devices.by_region(machine, machine.regions[0], not commutes)
    results = []
    for x, root, type in zip(tensors, roots, head.types):
        x = x.convert(type.element)
        if scheme.rooted:
            x = devices.rooted(machine, x, table, root, x.like(0), **parts)
        else:
            x = communicate(machine, x, table, **parts)
        results.append(as_result(machine, x, type))
    return results


def stablehlo_permute(machine: Machine, head: Head, x: Array) -> Array:
    sources, moves = [-1] * machine.devices, pairs(head.attrs)
    for source, target in moves.members(topology_of(machine)) if moves.listed.table else ():
        if max(source, target) >= machine.devices:
            raise CannotRun(f"a pair names device {max(source, target)}, and there are {machine.devices}")
        sources[target] = source
    return devices.send(machine, machine.defined(x), sources, x.like(0))


def stablehlo_id(machine: Machine, head: Head) -> Array:
    replica, partition = np.divmod(np.arange(machine.devices), topology_of(machine).partitions)
    return by_device(machine, replica if head.op.name == "stablehlo.replica_id" else partition, head.type.element)


def run_parallel(machine: Machine, head: Head, *operands: Array) -> list[Array]:
    """The reference interpreter's test op: one program per replica and partition, each with its own operands."""
    rows = [split(row[1:-1]) for row in split(head.attrs["programs"][1:-1])]
    names = {name[1:].strip('"') for row in rows for name in row}
    function = machine.symbol(min(names, default=""))
    if len(names) != 1 or function is None:
        raise CannotRun("the devices do not all run one function of this module")
    count = sum(map(len, rows))
    inner, each = _mesh_of(machine, count, len(rows[0])), len(operands) // count
    results = inner.call_function(function, [inner.per_device(stack(operands[at::each])) for at in range(each)])
    return [inner.across_devices(x)[device] for device in range(count) for x in results]


def _mesh_of(machine: Machine, count: int, partitions: int) -> Machine:
    inner = machine.spread(count, as_devices=True)
    inner.state = {**machine.state, "partitions": partitions}
    return inner


# sdy


def _shardings(machine: Machine, text: str, manual: set[str]) -> list[tuple[Any, list[tuple[Axis, ...]]]]:
    """For each value: its mesh, and the manual axes that cut each of its dimensions."""
    found = []
    for sharding in split(inside(text)[1:-1]):
        reference, dimensions, *rest = split(inside(sharding))
        if any(part.startswith("unreduced") for part in rest):
            raise CannotRun("a sharding with unreduced axes has no meaning")
        try:
            mesh = find_mesh(reference, machine.module or machine.op)
        except ValueError as error:
            raise CannotRun(str(error)) from None
        cuts = [tuple(axis for axis in read_axes(each) if axis.name in manual) for each in split(dimensions[1:-1])]
        found.append((mesh, cuts))
    return found


def manual_computation(machine: Machine, head: Head, *operands: Array) -> list[Array]:
    """Each device runs the body on its pieces. Along an axis that a result does not name, the first device's counts."""
    manual = {axis.name for axis in read_axes(head.attrs["manual_axes"])}
    inputs, outputs = (_shardings(machine, head.attrs[name], manual) for name in ("in_shardings", "out_shardings"))
    if not inputs + outputs:
        raise CannotRun("sdy.manual_computation names no mesh")
    mesh = max((mesh for mesh, _ in inputs + outputs), key=lambda mesh: mesh.devices)
    is_nested = "manual" in machine.state
    inner = machine if is_nested else _mesh_of(machine, mesh.devices, mesh.devices)
    inner.state["manual"] = True

    def rearranged(x: Array, cuts: list[tuple[Axis, ...]], how: str) -> Array:
        for dimension, axes in enumerate(cuts):
            x = communicate(inner, x, mesh.groups(axes), **{how: dimension}) if axes else x  # type: ignore[arg-type]
        return x

    pieces = [rearranged(inner.widen(x), cuts, "split") for x, (_, cuts) in zip(operands, inputs)]
    results = [rearranged(x, cuts, "concat") for x, (_, cuts) in zip(inner.call(machine.regions[0], pieces), outputs)]
    first = mesh.device_ids[0] if mesh.device_ids else 0
    return results if is_nested else [inner.across_devices(x)[first] for x in results]


# flow


@dataclass(frozen=True)
class Channel:
    table: Table


def flow_channel(machine: Machine, head: Head, *operands: Any) -> Channel | Array:
    name = head.op.name.removeprefix("flow.channel.")
    if name == "default":
        if head.attrs["group"] is not None:
            raise CannotRun("a named channel has no meaning")
        return Channel((tuple(range(machine.devices)),))
    table = _channel_table(operands[0])
    if name != "split":
        membership = devices.membership(table, machine.devices)
        return by_device(machine, membership.places if name == "rank" else membership.sizes, INDEX)
    colors, keys = (devices.on_all_devices(machine, each, "a colour or key") for each in operands[1:])
    by_color = (
        [each for each in row if colors[each] == color] for row in table for color in sorted(set(colors) - {-1})
    )
    return Channel(tuple(tuple(sorted(row, key=keys.__getitem__)) for row in by_color if row))


def _channel_table(channel: Any) -> Table:
    if not isinstance(channel, Channel):
        raise CannotRun("it is not known which devices a channel joins")
    return channel.table


def flow_collective(machine: Machine, head: Head, target: Array, *operands: Any) -> Array:
    name = head.op.name.removeprefix("flow.collective.")
    x, channel, *peers = operands[head.type.shape.count(None) :]
    table, element = _channel_table(channel), parse_type(head.attrs["element_type"])
    if element.width != x.element.width:
        raise CannotRun(f"{head.op.name} reads {x.element} as {element}")
    if peers:
        return devices.send(machine, x, _senders(machine, table, *peers), x.like(0))
    kind = re.sub("imum$", "", head.attrs.get("reduction_op", ""))
    reduction = _named_reduction(machine, kind, element) if kind else None
    # Flow sees flat buffers, so the types may be of any shape.
    cuts = {"split": name in ("reduce_scatter", "all_to_all"), "concat": name in ("all_gather", "all_to_all")}
    made = communicate(
        machine, x.flatten().bitcast(element), table, reduction, *(0 if cut else None for cut in cuts.values())
    )
    machine.undefined(made.size != target.size, "the result does not fill its target")
    made = _average(made, len(table[0])) if kind == "average" else made
    return made.bitcast(x.element).reshape(target.shape)


def _senders(machine: Machine, table: Table, send: Array, receive: Array) -> list[int]:
    peers, _, sizes = devices.membership(table, machine.devices)
    ranks = [devices.on_all_devices(machine, each, "a rank") for each in (send, receive)]
    machine.undefined(any(not -1 <= rank < size for side in ranks for rank, size in zip(side, sizes)), "no such rank")
    targets, sources = ([-1 if rank < 0 else int(row[rank]) for rank, row in zip(side, peers)] for side in ranks)
    sent = {(source, target) for source, target in enumerate(targets) if target >= 0}
    awaited = {(source, target) for target, source in enumerate(sources) if source >= 0}
    machine.undefined(sent != awaited, "the sends and the receives do not match")
    return sources
