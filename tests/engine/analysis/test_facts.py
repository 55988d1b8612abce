"""The analysis of known bits and bounds, against every value that random expressions can take."""

from random import Random

import numpy as np
import pytest

from congrue.engine import semantics as sem
from congrue.engine import terms
from congrue.engine.analysis.facts import range_of
from congrue.engine.dialects.arith import integers
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.types import I1, I8, integer
from congrue.rules.scalar.known import decided

I4 = integer(4)
BINARY = [f"arith.{name}" for name, _ in integers.BINARY]


def expression(random, leaves, type, depth):
    if not depth or random.random() < 0.15:
        return random.choice(leaves) if type is I4 and random.random() < 0.6 else terms.constant(type, number(random))
    kind = random.random()
    if kind < 0.25:
        name, source = ("arith.trunci", I8) if type is I4 else (random.choice(["arith.extsi", "arith.extui"]), I4)
        return terms.term(name, expression(random, leaves, source, depth - 1), type=type)
    a, b = (expression(random, leaves, type, random.randrange(depth)) for _ in range(2))
    if kind < 0.3:
        return terms.term("arith.select", terms.term("arith.trunci", leaves[0], type=I1), a, b)
    return (
        terms.term(random.choice(["math.ctlz", "math.ctpop"]), a)
        if kind < 0.35
        else terms.term(random.choice(BINARY), a, b)
    )


def number(random):
    return random.choice([0, 1, 2, 3, 7, -1, -8, 127, -128, random.randrange(256)])


def values(roots, leaves):
    """Each root's values, over all inputs for which none is poison or undefined."""
    arguments = [Value(I4) for _ in leaves]
    ops, results = terms.to_ops(roots, dict(zip(leaves, arguments)))
    function = Op("func.func", regions=[[Block(arguments, [*ops, Op("func.return", results)])]])
    (outcome,) = sem.interpret(function, [sem.Array.per_lane(I4, each.ravel()) for each in np.indices((16, 16))])
    if outcome.results is None:
        return [sem.Array.per_lane(root.type, np.zeros(0, int)) for root in roots]
    bad = outcome.undefined
    for each in outcome.results:
        bad |= each.is_poison()
    return [sem.Array(each.element, each.in_lanes(256).data[~bad.in_lanes(256).data]) for each in outcome.results]


@pytest.mark.parametrize("seed", range(4))
def test_facts_hold_for_every_input(seed):
    random, leaves = Random(seed), [terms.leaf(I4), terms.leaf(I4)]
    answers = 0
    for _ in range(500):
        type = random.choice([I4, I8])
        roots = [expression(random, leaves, type, 4) for _ in range(2)]
        found = values(roots, leaves)
        for root, x in zip(roots, found):
            fact, bits = range_of(root), x.unsigned().data.astype(int)
            assert ((bits & ~fact.may == 0) & (bits & fact.must == fact.must)).all()
            assert ((fact.low <= bits) & (bits <= fact.high) & (fact.least <= x.data) & (x.data <= fact.most)).all()
        predicate = random.choice(integers.PREDICATES)
        if (answer := decided(predicate, *roots)) is not None:
            answers += 1
            assert (integers.compare(predicate, *found).data == answer).all()
    assert answers > 100
