"""The kinds of matrix in `engine/structure`, for rules."""

from collections.abc import Sequence
from contextlib import suppress

from congrue.engine.analysis.uses import users_of
from congrue.engine.enodes import ENode, original
from congrue.engine.language.helpers import helper
from congrue.engine.ops import IllTyped
from congrue.engine.structure import patches
from congrue.engine.structure.bands import has_few_bands, shifted_copies
from congrue.engine.structure.blocks import blocks
from congrue.engine.structure.fallbacks import checked, checks_of_finiteness
from congrue.engine.structure.fronts import banded
from congrue.engine.structure.kronecker import kronecker, kronecker_sum
from congrue.engine.structure.low_rank import low_rank
from congrue.engine.structure.patterns import matrix_pattern
from congrue.engine.structure.systems import Square, diagonal, triangular, value_of
from congrue.engine.structure.tridiagonal import tridiagonal, tridiagonal_keeping_nans
from congrue.engine.terms import Term

__all__ = ["has_few_bands", "shifted_copies"]

_KINDS = {
    each.__name__: each
    for each in (
        diagonal,
        triangular,
        tridiagonal,
        tridiagonal_keeping_nans,
        banded,
        blocks,
        kronecker,
        kronecker_sum,
        low_rank,
    )
}


def _risks_little(reader: Term) -> bool:
    """Where a check of symmetry fails, each reader factors the matrix for itself, each time it runs.

    A matrix that is given to Cholesky seldom fails one, and any other may well.
    """
    factor = reader.args[0]
    runs = {each.nest.runs for each in map(original, (factor, reader)) if isinstance(each, ENode)}
    return len(runs) <= 1 and (factor.attrs["method"] == "cholesky" or len(users_of(factor)) <= 1)


@helper
def read_as(kind: str, matrix: Term, method: str, reader: Term, keeps_nans: bool = False) -> Term | None:
    """The reader's value, if the matrix is of this kind. `method` is a factorisation's, or names a triangle."""
    system = _KINDS[kind](Square(matrix, method))
    if system is None or (system.checks and not _risks_little(reader)):
        return None
    value, checks = value_of(system, reader), list(system.checks)
    if keeps_nans:
        checks += checks_of_finiteness(matrix, value)
        checks += system.checks_of_definiteness() if method == "cholesky" else []
    return checked(value, checks, reader) if checks else value


@helper
def read_keeping_nans(kinds: Sequence[str], matrix: Term, method: str, reader: Term) -> Term | None:
    """The same for the first of these kinds that fits, with the dense matrix wherever that might give a NaN."""
    for kind in kinds:
        with suppress(IllTyped):
            if made := read_as(kind, matrix, method, reader, True):
                return made
    return None


@helper
def bandwidth(matrix: Term) -> int:
    low, high = patches.offsets_of(matrix_pattern(matrix))
    return max(-low, high)
