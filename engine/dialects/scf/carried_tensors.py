"""Tensors that an `scf.for` updates in place, and so carries round in the shape that they came in."""

from congrue.engine.dialects.tensor.loop_casts import is_more_static, stays_in_bounds
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.passes.context import Context
from congrue.engine.passes.rewriter import Rewriter

_UPDATES = ("tensor.insert", "tensor.insert_slice")  # their second operand has the result's type
_READERS = ("tensor.extract", "tensor.extract_slice", "tensor.dim")  # these take either type
_BOUNDS = 3


def _updates(loop: Op, position: int, context: Context) -> dict[Value, Op] | None:
    """The steps from a carried tensor to the one that is yielded; None unless each is an update or an inner loop."""
    body = loop.regions[0][0]
    argument, value = body.arguments[1 + position], context.resolve(body.ops[-1].operands[position])
    found: dict[Value, Op] = {}
    while value is not argument:
        op = context.producer(value, *_UPDATES, "scf.for")
        if op is None or value in found:
            return None
        found[value] = op
        value = context.resolve(op.operands[1 if op.name in _UPDATES else _BOUNDS + op.results.index(value)])
    return found


def keeps_shape(loop: Op, position: int, context: Context) -> bool:
    """For a loop that the walk has finished with. Each loop of a nest asks this of those inside it."""
    key = (keeps_shape, loop.results[position])
    if key not in context.memo:
        steps = _updates(loop, position, context)
        context.memo[key] = steps is not None and all(
            op.name in _UPDATES or keeps_shape(op, op.results.index(value), context) for value, op in steps.items()
        )
    return context.memo[key]


def _versions(loop: Op, position: int, context: Context) -> set[Value] | None:
    """Every version of a carried tensor, from the body's argument on; None unless each is an update of the last."""
    found, pending = set[Value](), [(loop, position)]
    while pending:
        loop, position = pending.pop()
        if (steps := _updates(loop, position, context)) is None:
            return None
        found.update(steps, [loop.regions[0][0].arguments[1 + position]])
        pending += [(op, op.results.index(value)) for value, op in steps.items() if op.name not in _UPDATES]
    return found


def _takes_either_type(user: Op, place: int, versions: set[Value], owners: dict[Op, Op]) -> bool:
    """Whether the op stays valid when this operand, and all other versions with it, becomes more static."""
    if user.name in _UPDATES:
        return place == 1 and user.results[0] in versions
    if user.name == "scf.for":
        return user.results[place - _BOUNDS] in versions
    if user.name == "scf.yield":
        return user in owners and owners[user].regions[0][0].arguments[1 + place] in versions
    return user.name in _READERS


def absorb_casts(rewriter: Rewriter, op: Op) -> bool:
    """A cast that only forgets sizes may come after the loop instead."""
    context = rewriter.context
    for position, result in enumerate(op.results):
        if result.type.kind != "tensor":
            continue
        cast = context.producer(op.operands[_BOUNDS + position], "tensor.cast")
        if cast is None or not is_more_static(cast.operands[0].type, result.type):
            continue
        source, versions = context.resolve(cast.operands[0]), _versions(op, position, context)
        if versions is None:
            continue
        inside = list(op.walk())
        owners = {loop.regions[0][0].ops[-1]: loop for loop in (op, *inside) if loop.name == "scf.for"}
        uses = [(user, at) for user in inside for at, value in enumerate(context.operands(user)) if value in versions]
        if not all(
            _takes_either_type(user, place, versions, owners) and stays_in_bounds(user, source.type)
            for user, place in uses
        ):
            continue
        for value in versions:
            value.type = source.type
        op.operands = [source if at == _BOUNDS + position else value for at, value in enumerate(op.operands)]
        op.results[position] = Value(source.type, op)
        after = Op("tensor.cast", [op.results[position]], [result.type], location=cast.location)
        context.replace([result], after.results)
        rewriter.push([after])
        context.fire("cast_through_loop")
    return False
