"""Where the helpers of earlier releases are now, so that the `use` lines of a stored file still find them.

A helper that has moved is listed under its old module. One that is gone, or takes other arguments now, keeps its old
form here.
"""

from collections.abc import Callable, Sequence
from typing import Any

from congrue.engine.analysis.uses import note_uses
from congrue.engine.einsum import chains, copies, factoring, regrouping, structure, support
from congrue.engine.language.helpers import helpers_of
from congrue.engine.ops import Attrs
from congrue.engine.terms import Term, term
from congrue.engine.views.writes import apart
from congrue.rules.shapes.windows import Window
from congrue.rules.stablehlo import windows


def disjoint(a: Window, b: Window) -> bool:
    """In some axis the windows have static ranges, and those do not meet."""
    return apart(a.box, b.box)


def pieces(parts: Sequence[Term], dimension: int, bounds: Attrs) -> list[Term] | None:
    """What a slice of a concatenation takes from each part."""
    joined = term("stablehlo.concatenate", *parts, dimension=dimension)
    note_uses([joined], [joined])  # with one user, it may be cut into any number of pieces
    return windows.pieces(joined, bounds) or ([] if joined.type.shape[dimension] is not None else None)


# By the module that a file names with `use`.
FORMER: dict[str, list[Callable[..., Any]]] = {
    "algebra.chains": [chains.reordered_chain],
    "algebra.copies": [copies.distinct_shape, copies.without_copies, copies.without_repeats],
    "algebra.factoring": [factoring.factored_sum],
    "algebra.regrouping": [regrouping.regrouped_product],
    "algebra.structure": [structure.is_one_hot, structure.without_zero_terms],
    "algebra.support": [support.within_support],
    "linalg.bodies": [*helpers_of("linalg.generics").values()],
    "shapes.bodies": [*helpers_of("shapes.fillers").values()],
    "shapes.regrouping": [*helpers_of("shapes.reshapes").values()],
    "shapes.windows": [disjoint],
    "stablehlo.bodies": [*helpers_of("stablehlo.pruning").values()],
    "stablehlo.numbers": [*helpers_of("stablehlo.ranges").values()],
    "stablehlo.windows": [pieces],
}
