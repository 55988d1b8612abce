"""Where loops and branches carry the LU factors of a tridiagonal matrix, has them carry its three bands as well.

An implicit ODE solver factors its Jacobian in one place and solves with it in others. Those solves then read the
bands, and the factors die, unless something else uses them.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from itertools import product
from typing import NamedTuple

from congrue.engine.cost import Costs
from congrue.engine.einsum.factors import SELECT, arranged, beneath_layouts, reshaped
from congrue.engine.einsum.picks import everything, labels_of, picked
from congrue.engine.einsum.stablehlo import filled
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.types import I32
from congrue.engine.matrices.editing import Editor
from congrue.engine.matrices.pivoting import WHILE, permutation_by
from congrue.engine.matrices.spellings import FACTOR, LU, PERMUTATION, PIVOTS, SOLVE, repeated_number
from congrue.engine.matrices.uses_of_lu import spelled_solve
from congrue.engine.matrices.writing import Platform
from congrue.engine.ops import IllTyped
from congrue.engine.structure.systems import Square, labelled, value_of
from congrue.engine.structure.tridiagonal import TRIDIAGONAL_SOLVE, Tridiagonal, tridiagonal_keeping_nans
from congrue.engine.terms import Term, leaf, term

_BRANCHES = ("stablehlo.case", "stablehlo.if")

type Pair = tuple[Term, Term]  # the packed factors, and their pivots or their permutation


class Joint(NamedTuple):
    """A loop or a branch, as a place where values meet."""

    op: Op
    feeders: list[Op]  # whose operands come in
    outlets: list[list[Value]]  # and are these values


def _joints(ops: Sequence[Op]) -> list[Joint]:
    found = []
    for op in ops:
        if op.name in (WHILE, *_BRANCHES) and all(len(region) == 1 for region in op.regions):
            blocks = [region[0] for region in op.regions]
            if op.name == WHILE:
                found.append(Joint(op, [op, blocks[1].ops[-1]], [op.results, *[each.arguments for each in blocks]]))
            else:
                found.append(Joint(op, [each.ops[-1] for each in blocks], [op.results]))
    return found


def _bands_of(matrix: Term) -> list[Term] | None:
    with suppress(IllTyped):
        if found := tridiagonal_keeping_nans(Square(matrix, "lu")):
            labels = found.axes.batch + found.axes.rows
            return [reshaped(arranged(each, labels), matrix.type.shape[:-1]) for each in found.bands]
    return None


def _test_of(select: Term, rank: int) -> tuple[Term, tuple[int | None, ...]] | None:
    """What a select goes by, if it takes each member of a batch of this rank whole."""
    core, places = beneath_layouts(select.args[0]) if select.key == SELECT else (None, ())
    return (core, places) if core and all(each is None or each < rank for each in places) else None


class _Carrier:
    def __init__(self, editor: Editor) -> None:
        self.editor = editor
        # For each value that comes out of a joint: which joint, outlet and position.
        self.places = {
            editor.term(value): (joint, outlet, at)
            for joint in _joints(editor.ops())
            for outlet, values in enumerate(joint.outlets)
            for at, value in enumerate(values)
        }
        self.bands: dict[Term, list[Term]] = {}

    def candidates(self) -> list[Pair]:
        pairs = product(
            *[[x for x in self.places if test(x)] for test in (_may_be_factors, lambda x: x.type.element is I32)]
        )
        return [(a, b) for a, b in pairs if a.type.shape[:-1] == b.type.shape and self._sources((a, b))]

    def _sources(self, pair: Pair) -> list[Pair] | None:
        lu, order = pair
        if lu in self.places and order in self.places:
            (joint, outlet, first), (other, its_outlet, second) = self.places[lu], self.places[order]
            if joint is other and outlet == its_outlet:
                return [
                    (self.editor.term(op.operands[first]), self.editor.term(op.operands[second]))
                    for op in joint.feeders
                ]
        rank = len(order.type.shape) - 1
        if (test := _test_of(lu, rank)) and test == _test_of(order, rank):
            return list(zip(lu.args[1:], order.args[1:]))
        return None

    def origins(self, pair: Pair) -> list[Pair]:
        found, ends = [pair], []
        for each in found:
            sources = self._sources(each)
            found += [source for source in dict.fromkeys(sources or ()) if source not in found]
            ends += [] if sources else [each]
        return ends

    def carried(self, pair: Pair) -> list[Term]:
        """The bands, as values that are there wherever the factors are."""
        lu, editor = pair[0], self.editor
        if lu in self.bands:
            return self.bands[lu]
        type, sources = lu.type.with_shape(lu.type.shape[:-1]), self._sources(pair) or []
        if lu in self.places:
            joint, _, at = self.places[lu]
            new = [[Value(type, values[at].op) for _ in range(3)] for values in joint.outlets]
            for values, own in zip(joint.outlets, new):
                self.bands[editor.term(values[at])] = list(map(editor.term, own))
            # A loop feeds itself, and may gain other values before these have been worked out.
            start = len(joint.op.results)
            for values, own in zip(joint.outlets, new):
                values += own
            for op in joint.feeders:
                op.operands = [*op.operands, *new[0]]
            for op, source in zip(joint.feeders, sources):
                given = list(map(editor.value, self.carried(source)))
                op.operands = [*op.operands[:start], *given, *op.operands[start + 3 :]]
            return self.bands[lu]
        if sources:
            runs = everything(lu.type.shape)
            labels, test = labels_of(runs[:-1]), picked(lu.args[0], runs if lu.args[0].type.shape else [])
            test_of_rows = reshaped(arranged(test, labels), type.shape)
            made = [term(SELECT, test_of_rows, a, b) for a, b in zip(*map(self.carried, sources))]
        else:
            made = (lu.key == LU and _bands_of(lu.args[0].args[0])) or [filled(type, 0) for _ in range(3)]
        place = editor.value(lu).op
        assert place is not None
        for each in made:
            editor.write(each, place)
        self.bands[lu] = made
        return made


def _may_be_factors(x: Term) -> bool:
    shape = x.type.shape if x.type.kind == "tensor" and x.type.is_static else ()
    return x.type.is_float and len(shape) > 1 and shape[-1] == shape[-2]


def _kind_of(origins: Sequence[Pair]) -> str | None:
    """Whether the factors come with their pivots or their permutation, if all are those of tridiagonal matrices.

    Zeros may stand in until the first are made. Like their bands they are singular, whatever the pivots are.
    """
    real = [(lu, order) for lu, order in origins if repeated_number(lu) != 0]
    kinds = {order.key for _, order in real}
    if kinds not in ({PIVOTS}, {PERMUTATION}):
        return None
    fit = all(lu.key == LU and lu.args == order.args and _bands_of(lu.args[0].args[0]) for lu, order in real)
    return kinds.pop() if fit else None


def _solved_with(bands: Sequence[Term], solve: Term) -> Term:
    axes = Square(solve.args[0], "lu").axes
    return value_of(Tridiagonal(axes, [labelled(each, axes.batch + axes.rows) for each in bands]), solve)


def _reading(editor: Editor, names: dict[Value, Term]) -> Editor:
    reader = Editor(editor.function, editor.decoder)
    for value, name in names.items():
        reader.name(name, value)
    return reader


def _as_parts(editor: Editor, names: dict[Value, Term]) -> Editor:
    """A second reading, in which carried values are the parts of a factor, so that JAX's solves are recognised."""
    reader = _reading(editor, names)
    orders = [permutation_by(op, reader) for op in editor.ops() if op.name == WHILE]
    return _reading(editor, names | dict(filter(None, orders)))


def carry_bands(editor: Editor, platform: Platform, costs: Costs, fired: Counter[str]) -> None:
    carrier, pairs, names = _Carrier(editor), dict[Term, Pair](), dict[Value, Term]()
    for lu, order in carrier.candidates():
        if editor.value(lu) not in names and (kind := _kind_of(carrier.origins((lu, order)))):
            pairs[factor := term(FACTOR, leaf(lu.type), method="lu")] = lu, order
            names |= {editor.value(lu): term(LU, factor), editor.value(order): term(kind, factor)}
    if not pairs:
        return
    reader = _as_parts(editor, names)
    for op in editor.ops():
        if len(op.results) == 1 and (spelled := spelled_solve(reader.term(op.results[0]))):
            layouts = [spelled]
            while layouts[-1].key != SOLVE:
                layouts.append(layouts[-1].args[0])
            factor, b = (solve := layouts.pop()).args
            banded = term(TRIDIAGONAL_SOLVE, *[leaf(factor.type.with_shape(factor.type.shape[:-1]))] * 3, b)
            if factor in pairs and platform.can_write(banded) and costs[banded.head] < costs[solve.head]:
                made = _solved_with([reader.term(editor.value(each)) for each in carrier.carried(pairs[factor])], solve)
                reader.replace(op.results[0], reduce(lambda x, above: Term(above.head, (x,)), layouts[::-1], made))
                fired["carry_bands"] += 1
    editor.finish()
    reader.finish()
