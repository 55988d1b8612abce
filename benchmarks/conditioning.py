"""The digits that the laws of solves lose on ill-conditioned inputs under XLA, against extended precision.

python benchmarks/conditioning.py
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jax.scipy.linalg as jsl
import numpy as np
from jax.numpy.linalg import cholesky, inv, slogdet, solve

import congrue

CONDITIONS = {"f4": (1e2, 1e5), "f8": (1e4, 1e8, 1e12)}
GENERAL, DEFINITE = ("spread", "one small", "rows scaled", "columns scaled"), ("definite", "kernel")


def exactly(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, Any]:
    """The solution and the logarithm of the determinant's size, by elimination with complete pivoting."""
    rows, order, size = np.column_stack([a, b]), np.arange(len(a)), len(a)
    for at in range(size):
        row, column = at + np.array(divmod(abs(rows[at:, at:size]).argmax(), size - at))
        rows[[at, row]], order[[at, column]] = rows[[row, at]], order[[column, at]]
        rows[:, [at, column]] = rows[:, [column, at]]
        rows[at + 1 :, at:] -= np.outer(rows[at + 1 :, at] / rows[at, at], rows[at, at:])
    x = rows[:, size:]
    for at in reversed(range(size)):
        x[at] = (x[at] - rows[at, at + 1 : size] @ x[at + 1 :]) / rows[at, at]
    return x[order.argsort()].reshape(b.shape), np.log(abs(rows.diagonal())).sum()


def under(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return exactly(a, b)[0]


def likelihood(a: Any, v: Any) -> Any:
    root = cholesky(a)
    return -v @ jsl.cho_solve((root, True), v) / 2 - jnp.log(jnp.diag(root)).sum()


def likelihood_gradient(a: np.ndarray, _: np.ndarray, v: np.ndarray) -> np.ndarray:
    solved = under(a, np.column_stack([v, np.eye(len(a))]))
    return (np.outer(solved[:, 0], solved[:, 0]) - solved[:, 1:]) / 2


def kalman_term(s: Any, b: Any, solved: Callable[[Any, Any], Any]) -> Any:
    gain = solved((s + s.T) / 2 + s.dtype.type(2**-40) * np.eye(len(s), dtype=s.dtype), b)
    taken = gain.T @ s @ gain
    return taken + taken.T


def with_jitter(scales: np.ndarray) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """A Kalman term whose rows and columns are scaled, so that some or all are far below the jitter."""

    def term(a: Any, b: Any, solved: Callable[[Any, Any], Any]) -> Any:
        own = scales.astype(a.dtype)
        return kalman_term(a * np.outer(own, own), b, solved)

    return lambda a, b, v: term(a, b, by_cholesky), lambda a, b, v: term(a, b, under)


def by_cholesky(a: Any, b: Any) -> Any:
    return jsl.cho_solve((jsl.cholesky(a, lower=True), True), b)


class Case(NamedTuple):
    """Both take a matrix that is ill conditioned, another matrix and a vector. The first result counts."""

    rule: str
    kinds: Sequence[str]
    function: Callable[..., Any]
    reference: Callable[..., Any]
    size: int = 24


CASES = [
    Case("solve_for_the_product", GENERAL, lambda a, b, v: inv(a) @ v, lambda a, b, v: under(a, v)),
    Case("solve_for_the_product", GENERAL, lambda a, b, v: solve(a, b) @ v, lambda a, b, v: under(a, b @ v)),
    Case("solve_for_the_other_operand", GENERAL, lambda a, b, v: v @ inv(a), lambda a, b, v: under(a.T, v)),
    Case("solve_for_the_other_operand", GENERAL, lambda a, b, v: v @ solve(a, b), lambda a, b, v: under(a.T, v) @ b),
    Case("solve_for_some_rows", GENERAL, lambda a, b, v: solve(a, b)[3], lambda a, b, v: under(a, b)[3]),
    Case(
        "solve_for_one_factor",
        GENERAL,
        lambda a, b, v: solve(a, jnp.outer(b[:, 0], v)),
        lambda a, b, v: np.outer(under(a, b[:, 0]), v),
    ),
    Case("add_before_solving", GENERAL, lambda a, b, v: solve(a, b) - solve(a, b.T), lambda a, b, v: under(a, b - b.T)),
    Case("cancel_solve", GENERAL, lambda a, b, v: a @ solve(a, b), lambda a, b, v: b),
    Case(
        "solve_with_transpose",
        GENERAL,
        lambda a, b, v: (solve(a.T, v), solve(a, v)),
        lambda a, b, v: under(a.T, v),
    ),
    Case(
        "determinant_of_transpose",
        GENERAL,
        lambda a, b, v: slogdet(a.T)[1] + slogdet(a)[1],
        lambda a, b, v: 2 * exactly(a, v)[1],
    ),
    Case("solve_halfway", DEFINITE, lambda a, b, v: b.T @ by_cholesky(a, b), lambda a, b, v: b.T @ under(a, b)),
    *[
        Case("cancel_solve_in_symmetric_part", DEFINITE, *with_jitter(2.0 ** -np.resize(powers, 24)))
        for powers in (0, 17, 19, 30, [0, 30])
    ],
    Case("close_cholesky_gradient", DEFINITE, lambda a, b, v: jax.grad(likelihood)(a, v), likelihood_gradient),
    Case(
        "invert_in_strips",
        DEFINITE,
        lambda a, b, v: by_cholesky(a, jnp.eye(len(a), dtype=a.dtype)),
        lambda a, b, v: under(a, np.eye(len(a))),
        128,
    ),
    Case("try_cholesky", ["root"], lambda a, b, v: solve(a.T @ a, v), lambda a, b, v: under(a.T @ a, v), 192),
]


def matrix(kind: str, size: int, condition: float, random: np.random.Generator) -> np.ndarray:
    left, right = np.linalg.qr(random.standard_normal((2, size, size)))[0]
    values = np.geomspace(1, 1 / condition, size)
    if kind == "kernel":
        points = random.standard_normal(size)
        return np.exp(-((points[:, None] - points) ** 2)) + size / 2 / condition * np.eye(size)
    if kind == "definite":
        return (made := left * values @ left.T) / 2 + made.T / 2
    if kind.endswith("scaled"):
        scaled = random.permutation(values)[:, None] * left
        return scaled if kind == "rows scaled" else scaled.T
    return (
        left * {"spread": values, "root": values**0.5, "one small": np.r_[[1] * (size - 1), values[-1]]}[kind] @ right
    )


class Loss(NamedTuple):
    digits: float  # by which the largest error over the draws has grown
    inputs: str


def losses(case: Case, dtype: str, conditions: Sequence[float], draws: int) -> Iterator[Loss]:
    """The right-hand sides are random, or else lie where the matrix is largest, so that the solution is small."""
    random, size = np.random.default_rng(0), case.size
    programs = jax.jit(case.function), congrue.jax.optimize(case.function, fast_math=True, time_limit=100)
    for kind in case.kinds:
        for condition, is_small in [(each, is_small) for each in conditions for is_small in (False, True)]:
            errors = []
            for _ in range(draws):
                a, sides = matrix(kind, size, condition, random), random.standard_normal((size, size + 1))
                sides = a @ sides if is_small else sides
                given = [each.astype(dtype) for each in (a, sides[:, 1:], sides[:, 0])]
                exact = case.reference(*[each.astype(np.longdouble) for each in given])
                with jax.enable_x64():
                    results = [np.asarray(jax.tree.leaves(run(*given))[0]) for run in programs]
                errors.append([abs(each - exact).max() / abs(exact).max() for each in results])
            before, after = np.maximum(np.max(errors, 0), np.finfo(dtype).eps)
            yield Loss(float(np.log10(after / before)), f"{dtype}, {kind}, {condition:.0e}{', small' * is_small}")
    assert programs[1].result.report.fired[case.rule], f"{case.rule} did not fire"


def main() -> None:
    for case in CASES:
        found = [each for dtype, conditions in CONDITIONS.items() for each in losses(case, dtype, conditions, 4)]
        worst = max(found, key=lambda each: np.nan_to_num(each.digits, nan=np.inf))
        print(f"{case.rule:32} loses at most {worst.digits:5.1f} digits ({worst.inputs})")


if __name__ == "__main__":
    main()
