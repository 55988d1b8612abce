"""`linalg.softmax`. It means what MLIR decomposes it into. Other lowerings round otherwise, so it is never folded."""

import math
from collections.abc import Sequence
from functools import partial, reduce

from congrue.engine import semantics as sem
from congrue.engine.dialects.linalg.packing import contents, deliver
from congrue.engine.dialects.tensor.mixed import compatible
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.types import Type
from congrue.engine.ops import Attrs, Effect, define, per_element, require


def _infer(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    source, init = operands
    require(source.kind == init.kind == "tensor" and compatible(source, init), "the shapes disagree")
    require(0 <= attrs["dimension"] < len(source.shape), "there is no such dimension")
    return init


def _softmax(m: sem.Machine, head: Head, source: sem.Datum, init: sem.Datum) -> sem.Array | None:
    m.undefined(source.shape != init.shape, "the operands' shapes disagree")
    x, axis = contents(m, source), head.attrs["dimension"]
    if not x.element.is_float:
        raise sem.CannotRun(f"the softmax of {x.element} has no meaning")

    def reduced(name: str, values: sem.Array, start: float) -> sem.Array:
        parts = (values[(*[slice(None)] * axis, slice(at, at + 1))] for at in range(x.shape[axis]))
        return reduce(partial(m.compute, name), parts, x.like(start))

    powers = m.compute("math.exp", m.compute("arith.subf", x, reduced("arith.maxnumf", x, math.nan)))
    return deliver(m, m.compute("arith.divf", powers, reduced("arith.addf", powers, 0.0)), init)


define(
    "linalg.softmax",
    2,
    attributes={"dimension": attributes.integer()},
    effect=Effect.TRAPS,
    infer=_infer,
    work=per_element(5),
    meaning=_softmax,
    folds=False,
    sample=lambda random, wanted: None,
)
