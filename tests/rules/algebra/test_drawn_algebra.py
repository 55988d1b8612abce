"""Random programs with shared values, optimised as a whole, then run before and after.

Their inputs are small whole numbers, so that nothing is rounded and regrouping may change no bit.
"""

import os
from collections import Counter
from random import Random

import numpy as np

import congrue
from congrue.engine.einsum.factors import DIVIDE, DOT, Factor, Label, summed
from congrue.engine.ir.nodes import Block, Module, Op
from congrue.engine.ir.printer import print_module
from congrue.engine.ir.types import F64, I32
from congrue.engine.language.notation import to_function
from congrue.engine.language.prelude import EXAMPLE_RANDOM
from congrue.engine.ops import IllTyped
from congrue.engine.terms import postorder, term
from congrue.rules.algebra import examples
from congrue.rules.algebra.drawing import Maker

SEEDS = range(*map(int, os.environ.get("CONGRUE_ALGEBRA_SEEDS", "60").split(":")))


def use(maker, x):
    """A slice, a gather, a sum or a product of x."""
    random, shape = maker.random, x.type.shape
    factor, kind = Factor(x, tuple(map(Label, shape))), random.randrange(5)
    if kind == 0:
        starts = [random.randrange(size) for size in shape]
        strides = [random.choice((1, 2)) for _ in shape]
        return term("stablehlo.slice", x, start_indices=starts, limit_indices=shape, strides=strides)
    if kind in (1, 2) and shape:
        return (examples.some_gather if kind == 1 else examples.some_dynamic_slice)(x)
    inner = maker.some(factor.labels, 0.6)
    return (
        summed(factor, inner) if kind == 3 else maker.dot(factor, maker.any(inner + maker.labels(0, 1), 1), inner)
    ).term


def drawn_roots(seed):
    token = EXAMPLE_RANDOM.set(Random(seed))
    try:
        while True:
            maker = Maker(with_masks=seed % 3 == 0)
            maker.element = F64 if seed % 2 else I32
            try:
                whole = maker.made(DOT, maker.labels(2, 2, 3), maker.random.choice((2, 3, 4))).term
                roots = [use(maker, whole) for _ in range(maker.random.choice((1, 1, 2, 3)))]
                roots = [use(maker, each) if maker.random.random() < 0.4 else each for each in roots]
            except IllTyped:
                continue
            divisors = [each for op in postorder(roots) if op.key == DIVIDE for each in postorder(op.args[1:])]
            if not any(each.constant for each in divisors):  # a third would be rounded
                return roots
    finally:
        EXAMPLE_RANDOM.reset(token)


def test_drawn_programs_keep_every_bit():
    fired = Counter()
    for seed in SEEDS:
        roots, random = drawn_roots(seed), np.random.default_rng(seed)
        leaves = [each for each in postorder(roots) if each.key == "leaf"]
        module = Op("builtin.module", regions=[[Block((), [to_function(roots, leaves)])]])
        source = print_module(Module(module))
        result = congrue.optimize(source, fast_math=seed % 4 == 1, allow="reassoc" if seed % 8 == 3 else ())
        fired.update(result.report.fired)
        numbers = {True: (-2, -1, 1, 2, 4), False: (-1, 0, 0, 1, 1, 2, 3, 5)}
        arguments = [np.asarray(random.choice(numbers[x.type.is_float], x.type.shape)) for x in leaves]
        before, after = (congrue.run(text, "f", arguments)[0] for text in (source, result.text))
        assert len(before.results) == len(roots)
        for old, new in zip(before.results, after.results, strict=True):
            assert np.array_equal(old, new), f"seed {seed}:\n{source}\n{result.text}"
        assert before.spelled == after.spelled or result.options.allow, f"seed {seed}: the sign of a zero"
    for name in ("regroup_product", "regroup_shared_product", "regroup_structured_product", "gather_through_op"):
        assert fired[name], name
