"""What an op's attributes promise shows in its meaning, so a target that adds or drops a promise is refuted."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import congrue

KEYS, FLOATS = np.int32([2, 0, 2]), np.float32([[1.003, -0.7, 1 / 3]])


def lowered(function, *arguments):
    return jax.jit(function).trace(*arguments).lower(lowering_platforms=("tpu",)).as_text()


def added(**promises):
    return lowered(lambda x, at: x.at[at].add(x, mode="drop", wrap_negative_indices=False, **promises), KEYS, KEYS)


def taken(**promises):
    return lowered(lambda x, at: x.at[at].get(mode="clip", wrap_negative_indices=False, **promises), KEYS, KEYS)


def sorted_by_first(is_stable):
    return lowered(lambda keys, values: lax.sort((keys, values), is_stable=is_stable)[1], KEYS, KEYS)


def summed(inside, outside):
    return lowered(lambda x: lax.reduce(x, inside, lax.add, (0,)) + outside, KEYS)


# The second of each pair allows a back end more than the first.
PAIRS = {
    "unique": (added(), added(unique_indices=True)),
    "sorted scatter": (added(), added(indices_are_sorted=True)),
    "sorted gather": (taken(), taken(indices_are_sorted=True)),
    "stable": (sorted_by_first(True), sorted_by_first(False)),
    "initial value": (summed(0, 3), summed(3, 0)),
}


@pytest.mark.parametrize("name", PAIRS)
def test_a_liberty_may_be_given_up_but_not_taken(name):
    strict, free = PAIRS[name]
    assert congrue.check(strict, free).counterexample
    assert congrue.check(free, strict)


@pytest.mark.parametrize(("at", "is_defined"), [([0, 1, 2], True), ([0, 2, 2], False), ([1, 9, 9], True)])
def test_only_indices_that_land_must_be_unique(at, is_defined):
    (done,) = congrue.run(added(unique_indices=True, indices_are_sorted=True), arguments=[KEYS, np.int32(at)])
    assert done.passed == is_defined


def test_each_batch_is_sorted_by_itself():
    rows = jax.vmap(lambda x, at: x.at[at].get(indices_are_sorted=True))
    x, at = np.int32([[4, 5, 6], [7, 8, 9]]), np.int32([[1, 2], [0, 1]])
    (done,) = congrue.run(lowered(rows, x, at), arguments=[x, at])
    np.testing.assert_array_equal(done.results[0], rows(x, at))


def squared(precision):
    return lambda x: jnp.dot(x, x.T, precision=precision)


def test_an_algorithm_rounds_the_operands():
    (done,) = congrue.run(lowered(squared("BF16_BF16_F32"), FLOATS), arguments=[FLOATS])
    narrow = FLOATS.astype(jnp.bfloat16)
    np.testing.assert_allclose(done.results[0], jnp.dot(narrow, narrow.T, preferred_element_type="f4"), 1e-6)
    assert congrue.check(*(lowered(squared(each), FLOATS) for each in ("highest", "BF16_BF16_F32"))).counterexample
