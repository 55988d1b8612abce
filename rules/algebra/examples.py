"""Left sides for the verifier: small products, sums, masks and gathers, in every spelling that the rules read."""

from collections.abc import Sequence
from random import Random
from typing import Any

from congrue.engine.dialects.stablehlo.common import others
from congrue.engine.dialects.stablehlo.contractions import dot_numbers
from congrue.engine.ir import affine
from congrue.engine.ir.attributes import Struct
from congrue.engine.ir.types import I32, Type, parse_type, tensor
from congrue.engine.language.helpers import helper
from congrue.engine.language.prelude import EXAMPLE_RANDOM
from congrue.engine.ops import lookup, require
from congrue.engine.rewriting.uses import note_uses
from congrue.engine.terms import Term, constant, leaf, postorder, term
from congrue.rules.algebra.factors import (
    ADD,
    COMPARE,
    CONVERT,
    DIVIDE,
    DOT,
    DYNAMIC_SLICE,
    GATHER,
    MULTIPLY,
    NEGATE,
    REDUCE,
    RESHAPE,
    SELECT,
    SLICE,
    SUBTRACT,
    Factor,
    Label,
    Labels,
    arranged,
    mapped,
    number,
    reshaped,
    shape_for,
    summed,
)
from congrue.rules.algebra.picks import CONCATENATE, counting
from congrue.rules.stablehlo.operands import filled

_SIZES = (2, 2, 3, 3, 4, 4, 6, 1)


class _Maker:
    """Makes a term with given labels, out of products of inputs."""

    def __init__(self, with_masks: bool = False, is_float: bool = False) -> None:
        self.random: Random = EXAMPLE_RANDOM.get(Random(0))
        self.element = parse_type(
            self.random.choice(("f64", "f32") if is_float else ("i32", "i8", "ui8", "f64", "f32"))
        )
        self.with_masks = with_masks

    def labels(self, *counts: int) -> Labels:
        return tuple([Label(self.random.choice(_SIZES)) for _ in range(self.random.choice(counts))])

    def shuffled(self, labels: Sequence[Label]) -> Labels:
        return tuple(self.random.sample(labels, len(labels)))

    def some(self, labels: Labels, chance: float = 0.5) -> Labels:
        return tuple([label for label in labels if self.random.random() < chance])

    def input(self, labels: Labels, element: Type | None = None) -> Factor:
        return Factor(leaf(tensor(shape_for(labels), element or self.element)), labels)

    def any(self, labels: Labels, depth: int) -> Factor:
        """With these labels, in some order."""
        random = self.random
        if self.with_masks and len(labels) > 1 and random.random() < 0.3:
            return self.masked(labels, random.choice(("select", "convert", "constant")))
        if depth <= 0 or len(labels) > 4:
            return self.input(self.shuffled(labels))
        kind = random.choice(
            (DOT, DOT, DOT, DOT, MULTIPLY, REDUCE, ADD, SUBTRACT, NEGATE, DIVIDE, RESHAPE, "copies", "")
        )
        return self.made(kind if self.element.is_float or kind != DIVIDE else DOT, labels, depth)

    def made(self, kind: str, labels: Labels, depth: int) -> Factor:
        random, labels = self.random, self.shuffled(labels)
        if kind == DOT:
            batch, inner = self.some(labels, 0.2), self.labels(1, 1, 1, 2, 0)
            left = self.some(tuple([label for label in labels if label not in batch]))
            right = tuple([label for label in labels if label not in batch + left])
            return self.dot(
                self.any(batch + left + inner, depth - 1), self.any(batch + right + inner, depth - 1), inner
            )
        if kind == REDUCE:
            return summed(self.any(labels + self.labels(1, 1, 2), depth - 1), labels)
        if kind in (MULTIPLY, ADD, SUBTRACT):
            return mapped(kind, labels, self.any(labels, depth - 1), self.any(self.some(labels, 0.6), depth - 2))
        if kind == DIVIDE:
            divisor = random.choice((number(self.element, 3), self.input(self.some(labels))))
            return mapped(kind, labels, self.any(labels, depth - 1), divisor)
        if kind == NEGATE:
            return mapped(kind, labels, self.any(labels, depth - 1))
        if kind == RESHAPE:
            sizes = list(shape_for(labels))
            if len(sizes) > 1 and random.random() < 0.6:
                sizes[:2] = random.choice(([sizes[0] * sizes[1]], sizes[1::-1]))
            elif sizes and sizes[-1] % 2 == 0:
                sizes[-1:] = [2, sizes[-1] // 2]
            other = tuple(map(Label, sizes))
            return Factor(reshaped(arranged(self.any(other, depth - 1), other), shape_for(labels)), labels)
        return Factor(arranged(self.any(self.some(labels, 0.6) if kind else labels, depth - 1), labels), labels)

    def dot(self, a: Factor, b: Factor, inner: Labels) -> Factor:
        a, b = self.random.sample([a, b], 2)
        batch = self.shuffled([label for label in a.labels if label in b.labels and label not in inner])
        lists = [list(map(each.labels.index, group)) for group in (batch, inner) for each in (a, b)]
        free = [label for each in (a, b) for label in each.labels if label not in batch + inner]
        return Factor(term(DOT, a.term, b.term, dot_dimension_numbers=dot_numbers(*lists)), (*batch, *free))

    def index(self, labels: Labels, element: Type = I32) -> Factor:
        """One that counts, nearly does, is constant, or is an input."""
        random, kind = self.random, self.random.choice(("counts", "counts", "shifted", "constant", "input"))
        if kind == "input" or not labels:
            return self.input(self.some(labels, 0.8), element)
        label = random.choice(labels)
        if kind == "constant":
            values = (
                [random.randrange(-1, 5) for _ in range(label.size)] if random.random() < 0.5 else range(label.size)
            )
            return Factor(filled(tensor([label.size], element), list(values)), (label,))
        run = counting(label, element)
        shift = number(element, random.choice((1, 2, -1, 127)))
        return run if kind == "counts" else mapped(random.choice((ADD, SUBTRACT, MULTIPLY)), (label,), run, shift)

    def masked(self, labels: Labels, spelling: str) -> Factor:
        random, labels = self.random, self.shuffled(labels)
        label, *rest = self.shuffled(labels)
        if spelling == "constant" and len(labels) == 2:
            columns = [random.choice((at, at, at, -1, 0)) for at in range(rest[0].size)]
            value = random.choice((1, 1, 3))
            rows = [[value * (at == column) for at in range(label.size)] for column in columns]
            return Factor(filled(tensor(shape_for((rest[0], label)), self.element), rows), (rest[0], label))
        element = parse_type(random.choice(("i32", "i32", "i8", "ui8", "i64")))
        sides = random.sample([counting(label, element), self.index(tuple(rest), element)], 2)
        own = self.shuffled([each for each in labels if any(each in side.labels for side in sides)])
        mask = mapped(COMPARE, own, *sides, comparison_direction=random.choice(("EQ",) * 9 + ("LE",)))
        if spelling == "select":
            return mapped(SELECT, labels, mask, self.input(self.some(labels, 0.7)), number(self.element, 0))
        return mapped(CONVERT, labels, mask, type=tensor(shape_for(labels), self.element))

    def square(self) -> Labels:
        """Labels of which two are often equally long."""
        first, *rest = self.labels(1, 1, 2)
        return (first, Label(first.size), *rest) if self.random.random() < 0.7 else (first, *self.labels(1), *rest)


@helper
def some_product(op: str, with_masks: bool) -> Term:
    maker = _Maker(with_masks, op == DIVIDE)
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
def some_sum_of_products(op: str) -> Term:
    maker = _Maker()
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
    maker = _Maker()
    labels = maker.square()
    x = maker.masked(labels, "select" if is_selected else maker.random.choice(("select", "convert", "constant")))
    if not is_selected:
        x = mapped(MULTIPLY, maker.shuffled(labels), x, maker.input(maker.some(labels, 0.9)))
    return summed(x, maker.some(labels, 0.4)).term


@helper
def some_masked_product() -> Term:
    maker = _Maker()
    labels = maker.square()
    x = maker.masked(labels, maker.random.choice(("select", "convert", "constant")))
    if maker.random.random() < 0.3:
        x = mapped(MULTIPLY, maker.shuffled(labels), x, maker.input(maker.some(labels)))
    inner = maker.some(labels) or labels[:1]
    batch = maker.some(tuple([label for label in labels if label not in inner]), 0.2)
    y = maker.input(maker.shuffled(inner + batch + maker.labels(0, 1, 1)))
    return maker.dot(x, y, inner).term


@helper
def made_with(name: str) -> Term:
    """A tensor whose last op is this one."""
    maker, op = _Maker(), lookup(name)
    labels, random = maker.square(), maker.random
    assert op is not None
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
    maker, shape = _Maker(), x.type.shape
    random, batch = maker.random, maker.labels(1, 1, 2)
    indexed = random.sample(range(len(shape)), random.randint(1, len(shape)))
    batching = [at for at in others(len(shape), indexed) if random.random() < 0.3][:1]
    batch += tuple([Label(shape[at]) for at in batching])
    element = parse_type(random.choice(("i32", "i32", "i8", "ui8")))
    columns = [reshaped(arranged(maker.index(batch, element), batch), (*shape_for(batch), 1)) for _ in indexed]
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
    indices = term(CONCATENATE, *columns, dimension=len(batch))
    return term(GATHER, x, indices, dimension_numbers=numbers, slice_sizes=sizes)


@helper
def some_dynamic_slice(x: Term) -> Term:
    random, scalar = EXAMPLE_RANDOM.get(Random(0)), tensor((), I32)
    starts = [random.choice((leaf(scalar), filled(scalar, random.randrange(-1, 4)))) for _ in x.type.shape]
    sizes = [random.choice((1, size, random.randint(1, size))) for size in x.type.shape]
    return term(DYNAMIC_SLICE, x, *starts, slice_sizes=sizes)


_LINES = {
    "linalg.matmul": "mk kn mn",
    "linalg.matvec": "mk k m",
    "linalg.vecmat": "k kn n",
    "linalg.dot": "k k ",
    "linalg.batch_matmul": "bmk bkn bmn",
    "linalg.batch_matvec": "bmk bk bm",
    "linalg.batch_vecmat": "bk bkn bn",
    "linalg.batch_reduce_matmul": "bmk bkn mn",
    "linalg.contract": "km nk mn",
}


@helper
def some_chain(name: str, is_shared: bool) -> Term:
    """Products of products, some transposed, and some added to what is not zero."""
    random = EXAMPLE_RANDOM.get(Random(0))
    element = parse_type(random.choice(("i32", "i8", "f64", "f32")))

    def product(name: str, shape: Sequence[int], depth: int) -> Term:
        *operands, result = _LINES[name].split(" ")
        sizes = {letter: random.choice(_SIZES) for letter in "bmnk"} | dict(zip(result, shape))
        init = leaf(tensor([sizes[letter] for letter in result], element))
        init = (
            term("linalg.fill", constant(element, random.choice((0,) * 7 + (1,))), init)
            if random.random() < 0.9
            else init
        )
        maps = [affine.projection(3, map("mnk".index, each)) for each in (*operands, result) if "b" not in each]
        attrs: dict[str, Any] = {"indexing_maps": maps} if name == "linalg.contract" else {}
        return term(name, *[operand([sizes[letter] for letter in each], depth - 1) for each in operands], init, **attrs)

    def operand(shape: Sequence[int], depth: int) -> Term:
        if len(shape) > 1 and random.random() < 0.25:
            order = random.sample(range(len(shape)), len(shape))
            source = operand([shape[order.index(at)] for at in range(len(shape))], depth)
            return term("linalg.transpose", source, leaf(tensor(shape, element)), permutation=order)
        if not depth or random.random() < 0.3:
            return leaf(tensor(shape, element))
        names = [name for name, line in _LINES.items() if len(line.split(" ")[2]) == len(shape)]
        return product(random.choice(names), shape, depth)

    root = product(name, (), random.choice((2, 3, 4)))
    note_uses(postorder([root]), [root, *root.args[:2] * is_shared])
    return root
