"""Values of the IR as terms, so that a pass can ask the analyses about them."""

from congrue.engine.ir.nodes import Value
from congrue.engine.passes.context import Context
from congrue.engine.payloads import float_op
from congrue.engine.terms import Term, leaf


def term_of(value: Value, context: Context) -> Term:
    """For a value that the current walk has passed. The terms last for that walk."""
    terms: dict[Value, Term] = context.memo.setdefault(term_of, {})
    pending: list[tuple[Value, bool]] = [(value, False)]
    while pending:
        current, has_operands = pending.pop()
        if has_operands or current not in terms:
            op = current.op
            found = float_op(op, context.decoder) if op and len(op.results) == 1 else None
            if found and has_operands:
                terms[current] = Term(found[0], tuple([terms[each] for each in found[1]]))
                continue
            terms[current] = leaf(current.type)  # It stays one where a graph region has a cycle.
            if found:
                pending += [(current, True), *((each, False) for each in found[1])]
    return terms[value]
