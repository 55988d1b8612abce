"""The kinds of matrix in `engine/structure`, for rules."""

from congrue.engine.analysis.uses import users_of
from congrue.engine.enodes import ENode, original
from congrue.engine.language.helpers import helper
from congrue.engine.structure import patches
from congrue.engine.structure.bands import has_few_bands, shifted_copies
from congrue.engine.structure.blocks import blocks
from congrue.engine.structure.fallbacks import CHECKED, checked
from congrue.engine.structure.fronts import banded
from congrue.engine.structure.kronecker import kronecker, kronecker_sum
from congrue.engine.structure.low_rank import low_rank
from congrue.engine.structure.patterns import matrix_pattern
from congrue.engine.structure.systems import Square, diagonal, triangular, value_of
from congrue.engine.structure.tridiagonal import tridiagonal
from congrue.engine.terms import Term

__all__ = ["has_few_bands", "shifted_copies"]

_KINDS = {
    each.__name__: each
    for each in (diagonal, triangular, tridiagonal, banded, blocks, kronecker, kronecker_sum, low_rank)
}


@helper
def read_as(kind: str, matrix: Term, method: str, reader: Term) -> Term | None:
    """The reader's value, if the matrix is of this kind. `method` is a factorisation's, or names a triangle."""
    system = _KINDS[kind](Square(matrix, method))
    if system is None:
        return None
    value = value_of(system, reader)
    return checked(value, system.checks, reader) if system.checks else value


@helper
def risks_little(made: Term, reader: Term) -> bool:
    """Where a check fails, each reader factors the matrix for itself, each time it runs.

    A matrix that is given to Cholesky seldom fails one, and any other may well.
    """
    factor = reader.args[0]
    runs = {each.nest.runs for each in map(original, (factor, reader)) if isinstance(each, ENode)}
    is_alone = factor.attrs["method"] == "cholesky" or len(users_of(factor)) <= 1
    return made.key != CHECKED or (is_alone and len(runs) <= 1)


@helper
def bandwidth(matrix: Term) -> int:
    low, high = patches.offsets_of(matrix_pattern(matrix))
    return max(-low, high)
