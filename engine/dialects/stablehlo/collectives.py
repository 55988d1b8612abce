"""StableHLO's collectives. The channel handle and `use_global_device_ids` say what the numbers in a group mean."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine.communication import collectives
from congrue.engine.communication.channels import CHANNEL
from congrue.engine.communication.collectives import SCHEMES, Scheme, habitual, simulated
from congrue.engine.communication.groups import (
    DEVICES,
    PARTITIONS,
    ReplicaGroups,
    TableGroups,
    mode,
)
from congrue.engine.communication.meshes import Axis, Layout, Mesh, Table, find_layout, find_mesh, read_axes
from congrue.engine.heads import Body
from congrue.engine.ir import attributes, types
from congrue.engine.ir.attributes import UNIT, Attribute, Struct
from congrue.engine.ir.nodes import Op
from congrue.engine.ir.text import inside, split
from congrue.engine.ir.types import Type
from congrue.engine.memory import cached_for_run
from congrue.engine.ops import Attrs, Effect, Payload, Sample, Work, define, require
from congrue.engine.ops.axes import aligned
from congrue.engine.ops.signatures import agree

if TYPE_CHECKING:
    from random import Random

DEVICE_ID = types.parse_type("tensor<ui32>")


@cached_for_run(256)
def _read_groups(text: str) -> ReplicaGroups:
    if text.startswith("#"):
        fields = dict(part.split("=", 1) for part in split(re.sub(r"\b(mesh|axes)\s*=\s*", r"\1=", inside(text))))
        return ReplicaGroups((), Mesh(fields["mesh"]), read_axes(fields["axes"]))
    rows = attributes.read_integers(text)
    if not all(isinstance(row, tuple) for row in rows):
        raise ValueError(f"expected a table, found {text}")
    return ReplicaGroups(tuple(filter(None, (tuple(each for each in row if each != -1) for row in rows))))


def _write_table(table: Table, least_width: int = 0) -> str:
    width = max(map(len, table), default=least_width)
    rows = [[*row, *[-1] * (width - len(row))] for row in table]
    return f"dense<{rows or ''}> : tensor<{len(rows)}x{width}xi64>"


def _write_groups(groups: ReplicaGroups) -> str:
    if groups.mesh is None:
        return _write_table(groups.table)
    factors = [f", sub_axis_info = ({axis.before}){axis.size}" if axis.size else "" for axis in groups.axes]
    axes = ", ".join(f"#stablehlo.axis_ref<name = {axis.name}{factor}>" for axis, factor in zip(groups.axes, factors))
    return f"#stablehlo.replica_group_mesh_axes<mesh = {groups.mesh.reference}, axes = [{axes}]>"


def _resolve_groups(groups: ReplicaGroups, module: Op) -> ReplicaGroups:
    groups = groups._replace(layout=find_layout(module))
    if groups.mesh is None:
        return groups
    return groups._replace(mesh=find_mesh(groups.mesh.reference, module)).over(groups.axes)


GROUPS = Attribute(_read_groups, _write_groups, resolve=_resolve_groups)
PAIRS = replace(GROUPS, write=lambda pairs: _write_table(pairs.table, 2))
REDUCER = Payload("body", "stablehlo.return", on_tensors=True)


def groups(attrs: Attrs) -> TableGroups:
    return TableGroups(attrs["replica_groups"], mode(attrs))


def pairs(attrs: Attrs) -> TableGroups:
    """The senders and receivers of a permutation, as groups of two that may overlap."""
    return TableGroups(attrs["source_target_pairs"], mode(attrs))


def _check_groups(scheme: Scheme, attrs: Attrs) -> None:
    table = attrs["replica_groups"].table
    members = sorted(chain(*table))
    require(len(set(members)) == len(members) and min(members, default=0) >= 0, "a device is in two groups")
    require((scheme.rooted and not scheme.reducer) or members == list(range(len(members))), "a device is in no group")
    require(not scheme.dimensions or len(set(map(len, table))) <= 1, "the groups differ in size")
    if attrs.get("use_global_device_ids"):
        require(table and attrs["channel_handle"], "global device ids need a channel and groups")
    if "split_count" in attrs:
        require(attrs["split_count"] == (len(table[0]) if table else max(1, attrs["split_count"])), "wrong count")


def _is_sent(type: Type) -> bool:
    return type.kind == "tensor" and type.is_ranked and type.element.kind in ("int", "float", "complex")


def _infer(scheme: Scheme, attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    _check_groups(scheme, attrs)
    tensors = operands[:-1] if attrs.get("has_dynamic_root") else operands
    asked = [None] * len(tensors) if wanted is None else wanted.members if wanted.kind == "results" else [wanted]
    require(tensors and len(asked) == len(tensors), "one result for each operand")
    return types.results(_infer_one(scheme, attrs, *each) for each in zip(tensors, asked))


def _infer_one(scheme: Scheme, attrs: Attrs, operand: Type, wanted: Type | None) -> Type:
    require(_is_sent(operand), "expected a ranked tensor of numbers")
    shape, element = scheme.shape(attrs, operand.shape), operand.element
    require(len(scheme.dimensions) != 1 or shape[attrs[scheme.dimensions[0]]] != 0, "the dimension is empty")
    body = attrs.get("body")
    if body:
        element = body.block.arguments[0].type.element if isinstance(body, Body) else (wanted or operand).element
        require(element.kind == operand.element.kind and element.width >= operand.width, "only promotion converts")
        require(element.is_integer or body not in ("stablehlo.and", "stablehlo.or", "stablehlo.xor"), "not on floats")
    if wanted is None:
        require(groups(attrs).size or not scheme.dimensions, "the size of a group is not known")
        return operand.with_shape(shape).with_element(element)
    require(wanted.kind == "tensor" and wanted.is_ranked and wanted.element is element, "wrong element type")
    require(agree(wanted.shape, shape), f"expected the shape {shape}")
    return wanted


def _infer_permute(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    table = attrs["source_target_pairs"].table
    require(all(len(row) == 2 and min(row) >= 0 for row in table), "expected pairs")
    require(all(len(set(side)) == len(table) for side in zip(*table)), "a device sends or receives twice")
    require(_is_sent(operands[0]), "expected a ranked tensor of numbers")
    return operands[0]


# Replicas, partitions, and whether the module declares them.
_SAMPLED_LAYOUTS = ((4, 1, False), (6, 1, False), (4, 1, True), (1, 4, True), (1, 4, True), (2, 2, True), (4, 2, True))
_SAMPLED_MESHES = {1: (1,), 2: (2, 1), 4: (2, 2), 6: (2, 3), 8: (2, 2, 2)}
_SAMPLED_REDUCERS = ("add", "add", "multiply", "maximum", "minimum", "and", "or", "xor")


def _sample_channel(random: Random, has_global_ids: bool) -> tuple[dict[str, Any], Layout, int, float]:
    """The attributes that choose a mode; the layout; how many numbers the groups share; a taste in spelling."""
    replicas, partitions, declared = habitual(random, "layout", lambda: random.choice(_SAMPLED_LAYOUTS), 1)
    choice, taste = habitual(random, "mode", lambda: (random.choice((0, 0, 1, 2, 2)), random.random()), 0.85)
    layout = Layout(replicas, partitions) if declared else Layout()
    has_channel = choice > 0 and (declared or has_global_ids)
    attrs: dict[str, Any] = {"channel_handle": Struct(handle=random.randint(1, 2), type=1) if has_channel else None}
    if has_global_ids:
        attrs["use_global_device_ids"] = choice == 2
    count = {DEVICES: replicas * partitions, PARTITIONS: partitions}.get(mode(attrs), replicas)
    return attrs, layout, count, taste


def _sample_groups(random: Random, layout: Layout, count: int, taste: float, ragged: bool) -> ReplicaGroups:
    sizes = tuple((f'"{name}"', size) for name, size in zip("xyz", _SAMPLED_MESHES[count]))
    spelled = ", ".join(f"#stablehlo.mesh_axis<name = {name}, size = {size}>" for name, size in sizes)
    mesh = Mesh(f"#stablehlo.mesh<axes=[{spelled}]>", sizes)
    axes = [Axis(sizes[axis][0]) for axis in collectives.sample_axes(random, len(sizes))]
    listed = ReplicaGroups((), mesh, (), layout).over(axes)
    if taste < 0.3 and axes:
        return listed
    table = random.sample(listed.table, len(listed.table))
    if random.random() < 0.15:
        names = random.sample(range(count), count)
        table = [tuple(names[each] for each in row) for row in table]
    if ragged and len(table) > 2 and random.random() < 0.2:
        table[:2] = [table[0] + table[1]]
    return ReplicaGroups(tuple(table), layout=layout)


def _sample_tensor(random: Random, wanted: Type | None, least_rank: int = 0) -> Type | None:
    return sampling.tensor(random, wanted, ("int", "float"), unsigned=True, least_rank=least_rank)


def _sample(name: str, scheme: Scheme, random: Random, wanted: Type | None) -> Sample | None:
    result = _sample_tensor(random, wanted, bool(scheme.dimensions))
    if result is None:
        return None
    attrs, layout, count, taste = _sample_channel(random, name not in ("all_to_all", "collective_broadcast"))
    listed = _sample_groups(random, layout, count, taste, name == "all_reduce")
    if name == "collective_broadcast" and len(listed.table) > 1 and random.random() < 0.3:
        listed = ReplicaGroups(listed.table[1:], layout=layout)
    attrs["replica_groups"] = listed
    if name == "all_to_all":
        attrs["split_count"] = len(listed.table[0])
    if scheme.reducer:
        kinds = _SAMPLED_REDUCERS[: 5 if result.is_float else 8]
        attrs["body"] = "stablehlo." + habitual(random, kinds, lambda: random.choice(kinds), 0.8)
    # Where the module does not say, the simulator has one partition.
    declared = {**attrs, "replica_groups": listed._replace(layout=Layout(layout.replicas, layout.partitions or 1))}
    operand, result = collectives.sample_types(random, scheme, declared, result, wanted is None)
    if scheme.reducer and result.element in (types.F32, types.I32) and random.random() < 0.15:
        operand = operand.with_element(types.F16 if result.is_float else types.I8)
    return Sample({**declared, "replica_groups": listed}, [operand], result)


def _sample_permute(random: Random, wanted: Type | None) -> Sample | None:
    result = _sample_tensor(random, wanted)
    attrs, layout, count, _ = _sample_channel(random, False)
    table = random.sample(
        list(enumerate(sampling.permutation(random, count))), random.choice((count, count, count // 2))
    )
    attrs["source_target_pairs"] = ReplicaGroups(tuple(table), layout=layout)
    return Sample(attrs, [result], result) if result and math.prod(result.shape) else None


def _collective(name: str, scheme: Scheme, **own: Attribute) -> None:
    SCHEMES[f"stablehlo.{name}"] = scheme
    own |= dict.fromkeys(scheme.dimensions, attributes.integer())
    define(
        f"stablehlo.{name}",
        1,
        variadic=name != "reduce_scatter",
        attributes={"replica_groups": GROUPS, "channel_handle": CHANNEL, **own},
        payloads=[REDUCER] if scheme.reducer else [],
        effect=Effect.PINNED,
        classes=("collective",),
        infer=partial(_infer, scheme),
        axes=scheme.axes,
        checks_sizes=True,
        work=scheme.work,
        sample=partial(_sample, name, scheme),
        meaning=simulated("stablehlo_collective"),
        constant_op="stablehlo.constant",
    )


_GLOBAL_IDS = replace(UNIT, choices=())  # sampled together with the groups
_DYNAMIC_ROOT = replace(UNIT, choices=())

_collective("all_reduce", Scheme(groups, reducer="body"), use_global_device_ids=_GLOBAL_IDS)
_collective("all_gather", Scheme(groups, concat="all_gather_dim"), use_global_device_ids=_GLOBAL_IDS)
_collective(
    "reduce_scatter", Scheme(groups, reducer="body", split="scatter_dimension"), use_global_device_ids=_GLOBAL_IDS
)
_collective(
    "all_to_all", Scheme(groups, split="split_dimension", concat="concat_dimension"), split_count=attributes.integer()
)
_collective("collective_broadcast", Scheme(groups, rooted=True), has_dynamic_root=_DYNAMIC_ROOT)
_collective(
    "collective_reduce",
    Scheme(groups, reducer="body", rooted=True),
    use_global_device_ids=_GLOBAL_IDS,
    has_dynamic_root=_DYNAMIC_ROOT,
)
define(
    "stablehlo.collective_permute",
    1,
    attributes={"source_target_pairs": PAIRS, "channel_handle": CHANNEL},
    effect=Effect.PINNED,
    classes=("collective",),
    infer=_infer_permute,
    axes=aligned,
    work=collectives.sends_everything,
    sample=_sample_permute,
    meaning=simulated("stablehlo_permute"),
    constant_op="stablehlo.constant",
)
for _name in ("replica_id", "partition_id"):
    define(
        f"stablehlo.{_name}",
        effect=Effect.PINNED,
        infer=lambda *_: DEVICE_ID,
        work=lambda _: Work(1),
        sample=lambda *_: Sample({}, [], DEVICE_ID),
        meaning=simulated("stablehlo_id"),
        constant_op="stablehlo.constant",
    )
