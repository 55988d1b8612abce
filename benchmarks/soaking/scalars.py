"""Random scalar programs in `arith`, `math` and `complex`, of ops that have exactly one right result."""

from random import Random
from typing import NamedTuple

from soaking.drafts import Draft, Sample, Sizes, Value, constant_of, draw_number, kind_of

_ARITHMETIC = {
    "float": "arith.addf arith.subf arith.mulf arith.divf arith.maximumf arith.minimumf",
    "complex": "complex.add complex.sub complex.mul",
    "int": "arith.addi arith.subi arith.muli",
}
_UNARY = {
    "float": "arith.negf arith.negf math.absf math.sqrt math.floor math.ceil math.trunc",
    "complex": "complex.neg complex.conj",
    "int": "math.absi",
}
_WIDTHS = {"i8": 8, "i16": 16, "f16": 16, "bf16": 16, "f32": 32, "f64": 64}


class Scalars(NamedTuple):
    elements: str

    def __call__(self, random: Random) -> Sample:
        program = _Program(random, self.elements.split())
        steps = [program.unary, program.binary, program.binary, program.convert, program.convert, program.choose]
        steps += [program.round_trip, program.round_trip, program.undo]
        liked, made = random.choices(steps, k=3), [program.operand(random.choice(program.elements))]
        for _ in range(random.randint(2, 7)):
            made.append(random.choice(liked)(made[-1]))
        return program.finish(list(dict.fromkeys([made[-1], random.choice(made)])))


class _Program(Draft):
    def __init__(self, random: Random, elements: list[str]) -> None:
        super().__init__(random)
        self.elements = elements

    def static_type(self, sizes: Sizes, element: str) -> str:
        return element

    def op(self, name: str, operands: list[Value], element: str = "", properties: str = "") -> Value:
        element = element or operands[-1].element
        return self.emit(name, operands, Value("", element, (), element), properties)

    def operand(self, element: str) -> Value:
        random, luck = self.random, self.random.random()
        earlier = [each for each in self.values if each.element == element]
        if earlier and luck < 0.35:
            return random.choice(earlier[-3:])
        if luck > 0.75:
            return self.argument(Value("", element, (), element))
        (number,) = self.some_numbers(element, ())
        if kind_of(element) != "complex":
            return self.op("arith.constant", [], element, f"value = {constant_of(element, [number], ()).text}")
        number = random.choice((number, draw_number(random, element, 0.2)))
        parts = ", ".join(constant_of(element[8:-1], [each], ()).text for each in (number.real, number.imag))
        return self.op("complex.constant", [], element, f"value = [{parts}]")

    def unary(self, x: Value) -> Value:
        return self.op(self.random.choice(_UNARY[kind_of(x.element)].split()), [x])

    def binary(self, x: Value) -> Value:
        name = self.random.choice(_ARITHMETIC[kind_of(x.element)].split())
        return self.op(name, self.random.sample([x, self.operand(x.element)], 2))

    def choose(self, x: Value) -> Value:
        random, pair = self.random, [x, self.operand(x.element)]
        if kind_of(x.element) == "complex":
            condition = self.op(random.choice(("complex.eq", "complex.neq")), pair, "i1")
        else:
            name, count = ("arith.cmpf", 16) if kind_of(x.element) == "float" else ("arith.cmpi", 10)
            condition = self.op(name, pair, "i1", f"predicate = {random.randrange(count)} : i64")
        return self.op("arith.select", [condition, *random.sample([x, self.operand(x.element)], 2)])

    def undo(self, x: Value) -> Value:
        """Two ops that would cancel on real numbers."""
        names, y = _ARITHMETIC[kind_of(x.element)].split(), self.operand(x.element)
        pairs = [names[:2], names[1::-1], *[names[2:4]] * (kind_of(x.element) == "float")]
        first, second = self.random.choice(pairs)
        return self.op(second, [self.op(first, [x, y]), y])

    def round_trip(self, x: Value) -> Value:
        """To another type and back, at times with an op in between, as mixed precision has it."""
        alike = [each for each in self.elements if kind_of(each) == kind_of(x.element) and each != x.element]
        if kind_of(x.element) == "complex" or not alike:
            return self.convert(x)
        there = self.convert(x, self.random.choice(alike))
        if self.random.random() < 0.4:
            other = self.convert(self.operand(x.element), there.element)
            names = _ARITHMETIC[kind_of(there.element)].split()
            there = self.op(self.random.choice(names), [there, other]) if other.element == there.element else there
        return self.convert(there, x.element)

    def convert(self, x: Value, element: str = "") -> Value:
        random, element = self.random, element or self.random.choice(self.elements)
        if kind_of(x.element) == "complex":
            return self.op(random.choice(("complex.re", "complex.im")), [x], x.element[8:-1])
        if kind_of(element) == "complex":
            parts = random.sample([x, self.operand(x.element)], 2)
            return self.op("complex.create", parts, f"complex<{x.element}>")
        kinds, growth = (kind_of(x.element), kind_of(element)), _WIDTHS[element] - _WIDTHS[x.element]
        if kinds == ("int", "float"):
            return self.op(random.choice(("arith.sitofp", "arith.uitofp")), [x], element)
        # A float may not fit an integer, and the runner rounds twice on the way from f64 to bf16.
        if kinds == ("float", "int") or not growth or (x.element, element) == ("f64", "bf16"):
            return self.binary(x)
        wider, narrower = ("extf", "truncf") if kinds[0] == "float" else (random.choice(("extsi", "extui")), "trunci")
        return self.op(f"arith.{wider if growth > 0 else narrower}", [x], element)
