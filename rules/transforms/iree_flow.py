"""`--apply iree-flow`: StableHLO's collectives as IREE's `flow.collective.*`.

A channel stands for the groups: the default one where they are one group of all devices, else a split of it, whose
colour and key each device looks up by its rank. Flow's collectives work along dimension 0, so others are moved there,
with upstream ops: IREE reads those whether the input was StableHLO or MHLO.
"""

from collections.abc import Callable, Sequence
from itertools import chain

from congrue.engine.communication.collectives import SCHEMES, Scheme, combiner
from congrue.engine.communication.groups import Topology
from congrue.engine.communication.meshes import Layout, Table, find_layout
from congrue.engine.communication.topology import communicates, topology_of
from congrue.engine.dialects.flow import ELEMENT_TYPES
from congrue.engine.dialects.stablehlo.collectives import pairs
from congrue.engine.heads import Decoder, Head
from congrue.engine.ir import types
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.types import I32, INDEX, Type
from congrue.engine.options import Options
from congrue.engine.payloads import float_op
from congrue.engine.terms import Term, constant, leaf, term, to_ops
from congrue.rules.transforms._signless import make_signless, signless

_REDUCTIONS = {"add": "sum", "mul": "product", "min": "minimum", "max": "maximum"}
_IN_FLOW = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all", "collective_permute")


class Stays(Exception):
    """Why an op is not lowered."""


def apply(module: Op, options: Options, remark: Callable[[str], None]) -> None:
    decoder, layout = Decoder(module), find_layout(module)
    changed = []
    for function in [op for op in module.walk() if op.name in ("func.func", "util.func")]:
        found = [op for op in function.walk() if op.name.startswith("stablehlo.") and communicates(op)]
        lowering = Lowering(layout, topology_of(filter(None, map(decoder.head, found)), layout))
        lowered = 0
        for block in list(function.blocks()) if found else ():
            lowered += lowering.lower_block(block, decoder, remark)
        if lowered:
            changed.append(function)
            for op in function.walk():
                op.operands = [lowering.replaced.get(value, value) for value in op.operands]
    make_signless(module, changed)


class Lowering:
    """The collectives of one function. Those of a block share their channels."""

    def __init__(self, layout: Layout, topology: Topology) -> None:
        self.layout, self.topology = layout, topology
        self.replaced: dict[Value, Value] = {}
        self.channels: dict[Table | None, Term] = {}

    def lower_block(self, block: Block, decoder: Decoder, remark: Callable[[str], None]) -> int:
        self.channels = {}
        values: dict[Term, Value] = {}
        ops, count = [], 0
        for op in block.ops:
            if not (op.name.startswith("stablehlo.") and communicates(op)):
                ops.append(op)
                continue
            operands = [leaf(value.type) for value in op.operands]
            try:
                results = self.lower(_head(op, decoder), operands)
            except Stays as reason:
                remark(f"{op.name} on {', '.join(str(value.type) for value in op.results)} stays: {reason}")
                ops.append(op)
                continue
            values.update(zip(operands, op.operands))
            channels = list(self.channels.values())
            made, outputs = to_ops([*channels, *results], values)
            values.update(zip(channels, outputs))
            self.replaced.update(zip(op.results, outputs[len(channels) :]))
            for each in made:
                each.location = op.location
                if each.name.startswith("flow.collective."):
                    each.attributes = tuple(pair for pair in op.attributes if "." in pair[0])
            ops += made
            count += 1
        block.ops = ops
        return count

    def lower(self, head: Head, operands: Sequence[Term]) -> list[Term]:
        name = head.op.name.removeprefix("stablehlo.")
        if name in ("replica_id", "partition_id"):
            return [self.device_id(name, head.type)]
        if name not in _IN_FLOW:
            raise Stays("flow has no such collective")
        described = [_describe(head, type) for type in head.types]
        if name == "collective_permute":
            return [self.permute(head, operands[0], described[0])]
        scheme = SCHEMES[head.op.name]
        for type in (*head.operand_types, *head.types):
            sizes = (
                type.shape if len(scheme.dimensions) == 2 else [type.shape[head.attrs[d]] for d in scheme.dimensions]
            )
            if None in sizes:
                raise Stays("a size that it divides or multiplies is dynamic")
        members = scheme.groups(head.attrs).normalised(bool(scheme.dimensions)).members(self.topology)
        channel = self.channel(members if scheme.dimensions else tuple(tuple(sorted(row)) for row in members))
        return [
            _lower_one(name, scheme, head, operand, type, channel, attrs, len(members[0]))
            for operand, type, attrs in zip(operands, head.types, described)
        ]

    def channel(self, members: Table | None = None) -> Term:
        """The channel that joins each group, or all devices."""
        everyone = tuple(range(self.topology.devices))
        if members and tuple(sorted(chain(*members))) != everyone:
            raise Stays(f"its groups do not cover the {len(everyone)} devices")
        members = None if members == (everyone,) else members
        if members not in self.channels:
            if members is None:
                self.channels[None] = term("flow.channel.default")
            else:
                places = {device: (color, key) for color, row in enumerate(members) for key, device in enumerate(row)}
                colors, keys = zip(*map(places.__getitem__, everyone))
                self.channels[members] = term("flow.channel.split", self.channel(), *map(self.by_rank, (colors, keys)))
        return self.channels[members]

    def rank(self) -> Term:
        return term("flow.channel.rank", self.channel())

    def by_rank(self, entries: Sequence[int], rank: Term | None = None) -> Term:
        table = constant(types.tensor([len(entries)], INDEX), entries)
        return term("tensor.extract", table, rank or self.rank())

    def permute(self, head: Head, operand: Term, attrs: dict[str, str]) -> Term:
        moves = pairs(head.attrs).members(self.topology) if head.attrs["source_target_pairs"].table else ()
        # The pairs need not name every device: all beyond them read the last entry, which says "nobody".
        last = max(chain(*moves), default=-1) + 1
        rank = term("arith.minui", self.rank(), constant(INDEX, last))
        directions = ({move[0]: move[1] for move in moves}, {move[1]: move[0] for move in moves})
        peers = [self.by_rank([peer.get(device, -1) for device in range(last + 1)], rank) for peer in directions]
        source = _cast(operand, signless(operand.type))
        return _cast(_communicate("send_recv", source, source.type, attrs, self.channel(), *peers), head.type)

    def device_id(self, name: str, type: Type) -> Term:
        partitions = self.topology.partitions
        if self.layout.partitions is None and partitions > 1:
            raise Stays("the module does not declare mhlo.num_partitions")
        number = term(
            "arith.divui" if name == "replica_id" else "arith.remui", self.rank(), constant(INDEX, partitions)
        )
        return _cast(
            term("tensor.from_elements", term("arith.index_castui", number, type=I32), type=signless(type)), type
        )


def _head(op: Op, decoder: Decoder) -> Head:
    found = float_op(op, decoder)
    if found is None or (found[0].annotations and found[0].annotations[0]):
        raise Stays("its attributes or its reducer are not understood")
    return found[0]


def _describe(head: Head, type: Type) -> dict[str, str]:
    """The attributes that tell flow what the elements are, and how to combine them."""
    attrs = {"element_type": ("s" if type.is_signless else "") + type.element.text}
    if attrs["element_type"] not in ELEMENT_TYPES:
        raise Stays(f"flow has no collectives on {type.element}")
    if "body" in head.attrs:
        stem = (combiner(head.attrs["body"], type) or "").removeprefix("arith.")[:3]
        if stem not in _REDUCTIONS:
            raise Stays("flow reduces only by sum, product, minimum and maximum")
        attrs["reduction_op"] = _REDUCTIONS[stem]
    return attrs


def _lower_one(
    name: str, scheme: Scheme, head: Head, x: Term, type: Type, channel: Term, attrs: dict[str, str], count: int
) -> Term:
    if type.is_float and x.type.element is not type.element and x.type.width == type.width:
        raise Stays("it converts between floats of one width")
    widen = "arith.extf" if type.is_float else "arith.extui" if x.type.is_unsigned or x.type.is_bool else "arith.extsi"
    x, result = _cast(x, signless(x.type)), signless(type)
    if x.type.width < result.width:
        x = term(widen, x, type=x.type.with_element(result.element))
    if not scheme.dimensions:
        return _cast(_communicate(name, x, x.type, attrs, channel), type)
    first, last = head.attrs[scheme.dimensions[0]], head.attrs[scheme.dimensions[-1]]
    x = _move(x, first, 0)
    if first == last:
        x = _communicate(name, x, x.type.with_shape([result.shape[first], *x.type.shape[1:]]), attrs, channel)
        return _cast(_move(x, 0, first), type)
    # What came from each device lies along dimension 0, and belongs in front of the concatenated one.
    x = _communicate(name, x, x.type, attrs, channel)
    rank, shape = len(result.shape), [count, result.shape[first], *x.type.shape[1:]]
    x = term("tensor.expand_shape", x, reassociation=_pairing(0, rank), static_output_shape=shape)
    x = _move(_move(x, 1, first + 1), 0, last)
    return _cast(term("tensor.collapse_shape", x, reassociation=_pairing(last, rank), type=result), type)


def _pairing(dimension: int, rank: int) -> list[list[int]]:
    """The reassociation in which one dimension of `rank` stands for two."""
    return [[each, each + 1] if each == dimension else [each + (each > dimension)] for each in range(rank)]


def _empty(type: Type, source: Term, order: Sequence[int]) -> Term:
    """A tensor whose dynamic sizes are those of the source's dimensions, in this order."""
    dynamic = [dimension for dimension, size in zip(order, type.shape) if size is None]
    return term("tensor.empty", *(term("tensor.dim", source, constant(INDEX, each)) for each in dynamic), type=type)


def _communicate(name: str, source: Term, type: Type, attrs: dict[str, str], *rest: Term) -> Term:
    target = _empty(type, source, range(len(type.shape)))
    return term(f"flow.collective.{name}", target, *target.args, source, *rest, type=type, tied_operands=[0], **attrs)


def _move(x: Term, dimension: int, to: int) -> Term:
    if dimension == to:
        return x
    order = [each for each in range(len(x.type.shape)) if each != dimension]
    order.insert(to, dimension)
    moved = x.type.with_shape(x.type.shape[each] for each in order)
    return term("linalg.transpose", x, _empty(moved, x, order), permutation=order)


def _cast(x: Term, type: Type) -> Term:
    return x if x.type is type else term("tensor.bitcast", x, type=type)
