"""How many devices a program runs on, read from what it declares and from the groups that it names."""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from congrue.engine.communication.collectives import SCHEMES
from congrue.engine.communication.groups import (
    DEVICES,
    PARTITIONS,
    REPLICAS,
    WHOLE_REPLICAS,
    ReplicaGroups,
    Topology,
    mode,
    simulated_shape,
)
from congrue.engine.communication.meshes import Grid, Layout, find_layout
from congrue.engine.heads import Decoder, Head
from congrue.engine.ir.attributes import DYNAMIC, array
from congrue.engine.ir.nodes import Op

# Each makes devices, or threads, of its own.
_FORKS = ("sdy.manual_computation", "gpu.launch", "interpreter.run_parallel")
_PREFIXES = ("shard.", "gpu.", "flow.c", "stablehlo.all_", "stablehlo.collective_")
_OTHERS = ("stablehlo.reduce_scatter", "stablehlo.replica_id", "stablehlo.partition_id")
_SYMBOL = re.compile(r'@(?:"([^"]*)"|([\w.$-]+))')
# Where a program talks to others and does not say how many there are.
ASSUMED_DEVICES = 4


def topology(*modules: Op, function: str | None = None) -> Topology:
    """The devices that run `function` in all of these modules; without it, those that run any of their functions."""
    heads: list[Head] = []
    for module in modules:
        decoder = Decoder(module)
        ops = (op for op in _reachable(module, function) if communicates(op))
        heads += filter(None, map(decoder.head, ops))
    layouts = (layout for layout in map(find_layout, modules) if any(layout))
    return topology_of(heads, next(layouts, Layout())) if heads else Topology()


def communicates(op: Op) -> bool:
    """Whether the op may talk to other devices, or ask which one it runs on."""
    return op.name.startswith(_PREFIXES) or op.name in _OTHERS


def topology_of(heads: Iterable[Head], layout: Layout) -> Topology:
    """The fewest devices on which all of these ops make sense."""
    heads = list(dict.fromkeys(heads))
    counts = dict.fromkeys((REPLICAS, WHOLE_REPLICAS, PARTITIONS, DEVICES), 0)
    for head in heads:
        for listed in _values(head, ReplicaGroups):
            counts[mode(head.attrs)] = max(counts[mode(head.attrs)], max(chain(*listed.table), default=-1) + 1)
    grids = {math.prod(simulated_shape(grid)) for head in heads for grid in _values(head, Grid)}
    total = math.lcm(*grids, counts[DEVICES] or 1) if grids or counts[DEVICES] else 0
    replicas = layout.replicas or max(counts[REPLICAS], counts[WHOLE_REPLICAS])
    partitions = layout.partitions or counts[PARTITIONS] or max(map(_partitions_implied, heads), default=0)
    names = {head.op.name for head in heads}
    if not (total or replicas or partitions):
        total = max(map(_devices_implied, heads), default=0) or (ASSUMED_DEVICES if any(map(_is_local, heads)) else 0)
    if "stablehlo.partition_id" in names and not partitions:
        asks_both = "stablehlo.replica_id" in names and not replicas and total % 2 == 0
        partitions = 2 if asks_both or not total else total // (replicas or 1)
    replicas = replicas or total // (partitions or 1) or (2 if "stablehlo.replica_id" in names else 1)
    partitions = partitions or total // replicas or 1
    return Topology(math.lcm(replicas * partitions, *grids) // partitions, partitions)


def _values(head: Head, kind: type) -> list:
    return [value for value in head.attrs.values() if isinstance(value, kind)]


def _is_local(head: Head) -> bool:
    """Whether the op's result depends on the device."""
    return head.op.effect.floats


def _ratio(head: Head, source: int) -> int:
    sizes = sorted((head.type.size or 0, head.operand_types[source].size or 0))
    return sizes[1] // sizes[0] if sizes[0] else 0


def _partitions_implied(head: Head) -> int:
    """A gather or scatter over whole replicas shows the number of partitions in its types."""
    scheme = SCHEMES.get(head.op.name)
    listed = head.attrs.get("replica_groups")
    if not scheme or not listed or not listed.table or len(scheme.dimensions) != 1 or len(head.types) != 1:
        return 0
    ratio = _ratio(head, 0) // len(listed.table[0])
    return ratio if ratio > 1 else 0


def _devices_implied(head: Head) -> int:
    return _ratio(head, -2) if head.op.name in ("flow.collective.all_gather", "flow.collective.reduce_scatter") else 0


def _reachable(module: Op, function: str | None) -> Iterator[Op]:
    """The ops that run on the outermost devices."""
    named = [op for op in module.walk() if op.regions and op.name != "builtin.module" and op.get("sym_name")]
    functions = {(op.get("sym_name") or "")[1:-1]: op for op in named}
    if function is None:
        forks = [op for op in module.walk() if op.name in _FORKS]
        inner = {op for op in _follow(forks, functions, into_forks=True) if op.regions}
        return _follow([op for op in named if op not in inner], functions)
    return _follow([functions[function]] if function in functions else [], functions)


def _follow(pending: list[Op], functions: dict[str, Op], into_forks: bool = False) -> Iterator[Op]:
    seen = set(pending)
    while pending:
        op = pending.pop()
        if op.name in _FORKS and not into_forks:
            continue
        yield op
        pending += [inner for region in op.regions for block in region for inner in block.ops]
        for quoted, bare in _SYMBOL.findall(op.get("callee") or op.get("decomposition") or op.get("programs") or ""):
            callee = functions.get(quoted or bare)
            if callee is not None and callee not in seen:
                seen.add(callee)
                pending.append(callee)


def declare(module: Op, heads: Iterable[Head]) -> None:
    """Add to a generated module the grids and the layout that these ops refer to."""
    heads, body = list(heads), module.regions[0][0]
    for grid in {grid for head in heads for grid in _values(head, Grid)}:
        if grid.name not in module.symbols():
            shape = array().write(tuple(size or DYNAMIC for size in grid.shape))
            body.ops.insert(0, Op("shard.grid", properties=(("shape", shape), ("sym_name", f'"{grid.name}"'))))
    for listed in (listed for head in heads for listed in _values(head, ReplicaGroups)):
        counts = zip(("mhlo.num_replicas", "mhlo.num_partitions"), listed.layout)
        module.attributes += tuple((name, f"{count} : i32") for name, count in counts if count and not module.get(name))
