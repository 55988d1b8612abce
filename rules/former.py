"""Helpers in the forms that earlier releases had. The library no longer calls them so, but a user's stored file may."""

from collections.abc import Callable, Sequence
from typing import Any

from congrue.engine.analysis.uses import note_uses
from congrue.engine.ops import Attrs
from congrue.engine.terms import Term, term
from congrue.rules.shapes.windows import Window, _box
from congrue.rules.shapes.writes import _apart
from congrue.rules.stablehlo import windows


def disjoint(a: Window, b: Window) -> bool:
    """In some axis the windows have static ranges, and those do not meet."""
    return _apart(_box(a), _box(b))


def pieces(parts: Sequence[Term], dimension: int, bounds: Attrs) -> list[Term] | None:
    """What a slice of a concatenation takes from each part."""
    joined = term("stablehlo.concatenate", *parts, dimension=dimension)
    note_uses([joined], [joined])  # with one user, it may be cut into any number of pieces
    return windows.pieces(joined, bounds) or ([] if joined.type.shape[dimension] is not None else None)


# By the module that a file names with `use`.
FORMER: dict[str, list[Callable[..., Any]]] = {"shapes.windows": [disjoint], "stablehlo.windows": [pieces]}
