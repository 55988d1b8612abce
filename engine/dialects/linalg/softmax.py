"""`linalg.softmax`. How it rounds is up to its lowering, so it has no meaning: it is shared, or dropped if unused."""

from collections.abc import Sequence

from congrue.engine.dialects.tensor.mixed import compatible
from congrue.engine.ir import attributes
from congrue.engine.ir.types import Type
from congrue.engine.ops import Attrs, Effect, define, per_element, require


def _infer(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    source, init = operands
    require(source.kind == init.kind == "tensor" and compatible(source, init), "the shapes disagree")
    require(0 <= attrs["dimension"] < len(source.shape), "there is no such dimension")
    return init


define(
    "linalg.softmax",
    2,
    attributes={"dimension": attributes.integer()},
    effect=Effect.TRAPS,
    infer=_infer,
    work=per_element(5),
    sample=lambda random, wanted: None,
)
