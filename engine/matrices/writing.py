"""Writes the ops of the `matrix` dialect as the calls that one platform has for them."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from congrue.engine.dialects.stablehlo import lapack
from congrue.engine.dialects.stablehlo.common import scalar
from congrue.engine.einsum.factors import ADD, CONVERT, DIVIDE, MULTIPLY, NEGATE, REDUCE, SELECT, SUBTRACT, reshaped
from congrue.engine.ir.nodes import Op
from congrue.engine.ir.types import Type
from congrue.engine.matrices import pivoting
from congrue.engine.matrices.editing import Editor
from congrue.engine.matrices.inverses import mirrored
from congrue.engine.matrices.spellings import (
    CHECKED_PRODUCT,
    FACTOR,
    TRIANGULAR_SOLVE,
    compare,
    diagonal,
    full,
    lower_triangle,
    positions,
    spread_over,
    transposed,
)
from congrue.engine.terms import Term, term

PORTABLE = "portable"  # the platform of a program without calls, which has only StableHLO's own ops
# The method of factoring that each op needs. The rest make do with LU or Cholesky.
_METHODS = {
    **dict.fromkeys(("lu", "pivots", "permutation"), "lu"),
    **dict.fromkeys(("eigenvalues", "eigenvectors"), "eigh"),
    "cholesky": "cholesky",
}
_ROUTINES = {"lu": "getrf", "cholesky": "potrf", "eigh": "syevd"}


class Platform(NamedTuple):
    name: str
    is_partitioned: bool = False  # whether its calls carry rules for sharding

    def can_write(self, x: Term) -> bool:
        if not x.key.startswith("matrix."):
            return True
        element, size = x.args[0].type.element, x.args[0].type.shape[-1] or 0
        if x.key == "matrix.tridiagonal_solve":
            return bool(lapack.routine("gtsv", self.name, element)) and (size > 2 or self.name == "cpu")
        if x.key == CHECKED_PRODUCT or (x.key == FACTOR and x.attrs["symmetric"]):
            # Elsewhere a branch would wait for the device.
            return self.name == "cpu" and x.type.is_float
        method = x.attrs["method"] if x.key == FACTOR else _method(x)
        return method == "cholesky" or bool(lapack.routine(_ROUTINES[method], self.name, element))


def _method(x: Term) -> str:
    is_definite = any(each.key == FACTOR and each.attrs["method"] == "cholesky" for each in x.args[0].forms)
    return _METHODS.get(x.key.removeprefix("matrix.")) or ("cholesky" if is_definite else "lu")


class Writer:
    """A factorisation is written where its `factor` stood, when an op first needs it."""

    def __init__(self, editor: Editor, platform: Platform, may_round_otherwise: bool, fired: Counter[str]) -> None:
        self.editor, self.platform, self.fired = editor, platform, fired
        self.may_round_otherwise = may_round_otherwise
        self._parts: dict[tuple[Term, str], Any] = {}
        self._places: dict[Term, Op] = {}  # of the factors
        self._used: set[tuple[Term, str]] = set()

    def run(self) -> None:
        editor, ops = self.editor, self.editor.ops()
        own = [op for op in ops if op.name.startswith("matrix.") or op.name == TRIANGULAR_SOLVE]
        found = [(op, x) for op in own if (x := editor.term(op.results[0])).key]
        self._used = {(x.args[0], x.key) for _, x in found}
        self._places = {x: op for op, x in found if x.key == FACTOR}
        readers = {op for op, x in found if x.key not in (FACTOR, TRIANGULAR_SOLVE, "matrix.tridiagonal_solve")}
        needed = {value for op in ops for value in op.operands[op in readers :]}
        needed.update(
            op.operands[0] for op, x in found if op in readers and not self._is_ready(x.args[0], self._method(x))
        )
        for op, x in found:
            if x.key == TRIANGULAR_SOLVE and not self._has_trsm(x.type):
                continue
            self._op = op
            self.fired["write_linear_algebra"] += 1
            editor.remove([op])
            if x.key != FACTOR or op.results[0] in needed:
                editor.replace(op.results[0], getattr(self, f"_{x.key.partition('.')[2]}")(x, *x.args))
        editor.finish()

    def _method(self, x: Term) -> str:
        """Where there is no LU, every matrix that is solved with has come from a Cholesky factorisation."""
        method = _method(x)
        return "cholesky" if method == "lu" and self.platform.name == PORTABLE else method

    def _is_ready(self, f: Term, method: str) -> bool:
        return f in self._places and f.attrs["method"] == method

    def _has_trsm(self, type: Type) -> bool:
        return bool(type.is_static and lapack.routine("trsm", self.platform.name, type.element))

    def _call(self, name: str, operands: Sequence[Term], place: Op, **settings: Any) -> list[Term]:
        routine = lapack.routine(name, self.platform.name, operands[0].type.element)
        assert routine is not None
        values = [self.editor.write(each, place) for each in operands]
        op = lapack.write(lapack.Call(routine, settings), values, self.platform.is_partitioned)
        self.editor.insert([op], place)
        return list(map(self.editor.term, op.results))

    def _source(self, f: Term, method: str) -> tuple[Term, Op]:
        """What to factor, and where."""
        return (f.args[0], self._places[f]) if self._is_ready(f, method) else (f, self._op)

    def _shared(self, f: Term, method: str, name: str, write: Any) -> list[Term]:
        if (f, name) in self._parts:
            return self._parts[f, name]
        source, place = self._source(f, method)
        parts = write(source, place)
        for each in parts:
            self.editor.write(each, place)
        if self._is_ready(f, method):
            self._parts[f, name] = parts
        return parts

    def _lower(self) -> dict[str, Any]:
        return {"uplo": "L"} if self.platform.name == "cpu" else {"lower": True}

    def _lu_parts(self, f: Term) -> list[Term]:
        is_tried = self._is_ready(f, "lu") and f.attrs["symmetric"]
        return self._shared(f, "lu", "lu", self._lu_by_cholesky if is_tried else self._getrf)

    def _getrf(self, a: Term, place: Op) -> list[Term]:
        packed, pivots, last = self._call("getrf", [a], place)
        if self.platform.name == "tpu":
            return [packed, pivots, last]
        return [packed, term(SUBTRACT, pivots, full(pivots.type, 1))]

    def _lu_by_cholesky(self, a: Term, place: Op) -> list[Term]:
        """`L L' = (L / d) (d L')`, with d the diagonal of L. Where that fails for any matrix, all get the usual LU."""
        editor = self.editor
        root, status = self._call("potrf", [a], place, **self._lower())
        # LAPACK takes an infinite pivot for a success, and rescaling by it would give NaN.
        has_overflowed = _any(term("stablehlo.not", term("stablehlo.is_finite", diagonal(root))))
        failed = term("stablehlo.or", compare(status, "NE", full(status.type, 0)), has_overflowed)
        failed = _any(reshaped(failed, (failed.type.size,))) if failed.type.shape else failed

        def usual(end: Op) -> list[Term]:
            packed, pivots = self._getrf(mirrored(a), end)
            return [packed, pivots, pivoting.write_permutation(pivots, editor, end)]

        def rescaled(_: Op) -> list[Term]:
            scales, unmoved = spread_over(diagonal(root), a.type), positions(a.type.with_shape(a.type.shape[:-1]), -1)
            below = compare(positions(a.type, -2), "GT", positions(a.type, -1))
            lower, upper = term(DIVIDE, root, transposed(scales)), term(MULTIPLY, scales, transposed(root))
            return [term(SELECT, below, lower, upper), unmoved, unmoved]

        return editor.write_branch(failed, [usual, rescaled], place)

    def _order(self, f: Term, parts: list[Term]) -> Term:
        def write(_: Term, place: Op) -> list[Term]:
            if self.platform.name in lapack.GPUS:
                return self._call("permutation", parts[1:], place)
            return parts[2:] or [pivoting.write_permutation(parts[1], self.editor, place)]

        return self._shared(f, "lu", "permutation", write)[0]

    def _root(self, f: Term) -> Term:
        """The Cholesky factor."""

        def write(a: Term, place: Op) -> list[Term]:
            if not lapack.routine("potrf", self.platform.name, a.type.element):
                return [lower_triangle(term("stablehlo.cholesky", a, lower=True))]
            return [lower_triangle(_unless_failed(*self._call("potrf", [a], place, **self._lower())))]

        return self._shared(f, "cholesky", "cholesky", write)[0]

    def _eigen(self, f: Term, at: int) -> Term:
        def write(a: Term, place: Op) -> list[Term]:
            # Without the vectors, LAPACK finds the values by another and much shorter way.
            has_vectors = (f, "matrix.eigenvectors") in self._used or not self.may_round_otherwise
            how = {"mode": "V" if has_vectors else "N"} if self.platform.name == "cpu" else {"algorithm": 0}
            return self._call("syevd", [a], place, **self._lower(), **how)

        parts = self._shared(f, "eigh", "eigh", write)
        return _unless_failed(parts[at], parts[-1])

    def _substituted(self, a: Term, b: Term, **attrs: Any) -> Term:
        attrs = {"left_side": True, "unit_diagonal": False, **attrs}
        if not self._has_trsm(b.type):
            return term(TRIANGULAR_SOLVE, a, b, **attrs)
        letters = {"side": "RL"[attrs["left_side"]], "uplo": "UL"[attrs["lower"]], "diag": "NU"[attrs["unit_diagonal"]]}
        how = next(letter for letter, name in lapack.TRANSPOSES.items() if name == attrs["transpose_a"])
        return self._call("trsm", [a, b], self._op, **letters, trans_x=how)[0]

    # One method for each op, by its name.

    def _factor(self, x: Term, a: Term) -> Term:
        """The matrix itself, which something other than a reader of its factors uses."""
        if x.attrs["method"] == "lu" and not x.attrs["symmetric"]:
            return a
        rows, columns, turned = positions(a.type, -2), positions(a.type, -1), _conjugate(transposed(a))
        made = term(SELECT, compare(rows, "GE", columns), a, turned)
        if a.type.element.kind == "complex":
            made = term(
                SELECT, compare(rows, "EQ", columns), term(CONVERT, term("stablehlo.real", a), type=a.type), made
            )
        if x.attrs["method"] != "cholesky":
            return made
        pivots = diagonal(self._root(x))
        return term(SELECT, spread_over(_any(compare(pivots, "NE", pivots)), a.type), _nan(a.type), made)

    def _triangular_solve(self, x: Term, a: Term, b: Term) -> Term:
        return self._substituted(a, b, **x.attrs)

    def _solve(self, x: Term, f: Term, b: Term) -> Term:
        is_transposed = x.attrs["transposed"]
        if self._method(x) == "cholesky":
            root, turned = self._root(f), _conjugate if is_transposed else lambda each: each
            half = self._substituted(root, turned(b), lower=True, transpose_a="NO_TRANSPOSE")
            how = "TRANSPOSE" if b.type.is_float else "ADJOINT"
            return turned(self._substituted(root, half, lower=True, transpose_a=how))
        parts = self._lu_parts(f)
        order, how = self._order(f, parts), "TRANSPOSE" if is_transposed else "NO_TRANSPOSE"
        b = b if is_transposed else pivoting.rows_at(b, order)
        for lower in (not is_transposed, is_transposed):
            b = self._substituted(parts[0], b, lower=lower, unit_diagonal=lower, transpose_a=how)
        return pivoting.rows_at(b, pivoting.put_at(order, order, positions(order.type, -1))) if is_transposed else b

    def _tridiagonal_solve(self, _: Term, *operands: Term) -> Term:
        made = self._call("gtsv", operands, self._op)
        return _unless_failed(*made[-2:]) if made[1:] else made[0]

    def _log_determinant(self, x: Term, f: Term) -> Term:
        is_definite = self._method(x) == "cholesky"
        pivots = diagonal(self._root(f) if is_definite else self._lu_parts(f)[0])
        total = _combined(term("stablehlo.log", term("stablehlo.abs", pivots)), ADD, 0)
        if is_definite:
            return term(ADD, total, total)
        return term(SELECT, _any(compare(pivots, "EQ", full(pivots.type, 0))), full(x.type, -math.inf), total)

    def _determinant_sign(self, x: Term, f: Term) -> Term:
        if self._method(x) == "cholesky" and x.type.is_float:
            return full(x.type, 1)
        if self._method(x) == "cholesky":
            return _combined(_direction(diagonal(self._root(f))), MULTIPLY, 1)
        packed, swaps = self._lu_parts(f)[:2]
        pivots = diagonal(packed)
        signs = _direction(pivots)
        signs = term(SELECT, compare(swaps, "EQ", positions(swaps.type, -1)), signs, term(NEGATE, signs))
        is_singular = _any(compare(pivots, "EQ", full(pivots.type, 0)))
        return term(SELECT, is_singular, full(x.type, 0), _combined(signs, MULTIPLY, 1))

    def _cholesky(self, _: Term, f: Term) -> Term:
        return self._root(f)

    def _lu(self, _: Term, f: Term) -> Term:
        return self._lu_parts(f)[0]

    def _pivots(self, _: Term, f: Term) -> Term:
        return self._lu_parts(f)[1]

    def _permutation(self, _: Term, f: Term) -> Term:
        return self._order(f, self._lu_parts(f))

    def _eigenvectors(self, _: Term, f: Term) -> Term:
        return self._eigen(f, 0)

    def _eigenvalues(self, _: Term, f: Term) -> Term:
        return self._eigen(f, 1)


def _nan(type: Type) -> Term:
    return full(type, math.nan if type.is_float else complex(math.nan, math.nan))


def _unless_failed(x: Term, status: Term) -> Term:
    return term(SELECT, spread_over(compare(status, "EQ", full(status.type, 0)), x.type), x, _nan(x.type))


def _combined(x: Term, body: str, neutral: int) -> Term:
    return term(REDUCE, x, full(scalar(x.type), neutral), dimensions=[len(x.type.shape) - 1], body=body)


def _any(x: Term) -> Term:
    return _combined(x, "stablehlo.or", 0)


def _direction(x: Term) -> Term:
    if x.type.is_float:
        return term(SELECT, compare(x, "LT", full(x.type, 0)), full(x.type, -1), full(x.type, 1))
    return term(DIVIDE, x, term(CONVERT, term("stablehlo.abs", x), type=x.type))


def _conjugate(x: Term) -> Term:
    if x.type.is_float:
        return x
    return term("stablehlo.complex", term("stablehlo.real", x), term(NEGATE, term("stablehlo.imag", x)))
