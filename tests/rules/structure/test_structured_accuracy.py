"""The laws whose textbook forms are unstable lose at most a digit. `benchmarks/structured.py` has all laws."""

import numpy as np
import pytest

import congrue
from support.matrices import compiled, jax

pytest.importorskip("jax", reason="the jax extra is not installed")

from structured import losses


def quickly_compiled(function, rule, arguments):
    source = jax.jit(function).lower(*arguments).compiler_ir().operation.get_asm(print_generic_op_form=True)
    result = congrue.optimize(source, fast_math=True)
    assert result.report.fired[rule]
    return compiled(source), compiled(result.text)


@pytest.mark.parametrize("name", ["one number plus low rank", "diagonal plus low rank", "kronecker plus diagonal"])
def test_at_most_a_digit_is_lost(name):
    for mean, worst in losses(name, 6, quickly_compiled):
        assert (mean < 10).all() and (worst < 10).all()


def near_identity(size):
    noise = np.random.default_rng(size).normal(size=(size, size)) / 30
    return np.eye(size) + noise + noise.T


def graded_beside_the_diagonal(size):
    scales = np.random.default_rng(3).permutation(np.geomspace(1e-2, 1e3, size))
    return np.where(np.eye(size), 1, near_identity(size) * np.outer(scales, scales))


@pytest.mark.parametrize(
    ("rule", "matrix", "a", "b"),
    [
        ("kronecker_product", lambda xp, a, b: xp.kron(a, b), 1e12 * near_identity(8), 1e-12 * near_identity(10)),
        (
            "kronecker_sum",
            lambda xp, a, b: xp.kron(a, xp.eye(10, dtype="f4")) + xp.kron(xp.eye(8, dtype="f4"), b),
            near_identity(8) + 1e4 * np.eye(8),
            near_identity(10) - (1e4 + 1) * np.eye(10),
        ),
        (
            "kronecker_sum",
            lambda xp, a, b: xp.kron(a, b) + xp.kron(xp.diag(a[0] + 1), xp.eye(10, dtype="f4")),
            near_identity(8),
            graded_beside_the_diagonal(10),
        ),
    ],
)
def test_the_scales_of_kronecker_factors_cost_no_digits(rule, matrix, a, b):
    arguments = a.astype("f4"), b.astype("f4")
    _, after = quickly_compiled(lambda a, b: jax.numpy.linalg.slogdet(matrix(jax.numpy, a, b))[1], rule, arguments)
    expected = np.linalg.slogdet(matrix(np, *[each.astype("f8") for each in arguments]))[1]
    np.testing.assert_allclose(after(*arguments)[0], expected, rtol=2e-7, atol=1e-5)
