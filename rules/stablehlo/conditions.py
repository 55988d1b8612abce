"""Simplifying an arm of a select by what its predicate is there."""

from congrue.engine.language.helpers import helper
from congrue.engine.terms import Term
from congrue.rules.stablehlo.operands import MOVES_FIRST, is_mapped, is_same

DEEPEST_ASSUMED = 5  # ops between two selects on one predicate


@helper
def assuming(x: Term, predicate: Term, holds: bool, depth: int = DEEPEST_ASSUMED) -> Term | None:
    """A value that equals x wherever the predicate is as given, without the selects on it; None if there are none."""
    if x.key == "stablehlo.select" and is_same(x.args[0], predicate):
        # Were both arms wanted, the ops above them would be computed twice.
        return x.args[2 - holds] if x.args[1 + holds].constant else None
    # A predicate that is one number says the same of every element, wherever it moves.
    if not depth or not (is_mapped(x) or (x.key in MOVES_FIRST and not predicate.type.shape)):
        return None
    found = [assuming(each, predicate, holds, depth - 1) for each in x.args]
    return Term(x.head, tuple([new or old for new, old in zip(found, x.args)])) if any(found) else None
