"""How often a loop runs."""

from collections.abc import Sequence

from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.types import INDEX, Type
from congrue.engine.ops.interfaces import Counted, Range, While
from congrue.engine.passes.conditions import MOST_FACTS, predicate_of
from congrue.engine.passes.context import Context

Bound = Value | int


def trip_count(loop: Op, context: Context) -> int | None:
    """How often the body of a plain loop runs, where that is known."""
    interface = context.interface(loop)
    if isinstance(interface, While):
        return _count_while(loop, interface, context)[1]
    ranges = interface.ranges(loop, context) if isinstance(interface, Counted) else None
    total = None if ranges is None else 1
    for span in ranges or ():
        each = length(span, context)
        if each == 0:
            return 0
        total = None if each is None or total is None else total * each
    return total


def most_trips(loop: Op, context: Context) -> int | None:
    """For a `while` that goes on while several things hold: the least count that one of them allows."""
    interface = context.interface(loop)
    if not isinstance(interface, While):
        return None
    conditions = [context.resolve(loop.regions[0][0].ops[-1].operands[0])]
    for condition in conditions:
        if len(conditions) < MOST_FACTS and (both := context.combiner(condition, "and")):
            conditions += context.operands(both)
    counts = [_count_while(loop, interface, context, each)[1] for each in conditions]
    return min([count for count in counts if count is not None], default=None)


def terminates(loop: Op, context: Context) -> bool:
    interface = context.interface(loop)
    return not isinstance(interface, While) or _count_while(loop, interface, context)[0]


def length(span: Range, context: Context) -> int | None:
    """A step that is not positive is undefined behaviour, so nothing has to hold for one."""
    lower, upper, step = [each if isinstance(each, int) else context.resolve(each) for each in span[:3]]
    unsigned = span.is_unsigned
    first, last, stride = [_number(each, context, unsigned) for each in (lower, upper, step)]
    if lower is upper or stride == 0:
        return 0
    if first == 0 and upper is step and stride is None:
        return 1
    distance = _offset(lower, upper, context, unsigned) if first is None or last is None else last - first
    if distance is None or distance <= 0:
        return distance and 0
    type = next((each.type for each in span if isinstance(each, Value)), INDEX)
    # An `index` is too wide for a step to wrap it round by accident, but a narrow counter is not.
    if stride is None:
        return 1 if distance == 1 and (type.is_index or (first is not None and first <= 0)) else None
    if first is None and distance % stride and not type.is_index:
        return None
    if stride < 0:
        return None
    steps = -(-distance // stride)
    # MLIR counts trips as if the last step did not wrap round, but lowers the loop to one that then goes on.
    width = _width(type, context) or 32
    return None if first is not None and first + steps * stride >= 1 << width - (not unsigned) else steps


def increment(value: Value, counters: Sequence[Value], context: Context) -> int | None:
    """The constant that is added to one of the counters to give the value."""
    added = context.combiner(value, "sum")
    if added is None:
        return None
    left, right = context.operands(added)
    return context.number(right) if left in counters else context.number(left) if right in counters else None


def _number(bound: Bound, context: Context, unsigned: bool) -> int | None:
    number = context.number(bound)
    if number is None or number >= 0 or not unsigned or isinstance(bound, int):
        return number
    width = _width(bound.type, context)
    return None if width is None else number + (1 << width)


def _width(type: Type, context: Context) -> int | None:
    return context.options.index_width if type.is_index else type.width


def _offset(lower: Bound, upper: Bound, context: Context, unsigned: bool) -> int | None:
    """The constant that is added to `lower`, without wrapping, to give `upper`."""
    added = None if isinstance(upper, int) else context.combiner(upper, "sum")
    head = context.decoder.head(added) if added else None
    if added is None or head is None or ("nuw" if unsigned else "nsw") not in head.flags:
        return None
    left, right = context.operands(added)
    return _number(right if left is lower else left, context, unsigned) if lower in (left, right) else None


def _count_while(
    loop: Op, interface: While, context: Context, condition: Value | None = None
) -> tuple[bool, int | None]:
    """Whether the loop surely ends, and its trips: it must count up to a bound that does not change."""
    (test,), (body,) = loop.regions
    condition = condition or context.resolve(test.ops[-1].operands[0])
    if context.number(condition) == 0:
        return True, 0
    predicate = predicate_of(condition.op, context)
    if condition.op is None or predicate not in ("slt", "ult", "sgt", "ugt"):
        return False, None
    counter, bound = context.operands(condition.op)[:: 1 if predicate.endswith("lt") else -1]
    if counter not in test.arguments or counter.type.is_bool:
        return False, None
    unsigned, position = predicate.startswith("u"), test.arguments.index(counter)
    first, last = _number(loop.operands[position], context, unsigned), _number(bound, context, unsigned)
    if first is not None and last is not None and first >= last:
        return True, 0
    passed = map(context.resolve, interface.passed(loop))
    copies = [argument for argument, value in zip(body.arguments, passed) if value is counter]
    step = increment(body.ops[-1].operands[position], copies, context)
    if step is None or step <= 0:
        return False, None
    if last is None:
        return step == 1 and bound not in test.arguments and bound.op not in test.ops, None
    if last - 1 + step >= 1 << (_width(counter.type, context) or 32) - (not unsigned):
        return False, None
    return True, None if first is None else -((first - last) // step)
