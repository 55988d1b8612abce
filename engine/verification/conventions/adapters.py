"""Runs a function through a convention, so that its inputs and all that is seen of it have the outer types."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise

import numpy as np

from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.text import split
from congrue.engine.ir.types import I64, Shape, Type
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array, carrier
from congrue.engine.semantics.buffers import Buffer, is_spaced
from congrue.engine.semantics.caller_memory import Adapter, StandIn, declare_global, global_buffer
from congrue.engine.semantics.interpreter import Machine, interpret
from congrue.engine.semantics.outcomes import Datum
from congrue.engine.verification.conventions.conversions import Conversion, written_gaps
from congrue.engine.verification.conventions.recodings import extents, scalar
from congrue.engine.verification.conventions.signatures import Convention, Route
from congrue.engine.verification.programs import Program, flattened, signature_of


def members(values: Sequence[Datum], types: Sequence[Type]) -> list[Datum]:
    """With each tuple replaced by its members."""
    pairs = zip(values, types)
    return [leaf for x, type in pairs for leaf in (members(x, type.members) if type.kind == "tuple" else [x])]


def grouped(values: Iterator[Datum], types: Sequence[Type]) -> list[Datum]:
    """The inverse of `members`."""
    return [tuple(grouped(values, type.members)) if type.kind == "tuple" else next(values) for type in types]


def argument_attributes(function: Op) -> list[str]:
    """For each parameter, with a tuple counted as its members."""
    given = split((function.get("arg_attrs") or "[]")[1:-1])
    types = signature_of(function).members
    return [text for text, type in zip(given or [""] * len(types), types) for _ in flattened(type)]


def first_parts(convention: Convention) -> list[int]:
    """For each argument, the number of the first inner parameter that carries it."""
    return np.cumsum([0, *(len(each.parts.types) for each in convention.arguments)]).tolist()


def is_read_only(attributes: str) -> bool:
    return "bufferization.writable = false" in attributes


class Adapted(Program):
    """A program whose `function` and `parameters` have the outer type, and whose ops are its own."""

    def __init__(
        self,
        program: Program,
        outer: Type,
        convention: Convention,
        stand_ins: Mapping[Op, StandIn],
        globals: Mapping[str, Conversion],
        source: Program | None = None,
    ) -> None:
        """A target has a `source`, which has the outer type already."""
        super().__init__(program.function, program.scope)
        self.inner, self.convention, self.globals, self.source = program, convention, globals, source
        self.numbers = [number for number, type in enumerate(outer.members) for _ in flattened(type)]
        starts, attributes = first_parts(convention), argument_attributes(program.function)
        self.attributes = [" ".join(attributes[start:end]) for start, end in pairwise(starts)]
        owners = [value for value in program.parameters for _ in flattened(value.type)]
        carriers = {number: owners[start] for number, start in zip(self.numbers, starts) if start < len(owners)}
        self.parameters = [
            own if (own := carriers.get(number)) and own.type is type else Value(type)
            for number, type in enumerate(outer.members)
        ]
        steering = {program.parameters[number] for number in program.structural}
        self.structural = {n for n, own in carriers.items() if own in steering and not outer.members[n].is_shaped}
        self.structural |= {n for n, value in enumerate(self.parameters) if value in steering}
        self.spaced = {
            number
            for number, each in zip(self.numbers, convention.arguments)
            if each.outer.kind == "tensor" and each.held.kind == "memref" and is_spaced(each.held)
        }
        apart = {number for number, text in zip(self.numbers, self.attributes) if "llvm.noalias" in text}
        promises = ", ".join("{llvm.noalias}" if number in apart else "{}" for number in range(len(outer.members)))
        entry, *others = program.function.regions[0]
        self.function = Adapter(
            "func.func",
            properties=(("arg_attrs", f"[{promises}]"), ("function_type", outer.text), ("sym_name", f'"{self.name}"')),
            regions=[[Block(self.parameters, entry.ops), *others]],
        )
        self.function.stand_ins = {**stand_ins, self.function: self._call}
        self.function.converted = frozenset(globals)

    def _call(self, m: Machine, given: Sequence[Datum]) -> list[Datum]:
        convention, outer, inner = self.convention, self.signature, self.inner.signature
        values = members(given, outer.members)
        outs = self._out_parameters(m, given)
        held = [self._hold(m, number, value) for number, value in enumerate(values)]
        held_globals = self._hold_globals(m)
        carried = [*zip(convention.arguments, held), *((convention.results[n].conversion, outs[n]) for n in outs)]
        parts = (part for conversion, value in carried for part in conversion.parts.split(m, value))
        returned = iter(members(m.call_function(self.inner.function, grouped(parts, inner.members)), inner.outputs))
        results = []
        for number, (conversion, route, argument) in enumerate(convention.results):
            if route is Route.RETURNED:
                found = conversion.parts.join(m, list(islice(returned, len(conversion.parts.types))))
                results.append(conversion.release(m, found))
            elif route is Route.OUT_PARAMETER:
                results.append(conversion.release(m, outs[number]))
            else:
                results.append(conversion.release(m, held[argument], values[argument].shape))
        for conversion, value, own in [*zip(convention.arguments, values, held), *held_globals]:
            if conversion.recoding and isinstance(own, Buffer):
                m.undefined(written_gaps(own), "a write between the elements of an argument")
            if conversion.copies and not value.storage.is_constant:
                m.store(value, conversion.contents(m, own, value.shape))
        return grouped(iter(results), outer.outputs)

    def _hold(self, m: Machine, number: int, value: Datum) -> Datum:
        conversion = self.convention.arguments[number]
        is_tensor = conversion.outer.kind == "tensor"
        held = conversion.hold(
            m, value, m.settings.arrangement.spacings.get(self.numbers[number]) if is_tensor else None
        )
        if is_tensor and isinstance(held, Buffer):
            promised = self.source.attributes[number] if isinstance(self.source, Adapted) else ""
            held.storage.is_constant, held.storage.may_be_freed = is_read_only(promised), False
        return held

    def _hold_globals(self, m: Machine) -> list[tuple[Conversion, Buffer, Buffer]]:
        found = []
        for label, buffer in m.shared:
            if conversion := self.globals.get(name := label.removeprefix("@")):
                declared = self.scope.symbols[name][0]
                if m.settings.arrangement.is_first_call and declared.get("initial_value") is not None:
                    found.append((conversion, buffer, global_buffer(m, name)))
                else:
                    found.append(
                        (conversion, buffer, declare_global(m, declared, m.snapshot(conversion.hold(m, buffer))))
                    )
        return found

    def _out_parameters(self, m: Machine, given: Sequence[Datum]) -> dict[int, Buffer]:
        """Fresh buffers, by the number of the result that each is for."""
        results = enumerate(self.convention.results)
        wanted = {number: each.conversion for number, each in results if each.route is Route.OUT_PARAMETER}
        shapes = {number: extents(each.outer) for number, each in wanted.items()}
        if open := [number for number, each in wanted.items() if not each.outer.is_static]:
            shapes.update(self._shapes_in_source(m, given, open))
        made = {n: each.hold(m, Array.poisoned(carrier(scalar(each.outer)), shapes[n])) for n, each in wanted.items()}
        for each in made.values():
            each.storage.may_be_freed = False
        return made

    def _shapes_in_source(self, m: Machine, given: Sequence[Datum], numbers: Sequence[int]) -> dict[int, Shape]:
        """Whoever passes a buffer for a result of dynamic size knows that size. Here a run of the source tells it."""
        if m.symbolic or self.source is None:
            raise CannotRun("the size of an out-parameter is not known")
        source, settings = self.source, m.settings
        everything = [*given, *(buffer for label, buffer in m.shared if label.startswith("@"))]
        contents = {id(each): m.snapshot(each) for each in everything}
        salts = None if settings.salts is None else settings.salts[m.outcome.lanes]
        settings = replace(settings, decoder=source.scope.decoder, salts=salts, touched=None, choose=None)
        known: dict[tuple[Shape, ...], int] = {}
        groups = np.full(m.lanes, -1)
        arguments = [contents[id(each)] for each in everything]
        for outcome in interpret(source.function, arguments, source.scope.module, settings, m.lanes):
            if outcome.results:
                results = members(outcome.results, self.signature.outputs)
                groups[outcome.lanes] = known.setdefault(tuple(results[n].shape for n in numbers), len(known))
        group = m.concrete(Array.per_lane(I64, groups))
        if group < 0:  # the source gives no result, so any size will do
            types = [self.convention.results[number].conversion.outer for number in numbers]
            return {number: tuple(size or 0 for size in extents(type)) for number, type in zip(numbers, types)}
        return dict(zip(numbers, list(known)[group]))


def stand_in(declared: Op, name: str, outer: Type, convention: Convention) -> StandIn:
    """For a function without a body: the call that the outside sees has the outer type."""
    call = Op("func.call", [Value(each) for each in outer.members], outer.outputs, (("callee", f"@{name}"),))
    return partial(_call_outside, declared, name, call, convention)


def _call_outside(
    declared: Op, name: str, call: Op, convention: Convention, m: Machine, given: Sequence[Datum]
) -> list[Datum]:
    inner, outputs = signature_of(declared), [each.type for each in call.results]
    parts = iter(members(given, inner.members))

    def next_held(conversion: Conversion) -> Datum:
        return conversion.parts.join(m, list(islice(parts, len(conversion.parts.types))))

    held = list(map(next_held, convention.arguments))
    values = [conversion.release(m, each) for conversion, each in zip(convention.arguments, held)]
    around, m.op = m.op, call
    try:
        answers = m.call_outside(name, grouped(iter(values), [each.type for each in call.operands]))
    finally:
        m.op = around
    attributes = argument_attributes(declared)
    for conversion, value, own, start in zip(convention.arguments, values, held, first_parts(convention)):
        if conversion.recoding and isinstance(own, Buffer) and not own.storage.is_constant:
            if conversion.copies:
                m.store(own, conversion.recoding.encode(m.snapshot(value)))
            elif not is_read_only(attributes[start]) and 'bufferization.access = "read"' not in attributes[start]:
                m.store(own, Array.poisoned(own.element))  # the callee may use the buffer of a tensor as it likes
    returned: list[Datum] = []
    for (conversion, route, argument), answer in zip(convention.results, members(answers, outputs)):
        if route is Route.RETURNED:
            returned += conversion.parts.split(m, conversion.hold(m, answer))
            continue
        buffer = next_held(conversion) if route is Route.OUT_PARAMETER else held[argument]
        contents = m.snapshot(conversion.hold(m, answer))
        if contents.shape != buffer.shape or conversion.recoding is None:
            raise CannotRun(f"what @{name} returns in the source need not fit the buffer that the target has for it")
        m.store(buffer, contents)
    return grouped(iter(returned), inner.outputs)
