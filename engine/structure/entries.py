"""Some elements of a tensor, such as a diagonal, computed from what it is made of without forming it."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from congrue.engine.einsum.factors import (
    ADD,
    COMPARE,
    CONVERT,
    DIVIDE,
    MULTIPLY,
    NEGATE,
    SELECT,
    SLICE,
    SUBTRACT,
    Factor,
    Label,
    beneath_layouts,
    is_splat,
    mapped,
    number,
    shape_for,
    union,
)
from congrue.engine.einsum.masks import is_worth_decoding
from congrue.engine.einsum.picks import Pick, labels_of, picked
from congrue.engine.einsum.progressions import Progression, progression
from congrue.engine.einsum.stablehlo import filled, is_mapped
from congrue.engine.structure.arithmetic import joined
from congrue.engine.structure.parts import Layers, Part, layers_of
from congrue.engine.structure.patterns import AND, COMPARISONS, DEEPEST, KEEP_ZEROS, difference, pattern_of, to_bands
from congrue.engine.terms import Term

type Picks = tuple[Pick, ...]  # without indices

# Each step of a stencil multiplies the bands, and the pieces at their ends, that are asked of the steps before it.
MOST_READINGS = 200  # of one term


def is_zero(factor: Factor) -> bool:
    return is_splat(factor.term, 0)


class Entries:
    """Call it with a term and a pick for each axis. The result lacks the labels along which it is known to repeat."""

    def __init__(self) -> None:
        self.has_dropped_products = False  # whether it took some `0 * x` for zero, or may have
        self.has_skipped_factors = False  # whether such an x may have a NaN that no band shows
        self.is_exhausted = False  # whether it read a term so often that it went on to form it
        self._readings = Counter[Term]()
        self._known: dict[tuple[Term, Picks], Factor] = {}
        self._depth = 0

    def __call__(self, x: Term, picks: Sequence[Pick]) -> Factor:
        key = x, tuple([each if each.size > 1 else Pick(None, each.start) for each in picks])
        if key not in self._known:
            self._depth += 1
            self._readings[x] += 1
            self.is_exhausted |= self._readings[x] > MOST_READINGS
            self.has_skipped_factors |= self.is_exhausted
            found = self._of(*key) if self._depth < DEEPEST and not self.is_exhausted else None
            self._known[key] = found or picked(*key)
            self._depth -= 1
        return self._known[key]

    def _of(self, x: Term, picks: Picks) -> Factor | None:
        core, places = beneath_layouts(x)
        if core is not x:
            return self(core, [Pick() if place is None else picks[place] for place in places])
        if x.constant:
            return _of_constant(x, picks)
        if (value := _value(progression(x), picks)) is not None:
            return number(x.type, value)
        if x.key == COMPARE and (value := _value(difference(x), picks)) is not None:
            return number(x.type, COMPARISONS[x.attrs["comparison_direction"]](value, 0))
        if not (_is_across(picks) or to_bands(x) <= DEEPEST):  # such as a coefficient, which its bands share
            return None
        if x.key == SLICE:
            rows = zip(picks, x.attrs["start_indices"], x.attrs["strides"])
            return self(
                x.args[0], [Pick(own.label, start + step * own.start, step * own.step) for own, start, step in rows]
            )
        if layers := layers_of(x):
            return self._of_layers(x, layers, picks)
        return self._of_mapped(x, picks) if is_mapped(x) and x.key != "stablehlo.bitcast_convert" else None

    def _of_mapped(self, x: Term, picks: Picks) -> Factor:
        def of(operand: Term) -> Factor:
            return self(operand, picks if operand.type.shape else ())

        first = of(x.args[0])
        if x.key == SELECT and first.term.constant and not first.labels:
            return of(x.args[2 if is_zero(first) else 1])
        if x.key == CONVERT and x.args[0].type.is_bool and first.term.constant and not first.labels:
            return number(x.type, int(not is_zero(first)))
        operands = list(map(of, x.args))
        zeros = list(map(is_zero, operands))
        divides = x.key == DIVIDE and x.type.is_float
        if (divides or x.key == MULTIPLY) and _is_across(picks):
            self.has_dropped_products = True
            self.has_skipped_factors |= _masks_a_matrix(x, picks)
        if (x.key in KEEP_ZEROS and all(zeros)) or (x.key in (MULTIPLY, AND) and any(zeros)) or (divides and zeros[0]):
            return number(x.type, 0)
        if x.key in (ADD, SUBTRACT) and any(zeros):
            other = operands[zeros[0]]
            return mapped(NEGATE, other.labels, other) if zeros[0] and x.key == SUBTRACT else other
        labels = tuple([each for each in labels_of(picks) if any(each in own.labels for own in operands)])
        return mapped(x.key, labels, *operands, type=x.type.with_shape(shape_for(labels)), **x.attrs)

    def _of_layers(self, x: Term, layers: Layers, picks: Picks) -> Factor | None:
        for axis, pick in enumerate(picks):
            edges = [edge for part in layers.parts for edge in (part.span(axis).start, part.span(axis).stop)]
            crossed = {at for edge in edges if 0 < (at := -((pick.start - edge) // pick.step)) < pick.size}
            if pick.label and crossed:
                return self._in_pieces(x, picks, pick.label, [0, *sorted(crossed), pick.size])
        part = next(
            (own for own in layers.parts if all(pick.start in own.span(at) for at, pick in enumerate(picks))), None
        )
        inner = _within(part, picks) if part else {}
        if len({(own.label, own.step, axis) for axis, own in inner}) > len({axis for axis, _ in inner}):
            return None  # they cross a diagonal
        ground = layers.ground
        if part is None or len(inner) > len(dict(inner)):
            assert ground is not None
            return self(ground, picks if ground.type.shape else ())
        found = self(part.values, [dict(inner).get(axis, Pick()) for axis in range(len(part.values.type.shape))])
        if ground and layers.adds and not is_zero(below := self(ground, picks)):
            return mapped(ADD, union(below.labels, found.labels), below, found)
        return found

    def _in_pieces(self, x: Term, picks: Picks, label: Label, edges: Sequence[int]) -> Factor:
        pieces = []
        for start, stop in pairwise(edges):
            own = Label(stop - start)
            moved = [
                Pick(own, each.start + each.step * start, each.step) if each.label is label else each for each in picks
            ]
            pieces.append((self(x, moved), own))
        return joined(pieces, label, labels_of(picks))


def _is_across(picks: Picks) -> bool:
    """Whether they run along a diagonal."""
    return sum(each.label is not None for each in picks) > len(labels_of(picks))


def _masks_a_matrix(x: Term, picks: Picks) -> bool:
    """Whether zeros of one operand hide elements of another, which does not just repeat a row or a column."""
    labels = [each.label for each in picks]
    rows, columns, *_ = [at for at, label in enumerate(labels) if label and labels.count(label) > 1]

    def is_wide(each: Term) -> bool:
        return any(patch.high - patch.low > 2 for patch in pattern_of(each, rows, columns))

    matrices = [each for each in x.args if {rows, columns} <= set(beneath_layouts(each)[1])]
    return not is_wide(x) and (any(map(is_wide, matrices)) or (x.key == DIVIDE and x.args[1] in matrices))


def _within(part: Part, picks: Picks) -> set[tuple[int, Pick]]:
    """The picks as the axes of the part's values see them. An axis along a diagonal may get several."""
    rows = zip(part.dimensions, picks, part.starts)
    return {(axis, pick._replace(start=pick.start - start)) for axis, pick, start in rows if axis is not None}


def _value(known: Progression | None, picks: Picks) -> int | None:
    """The number that a progression has at all the picked positions, if it has one."""
    if known is None:
        return None
    for label in labels_of(picks):
        if sum(step * each.step for step, each in zip(known.steps, picks) if each.label is label):
            return None
    return known.start + sum(step * each.start for step, each in zip(known.steps, picks))


def _of_constant(x: Term, picks: Picks) -> Factor | None:
    assert x.constant is not None
    if x.constant.bits is not None or not is_worth_decoding(x.constant):
        return None
    import numpy as np

    labels = labels_of(picks)
    runs = dict(zip(labels, np.indices(shape_for(labels), sparse=True)))
    positions = [np.asarray(each.start + (each.step * runs[each.label] if each.label else 0)) for each in picks]
    values = x.constant.array()[tuple(positions)]
    return picked(filled(x.type.with_shape(shape_for(labels)), values), list(map(Pick, labels)))
