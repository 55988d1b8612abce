"""The body of a scatter, as a function of whole tensors."""

from congrue.engine.einsum.factors import BROADCAST
from congrue.engine.einsum.stablehlo import is_mapped
from congrue.engine.heads import Body, Decoder
from congrue.engine.ops import IllTyped, require
from congrue.engine.terms import Term, term


def applied(body: Body | str, old: Term, new: Term) -> Term:
    """What the body gives for each pair of elements. Raises IllTyped unless all its ops work per element."""
    if isinstance(body, str):
        return term(body, old, new)
    require(not body.captures and len(body.block.arguments) == 2, "the body has other operands")
    terms, decoder, shape = dict(zip(body.block.arguments, (old, new))), Decoder(), new.type.shape
    *steps, end = body.block.ops
    for op in steps:
        if (head := decoder.head(op)) is None or head.type.kind != "tensor" or head.type.shape:
            raise IllTyped("an op of the body is not on scalars")
        args, type = [terms[each] for each in op.operands], head.type.with_shape(shape)
        if head.constant:
            terms[op.results[0]] = term(BROADCAST, Term(head), broadcast_dimensions=(), type=type)
        else:
            require(is_mapped(Term(head)), "an op of the body does not work per element")
            terms[op.results[0]] = term(head.key, *args, type=type, **head.attrs)
    return terms[end.operands[0]]


def reads_old(body: Body | str) -> bool:
    """Whether the element that was there counts."""
    return isinstance(body, str) or any(body.block.arguments[0] in op.operands for op in body.block.ops)
