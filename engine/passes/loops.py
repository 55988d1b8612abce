"""Sequential loops: `scf.for`, `scf.while` and `stablehlo.while`."""

from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.types import I1
from congrue.engine.passes.conditions import consequences
from congrue.engine.passes.counters import settle_comparisons
from congrue.engine.passes.trips import trips
from congrue.engine.passes.walk import Rewrite, Walk


def _short_for(walk: Walk, op: Op) -> bool:
    count, body = trips(op, walk.context), op.regions[0][0]
    lower, _, _, *initial = op.operands
    if count == 0:
        walk.context.replace(op.results, initial)
        return walk.context.fire("zero_trips")
    if count == 1:
        walk.dissolve(op, body, [lower, *initial], body.ops[-1].operands)
        return walk.context.fire("one_trip")
    return False


def _last_value(walk: Walk, op: Op) -> bool:
    """A loop that runs gives what it yields, if that is the same every time."""
    context = walk.context
    if trips(op, context):
        for result, value in zip(op.results, context.operands(op.regions[0][0].ops[-1])):
            if walk.is_outside(value) and result not in context.replaced:
                context.replace([result], [value], "forwarded_value")
    return False


def _short_while(walk: Walk, op: Op) -> bool:
    before = op.regions[0][0]
    if trips(op, walk.context) != 0:
        return False
    walk.dissolve(op, before, op.operands, before.ops[-1].operands[1:])
    return walk.context.fire("zero_trips")


def _short_hlo_while(walk: Walk, op: Op) -> bool:
    context = walk.context
    count, (test, body) = trips(op, context), (region[0] for region in op.regions)
    if count not in (0, 1) or any(inner.regions or not context.effect(inner).floats for inner in test.ops[:-1]):
        return False
    carried = zip(op.results, op.operands, body.arguments, body.ops[-1].operands)
    if any(len({value.type for value in values}) > 1 for values in carried):
        return False
    if count:
        walk.dissolve(op, body, op.operands, body.ops[-1].operands)
    else:
        context.replace(op.results, op.operands)
    return context.fire("one_trip" if count else "zero_trips")


def _move_if_into_body(walk: Walk, op: Op) -> bool:
    """An `if` on the loop's own condition, last before the test, runs exactly when the body does."""
    context = walk.context
    before, after = (region[0] for region in op.regions)
    end = before.ops[-1]
    branch = before.ops[-2] if len(before.ops) > 1 else end
    if branch.name != "scf.if" or not context.is_plain(branch) or walk.has_affine:
        return False
    condition, *passed = context.operands(end)
    then, otherwise = branch.regions
    if context.resolve(branch.operands[0]) is not condition or (otherwise and len(otherwise[0].ops) > 1):
        return False
    del before.ops[-2]
    local = {*before.arguments, *(value for inner in before.ops for value in inner.results)}
    copies: dict[Value, Value] = {}
    for inner in Op("", regions=[then]).walk():
        inner.operands = [
            copies.setdefault(value, Value(value.type)) if value in local else value
            for value in context.operands(inner)
        ]
    taken = dict(zip(branch.results, then[0].ops[-1].operands))
    skipped = dict(zip(branch.results, otherwise[0].ops[-1].operands)) if otherwise else {}
    for position, value in enumerate(passed):
        if value in taken:
            context.replace([after.arguments[position]], [taken[value]])
            after.arguments[position] = Value(value.type)
    after.argument_locations = {key: text for key, text in after.argument_locations.items() if key in after.arguments}
    end.operands = [condition, *(skipped.get(value, value) for value in passed), *copies]
    after.arguments += copies.values()
    op.results += [Value(value.type, op) for value in copies]
    after.ops[:0] = then[0].ops[:-1]
    context.fire("if_into_loop_body")
    return False


def _assume_condition(walk: Walk, op: Op) -> bool:
    """The condition holds of what is passed to the body, and fails of what the loop gives."""
    context = walk.context
    before, after = (region[0] for region in op.regions)
    condition, *passed = context.operands(before.ops[-1])
    received = dict(zip(passed, after.arguments))
    walk.facts[after] = {
        (key[0], received.get(key[1], key[1]), received.get(key[2], key[2])): fact
        for key, fact in consequences(condition, True, context).items()
        if isinstance(key, tuple)
    }
    for value, argument, result in zip(passed, after.arguments, op.results):
        if value is condition:
            context.replace([argument, result], [walk.constant(I1, 1), walk.constant(I1, 0)], "known_condition")
    return False


BEFORE: dict[str, list[Rewrite]] = {
    "scf.for": [_short_for],
    "scf.while": [_short_while, _move_if_into_body, _assume_condition],
    "stablehlo.while": [_short_hlo_while, settle_comparisons],
}
AFTER: dict[str, list[Rewrite]] = {"scf.for": [_last_value], "affine.for": [_last_value]}
