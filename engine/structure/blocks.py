"""Block-diagonal and block-triangular matrices, which are solved one diagonal block at a time."""

from dataclasses import dataclass

from congrue.engine.einsum.factors import SUBTRACT, Factor, Label, number
from congrue.engine.einsum.picks import Pick
from congrue.engine.matrices.solves import renamed
from congrue.engine.structure import patches
from congrue.engine.structure.arithmetic import elementwise, joined, part, product
from congrue.engine.structure.systems import TRIANGLES, Dense, Measure, Square, System

MOST_BLOCKS = 8  # more are grouped, and each group may be split again


@dataclass
class Blocks(System):
    square: Square
    spans: list[range]
    is_lower: bool

    def __post_init__(self) -> None:
        self.rows, self.columns = ([Label(len(each)) for each in self.spans] for _ in range(2))
        self.diagonal = [
            Dense.of(self._block(at, at), (self.rows[at],), (self.columns[at],), self.square.method)
            for at in range(len(self.spans))
        ]

    def _block(self, row: int, column: int) -> Factor:
        return self.square.at(
            Pick(self.rows[row], self.spans[row].start), Pick(self.columns[column], self.spans[column].start)
        )

    def solve(self, b: Factor, transposed: bool) -> Factor:
        (whole,), order, found = self.axes.rows, range(len(self.spans)), dict[int, Factor]()
        for at in order if self.is_lower != transposed else reversed(order):
            rest = part(b, whole, self.spans[at].start, self.rows[at])
            for known, x in found.items():
                row, column = (known, at) if transposed else (at, known)
                if patches.both(self.square.pattern, (patches.box(self.spans[row], self.spans[column]),)):
                    block = renamed(self._block(row, column), (self.columns[column],), (self.rows[column],))
                    rest = elementwise(SUBTRACT, rest, product(block, x, (self.rows[known],)))
            found[at] = self.diagonal[at].solve(rest, transposed)
        return joined([(found[at], self.rows[at]) for at in order], whole, b.labels)

    def determinant(self, measure: Measure) -> Factor:
        return measure.of_all([each.determinant(measure) for each in self.diagonal])

    def cholesky(self) -> Factor:
        zero, order, strips = number(self.square.term.type, 0), sum(self.axes, ()), []
        for span, rows, columns, block in zip(self.spans, self.rows, self.columns, self.diagonal):
            pieces = [
                (zero, Label(span.start)),
                (block.cholesky(), columns),
                (zero, Label(self.square.size - span.stop)),
            ]
            strips.append((joined([each for each in pieces if each[1].size], self.axes.columns[0]), rows))
        return joined(strips, self.axes.rows[0], order)


def blocks(square: Square) -> System | None:
    pattern, size = square.pattern, square.size
    lower, upper = patches.cuts(pattern, size), patches.cuts(patches.transposed(pattern), size)
    # A triangle has a cut after every row, and a better way to be solved.
    is_triangle = square.method in TRIANGLES or not all(patches.offsets_of(pattern))
    cuts = sorted(lower & upper if is_triangle else lower if len(lower) >= len(upper) else upper)
    if not cuts or len(cuts) == size - 1:
        return None
    if len(cuts) >= MOST_BLOCKS:
        cuts = list({min(cuts, key=lambda cut: abs(cut * MOST_BLOCKS - at * size)) for at in range(1, MOST_BLOCKS)})
    return Blocks(square.axes, square, patches.blocks_between(cuts, size), lower.issuperset(cuts))
