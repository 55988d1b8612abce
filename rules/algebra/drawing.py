"""Draws small products, sums and masks at random, in every spelling that the rules read.

The generator in engine/generation all but never makes a product that is worth regrouping, or a one-hot mask. Without
these drawings the verifier would not reach the rules for those.
"""

from collections.abc import Sequence
from random import Random

from congrue.engine.dialects.stablehlo.contractions import dot_numbers
from congrue.engine.einsum.factors import (
    ADD,
    COMPARE,
    CONVERT,
    DIVIDE,
    DOT,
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
from congrue.engine.einsum.picks import CONCATENATE, counting
from congrue.engine.einsum.spreads import PAD, SCATTER, UPDATE
from congrue.engine.einsum.stablehlo import filled
from congrue.engine.ir.attributes import Struct
from congrue.engine.ir.types import I32, Type, parse_type, tensor
from congrue.engine.language.prelude import EXAMPLE_RANDOM
from congrue.engine.terms import Term, leaf, term

MASKS = ("select", "convert", "constant", PAD, UPDATE, SCATTER)
FLOATS = ("f64", "f32", "f32", "bf16", "f16")
SIZES = (2, 2, 3, 3, 4, 4, 6, 1)


class Maker:
    """Makes a term with given labels, out of products of inputs."""

    def __init__(self, with_masks: bool = False, is_float: bool = False) -> None:
        self.random: Random = EXAMPLE_RANDOM.get(Random(0))
        self.element = parse_type(self.random.choice(FLOATS if is_float else ("i32", "i32", "i8", "ui8", *FLOATS)))
        self.with_masks = with_masks

    def labels(self, *counts: int) -> Labels:
        return tuple([Label(self.random.choice(SIZES)) for _ in range(self.random.choice(counts))])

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
            return self.masked(labels, random.choice(MASKS))
        if depth <= 0 or len(labels) > 4:
            return self.input(self.shuffled(labels))
        kind = random.choice(
            (DOT, DOT, DOT, DOT, MULTIPLY, REDUCE, ADD, SUBTRACT, NEGATE, DIVIDE, RESHAPE, SLICE, "copies", "")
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
        if kind == SLICE:
            more = [random.choice((0, 0, 1)) for _ in labels]
            wider = tuple([Label(label.size + extra) for label, extra in zip(labels, more)])
            starts = [random.randint(0, extra) for extra in more]
            limits = [start + label.size for start, label in zip(starts, labels)]
            whole = arranged(self.any(wider, depth), wider)
            return Factor(
                term(SLICE, whole, start_indices=starts, limit_indices=limits, strides=[1] * len(labels)), labels
            )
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
        if spelling in (PAD, UPDATE, SCATTER):
            return Factor(self.spread(labels, spelling), labels)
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

    def spread(self, labels: Labels, name: str) -> Term:
        random, zero = self.random, number(self.element, 0)
        zeros, moved = filled(tensor(shape_for(labels), self.element), 0), self.some(labels, 0.4) or labels[:1]
        block = self.input(tuple([Label(random.randint(1, min(at.size, 2))) if at in moved else at for at in labels]))
        if name == UPDATE:
            return term(UPDATE, zeros, block.term, *[self.input((), I32).term for _ in labels])
        if name == PAD:
            low, gaps = (
                [random.choice(choices) * (at in moved) for at in labels] for choices in ((0, 1, 2, -1), (0, 0, 1))
            )
            high = [
                a.size - b.size - first - gap * (b.size - 1)
                for a, b, first, gap in zip(labels, block.labels, low, gaps)
            ]
            return term(PAD, block.term, zero.term, edge_padding_low=low, edge_padding_high=high, interior_padding=gaps)
        batch, windows = self.labels(1, 1, 2), tuple([label for label in labels if label not in moved])
        updates = self.input((*batch, *windows))
        numbers = Struct(
            update_window_dims=range(len(batch), len(updates.labels)),
            inserted_window_dims=list(map(labels.index, moved)),
            input_batching_dims=(),
            scatter_indices_batching_dims=(),
            scatter_dims_to_operand_dims=list(map(labels.index, self.shuffled(moved))),
            index_vector_dim=len(batch),
        )
        indices = self.vectors(batch, len(moved), I32)
        return term(SCATTER, zeros, indices, updates.term, scatter_dimension_numbers=numbers, body=ADD)

    def vectors(self, batch: Labels, length: int, element: Type) -> Term:
        columns = [arranged(self.index(batch, element), batch) for _ in range(length)]
        return term(CONCATENATE, *[reshaped(each, (*shape_for(batch), 1)) for each in columns], dimension=len(batch))

    def square(self) -> Labels:
        """Labels of which two are often equally long."""
        first, *rest = self.labels(1, 1, 2)
        return (first, Label(first.size), *rest) if self.random.random() < 0.7 else (first, *self.labels(1), *rest)
