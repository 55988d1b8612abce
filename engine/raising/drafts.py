"""Drafts of StableHLO ops, without the moves that change nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from congrue.engine.dialects.stablehlo.common import inverse
from congrue.engine.einsum import stablehlo
from congrue.engine.einsum.factors import beneath_reshapes, reshaped
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.types import Type
from congrue.engine.semantics.folding import fold
from congrue.engine.terms import LEAF, Analysis, Term, term
from congrue.engine.views.spans import everything, span_of
from congrue.engine.views.stablehlo import bounds_of


def hlo(name: str, *args: Term, **attrs: Any) -> Term:
    return term(f"stablehlo.{name}", *args, **attrs)


def sizes_of(type: Type) -> tuple[int, ...]:
    """The shape of a static type."""
    return tuple([size or 0 for size in type.shape])


def filled(type: Type, value: float) -> Term:
    """A complex constant is spelled out, so it is made as a scalar."""
    if type.element.kind == "complex":
        return spread(stablehlo.filled(type.with_shape(()), np.array(value)), (), type.shape)
    return stablehlo.filled(type, value)


def spread(x: Term, dimensions: Sequence[int], shape: Sequence[int | None]) -> Term:
    """A `broadcast_in_dim`, or the transpose or reshape that it comes to."""
    type, source = x.type.with_shape(shape), beneath_reshapes(x)
    placed = [axis for axis, size in zip(dimensions, x.type.shape) if size != 1]
    if source.type.shape == tuple([size for size in x.type.shape if size != 1]):
        x, dimensions = source, placed
    if type.size == x.type.size and placed == sorted(placed):
        return reshaped(x, shape)
    if type.size == x.type.size and len(dimensions) == len(shape):
        return hlo("transpose", x, permutation=inverse(dimensions))
    return hlo("broadcast_in_dim", x, type=type, broadcast_dimensions=dimensions)


def taken(x: Term, axis: int, positions: range) -> Term:
    """The elements at these positions along one axis. They may fall."""
    rising = positions if positions.step > 0 else positions[::-1]
    if len(positions) != x.type.shape[axis]:
        spans = list(everything(x.type.shape))
        spans[axis] = span_of(rising)
        x = hlo("slice", x, **bounds_of(spans))
    return x if positions == rising else hlo("reverse", x, dimensions=[axis])


def _folded(x: Term) -> Constant | None:
    if x.constant or not _is_foldable(x):
        return x.constant if x.constant and x.constant.is_decoded else None
    operands = [each for each in map(_constants, x.args) if each]
    results = fold(x.head, operands) if len(operands) == len(x.args) else None
    return results[0] if results else None


def _is_foldable(x: Term) -> bool:
    return x.type.is_integer and x.type.width <= 64 and is_closed(x)


# Whether a term depends on no value of the program.
is_closed: Analysis[bool] = Analysis(lambda x: x.head.op is not LEAF and all(map(is_closed, x.args)))
_constants: Analysis[Constant | None] = Analysis(_folded, depends=_is_foldable)


def known(x: Term) -> np.ndarray | None:
    """The integers that a term comes to."""
    found = _constants(x) if _is_foldable(x) else None
    return found.array() if found else None
