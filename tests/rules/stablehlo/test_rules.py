"""The library on what JAX emits: what must be gone, and the same bits in StableHLO's reference interpreter."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import congrue
import stablehlo_oracles as oracles
from congrue.engine.ir.constants import Constant
from counting import IREE_OPT, count, run_peer
from models import BASELINE, JAXLIB, pipeline


def layer_norm(x, scale):
    centred = x - x.mean(-1, keepdims=True)
    return centred * lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * scale


def attention(x, w):
    q, k, v = (part.reshape(4, 2, 2).transpose(1, 0, 2) for part in jnp.split(x @ w, 3, -1))
    scores = jnp.where(jnp.tri(4, dtype=bool), q @ k.transpose(0, 2, 1), -1e9)
    return (jax.nn.softmax(scores) @ v).transpose(1, 0, 2).reshape(4, 4)


def gates(a, b):
    first, second, third = (x + y for x, y in zip(jnp.split(a, 3, -1), jnp.split(b, 3, -1)))
    return jax.nn.sigmoid(first) * jnp.tanh(second) + third


def recurrence(w, xs):
    return lax.scan(lambda h, x: (jnp.tanh(h * w + x), h), jnp.zeros(w.shape), xs)[0]


def substitution(a, b):
    return lax.fori_loop(1, 4, lambda i, x: x.at[i].set(b[i] - a[i] * x[i - 1]), b)


def wraps_around(a):
    return lax.fori_loop(0, 4, lambda i, total: total * 2 + a[i - 2], 0.0)


def clipped(x, w):
    step = x * w
    norm = jnp.sqrt((step**2).sum())
    return [lax.select(norm < 1, each, each / norm) for each in (step, x + w)]


def pooled(x):
    return lax.reduce_window(x, 0.0, lax.add, (2, 2), (2, 2), "VALID")


def gradient(function):
    def pulled_back(*arguments):
        result, pull = jax.vjp(function, *arguments)
        return pull(jnp.cos(result))

    return pulled_back


def weight_gradient(activation):
    return jax.grad(lambda w, x: jnp.sin(activation(x @ w)).sum())


# The function, the shapes of its arguments, and how often ops may be left.
PROGRAMS = {
    "layer norm": (layer_norm, [(2, 4), (4,)], {"reshape": 0, "reduce": 1}),
    "layer norm's gradient": (gradient(layer_norm), [(2, 4), (4,)], {"reshape": 0, "negate": 0}),
    "attention": (attention, [(4, 4), (4, 12)], {"iota": 0, "transpose": 1}),
    "gates": (gates, [(4, 24), (4, 24)], {"add": 2, "slice": 3, "exponential": 0}),
    "recurrence's gradient": (gradient(recurrence), [(2, 2), (3, 2, 2)], {"reshape": 6}),
    "indices in a loop": (substitution, [(4,), (4,)], {"select": 0, "compare": 1}),
    "negative indices in a loop": (wraps_around, [(4,)], {"select": 1}),
    "logsumexp's gradient": (gradient(lambda x: jax.nn.logsumexp(x, 1)), [(2, 4)], {"abs": 0, "compare": 0}),
    "softplus": (lambda x, w: jax.nn.softplus(x * w), [(8,), (8,)], {"select": 0}),
    "leaky ReLU's gradient": (weight_gradient(jax.nn.leaky_relu), [(2, 4), (2, 2)], {"select": 2, "add": 0}),
    "ELU": (jax.nn.elu, [(8,)], {"select": 1}),
    "clipping by a norm": (clipped, [(8, 8), (8, 8)], {"select": 1}),
    "a pool's gradient": (gradient(pooled), [(4, 4)], {"pad": 0, "reduce_window": 1}),
    "a product by broadcasting": (lambda a, b: (a[:, :, None] * b).sum(1), [(3, 4), (4, 2)], {"broadcast_in_dim": 0}),
    "reading beside a write": (lambda x, y: x.at[0].set(y)[1:], [(3, 4), (4,)], {"scatter": 0, "update_slice": 0}),
}
EDGES = [0.0, -0.0, 0.0, -0.0, 1.0, -1.0, 1e-42, 3e38, np.inf, -np.inf, np.nan]


def inputs(text):
    """Ordinary numbers; then mostly zeros of both signs, which a sum's regrouping cannot move; then any edge."""
    random, types = np.random.default_rng(0), [each.type for each in oracles.draw_arguments(text)]
    yield [Constant.of(type, random.normal(size=type.shape)).text for type in types]
    for edges in (EDGES[:5], EDGES):
        yield [Constant.of(type, random.choice(edges, type.shape)).text for type in types]


def bits(constant):
    values = constant.array()
    return np.where(np.isnan(values), np.float32("nan"), values).view("i4").tolist()


@pytest.mark.parametrize("name", PROGRAMS)
def test_fewer_ops_and_the_same_bits(name):
    function, shapes, most = PROGRAMS[name]
    source = jax.jit(function).lower(*(jax.ShapeDtypeStruct(shape, "f4") for shape in shapes)).as_text()
    result = congrue.optimize(source)
    words = result.text.replace('"', " ").replace("(", " ").split()
    left = {op: sum(word.endswith((f".{op}", f"dynamic_{op}")) for word in words) for op in most}
    assert all(left[op] <= most[op] for op in most), result.text
    inlined = run_peer(IREE_OPT, pipeline(BASELINE), source)
    assert count(result.text) <= count(oracles.run_passes(inlined, JAXLIB))
    assert result.after.work.flops <= result.before.work.flops
    for arguments in inputs(source):
        before, after = (oracles.interpret(text, arguments) for text in (source, result.text))
        assert list(map(bits, after)) == list(map(bits, before))


def test_dimensions_of_size_one_do_not_pile_up():
    def layers(x, w):
        for layer in range(4):
            x = jnp.tanh(jnp.einsum("bi,io->bo", x, w[layer]))
        return x

    shapes = (jax.ShapeDtypeStruct(shape, "f4") for shape in [(2, 4), (4, 4, 4)])
    text = congrue.optimize(jax.jit(gradient(layers)).lower(*shapes).as_text()).text
    assert "1x1x" not in text


def test_a_counter_that_wraps_has_no_range():
    loop = """func.func @main() -> tensor<i1> {{
      %zero = stablehlo.constant dense<0> : tensor<i8>
      %one = stablehlo.constant dense<1> : tensor<i8>
      %last = stablehlo.constant dense<4> : tensor<i8>
      %step = stablehlo.constant dense<{}> : tensor<i8>
      %no = stablehlo.constant dense<false> : tensor<i1>
      %r:3 = stablehlo.while(%i = %zero, %j = %zero, %seen = %no) : tensor<i8>, tensor<i8>, tensor<i1>
      cond {{
        %going = stablehlo.compare LT, %i, %last : (tensor<i8>, tensor<i8>) -> tensor<i1>
        stablehlo.return %going : tensor<i1>
      }} do {{
        %negative = stablehlo.compare LT, %j, %zero : (tensor<i8>, tensor<i8>) -> tensor<i1>
        %any = stablehlo.or %seen, %negative : tensor<i1>
        %next = stablehlo.add %i, %one : tensor<i8>
        %further = stablehlo.add %j, %step : tensor<i8>
        stablehlo.return %next, %further, %any : tensor<i8>, tensor<i8>, tensor<i1>
      }}
      return %r#2 : tensor<i1>
    }}"""
    assert "while" not in congrue.optimize(loop.format(42)).text
    for step, wraps in [(42, False), (43, True)]:
        assert congrue.run(congrue.optimize(loop.format(step)).text)[0].results == [wraps]
