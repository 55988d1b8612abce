"""Decides which ops on constants are worth evaluating, and remembers their results."""

from congrue.engine.heads import Head, constant_head
from congrue.engine.memory import cached_for_run
from congrue.engine.ops import Effect, IllTyped, elements
from congrue.engine.terms import Term

MOST_FOLDED_ELEMENTS = 2048
MOST_FOLDED_WORK = 1 << 20


def fold_results(term: Term, index_width: int | None) -> list[Head] | None:
    """A constant for each result of an op whose operands are all constants. None if the op stays."""
    return _evaluate(term.head, index_width, *[arg.head for arg in term.args])


@cached_for_run(1 << 14)
def _evaluate(head: Head, index_width: int | None, *operands: Head) -> list[Head] | None:
    op = head.op
    constants = [each.constant for each in operands if each.constant]
    if head.annotations or op.meaning is None or not op.folds or op.effect is Effect.PINNED:
        return None
    is_splat = "elementwise" in op.classes and all(each.bits is not None for each in constants)
    has_constants = all(type.is_static or (is_splat and type.kind == "vector") for type in head.types)
    if not has_constants or not all(each.is_decoded for each in constants):
        return None
    if not is_splat:
        read = sum(map(elements, head.operand_types))
        if elements(head.type) > MOST_FOLDED_ELEMENTS or read + op.work(head).flops > MOST_FOLDED_WORK:
            return None
    from congrue.engine.semantics.folding import fold

    try:
        results = fold(head, constants, index_width)
        return None if results is None else [constant_head(result, op.constant_op) for result in results]
    except IllTyped:
        return None
