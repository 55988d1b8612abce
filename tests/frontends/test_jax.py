"""The decorator against plain JAX, under each transformation."""

import copy
import gc
import subprocess
import sys
import weakref
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

import congrue

pytestmark = pytest.mark.usefixtures("brief_verification")

jax = pytest.importorskip("jax", reason="the jax extra is not installed")
jnp, P = jax.numpy, jax.sharding.PartitionSpec
optimize = congrue.jax.optimize

# A wrong rule shows in the numbers wherever the rewritten program, and not the original, is what runs.
WRONG = "rule drop_cosine:\n    stablehlo.cosine(x) => x\n"
tampered = partial(optimize, rules=WRONG, trust_rules=True, default_rules=False)

random = np.random.default_rng(0)
A, B = random.normal(size=(2, 6, 6)).astype("f4")
X = random.normal(size=6).astype("f4")


def assert_same(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected)):
        assert jax.typeof(ours) == jax.typeof(theirs)
        np.testing.assert_allclose(ours, theirs, rtol=2e-4, atol=2e-5)


def loss(x):
    return jnp.tanh(A @ B @ x.reshape(2, 3).reshape(6) / 4).sum() + (x[::-1][::-1] ** 3).mean()


TRANSFORMS = {
    "alone": lambda f: f,
    "jit": lambda f: jax.jit(lambda x: f(x) * f(2 * x)),
    "grad": jax.grad,
    "jit of value_and_grad": lambda f: jax.jit(jax.value_and_grad(f)),
    "jvp": lambda f: lambda x: jax.jvp(f, (x,), (x + 1,)),
    "linearize": lambda f: lambda x: jax.linearize(f, x)[1](x + 1),
    "hessian": lambda f: jax.jit(jax.hessian(f)),
    "grad of grad": lambda f: jax.jit(jax.grad(lambda x: jax.grad(f)(x) @ x)),
    "vmap": lambda f: lambda x: jax.vmap(f, in_axes=1)(A + x),
    "vmap of grad": lambda f: lambda x: jax.vmap(jax.grad(f))(A + x),
    "grad of checkpoint": lambda f: jax.jit(jax.grad(jax.checkpoint(f))),
    "grad of scan": lambda f: jax.jit(jax.grad(lambda x: jax.lax.scan(lambda c, r: (c + f(r * x), c), 0.0, A)[0])),
    "cond": lambda f: lambda x: jax.lax.cond(x[0] > 0, f, jnp.sum, x),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_it_agrees_with_the_plain_function(name):
    fast = optimize(loss, fast_math=True)
    assert_same(TRANSFORMS[name](fast)(X), TRANSFORMS[name](jax.jit(loss))(X))
    assert any(each.after.ops < each.before.ops for each in fast.results)


def test_what_runs_is_the_rewritten_program():
    cosine, sine = tampered(jnp.cos), tampered(lambda x: jnp.sin(x).sum())
    for found in (cosine(X), jax.jit(cosine)(X), jax.vmap(cosine)(X), jax.grad(sine)(X), jax.jacfwd(sine)(X)):
        np.testing.assert_array_equal(found, X)


@pytest.mark.parametrize("transform", [lambda f: f, jax.grad, jax.value_and_grad, partial(jax.vmap, in_axes=(0, None))])
def test_xla_is_left_less_arithmetic(transform):
    def f(a, b):
        return jnp.trace(a @ b) ** 2

    def flops(function):
        batch = (2,) if isinstance(transform, partial) else ()
        shapes = jax.ShapeDtypeStruct((*batch, 128, 128), "f4"), jax.ShapeDtypeStruct((128, 128), "f4")
        return jax.jit(transform(function)).lower(*shapes).compile().cost_analysis()["flops"]

    assert 20 * flops(optimize(f, fast_math=True)) < flops(f)


def test_a_gradient_saves_no_product_that_rewriting_avoids():
    def f(a, b, x):
        return jnp.tanh(a @ b @ x).sum()

    a, x = random.normal(size=(64, 64)).astype("f4") / 8, random.normal(size=64).astype("f4")
    fast = optimize(f, fast_math=True)
    assert_same(jax.grad(fast, (0, 2))(a, a.T, x), jax.grad(f, (0, 2))(a, a.T, x))
    assert fast.results[0].after.work.flops < 64**3 and "-> tensor<f32>, sym_name" in fast.results[0].source


def test_rules_stay_inside_their_function():
    def f(x):
        return jnp.cos(x)

    found = jax.jit(lambda x: (tampered(f)(x), optimize(f)(x), jax.jit(f)(x), f(x)))(X)
    np.testing.assert_allclose(found, [X, *[np.cos(X)] * 3], rtol=1e-6)


def test_a_traced_call_outlives_the_decorated_function():
    traced = jax.jit(lambda x: tampered(jnp.cos)(x)).trace(X)
    gc.collect()
    np.testing.assert_array_equal(traced.lower().compile()(X), X)


def test_a_function_is_freed_with_its_decorator():
    def f(x):
        return A @ x

    optimize(f)(X)
    alive = weakref.ref(f)
    del f
    gc.collect()
    assert alive() is None


def test_custom_derivatives_are_kept():
    @jax.custom_vjp
    def clipped(x):
        return x

    clipped.defvjp(lambda x: (x, None), lambda _, g: (jnp.clip(g, -0.5, 0.5),))

    @jax.custom_jvp
    def rounded(x):
        return jnp.round(x)

    rounded.defjvp(lambda primals, tangents: (rounded(*primals), 3 * tangents[0]))
    gradient = jax.grad(optimize(lambda x: (9 * clipped(x) + rounded(x) + jax.lax.stop_gradient(x)).sum()))
    np.testing.assert_array_equal(gradient(X), np.full(6, 3.5))
    np.testing.assert_array_equal(jax.jvp(optimize(rounded), (X,), (X,))[1], 3 * X)


def test_a_guard_that_only_the_derivative_needs_is_kept():
    safe = optimize(lambda x: jnp.where(x > 0, jnp.sqrt(jnp.where(x > 0, x, 1.0)), 0.0))
    assert (jax.grad(safe)(0.0), jax.grad(safe)(4.0)) == (0, 0.25)


def test_pytrees_keywords_and_static_arguments():
    def f(layer, mode, *, scale, times=1, nothing=None):
        y = layer["w"] @ layer["x"][0] * scale
        return {"y": y if mode == "plain" else -y, "copies": [layer["x"][0]] * times, "none": nothing}

    options = {"static_argnums": 1, "static_argnames": ("mode", "times")}
    fast, plain, layer = optimize(f, **options), jax.jit(f, **options), {"w": A, "x": (X, 1)}
    assert_same(fast(layer, "plain", scale=2), plain(layer, "plain", scale=2))
    assert_same(fast(layer, mode="other", scale=X, times=2), plain(layer, mode="other", scale=X, times=2))


@pytest.mark.parametrize(
    ("f", "args"),
    [
        (lambda x, s: (x * s, s + 1, s, 2.0, 3, True), (X.astype("f2"), 2.0)),
        (lambda z, n: (z * z.conj(), n // 2, n > 1), (X + 1j * X, np.arange(4, dtype="u1"))),
        (lambda x: (x.astype(jnp.bfloat16) * 2).astype("f4")[:0], (X,)),
        (lambda unused: None, (X,)),
        (lambda: jnp.arange(3), ()),
    ],
)
def test_types_and_weak_types_are_those_of_jit(f, args):
    fast = optimize(f)
    assert_same(fast(*args), jax.jit(f)(*args))
    assert fast.result_for(*args).after.ops < 20


def test_double_precision():
    with jax.enable_x64(True):
        assert optimize(lambda x: x + 1e-12)(np.float64(1)) == 1 + 1e-12


def test_closed_over_arrays_and_tracers():
    weights = random.normal(size=(6, 1000)).astype("f4")

    def outer(wrap, x):
        return wrap(lambda y: ((y * x) @ A @ weights).mean())(x + 1)

    assert_same(jax.grad(partial(outer, optimize))(X), jax.grad(partial(outer, jax.jit))(X))
    assert len(optimize(lambda x: x @ weights).result_for(X).source) < 1000


def test_methods():
    @dataclass(frozen=True)
    class Model:
        power: int

        @optimize(static_argnums=0)
        def apply(self, x):
            """Raise to the power."""
            return x**self.power

        def plain(self, x):
            return x + self.power

    np.testing.assert_allclose([Model(2).apply(X), Model.apply(Model(3), X)], [X**2, X**3], rtol=1e-6)
    np.testing.assert_array_equal(optimize(Model(2).plain)(X), X + 2)
    assert (Model.apply.__name__, Model.apply.__doc__) == ("apply", "Raise to the power.")
    assert len(Model(2).apply.results) == 2


def test_each_shape_is_traced_and_rewritten_once():
    shapes = []

    @optimize
    def f(x):
        shapes.append(x.shape)
        return x.T.T + x

    assert f.result is None
    for x in (X, A, X, B):
        f(x)
    first = f.results[0]
    assert shapes == [(6,), (6, 6)] and len(f.results) == 2 and "6x6" in f.result.source
    assert f.result_for(jax.ShapeDtypeStruct((6,), "f4")) is first
    assert "stablehlo.add %arg0, %arg0" in congrue.jax.readable(first.text)
    np.testing.assert_array_equal(copy.deepcopy(f)(X), 2 * X)
    f.clear_cache()
    f(X)
    assert f.results != [first] and len(f.results) == 1


def test_permissions():
    def f(x):
        return x + 0.0

    counts = [optimize(f, **options).result_for(X).after.ops for options in ({"allow": "nsz"}, {"fast_math": True}, {})]
    assert counts[0] == counts[1] == 0 < counts[2]


def test_check():
    fast = optimize(lambda x: jnp.tanh(x[::-1][::-1]), check=True)
    fast(X)
    assert fast.result.verdict.status in ("tested", "proved")
    with pytest.raises(congrue.CheckFailed):
        tampered(jnp.cos, check=True)(X)
    with pytest.raises(congrue.CongrueError, match="drop_cosine"):
        optimize(jnp.cos, rules=WRONG)(X)


def test_custom_calls_and_random_keys():
    def f(key, a):
        key, other = jax.random.split(key)
        factor = jnp.linalg.cholesky(a @ a.T + jnp.eye(6))
        return key, factor @ jax.random.uniform(other, (6,)), jnp.sort(a[0]), jax.lax.top_k(a[0], 2)

    (key, *found), (same, *expected) = (wrap(f)(jax.random.key(1), A) for wrap in (optimize, jax.jit))
    assert key == same
    assert_same(found, expected)


def test_effects_happen_once_and_in_order():
    seen = []

    def log(name, x):
        jax.debug.callback(lambda value: seen.append((name, float(value))), x, ordered=True)

    @optimize
    def f(x):
        log("first", x)
        log("twin", x)
        log("twin", x)
        return x * jax.pure_callback(np.square, jax.ShapeDtypeStruct((), "f4"), jax.lax.stop_gradient(x))

    @jax.jit
    def outer(x):
        log("before", x)
        y = jax.grad(f)(x + 1)
        log("after", y)

    outer(2.0)
    jax.effects_barrier()
    assert seen == [("before", 2), ("first", 3), ("twin", 3), ("twin", 3), ("after", 9)]


def test_references_and_checkify():
    from jax.experimental import checkify

    @optimize
    def add_to(total, x):
        total[...] += x

    total = jax.new_ref(jnp.ones(6))
    add_to(total, X)
    np.testing.assert_array_equal(total[...], X + 1)
    error, _ = checkify.checkify(optimize(jnp.log), errors=checkify.nan_checks)(-1.0)
    assert "nan" in error.get()


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
def test_shardings_and_collectives(kind):
    if jax.device_count() < 2:
        pytest.skip("JAX has one device")
    mesh = jax.make_mesh((2,), ("i",), axis_types=(getattr(jax.sharding.AxisType, kind),))
    rows, columns = (jax.NamedSharding(mesh, spec) for spec in (P("i"), P(None, "i")))
    move = jax.lax.with_sharding_constraint if kind == "Auto" else jax.reshard
    spread = partial(jax.shard_map, mesh=mesh, in_specs=P("i"), out_specs=P())

    def total(x):
        return jax.lax.psum(x.T.T @ B, "i")

    def program(wrap, x):
        moved = wrap(lambda x: move(x.T.T * 2, columns))(x)
        return moved, wrap(spread(total))(x), jax.jit(spread(wrap(total)))(x)

    with jax.set_mesh(mesh):
        found, expected = (program(wrap, jax.device_put(A, rows)) for wrap in (optimize, jax.jit))
    assert_same(found, expected)
    assert found[0].sharding.is_equivalent_to(columns, 2)


def test_a_named_batch_axis():
    centred = optimize(lambda x: x @ B - jax.lax.pmean(x @ B, "batch"))
    assert_same(jax.vmap(centred, axis_name="batch")(A), jnp.asarray(A @ B - (A @ B).mean(0)))


def test_donation_export_and_disable_jit():
    x = jnp.array(X)
    optimize(jnp.negative, donate_argnums=0)(x)
    assert x.is_deleted()
    np.testing.assert_array_equal(jax.export.export(jax.jit(tampered(jnp.cos)))(X).call(X), X)
    any_rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 6"), "f4")
    assert_same(jax.export.export(jax.jit(optimize(lambda a: a @ X)))(any_rows).call(A), jnp.asarray(A @ X))
    with jax.disable_jit():
        assert optimize(lambda x: 1 if x > 0 else 2)(-1.0) == 2


def test_tracing_needs_no_lowering_and_leaks_no_tracer():
    foreign = jax.extend.core.Primitive("for_another_platform")
    foreign.def_abstract_eval(lambda x: x)
    assert jax.eval_shape(optimize(lambda x: foreign.bind(A @ x)), X).shape == (6,)
    with jax.checking_leaks():
        assert_same(jax.grad(lambda x: optimize(lambda y: x @ y)(x))(X), jnp.asarray(2 * X))


def test_misuse_is_refused_at_once():
    with pytest.raises(TypeError, match="did you mean 'fast_math'"):
        optimize(fastmath=True)
    with pytest.raises(congrue.CongrueError, match="did you mean 'reassoc'"):
        optimize(allow="reasoc")
    with pytest.raises(TypeError, match="takes a function, not str"):
        optimize("func.func @f()")


def test_jax_is_loaded_on_first_use_and_named_when_missing():
    script = "import sys, congrue; assert 'jax' not in sys.modules; sys.modules['jax'] = None; congrue.jax"
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "congrue.jax needs the 'jax' extra" in said and "pip install" in said
