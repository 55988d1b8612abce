"""Affine loops, branches and accesses: constants and `affine.apply` go into their maps."""

from collections.abc import Sequence

from congrue.engine.dialects.affine.composition import Definition, composed
from congrue.engine.ir.affine import AffineMap, symbol
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.types import INDEX
from congrue.engine.passes.branches import take
from congrue.engine.passes.context import Context, segments, set_segments
from congrue.engine.passes.trips import affine_range, trips
from congrue.engine.passes.walk import Rewrite, Walk


def _absorbed(map: AffineMap, operands: Sequence[Value], context: Context) -> tuple[AffineMap, Sequence[Value]] | None:
    def definition(value: Value) -> Definition[Value]:
        apply = context.producer(value, "affine.apply")
        head = context.decoder.head(apply) if apply else None
        return (head.attrs["map"], context.operands(apply)) if apply and head else context.number(value)

    try:
        found = composed(map, operands, definition)
    except OverflowError:
        return None
    return found if found and context.fire("affine_operands") else None


def _undefined_division(walk: Walk, op: Op) -> bool:
    """Such an op can only stand where it never runs, and MLIR fails on it even there. Any number may replace it."""
    head = walk.context.decoder.head(op)
    assert head is not None
    map = head.attrs["map"]
    divisors = [divisor for result in map.results for divisor in result.divisors()]
    for position, operand in enumerate(op.operands[map.dims :] if divisors else ()):
        number = walk.context.number(operand)
        if number is not None and number <= 0 and symbol(position) in divisors:
            walk.context.replace(op.results, [walk.constant(INDEX, 0)])
            return walk.context.fire("undefined_division")
    return False


def _access(walk: Walk, op: Op) -> bool:
    head, first = walk.context.decoder.head(op), 1 + (op.name == "affine.store")
    if head and (found := _absorbed(head.attrs["map"], op.operands[first:], walk.context)):
        op.set("map", repr(found[0]))
        op.operands = [*op.operands[:first], *found[1]]
    return False


def _bounds(walk: Walk, op: Op) -> bool:
    head, groups = walk.context.decoder.head(op), segments(op)
    for place, name in enumerate(("lowerBoundMap", "upperBoundMap")):
        if head and (found := _absorbed(head.attrs[name], groups[place], walk.context)):
            op.set(name, repr(found[0]))
            groups[place] = list(found[1])
            set_segments(op, groups)
    return False


def _short_for(walk: Walk, op: Op) -> bool:
    count, span, initial = trips(op, walk.context), affine_range(op, walk.context), segments(op)[2]
    if count == 0:
        walk.context.replace(op.results, initial)
        return walk.context.fire("zero_trips")
    if count == 1 and span and isinstance(span.lower, int):
        body = op.regions[0][0]
        walk.dissolve(op, body, [walk.constant(INDEX, span.lower), *initial], body.ops[-1].operands)
        return walk.context.fire("one_trip")
    return False


def _branch(walk: Walk, op: Op) -> bool:
    head = walk.context.decoder.head(op)
    assert head is not None
    condition = head.attrs["condition"]
    if found := _absorbed(condition.map, op.operands, walk.context):
        condition = condition._replace(map=found[0])
        op.set("condition", repr(condition))
        op.operands = list(found[1])
    values = [None if each.constant is None else walk.context.number(each.constant) for each in condition.map.results]
    tests = [None if n is None else n == 0 if equal else n >= 0 for n, equal in zip(values, condition.equalities)]
    if False in tests or None not in tests:
        return take(walk, op, op.regions[False in tests], "constant_branch")
    return False


BEFORE: dict[str, list[Rewrite]] = {
    **{f"affine.{name}": [_undefined_division] for name in ("apply", "min", "max")},
    "affine.for": [_bounds, _short_for],
    "affine.if": [_branch],
    "affine.load": [_access],
    "affine.store": [_access],
}
