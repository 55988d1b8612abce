"""Random StableHLO, grown forwards from its arguments. Each program repeats a few steps, so that like ops meet.

A step declares whatever types might be valid, and MLIR's verifier has the last word.
"""

import math
import re
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

from soaking.drafts import Draft, Sample, Sizes, Value, constant_of, draw_number, kind_of, listed, tensor

_MOST_ELEMENTS = 72

_ROUNDING = "floor ceil round_nearest_even round_nearest_afz"
_UNARY = {
    "bool": "not",
    "int": "negate negate not not abs sign popcnt",
    "float": f"negate negate negate abs abs sign sqrt rsqrt exponential log tanh log_plus_one cosine {_ROUNDING}",
    "complex": "negate negate abs real imag sqrt exponential log log_plus_one exponential_minus_one tanh",
    "quantised": "negate negate negate abs abs sign sqrt floor ceil round_nearest_even",
}
_BINARY = {
    "bool": "and or xor maximum minimum",
    "int": "add add subtract multiply maximum minimum and or xor divide remainder shift_left shift_right_logical",
    "float": "add add subtract subtract multiply multiply divide maximum minimum power remainder",
    "complex": "add add subtract subtract multiply multiply divide",
    "quantised": "add add subtract multiply divide maximum minimum",
}
_DIVISIONS = ("divide", "remainder")  # the reference interpreter crashes on a zero
_WIDER = {
    "f16": "f32 f32 f64",
    "bf16": "f32 f32 f64",
    "f32": "f64",
    "i8": "i16 i32 i32",
    "i16": "i32",
    "i32": "i64",
    "ui8": "ui32",
    "complex<f32>": "complex<f64>",
}
_STEPS = (
    "unary unary unary binary binary binary binary choose clamp convert reshape reshape transpose transpose broadcast "
    "broadcast reverse slice slice slice pad pad concatenate concatenate split dynamic_slice update gather scatter "
    "reduce reduce dot dot window sort square again again twice twice undo undo"
)


class Style(NamedTuple):
    """What a family of programs is rich in. Called, it draws one."""

    elements: str
    favourites: str = ""  # steps, beside those that all styles take
    without: str = ""  # steps, ops, and `hidden_growth`: the broadcast of a `?` that is 1
    hides_sizes: bool = False
    mixes_precisions: bool = False
    quantises: bool = False

    def __call__(self, random: Random) -> Sample:
        return Program(random, self).grow()


def array(numbers: Sequence[int]) -> str:
    return f"array<i64: {listed(numbers)}>" if numbers else "array<i64>"


def arrays(**named: Sequence[int]) -> str:
    return listed(f"{name} = {array(numbers)}" for name, numbers in named.items())


def struct(name: str, **fields: object) -> str:
    return f"#stablehlo.{name}<{listed(f'{key} = {value}' for key, value in fields.items() if value != [])}>"


def body(op: str | None, element: str, properties: str = "", gives: str = "") -> str:
    """A region of two scalars. Without an op it returns the second."""
    type, result = tensor((), element), tensor((), gives or element)
    line = f'%r = "stablehlo.{op}"(%p, %q) {properties} : ({type}, {type}) -> {result}\n' if op else ""
    return f'^bb0(%p: {type}, %q: {type}):\n{line}"stablehlo.return"({"%r" if op else "%q"}) : ({result}) -> ()'


def _direction(name: str) -> str:
    return f"comparison_direction = #stablehlo<comparison_direction {name}>"


def _with(sizes: Sizes, axis: int, size: int) -> list[int]:
    return [*sizes[:axis], size, *sizes[axis + 1 :]]


class Program(Draft):
    """A step takes a value and gives another, or None where it does not apply."""

    def __init__(self, random: Random, style: Style) -> None:
        super().__init__(random)
        self.style, self.without = style, style.without.split()
        self.elements = style.elements.split()
        self.quantised = self.quantised_types() if style.quantises else []
        self.is_constant = random.random() < 0.3  # then the folder gets all of it
        # The chance that a size is hidden in an argument and in a result. Some programs hide the same sizes throughout.
        self.hiding = random.choice(((0.7, 0), (0, 0.5), (0.5, 0.5), (1, 1), (0, 0))) if style.hides_sizes else (0, 0)
        self.hidden = random.sample(range(1, 7), 3) if style.hides_sizes and self.hiding == (0, 0) else []
        self.liked_ops: dict[str, list[str]] = {}
        self.recipes: dict[Value, tuple[str, Sequence[Value], str, str]] = {}

    def grow(self) -> Sample:
        random = self.random
        steps = [each for each in _STEPS.split() if each not in self.without]
        liked = random.choices(steps, k=random.choice((1, 2, 2, 3, 5)))
        liked += random.choices(
            [each for each in self.style.favourites.split() if each not in self.without] or steps,
            k=random.choice((0, 1, 2)),
        )
        made = [self.fresh(self.some_sizes(), random.choice(self.quantised or self.elements))]
        wanted = random.randint(3, 6)
        for attempt in range(30):
            x = made[-1] if random.random() < 0.9 else random.choice(made)
            step: Callable[[Value], Value | None] = getattr(self, random.choice(liked if attempt < 12 else steps))
            if math.prod(x.sizes) <= _MOST_ELEMENTS and (result := step(x)):
                made.append(result)
            if len(made) == wanted:
                break
        used = {operand for _, operands, *_ in self.recipes.values() for operand in operands}
        results = [each for each in made if each not in used or random.random() < 0.05]
        return self.finish([self.dequantised(each) for each in results])

    # Values

    def declared(self, sizes: Sizes, element: str, chance: float) -> Value:
        shape = [None if size in self.hidden or (chance and self.random.random() < chance) else size for size in sizes]
        return Value("", element, tuple(sizes), tensor(shape, element))

    def op(
        self,
        name: str,
        operands: Sequence[Value],
        sizes: Sizes,
        element: str = "",
        properties: str = "",
        region: str = "",
    ) -> Value:
        element = element or operands[0].element
        if name in ("constant", "iota", "reshape", "broadcast_in_dim"):  # their results must be static
            result = Value("", element, tuple(sizes), tensor(sizes, element))
        else:
            result = self.declared(sizes, element, self.hiding[1])
        made = self.emit(
            "chlo.square" if name == "square" else f"stablehlo.{name}", operands, result, properties, region
        )
        self.recipes[made] = name, operands, properties, region
        return made

    def constant(self, sizes: Sizes, element: str, numbers: Sequence[complex] = ()) -> Value:
        plain = re.match(r"!quant.uniform<(i\d+):", element)
        if kind_of(element) == "quantised" and not plain:  # the oracle's lowering misreads a literal of these
            return self.op("uniform_quantize", [self.constant(sizes, "f32", numbers)], sizes, element)
        stored = plain[1] if plain else element
        value = constant_of(tensor(sizes, stored), numbers or self.some_numbers(stored, sizes), sizes)
        return self.op("constant", [], sizes, element, f"value = {value.text}")

    def fresh(self, sizes: Sizes, element: str) -> Value:
        if kind_of(element) == "quantised":
            return self.op("uniform_quantize", [self.fresh(sizes, "f32")], sizes, element)
        if self.is_constant:
            edges = self.random.choice((0, 0, 0.4))
            return self.constant(
                sizes, element, [draw_number(self.random, element, edges) for _ in range(math.prod(sizes))]
            )
        return self.argument(self.declared(sizes, element, self.hiding[0]))

    def partner(self, sizes: Sizes, element: str) -> Value:
        """Another operand: an earlier value, a constant in some form, or an argument."""
        random, luck = self.random, self.random.random()
        earlier = [each for each in self.values if each.sizes == tuple(sizes) and each.element == element]
        if earlier and luck < 0.4:
            return random.choice(earlier[-3:])
        if luck < (0.55 if self.is_constant else 0.7):
            return self.constant(sizes, element)
        if sizes and luck < 0.8:
            return self.op("broadcast_in_dim", [self.partner((), element)], sizes, "", arrays(broadcast_dimensions=[]))
        if sizes and luck < 0.85 and kind_of(element) in ("int", "float"):
            return self.op("iota", [], sizes, element, f"iota_dimension = {random.randrange(len(sizes))} : i64")
        return self.fresh(sizes, element)

    def some_sizes(self) -> list[int]:
        sizes = (1, 1, 2, 2, 3, 3, 4, 4, 5, 6)
        return self.random.choices(
            sizes[: self.random.choice((6, 8, 10))], k=self.random.choice((0, 1, 1, 1, 2, 2, 2, 3))
        )

    def liked_op(self, names: str) -> str:
        if names not in self.liked_ops:
            allowed = [each for each in names.split() if each not in self.without]
            self.liked_ops[names] = self.random.choices(allowed, k=2)
        return self.random.choice(self.liked_ops[names])

    def quantised_types(self) -> list[str]:
        storage = self.random.choice(("i8", "i8", "i8", "u8", "i16", "i8<-127:127>"))
        zeros = self.random.choices((0, 0, 128, 3) if storage == "u8" else (0, 0, 0, -5, 10), k=2)
        scales = self.random.choices((1.0, 1.0, 0.5, 0.1, 2.0, 0.03), k=2)
        return [f"!quant.uniform<{storage}:f32, {scale}:{zero}>" for scale, zero in zip(scales, zeros)]

    def dequantised(self, x: Value) -> Value:
        return self.op("uniform_dequantize", [x], x.sizes, "f32") if kind_of(x.element) == "quantised" else x

    def result_element(self, x: Value) -> str:
        """An op on quantised numbers may give them on another scale."""
        return self.random.choice((x.element, x.element, *self.quantised)) if x.element in self.quantised else x.element

    def accumulator(self, x: Value) -> str:
        mixes = self.style.mixes_precisions and self.random.random() < 0.8
        return self.random.choice(_WIDER.get(x.element, x.element).split()) if mixes else x.element

    # Elements

    def unary(self, x: Value) -> Value:
        name = self.liked_op(_UNARY[kind_of(x.element)])
        if x.element.startswith("ui") and name in ("abs", "sign"):
            name = "not"
        is_part = kind_of(x.element) == "complex" and name in ("abs", "real", "imag")
        return self.op(name, [x], x.sizes, x.element[8:-1] if is_part else self.result_element(x))

    def binary(self, x: Value) -> Value:
        random, name = self.random, self.liked_op(_BINARY[kind_of(x.element)])
        if name == "power" or (kind_of(x.element) == "int" and name in _DIVISIONS):
            operands = [x, self.constant(x.sizes, x.element, [random.choice((1, 2, 2, 3, 4, -1))])]
        else:
            operands = random.sample([x, self.partner(x.sizes, self.result_element(x))], 2)
        return self.op(name, operands, x.sizes, self.result_element(x))

    def square(self, x: Value) -> Value | None:
        """In one or both of its spellings."""
        if kind_of(x.element) not in ("float", "complex"):
            return None
        names = self.random.choices(("square", "multiply"), k=self.random.choice((1, 2)))
        squares = [self.op(name, [x] if name == "square" else [x, x], x.sizes) for name in names]
        return self.op("add", squares, x.sizes) if len(squares) == 2 else squares[0]

    def again(self, x: Value) -> Value | None:
        """The op that made `x`, on another operand, and the two combined."""
        name, operands, properties, region = self.recipes.get(x, ("", (), "", ""))
        if not operands or name in ("convert", "bitcast_convert", "dynamic_iota"):
            return None
        other = [self.partner(operands[0].sizes, operands[0].element), *operands[1:]]
        twin = self.op(name, other, x.sizes, x.element, properties, region)
        if x.rank and self.random.random() < 0.3:
            return self.joined([x, twin], self.random.randrange(x.rank))
        return self.op("and" if x.element == "i1" else self.random.choice(("add", "multiply")), [x, twin], x.sizes)

    def twice(self, x: Value) -> Value | None:
        """An elementwise op, and the same op on its result."""
        once = self.random.choice((self.unary, self.binary))(x)
        name, operands, *_ = self.recipes[once]
        others = [self.random.choice((each, self.constant(x.sizes, x.element))) for each in operands[1:]]
        if kind_of(once.element) != kind_of(x.element) or (kind_of(x.element) == "int" and name in _DIVISIONS):
            return once
        return self.op(name, [once, *others], x.sizes, x.element)

    def undo(self, x: Value) -> Value | None:
        """Two ops that would cancel on real numbers."""
        random = self.random
        if random.random() < 0.5:
            there = self.convert(x)
            if not there or (kind_of(there.element) in ("float", "complex") and kind_of(x.element) in ("int", "bool")):
                return there
            if kind_of(x.element) == "quantised":
                return self.op("uniform_quantize", [there], x.sizes, x.element)
            return (
                self.dequantised(there)
                if there.element in self.quantised
                else self.op("convert", [there], x.sizes, x.element)
            )
        pairs = {"bool": ["xor xor"], "int": ["add subtract", "subtract add", "xor xor"]}
        first, second = random.choice(pairs.get(kind_of(x.element), ["add subtract", "multiply divide"])).split()
        y = self.partner(x.sizes, x.element)
        return None if second in self.without else self.op(second, [self.op(first, [x, y], x.sizes), y], x.sizes)

    def choose(self, x: Value) -> Value:
        random, y = self.random, self.partner(x.sizes, x.element)
        if random.random() < 0.3:
            condition = self.partner(random.choice((x.sizes, ())), "i1")
        else:
            names = "EQ NE" if kind_of(x.element) == "complex" else "EQ NE LT LE GT GE"
            condition = self.op("compare", [x, y], x.sizes, "i1", _direction(random.choice(names.split())))
            if random.random() < 0.15:
                return condition
        arms = random.sample([x, random.choice((y, self.partner(x.sizes, x.element)))], 2)
        return self.op("select", [condition, *arms], x.sizes, x.element)

    def clamp(self, x: Value) -> Value | None:
        if kind_of(x.element) in ("complex", "bool"):
            return None
        low, high = (self.partner(self.random.choice((x.sizes, ())), x.element) for _ in range(2))
        return self.op("clamp", [low, x, high], x.sizes)

    def convert(self, x: Value) -> Value | None:
        random, kind = self.random, kind_of(x.element)
        if self.quantised and (kind == "quantised" or x.element == "f32"):
            if kind == "quantised" and random.random() < 0.6:
                return self.dequantised(x)
            return self.op("uniform_quantize", [x], x.sizes, random.choice(self.quantised))
        element = random.choice([*self.elements, *(each.element for each in self.values[-3:] if not self.quantised)])
        if kind in ("float", "complex") and kind_of(element) in ("int", "bool"):  # what does not fit is unspecified
            return None
        return self.op("convert", [x], x.sizes, element)

    def truncate(self, x: Value) -> Value | None:
        """To an integer that it fits."""
        if kind_of(x.element) != "float":
            return None
        limit = self.constant(x.sizes, x.element, [100])
        fits = self.op("compare", [self.op("abs", [x], x.sizes), limit], x.sizes, "i1", _direction("LT"))
        safe = self.op("select", [fits, x, limit], x.sizes, x.element)
        return self.op("convert", [safe], x.sizes, self.random.choice(("i8", "i32")))

    def reduce_precision(self, x: Value) -> Value | None:
        if kind_of(x.element) != "float":
            return None
        exponent, mantissa = self.random.choice((5, 8, 8, 11)), self.random.choice((2, 7, 7, 10, 23))
        bits = f"exponent_bits = {exponent} : i32, mantissa_bits = {mantissa} : i32"
        return self.op("reduce_precision", [x], x.sizes, "", bits)

    def parts(self, x: Value) -> Value | None:
        if x.element in ("f32", "f64"):
            operands = self.random.sample([x, self.partner(x.sizes, x.element)], 2)
            return self.op("complex", operands, x.sizes, f"complex<{x.element}>")
        if kind_of(x.element) != "complex":
            return None
        real, imaginary = (self.op(name, [x], x.sizes, x.element[8:-1]) for name in ("real", "imag"))
        imaginary = self.random.choice((imaginary, real, self.op("negate", [imaginary], x.sizes)))
        return self.op("complex", [real, imaginary], x.sizes, x.element)

    # Layout

    def regrouped(self, x: Value) -> list[int]:
        random, size = self.random, math.prod(x.sizes)
        earlier = [each.sizes for each in self.values if math.prod(each.sizes) == size]
        factor = random.choice([each for each in range(1, size + 1) if size % each == 0] or [1])
        place, squeezed = random.randint(0, x.rank), [each for each in x.sizes if each != 1]
        with_one = [*x.sizes[:place], 1, *x.sizes[place:]][: None if x.rank < 4 else 0] or squeezed
        return list(random.choice((random.choice(earlier), [size], [factor, size // factor], with_one, squeezed)))

    def reshape(self, x: Value) -> Value:
        return self.op("reshape", [x], self.regrouped(x))

    def transpose(self, x: Value) -> Value | None:
        order = self.random.sample(range(x.rank), x.rank)
        return self.op("transpose", [x], [x.sizes[n] for n in order], "", arrays(permutation=order)) if order else None

    def spread(self, x: Value) -> tuple[list[int], list[int]]:
        """The sizes and the dimensions of a broadcast."""
        random = self.random
        sizes = random.choices((1, 2, 3), k=x.rank + random.choice((0, 1, 1) if x.rank < 4 else (0,)))
        places = random.sample(range(len(sizes)), x.rank)
        places = sorted(places) if random.random() < 0.7 else places
        may_grow = "?" not in x.type or "hidden_growth" not in self.without
        for place, size in zip(places, x.sizes):
            sizes[place] = random.choice((1, 2, 4)) if size == 1 and may_grow else size
        return sizes, places

    def broadcast(self, x: Value) -> Value:
        sizes, places = self.spread(x)
        return self.op("broadcast_in_dim", [x], sizes, "", arrays(broadcast_dimensions=places))

    def some_axes(self, x: Value) -> list[int]:
        return sorted(self.random.sample(range(x.rank), self.random.randint(min(x.rank, 1), x.rank)))

    def reverse(self, x: Value) -> Value | None:
        return self.op("reverse", [x], x.sizes, "", arrays(dimensions=self.some_axes(x))) if x.rank else None

    def some_ranges(self, x: Value) -> list[range]:
        random = self.random
        starts = [random.choice((0, random.randrange(size or 1))) for size in x.sizes]
        stops = [
            random.choice((size, random.randint(min(start + 1, size), size))) for start, size in zip(starts, x.sizes)
        ]
        return [range(start, stop, random.choice((1, 1, 1, 1, 2))) for start, stop in zip(starts, stops)]

    def sliced(self, x: Value, ranges: Sequence[range]) -> Value:
        starts, stops, steps = zip(*((each.start, each.stop, each.step) for each in ranges))
        bounds = arrays(limit_indices=stops, start_indices=starts, strides=steps)
        return self.op("slice", [x], list(map(len, ranges)), "", bounds)

    def slice(self, x: Value) -> Value | None:
        return self.sliced(x, self.some_ranges(x)) if x.rank else None

    def some_padding(self, x: Value) -> tuple[list[int], ...]:
        """Low, high and interior, and the sizes that they give."""
        low, high = ([self.random.choice((0, 0, 1, 2, -1 if size > 2 else 0)) for size in x.sizes] for _ in range(2))
        gaps = [self.random.choice((0, 0, 0, 0, 1)) for _ in x.sizes]
        return low, high, gaps, [a + b + n + gap * max(n - 1, 0) for a, b, gap, n in zip(low, high, gaps, x.sizes)]

    def pad(self, x: Value) -> Value | None:
        if not x.rank:
            return None
        low, high, gaps, sizes = self.some_padding(x)
        widths = arrays(edge_padding_high=high, edge_padding_low=low, interior_padding=gaps)
        return self.op("pad", [x, self.partner((), x.element)], sizes, "", widths)

    def joined(self, parts: Sequence[Value], axis: int) -> Value:
        sizes = _with(parts[0].sizes, axis, sum(each.sizes[axis] for each in parts))
        return self.op("concatenate", parts, sizes, "", f"dimension = {axis} : i64")

    def concatenate(self, x: Value) -> Value | None:
        if not x.rank:
            return None
        random, axis = self.random, self.random.randrange(x.rank)
        lengths = random.choices((x.sizes[axis], x.sizes[axis], 1, 2), k=random.choice((0, 1, 1, 1, 2)))
        parts = [x, *(self.partner(_with(x.sizes, axis, each), x.element) for each in lengths)]
        return self.joined(random.sample(parts, len(parts)), axis)

    def split(self, x: Value) -> Value | None:
        """Two neighbouring slices, joined again."""
        axis = self.random.randrange(x.rank or 1)
        if not x.rank or x.sizes[axis] < 2:
            return None
        cut, whole = self.random.randrange(1, x.sizes[axis]), list(map(range, x.sizes))
        spans = range(cut), range(cut, self.random.randint(cut + 1, x.sizes[axis]))
        parts = [self.sliced(x, [*whole[:axis], each, *whole[axis + 1 :]]) for each in spans]
        return self.joined(parts[:: self.random.choice((1, 1, -1))], axis)

    # Indexing

    def starts(self, x: Value) -> list[Value]:
        """Often those of the op that made `x`."""
        name, operands, *_ = self.recipes.get(x, ("", ()))
        if name in ("dynamic_slice", "dynamic_update_slice") and self.random.random() < 0.7:
            return list(operands[-x.rank :])
        return [self.partner((), "i32") for _ in x.sizes]

    def part_sizes(self, x: Value) -> Sizes:
        name, operands, *_ = self.recipes.get(x, ("", ()))
        if name == "dynamic_update_slice" and self.random.random() < 0.6:
            return operands[1].sizes
        return [self.random.choice((size, self.random.randint(1, size))) for size in x.sizes]

    def dynamic_slice(self, x: Value) -> Value | None:
        sizes = self.part_sizes(x)
        return self.op("dynamic_slice", [x, *self.starts(x)], sizes, "", arrays(slice_sizes=sizes)) if x.rank else None

    def update(self, x: Value) -> Value | None:
        if not x.rank:
            return None
        return self.op(
            "dynamic_update_slice", [x, self.partner(self.part_sizes(x), x.element), *self.starts(x)], x.sizes
        )

    def gather(self, x: Value) -> Value | None:
        if not x.rank:
            return None
        axis, count = self.random.randrange(x.rank), self.random.randint(1, 3)
        start = self.random.randrange(x.sizes[axis])
        run = self.constant((count, 1), "i32", range(start, start + count))
        indices = self.random.choice((run, self.partner((count, 1), "i32")))
        others = [each for each in range(x.rank) if each != axis]
        numbers = struct(
            "gather", offset_dims=others, collapsed_slice_dims=[axis], start_index_map=[axis], index_vector_dim=1
        )
        properties = f"dimension_numbers = {numbers}, {arrays(slice_sizes=_with(x.sizes, axis, 1))}"
        return self.op("gather", [x, indices], _with(x.sizes, axis, count), "", properties)

    def scatter(self, x: Value) -> Value | None:
        """To distinct places, since the order of updates is unspecified."""
        if not x.rank or kind_of(x.element) in ("bool", "quantised"):
            return None
        random, axis = self.random, self.random.randrange(x.rank)
        places = random.sample(range(x.sizes[axis] + 1), random.randint(1, x.sizes[axis]))
        indices = self.constant((len(places), 1), "i32", random.choice((places, range(len(places)))))
        updates = self.partner(_with(x.sizes, axis, len(places)), x.element)
        numbers = struct(
            "scatter",
            update_window_dims=[each for each in range(x.rank) if each != axis],
            inserted_window_dims=[axis],
            scatter_dims_to_operand_dims=[axis],
            index_vector_dim=1,
        )
        region = body(random.choice((None, "add")), x.element)
        return self.op("scatter", [x, indices, updates], x.sizes, "", f"scatter_dimension_numbers = {numbers}", region)

    def sort(self, x: Value) -> Value | None:
        if not x.rank or kind_of(x.element) != "int":
            return None
        region = body("compare", x.element, f"<{{{_direction('LT')}}}>", "i1")
        return self.op("sort", [x], x.sizes, "", f"dimension = {self.random.randrange(x.rank)} : i64", region)

    # Sums

    def monoid(self, x: Value) -> tuple[str, Value]:
        """With its neutral element, since a back end may use that any number of times."""
        choices = {
            "bool": {"or": 0, "and": 1},
            "int": {"add": 0, "multiply": 1, "or": 0},
            "float": {"add": 0, "maximum": -math.inf, "minimum": math.inf},
            "complex": {"add": 0},
        }[kind_of(x.element)]
        name = self.random.choice([*choices, next(iter(choices))])
        return name, self.constant((), x.element, [choices[name]])

    def reduce(self, x: Value) -> Value | None:
        if kind_of(x.element) == "quantised":
            return None
        axes, (name, initial), element = self.some_axes(x), self.monoid(x), self.accumulator(x)
        sizes = [size for axis, size in enumerate(x.sizes) if axis not in axes]
        return self.op("reduce", [x, initial], sizes, element, arrays(dimensions=axes), body(name, element))

    def window(self, x: Value) -> Value | None:
        if not x.rank or kind_of(x.element) == "quantised":
            return None
        spans = [self.random.choice((1, size, self.random.randint(1, size))) for size in x.sizes]
        steps = [self.random.choice((1, span)) for span in spans]
        sizes = [(size - span) // step + 1 for size, span, step in zip(x.sizes, spans, steps)]
        (name, initial), element = self.monoid(x), self.accumulator(x)
        properties = arrays(window_dimensions=spans, window_strides=steps)
        return self.op("reduce_window", [x, initial], sizes, element, properties, body(name, element))

    def product_element(self, x: Value) -> str:
        if self.style.mixes_precisions and x.element in ("f32", "f64") and self.random.random() < 0.5:
            return self.random.choice(("bf16", "f16", "f32"))
        return self.result_element(x) if self.quantised else self.accumulator(x)

    def dot(self, x: Value) -> Value | None:
        if x.element == "i1":
            return None
        random = self.random
        axes = random.sample(range(x.rank), x.rank)
        summed = axes[: random.choice((0, 1, 1, 1, 1, 2))]
        batch = axes[len(summed) :][: random.choice((0, 0, 1))]
        shared, extra = [*batch, *summed], random.choices((1, 2, 3), k=random.choice((0, 1, 1)))
        if len(summed) == 1 and not batch and random.random() < 0.2:
            size = x.sizes[summed[0]]
            identity = [int(row == column) for row in range(size) for column in range(size)]
            y, extra = self.constant((size, size), x.element, identity), [size]
        else:
            y = self.partner([*(x.sizes[each] for each in shared), *extra], x.element)
        free = [size for axis, size in enumerate(x.sizes) if axis not in shared]
        sides = [(x, batch, summed, free), (y, [*range(len(batch))], [*range(len(batch), len(shared))], extra)]
        operands, batches, sums, frees = zip(*random.sample(sides, 2))
        numbers = struct(
            "dot",
            lhs_batching_dimensions=batches[0],
            rhs_batching_dimensions=batches[1],
            lhs_contracting_dimensions=sums[0],
            rhs_contracting_dimensions=sums[1],
        )
        sizes = [*(x.sizes[each] for each in batch), *frees[0], *frees[1]]
        return self.op("dot_general", operands, sizes, self.product_element(x), f"dot_dimension_numbers = {numbers}")

    def convolve(self, x: Value) -> Value | None:
        if kind_of(x.element) not in ("int", "float"):
            return None
        x = x if x.rank == 3 else self.op("reshape", [x], [1, math.prod(x.sizes[:-1]), math.prod(x.sizes[-1:])])
        (batch, length, inputs), outputs = x.sizes, self.random.randint(1, 2)
        span = self.random.choice((1, length, self.random.randint(1, length)))
        properties = (
            "batch_group_count = 1 : i64, feature_group_count = 1 : i64, "
            "dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>"
        )
        operands = [x, self.partner((span, inputs, outputs), x.element)]
        return self.op(
            "convolution", operands, (batch, length - span + 1, outputs), self.product_element(x), properties
        )

    # Sizes as operands

    def size_of(self, x: Value, axis: int) -> Value:
        return self.op("get_dimension_size", [x], (), "i32", f"dimension = {axis} : i64")

    def extents(self, numbers: Sequence[int]) -> Value:
        """A constant, or put together from the sizes of values, as JAX exports it."""
        if self.random.random() < 0.4:
            return self.constant([len(numbers)], "i32", numbers)
        parts = []
        for number in numbers:
            known = [(x, axis) for x in self.values for axis, size in enumerate(x.sizes) if size == number]
            known = [each for each in known if "?" in each[0].type]
            size = self.size_of(*self.random.choice(known)) if known else self.constant((), "i32", [number])
            parts.append(self.op("reshape", [size], [1]))
        whole = Value("", "i32", (len(numbers),), tensor([len(numbers)], "i32"))
        return self.emit("stablehlo.concatenate", parts, whole, "dimension = 0 : i64")

    def measure(self, x: Value) -> Value | None:
        if not x.rank or kind_of(x.element) not in ("int", "float"):
            return None
        size = self.op("convert", [self.size_of(x, self.random.randrange(x.rank))], (), x.element)
        operands = [size, self.extents(x.sizes)]
        return self.op(
            "add",
            [x, self.op("dynamic_broadcast_in_dim", operands, x.sizes, "", arrays(broadcast_dimensions=[]))],
            x.sizes,
        )

    def dynamic_reshape(self, x: Value) -> Value | None:
        sizes = self.regrouped(x)
        return self.op("dynamic_reshape", [x, self.extents(sizes)], sizes) if sizes else None

    def dynamic_broadcast(self, x: Value) -> Value | None:
        sizes, places = self.spread(x)
        if not sizes:
            return None
        return self.op(
            "dynamic_broadcast_in_dim", [x, self.extents(sizes)], sizes, "", arrays(broadcast_dimensions=places)
        )

    def dynamic_iota(self, x: Value) -> Value | None:
        if not x.rank or kind_of(x.element) not in ("int", "float"):
            return None
        axis = f"iota_dimension = {self.random.randrange(x.rank)} : i64"
        return self.op("add", [x, self.op("dynamic_iota", [self.extents(x.sizes)], x.sizes, x.element, axis)], x.sizes)

    def dynamic_pad(self, x: Value) -> Value | None:
        if not x.rank:
            return None
        *widths, sizes = self.some_padding(x)
        return self.op("dynamic_pad", [x, self.partner((), x.element), *map(self.extents, widths)], sizes)

    def real_dynamic_slice(self, x: Value) -> Value | None:
        if not x.rank:
            return None
        ranges = self.some_ranges(x)
        bounds = zip(*((each.start, each.stop, each.step) for each in ranges))
        return self.op("real_dynamic_slice", [x, *map(self.extents, bounds)], list(map(len, ranges)))


class LongSum(NamedTuple):
    """Sums of thousands of constants, in which a narrow or a running total drifts or sticks."""

    elements: str
    most_terms: int
    without: str = ""

    def __call__(self, random: Random) -> Sample:
        program = Program(random, Style(self.elements, without=self.without, mixes_precisions=random.random() < 0.3))
        element = random.choice(program.elements)
        count = round(300 * (self.most_terms / 300) ** random.random())
        sizes = random.choice(([count], [count], [count, 2], [3, count], [math.isqrt(count)] * 2))
        x, wide = self.terms(program, sizes, element), program.accumulator(Value("", element, (), ""))
        axes = [axis for axis, size in enumerate(sizes) if size > 3]
        kept, zero = [size for size in sizes if size <= 3], program.constant((), element, [0])
        form = program.liked_op("reduce reduce dot_general dot_general reduce_window")
        if form == "dot_general":
            numbers = struct("dot", lhs_contracting_dimensions=axes, rhs_contracting_dimensions=[*range(len(axes))])
            operands = [x, self.terms(program, [sizes[axis] for axis in axes], element)]
            total = program.op(form, operands, kept, program.product_element(x), f"dot_dimension_numbers = {numbers}")
        elif form == "reduce":
            total = program.op(form, [x, zero], kept, wide, arrays(dimensions=axes), body("add", wide))
        else:
            spans = arrays(window_dimensions=[size if size > 3 else 1 for size in sizes])
            total = program.op(
                form, [x, zero], [size if size <= 3 else 1 for size in sizes], wide, spans, body("add", wide)
            )
        if "f64" in total.element:  # the oracle has no wider type to sum in, and drifts by hundreds of ulps
            return self(random)
        given = program.argument(total, edges=(0, 0))
        return program.finish([total, program.op("subtract", [given, total], total.sizes)])

    def terms(self, program: Program, sizes: Sizes, element: str) -> Value:
        random, is_integer = program.random, kind_of(element) == "int"
        pool = (1, 1, 3, -1, 100) if is_integer else (1, 1, 0.1, 0.1, 1 / 3, -0.7, 1.003, 2**-12, 1 / sizes[0])
        axis, luck = random.randrange(len(sizes)), random.random()
        if luck < 0.35:
            return program.constant(sizes, element, [random.choice(pool)])
        if luck < 0.5 and kind_of(element) != "complex":
            counts = program.op("iota", [], sizes, "i32", f"iota_dimension = {axis} : i64")
            return program.op(
                "convert", [program.op("and", [counts, program.constant(sizes, "i32", [7])], sizes)], sizes, element
            )
        axes = [axis] if sizes[axis] < 2000 and luck < 0.85 else []
        few = program.constant([sizes[n] for n in axes], element, random.choices(pool, k=sizes[axis] if axes else 1))
        return program.op("broadcast_in_dim", [few], sizes, "", arrays(broadcast_dimensions=axes))
