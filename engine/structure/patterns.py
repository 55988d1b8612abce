"""The pattern of a tensor's zeros along two of its axes, whatever the other indices are, if `0 * x` is zero."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from congrue.engine.dialects.stablehlo.elementwise import is_natural_order
from congrue.engine.einsum.factors import (
    ADD,
    COMPARE,
    CONVERT,
    DIVIDE,
    DOT,
    LAYOUTS,
    MULTIPLY,
    NEGATE,
    SELECT,
    SLICE,
    SUBTRACT,
    beneath_layouts,
    is_plain,
)
from congrue.engine.einsum.masks import is_worth_decoding
from congrue.engine.einsum.progressions import Progression, is_index, progression
from congrue.engine.matrices.spellings import CHOLESKY, FACTOR, SOLVE, TRIANGULAR_SOLVE
from congrue.engine.ops.reindexing import map_of
from congrue.engine.structure import patches
from congrue.engine.structure.parts import LAID, Layers, layers_of
from congrue.engine.structure.patches import MOST_PATCHES, Patch, Pattern
from congrue.engine.terms import Analysis, Term
from congrue.engine.views.stablehlo import spans_in

ABS, AND, OR, NOT = "stablehlo.abs", "stablehlo.and", "stablehlo.or", "stablehlo.not"
DEEPEST = 100  # ops
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    name: getattr(operator, name.lower()) for name in ("EQ", "NE", "LT", "LE", "GT", "GE")
}

# Zero where all operands are, and where any is.
KEEP_ZEROS = frozenset(
    {ADD, SUBTRACT, NEGATE, CONVERT, ABS, OR, "chlo.square"}
    | {f"stablehlo.{name}" for name in ("maximum", "minimum", "sqrt", "sine", "tanh")}
)
SPREAD_ZEROS = frozenset({MULTIPLY, AND})
_FOLLOWED = KEEP_ZEROS | SPREAD_ZEROS | LAID | {DIVIDE, SELECT, NOT, SLICE, *LAYOUTS}
_FAR = 1000

# None stands for an axis of size 1 that the tensor lacks.
type Axis = int | None


def pattern_of(x: Term, rows: Axis, columns: Axis, depth: int = DEEPEST) -> Pattern:
    facts = x.facts = {} if x.facts is None else x.facts
    if (pattern_of, rows, columns) not in facts:
        found = _pattern(x, rows, columns, depth - 1) if depth and is_plain(x) else None
        facts[pattern_of, rows, columns] = patches.dense(*_sizes(x, rows, columns)) if found is None else found
    return facts[pattern_of, rows, columns]


def matrix_pattern(x: Term, depth: int = DEEPEST) -> Pattern:
    """Along the last two axes."""
    return pattern_of(x, len(x.type.shape) - 2, len(x.type.shape) - 1, depth)


def _distance(x: Term) -> int:
    if x.key == COMPARE:
        return 0 if is_index(x.args[0]) and progression(x.args[1]) else _FAR
    if x.constant:
        return 0 if len(x.type.shape) > 1 and x.constant.bits is None and is_worth_decoding(x.constant) else _FAR
    if x.key in LAID and (layers := layers_of(x)) and len(set(own := layers.parts[0].dimensions)) < len(own):
        return 0
    return 1 + min(map(to_bands, x.args)) if x.key in _FOLLOWED else _FAR


# How many ops lie between a term and the nearest one at which a band may start. It spares most terms the analysis.
to_bands = Analysis(_distance, depends=lambda x: x.key in _FOLLOWED)


def _sizes(x: Term, rows: Axis, columns: Axis) -> tuple[int, int]:
    height, width = (1 if axis is None else x.type.shape[axis] for axis in (rows, columns))
    return height, width


def _pattern(x: Term, rows: Axis, columns: Axis, depth: int) -> Pattern | None:
    if x.constant or x.key in (COMPARE, NOT):
        return _where(x, True, rows, columns, depth)
    if x.key in LAYOUTS:
        core, places = beneath_layouts(x)
        return None if core is x else _repeated(core, places, x, rows, columns, depth)
    if x.key == SLICE:
        return _of_slice(x, rows, columns, depth)
    if layers := layers_of(x):
        return _of_layers(x, layers, rows, columns, depth)

    def of(operand: Term) -> Pattern:
        return _repeated(operand, range(len(operand.type.shape)), x, rows, columns, depth)

    if x.key in KEEP_ZEROS:
        return patches.either(*map(of, x.args))
    if x.key in SPREAD_ZEROS:
        return patches.both(*map(of, x.args))
    if x.key == DIVIDE and x.type.is_float:
        return of(x.args[0])
    if x.key == SELECT:
        unless = _where(x.args[0], False, rows, columns, depth) if x.args[0].type.shape else None
        otherwise = of(x.args[2]) if unless is None else patches.both(unless, of(x.args[2]))
        return patches.either(patches.both(of(x.args[0]), of(x.args[1])), otherwise)
    if rows is None or columns is None:
        return None
    if x.key == DOT:
        return _of_product(x, rows, columns, depth)
    found = _of_matrix_op(x, depth) if min(rows, columns) == len(x.type.shape) - 2 else None
    return patches.transposed(found) if found and rows > columns else found


def _repeated(core: Term, places: Sequence[Axis], x: Term, rows: Axis, columns: Axis, depth: int) -> Pattern:
    """That of x, in which each axis of the core has its place, and which repeats the core along the others."""
    own = [None if axis is None or axis not in places else places.index(axis) for axis in (rows, columns)]
    found, (height, width) = pattern_of(core, own[0], own[1], depth), _sizes(x, rows, columns)
    if own[0] is None:
        found = patches.multiplied(patches.dense(height, 1), found)
    return patches.multiplied(found, patches.dense(1, width)) if own[1] is None else found


def _of_slice(x: Term, rows: Axis, columns: Axis, depth: int) -> Pattern:
    spans = [each.positions for each in spans_in(x.attrs)]
    # A row or a column that was cut out of a matrix is still one of that matrix.
    cut = [
        at for at, span in enumerate(spans) if len(span) == 1 < x.args[0].type.shape[at] and at not in (rows, columns)
    ]
    own = [cut.pop() if axis is None and cut else axis for axis in (rows, columns)]
    whole = pattern_of(x.args[0], own[0], own[1], depth)
    return patches.sliced(whole, *[range(1) if axis is None else spans[axis] for axis in own])


def _of_layers(x: Term, layers: Layers, rows: Axis, columns: Axis, depth: int) -> Pattern:
    ground, found = layers.ground, []
    if ground:
        found.append(_repeated(ground, range(len(ground.type.shape)), x, rows, columns, depth))
    for part in layers.parts:
        down, across = (0 if axis is None else part.starts[axis] for axis in (rows, columns))
        first, second = (None if axis is None else part.dimensions[axis] for axis in (rows, columns))
        if first == second and first is not None:
            size = part.values.type.shape[first]
            own = patches.band(size, size, 0, 0) if pattern_of(part.values, first, None, depth) else ()
        else:
            own = pattern_of(part.values, first, second, depth)
        found.append(patches.shifted(own, down, across))
    return patches.both(patches.either(*found), patches.dense(*_sizes(x, rows, columns)))


def _of_product(x: Term, rows: int, columns: int, depth: int) -> Pattern | None:
    roles = map_of(x.head)
    operands = list(zip(x.args, roles.operands))
    (a, left), (b, right) = operands if rows in roles.operands[0] else operands[::-1]
    if len(roles.summed) != 1 or rows in right or columns in left:
        return None
    (inner,) = roles.summed
    return patches.multiplied(
        pattern_of(a, left.index(rows), left.index(inner), depth),
        pattern_of(b, right.index(inner), right.index(columns), depth),
    )


def read_pattern(a: Term, method: str, depth: int = DEEPEST) -> Pattern:
    """That of the matrix which a factorisation, or a solve with the `lower` or `upper` triangle, takes this one for."""
    whole = matrix_pattern(a, depth)
    if method == "lu":
        return whole
    half = patches.both(whole, patches.triangle(a.type.shape[-1], method != "upper"))
    return half if method in ("lower", "upper") else patches.either(half, patches.transposed(half))


def _of_matrix_op(x: Term, depth: int) -> Pattern | None:
    if x.key == FACTOR:
        return read_pattern(x.args[0], x.attrs["method"], depth)
    if x.key not in (SOLVE, TRIANGULAR_SOLVE, CHOLESKY):
        return None
    a, size = x.args[0], x.args[0].type.shape[-1]
    if x.key == CHOLESKY:
        whole = matrix_pattern(a, depth)
        within = patches.band(size, size, patches.offsets_of(whole)[0], 0)
        return patches.both(within, patches.inverted(whole, size))
    method = "lu" if x.key == SOLVE else "lower" if x.attrs["lower"] else "upper"
    inverse, given = patches.inverted(read_pattern(a, method, depth), size), matrix_pattern(x.args[1], depth)
    if x.attrs["transposed"] if x.key == SOLVE else x.attrs["transpose_a"] != "NO_TRANSPOSE":
        inverse = patches.transposed(inverse)
    return patches.multiplied(inverse, given) if x.attrs.get("left_side", True) else patches.multiplied(given, inverse)


def _where(x: Term, truth: bool, rows: Axis, columns: Axis, depth: int) -> Pattern | None:
    """Where a mask may be true, or may be false. A number is true unless it is zero."""
    if x.constant:
        return _of_constant(x, truth, rows, columns)
    if not (x.type.is_bool and depth):
        return None
    if x.key == NOT:
        return _where(x.args[0], not truth, rows, columns, depth - 1)
    if x.key == COMPARE:
        return _of_comparison(x, truth, rows, columns)
    if x.key in LAYOUTS and not truth:
        core, places = beneath_layouts(x)
        if core is not x and rows is not None and columns is not None and rows in places and columns in places:
            return _where(core, truth, places.index(rows), places.index(columns), depth - 1)
    return pattern_of(x, rows, columns, depth - 1) if truth else None


def difference(comparison: Term) -> Progression | None:
    """The first operand minus the second, if both count."""
    a, b = map(progression, comparison.args)
    if a is None or b is None or not is_natural_order(comparison.attrs["compare_type"], comparison.args[0].type):
        return None
    return Progression(a.start - b.start, tuple(map(operator.sub, a.steps, b.steps)))


def _of_comparison(x: Term, truth: bool, rows: Axis, columns: Axis) -> Pattern | None:
    """One that depends on the offset alone, such as `i + 1 >= j` or `abs(i - j) < 2`."""
    height, width = _sizes(x, rows, columns)

    def along_offsets(known: Progression | None) -> list[int] | None:
        if known is None or any(step for at, step in enumerate(known.steps) if at not in (rows, columns)):
            return None
        down, across = (0 if axis is None else known.steps[axis] for axis in (rows, columns))
        if down != -across and min(height, width) > 1:
            return None
        return [known.start + (across or -down) * offset for offset in range(1 - height, width)]

    values = along_offsets(difference(x))
    for at, (own, other) in enumerate((x.args, x.args[::-1])):
        if own.key == ABS and is_index(own) and is_natural_order(x.attrs["compare_type"], own.type):
            inner, bounds = along_offsets(progression(own.args[0])), along_offsets(progression(other))
            if inner and bounds and min(inner) > -(1 << own.type.width - 1):
                values = [(abs(each) - bound) * (-1 if at else 1) for each, bound in zip(inner, bounds)]
    if values is None:
        return None
    holds = COMPARISONS[x.attrs["comparison_direction"]]
    runs = _runs([holds(each, 0) == truth for each in values], 1 - height)
    return patches.either(*[patches.band(height, width, low, high) for low, high in runs])


def _runs(truths: Sequence[bool], first: int) -> Iterator[tuple[int, int]]:
    edges = [first + at for at, (a, b) in enumerate(zip([False, *truths], [*truths, False])) if a != b]
    return zip(edges[::2], [edge - 1 for edge in edges[1::2]])


def _of_constant(x: Term, truth: bool, rows: Axis, columns: Axis) -> Pattern | None:
    assert x.constant is not None
    if x.constant.bits is not None:
        return None if x.constant.value is None or bool(x.constant.value) == truth else ()
    if not is_worth_decoding(x.constant):
        return None
    import numpy as np

    is_set, axes = (x.constant.array() != 0) == truth, [axis for axis in (rows, columns) if axis is not None]
    is_set = np.moveaxis(is_set, axes, range(len(axes))).reshape(*_sizes(x, rows, columns), -1).any(-1)
    if is_set.all():
        return None
    down, across = is_set.nonzero()
    # By diagonals, or if those are many, by the runs of rows that start in one column.
    groups = across - down
    if len(np.unique(groups)) > MOST_PATCHES // 4:
        groups = is_set.argmax(1)[down]
    names = np.unique(groups)
    chosen = [groups == name for name in names] if len(names) <= MOST_PATCHES else [slice(None)]
    lines = (down, across, across - down)
    return patches.pattern_from(
        [Patch(*[int(edge(line[own])) for line in lines for edge in (np.min, np.max)]) for own in chosen]
    )
