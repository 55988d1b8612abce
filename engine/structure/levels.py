"""Matrices that are made with one number all along the diagonal."""

from congrue.engine.einsum.factors import (
    DOT,
    REDUCE,
    SUBTRACT,
    Factor,
    beneath_layouts,
    is_plain,
)
from congrue.engine.einsum.picks import everything
from congrue.engine.einsum.stablehlo import is_mapped
from congrue.engine.ops.reindexing import map_of
from congrue.engine.structure.entries import Entries
from congrue.engine.terms import Term

_DEEPEST_KERNEL = 24  # ops


def _level_of(x: Term, rows: int, columns: int) -> Factor | None:
    """The number all along its diagonal, if it is plain that there is one."""
    picks = everything(x.type.shape)
    found = Entries()(x, [picks[rows] if at == columns else each for at, each in enumerate(picks)])
    return None if picks[rows].label in found.labels else found


def is_level(x: Term, rows: int, columns: int, depth: int = _DEEPEST_KERNEL) -> bool:
    """Whether its diagonal is constant, as that of any function of the differences of points is."""
    if not (depth and is_plain(x)):
        return False
    core, places = beneath_layouts(x)
    if rows not in places and columns not in places:
        return True
    if rows not in places or columns not in places:
        return False
    if core is not x:
        return is_level(core, places.index(rows), places.index(columns), depth - 1)
    if x.key == SUBTRACT:
        (a, first), (b, second) = map(beneath_layouts, x.args)
        mirrored = tuple([columns if each == rows else rows if each == columns else each for each in first])
        if a is b and mirrored == second:
            return True
    if _level_of(x, rows, columns):
        return True
    if not (is_mapped(x) or x.key in (DOT, REDUCE)):
        return False
    return all(
        rows in own and columns in own and is_level(each, own.index(rows), own.index(columns), depth - 1)
        for each, own in dict.fromkeys(zip(x.args, map_of(x.head).operands))
        if rows in own or columns in own
    )
