"""`check=True` on the decorator holds each call against `jax.jit`."""

from functools import partial

import numpy as np
import pytest

import congrue
from congrue.engine.verification import Status, Verdict
from congrue.views.markup import fragment
from congrue.views.verdicts import verdict_view

jax = pytest.importorskip("jax", reason="the jax extra is not installed")
jnp, P = jax.numpy, jax.sharding.PartitionSpec

checked = partial(congrue.jax.optimize, check=True)
random = np.random.default_rng(0)
X = random.normal(size=6).astype("f4")


def tampered(function, rule="stablehlo.abs(x) => x", **options):
    """By default it is right unless an argument is negative."""
    return checked(function, rules=f"rule wrong: {rule}", trust_rules=True, default_rules=False, **options)


@pytest.fixture(autouse=True)
def the_checker_sees_nothing(monkeypatch):
    monkeypatch.setattr(congrue.Result, "check", lambda *_: Verdict(Status.TESTED, "blindly"))


def test_every_call_is_compared():
    fast = tampered(lambda x: {"sum": x.sum(), "size": abs(x)})
    assert fast(np.float32([1, 2]))["size"].tolist() == [1, 2]
    with pytest.raises(congrue.CheckFailed, match=r"result 0 at \[1\] is 2.0 under jax.jit and -2.0 here") as raised:
        fast(np.float32([1, -2]))
    assert raised.value.verdict.status == "refuted"
    assert "jax.jit" in fragment(verdict_view(raised.value.verdict))


@pytest.mark.parametrize("kind", ["int32", "bfloat16", "float16", "float32", "complex64"])
def test_a_small_wrong_element_is_not_hidden_by_large_ones(kind):
    with pytest.raises(congrue.CheckFailed, match=r"at \[1\]"):
        tampered(lambda x, y: x + -y, "stablehlo.negate(x) => x")(*jnp.array([[30000, 0], [0, 1]], kind))


def test_a_variance_that_loses_its_digits_is_caught():
    def variance(x):
        return jnp.mean((x - x.mean()) * (x - x.mean()))

    expanded = (
        "stablehlo.multiply(stablehlo.subtract(x, m), stablehlo.subtract(x, m)) => stablehlo.add("
        "stablehlo.multiply(x, stablehlo.subtract(x, stablehlo.add(m, m))), stablehlo.multiply(m, m))"
    )
    fast = tampered(variance, expanded + " ", cost=lambda head: 100 * (head.op.name == "stablehlo.subtract"))
    data = random.normal(size=1000).astype("f4")
    assert fast(data) == pytest.approx(data.var(), rel=1e-4)
    with pytest.raises(congrue.CheckFailed):
        fast(data + 30000)


def test_nan_must_meet_nan():
    data = np.float32([np.nan, np.inf, 1])
    np.testing.assert_array_equal(checked(lambda x: -(-x))(data), data)  # noqa: B002
    with pytest.raises(congrue.CheckFailed, match=r"is nan under jax.jit and 0.0 here"):
        checked(lambda x: x - x, fast_math=True)(data)
    with pytest.raises(congrue.CheckFailed, match=r"is 2.0 under jax.jit and nan here"):
        tampered(lambda x: jnp.sqrt(abs(x)))(-4.0)


@pytest.mark.parametrize("kind", ["float32", "bfloat16"])
def test_rounding_is_no_difference_even_where_sums_cancel(kind):
    def chain(a, b, x):
        return a @ b @ x, (a @ b @ x - a @ (b @ x))[0], jnp.argmax(a @ b @ x, 0)

    a, b = jnp.asarray(random.normal(size=(2, 200, 200)), kind)
    fast, x = checked(chain, fast_math=True), b[:, :20] + 1
    assert (fast(a, b, x)[0] != jax.jit(chain)(a, b, x)[0]).any()


def test_donated_and_static_arguments():
    def scaled(x, mode, *, by):
        return abs(x) * by if mode == "abs" else x

    fast, x = tampered(scaled, donate_argnums=0, static_argnames="mode"), jnp.arange(3.0)
    assert fast(x, "abs", by=2).tolist() == [0, 2, 4]
    assert x.is_deleted()
    with pytest.raises(congrue.CheckFailed):
        fast(-jnp.arange(3.0), mode="abs", by=2)


def test_python_and_effects_run_once():
    traces, calls = [], []

    def drawing(x):
        traces.append(None)
        return x + random.normal()

    def noisy(x):
        jax.debug.callback(calls.append, x)
        return x

    def counting(counter):
        counter[...] += 1

    fast, counter = checked(drawing), jax.new_ref(0)
    assert fast(1.0) == fast(1.0)
    checked(noisy)(X)
    checked(counting)(counter)
    jax.effects_barrier()
    assert (len(traces), len(calls), counter[...]) == (1, 1, 1)


def test_random_keys():
    def sample(key, x):
        return jax.random.split(key), jax.random.normal(key, (3,)) + abs(x)

    fast, key = tampered(sample), jax.random.key(1)
    assert (fast(key, 1.0)[0] == jax.random.split(key)).all()
    with pytest.raises(congrue.CheckFailed, match="result 1"):
        fast(key, -1.0)


def test_transformations():
    weights = jnp.ones((3000, 6))
    fast = tampered(lambda x: (weights @ abs(x)).mean())
    np.testing.assert_allclose(jax.grad(fast)(abs(X)), np.ones(6), rtol=1e-4)
    with pytest.raises(congrue.CheckFailed):
        jax.grad(fast)(-abs(X))
    for traced in (jax.jit(fast), jax.jit(lambda _: fast(abs(X))), lambda x: jax.vmap(fast)(x[None])[0]):
        assert traced(abs(X)) == pytest.approx(abs(X).sum(), rel=1e-4)
    assert jax.grad(lambda w: checked(lambda x: w * x)(2.0))(1.0) == 2


def test_sharded_arguments():
    mesh = jax.make_mesh((2,), ("i",))
    fast, place = tampered(abs), partial(jax.device_put, device=jax.NamedSharding(mesh, P("i")))
    with jax.set_mesh(mesh):
        assert fast(place(abs(X))).tolist() == abs(X).tolist()
        with pytest.raises(congrue.CheckFailed):
            fast(place(-abs(X)))


def test_a_loop_that_waits_for_an_exact_value_still_ends():
    def count_down(steps, x):
        return jax.lax.while_loop(lambda s: s[0] != 0, lambda s: (s[0] - 1, s[1] + abs(x)), (steps, x))[1]

    with pytest.raises(congrue.CheckFailed):
        tampered(count_down)(3.0, -abs(X))
