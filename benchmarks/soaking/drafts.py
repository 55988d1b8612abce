"""A function being written down in generic form, around one choice of sizes and arguments.

Nothing here asks Congrue's tables what an op takes or gives, so these programs can show what the tables overlook.
"""

import math
from collections.abc import Iterable, Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from congrue.engine.ir.constants import Constant
from congrue.engine.ir.types import parse_type

ROWS = 2  # of arguments, for the oracle

Sizes = Sequence[int]

_IDENTITIES = (0, 0, 1, 1, -1, 2)
_FLOAT_EDGES = (0.0, -0.0, math.inf, -math.inf, math.nan, 1e20, -1e20, 1e-20, 6e4, 3e38, 1e-40, 1e-7, 257.0, -128.0)


class Sample(NamedTuple):
    text: str  # one function, called f
    rows: list[list[Constant]]  # arguments on which it is defined


class Value(NamedTuple):
    name: str
    element: str
    sizes: tuple[int, ...]  # when it runs
    type: str  # as declared, which may hide some sizes

    @property
    def rank(self) -> int:
        return len(self.sizes)


def kind_of(element: str) -> str:
    if element.startswith(("complex", "!quant")):
        return "complex" if element[0] == "c" else "quantised"
    return "bool" if element == "i1" else "float" if "f" in element else "int"


def tensor(shape: Iterable[int | None], element: str) -> str:
    return "tensor<" + "".join("?x" if size is None else f"{size}x" for size in shape) + f"{element}>"


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def draw_number(random: Random, element: str, edges: float) -> complex:
    """`edges` is the chance of a number at which arithmetic overflows, underflows or loses a sign."""
    kind = kind_of(element)
    if kind == "complex":
        real = draw_number(random, "f32", edges)
        return complex(real, random.choice((0, real, draw_number(random, "f32", edges), draw_number(random, "f32", 0))))
    if kind == "float":
        if random.random() < edges:
            return random.choice(_FLOAT_EDGES)
        return random.choice((random.randint(-8, 8) / 2, random.uniform(-2, 2), random.uniform(-300, 300)))
    half = 2 ** (parse_type(element).width - 1)
    if random.random() < edges:
        return random.choice((-half, half - 1, -1, half // 2, random.randrange(-half, half)))
    return random.randint(-9, 9)


def constant_of(type: str, numbers: Sequence[complex], sizes: Sizes) -> Constant:
    """One number stands for all."""
    read = parse_type(type)
    data = np.array(numbers, object if read.is_integer else None)
    return Constant.of(read, data.reshape(sizes if len(numbers) == math.prod(sizes) else ()))


class Draft:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.lines: list[str] = []
        self.arguments: list[Value] = []
        self.rows: list[list[Constant]] = [[] for _ in range(ROWS)]
        self.values: list[Value] = []

    def static_type(self, sizes: Sizes, element: str) -> str:
        return tensor(sizes, element)

    def emit(self, op: str, operands: Sequence[Value], result: Value, properties: str = "", region: str = "") -> Value:
        made = result._replace(name=f"%{len(self.lines)}")
        extras = (properties and f" <{{{properties}}}>") + (region and f" ({{\n{region}\n}})")
        signature = f"({listed(each.type for each in operands)}) -> {made.type}"
        self.lines.append(f'{made.name} = "{op}"({listed(each.name for each in operands)}){extras} : {signature}')
        self.values.append(made)
        return made

    def argument(self, like: Value, edges: Sequence[float] = (0.0, 0.4)) -> Value:
        """`edges` has a chance for each row."""
        for row, chance in zip(self.rows, edges):
            numbers = [draw_number(self.random, like.element, chance) for _ in range(math.prod(like.sizes))]
            row.append(constant_of(self.static_type(like.sizes, like.element), numbers, like.sizes))
        self.arguments.append(like._replace(name=f"%a{len(self.arguments)}"))
        self.values.append(self.arguments[-1])
        return self.arguments[-1]

    def some_numbers(self, element: str, sizes: Sizes) -> list[complex]:
        """For a constant: mostly a splat of some op's identity."""
        random = self.random
        if random.random() < 0.5:
            return [random.choice((*_IDENTITIES, -0.0, 0.5) if kind_of(element) == "float" else _IDENTITIES)]
        edges = random.choice((0, 0, 0.3))
        return [draw_number(random, element, edges) for _ in range(random.choice((1, math.prod(sizes))))]

    def finish(self, results: Sequence[Value]) -> Sample:
        inputs, outputs = (listed(each.type for each in values) for values in (self.arguments, results))
        lines = [
            f'"func.func"() <{{function_type = ({inputs}) -> ({outputs}), sym_name = "f"}}> ({{',
            f"^bb0({listed(f'{each.name}: {each.type}' for each in self.arguments)}):",
            *self.lines,
            f'"func.return"({listed(each.name for each in results)}) : ({outputs}) -> ()',
            "}) : () -> ()\n",
        ]
        return Sample("\n".join(lines), self.rows)
