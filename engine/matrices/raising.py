"""Replaces JAX's calls of LAPACK and its like, with what JAX writes around them, by pure ops.

Nothing here changes a result, and all of it is written back as the same calls. A call that is used in any other way
than JAX's stays as it is.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from congrue.engine.dialects.stablehlo import lapack
from congrue.engine.einsum.factors import ADD, LAYOUTS, SELECT, SUBTRACT, beneath_layouts
from congrue.engine.einsum.stablehlo import filled
from congrue.engine.heads import Head
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.matrices import pivoting
from congrue.engine.matrices.editing import Editor
from congrue.engine.matrices.spellings import (
    CHOLESKY,
    FACTOR,
    LU,
    PERMUTATION,
    PIVOTS,
    TRIANGULAR_SOLVE,
    compared_with,
    in_lower_triangle,
    is_nan,
    repeated_number,
)
from congrue.engine.ops import IllTyped
from congrue.engine.terms import Term, leaf, term
from congrue.engine.views.reshapes import proper

PORTABLE_CHOLESKY = "stablehlo.cholesky"


class _Raised(NamedTuple):
    values: dict[Value, Term]
    unneeded: Sequence[Op] = ()  # what used the call, and is used by nothing once the values are replaced
    factor: Term | None = None


def priced_as(op: Op) -> Head | None:
    """The op that does the work of a known call."""
    call = lapack.read(op)
    if call is None or call.routine.name not in ("getrf", "potrf", "syevd", "trsm", "gtsv"):
        return None
    operands, methods = [leaf(each.type) for each in op.operands], {"getrf": "lu", "potrf": "cholesky", "syevd": "eigh"}
    with suppress(IllTyped):
        if call.routine.name == "trsm":
            return term(TRIANGULAR_SOLVE, *operands, **call.as_triangular_solve).head
        if call.routine.name == "gtsv":
            return term("matrix.tridiagonal_solve", *operands).head
        return term(FACTOR, *operands, method=methods[call.routine.name]).head
    return None


class Raiser:
    def __init__(self, editor: Editor, fired: Counter[str]) -> None:
        self.editor, self.fired = editor, fired
        self.users: dict[Value, list[Op]] = defaultdict(list)
        for op in editor.function.walk():
            for value in op.operands:
                self.users[value].append(op)

    def run(self) -> None:
        editor, has_pivots = self.editor, False
        for op in editor.ops():
            raised = None
            if op.name == pivoting.WHILE and has_pivots:
                found = pivoting.permutation_by(op, editor)
                raised = found and _Raised(dict([found]))
            elif op.name == PORTABLE_CHOLESKY:
                raised = self._portable_cholesky(op)
            elif (call := lapack.read(op)) and lapack.is_plain(op) and all(each.type.size for each in op.operands):
                raised = _CALLS.get(call.routine.name, lambda *_: None)(self, op, call)
                has_pivots |= call.routine.name == "getrf"
            if raised:
                self.fired["raise_linear_algebra"] += 1
                if raised.factor:
                    editor.write(raised.factor, op)
                for value, new in raised.values.items():
                    editor.replace(value, new)
                editor.remove([*raised.unneeded, *[op] * (op.name != pivoting.WHILE)])
        editor.finish()

    def _factor(self, op: Op, method: str) -> Term:
        return term(FACTOR, self.editor.term(op.operands[0]), method=method)

    def _masked(self, status: Value, direction: str, results: Sequence[Value]) -> tuple[dict[Op, int], list[Op]] | None:
        """The selects that put NaN for a result where the status is bad, each with that result's place, and all the
        ops from the status to them. None if the status is used in another way."""
        editor, selects, ops = self.editor, dict[Op, int](), list(self.users[status])
        if not all(len(op.results) == 1 and compared_with(editor.term(op.results[0]), direction, 0) for op in ops):
            return None
        for op in ops:
            for user in () if op in selects else self.users[op.results[0]]:
                made = editor.term(user.results[0]) if len(user.results) == 1 else None
                if made and made.key == SELECT and user.operands[1] in results and is_nan(made.args[2]):
                    core, places = beneath_layouts(made.args[0])
                    if [each for each in places if each is not None] != list(proper(core.type.shape)):
                        return None
                    selects[user] = results.index(user.operands[1])
                elif not (made and made.key in LAYOUTS):
                    return None
                ops.append(user)
        return selects, ops

    def _only_masked(self, op: Op, places: Sequence[int]) -> tuple[dict[Op, int], list[Op]] | None:
        """The same, where only these results are used, and only so."""
        *results, status = op.results
        found = self._masked(status, "EQ", results)
        if found and all(
            at in places and user in found[0] for at, each in enumerate(results) for user in self.users[each]
        ):
            return found
        return None

    def getrf(self, op: Op, call: lapack.Call) -> _Raised | None:
        if len(set(op.operands[0].type.shape[-2:])) > 1:
            return None
        packed, swaps, last = op.results
        factor = self._factor(op, "lu")
        lu, pivots = term(LU, factor), term(PIVOTS, factor)
        if call.routine.platform == "tpu":
            return _Raised({packed: lu, swaps: pivots, last: term(PERMUTATION, factor)}, factor=factor)
        # The status is negative only for arguments that no call of this form has.
        if (masked := self._masked(last, "GE", [packed])) is None:
            return None
        values = {packed: lu, swaps: term(ADD, pivots, filled(pivots.type, 1))}
        values |= {select.results[0]: lu for select in masked[0]}
        for user in self.users[swaps]:
            if user.name == SUBTRACT and repeated_number(self.editor.term(user.operands[1])) == 1:
                values[user.results[0]] = pivots
        # They are written here, so that they dominate all their uses.
        for each in (factor, lu, pivots):
            self.editor.write(each, op)
        return _Raised(values, masked[1])

    def permutation(self, op: Op, _: lapack.Call) -> _Raised | None:
        pivots = self.editor.term(op.operands[0])
        if pivots.key != PIVOTS or pivots.type is not op.results[0].type:
            return None
        return _Raised({op.results[0]: term(PERMUTATION, *pivots.args)})

    def _cholesky(self, op: Op, factors: Sequence[Value], unneeded: Sequence[Op]) -> _Raised | None:
        """The other triangle is the library's, so only the lower may be read."""
        users = [user for each in factors for user in self.users[each]]
        for user in users:
            kept = in_lower_triangle(self.editor.term(user.results[0])) if user.name == SELECT else None
            if kept is None or self.editor.value(kept) not in factors:
                return None
        factor = self._factor(op, "cholesky")
        return _Raised({user.results[0]: term(CHOLESKY, factor) for user in users}, [*unneeded, *users], factor)

    def potrf(self, op: Op, call: lapack.Call) -> _Raised | None:
        masked = self._only_masked(op, [0]) if call.is_lower else None
        return masked and self._cholesky(op, [select.results[0] for select in masked[0]], masked[1])

    def _portable_cholesky(self, op: Op) -> _Raised | None:
        made = self.editor.term(op.results[0])
        fits = made.key == op.name and made.attrs["lower"] and made.type.element in lapack.PREFIXES
        return (
            self._cholesky(op, op.results, []) if fits and made.type.size and made.args[0].type is made.type else None
        )

    def trsm(self, op: Op, call: lapack.Call) -> _Raised:
        operands = map(self.editor.term, op.operands)
        return _Raised({op.results[0]: term(TRIANGULAR_SOLVE, *operands, **call.as_triangular_solve)})

    def syevd(self, op: Op, call: lapack.Call) -> _Raised | None:
        is_usual = call.is_lower and call.settings.get("mode", "V") == "V" and not call.settings.get("algorithm")
        if not is_usual or (masked := self._only_masked(op, [0, 1])) is None:
            return None
        factor, parts = self._factor(op, "eigh"), ("matrix.eigenvectors", "matrix.eigenvalues")
        return _Raised(
            {select.results[0]: term(parts[at], factor) for select, at in masked[0].items()}, masked[1], factor
        )

    def gtsv(self, op: Op, call: lapack.Call) -> _Raised | None:
        def solved() -> Term:
            return term("matrix.tridiagonal_solve", *map(self.editor.term, op.operands))

        if call.routine.platform != "cpu":
            return _Raised({op.results[0]: solved()}) if (op.operands[0].type.shape[-1] or 0) > 2 else None
        masked = self._only_masked(op, [3])
        return masked and _Raised({select.results[0]: solved() for select in masked[0]}, masked[1])


_CALLS: dict[str, Callable[[Raiser, Op, lapack.Call], _Raised | None]] = {
    each.__name__: each
    for each in (Raiser.getrf, Raiser.permutation, Raiser.potrf, Raiser.trsm, Raiser.syevd, Raiser.gtsv)
}
