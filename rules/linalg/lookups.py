"""Generics that fetch with `tensor.extract` what an indexing map could give them, as exporters write a broadcast."""

from dataclasses import replace

from congrue.engine.analysis.sizes import ranked_shape, size
from congrue.engine.analysis.symbolic import Size, equal
from congrue.engine.dialects.linalg.loops import nest_of
from congrue.engine.heads import Decoder
from congrue.engine.ir import affine
from congrue.engine.language.helpers import helper
from congrue.engine.terms import Term, leaf
from congrue.rules.linalg.generics import Operand, generic_of, parts_of


def _loop(index: Term, extents: list[Size]) -> int | None:
    """The loop whose counter this is. That is 0 where the loop has one trip, so a test for that changes nothing."""
    if index.key == "linalg.index":
        return int(index.attrs["dim"])
    if index.key != "arith.select" or (test := index.args[0]).key != "arith.cmpi":
        return None
    if (predicate := test.attrs["predicate"]) not in ("eq", "ne"):
        return None
    first, other = index.args[1:] if predicate == "eq" else index.args[:0:-1]
    loop, (tested, one) = _loop(other, extents), map(size, test.args)
    is_idle = loop is not None and size(first).number == 0 and one.number == 1 and equal(tested, extents[loop])
    return loop if is_idle else None


def _index(index: Term, length: Size, extents: list[Size]) -> affine.Expr | None:
    if (loop := _loop(index, extents)) is not None:
        return affine.dim(loop) if equal(length, extents[loop]) else None
    return affine.Expr() if size(index).number == 0 else None


@helper
def with_lookups_as_inputs(op: Term) -> Term | None:
    body = op.attrs["body"]
    if isinstance(body, str) or not any(step.name == "tensor.extract" for step in body.block.ops):
        return None
    parts, nest, decoder = parts_of(op), nest_of(op.head), Decoder()
    extents = [ranked_shape(op.args[at])[axis] for loop in range(nest.depth) for at, axis in nest.places(loop)[:1]]
    terms, inputs = dict(parts.captured), []
    for step in parts.steps:
        head = decoder.head(step)
        args = tuple([terms.get(value) or leaf(value.type) for value in step.operands])
        if head is None or len(step.results) != 1:
            continue
        terms[step.results[0]] = Term(head, args)
        is_whole = head.key == "tensor.extract" and (step.operands[0] in parts.captured or args[0].constant)
        if is_whole and not args[0].type.encoding:
            found = [_index(*pair, extents) for pair in zip(args[1:], ranked_shape(args[0]))]
            if len(indices := tuple(filter(None, found))) == len(found):
                inputs.append(Operand(args[0], affine.AffineMap(nest.depth, indices), step.results[0]))
    raised = {each.argument.op for each in inputs}
    steps = [step for step in parts.steps if step not in raised]
    return generic_of(replace(parts, inputs=(*parts.inputs, *inputs), steps=steps)) if inputs else None
