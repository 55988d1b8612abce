"""`L'⁻¹ diag(w) L⁻¹` for a lower triangle L, which with w = 1 is the inverse of a positive definite matrix.

It is symmetric, and its columns from the diagonal down depend only on the corner of L that starts there. A few strips
of columns, each solved with its own corner, take under half the work of two substitutions on the whole identity.
"""

from congrue.engine.einsum.factors import CONVERT, MULTIPLY, SELECT, SLICE
from congrue.engine.einsum.spreads import PAD
from congrue.engine.matrices.solves import System
from congrue.engine.matrices.spellings import CONCATENATE, compare, full, positions, spread_over, transposed
from congrue.engine.terms import Term, term
from congrue.engine.views.stablehlo import around, block

STRIPS = 4


def _from(x: Term, start: int, axes: int) -> Term:
    """What lies from this position on, along each of the last few axes."""
    starts = [*[0] * (len(x.type.shape) - axes), *[start] * axes]
    return term(SLICE, x, **block(starts, tuple([size - at for size, at in zip(x.type.shape, starts)]))) if start else x


def identity_like(x: Term, columns: int | None = None) -> Term:
    type = x.type.with_shape([*x.type.shape[:-1], columns or x.type.shape[-1]])
    return term(CONVERT, compare(positions(type, -2), "EQ", positions(type, -1)), type=type)


def mirrored(x: Term) -> Term:
    """The symmetric matrix that has the lower triangle of x."""
    return term(SELECT, compare(positions(x.type, -2), "GE", positions(x.type, -1)), x, transposed(x))


def inverse_in_strips(root: Term, weights: Term | None = None) -> Term:
    *batch, size, _ = root.type.shape
    width, strips = -(-size // STRIPS), []
    for start in range(0, size, width):
        corner = System(_from(root, start, 2), lower=True)
        half = corner.solve(identity_like(corner.matrix, min(width, size - start)))
        if weights:
            half = term(MULTIPLY, spread_over(_from(weights, start, 1), half.type), half)
        strip = corner.transpose.solve(half)
        place = around([*[0] * len(batch), start, 0], strip.type.shape, (*batch, size, strip.type.shape[-1]))
        strips.append(term(PAD, strip, full(root.type.with_shape(()), 0), **place) if start else strip)
    return mirrored(term(CONCATENATE, *strips, dimension=len(batch) + 1))
