"""What the calls that `lapack` reads compute. The last result of most is a status, which is 0 if all went well."""

from collections.abc import Callable, Sequence
from typing import Any

from congrue.engine import semantics as sem
from congrue.engine.dialects.stablehlo.factorising import Data, Solver, adjoint, doubles, permutation_of
from congrue.engine.dialects.stablehlo.lapack import Call
from congrue.engine.heads import Head
from congrue.engine.ir.types import I32


def _getrf(solver: Solver, call: Call, a: Data) -> list[Data]:
    packed, pivots = solver.lu(a)
    if call.routine.platform == "tpu":
        return [packed, pivots, permutation_of(pivots, a.shape[-2])]
    is_zero = packed.diagonal(0, -2, -1) == 0
    return [packed, pivots + 1, sem.np.where(is_zero.any(-1), (is_zero.cumsum(-1) == 0).sum(-1) + 1, 0)]


def _potrf(solver: Solver, call: Call, a: Data) -> list[Data]:
    """The other triangle stays as it was. Where a failure came, and what it left, is for the library to say."""
    given = a if call.is_lower else adjoint(a)
    factor = solver.cholesky(given)
    both = sem.np.where(sem.np.tri(a.shape[-1], dtype=bool), factor, given)
    return [both if call.is_lower else adjoint(both), sem.np.isnan(factor).all((-2, -1)) & bool(a.size)]


def _trsm(solver: Solver, call: Call, a: Data, b: Data) -> list[Data]:
    return [solver.triangular_solve(a, b, *call.as_triangular_solve.values())]


def _syevd(solver: Solver, call: Call, a: Data) -> list[Data]:
    values, vectors = solver.eigh(a if call.is_lower else adjoint(a))
    return [vectors, values, sem.np.isnan(values).any(-1)]


def _gtsv(solver: Solver, call: Call, below: Data, diagonal: Data, above: Data, b: Data) -> list[Data]:
    """On a CPU the bands come back too. They are the library's scratch space, which is not modelled."""
    x = solver.tridiagonal_solve(below, diagonal, above, b)
    return [below, diagonal, above, x, ~sem.np.isfinite(x).all((-2, -1))] if call.routine.platform == "cpu" else [x]


def _geqrf(solver: Solver, call: Call, a: Data) -> list[Data]:
    return list(solver.reflectors(a))


def _orgqr(solver: Solver, call: Call, packed: Data, scales: Data) -> list[Data]:
    """The product of the reflectors `I - scale v v*`, whose v has a 1 and then a column of the lower triangle."""
    identity = sem.np.eye(*packed.shape[-2:], dtype=packed.dtype)
    vectors, q = sem.np.tril(packed, -1) + identity, sem.np.broadcast_to(identity, packed.shape)
    for at in reversed(range(scales.shape[-1])):
        v = vectors[..., at, None]
        q = q - scales[..., at, None, None] * v * (adjoint(v) @ q)
    return [solver.nearby(q, lambda: sem.np.ones((1,) * q.ndim))]


def _gesdd(solver: Solver, call: Call, a: Data) -> list[Data]:
    """The first result is scratch space. Without vectors, so are their results."""
    left, values, right = solver.svd(a)
    return [a, values, left, right, sem.np.isnan(values).any(-1)]


_MEANINGS: dict[str, Callable[..., list[Data]]] = {
    "getrf": _getrf,
    "potrf": _potrf,
    "trsm": _trsm,
    "syevd": _syevd,
    "gtsv": _gtsv,
    "geqrf": _geqrf,
    "orgqr": _orgqr,
    "gesdd": _gesdd,
}


def run(m: sem.Machine, call: Call, head: Head, operands: Sequence[Any]) -> list[sem.Datum]:
    if m.settings.allow.isdisjoint(("nnan", "ninf")):
        operands = [m.defined(each) for each in operands]
    data = list(map(doubles, operands))
    if call.routine.name == "permutation":
        order = permutation_of(data[0].astype(int), head.type.shape[-1])
        return [sem.Array(I32, order.astype("i4"))]
    solver = Solver(m, *operands)
    made = _MEANINGS[call.routine.name](solver, call, *data)
    # An SVD may be asked for only its first vectors.
    return [solver.result(each[:, *map(slice, type.shape)], type.element) for each, type in zip(made, head.types)]
