"""How many times the error of the dense call a structured law has, on ill-conditioned matrices in f32 under XLA.

Each line has the mean and then the worst of that ratio: for a large solution, a small one, and the log-determinant.
"""

import jax
import jax.numpy as jnp
import numpy as np

import congrue.jax

la = jnp.linalg
N, P, Q = 96, 6, 16
BANDED = 144


def by_lu(matrix, b):
    return la.solve(matrix, b), la.slogdet(matrix)[1]


def by_cholesky(matrix, b):
    root = la.cholesky(matrix)
    return jax.scipy.linalg.cho_solve((root, True), b), 2 * jnp.log(jnp.diag(root)).sum()


def only_solve(method):
    return lambda matrix, b: method(matrix, b)[:1]


def turned(random, rows, columns, least):
    """With singular values from 1 down to `least`."""
    left, right = (np.linalg.qr(random.standard_normal((size, columns)))[0] for size in (rows, columns))
    return left * np.geomspace(1, least, columns) @ right


def definite(random, size, least):
    root = turned(random, size, size, least**0.5)
    return root @ root.T


def graded(random, matrix, least):
    scales = least ** random.uniform(0, 0.5, len(matrix))
    return matrix * scales * scales[:, None]


def identity(xp, like, size):
    return xp.eye(size, dtype=like.dtype)


def bands(xp, rows):
    """Each row of the operand is a band, which wraps around if there are more than three."""
    offsets, one = range(-(len(rows) // 2), len(rows) // 2 + 1), identity(xp, rows, rows.shape[1])
    moved = [xp.roll(one, at, 1) if len(rows) > 3 else xp.eye(len(one), k=at, dtype=one.dtype) for at in offsets]
    return sum(row[:, None] * each for row, each in zip(rows, moved))


def smoother(xp, scales, shift):
    steps = bands(xp, xp.stack([-scales * 0 - 1, 2 + shift + scales * 0, scales * 0 - 1]))
    return steps * (scales[:, None] * scales)


def kernel(xp, points):
    return xp.exp(-((points[:, None] - points) ** 2))


def few_zeros(random):
    return np.r_[0, 1e-12, 1e-5, random.uniform(1, 2, N - 3)]


def tiny_diagonal(random, *shape):
    return random.standard_normal(shape) * np.where(np.arange(shape[0]) == shape[0] // 2, 1e-8, 1)[:, None]


# The rule, how the program solves, the matrix, and ways to draw its arguments.
CASES = {
    "one number plus low rank": (
        "diagonal_plus_low_rank", by_cholesky, lambda xp, u, s: u @ u.T + s * identity(xp, u, N),
        [
            lambda r: (r.standard_normal((N, 5)), 1e-3),
            lambda r: (turned(r, N, 5, 1e-4), 1e-5),
            lambda r: (turned(r, N, 5, 1e-3), 5e-7),
            lambda r: (r.standard_normal((N, 5)) * np.r_[1e3, np.ones(N - 1)][:, None], 1e-2),
        ],
    ),
    "diagonal plus low rank": (
        "diagonal_plus_low_rank", by_lu, lambda xp, d, u, v: xp.diag(d) + u @ v.T,
        [
            lambda r: (few_zeros(r), r.standard_normal((N, 5)), r.standard_normal((N, 5))),
            lambda r: (10 ** r.uniform(-5, 0, N), u := turned(r, N, 5, 1e-3), u),
            lambda r: (1e-7 * r.uniform(1, 2, N), u := turned(r, N, 5, 0.5), u),
        ],
    ),
    "kronecker": (
        "kronecker_product", by_lu, lambda xp, a, b: xp.kron(a, b),
        [lambda r: (turned(r, P, P, 1e-2), turned(r, Q, Q, 1e-3))],
    ),
    "kronecker plus diagonal": (
        "kronecker_sum", by_cholesky, lambda xp, w, x, d: xp.kron(w @ w.T, kernel(xp, x)) + xp.diag(xp.repeat(d, Q)),
        [
            lambda r: (r.standard_normal((P, P)), r.standard_normal(Q), 1e-3 * r.uniform(1, 2, P)),
            lambda r: (turned(r, P, P, 0.1), np.arange(Q) * 0.6, np.r_[0, np.ones(P - 1)]),
        ],
    ),
    "kronecker plus diagonal, checked": (
        "kronecker_sum", by_cholesky, lambda xp, a, b, s: xp.kron(a, b) + s * identity(xp, a, 2 * P * Q),
        [
            lambda r: (definite(r, 2 * P, 1e-2), kernel(np, r.standard_normal(Q)), 1e-4),
            lambda r: (graded(r, definite(r, 2 * P, 0.1), 1e-8), graded(r, definite(r, Q, 0.1), 1e-8), 1e-12),
        ],
    ),
    "tridiagonal": (
        "tridiagonal_matrix", only_solve(by_lu), bands,
        [lambda r: (tiny_diagonal(r, 3, N),), lambda r: (r.standard_normal((3, N)),)],
    ),
    "definite tridiagonal": (
        "tridiagonal_matrix", only_solve(by_cholesky), smoother,
        [lambda r: (10 ** r.uniform(-4, 0, N), 1e-3)],
    ),
    "band that wraps around": (
        "banded_matrix", by_lu, bands,
        [lambda r: (tiny_diagonal(r, 5, BANDED),), lambda r: (r.standard_normal((5, BANDED)),)],
    ),
    "block triangular": (
        "block_matrix", by_lu, lambda xp, a, b, c: xp.block([[a, xp.zeros_like(b)], [b, c]]),
        [lambda r: (turned(r, 48, 48, 1e-3), r.standard_normal((48, 48)), turned(r, 48, 48, 1e-2))],
    ),
}  # fmt: skip


def jitted(function, rule, arguments):
    """The function as it is, and rewritten by this rule among others."""
    rewritten = congrue.jax.optimize(function, fast_math=True)
    rewritten(*arguments)
    assert rewritten.result.report.fired[rule]
    return jax.jit(function), rewritten


def losses(name, draws, prepare=jitted):
    """For each way to draw and each result, the rewritten program's error over the original's."""
    rule, method, matrix, ways = CASES[name]
    random = np.random.default_rng(0)

    def drawn(way):
        given = [np.asarray(each, "f4") for each in way(random)]
        whole = matrix(np, *[each.astype("f8") for each in given])
        # One right-hand side has a large solution, and the other a small one.
        b = np.stack([random.standard_normal(len(whole)), whole @ random.standard_normal(len(whole))], 1).astype("f4")
        return [b, *given], np.linalg.solve(whole, b), np.linalg.slogdet(whole)[1]

    def function(b, *given):
        return method(matrix(jnp, *given), b)

    programs = prepare(function, rule, drawn(ways[0])[0])

    def errors(program, arguments, x, logarithm):
        found, *others = map(np.asarray, program(*arguments))
        own = np.linalg.norm(found - x, axis=0) / np.linalg.norm(x, axis=0)
        return [*own, *[abs(each - logarithm) + 1e-7 * abs(logarithm) for each in others]]

    for way in ways:
        before, after = np.array(
            [[errors(each, *case) for each in programs] for case in map(drawn, [way] * draws)]
        ).swapaxes(0, 1)
        assert np.isfinite(before).all()
        yield np.exp(np.log(after / before).mean(0)), after.max(0) / before.max(0)


if __name__ == "__main__":
    for case in CASES:
        for mean, worst in losses(case, 40):
            print(f"{case:34}", mean.round(2), worst.round(2))
