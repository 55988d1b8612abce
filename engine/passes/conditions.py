"""What follows from a condition, inside the branch that it guards."""

from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.types import I1
from congrue.engine.passes.context import Context

Comparison = tuple[str, Value, Value]
Facts = dict[Value | Comparison, int]

# A long chain of `and`s that many branches test would otherwise take quadratic time.
MOST_FACTS = 16

# Each predicate as `eq`, `slt` or `ult`: whether that swaps the operands, and whether it keeps the outcome.
_NORMAL = {"eq": ("eq", False, True), "ne": ("eq", False, False)} | {
    sign + order: (sign + "lt", swapped, kept)
    for sign in "su"
    for order, swapped, kept in [("lt", False, True), ("gt", True, True), ("ge", False, False), ("le", True, False)]
}


def negated(condition: Value, context: Context) -> Value | None:
    """The value that the condition is the negation of."""
    if flip := context.producer(condition, "arith.xori"):
        left, right = context.operands(flip)
        return left if context.number(right) == -1 else right if context.number(left) == -1 else None
    return None


def comparison(op: Op, context: Context) -> tuple[Comparison, bool] | None:
    """An `arith.cmpi` of scalars in normal form, and whether the op agrees with that form or negates it."""
    head = context.decoder.head(op) if op.name == "arith.cmpi" else None
    if head is None or head.annotations or head.type is not I1:
        return None
    predicate, swapped, kept = _NORMAL[head.attrs["predicate"]]
    left, right = context.operands(op)
    return ((predicate, right, left) if swapped else (predicate, left, right)), kept


def consequences(condition: Value, holds: bool, context: Context) -> Facts:
    """Branching on poison is undefined, so what a condition is computed from is not poison either."""
    facts: Facts = {}
    pending = [(condition, holds)]
    while pending and len(facts) < MOST_FACTS:
        value, truth = pending.pop()
        if value in facts or value.type is not I1 or context.number(value) is not None:
            continue
        facts[value] = truth
        if inner := negated(value, context):
            pending.append((inner, not truth))
        elif both := context.producer(value, "arith.andi" if truth else "arith.ori"):
            pending += [(operand, truth) for operand in context.operands(both)]
        elif choice := context.producer(value, "arith.select"):
            test, chosen, other = context.operands(choice)
            if truth and context.number(other) == 0:
                pending += [(test, True), (chosen, True)]
        elif value.op and (compared := comparison(value.op, context)):
            facts.update(_compared(compared[0], truth == compared[1], context))
    return facts


def _compared(compared: Comparison, holds: bool, context: Context) -> Facts:
    predicate, left, right = compared
    facts: Facts = {compared: holds}
    if predicate == "eq":
        facts[predicate, right, left] = holds
        number = context.number(right)
        if holds and number is not None and context.number(left) is None:
            facts[left] = number
    elif holds:
        facts.update({(predicate, right, left): False, ("eq", left, right): False, ("eq", right, left): False})
    return facts
