"""How often a loop runs."""

from collections.abc import Sequence
from typing import NamedTuple

from congrue.engine.ir.attributes import DYNAMIC
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.types import INDEX, Type
from congrue.engine.passes.context import Context, integers, segments

Bound = Value | int
STATIC_BOUNDS = ("staticLowerBound", "staticUpperBound", "staticStep")
WHILES = ("scf.while", "stablehlo.while")
LOOPS = ("scf.for", "scf.parallel", "scf.forall", "affine.for", *WHILES)


class Range(NamedTuple):
    lower: Bound
    upper: Bound
    step: Bound


def mixed(static: Sequence[int], dynamic: Sequence[Value]) -> list[Bound]:
    operands = iter(dynamic)
    return [next(operands) if each == DYNAMIC else each for each in static]


def ranges(loop: Op) -> list[Range]:
    """One for each induction variable of an `scf.for`, `scf.parallel` or `scf.forall`."""
    if loop.name == "scf.for":
        return [Range(*loop.operands[:3])]
    groups = segments(loop)[:3]
    if loop.name == "scf.parallel":
        return list(map(Range, *groups))
    return list(map(Range, *(mixed(integers(loop, name), group) for name, group in zip(STATIC_BOUNDS, groups))))


def affine_range(loop: Op, context: Context) -> Range | None:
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
    return Range(bounds[0], bounds[1], head.attrs["step"])


def count(span: Range, context: Context, unsigned: bool = False) -> int | None:
    """A step that is not positive is undefined behaviour, so nothing has to hold for one."""
    lower, upper, step = (each if isinstance(each, int) else context.resolve(each) for each in span)
    first, last, stride = (_number(each, context, unsigned) for each in (lower, upper, step))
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


def trips(loop: Op, context: Context) -> int | None:
    """How often the body runs, where that is known."""
    if loop.name in WHILES:
        return _count_while(loop, context)[1]
    if loop.name == "affine.for":
        constant = affine_range(loop, context)
        return count(constant, context) if constant else None
    total: int | None = 1
    for span in ranges(loop):
        each = count(span, context, loop.get("unsignedCmp") is not None)
        if each == 0:
            return 0
        total = None if each is None or total is None else total * each
    return total


def terminates(loop: Op, context: Context) -> bool:
    return loop.name not in WHILES or _count_while(loop, context)[0]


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
    added = None if isinstance(upper, int) else context.producer(upper, "arith.addi")
    head = context.decoder.head(added) if added else None
    if added is None or head is None or ("nuw" if unsigned else "nsw") not in head.flags:
        return None
    left, right = context.operands(added)
    return _number(right if left is lower else left, context, unsigned) if lower in (left, right) else None


def _count_while(loop: Op, context: Context) -> tuple[bool, int | None]:
    """Whether the loop surely ends, and its trips: it must count up to a bound that does not change."""
    before, after = (region[0] for region in loop.regions)
    condition, *passed = context.operands(before.ops[-1])
    if context.number(condition) == 0:
        return True, 0
    compare = context.producer(condition, "arith.cmpi", "stablehlo.compare")
    head = context.decoder.head(compare) if compare else None
    if compare is None or head is None:
        return False, None
    counter, bound = context.operands(compare)
    predicate = head.attrs.get("predicate") or head.attrs.get("comparison_direction")
    if predicate in ("sgt", "ugt", "GT"):
        counter, bound = bound, counter
    elif predicate not in ("slt", "ult", "LT"):
        return False, None
    if counter not in before.arguments or not counter.type.is_integer or counter.type.is_bool:
        return False, None
    unsigned = predicate[0] == "u" or counter.type.is_unsigned or head.attrs.get("compare_type") == "UNSIGNED"
    position = before.arguments.index(counter)
    first, last = _number(loop.operands[position], context, unsigned), _number(bound, context, unsigned)
    if first is not None and last is not None and first >= last:
        return True, 0
    passed = passed if loop.name == "scf.while" else before.arguments
    copies = [argument for argument, value in zip(after.arguments, passed) if value is counter]
    step = _increment(after.ops[-1].operands[position], copies, context)
    if step is None or step <= 0:
        return False, None
    if last is None:
        return step == 1 and bound not in before.arguments and bound.op not in before.ops, None
    if last - 1 + step >= 1 << (_width(counter.type, context) or 32) - (not unsigned):
        return False, None
    return True, None if first is None else -((first - last) // step)


def _increment(value: Value, counters: list[Value], context: Context) -> int | None:
    added = context.producer(value, "arith.addi", "stablehlo.add")
    if added is None:
        return None
    left, right = context.operands(added)
    return context.number(right) if left in counters else context.number(left) if right in counters else None
