"""JAX's calls are raised, written back and run, on each platform."""

import re
from functools import cache

import numpy as np
import pytest

import congrue
from congrue.engine.rewriting import linear_algebra
from support.matrices import calls, compiled, definite, drawn, jax, lowered

la, lax = jax.numpy.linalg, jax.lax.linalg
CASES = [((), "f8"), ((2,), "c8")]


def everything(a, s, b):
    factor, (values, vectors) = la.cholesky(s), la.eigh(s)
    return (
        la.solve(a, b),
        jax.linear_transpose(lambda b: la.solve(a, b), b)(b)[0],
        *la.slogdet(a),
        factor,
        lax.triangular_solve(factor, b.mT, lower=True, transpose_a=True, conjugate_a=True),
        values,
        abs(vectors),
        lax.tridiagonal_solve(a[..., 0], a[..., 1] + 5, a[..., 2], b),
    )


def arguments(batch, dtype):
    random = np.random.default_rng(0)
    return [
        drawn(random, *batch, 4, 4, dtype=dtype),
        definite(random, *batch, 4, dtype=dtype),
        drawn(random, *batch, 4, 3, dtype=dtype),
    ]


@cache
def rewritten(batch, dtype, platform):
    """The program, the result, and the ops that the rules saw."""
    source, seen = lowered(everything, *arguments(batch, dtype), platform=platform), set()
    write = linear_algebra.write_calls
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            linear_algebra, "write_calls", lambda module, *rest: (seen.update(module.names()), write(module, *rest))
        )
        return source, congrue.optimize(source, generic=True), seen


@pytest.mark.parametrize(("batch", "dtype"), CASES)
def test_what_is_written_back_gives_the_same_bits_and_the_meanings_are_close(batch, dtype):
    source, result, seen = rewritten(batch, dtype, "cpu")
    given = arguments(batch, dtype)
    expected = compiled(source)(*given)
    assert seen.isdisjoint(["stablehlo.custom_call", "stablehlo.while", "stablehlo.sort"])
    assert calls(result.text) == {"getrf": 1, "potrf": 1, "trsm": 5, "heevd" if batch else "syevd": 1, "gtsv": 1}
    for found, wanted in zip(compiled(result.text)(*given), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)
    for found, wanted in zip(congrue.run(result.text, "main", given)[0].results, expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1000 * np.finfo(dtype).eps)


@pytest.mark.parametrize(("platform", "case"), [("cpu", 0), ("cuda", 0), ("rocm", 1)])
def test_the_calls_are_spelled_as_jax_spells_them(platform, case):
    def spellings(text):
        found = re.findall(r'"stablehlo.custom_call"\(.*?\)(.*)', text)
        return {re.sub(r"(called_computations = \[\]|has_side_effect = false), ", "", each) for each in found}

    source, result, seen = rewritten(*CASES[case], platform)
    assert "stablehlo.custom_call" not in seen and "matrix." not in result.text
    assert spellings(result.text) == spellings(source)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_calls_of_other_platforms_compute_the_same(platform):
    def function(a, s, b):
        return la.solve(a, b), la.det(a), la.cholesky(s)

    a, s, b = given = arguments((2,), "f8")
    source = lowered(function, *given, platform=platform)
    text = congrue.optimize(source, generic=True).text
    assert calls(text).keys() == calls(source).keys() and "remainder" not in text
    expected = np.linalg.solve(a, b), np.linalg.det(a), np.linalg.cholesky(s)
    for program in (source, text):
        for found, wanted in zip(congrue.run(program, "main", given)[0].results, expected, strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-12)


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_qr_and_svd_run_as_under_xla(dtype):
    def function(b):
        left, values, right = la.svd(b, full_matrices=False)
        return *la.qr(b), values, left @ right

    b = arguments((2,), dtype)[2]
    source = lowered(function, b)
    for found, wanted in zip(congrue.run(source, "main", [b])[0].results, compiled(source)(b), strict=True):
        np.testing.assert_allclose(found, wanted, atol=100 * np.finfo(dtype).eps)


def test_failures_stay_what_they_were():
    def function(a):
        return la.cholesky(a), *la.slogdet(a)

    singular = np.diag([1.0, -1, 0, 2])
    text = congrue.optimize(lowered(function, singular), generic=True).text
    for factor, sign, log in (compiled(text)(singular), congrue.run(text, "main", [singular])[0].results):
        np.testing.assert_array_equal(factor, np.tril(np.full((4, 4), np.nan)))
        assert (sign, log) == (0, -np.inf)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("operand_layouts = [dense<[0, 1]>", "operand_layouts = [dense<[1, 0]>"),
        (
            "mhlo.backend_config = {uplo = 76 : ui8}",
            'mhlo.backend_config = {uplo = 76 : ui8}, mhlo.sharding = "{replicated}"',
        ),
        ("comparison_direction GE", "comparison_direction LE"),  # the triangle that the call does not write
        ("comparison_direction EQ", "comparison_direction GT"),  # another test of the status
    ],
)
def test_a_call_in_another_form_stays(old, new):
    source = lowered(la.cholesky, np.eye(3))
    assert old in source
    result = congrue.optimize(source.replace(old, new), generic=True)
    assert "raise_linear_algebra" not in result.report.fired and calls(result.text) == {"potrf": 1}


def test_another_loop_over_the_pivots_stays():
    source = lowered(la.solve, np.eye(5), np.ones(5))
    shorter = source.replace("dense<5> : tensor<i64>", "dense<3> : tensor<i64>")
    given = drawn(np.random.default_rng(1), 5, 5)[::-1].copy(), np.arange(5.0)
    (expected,), (whole,) = compiled(shorter)(*given), compiled(source)(*given)
    assert not np.allclose(expected, whole)
    np.testing.assert_array_equal(compiled(congrue.optimize(shorter, generic=True).text)(*given)[0], expected)


def test_a_loop_whose_pivots_change_with_each_trip_stays():
    def trip(i, carried):
        order, a = carried
        packed, pivots, _ = lax.lu(a)
        j = pivots[i]
        return order.at[i].set(order[j]).at[j].set(order[i]), a[::-1] + packed

    a = arguments((), "f8")[0]
    source = lowered(lambda a: jax.lax.fori_loop(0, 4, trip, (jax.numpy.arange(4, dtype="i4"), a)), a)
    for found, wanted in zip(
        compiled(congrue.optimize(source, generic=True).text)(a), compiled(source)(a), strict=True
    ):
        np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("options", [{}, {"default_rules": False}, {"apply": "solving"}])
def test_the_ops_that_a_users_rule_builds_are_written_back(options):
    rules = "transform solving" * ("apply" in options)
    rules += """
        rule by_lu: stablehlo.atan2(a, b) => matrix.solve(matrix.factor(a, method="lu"), b)
        rule by_cholesky: stablehlo.power(a, b) => matrix.solve(matrix.factor(a, method="cholesky"), b)"""
    s = definite(np.random.default_rng(0), 3)
    source = lowered(lambda a, b: (jax.lax.atan2(a, b), jax.lax.pow(a, b)), s, s)
    prices = {"stablehlo.atan2": 1000, "stablehlo.power": 1000}
    text = congrue.optimize(
        source, rules=rules, trust_rules=True, generic=True, cost=lambda head: prices.get(head.key, 1), **options
    ).text
    assert "matrix." not in text and "atan2" in text
    np.testing.assert_allclose(congrue.run(text, "main", [s, s @ s])[0].results[1], s)
