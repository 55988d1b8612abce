"""Every transfer function in the op tables, against the op's meaning on drawn inputs."""

import math
from contextlib import suppress
from functools import reduce

import numpy as np
import pytest

from congrue.engine import ops, sampling, terms
from congrue.engine import semantics as sem
from congrue.engine.analysis import ranges
from congrue.engine.analysis.facts import result_fact, unknown
from congrue.engine.analysis.signs import Sign
from congrue.engine.analysis.transfers import CONSTANT
from congrue.engine.generation.bias import BiasedRandom
from congrue.engine.generation.constants import draw_constant, draw_number
from congrue.engine.generation.elements import as_array
from congrue.engine.generation.op_samples import MISFIT, draw_head
from congrue.engine.heads import constant_head
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.types import index_width

USES = 150  # of each op; half as many if enough of those can be tested
LANES = 32


def holds(fact, x):
    """For each element. A NaN may have either sign."""
    if isinstance(fact, Sign):
        value = x.data.astype(float)
        wrong = {Sign.NOT_NEGATIVE: ~np.isnan(value), Sign.NOT_NEGATIVE_ZERO: value == 0, Sign.ANY: False}[fact]
        return ~(np.signbit(value) & wrong)
    low, signed = x.unsigned().data.astype(object), x.signed().data.astype(object)
    has_bits = (low & ~fact.may == 0) & (low & fact.must == fact.must)
    return has_bits & (fact.low <= low) & (low <= fact.high) & (fact.least <= signed) & (signed <= fact.most)


def draw_fact(random, element):
    """A fact, and numbers of which it holds. The least and the greatest are among them."""
    seeds = [draw_number(element, random) for _ in range(random.choice((1, 1, 2, 2, 3, 8)))]
    if element.is_integer:
        fact = reduce(ranges.Range.join, [ranges.make(element, each, each) for each in seeds])
        unsigned, signed = (fact.low, fact.high), (fact.least, fact.most)
        parts = {"may": fact.may, "must": fact.must, "unsigned": unsigned, "signed": signed}
        fact = ranges.make(element, **{name: part for name, part in parts.items() if random.random() < 0.8})
        seeds += [*fact, *(random.randint(fact.least, fact.most) for _ in range(8))]
    else:
        fact, seeds = random.choice(list(Sign)), [*seeds, *map(abs, seeds), 0.0, -0.0, 1.0]
    pool = sem.Array.per_lane(element, as_array(element, seeds))
    return fact, pool.data[holds(fact, pool)]


def draw_operand(random, type, sizes):
    fact, pool = draw_fact(random, type.element)
    shape = [sizes if size is None else size for size in type.shape]
    picks = random.choices(range(len(pool)), k=LANES * math.prod(shape))
    return fact, sem.Array.per_lane(type.element, pool[picks].reshape(LANES, *shape))


def run(head, values):
    leaves = [terms.leaf(each) for each in head.operand_types]
    arguments = [Value(each) for each in head.operand_types]
    body, results = terms.to_ops([terms.Term(head, tuple(leaves))], dict(zip(leaves, arguments)))
    return sem.interpret(Op("func.func", regions=[[Block(arguments, [*body, Op("func.return", results)])]]), values)


def is_tested(op, random):
    """Whether one more use of the op was drawn, of which the analysis knew something."""
    head = None
    with suppress(*MISFIT):
        head = draw_head(op, random, None)
    if head is None or any(each.element.kind not in sampling.NUMBERS for each in (head.type, *head.operand_types)):
        return False
    sizes = random.choice((1, 2, 3))
    drawn = [draw_operand(random, each, sizes) for each in head.operand_types]
    are_equal = len(drawn) > 1 and head.operand_types[0] is head.operand_types[1] and random.random() < 0.2
    if are_equal:
        drawn[1] = drawn[0]
    facts, values = [fact for fact, _ in drawn], [value for _, value in drawn]
    fact, compared = result_fact(head, facts, are_equal), 0
    for outcome in run(head, values) if fact != unknown(head.type) else ():
        for result in outcome.results or ():
            count = len(outcome.lanes)
            is_defined = ~outcome.undefined.in_lanes(count).data.reshape(count, *[1] * result.rank)
            counts = is_defined & ~result.is_poison().in_lanes(count).data
            assert holds(fact, result.in_lanes(count))[counts].all(), (head, facts, fact, values, result)
            compared += counts.sum()
    return compared > 0


@pytest.mark.parametrize("op", [op for op in ops.all_ops() if op.transfer], ids=lambda op: op.name)
@np.errstate(all="ignore")
def test_the_fact_holds_of_every_result(op):
    random, tested = BiasedRandom(op.name), 0
    for drawn in range(USES):
        if drawn >= USES // 2 and tested >= 5:
            break
        random.change_bias()
        tested += is_tested(op, random)
    assert tested >= 5


@pytest.mark.parametrize("width", [32, 64])
def test_the_fact_about_a_constant_holds_of_every_element(width):
    random = BiasedRandom(0)
    with index_width(width):
        for _ in range(300):
            value = draw_constant(sampling.tensor(random), random, splat=random.random() < 0.3)
            transfer = CONSTANT.integers if value.type.is_integer else CONSTANT.floats
            assert holds(transfer(constant_head(value)), sem.Array.from_constant(value)).all(), value
