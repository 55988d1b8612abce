"""The `arith` dialect."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from congrue.engine import sampling
from congrue.engine import semantics as sem
from congrue.engine.analysis import transfers
from congrue.engine.dialects.arith import floats, integers  # noqa: F401
from congrue.engine.ir import attributes
from congrue.engine.ir.types import I1, Type
from congrue.engine.ops import ANY_ELEMENT, Attrs, Sample, Work, define, require, size_in_bytes
from congrue.engine.ops.interfaces import Select

if TYPE_CHECKING:
    from random import Random

    from congrue.engine.heads import Head


def _constant_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    type = attrs["value"].type
    require(type.is_signless or not type.is_integer, "an integer constant must be signless")
    return type


def constant_meaning(machine: sem.Machine, head: Head) -> sem.Datum:
    value = sem.Array.from_constant(head.attrs["value"])
    return machine.allocate(value) if head.type.kind == "memref" else value


def _constant_work(head: Head) -> Work:
    splat = head.attrs["value"].bits is not None
    return Work(bytes=size_in_bytes(head.type.element if splat else head.type))


define(
    "arith.constant",
    attributes={"value": attributes.CONSTANT},
    is_constant=True,
    other_constants={"complex": "complex.constant"},
    infer=_constant_type,
    work=_constant_work,
    meaning=constant_meaning,
)


def _select_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    condition, chosen, other = operands
    require(chosen is other, "the arms differ in type")
    per_element = chosen.kind in ("tensor", "vector") and condition is chosen.with_element(I1)
    require(condition is I1 or per_element, "the condition is not a boolean, or one per element")
    return chosen


def _select_constant(position: int, known: Sequence[Type | None], wanted: Type | None) -> Type | None:
    arm = next((each for each in (*known[1:], wanted) if each), None)
    return arm if position else arm and arm.with_element(I1)


def _sample_select(random: Random, wanted: Type | None) -> Sample | None:
    type = sampling.scalar_or_tensor(random, wanted)
    return Sample({}, [I1 if random.random() < 0.3 else type.with_element(I1), type, type], type) if type else None


def _select(machine: sem.Machine, head: Head, condition: sem.Array, a: sem.Datum, b: sem.Datum) -> sem.Datum:
    if isinstance(a, sem.Array) and a.shape == b.shape:
        return sem.where(condition, a, b)
    return a if machine.decide(condition) else b


define(
    "arith.select",
    3,
    classes=("elementwise",),
    takes=frozenset({"int"}),
    gives=ANY_ELEMENT,
    infer=_select_type,
    constant_type=_select_constant,
    sample=_sample_select,
    meaning=_select,
    transfer=transfers.SELECT,
    interface=Select(),
)
