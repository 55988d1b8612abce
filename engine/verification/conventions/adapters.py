"""Runs a function through a convention, so that its inputs and all that is seen of it have the outer types."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.types import I64, Shape, Type
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array, carrier
from congrue.engine.semantics.buffers import Buffer, is_spaced
from congrue.engine.semantics.caller_memory import Adapter, StandIn, declare_global, global_buffer
from congrue.engine.semantics.interpreter import Machine, interpret
from congrue.engine.semantics.outcomes import Datum
from congrue.engine.verification.conventions.c_interfaces import calling_wrapper
from congrue.engine.verification.conventions.conversions import Conversion, written_gaps
from congrue.engine.verification.conventions.parts import grouped, members
from congrue.engine.verification.conventions.recodings import extents, scalar
from congrue.engine.verification.conventions.signatures import Convention, Route
from congrue.engine.verification.programs import Program, flattened, signature_of


class Surroundings(NamedTuple):
    """What one program shares with the outside, in other types than the outer ones."""

    callees: dict[Op | None, StandIn]
    globals: dict[str, Conversion]


class Adapted(Program):
    """A program whose `function` and `parameters` have the outer type, and whose ops are its own."""

    def __init__(
        self,
        program: Program,
        outer: Type,
        convention: Convention,
        surroundings: Surroundings,
        source: Adapted | None = None,  # that of a target
    ) -> None:
        super().__init__(program.function, program.scope)
        self.convention, self.globals, self.source = convention, surroundings.globals, source
        self.inner = program.wrapped or program.function  # whose type the convention is for
        self._call_inner: StandIn = lambda m, arguments: m.call_function(program.function, arguments)
        if program.wrapped:
            self._call_inner = calling_wrapper(self._call_inner, signature_of(self.inner), convention)
        self._exit = program.function.regions[0][-1].ops[-1]
        self.promises = convention.attributes(self.inner)
        self.numbers = [number for number, type in enumerate(outer.members) for _ in flattened(type)]
        self._take_parameters(Program(self.inner, self.scope) if program.wrapped else program, outer)
        apart = {number for number, text in zip(self.numbers, self.promises) if "llvm.noalias" in text}
        said = ", ".join("{llvm.noalias}" if number in apart else "{}" for number in range(len(outer.members)))
        entry, *others = program.function.regions[0]
        self.function = Adapter(
            "func.func",
            properties=(("arg_attrs", f"[{said}]"), ("function_type", outer.text), ("sym_name", f'"{self.name}"')),
            regions=[[Block(self.parameters, entry.ops), *others]],
        )
        self.function.stand_ins = {**surroundings.callees, self.function: self._call}
        self.function.converted = frozenset(self.globals)

    def _take_parameters(self, inner: Program, outer: Type) -> None:
        """Each is the function's own where its type has stayed, and steers whatever its carrier does."""
        owners = [value for value in inner.parameters for _ in flattened(value.type)]
        carriers = {number: owners[start] for number, start in zip(self.numbers, self.convention.starts)}
        self.parameters = [
            own if (own := carriers.get(number)) and own.type is type else Value(type)
            for number, type in enumerate(outer.members)
        ]
        steering = {inner.parameters[number] for number in inner.structural}
        self.structural = {
            number
            for number, own in carriers.items()
            if own in steering and (own is self.parameters[number] or not outer.members[number].is_shaped)
        }
        self.spaced = {
            number
            for number, each in zip(self.numbers, self.convention.arguments)
            if each.outer.kind == "tensor" and each.held.kind == "memref" and is_spaced(each.held)
        }

    def _call(self, m: Machine, given: Sequence[Datum]) -> list[Datum]:
        convention, outer, inner = self.convention, self.signature, signature_of(self.inner)
        m.op = self._exit  # which is blamed for what is wrong with a result
        values = members(given, outer.members)
        outs = self._out_parameters(m, given)
        held = [self._hold(m, number, value) for number, value in enumerate(values)]
        held_globals = self._hold_globals(m)
        carried = [*zip(convention.arguments, held), *((convention.results[n].conversion, outs[n]) for n in outs)]
        parts = (part for conversion, value in carried for part in conversion.parts.split(m, value))
        returned = iter(members(self._call_inner(m, grouped(parts, inner.members)), inner.outputs))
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
            if conversion.recoding and isinstance(own, Buffer) and self.source:
                m.undefined(written_gaps(own), "a write between the elements of an argument")
            if conversion.copies and not value.storage.is_constant:
                m.store(value, conversion.contents(m, own, value.shape))
        return grouped(iter(results), outer.outputs)

    def _hold(self, m: Machine, number: int, value: Datum) -> Datum:
        conversion = self.convention.arguments[number]
        if conversion.outer.kind != "tensor" or conversion.held.kind != "memref":
            return conversion.hold(m, value)
        held = conversion.hold(m, value, m.settings.arrangement.spacings.get(self.numbers[number]))
        held.storage.is_constant = "bufferization.writable = false" in (self.source or self).promises[number]
        held.storage.may_be_freed = False
        return held

    def _hold_globals(self, m: Machine) -> list[tuple[Conversion, Buffer, Buffer]]:
        found = []
        for label, buffer in m.shared:
            if conversion := self.globals.get(name := label.removeprefix("@")):
                declared = self.scope.symbols[name][0]
                if m.settings.arrangement.is_first_call and declared.get("initial_value") is not None:
                    own = global_buffer(m, name)
                else:
                    own = declare_global(m, declared, m.snapshot(conversion.hold(m, buffer)))
                found.append((conversion, buffer, own))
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
