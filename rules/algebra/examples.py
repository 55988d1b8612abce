"""Left sides for the verifier, which would seldom come upon one that is worth regrouping."""

from random import Random
from typing import Any

from congrue.engine.analysis.uses import note_uses
from congrue.engine.dialects.stablehlo.common import others
from congrue.engine.einsum.factors import (
    ADD,
    COMPARE,
    DIVIDE,
    DOT,
    DYNAMIC_SLICE,
    GATHER,
    MULTIPLY,
    REDUCE,
    RESHAPE,
    SELECT,
    SLICE,
    SUBTRACT,
    Factor,
    Label,
    arranged,
    mapped,
    number,
    reshaped,
    shape_for,
    summed,
    union,
)
from congrue.engine.einsum.spreads import PAD
from congrue.engine.einsum.stablehlo import filled
from congrue.engine.ir.attributes import Struct
from congrue.engine.ir.types import I1, I32, parse_type, tensor
from congrue.engine.language.helpers import helper
from congrue.engine.language.prelude import EXAMPLE_RANDOM
from congrue.engine.ops import lookup, require
from congrue.engine.terms import Term, leaf, postorder, term
from congrue.rules.algebra.drawing import MASKS, Maker
from congrue.rules.stablehlo.examples import paired_reduce


@helper
def some_product(op: str, with_masks: bool) -> Term:
    maker = Maker(with_masks, op == DIVIDE)
    return maker.made(op, maker.labels(0, 1, 1, 2, 2, 3), maker.random.choice((2, 3, 3, 4))).term


@helper
def some_shared_product(op: str, with_masks: bool = False) -> Term:
    """One under which some op is summed by another user."""
    root = some_product(op, with_masks)
    inner = [each for each in postorder(root.args) if each.key in (DOT, MULTIPLY, ADD)]
    require(inner)
    shared = EXAMPLE_RANDOM.get(Random(0)).choice(inner)
    other = summed(Factor(shared, tuple(map(Label, shared.type.shape))), ()).term
    note_uses(postorder([root, other]), [root, other])
    return root


@helper
def some_product_of_rows() -> Term:
    maker = Maker()
    rows = some_gather(maker.input(maker.labels(1, 2, 2, 3)).term)
    require(1 not in rows.type.shape)
    labels = tuple(map(Label, rows.type.shape))
    inner = maker.some(labels) or labels[-1:]
    other = maker.input(maker.shuffled(union(inner, maker.some(labels, 0.2), maker.labels(0, 1))))
    return maker.dot(Factor(rows, labels), other, inner).term


@helper
def some_tiled_product() -> Term:
    maker = Maker()
    labels = maker.labels(2, 3, 4)
    copies = arranged(maker.input(maker.some(labels, 0.7)), labels)
    merged = (Label(labels[0].size * labels[1].size), *labels[2:])
    inner = maker.some(merged) or merged[-1:]
    other = maker.input(maker.shuffled(union(inner, maker.some(merged, 0.2), maker.labels(0, 1))))
    return maker.dot(Factor(reshaped(copies, shape_for(merged)), merged), other, inner).term


@helper
def some_sum_of_products(op: str) -> Term:
    maker = Maker()
    labels, inner = maker.labels(1, 2, 2, 3), maker.labels(1, 1, 2)
    common = maker.input(maker.shuffled(maker.some(labels) + inner))

    def summand() -> Factor:
        if maker.random.random() < 0.15:
            return maker.any(labels, 1)
        rest = [label for label in labels if label not in common.labels or maker.random.random() < 0.2]
        made = maker.dot(common, maker.any((*rest, *inner), maker.random.randrange(2)), inner)
        return mapped(MULTIPLY, labels, made, maker.input(())) if maker.random.random() < 0.2 else made

    first = summand()
    if maker.random.random() < 0.4:
        first = mapped(maker.random.choice((ADD, SUBTRACT)), labels, first, summand())
    return mapped(op, labels, first, summand()).term


@helper
def some_masked_sum(is_selected: bool) -> Term:
    maker = Maker()
    labels = maker.square()
    x = maker.masked(labels, "select" if is_selected else maker.random.choice(MASKS))
    if not is_selected:
        x = mapped(MULTIPLY, maker.shuffled(labels), x, maker.input(maker.some(labels, 0.9)))
    return summed(x, maker.some(labels, 0.4)).term


@helper
def some_padded_product(op: str) -> Term:
    """A pad, then a few ops that keep its zeros or do not, then this one."""
    maker = Maker()
    random, x = maker.random, maker.masked(maker.square(), PAD)
    for kind in (*random.sample((ADD, MULTIPLY, DIVIDE, SELECT, DOT, REDUCE, RESHAPE), random.randrange(4)), op):
        labels, inner = maker.shuffled(x.labels), maker.some(x.labels, 0.4)
        other = maker.masked(labels, PAD) if labels and random.random() < 0.4 else maker.input(labels)
        if kind == DOT:
            x = maker.dot(x, other if random.random() < 0.3 else maker.input(inner + maker.labels(0, 1)), inner)
        elif kind == REDUCE:
            x = summed(x, inner)
        elif kind == RESHAPE and len(labels) > 1:
            merged = (Label(x.labels[0].size * x.labels[1].size), *x.labels[2:])
            x = Factor(reshaped(x.term, shape_for(merged)), merged)
        elif kind == SELECT:
            arms = random.sample([x, random.choice((other, number(maker.element, 0)))], 2)
            x = mapped(SELECT, labels, maker.input(labels, I1), *arms)
        elif kind != RESHAPE:
            x = mapped(kind, labels, *random.sample([x, other], 2))
    return x.term


@helper
def some_masked_product() -> Term:
    maker = Maker()
    labels = maker.square()
    x = maker.masked(labels, maker.random.choice(MASKS))
    if maker.random.random() < 0.3:
        x = mapped(MULTIPLY, maker.shuffled(labels), x, maker.input(maker.some(labels)))
    inner = maker.some(labels) or labels[:1]
    batch = maker.some(tuple([label for label in labels if label not in inner]), 0.2)
    y = maker.input(maker.shuffled(inner + batch + maker.labels(0, 1, 1)))
    return maker.dot(x, y, inner).term


@helper
def some_joint_reduce() -> Term:
    """Of two matrices, to two vectors of 4."""
    pair, along = paired_reduce(True), EXAMPLE_RANDOM.get(Random(0)).randrange(2)
    matrices = [leaf(each.type.with_shape((4, 3) if along else (3, 4))) for each in pair.args[:2]]
    return term(REDUCE, *matrices, *pair.args[2:], dimensions=[along], body=pair.attrs["body"])


@helper
def made_with(name: str) -> Term:
    """A tensor whose last op is this one."""
    maker, op = Maker(), lookup(name)
    labels, random = maker.square(), maker.random
    if op is None:
        return term("result", some_joint_reduce(), index=random.randrange(2))
    if name in (DOT, REDUCE, RESHAPE):
        return maker.made(name, labels, random.choice((1, 2))).term
    if name == SLICE:
        starts, strides = ([random.choice(choices) for _ in labels] for choices in ((0, 0, 1), (1, 1, 2)))
        limits = [start + stride * label.size for start, stride, label in zip(starts, strides, labels)]
        whole = leaf(tensor(limits, maker.element))
        return term(SLICE, whole, start_indices=starts, limit_indices=limits, strides=strides)
    if "hlo_elementwise" not in op.classes and name not in (SELECT, "stablehlo.clamp"):
        own = maker.shuffled(labels)
        return arranged(maker.input(own if name.endswith("transpose") else own[1:]), labels)
    drawn = op.sample(random, None) if op.sample else None
    element = tensor((), parse_type(random.choice(("f32", "i8", "i1"))))
    operands = [
        maker.input(maker.some(labels, 0.8), each.element)
        for each in (drawn.operands if drawn else [element] * op.arity)
    ]
    attrs: dict[str, Any] = {"comparison_direction": "LT"} if name == COMPARE else {}
    attrs |= {**drawn.attrs, "type": drawn.result.with_shape(shape_for(labels))} if drawn else {}
    return mapped(name, labels, *operands, **attrs).term


@helper
def some_gather(x: Term) -> Term:
    maker, shape = Maker(), x.type.shape
    random, batch = maker.random, maker.labels(1, 1, 2)
    indexed = random.sample(range(len(shape)), random.randint(1, len(shape)))
    batching = [at for at in others(len(shape), indexed) if random.random() < 0.3][:1]
    batch += tuple([Label(shape[at]) for at in batching])
    element = parse_type(random.choice(("i32", "i32", "i8", "ui8")))
    collapsed = sorted(at for at in indexed if random.random() < 0.8)
    sizes = [
        1 if at in collapsed + batching else random.choice((size, random.randint(1, size)))
        for at, size in enumerate(shape)
    ]
    windows = len(shape) - len(collapsed + batching)
    numbers = Struct(
        offset_dims=sorted(random.sample(range(windows + len(batch)), windows)),
        collapsed_slice_dims=collapsed,
        operand_batching_dims=batching,
        start_indices_batching_dims=[len(batch) - 1] * len(batching),
        start_index_map=indexed,
        index_vector_dim=len(batch),
    )
    indices = maker.vectors(batch, len(indexed), element)
    return term(GATHER, x, indices, dimension_numbers=numbers, slice_sizes=sizes)


@helper
def some_dynamic_slice(x: Term) -> Term:
    random, scalar = EXAMPLE_RANDOM.get(Random(0)), tensor((), I32)
    starts = [random.choice((leaf(scalar), filled(scalar, random.randrange(-1, 4)))) for _ in x.type.shape]
    sizes = [random.choice((1, size, random.randint(1, size))) for size in x.type.shape]
    return term(DYNAMIC_SLICE, x, *starts, slice_sizes=sizes)
