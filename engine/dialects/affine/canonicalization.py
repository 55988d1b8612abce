"""Affine loops, branches and accesses: constants and `affine.apply` go into their maps."""

from collections.abc import Sequence

from congrue.engine.dialects.affine.composition import Definition, composed
from congrue.engine.ir.affine import AffineMap, symbol
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.segments import segments, set_segments
from congrue.engine.ops.interfaces import Range
from congrue.engine.passes.context import Context
from congrue.engine.passes.rewriter import Rewriter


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


def undefined_division(rewriter: Rewriter, op: Op) -> bool:
    """Such an op can only stand where it never runs, and MLIR fails on it even there. Any number may replace it."""
    head = rewriter.context.decoder.head(op)
    assert head is not None
    map = head.attrs["map"]
    divisors = [divisor for result in map.results for divisor in result.divisors()]
    for position, operand in enumerate(op.operands[map.dims :] if divisors else ()):
        number = rewriter.context.number(operand)
        if number is not None and number <= 0 and symbol(position) in divisors:
            return rewriter.replace(op, 0, "undefined_division")
    return False


def absorb_indices(rewriter: Rewriter, op: Op) -> bool:
    head, first = rewriter.context.decoder.head(op), 1 + (op.name == "affine.store")
    if head and (found := _absorbed(head.attrs["map"], op.operands[first:], rewriter.context)):
        op.set("map", repr(found[0]))
        op.operands = [*op.operands[:first], *found[1]]
    return False


def absorb_bounds(rewriter: Rewriter, op: Op) -> bool:
    head, groups, has_changed = rewriter.context.decoder.head(op), segments(op), False
    for place, name in enumerate(("lowerBoundMap", "upperBoundMap")):
        if head and (found := _absorbed(head.attrs[name], groups[place], rewriter.context)):
            op.set(name, repr(found[0]))
            groups[place], has_changed = list(found[1]), True
            set_segments(op, groups)
    return has_changed and _revisit_if_constant(rewriter, op, groups[0] + groups[1])


def absorb_condition(rewriter: Rewriter, op: Op) -> bool:
    head = rewriter.context.decoder.head(op)
    if head and (found := _absorbed(head.attrs["condition"].map, op.operands, rewriter.context)):
        op.set("condition", repr(head.attrs["condition"]._replace(map=found[0])))
        op.operands = list(found[1])
        return _revisit_if_constant(rewriter, op, op.operands)
    return False


def _revisit_if_constant(rewriter: Rewriter, op: Op, indices: Sequence[Value]) -> bool:
    """The general passes have seen the op already, but may now be able to tell how often its regions run."""
    if not indices:
        rewriter.push([op])
    return not indices


def constant_range(loop: Op, context: Context) -> list[Range] | None:
    """That of an `affine.for`, if its bounds are constants at every index width."""
    head = context.decoder.head(loop)
    if head is None:
        return None
    bounds = []
    for name, pick in (("lowerBoundMap", max), ("upperBoundMap", min)):
        numbers = [each.constant for each in head.attrs[name].results]
        if not numbers or any(each is None or context.number(each) is None for each in numbers):
            return None
        bounds.append(pick(numbers))
    return [Range(bounds[0], bounds[1], head.attrs["step"])]


def region_taken(branch: Op, context: Context) -> int | None:
    head = context.decoder.head(branch)
    assert head is not None
    condition = head.attrs["condition"]
    values = [None if each.constant is None else context.number(each.constant) for each in condition.map.results]
    tests = [None if n is None else n == 0 if equal else n >= 0 for n, equal in zip(values, condition.equalities)]
    return 1 if False in tests else None if None in tests else 0
