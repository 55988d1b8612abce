"""Comparisons that the range of a `stablehlo.while`'s counter settles. JAX tests every index for being negative."""

import operator

from congrue.engine.ir.nodes import Op, Value
from congrue.engine.passes.context import Context
from congrue.engine.passes.rewriter import Rewriter
from congrue.engine.passes.trip_counts import increment, trip_count

Ends = tuple[int, int]  # the least and the greatest value

_ARITHMETIC = {"stablehlo.add": operator.add, "stablehlo.subtract": operator.sub, "stablehlo.multiply": operator.mul}
_ORDERS = {"LT": operator.lt, "LE": operator.le, "GT": operator.gt, "GE": operator.ge}


def _unwrapped(value: Value, *numbers: int) -> Ends | None:
    """The ends of these numbers, if the value is a signed scalar that holds them all."""
    type = value.type
    is_signed = type.is_integer and type.rank == 0 and not (type.is_unsigned or type.is_bool)
    fits = is_signed and all(-(1 << type.width - 1) <= each < 1 << type.width - 1 for each in numbers)
    return (min(numbers), max(numbers)) if fits else None


def _counters(loop: Op, count: int, context: Context) -> dict[Value, Ends]:
    body, found = loop.regions[1][0], {}
    for initial, counter, following in zip(loop.operands, body.arguments, body.ops[-1].operands):
        first, step = context.number(initial), increment(following, [counter], context)
        if first is not None and step is not None and (ends := _unwrapped(counter, first, first + (count - 1) * step)):
            found[counter] = ends
    return found


def settle_comparisons(rewriter: Rewriter, loop: Op) -> bool:
    context = rewriter.context
    known = _counters(loop, count, context) if (count := trip_count(loop, context)) else {}

    def ends(value: Value) -> Ends | tuple[()]:
        number = context.number(value)
        return known.get(value, ()) if number is None else _unwrapped(value, number) or ()

    def corners(op: Op) -> list[tuple[int, int]]:
        left, right = map(ends, context.operands(op))
        return [(a, b) for a in left for b in right]

    for op in list(loop.walk()) if known else ():
        if op.name in _ARITHMETIC and (pairs := corners(op)):
            if found := _unwrapped(op.results[0], *(_ARITHMETIC[op.name](*pair) for pair in pairs)):
                known[op.results[0]] = found
        elif op.name == "stablehlo.compare" and (head := context.decoder.head(op)) and not head.annotations:
            order = _ORDERS.get(head.attrs["comparison_direction"])
            if order and head.attrs["compare_type"] != "UNSIGNED":
                outcomes = {order(*pair) for pair in corners(op)}
                if len(outcomes) == 1:
                    constant = rewriter.constant(head.type, outcomes.pop(), "stablehlo.constant")
                    context.replace(op.results, [constant], "counter_range")
    return False
