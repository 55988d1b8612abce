"""What follows from a condition, inside the branch that it guards."""

from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.types import I1
from congrue.engine.ops.interfaces import Comparison, Select
from congrue.engine.passes.context import Context

Relation = tuple[str, Value, Value]
Facts = dict[Value | Relation, int]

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
    if flip := context.combiner(condition, "xor"):
        left, right = context.operands(flip)
        return left if context.number(right) == -1 else right if context.number(left) == -1 else None
    return None


def predicate_of(op: Op | None, context: Context) -> str | None:
    """That of a plain comparison of integers."""
    interface = context.interface(op)
    if op is None or not isinstance(interface, Comparison) or not op.operands[0].type.is_integer:
        return None
    head = context.decoder.head(op)
    return interface.predicate(head) if head else None


def comparison(op: Op, context: Context) -> tuple[Relation, bool] | None:
    """A comparison of scalars in normal form, and whether the op agrees with that form or negates it."""
    spelled = predicate_of(op, context) if op.results and op.results[0].type is I1 else None
    if spelled is None:
        return None
    predicate, swapped, kept = _NORMAL[spelled]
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
        if (op := value.op) is None:
            continue
        if compared := comparison(op, context):
            facts.update(_compared(compared[0], truth == compared[1], context))
        elif inner := negated(value, context):
            pending.append((inner, not truth))
        elif both := context.combiner(value, "and" if truth else "or"):
            pending += [(operand, truth) for operand in context.operands(both)]
        elif isinstance(context.interface(op), Select):
            test, chosen, other = context.operands(op)
            if truth and context.number(other) == 0:
                pending += [(test, True), (chosen, True)]
    return facts


def _compared(compared: Relation, holds: bool, context: Context) -> Facts:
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
