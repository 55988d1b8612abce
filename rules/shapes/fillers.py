"""The regions of `tensor.generate` and `tensor.pad`, and what fills a tensor, as terms."""

from collections.abc import Sequence

from congrue.engine.heads import Decoder
from congrue.engine.ir.constants import parse_constant
from congrue.engine.ir.text import inside
from congrue.engine.ir.types import Type
from congrue.engine.language.helpers import helper
from congrue.engine.terms import Term, constant, leaf

_DECODER = Decoder()


@helper
def yielded(op: Term, indices: Sequence[Term]) -> Term | None:
    """What the op's region yields at these indices."""
    body = op.attrs["body"]
    values = dict(zip(body.block.arguments, (*indices, *op.args[len(op.args) - body.captures :]), strict=True))
    for each in body.block.ops[:-1]:
        head = _DECODER.head(each)
        if head is None or len(each.results) != 1:
            return None
        values[each.results[0]] = Term(head, tuple(values[operand] for operand in each.operands))
    return values[body.block.ops[-1].operands[0]]


@helper
def retyped(value: Term, type: Type) -> Term | None:
    """A constant's elements in another shape, bit for bit: all alike, or as many as before."""
    given = value.constant
    if given is None or not type.is_static or type.encoding or type.element is not given.type.element:
        return None
    if given.bits is None and (type.size != given.type.size or not type.is_shaped):
        return None
    if given.bits is None and given.is_decoded:
        return constant(type, given.array().reshape(type.shape))
    literal = given.text.rpartition(" : ")[0] or given.text
    if given.bits is not None:
        number = inside(literal) if given.type.is_shaped else literal
        return constant(type, parse_constant(f"dense<{number}> : {type}" if type.is_shaped else f"{number} : {type}"))
    return constant(type, parse_constant(f"{literal} : {type}")) if literal.startswith('dense<"0x') else None


@helper
def filler(op: Term) -> Term | None:
    """The one value in all of a splat or a `tensor.generate`, or in the padding of a `tensor.pad`."""
    if op.key == "tensor.splat":
        return op.args[0]
    if op.constant:
        return retyped(op, op.type.element) if op.constant.bits is not None and op.type.kind == "tensor" else None
    if op.key not in ("tensor.generate", "tensor.pad"):
        return None
    block = op.attrs["body"].block
    if any(each.operands for each in block.ops[:-1]):
        return None
    value = yielded(op, [leaf(each.type) for each in block.arguments[: op.type.rank]])
    return value if value and (value.constant or value in op.args) else None


@helper
def same_value(first: Term | None, second: Term | None) -> bool:
    if first is None or second is None:
        return False
    return first is second or (first.constant is not None and first.constant is second.constant)
