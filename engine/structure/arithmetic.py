"""Arithmetic on labelled tensors. A factor that lacks a label repeats along it."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from congrue.engine.einsum.factors import (
    ADD,
    COMPARE,
    CONVERT,
    REDUCE,
    Factor,
    Label,
    Labels,
    arranged,
    contracted,
    count,
    mapped,
    number,
    union,
)
from congrue.engine.einsum.picks import CONCATENATE, Pick, compared, counting, substituted
from congrue.engine.ir.types import I32, Type
from congrue.engine.terms import term

# LAPACK keeps all the bits of its operands, so the products that stand in for it do too.
_PRECISION = ("HIGHEST", "HIGHEST")


def without(labels: Labels, *others: Label) -> Labels:
    return tuple([each for each in labels if each not in others])


def including(factor: Factor, labels: Labels) -> Factor:
    present = union(factor.labels, labels)
    return Factor(arranged(factor, present), present)


def elementwise(name: str, *factors: Factor, **attrs: Any) -> Factor:
    labels = union(*sorted([each.labels for each in factors], key=count, reverse=True))
    return mapped(name, labels, *factors, **attrs)


def total(factors: Sequence[Factor]) -> Factor:
    return reduce(lambda a, b: elementwise(ADD, a, b), factors)


def product(a: Factor, b: Factor, inner: Labels = ()) -> Factor:
    keep = without(union(a.labels, b.labels), *inner)
    return contracted(including(a, inner), including(b, inner), keep, _PRECISION)


def reduced(factor: Factor, labels: Labels, body: str = ADD, neutral: int = 0) -> Factor:
    x, own, _ = including(factor, labels)
    made = term(REDUCE, x, number(x.type, neutral).term, dimensions=sorted(map(own.index, labels)), body=body)
    return Factor(made, without(own, *labels)) if labels else factor


def part(factor: Factor, label: Label, start: int, own: Label) -> Factor:
    """Its elements from `start` on, under a label of their own."""
    return substituted(factor, label, Pick(own, start))


def joined(pieces: Sequence[tuple[Factor, Label]], label: Label, order: Labels = ()) -> Factor:
    """The factors one after another, each along its own label. Labels that are in `order` come first."""
    first = pieces[0][0]
    if not first.labels and all(each.term.constant and each.term.head is first.term.head for each, _ in pieces):
        return first
    present = union([label], *[without(factor.labels, own) for factor, own in pieces])
    labels = union([each for each in order if each in present], present)
    terms = [arranged(factor, tuple([own if each is label else each for each in labels])) for factor, own in pieces]
    return Factor(term(CONCATENATE, *terms, dimension=labels.index(label)) if terms[1:] else terms[0], labels)


def is_at(label: Label, indices: Factor) -> Factor:
    return compared(counting(label, indices.term.type.element), "EQ", indices)


def as_numbers(mask: Factor, like: Type) -> Factor:
    return mapped(CONVERT, mask.labels, mask, type=mask.term.type.with_element(like.element))


def on_diagonal(values: Factor, rows: Label, columns: Label) -> Factor:
    """The diagonal matrix of values that run along the rows."""
    return elementwise("stablehlo.select", is_at(rows, counting(columns, I32)), values, number(values.term.type, 0))


def against_zero(factor: Factor, direction: str) -> Factor:
    zero = number(factor.term.type, 0)
    return elementwise(COMPARE, factor, zero, comparison_direction=direction, compare_type="FLOAT")


def everywhere(holds: Factor) -> Factor:
    """In all members of a batch, too."""
    return reduced(holds, holds.labels, "stablehlo.and", 1)
