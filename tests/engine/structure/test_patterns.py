"""Random stencils and assemblies, worked out in NumPy alongside: patterns cover them, and entries are theirs."""

from random import Random

import numpy as np
import pytest

from congrue.engine.dialects.stablehlo.contractions import dot_numbers
from congrue.engine.egraph.folder import fold_results
from congrue.engine.einsum.factors import Label, arranged
from congrue.engine.einsum.picks import Pick
from congrue.engine.einsum.stablehlo import filled
from congrue.engine.ir.attributes import Struct
from congrue.engine.ir.types import I32, tensor
from congrue.engine.structure import patches
from congrue.engine.structure.entries import Entries
from congrue.engine.structure.patterns import COMPARISONS, matrix_pattern
from congrue.engine.terms import Term, postorder, term
from congrue.engine.views.stablehlo import around


def op(name, *args, **attrs):
    return term(f"stablehlo.{name}", *args, **attrs)


def given(array):
    return filled(tensor(np.shape(array), I32), array), np.asarray(array)


def evaluated(root):
    known = {}
    for each in postorder([root]):
        step = Term(each.head, tuple(map(known.get, each.args)))
        known[each] = step if each.constant else Term(fold_results(step, 64)[0])
    return known[root].constant.array()


def mask(random, shape):
    rows, columns = (op("iota", iota_dimension=at, type=tensor(shape, I32)) for at in range(2))
    way, (i, j) = random.choice(["EQ", "EQ", *COMPARISONS]), np.indices(shape)
    bound, by = given(np.full(shape, random.randint(-2, 2)))
    if random.random() < 0.3:
        sides, values = (op("abs", op("subtract", rows, columns)), bound), (abs(i - j), by)
    else:
        sides, values = (op("add", rows, bound), columns), (i + by, j)
    order = random.choice((1, -1))
    return op("compare", *sides[::order], comparison_direction=way), COMPARISONS[way](*values[::order])


def drawn(random, shape, depth):
    """A term and its value."""
    height, width = shape
    kinds = ["mask", "mask", "constant", "zero"]
    deeper = [
        "add",
        "multiply",
        "select",
        "transpose",
        "slice",
        "pad",
        "concatenate",
        "update",
        "scatter",
        "dot",
        "row",
    ]
    kind, zero = random.choice(deeper if depth else kinds), given(0)[0]
    numbers = np.random.default_rng(random.getrandbits(32))

    def below(*own):
        return drawn(random, own or shape, random.randrange(depth))

    if kind == "mask":
        test, truth = mask(random, shape)
        return op("convert", test, type=tensor(shape, I32)), truth * 1
    if kind in kinds:
        return given(numbers.integers(1, 5, shape) * (numbers.random(shape) < 0.2 * (kind != "zero")))
    if kind in ("add", "multiply"):
        (a, x), (b, y) = below(), below()
        return op(kind, a, b), getattr(np, kind)(x, y)
    if kind == "select":
        (test, truth), (a, x), (b, y) = mask(random, shape), below(), below()
        return op(kind, test, a, b), np.where(truth, x, y)
    if kind == "transpose":
        a, x = below(width, height)
        return op(kind, a, permutation=[1, 0]), x.T
    if kind in ("slice", "row"):
        starts, steps = ([random.choice(each) for _ in shape] for each in ((0, 1, 2), (1, 1, 2)))
        sizes = shape if kind == "slice" else (1, width)
        limits = [start + step * (size - 1) + 1 for start, step, size in zip(starts, steps, sizes)]
        a, x = below(*[each + random.randrange(2) for each in limits])
        a = op("slice", a, start_indices=starts, limit_indices=limits, strides=steps)
        x = x[tuple(map(slice, starts, limits, steps))]
        if kind == "slice":
            return a, x
        row = op("negate", op("reshape", a, type=tensor([width], I32)))
        return op("broadcast_in_dim", row, broadcast_dimensions=[1], type=tensor(shape, I32)), -x.repeat(height, 0)
    if kind == "concatenate" and width > 1:
        (a, x), (b, y) = below(height, cut := random.randrange(1, width)), below(height, width - cut)
        return op(kind, a, b, dimension=1), np.hstack([x, y])
    if kind == "dot":
        (a, x), (b, y) = below(height, inner := random.randint(1, 5)), below(inner, width)
        return op("dot_general", a, b, dot_dimension_numbers=dot_numbers([], [], [1], [0])), x @ y
    sizes = [random.randint(1, each) for each in shape]
    starts = [random.randint(0, size - own) for size, own in zip(shape, sizes)]
    ground, values = (zero, np.zeros(shape, int)) if kind == "pad" else below()
    values = values.copy()
    if kind == "scatter":
        places, (a, x) = np.arange(min(sizes))[:, None] + starts, given(numbers.integers(1, 5, min(sizes)))
        values[tuple(places.T)] += x
        how = Struct(
            update_window_dims=(), inserted_window_dims=[0, 1], input_batching_dims=(),
            scatter_indices_batching_dims=(), scatter_dims_to_operand_dims=[0, 1], index_vector_dim=1,
        )  # fmt: skip
        return op(kind, ground, given(places)[0], a, scatter_dimension_numbers=how, body="stablehlo.add"), values
    a, values[starts[0] : starts[0] + sizes[0], starts[1] : starts[1] + sizes[1]] = below(*sizes)
    if kind == "pad":
        return op(kind, a, zero, **around(starts, tuple(sizes), shape)), values
    return op("dynamic_update_slice", ground, a, *[given(each)[0] for each in starts]), values


def covered(pattern, shape):
    i, j = np.indices(shape)
    found = np.zeros(shape, bool)
    for top, bottom, left, right, low, high in pattern:
        found |= (top <= i) & (i <= bottom) & (left <= j) & (j <= right) & (low <= j - i) & (j - i <= high)
    return found


def check(seed):
    """Gives whether the pattern was exact."""
    random = Random(seed)
    shape = random.randint(2, 6), random.randint(2, 6)
    x, values = drawn(random, shape, 3)
    may_be_set = covered(matrix_pattern(x), shape)
    assert not values[~may_be_set].any(), seed
    offset = random.randrange(1 - shape[0], shape[1])
    run = Label(len(expected := values.diagonal(offset)))
    band = Entries()(x, [Pick(run, max(-offset, 0)), Pick(run, max(offset, 0))])
    assert evaluated(arranged(band, (run,))).tolist() == expected.tolist(), seed
    return values[may_be_set].all()


def test_patterns_and_bands_agree_with_numpy():
    assert sum(map(check, range(120))) > 48


@pytest.mark.parametrize("seed", range(3))
def test_the_pattern_of_an_inverse(seed):
    numbers = np.random.default_rng(seed)
    blocks = patches.either(*[(patches.box(each, each),) for each in patches.blocks_between([2, 3], 7)])
    pattern = patches.both(blocks, patches.band(7, 7, -1, seed % 2))
    inverse = np.linalg.inv(covered(pattern, (7, 7)) * numbers.uniform(1, 2, (7, 7)))
    assert (covered(patches.inverted(pattern, 7), (7, 7)) == (abs(inverse) > 1e-12)).all()
