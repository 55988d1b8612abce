"""What factorisations and solvers compute, under any spelling. They run in doubles, and round once.

A back end's algorithm is its own, and promises only backward stability: the exact answer to a problem that is a few
roundings away. So their freedom is an error in the operands, whose effect grows with the condition number.
"""

from collections.abc import Callable, Sequence
from typing import Any

from congrue.engine import semantics as sem
from congrue.engine.ir.constants import float_dtype, float_info
from congrue.engine.ir.types import F64, I1, I32, Type, parse_type

type Data = Any  # a NumPy array whose first axis is the lane

_BLOCK = 32  # rows that are eliminated one by one; larger matrices go through matrix products
_ROUNDINGS_PER_ROW = 4
# Once a backward error can move the answer by this share, one algorithm may break down where another does not.
_HOPELESS = 0.25


def doubles(x: sem.Array) -> Data:
    if x.symbolic:
        raise sem.CannotRun("a factorisation, a solver or a transform runs on numbers only")
    return x.data.astype("c16" if x.element.kind == "complex" else "f8")


def real_type(element: Type) -> Type:
    return element.members[0] if element.kind == "complex" else element


def adjoint(a: Data) -> Data:
    return a.swapaxes(-1, -2).conj()


def hermitian(a: Data) -> Data:
    """The matrix that a lower triangle stands for."""
    below = sem.np.tril(a, -1)
    return sem.np.where(sem.np.eye(a.shape[-1], dtype=bool), a.real, below + adjoint(below))


def _diagonal(a: Data) -> Data:
    return a.diagonal(0, -2, -1)


def _largest(a: Data, axes: Sequence[int] = (-2, -1)) -> Data:
    return abs(a).max(tuple(axes), keepdims=True, initial=0)


def _size(x: sem.Array) -> Data:
    """Of each lane's largest element."""
    return _largest(doubles(x), range(1, x.data.ndim)).reshape(-1)


def _finite(a: Data) -> tuple[Data, Data]:
    """The matrices with zeros for those that are not finite, which NumPy would refuse, and which the others are."""
    is_finite = sem.np.isfinite(a).all((-2, -1))
    return sem.np.where(is_finite[..., None, None], a, 0), is_finite


def lower_cholesky(a: Data) -> Data:
    """All NaN where a matrix is not positive definite."""
    factor = sem.np.zeros_like(a)
    for at in range(a.shape[-1]):
        column = a[..., at:, at] - (factor[..., at:, :at] @ factor[..., at, :at, None].conj())[..., 0]
        root = sem.np.sqrt(column[..., 0].real)
        factor[..., at:, at] = column / root[..., None]
        factor[..., at, at] = root
    return with_nan(factor, ~(_diagonal(factor).real > 0).all(-1))


def with_nan(x: Data, has_failed: Data) -> Data:
    nan = complex("nan+nanj") if x.dtype.kind == "c" else float("nan")
    return sem.np.where(has_failed.reshape(has_failed.shape + (1,) * (x.ndim - has_failed.ndim)), nan, x)


def pivoted_lu(a: Data) -> tuple[Data, Data]:
    """Both triangles in one matrix, and the row that each step swapped in. A zero pivot divides nothing."""
    *batch, rows, columns = a.shape
    packed = a.reshape(sem.np.prod(batch), rows, columns).copy()
    each, pivots = sem.np.arange(len(packed)), sem.np.zeros((len(packed), min(rows, columns)), int)
    for start in range(0, min(rows, columns), _BLOCK):
        end = min(start + _BLOCK, rows, columns)
        for at in range(start, end):
            column = packed[:, at:, at]
            pivots[:, at] = best = at + (abs(column.real) + abs(column.imag)).argmax(-1)
            packed[each, at], packed[each, best] = packed[each, best], packed[each, at]
            pivot = packed[:, at, at, None]
            packed[:, at + 1 :, at] /= sem.np.where(pivot == 0, 1, pivot)
            packed[:, at + 1 :, at + 1 : end] -= packed[:, at + 1 :, at, None] * packed[:, None, at, at + 1 : end]
        own = slice(start, end)
        packed[:, own, end:] = substituted(packed[:, own, own], packed[:, own, end:], True, True)
        packed[:, end:, end:] -= packed[:, end:, own] @ packed[:, own, end:]
    return packed.reshape(a.shape), pivots.reshape(*batch, min(rows, columns))


def permutation_of(pivots: Data, size: int) -> Data:
    order = sem.np.broadcast_to(sem.np.arange(size), (*pivots.shape[:-1], size)).copy()
    for at in range(pivots.shape[-1]):
        other = pivots[..., at, None].clip(0, size - 1)
        row = order[..., at, None].copy()
        order[..., at, None] = sem.np.take_along_axis(order, other, -1)
        sem.np.put_along_axis(order, other, row, -1)
    return order


def substituted(a: Data, b: Data, lower: bool, unit_diagonal: bool = False) -> Data:
    """The solution for one triangle of a."""
    if (side := a.shape[-1]) > _BLOCK:
        first, second = (slice(side // 2), slice(side // 2, side))[:: 1 if lower else -1]
        known = substituted(a[..., first, first], b[..., first, :], lower, unit_diagonal)
        left = b[..., second, :] - a[..., second, first] @ known
        return sem.np.concatenate(
            [known, substituted(a[..., second, second], left, lower, unit_diagonal)][:: 1 if lower else -1], -2
        )
    x = sem.np.zeros((max(len(a), len(b)), *b.shape[1:]), b.dtype)
    x += b
    for at in range(side) if lower else reversed(range(side)):
        if not unit_diagonal:
            x[..., at, :] /= a[..., at, at, None]
        rest = slice(at + 1, side) if lower else slice(at)
        x[..., rest, :] -= a[..., rest, at, None] * x[..., None, at, :]
    return x


def _headroom(b: Data) -> Data:
    """A power of two for each column, by which to divide it so that no step overflows unless the solution does."""
    sizes = _largest(b, [-2])
    return sem.np.where((sizes > 2.0**512) & (sizes < sem.np.inf), 2.0**64, 1)


def _solved(packed: Data, pivots: Data, b: Data) -> Data:
    rows = sem.np.take_along_axis(b, permutation_of(pivots, b.shape[-2])[..., None], -2)
    room = _headroom(rows)
    return substituted(packed, substituted(packed, rows / room, True, True), False) * room


class Solver:
    """Runs one op. Its methods take and give doubles, and `result` makes a value of those."""

    def __init__(self, m: sem.Machine, *matrices: sem.Array) -> None:
        self.m, self.element = m, matrices[0].element
        self._operands = matrices
        self._info = float_info(float_dtype(self.element))
        self._error = _ROUNDINGS_PER_ROW * float(self._info.eps)
        self._regroups = "reassoc" in m.settings.allow

    def result(self, data: Data, element: Type | None = None) -> sem.Array:
        """Poison spreads over all that one matrix gives."""
        element = element or self.element
        if element is I32:
            made = sem.Array(I32, data.astype("i4"))
        else:
            made = sem.Array(element, sem.numeric.round_to(element, data), computed=True)
            # How far an infinity or a NaN spreads depends on the algorithm.
            self.m.unspecified(lambda: not all(sem.np.isfinite(each.data).all() for each in (*self._operands, made)))
            if self._regroups:
                made = self._regrouped(made)
            elif not self.m.is_source():
                self._mind_overflow(made)
        batch = max(each.rank for each in self._operands) - 2
        for poison in [each.poison.data for each in self._operands if each.poison is not None]:
            spoiled = poison.any(tuple(range(1 + batch, poison.ndim)))
            made = made.poison_where(sem.Array(I1, spoiled.reshape(spoiled.shape + (1,) * (data.ndim - spoiled.ndim))))
        return made

    def _is_extreme(self, size: Data) -> Data:
        """Whether its square overflows or underflows."""
        large, small = float(self._info.max) ** 0.5, float(self._info.smallest_normal) ** 0.5
        return (size < sem.np.inf) & ((size > large) | ((size > 0) & (size < small)))

    def _mind_overflow(self, made: sem.Array) -> None:
        """Regrouping may hand a target's solve an extreme operand, which in the source met its opposite first."""
        overflows = ~(_size(made) < sem.np.inf)
        for size in map(_size, self._operands):
            self.m.note_freedom(sem.ANYTHING, sem.Array(I1, overflows & self._is_extreme(size)))

    def _regrouped(self, made: sem.Array) -> sem.Array:
        """`reassoc` knows one zero, no underflow and no overflow. A program that tests for NaN keeps that."""
        for size in map(_size, (*self._operands, made)):
            self.m.note_freedom(sem.ANYTHING, sem.Array(I1, self._is_extreme(size)))
            if self.m.is_source() and not self.m.settings.tests:
                self.m.note_freedom(sem.ANYTHING, sem.Array(I1, ~(size < sem.np.inf)))
        return self.m.either_zero(
            self.m.within(made, lambda: sem.Array.full(F64, made.shape, float(self._info.smallest_normal)))
        )

    def _leave_open(self, condition: Callable[[], Data]) -> None:
        def error() -> sem.Array:
            where = condition()
            return sem.Array(F64, sem.np.where(where.any(tuple(range(1, where.ndim))), sem.np.inf, 0))

        self.m.within(sem.Array.of(F64, 0.0), error)

    def nearby(self, x: Data, sizes: Callable[[], Data]) -> Data:
        """x, give or take the roundings of a sum along one of its columns, whose terms have these sizes."""

        def error() -> sem.Array:
            bound = sem.np.nan_to_num(sizes() * (self._error * x.shape[-2]), nan=0, posinf=0)
            return sem.Array(F64, sem.np.broadcast_to(bound, sem.np.broadcast_shapes(bound.shape, x.shape)))

        return self.m.within(sem.Array(parse_type("complex<f64>") if x.dtype.kind == "c" else F64, x), error).data

    def _mind_condition(self, a: Data) -> None:
        def is_hopeless() -> Data:
            finite, is_finite = _finite(a)
            sizes = sem.np.linalg.svd(finite / _largest(finite).clip(1e-300), compute_uv=False)
            return is_finite & ~(sizes[..., 0] * self._error * a.shape[-1] < _HOPELESS * sizes[..., -1])

        if self._regroups and a.size:
            self._leave_open(is_hopeless)

    def cholesky(self, a: Data) -> Data:
        """From the lower triangle."""
        self._mind_condition(hermitian(a))
        roots = sem.np.sqrt(abs(_diagonal(a)))
        return lower_cholesky(self.nearby(a, lambda: roots[..., None] * roots[..., None, :]))

    def lu(self, a: Data) -> tuple[Data, Data]:
        self._mind_condition(a)
        return pivoted_lu(self.nearby(a, lambda: _largest(a)))

    def solve(self, a: Data, b: Data) -> Data:
        self._mind_condition(a)
        packed, pivots = pivoted_lu(a)
        return _solved(packed, pivots, self.nearby(b, lambda: _largest(a) * _largest(_solved(packed, pivots, b), [-2])))

    def triangular_solve(self, a: Data, b: Data, left_side: bool, lower: bool, unit_diagonal: bool, how: str) -> Data:
        """`how` is StableHLO's `transpose_a`."""
        # x a = b is the transpose of a' x' = b'.
        is_transposed = (how != "NO_TRANSPOSE") == left_side
        a = a.conj() if how == "ADJOINT" else a
        a, b = a.swapaxes(-1, -2) if is_transposed else a, b if left_side else b.swapaxes(-1, -2)
        lower = lower != is_transposed
        read = sem.np.tril(a) if lower else sem.np.triu(a)
        read = sem.np.where(sem.np.eye(a.shape[-1], dtype=bool) & unit_diagonal, 1, read)
        self._mind_condition(read)
        near = self.nearby(b, lambda: abs(read) @ abs(substituted(a, b, lower, unit_diagonal)))
        x = substituted(a, near / _headroom(b), lower, unit_diagonal) * _headroom(b)
        return x if left_side else x.swapaxes(-1, -2)

    def tridiagonal_solve(self, below: Data, diagonal: Data, above: Data, b: Data) -> Data:
        side, bands = b.shape[-2], ((below, -1), (diagonal, 0), (above, 1))
        dense = sum(sem.np.where(sem.np.eye(side, k=at, dtype=bool), band[..., None], 0) for band, at in bands)
        return self.solve(dense, b)

    def eigh(self, a: Data) -> tuple[Data, Data]:
        """The ascending eigenvalues and the eigenvectors, from the lower triangle."""
        finite, is_finite = _finite(hermitian(self.nearby(a, lambda: _largest(sem.np.tril(a)))))
        scale = _largest(finite).clip(1e-300)
        values, vectors = sem.np.linalg.eigh(finite / scale)
        self.m.unspecified(lambda: True)
        return with_nan(values * scale[..., 0], ~is_finite), with_nan(vectors * _phases(vectors), ~is_finite)

    def reflectors(self, a: Data) -> tuple[Data, Data]:
        """Householder's QR as LAPACK packs it: R with the vectors below it, and their scales."""
        finite, is_finite = _finite(self.nearby(a, lambda: _largest(a, [-2])))
        turned, scales = sem.np.linalg.qr(finite, "raw")
        return with_nan(turned.swapaxes(-1, -2), ~is_finite), with_nan(scales, ~is_finite)

    def svd(self, a: Data) -> tuple[Data, Data, Data]:
        """All of U, the descending singular values, and all of V*."""
        finite, is_finite = _finite(self.nearby(a, lambda: _largest(a)))
        scale, count = _largest(finite).clip(1e-300), min(a.shape[-2:])
        left, values, right = sem.np.linalg.svd(finite / scale)
        phases = _phases(left)
        right[..., :count, :] *= adjoint(phases[..., :count])
        return (
            with_nan(left * phases, ~is_finite),
            with_nan(values * scale[..., 0], ~is_finite),
            with_nan(right, ~is_finite),
        )


def _phases(columns: Data) -> Data:
    """A vector's sign is open. This picks one that a small change of the vector does not flip, as a rule."""
    leaning = (columns * sem.np.sqrt(sem.np.arange(2.5, columns.shape[-2] + 2))[:, None]).sum(-2, keepdims=True)
    return sem.np.where(leaning == 0, 1, leaning.conj() / abs(leaning))
