"""`_mlir_ciface_f` is `f` with descriptors passed by pointer, and with a struct result stored through a first one."""

from collections.abc import Iterator, Sequence
from itertools import islice

from congrue.engine.dialects.llvm.layout import layout
from congrue.engine.dialects.llvm.memory import load, store
from congrue.engine.ir.types import Type
from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.caller_memory import StandIn
from congrue.engine.semantics.interpreter import Machine
from congrue.engine.semantics.outcomes import Datum
from congrue.engine.verification.conventions.parts import leaves, struct_of
from congrue.engine.verification.conventions.signatures import Convention, Route


def _parameters(type: Type, convention: Convention) -> Iterator[tuple[Sequence[Type], bool]]:
    """For each parameter of the wrapper: those of `f` that it stands for, and whether they make a descriptor."""
    outs = (each.conversion for each in convention.results if each.route is Route.OUT_PARAMETER)
    starts, start = {}, 0
    for each in (*convention.arguments, *outs):
        if each.held.kind == "memref" and len(each.parts.types) > 1:
            starts[start] = len(each.parts.types)
        start += len(each.parts.types)
    rest, start = iter(type.members), 0
    for first in rest:
        own = [first, *islice(rest, starts.get(start, 1) - 1)]
        yield own, start in starts
        start += len(leaves(own))


def _stored_result(type: Type) -> Type | None:
    return next((each for each in type.outputs if each.text.startswith("!llvm.struct")), None)


def _slot(m: Machine, type: Type) -> Array:
    return m.address_of(m.allocate_bytes(layout(type).size).storage)


def calling_wrapper(wrapper: StandIn, type: Type, convention: Convention) -> StandIn:
    """`f`, which has this type, by way of its wrapper."""

    def call(m: Machine, given: Sequence[Datum]) -> list[Datum]:
        values, result = iter(given), _stored_result(type)
        arguments = [_slot(m, result)] if result else []
        for types, is_descriptor in _parameters(type, convention):
            own = tuple(islice(values, len(types)))
            arguments.append(_slot(m, struct_of(types)) if is_descriptor else own[0])
            if is_descriptor:
                store(m, own, arguments[-1], struct_of(types))
        returned = wrapper(m, arguments)
        return [load(m, arguments[0], result)] if result else returned

    return call


def as_wrapper(function: StandIn, type: Type, convention: Convention) -> StandIn:
    """The wrapper, by way of `f`."""

    def call(m: Machine, given: Sequence[Datum]) -> list[Datum]:
        result, arguments = _stored_result(type), list[Datum]()
        for (types, is_descriptor), value in zip(_parameters(type, convention), given[result is not None :]):
            arguments += load(m, value, struct_of(types)) if is_descriptor else [value]
        returned = function(m, arguments)
        if result:
            store(m, returned[0], given[0], result)
        return [] if result else returned

    return call
