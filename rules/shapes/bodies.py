"""The regions of `tensor.generate` and `tensor.pad`, and what fills a tensor, as terms."""

from collections.abc import Sequence

from congrue.engine.heads import Decoder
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
def filler(op: Term) -> Term | None:
    """The one value in all of a splat or a `tensor.generate`, or in the padding of a `tensor.pad`."""
    if op.key == "tensor.splat":
        return op.args[0]
    if op.constant:
        plain = op.constant.value is not None and op.constant.value == op.constant.value and op.type.is_shaped
        return constant(op.type.element, op.constant.value) if plain else None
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
