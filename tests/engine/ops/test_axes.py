"""Every op's axis map, held against its meaning on drawn uses."""

from collections import Counter
from contextlib import suppress
from itertools import islice
from random import Random

import numpy as np
import pytest

import congrue
from congrue.engine import ops, sampling, semantics, terms
from congrue.engine.generation.bias import BiasedRandom
from congrue.engine.generation.op_samples import MISFIT, draw_head
from congrue.engine.heads import make_head
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.types import parse_type
from congrue.engine.ops.axes import REPEATED, axis_map
from congrue.engine.ops.reindexing import relabelled, resized, transposed
from support.hlo import program

USES, ENOUGH = 25, 6  # the most that are drawn; those that are run, if each kind of check applies to some


def head_of(name, *operands, wanted=None, **attrs):
    return make_head(ops.lookup(name), attrs, list(map(parse_type, operands)), wanted and parse_type(wanted))


def transforms():
    """No sampler draws complex numbers."""
    for shape in ("4", "3x4", "2x3x4", "2x1x4", "3x2x2x4"):
        for lengths in {(4,), tuple(map(int, shape.split("x")))[-2:]}:
            yield head_of("stablehlo.fft", f"tensor<{shape}xf32>", fft_type="RFFT", fft_length=lengths)


def mapped_heads(op):
    if op.name == "stablehlo.fft":
        yield from transforms()
        return
    random, found = BiasedRandom(op.name), set()
    for _ in range(10 * USES):
        random.change_bias()
        with suppress(*MISFIT):
            head = draw_head(op, random, None)
            has_constants = all(each.size and each.element.text != "ui1" for each in (*head.types, *head.operand_types))
            if axis_map(head) and has_constants and head not in found:
                found.add(head)
                yield head


def run(head, arrays):
    """The results, or None where they are undefined."""
    makers = ["stablehlo.constant" if each.is_unsigned else head.op.constant_op for each in head.operand_types]
    operands = list(map(terms.constant, head.operand_types, arrays, makers))
    whole = terms.Term(head, tuple(operands))
    module = program(
        [terms.term("result", whole, index=at) for at in range(len(head.types))] if head.type.members else [whole]
    )
    (outcome,) = semantics.interpret(module.symbols()["main"], [], module)
    if not outcome.undefined.never() or any(
        each.poison is not None and not each.poison.never() for each in outcome.results
    ):
        return None
    return [each.data[0].astype("c16") for each in outcome.results]


def small_numbers(type, random):
    values = [random.randrange(2 if type.is_bool else 4) for _ in range(type.size)]
    return Constant.of(type, np.reshape(values, type.shape)).array()


def reindexed(array, labels, grids, order):
    """The array with an axis for each label in `order`. `grids` gives the indices along an old label."""
    own = [label if label is not REPEATED else (label, at) for at, label in enumerate(labels)]
    spelled = [grids.get(label, ((label,), np.arange(size))) for label, size in zip(own, array.shape)]
    order = order([label for names, _ in spelled for label in names])
    indices = []
    for names, grid in spelled:
        grid = grid.reshape(grid.shape + (1,) * (len(order) - len(names)))
        indices.append(np.moveaxis(grid, range(len(names)), list(map(order.index, names))))
    return np.asarray(array[tuple(indices)]), tuple(REPEATED if type(each) is tuple else each for each in order)


def draw_grids(head, random):
    """Along some free axes: a list of indices, one index, a table of them, or a diagonal with another axis."""
    grids = {}
    for axis in axis_map(head).free:
        names = random.choice([None, None, (axis,), (axis,), (), (f"row {axis}", f"column {axis}"), ("diagonal",)])
        if names is not None:
            shape = [2 if name == "diagonal" else random.randint(1, 3) for name in names]
            picks = [random.randrange(head.types[0].shape[axis]) for _ in range(np.prod(shape, dtype=int))]
            grids[axis] = names, np.reshape(picks, shape)
    return grids


def assert_gives(made, operands, expected, head):
    for ours, theirs in zip(run(made, operands), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-6, err_msg=f"{head} {head.operand_types} as {made}")


def check_relabelling(head, arrays, results, random):
    """Whatever arrangement the op accepts must be right, so the operands' axes are often shuffled."""
    grids, rank = draw_grids(head, random), {}
    spread = random.choice((0, 1))

    def order(labels):
        labels = list(dict.fromkeys(labels))
        if not spread and random.random() < 0.3:
            return random.sample(labels, len(labels))
        return sorted(labels, key=lambda label: spread and rank.setdefault(label, random.random()))

    def moved(array, labels, order):
        return reindexed(array, labels, grids, order) if labels else (array, ())

    axes = tuple(range(axis_map(head).rank))
    operands = [moved(array, labels, order) for array, labels in zip(arrays, axis_map(head).operands)]
    part, labels = moved(results[0], axes, order)
    made = relabelled(head, [own for _, own in operands], [each.shape for each, _ in operands], labels, part.shape)
    expected = [moved(each, axes, lambda _: list(made.labels))[0] for each in results]
    assert_gives(made.head, [each for each, _ in operands], expected, head)


def check_slice(head, arrays, results, random):
    found = axis_map(head)
    cuts = {
        axis: slice(random.randrange(results[0].shape[axis]), None, random.choice((1, 2, -1))) for axis in found.free
    }

    def cut(array, labels):
        return np.asarray(array[tuple(cuts.get(label, slice(None)) for label in labels)])

    expected = [cut(each, range(found.rank)) for each in results]
    operands = [cut(array, found.places(at)) for at, array in enumerate(arrays)]
    assert_gives(resized(head, expected[0].shape), operands, expected, head)


def check_transpose(head, arrays, results, random):
    rank = axis_map(head).rank
    made, orders = transposed(head, sampling.permutation(random, rank))
    operands = [array.transpose(order) for array, order in zip(arrays, orders)]
    assert_gives(made.head, operands, [each.transpose(made.labels) for each in results], head)


def checks_passed(op):
    random, passed, is_free = Random(0), Counter(), "structured" not in op.classes
    for head in islice(mapped_heads(op), USES):
        arrays = [small_numbers(each, random) for each in head.operand_types]
        if results := run(head, arrays):
            passed["run"] += 1
            for check in (check_slice, check_transpose, *[check_relabelling] * 3):
                with suppress(ops.IllTyped):
                    check(head, arrays, results, random)
                    passed[check] += 1
        if passed[check_slice] >= ENOUGH and passed[check_transpose] and passed[check_relabelling] >= is_free:
            break
    return passed


MAPPED = [op for op in ops.all_ops() if op.axes and op.effect is not ops.Effect.PINNED]
ELEMENTWISE = [ops.lookup(name) for name in ("stablehlo.convert", "stablehlo.subtract", "arith.select", "math.fma")]


@pytest.mark.parametrize("op", MAPPED + ELEMENTWISE, ids=lambda op: op.name)
def test_reindexing_the_operands_reindexes_the_result(op):
    passed = checks_passed(op)
    assert passed["run"] >= 5
    assert passed[check_slice] >= 0.8 * passed["run"]
    assert passed[check_transpose]
    assert passed[check_relabelling] or "structured" in op.classes  # Most named ones allow one arrangement only.


def runs_freely(made, axes):
    found = axis_map(made.head)
    return found is not None and set(axes) <= set(found.free)


@pytest.mark.parametrize("name", [op.name for op in ops.all_ops() if op.axes and op.effect is ops.Effect.PINNED])
def test_a_collective_commutes_with_reversing_its_free_axes(name):
    congrue.helper(runs_freely)
    # The operand comes from a StableHLO op, so it holds no poison for the new `reverse` to trap on.
    rule = f"""rule r: stablehlo.reverse(whole := {name}(x := stablehlo.abs(_), **rest), dimensions=d): T
        => {name}(stablehlo.reverse(x, dimensions=d), **rest): T  if d and runs_freely(whole, d)"""
    assert congrue.verify(rule, effort=0.05)


def test_a_product_says_where_its_axes_go():
    found = axis_map(head_of("stablehlo.dot", "tensor<2x3xf32>", "tensor<3x4xf32>"))
    assert (found.operands, list(found.summed), found.places(1)) == (((0, 2), (2, 1)), [2], (None, 1))


def test_an_axis_that_is_needed_whole_cannot_be_cut():
    head = head_of("stablehlo.reverse", "tensor<2x3xf32>", dimensions=[1])
    assert resized(head, (1, 3)).type is parse_type("tensor<1x3xf32>")
    with pytest.raises(ops.IllTyped, match="whole"):
        resized(head, (2, 2))


@pytest.mark.parametrize("type", ["tensor<*xf32>", "vector<[4]xf32>", 'tensor<4xf32, "sparse">'])
def test_a_type_that_says_more_than_a_shape_has_no_map(type):
    assert axis_map(head_of("arith.negf", type)) is None
