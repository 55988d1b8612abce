"""Results that need no stack, and so no known number of trips: induction variables, and updates that repeat."""

from collections.abc import Container
from contextlib import suppress

from congrue.engine.einsum.factors import ADD
from congrue.engine.einsum.spreads import UPDATE
from congrue.engine.ir.nodes import Value
from congrue.engine.ir.types import I64
from congrue.engine.monoids import MONOIDS
from congrue.engine.ops import IllTyped, require
from congrue.engine.passes.conditions import predicate_of
from congrue.engine.passes.trip_counts import terminates
from congrue.engine.raising.drafts import filled, hlo, is_closed
from congrue.engine.raising.scans import Body
from congrue.engine.terms import Term, postorder


def closed_forms(body: Body, trips: int | None, used: Container[Value]) -> dict[Value, Term]:
    """By the body's argument, for the results that are used and are better had so."""
    wanted = [argument for argument, result in zip(body.arguments, body.loop.results) if result in used]
    found = {}
    for argument in filter(body.keeps_type, wanted):
        with suppress(IllTyped):
            found[argument] = (_induction if argument in body.steps else _repeated)(body, argument, trips)
    counts_ops = body.context.options.counts_ops
    if len(found) == len(wanted) and len(body.pure) == len(body.ops) and terminates(body.loop, body.context):
        new = [each for each in postorder(list(found.values())) if each.args and not is_closed(each)]
        if not counts_ops or len(new) <= len(body.ops) + len(body.test.ops):
            return found
    # The loop stays, so only a value that it then need not carry is worth an op.
    return {
        argument: result
        for argument, result in found.items()
        if is_closed(result) or not (counts_ops or argument is body.counter or len(body.users[argument]) > 1)
    }


def _induction(body: Body, argument: Value, trips: int | None) -> Term:
    if trips is not None:
        return body.counted(argument, filled(I64.with_shape(()), trips))
    context, counter, test = body.context, body.counter, body.test.ops[-1].operands[0].op
    if counter is None or test is None or not terminates(body.loop, context) or test not in body.test.ops:
        raise IllTyped("the loop does not count")
    name, step = body.steps[counter]
    predicate = predicate_of(test, context) or ""
    require(name == ADD and context.number(step) == 1 and predicate.startswith("u") == counter.type.is_unsigned)
    bound = test.operands[predicate.endswith("lt")]
    require(bound.op not in body.test.ops and bound not in body.test.arguments, "the bound is computed in the loop")
    first, number = body.invariant(body.initial[counter]), context.number(body.initial[counter])
    last = hlo("maximum", first, body.invariant(bound))
    if argument is counter:
        return last
    # From a negative start there may be more trips than a signed type holds, which only a wider one would show.
    is_small = counter.type.is_unsigned or (number is not None and number >= 0)
    require(is_small or argument.type.width <= counter.type.width, "the number of trips may wrap round")
    return body.counted(argument, last if number == 0 else hlo("subtract", last, first))


def _repeated(body: Body, argument: Value, trips: int | None) -> Term:
    """Each trip writes the same to the same places, or takes the maximum with the same: only the first counts."""
    chain, value = [], body.following[argument]
    while value is not argument:
        op = value.op
        if op is None or op not in body.pure:
            raise IllTyped("it does not repeat")
        varying = [each for each in op.operands if each in body.varying]
        require(len(varying) == 1 and (op.name != UPDATE or varying[0] is op.operands[0]), "it does not repeat")
        chain.append(op)
        (value,) = varying
    names = {op.name for op in chain}
    require(len(names) == 1 and all(name == UPDATE or (name in MONOIDS and MONOIDS[name].idempotent) for name in names))
    x = first = body.invariant(body.initial[argument])
    for op in reversed(chain):
        x = Term(body.pure[op][0], tuple([x if each in body.varying else body.invariant(each) for each in op.operands]))
    return x if trips else hlo("select", _first_test(body), x, first)


def _first_test(body: Body) -> Term:
    """Whether the loop runs at all."""
    *ops, end = body.test.ops
    values = {own: body.invariant(value) for own, value in zip(body.test.arguments, body.loop.operands)}
    for op in ops:
        head = body.context.decoder.head(op)
        if head is None or op.regions or len(op.results) != 1 or not body.is_pure(op):
            raise IllTyped("the test cannot be repeated")
        values[op.results[0]] = Term(head, tuple([values.get(each) or body.invariant(each) for each in op.operands]))
    return values.get(end.operands[0]) or body.invariant(end.operands[0])
