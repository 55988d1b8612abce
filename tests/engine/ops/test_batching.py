"""A batched op gives what its uses give one by one."""

from itertools import product
from random import Random

import numpy as np
import pytest

from congrue.engine.ir.constants import Constant
from congrue.engine.ops import IllTyped
from congrue.engine.ops.axes import axis_map
from congrue.engine.ops.batching import batched
from congrue.engine.semantics.folding import fold
from support.hlo import SAMPLED, heads

SIZE = 2
ALWAYS = [
    "add",
    "select",
    "clamp",
    "dot_general",
    "reshape",
    "transpose",
    "broadcast_in_dim",
    "slice",
    "reverse",
    "concatenate",
    "gather",
]
OTHERS = [
    "reduce",
    "reduce_window",
    "pad",
    "scatter",
    "sort",
    "convolution",
    "dot",
    "dynamic_slice",
    "dynamic_update_slice",
    "map",
]


def spread(array, dimensions, shape):
    sizes = dict(zip(dimensions, array.shape))
    placed = array.transpose(np.argsort(dimensions)).reshape([sizes.get(at, 1) for at in range(len(shape))])
    return np.broadcast_to(placed, shape)


def agrees(head, axes, made, random):
    """None if a use does not fold."""
    drawn = [
        [random.integers(0, 2 if type.is_bool else 4, type.shape) for _ in range(1 if axis is None else SIZE)]
        for type, axis in zip(head.operand_types, axes)
    ]
    uses = [
        fold(
            head,
            [Constant.of(type, np.asarray(each[use % len(each)])) for type, each in zip(head.operand_types, drawn)],
        )
        for use in range(SIZE)
    ]
    stacks = [np.asarray(each[0]) if axis is None else np.stack(each, axis) for each, axis in zip(drawn, axes)]
    operands = zip(made.head.operand_types, stacks, made.operands)
    whole = fold(made.head, [Constant.of(type, spread(x, *how).reshape(type.shape)) for type, x, how in operands])
    if None in uses or whole is None:
        return None
    expected = [np.stack([each.array() for each in results], made.axis) for results in zip(*uses)]
    return all(np.array_equal(x, y.array().reshape(made.shape)) for x, y in zip(expected, whole))


@pytest.mark.parametrize("name", ALWAYS + OTHERS)
def test_a_batched_op_gives_the_stack_of_its_uses(name):
    (op,) = [op for op in SAMPLED if op.name == f"stablehlo.{name}"]
    picks, random, verdicts = Random(0), np.random.default_rng(0), []
    for head in heads(op, 12):
        if not axis_map(head) or not all(each.size for each in (*head.operand_types, *head.types)):
            continue
        layouts = list(product(*[[None, *range(len(each.shape) + 1)] for each in head.operand_types]))[1:]
        for axes in picks.sample(layouts, min(3, len(layouts))):
            try:
                verdicts.append(agrees(head, axes, batched(head, axes, SIZE), random))
            except IllTyped:
                assert name not in ALWAYS, (head, axes)
    assert False not in verdicts
    assert True in verdicts or name.startswith("dynamic")
