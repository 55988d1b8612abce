"""Dropping the inputs of a reduction or a sort that one of its results does not depend on."""

from collections.abc import Sequence

from congrue.engine.dialects.stablehlo.common import BODY, pick
from congrue.engine.heads import Body
from congrue.engine.ir.nodes import Block, Op, Value, clone_region
from congrue.engine.language.helpers import helper
from congrue.engine.terms import Term, term


def _needed(block: Block, results: Sequence[Value]) -> tuple[list[Op], set[Value]]:
    """The ops that compute these values, and every value that they read."""
    read, kept = set(results), []
    for op in reversed(block.ops[:-1]):
        if not read.isdisjoint(op.results):
            kept.append(op)
            read.update(op.operands)
    return kept[::-1], read


def _body(whole: Body, arguments: Sequence[int], results: Sequence[Value]) -> Body:
    block = whole.block
    own = [*pick(block.arguments, arguments), *block.arguments[len(block.arguments) - whole.captures :]]
    ops = [*_needed(block, results)[0], Op(BODY.terminator, list(results))]
    return Body(clone_region([Block(own, ops)], {})[0], whole.captures)


def _part(whole: Term, operands: Sequence[int], body: Body, position: int) -> Term:
    captured = whole.args[len(whole.args) - body.captures :]
    made = term(whole.key, *pick(whole.args, operands), *captured, **{**whole.attrs, "body": body})
    return term("result", made, index=position) if made.type.kind == "results" else made


@helper
def pruned_reduce(whole: Term, index: int) -> Term | None:
    body, count = whole.attrs["body"], len(whole.head.types)
    arguments, results = body.block.arguments, body.block.ops[-1].operands
    kept: list[int] = []
    wanted = [index]
    while kept != wanted:
        kept, read = wanted, _needed(body.block, pick(results, wanted))[1]
        wanted = [
            each for each in range(count) if each in kept or not read.isdisjoint(arguments[each : 2 * count : count])
        ]
    if len(kept) == count:
        return None
    both = [*kept, *[count + each for each in kept]]
    return _part(whole, both, _body(body, both, pick(results, kept)), kept.index(index))


@helper
def pruned_sort(whole: Term, index: int) -> Term | None:
    """Stable sorts only: otherwise two pruned copies might break a tie differently. The keys have no such doubt."""
    body, count = whole.attrs["body"], len(whole.head.types)
    arguments, results = body.block.arguments, body.block.ops[-1].operands
    read = _needed(body.block, results)[1]
    kept = [each for each in range(count) if each == index or not read.isdisjoint(arguments[2 * each : 2 * each + 2])]
    if len(kept) == count or (len(kept) > 1 and not whole.attrs["is_stable"]):
        return None
    pairs = [2 * each + side for each in kept for side in range(2)]
    return _part(whole, kept, _body(body, pairs, results), kept.index(index))
