"""Matches two function types: which parameters and results of the inner one carry each of the outer one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import accumulate, pairwise
from typing import NamedTuple

from congrue.engine.ir.nodes import Op
from congrue.engine.ir.text import split
from congrue.engine.ir.types import Type
from congrue.engine.verification.conventions.conversions import Conversion, conversions
from congrue.engine.verification.conventions.parts import leaves
from congrue.engine.verification.conventions.recodings import shapes_agree
from congrue.engine.verification.programs import flattened, signature_of

_MOST_STEPS = 20_000  # of the search, which is exponential in the number of results


class Route(Enum):
    """How a result reaches the caller."""

    RETURNED = auto()
    OUT_PARAMETER = auto()
    ARGUMENT = auto()  # it was dropped, being the same buffer as an argument


class Result(NamedTuple):
    conversion: Conversion
    route: Route = Route.RETURNED
    argument: int = -1


@dataclass(frozen=True)
class Convention:
    """Tuples count as their members, on both sides. Out-parameters follow the arguments."""

    arguments: tuple[Conversion, ...]
    results: tuple[Result, ...]

    @property
    def conversions(self) -> list[Conversion]:
        return [*self.arguments, *(each.conversion for each in self.results)]

    @property
    def dropped(self) -> dict[int, int]:
        """For each result that is found in an argument, that argument."""
        return {number: each.argument for number, each in enumerate(self.results) if each.route is Route.ARGUMENT}

    @property
    def index_widths(self) -> frozenset[int]:
        return frozenset(filter(None, (each.index_width for each in self.conversions)))

    @property
    def starts(self) -> list[int]:
        """For each argument, the first inner parameter that carries it; then the number of those that carry any."""
        return list(accumulate((len(each.parts.types) for each in self.arguments), initial=0))

    def attributes(self, function: Op) -> list[str]:
        """For each argument, the text of the inner function's attributes on its parts."""
        types = signature_of(function).members
        given = split((function.get("arg_attrs") or "[]")[1:-1]) or [""] * len(types)
        texts = [text for text, type in zip(given, types) for _ in flattened(type)]
        return [" ".join(texts[start:end]) for start, end in pairwise(self.starts)]

    def alongside(self, other: Convention) -> Convention:
        """With a copy wherever the other convention for the same outer type has one."""
        arguments = tuple(a.copying() if b.copies else a for a, b in zip(self.arguments, other.arguments))
        results = tuple(
            a._replace(conversion=a.conversion.copying()) if b.conversion.copies else a
            for a, b in zip(self.results, other.results)
        )
        return replace(self, arguments=arguments, results=results)


def conventions(
    outer: Type, inner: Type, likeliest: Callable[[int], Sequence[int]] = lambda _: ()
) -> Iterator[Convention]:
    """Every way to match them. `likeliest` gives the arguments to try first for a result that may have been dropped."""
    wanted, steps = leaves(outer.outputs), iter(range(_MOST_STEPS))

    def pass_on(rest: Sequence[Type], parameters: Sequence[Type], done: tuple[Conversion, ...]) -> Iterator[Convention]:
        if not rest:
            yield from give_back(Convention(done, ()), parameters, leaves(inner.outputs))
        for each in conversions(rest[0], parameters) if rest else ():
            yield from pass_on(rest[1:], parameters[len(each.parts.types) :], (*done, each))

    def give_back(done: Convention, spare: Sequence[Type], returned: Sequence[Type]) -> Iterator[Convention]:
        number = len(done.results)
        if number == len(wanted):
            yield from [done] * (not spare and not returned)
            return
        if next(steps, None) is None:
            return
        type = wanted[number]
        options = [Result(each) for each in conversions(type, returned)]
        if type.kind in ("tensor", "memref"):
            outs = (each for each in conversions(type, spare) if each.held.kind == "memref")
            options += [Result(each.copying(), Route.OUT_PARAMETER) for each in outs]
            dropped = list(_dropped(type, done.arguments, likeliest(number)))
            # A result that is computed in an argument is more likely to have been dropped than its neighbours are.
            options = dropped[:1] + options + dropped[1:] if likeliest(number) else options + dropped
        for each in options:
            count = len(each.conversion.parts.types)
            yield from give_back(
                replace(done, results=(*done.results, each)),
                spare[count:] if each.route is Route.OUT_PARAMETER else spare,
                returned[count:] if each.route is Route.RETURNED else returned,
            )

    return pass_on(leaves(outer.members), leaves(inner.members), ())


def _dropped(type: Type, arguments: Sequence[Conversion], likeliest: Sequence[int]) -> Iterator[Result]:
    for number in dict.fromkeys([*likeliest, *range(len(arguments))]):
        argument = arguments[number]
        is_alike = argument.outer.kind == type.kind and argument.outer.element is type.element
        if is_alike and argument.held.kind == "memref" and shapes_agree(type, argument.outer):
            yield Result(replace(argument, outer=type), Route.ARGUMENT, number)
