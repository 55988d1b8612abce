"""IREE's channels and collectives. Each collective overwrites a target tensor, and works along dimension 0."""

from collections.abc import Sequence
from typing import Any

from congrue.engine.communication.collectives import ASSUMED_GROUP, simulated
from congrue.engine.heads import Head
from congrue.engine.ir import attributes, types
from congrue.engine.ir.attributes import STRING, Attribute
from congrue.engine.ir.types import INDEX, Type
from congrue.engine.ops import Attrs, Effect, Work, define, require, size_in_bytes, traffic

CHANNEL = types.parse_type("!flow.channel")
ELEMENT_TYPES = ("si8", "ui8", "si16", "ui16", "si32", "ui32", "si64", "ui64", "f16", "f32", "f64", "bf16")
REDUCTIONS = ("none", "sum", "product", "minimum", "maximum", "average")


def _enumeration(names: Sequence[str]) -> Attribute:
    return Attribute(attributes.numbered(*names).read, lambda name: f"{names.index(name)} : i32", choices=tuple(names))


def _channel_op(name: str, operands: Sequence[Type], result: Type, **own: Attribute) -> None:
    def infer(attrs: Attrs, given: Sequence[Type], wanted: Type | None) -> Type:
        require(list(given) == list(operands), f"expected {operands}")
        return result

    define(
        f"flow.channel.{name}",
        len(operands),
        attributes=own,
        effect=Effect.PINNED,
        infer=infer,
        work=lambda _: Work(1),
        meaning=simulated("flow_channel"),
    )


def _collective(name: str, peers: int = 0, trips: int = 1, **own: Any) -> None:
    def infer(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
        target, *rest = operands
        sizes = [INDEX] * target.shape.count(None)
        require(len(rest) == len(sizes) + 2 + peers, "wrong number of operands")
        source = rest[len(sizes)]
        require(rest == [*sizes, source, CHANNEL, *[INDEX] * peers], "wrong operands")
        require(all(each.kind == "tensor" and each.is_ranked for each in (target, source)), "expected ranked tensors")
        require(source.element is target.element, "the element types differ")
        return target

    def work(head: Head) -> Work:
        whole = max(size_in_bytes(head.type), size_in_bytes(head.operand_types[-2 - peers]))
        return Work(0, traffic(head), trips * whole * (1 if peers else 1 - 1 / ASSUMED_GROUP))

    tied = attributes.list_of(attributes.integer("index")).optional()
    define(
        f"flow.collective.{name}",
        3 + peers,
        variadic=True,
        attributes={"element_type": _enumeration(ELEMENT_TYPES), "tied_operands": tied, **own},
        effect=Effect.PINNED,
        infer=infer,
        work=work,
        meaning=simulated("flow_collective"),
    )


_channel_op("default", [], CHANNEL, group=STRING.optional())
_channel_op("split", [CHANNEL, INDEX, INDEX], CHANNEL)
_channel_op("rank", [CHANNEL], INDEX)
_channel_op("count", [CHANNEL], INDEX)
_collective("all_reduce", trips=2, reduction_op=_enumeration(REDUCTIONS))
_collective("reduce_scatter", reduction_op=_enumeration(REDUCTIONS))
_collective("all_gather")
_collective("all_to_all")
_collective("send_recv", peers=2)
