"""StableHLO's batch normalisation."""

import math
from collections.abc import Sequence

from congrue.engine import semantics as sem
from congrue.engine.dialects.stablehlo.common import (
    FLOATS,
    Meaning,
    define,
    grouped,
    others,
    pick,
    require_dimensions,
    shape_of,
)
from congrue.engine.heads import Head
from congrue.engine.ir import attributes, types
from congrue.engine.ir.types import F64, Type
from congrue.engine.ops import Attrs, per_element, require


class _Features:
    """Statistics along every dimension but the features'."""

    def __init__(self, m: sem.Machine, head: Head, x: sem.Array) -> None:
        m.note_freedom("reduction order")
        self.axis, self.rank, self.epsilon = head.attrs["feature_index"], x.rank, head.attrs["epsilon"].value

    def spread(self, row: sem.Array) -> sem.Array:
        return row[(..., *[None] * (self.rank - 1 - self.axis))]

    def sum(self, x: sem.Array) -> sem.Array:
        return sem.total(grouped(x, [self.axis], others(self.rank, [self.axis])))

    def mean(self, x: sem.Array) -> sem.Array:
        return self.sum(x) / math.prod(pick(x.shape, others(self.rank, [self.axis])))

    def deviation(self, variance: sem.Array) -> sem.Array:
        return self.spread(sem.primitive("sqrt", variance + self.epsilon))


def _normalise(
    m: sem.Machine, head: Head, x: sem.Array, scale: sem.Array, offset: sem.Array, mean: sem.Array, variance: sem.Array
) -> sem.Array:
    over = _Features(m, head, x)
    return over.spread(scale) * ((x - over.spread(mean)) / over.deviation(variance)) + over.spread(offset)


def _batch_norm_training(
    m: sem.Machine, head: Head, x: sem.Array, scale: sem.Array, offset: sem.Array
) -> list[sem.Array]:
    over = _Features(m, head, x)
    mean = over.mean(x)
    centred = x - over.spread(mean)
    variance = over.mean(centred * centred)
    return [_normalise(m, head, x, scale, offset, mean, variance), mean, variance]


def _batch_norm_grad(
    m: sem.Machine,
    head: Head,
    x: sem.Array,
    scale: sem.Array,
    mean: sem.Array,
    variance: sem.Array,
    gradient: sem.Array,
) -> list[sem.Array]:
    over = _Features(m, head, x)
    deviation = over.deviation(variance)
    normal = (x - over.spread(mean)) / deviation
    inner = gradient - over.spread(over.mean(gradient)) - normal * over.spread(over.mean(gradient * normal))
    return [over.spread(scale) / deviation * inner, over.sum(gradient * normal), over.sum(gradient)]


def _define(name: str, arity: int, wholes: Sequence[int], statistics: int, function: Meaning) -> None:
    """The operands at `wholes` have the first one's type; the others, and the further results, one entry a feature."""

    def infer(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
        whole = operands[0]
        require_dimensions([attrs["feature_index"]], len(shape_of(whole)))
        row = whole.with_shape([whole.shape[attrs["feature_index"]]])
        require(all(each is (whole if at in wholes else row) for at, each in enumerate(operands)), "the shapes differ")
        return types.results([whole, *[row] * statistics])

    def meaning(m: sem.Machine, head: Head, *operands: sem.Array) -> list[sem.Array]:
        """It runs on doubles: a narrow type cannot even hold the count of a batch."""
        made = function(m, head, *(each if m.symbolic else each.convert(F64) for each in operands))
        return [each.convert(operands[0].element) for each in (made if type(made) is list else [made])]

    described = {"epsilon": attributes.CONSTANT, "feature_index": attributes.integer()}
    define(
        name,
        arity,
        attributes=described,
        takes=FLOATS,
        infer=infer,
        work=per_element(4 + 2 * statistics),
        meaning=meaning,
    )


_define("batch_norm_inference", 5, [0], 0, _normalise)
_define("batch_norm_training", 3, [0], 2, _batch_norm_training)
_define("batch_norm_grad", 5, [0, 4], 2, _batch_norm_grad)
