"""Calls of a function without a body. Whatever type it has, the outside sees a call in the outer one."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

from congrue.engine.dialects.llvm.layout import is_pointer
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.types import Type
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.buffers import Buffer
from congrue.engine.semantics.caller_memory import StandIn
from congrue.engine.semantics.interpreter import Machine
from congrue.engine.semantics.outcomes import Datum
from congrue.engine.verification.conventions.conversions import Conversion
from congrue.engine.verification.conventions.parts import grouped, members, pointee
from congrue.engine.verification.conventions.signatures import Convention, Route
from congrue.engine.verification.programs import signature_of


def stand_in(declared: Op, name: str, outer: Type, convention: Convention) -> StandIn:
    call = Op("func.call", [Value(each) for each in outer.members], outer.outputs, (("callee", f"@{name}"),))
    return partial(_call_outside, declared, name, call, convention)


def _call_outside(
    declared: Op, name: str, call: Op, convention: Convention, m: Machine, given: Sequence[Datum]
) -> list[Datum]:
    inner, around = signature_of(declared), m.op
    parts = iter(members(given, inner.members))

    def next_held(conversion: Conversion) -> Datum:
        return conversion.parts.join(m, list(islice(parts, len(conversion.parts.types))))

    held = list(map(next_held, convention.arguments))
    values = [conversion.release(m, each) for conversion, each in zip(convention.arguments, held)]
    variadic = zip(given[len(inner.members) :], around.operands[len(inner.members) :])
    further = [pointee(m, value) if is_pointer(operand.type) else value for value, operand in variadic]
    m.op = call
    try:
        answers = m.call_outside(name, [*grouped(iter(values), [each.type for each in call.operands]), *further])
    finally:
        m.op = around
    for conversion, value, own, promises in zip(convention.arguments, values, held, convention.attributes(declared)):
        if conversion.recoding and isinstance(own, Buffer) and not own.storage.is_constant:
            if conversion.copies:
                m.store(own, conversion.recoding.encode(m.snapshot(value)))
            elif "bufferization.writable = false" not in promises and 'bufferization.access = "read"' not in promises:
                m.store(own, Array.poisoned(own.element))  # the callee may use the buffer of a tensor as it likes
    returned: list[Datum] = []
    answers = members(answers, [each.type for each in call.results])
    for (conversion, route, argument), answer in zip(convention.results, answers):
        if route is Route.RETURNED:
            returned += conversion.parts.split(m, conversion.hold(m, answer))
            continue
        buffer = next_held(conversion) if route is Route.OUT_PARAMETER else held[argument]
        contents = m.snapshot(conversion.hold(m, answer))
        if contents.shape != buffer.shape or conversion.recoding is None:
            raise CannotRun(f"what @{name} returns in the source need not fit the buffer that the target has for it")
        m.store(buffer, contents)
    return grouped(iter(returned), inner.outputs)
