"""Closing the pure regions of an op, such as a reducer or a `linalg` body, into attributes of its head."""

from collections.abc import Callable

from congrue.engine.heads import Body, Decoder, Head, build_op, intern_head
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.nodes import Block, Op, Region, Value, clone_region
from congrue.engine.ops import Payload


def floats(head: Head | None) -> bool:
    """Whether the op, regions apart, may become a term. One that touches a buffer never does.

    Nor does one with elided data: two of those look alike, and need not be equal.
    """
    return (
        head is not None
        and head.op.effect.floats
        and bool(head.types)
        and all(each.kind != "memref" for each in (*head.operand_types, *head.types))
        and not any(type(each) is Constant and each.is_elided for each in head.attrs.values())
    )


def float_op(
    op: Op, decoder: Decoder, constant_of: Callable[[Value], Head | None] = lambda _: None
) -> tuple[Head, list[Value]] | None:
    """The op as a term's head and operands, captured values last; None if it must stay where it is.

    A captured value for which `constant_of` gives a head is copied into the body instead.
    """
    head = decoder.head(op)
    if head is None or not floats(head) or len(op.regions) != len(head.op.payloads) or op.successors:
        return None
    attrs = {name: value for name, value in head.attrs.items() if name != "flags"}
    operands = list(op.operands)
    for payload, region in zip(head.op.payloads, op.regions):
        if not region and payload.optional:
            attrs[payload.name] = None
        elif _is_pure(region, payload, decoder):
            short = payload.combines and _combiner(region[0], payload, head, decoder)
            attrs[payload.name] = short or _close(region[0], operands, constant_of)
        else:
            return None
    if head.op.flags:
        attrs["flags"] = head.flags
    operand_types = tuple(value.type for value in operands)
    return intern_head(head.op, attrs, operand_types, head.type, head.annotations), operands


def priced_op(op: Op, decoder: Decoder) -> tuple[Head, list[Value]] | None:
    """As `float_op`. A `linalg` op on tensors does the same work if its body also has effects, such as assertions."""
    if (found := float_op(op, decoder)) or len(op.regions) != 1 or len(op.regions[0]) != 1:
        return found
    head, (block,), operands = decoder.head(op), op.regions[0], list(op.operands)
    if head is None or not floats(head) or "structured" not in head.op.classes or any(s.regions for s in block.ops):
        return None
    attrs = {**head.attrs, "body": _close(block, operands, lambda _: None)}
    closed = intern_head(head.op, attrs, tuple(value.type for value in operands), head.type, head.annotations)
    return (closed, operands) if closed.key else None


def _is_pure(region: Region, payload: Payload, decoder: Decoder) -> bool:
    if len(region) != 1 or not region[0].ops or region[0].ops[-1].name != payload.terminator:
        return False
    return all(not op.regions and floats(decoder.head(op)) for op in region[0].ops[:-1])


def _combiner(block: Block, payload: Payload, owner: Head, decoder: Decoder) -> str | None:
    if len(block.ops) != 2 or len(block.arguments) != 2:
        return None
    op, terminator = block.ops
    head = decoder.head(op)
    if head is None or head.annotations or head.flags or op.name == owner.op.name or terminator.attributes:
        return None
    element = owner.types[0].element
    type = element.with_shape(()) if payload.on_tensors else element
    operands = list(op.operands)
    plain = (
        all(head.attrs[name] == kind.default for name, kind in head.op.attributes.items())
        and all(value.type is type for value in (*block.arguments, *op.results))
        and (operands == block.arguments or (head.op.commutative and operands[::-1] == block.arguments))
        and list(terminator.operands) == op.results
    )
    return op.name if plain else None


def _close(block: Block, operands: list[Value], constant_of: Callable[[Value], Head | None]) -> Body:
    defined = {*block.arguments, *(value for op in block.ops for value in op.results)}
    mapping: dict[Value, Value] = {}
    constants, parameters = [], []
    for value in dict.fromkeys(value for op in block.ops for value in op.operands if value not in defined):
        if constant := constant_of(value):
            constants.append(build_op(constant, ()))
            mapping[value] = constants[-1].results[0]
        else:
            mapping[value] = Value(value.type)
            parameters.append(mapping[value])
            operands.append(value)
    (closed,) = clone_region([block], mapping)
    closed.arguments += parameters
    closed.ops[:0] = constants
    return Body(closed, len(parameters))
