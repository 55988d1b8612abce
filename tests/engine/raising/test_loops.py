"""Loops that map, copy or sum. Each is written in JAX, and XLA runs it before and after."""

from collections import Counter
from itertools import product
from random import Random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import congrue
import scans
from congrue.engine.ir.parser import parse
from congrue.engine.ops import size_in_bytes
from congrue.engine.raising.cuts import MinimumCut
from stablehlo_oracles import run_passes


def numbers(*shape, dtype="i4"):
    return jnp.asarray(np.random.default_rng(sum(shape)).integers(-3, 4, shape), dtype)


def lowered(function, *arguments):
    return jax.jit(function, keep_unused=True).lower(*arguments).as_text()


def optimized(function, *arguments, **options):
    """Small whole numbers make every order of a sum exact."""
    result = congrue.optimize(lowered(function, *arguments), max_nodes=1000, **options)
    expected = jax.tree.leaves(jax.jit(function)(*arguments))
    for one, other in zip(expected, scans.results_of(result.text, list(arguments)), strict=True):
        np.testing.assert_array_equal(one, other)
    return result


def ops_in_loops(text):
    module = parse(run_passes(text, ""), "test").op
    return Counter(op.name for loop in module.walk() if loop.name == "stablehlo.while" for op in loop.walk())


def over(trips, step, first=0):
    return lambda x, y: lax.fori_loop(first, first + trips, lambda i, y: step(i, x, y), y)


def put(y, row, *at):
    return lax.dynamic_update_slice(y, jnp.atleast_2d(row), at)


GONE = {
    "reversed": lambda x, y: lax.scan(lambda _, row: (0, row * row[::-1]), 0, x, reverse=True)[1],
    "strided": over(4, lambda i, x, y: put(y, x[2 * i + 1], 7 - 2 * i, 0)),
    "negative": over(5, lambda i, x, y: y.at[i].set(x[i - 1]), first=-5),
    "clamped": over(11, lambda i, x, y: put(y, x[i] + i, i, 0)),
    "diagonal": over(4, lambda i, x, y: put(y, x[i, i], i, i)),
    "in place": over(8, lambda i, x, y: y.at[i].set(y[i] * x[i])),
    "ahead": over(7, lambda i, x, y: put(y, y[i + 1], i, 0)),
    "indirect": over(8, lambda i, x, y: put(y, x[x[i, 0]], i, 0)),
    "histogram": over(8, lambda i, x, y: y.at[x[i, 0]].add(x[i])),
    "maximum": over(8, lambda i, x, y: jnp.maximum(y, x[i])),
    "cotangent": over(8, lambda i, x, y: y + put(jnp.zeros_like(y), x[i], i, 0)),
    "nest": over(8, lambda i, x, y: lax.fori_loop(0, 4, lambda j, y: y.at[i, j].set(x[7 - i, j] + j), y)),
    "flat nest": lambda x, y: over(
        8, lambda i, x, y: lax.fori_loop(0, 4, lambda j, y: lax.dynamic_update_slice(y, x[i, j][None], [4 * i + j]), y)
    )(x, y.ravel()),
    "delay": lambda x, y: lax.scan(lambda last, row: (row * row, row - last), y[0], x),
    "counted": lambda x, y: [lax.fori_loop(0, n, lambda i, y: y + x, y) for n in (x.max(), x.min())],
    "repeated": lambda x, y: [lax.fori_loop(0, n, lambda i, y: put(y, x[0], 2, 0), y) for n in (x.max(), x.min())],
}
KEPT = {
    "behind": over(7, lambda i, x, y: put(y, y[i] + x[i], i + 1, 0)),
    "overlapping": over(6, lambda i, x, y: put(y, x[:2] + i, i, 0)),
    "colliding": over(8, lambda i, x, y: put(y, x[i], x[i, 0], 0)),
    "alternating": over(8, lambda i, x, y: x[i] - y),
}


@pytest.mark.parametrize("name", [*GONE, *KEPT])
def test_a_loop_goes_unless_a_trip_needs_an_earlier_one(name):
    result = optimized((GONE | KEPT)[name], numbers(8, 4), numbers(8, 4)[::-1], cost="ops")
    assert ("stablehlo.while" in result.text) is (name in KEPT)


def test_a_sum_of_floats_needs_reassoc():
    source = lowered(over(8, lambda i, x, y: y + x[i]), numbers(8, 4, dtype="f4"), numbers(4, dtype="f4"))
    assert "stablehlo.while" in congrue.optimize(source, cost="ops").text
    assert "stablehlo.while" not in congrue.optimize(source, cost="ops", allow="reassoc").text


def test_a_recurrent_net_keeps_only_the_products_of_its_state():
    def loss(weights, xs):
        def step(h, x):
            return (jnp.tanh(weights[0] @ x + weights[1] @ h),) * 2

        return lax.scan(step, jnp.zeros(64), xs)[1].sum()

    source = lowered(jax.grad(loss), (jnp.zeros((64, 512)), jnp.zeros((64, 64))), jnp.zeros((50, 512)))
    text = congrue.optimize(source, allow="reassoc", max_nodes=1000).text
    assert ops_in_loops(text)["stablehlo.dot_general"] == 2 and "50x64x512" not in text


@pytest.mark.parametrize("cost", ["flops", "ops"])
def test_a_map_that_saves_memory_still_does(cost):
    def nearest(points):
        return lax.map(lambda point: jnp.abs(points - point).sum(1).min(), points)

    text = congrue.optimize(lowered(nearest, jnp.zeros((4096, 16))), cost=cost).text
    module = parse(run_passes(text, ""), "test").op
    assert max(size_in_bytes(value.type) for op in module.walk() for value in op.results) <= 4096 * 16 * 4


def test_a_map_stays_if_many_of_its_stacks_are_needed_at_once():
    def gradients(xs, first, weights):
        def one(x):
            states = [x @ first]
            for _ in range(5):
                states.append(jnp.tanh(states[-1] @ weights))
            back = states.pop()
            for state in reversed(states):
                back = (weights @ back) * state
            return back.sum()

        return lax.map(one, xs)

    shapes = [jax.ShapeDtypeStruct(shape, "f4") for shape in [(100_000, 128), (128, 500), (500, 500)]]
    assert ops_in_loops(congrue.optimize(lowered(gradients, *shapes)).text)["stablehlo.dot_general"]


def test_maps_are_hoisted_only_while_their_stacks_fit_together():
    def gated(xs, h, *gates):
        def step(h, x):
            for weights in gates:
                h = h * (weights @ x) + 1
            return h, None

        return lax.scan(step, h, xs)[0]

    # Each stack takes 1 MB, and the bound is 2.6.
    shapes = [(1000, 96), (256,), *[(256, 96)] * 3]
    text = congrue.optimize(lowered(gated, *[jax.ShapeDtypeStruct(shape, "f4") for shape in shapes])).text
    assert ops_in_loops(text)["stablehlo.dot_general"] == 1


def test_a_stack_does_not_raise_the_bound_for_the_next_round():
    def widening(xs, h, *layers):
        def step(h, x):
            for weights in layers:
                x = jnp.maximum(x @ weights, 0)
            return h * x, None

        return lax.scan(step, h, xs)[0]

    shapes = [(100_000, 64), (990,), (64, 250), *[(250, 250)] * 4, (250, 990)]
    text = congrue.optimize(lowered(widening, *[jax.ShapeDtypeStruct(shape, "f4") for shape in shapes])).text
    assert "100000x250" in text and "100000x990" not in text


def test_large_elementwise_work_stays_where_it_is_cached():
    def function(xs):
        return lax.scan(lambda h, x: (h * (x + 1) * x, None), xs[0], xs)[0]

    assert "hoisted_map" not in congrue.optimize(lowered(function, jnp.zeros((200, 20_000)))).report.fired


def test_arithmetic_on_indices_is_not_worth_a_stack():
    source = lowered(over(5000, lambda i, x, y: y * x[2 * i + 1] - x[i]), numbers(10_000, 3), numbers(3))
    assert "hoisted_map" not in congrue.optimize(source).report.fired


def test_random_loops_give_the_same_under_xla():
    fired = Counter()
    assert not [seed for seed in (1, 3) if scans.faults(seed, fired, ("ops",))]
    assert fired["raised_map"] + fired["raised_sum"] + fired["hoisted_map"]


def test_a_cut_is_the_best_of_all_choices():
    for seed in range(30):
        random, choices = Random(seed), MinimumCut()
        gains = [random.randint(-9, 9) for _ in range(6)]
        edges = [(*random.sample(range(6), 2), random.choice((1, 3, 8, float("inf")))) for _ in range(8)]
        for choice, gain in enumerate(gains):
            (choices.gains if gain > 0 else choices.costs)(choice, abs(gain))
        for edge in edges:
            choices.implies(*edge)
        worth = {
            taken: np.dot(gains, taken) - sum(cost for one, other, cost in edges if taken[one] > taken[other])
            for taken in product((0, 1), repeat=6)
        }
        chosen, gain = choices.best()
        assert gain == max(worth.values()) == worth[tuple(int(each in chosen) for each in range(6))]
