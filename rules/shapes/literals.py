"""Constants of the `shape` dialect's types, which the engine's own folding does not make."""

from typing import Any

from congrue.engine import semantics as sem
from congrue.engine.dialects.shape.entries import SHAPE, SIZE, extents
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.types import I64, INDEX, Type
from congrue.engine.language.helpers import helper
from congrue.engine.terms import Term, constant, term
from congrue.rules.shapes.sizes import known_extents


@helper
def literal(type: Type, value: Any) -> Term:
    """A number or a list of extents, as a term of this type."""
    if type is SIZE:
        return term("shape.const_size", value=value)
    if isinstance(value, int):
        return constant(type, value)
    vector = Constant.of(extents(len(value)), list(value))
    if type is SHAPE:
        return term("shape.const_shape", type=SHAPE, shape=vector)
    made = constant(vector.type, vector)
    return made if type is made.type else term("tensor.cast", made, type=type)


def _number(operand: Term) -> Any:
    if operand.key == "shape.const_size":
        return operand.attrs["value"]
    return (operand.constant and operand.constant.value) if operand.type is INDEX else known_extents(operand)


@helper
def evaluated(op: Term, position: int = 0) -> Term | None:
    """A result of the op, if its operands are known and it gives no error."""
    numbers = [_number(operand) for operand in op.args]
    if None in numbers:
        return None
    import numpy as np

    from congrue.engine.semantics.lanes import Halted

    elements = [I64 if operand.type is SIZE else INDEX for operand in op.args]
    operands = [sem.Array.of(element, np.array(each, np.int64)) for element, each in zip(elements, numbers)]
    machine = sem.Machine(sem.Settings(), sem.new_outcome(np.arange(1)))
    try:
        with np.errstate(all="ignore"):
            result = machine.apply(op.head, *operands)[position]
    except Halted, sem.CannotRun:
        return None
    return literal(op.head.types[position], result.data[0].tolist()) if result.is_poison().never() else None
