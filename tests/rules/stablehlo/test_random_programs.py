"""Random programs of the ops that the laws move past each other. On integers, every result must stay exactly."""

import math
from random import Random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import congrue
import stablehlo_oracles as oracles
from congrue.engine import sampling

MOST_ELEMENTS = 300
MOST_DIMENSIONS = 5


def reshaped(random, x, _):
    if random.random() < 0.5:
        return jnp.expand_dims(x, random.randint(0, x.ndim)) if random.random() < 0.6 else x.squeeze()
    return x.reshape(sampling.factors(random, x.size, random.randint(1, 4)))


def transposed(random, x, _):
    return x.transpose(random.sample(range(x.ndim), x.ndim))


def broadcast(random, x, _):
    shape, placed = [random.randint(1, 3) for _ in range(x.ndim + 1)], random.sample(range(x.ndim + 1), x.ndim)
    for size, at in zip(x.shape, sorted(placed)):
        shape[at] = size if size > 1 else shape[at]
    return lax.broadcast_in_dim(x, shape, sorted(placed))


def sliced(random, x, _):
    starts = [random.choice([0, random.randrange(size)]) for size in x.shape]
    limits = [random.choice([size, random.randint(start + 1, size)]) for start, size in zip(starts, x.shape)]
    return lax.slice(x, starts, limits, [random.choice([1, 1, 2]) for _ in starts])


def padded(random, x, _):
    widths = [
        (random.randint(-(size > 2), 2), random.randint(-(size > 2), 1), random.randint(0, 1)) for size in x.shape
    ]
    return lax.pad(x, random.choice([0, 0, 7]), [random.choice([each, (0, 0, 0)]) for each in widths])


def flipped(random, x, _):
    return jnp.flip(x, sampling.subset(random, x.ndim, random.randint(0, x.ndim)))


def restacked(random, x, _):
    x = jnp.atleast_1d(x)
    parts = jnp.unstack(x, axis=random.randrange(x.ndim))
    return jnp.stack(parts[:: random.choice([1, 1, -1, 2])], random.randrange(x.ndim))


def joined(random, x, y):
    return jnp.concatenate([jnp.atleast_1d(each) for each in (x, y)], random.randrange(max(x.ndim, 1)))


def indexed(random, x, y):
    x = jnp.atleast_1d(x)
    index = (*[slice(None)] * random.randrange(x.ndim), random.choice([0, -1, np.array([0, 0]), y.sum()]))
    return random.choice([x[index], x.at[index].set(3), x.at[index].add(x[index])])


def reduced(random, x, y):
    along = sampling.subset(random, x.ndim, random.randint(0, x.ndim))
    return random.choice([jnp.sum, jnp.sum, jnp.max])(
        random.choice([x, x * y, -x]), along, keepdims=random.random() < 0.5
    )


def contracted(random, x, y):
    order = random.sample(range(x.ndim), x.ndim)
    batch = order[: random.randint(0, x.ndim)]
    summed = order[len(batch) : random.randint(max(len(batch), x.ndim - 1), x.ndim)]
    return lax.dot_general(
        x, y.transpose(order), ((summed, [order.index(d) for d in summed]), (batch, range(len(batch))))
    )


def mapped(random, x, y):
    counts = lax.broadcasted_iota(x.dtype, x.shape, random.randrange(x.ndim)) if x.ndim else 2
    return random.choice([x + y, x * y, y - x, -x, x + counts, jnp.maximum(x, 3), jnp.where(counts < 2, x, y * 2)])


STEPS = [
    *[reshaped, transposed, sliced, mapped] * 2,
    broadcast,
    padded,
    flipped,
    restacked,
    joined,
    indexed,
    reduced,
    contracted,
]


def program(seed):
    def function(*arguments):
        random, values = Random(seed), list(arguments)
        while len(values) < 14:
            x = random.choice([values[-1], values[-1], random.choice(values)])
            y = random.choice([each for each in values if each.shape == x.shape])
            made = random.choice(STEPS)(random, x, y)
            if 0 < math.prod(made.shape) <= MOST_ELEMENTS and made.ndim <= MOST_DIMENSIONS:
                values.append(made)
        return values[-1], random.choice(values[-6:])

    shape = jax.ShapeDtypeStruct(Random(seed).choice([(2, 3, 4), (4, 6), (2, 1, 2, 2)]), "int32")
    return oracles.run_passes(jax.jit(function, keep_unused=True).lower(shape, shape).as_text(), "")


@pytest.mark.parametrize("seed", range(16))
def test_results_stay(seed):
    source = program(seed)
    result, arguments = congrue.optimize(source), oracles.draw_arguments(source, seed)
    before, after = (congrue.run(text, arguments=arguments)[0].results for text in (source, result.text))
    assert len(before) == 2
    assert [each.tolist() for each in after] == [each.tolist() for each in before]
