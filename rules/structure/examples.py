"""Draws small matrices with a structure, in several spellings, for the verifier to start from."""

from functools import reduce
from random import Random

from congrue.engine.dialects.stablehlo.contractions import dot_numbers
from congrue.engine.einsum.factors import (
    ADD,
    DOT,
    MULTIPLY,
    SELECT,
    SUBTRACT,
    Factor,
    Label,
    Labels,
    arranged,
    number,
    shape_for,
    union,
)
from congrue.engine.einsum.picks import compared, counted, counting
from congrue.engine.einsum.spreads import PAD
from congrue.engine.einsum.stablehlo import filled
from congrue.engine.ir.types import F32, F64, I32, Type, tensor
from congrue.engine.language.helpers import helper
from congrue.engine.language.prelude import EXAMPLE_RANDOM
from congrue.engine.matrices.solves import renamed
from congrue.engine.matrices.spellings import CHOLESKY, FACTOR, SOLVE, TRIANGULAR_SOLVE
from congrue.engine.structure.arithmetic import (
    as_numbers,
    elementwise,
    joined,
    on_diagonal,
    part,
    product,
    total,
)
from congrue.engine.structure.systems import labelled
from congrue.engine.terms import Term, leaf, term
from congrue.engine.views.stablehlo import around

_SIZES = {"banded": (8, 9, 14), "low_rank": (6, 7), "kronecker": (4, 6), "kronecker_sum": (4, 6, 12)}


class Drawing:
    """Each kind is a method from the labels of rows and columns to a matrix. A `definite` one is likely to be so."""

    def __init__(self, *elements: Type) -> None:
        self.random: Random = EXAMPLE_RANDOM.get(Random(0))
        self.element = self.random.choice(elements)
        self.batch: Labels = (Label(2),) if self.random.random() < 0.25 else ()
        self.definite = False

    def input(self, *labels: Label) -> Factor:
        labels = (*self.batch, *labels) if self.random.random() < 0.7 else labels
        return Factor(leaf(tensor(shape_for(labels), self.element)), labels)

    def positive(self, *labels: Label) -> Factor:
        x = self.input(*labels)
        return elementwise(ADD, elementwise(MULTIPLY, x, x), number(self.element, 1)) if self.definite else x

    def mask(self, rows: Label, direction: str, columns: Label, offset: int = 0) -> Factor:
        return compared(counted(offset, {rows: 1}, I32), direction, counting(columns, I32))

    def diagonal(self, rows: Label, columns: Label, offset: int = 0) -> Factor:
        values, mask = (
            self.positive(*self.random.choice([(), (rows,), (columns,)])),
            self.mask(rows, "EQ", columns, offset),
        )
        spelling = self.random.choice((SELECT, MULTIPLY, "constant"))
        if spelling == SELECT:
            return elementwise(SELECT, mask, values, number(self.element, 0))
        ones = [[int(column == row + offset) for column in range(columns.size)] for row in range(rows.size)]
        given = Factor(filled(tensor([rows.size, columns.size], self.element), ones), (rows, columns))
        return elementwise(MULTIPLY, values, as_numbers(mask, self.element) if spelling == MULTIPLY else given)

    def gram(self, rows: Label, columns: Label, rank: int) -> Factor:
        x = self.input(rows, inner := Label(rank))
        return product(x, renamed(x, (rows,), (columns,)) if self.definite else self.input(columns, inner), (inner,))

    def dense(self, rows: Label, columns: Label) -> Factor:
        if self.definite and self.random.random() < 0.25:  # which is symmetric only for some inputs
            return elementwise(ADD, self.input(rows, columns), on_diagonal(number(self.element, 64), rows, columns))
        return self.gram(rows, columns, rows.size + 1) if self.definite else self.input(rows, columns)

    def triangular(self, rows: Label, columns: Label, directions: tuple[str, ...] = ("GE", "LE")) -> Factor:
        direction, arms = self.random.choice(directions), [self.input(rows, columns), number(self.element, 0)]
        if self.random.random() < 0.5:
            direction, arms = {"GE": "LT", "LE": "GT"}[direction], arms[::-1]
        return elementwise(SELECT, self.mask(rows, direction, columns), *arms)

    def shifted(self, x: Factor, label: Label, by: int, wraps: bool) -> Factor:
        if wraps and by % label.size:
            first, second = Label(by % label.size), Label(-by % label.size)
            return joined([(part(x, label, second.size, first), first), (part(x, label, 0, second), second)], label)
        shape, starts = shape_for(x.labels), [by * (each is label) for each in x.labels]
        return x._replace(term=term(PAD, x.term, number(self.element, 0).term, **around(starts, shape, shape)))

    def stencil(self, rows: Label, columns: Label, offsets: list[int], wraps: bool) -> Factor:
        bands = [self.diagonal(rows, columns)]
        for offset in offsets:
            moved = self.shifted(self.diagonal(rows, columns), columns, offset, wraps)
            bands.append(moved if wraps or self.random.random() < 0.5 else self.diagonal(rows, columns, offset))
        if self.definite:  # then the diagonal must outweigh the rest
            bands[0] = elementwise(MULTIPLY, bands[0], number(self.element, 1024))
        return reduce(lambda a, b: elementwise(self.random.choice((ADD, SUBTRACT)), a, b), bands)

    def tridiagonal(self, rows: Label, columns: Label) -> Factor:
        return self.stencil(rows, columns, [-1, 1], False)

    def banded(self, rows: Label, columns: Label) -> Factor:
        return self.stencil(rows, columns, [-1, self.random.choice((1, 2))], rows.size > 12)

    def blocks(self, rows: Label, columns: Label) -> Factor:
        sizes = [first := self.random.randint(1, rows.size - 2), rows.size - first]
        down, across = (list(map(Label, sizes)) for _ in range(2))
        is_full = (0, 0) if self.definite else self.random.choice([(0, 0), (0, 1), (1, 0)])
        strips = []
        for row, own in enumerate(down):
            parts = [
                (self.dense(own, other) if row == at or (row, at) == is_full else number(self.element, 0), other)
                for at, other in enumerate(across)
            ]
            strips.append((joined(parts, columns), own))
        return joined(strips, rows)

    def low_rank(self, rows: Label, columns: Label) -> Factor:
        thin = elementwise(MULTIPLY, self.gram(rows, columns, self.random.choice((1, 2))), self.positive())
        return elementwise(ADD, thin, self.diagonal(rows, columns))

    def paired(self, rows: Label, columns: Label, outer: str, inner: str) -> Factor:
        down, across = ((Label(rows.size // 2), Label(2)) for _ in range(2))
        a, b = (getattr(self, name)(row, column) for name, row, column in zip((outer, inner), down, across))
        return labelled(arranged(elementwise(MULTIPLY, a, b), self.batch + down + across), (*self.batch, rows, columns))

    def kronecker(self, rows: Label, columns: Label) -> Factor:
        return self.paired(rows, columns, "dense", "dense")

    def kronecker_of_triangles(self, rows: Label, columns: Label) -> Factor:
        return self.paired(rows, columns, "dense", "triangular")

    def toeplitz(self, rows: Label, columns: Label) -> Factor:
        bands = [as_numbers(self.mask(rows, "EQ", columns, each), self.element) for each in (0, 0, 1)]
        return total([*bands, renamed(bands[-1], (rows, columns), (columns, rows))][::-1])

    def identity(self, rows: Label, columns: Label) -> Factor:
        return on_diagonal(self.positive(), rows, columns)

    def kronecker_sum(self, rows: Label, columns: Label) -> Factor:
        shift = self.random.choice([self.identity(rows, columns), self.paired(rows, columns, "dense", "identity")])
        return elementwise(ADD, self.paired(rows, columns, "dense", self.random.choice(("toeplitz", "dense"))), shift)


@helper
def some_system(op: str, kind: str) -> Term:
    drawing = Drawing(F32, F64, F64)
    random = drawing.random
    rows = Label(random.choice(_SIZES.get(kind, (3, 4, 5))))
    columns, rest = Label(rows.size), Label(random.choice((1, 2)))
    drawing.definite = op == CHOLESKY or (op != TRIANGULAR_SOLVE and kind != "triangular" and random.random() < 0.4)
    matrix = getattr(drawing, "kronecker_of_triangles" if (op, kind) == (TRIANGULAR_SOLVE, "kronecker") else kind)(
        rows, columns
    )
    if drawing.definite:
        matrix = elementwise(ADD, matrix, renamed(matrix, (rows, columns), (columns, rows)))
    a = arranged(matrix, (*drawing.batch, rows, columns))
    if op == TRIANGULAR_SOLVE:
        left, lower = (random.random() < 0.5 for _ in range(2))
        b = leaf(a.type.with_shape(shape_for(drawing.batch + ((rows, rest) if left else (rest, rows)))))
        how = random.choice(("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"))
        return term(op, a, b, left_side=left, lower=lower, unit_diagonal=False, transpose_a=how)
    factor = term(FACTOR, a, method="cholesky" if drawing.definite else "lu")
    if op != SOLVE:
        return term(op, factor)
    return term(
        op, factor, leaf(a.type.with_shape(shape_for((*drawing.batch, rows, rest)))), transposed=random.random() < 0.5
    )


@helper
def some_banded_product() -> Term:
    drawing = Drawing(I32, I32, F32, F64)
    random, batch = drawing.random, drawing.batch
    rows, inner, rest = (Label(random.choice(each)) for each in ((4, 5), (4, 4, 5), (1, 3)))
    matrix = drawing.stencil(rows, inner, random.sample([-2, -1, 1, 2], 2), random.random() < 0.5)
    operands = [matrix, drawing.input(inner, rest)][:: random.choice((1, -1))]
    orders = [tuple(random.sample(own, len(own))) for own in [union(batch, each.labels) for each in operands]]
    lists = [list(map(order.index, group)) for group in (batch, (inner,)) for order in orders]
    return term(DOT, *map(arranged, operands, orders), dot_dimension_numbers=dot_numbers(*lists))
