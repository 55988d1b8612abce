"""The `builtin` dialect."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from congrue.engine import sampling
from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed
from congrue.engine.ir.types import Type
from congrue.engine.ops import ANY_ELEMENT, Effect, Sample, Work, define

if TYPE_CHECKING:
    from random import Random

    from congrue.engine.heads import Head


def _same_bits(source: Type, target: Type) -> bool:
    integers = source.element.kind == target.element.kind == "int" and source.width == target.width
    return source is target or (integers and source.kind != "memref" and source.with_element(target.element) is target)


def _cast(machine: sem.Machine, head: Head, *operands: sem.Datum) -> list[sem.Datum]:
    """A change of signedness keeps the bits, and one to or from the `llvm` dialect's types keeps the value.

    Any other cast is an unknown function that a cast back undoes.
    """
    sources: Sequence[Type] = head.operand_types
    if len(sources) == len(head.types) and all(map(_same_bits, sources, head.types)):
        return list(operands)
    earlier = machine.op.operands[0].op if machine.op and operands else None
    undoes = earlier and earlier.name == head.op.name and list(machine.op.operands) == earlier.results
    if earlier and undoes and tuple(each.type for each in earlier.operands) == head.types:
        return [machine.value(each) for each in earlier.operands]
    if len(sources) == len(head.types) == 1:
        from congrue.engine.dialects.llvm import descriptors

        machine.unspecified(lambda: True)  # Another conversion than that to `llvm` may have made the cast.
        if descriptors.is_lowering(sources[0], head.type):
            return [descriptors.lowered(machine, operands[0], sources[0], head.type)]
        if descriptors.is_lowering(head.type, sources[0]):
            return [descriptors.raised(machine, operands[0], sources[0], head.type)]
    return machine.unknown(operands)


def _sample(random: Random, wanted: Type | None) -> Sample | None:
    type = wanted or sampling.element(random)
    return Sample({}, [type.with_element(sampling.element(random)) if random.random() < 0.7 else type], type)


define(
    "builtin.unrealized_conversion_cast",
    variadic=True,
    gives=ANY_ELEMENT,
    explicit_type=True,
    infer=lambda attrs, operands, wanted: wanted,
    sample=_sample,
    work=lambda _: Work(),
    meaning=_cast,
)
define_fixed("builtin.module", 0, Effect.WRITES)
