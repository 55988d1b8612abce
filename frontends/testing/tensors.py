"""Random programs of the tensor dialect, with NumPy's answer.

Each is grown around one concrete input, so it is defined there, and then hides some of its sizes.
"""

import math
from collections.abc import Iterable, Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np

from congrue.engine import sampling

# An op's text, the shape of its type and its value; None where the step does not fit its operand.
Step = tuple[str, Sequence[int | None], np.ndarray] | None


class Tensor(NamedTuple):
    name: str
    shape: tuple[int | None, ...]  # of its type
    value: np.ndarray

    @property
    def type(self) -> str:
        return spell(self.shape)


def spell(shape: Sequence[int | None]) -> str:
    return "tensor<" + "".join("?x" if size is None else f"{size}x" for size in shape) + "i32>"


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


class Program:
    def __init__(self, seed: int) -> None:
        self.random = Random(seed)
        self.lines: list[str] = []
        self.arguments: list[tuple[str, Any]] = []
        self.tensors: list[Tensor] = []
        self.scalars = [(self.argument("i32", -7), -7), (self.emit("arith.constant -1 : i32"), -1)]
        self.window: Any = None
        self.tensors.append(self.fresh(sampling.shape(self.random, least_rank=1)))
        steps = [self.cast, self.slice, self.insert_slice, self.pad, self.concat, self.collapse, self.expand]
        steps += [self.cast, self.reshape, self.insert, self.splat]
        for _ in range(self.random.randint(2, 6)):
            x = self.tensors[-1] if self.random.random() < 0.85 else self.random.choice(self.tensors)
            if x.value.size < 200 and (made := self.random.choice(steps)(x)):
                self.tensors.append(Tensor(self.emit(made[0]), tuple(made[1]), made[2]))
        self.result = self.tensors[-1]

    def text(self, name: str) -> str:
        parameters = listed(f"%a{number}: {type}" for number, (type, _) in enumerate(self.arguments))
        body = "\n".join([*self.lines, f"return {self.result.name} : {self.result.type}"])
        return f"func.func @{name}({parameters}) -> {self.result.type} {{\n{body}\n}}\n"

    def emit(self, op: str) -> str:
        self.lines.append(f"%{len(self.lines)} = {op}")
        return f"%{len(self.lines) - 1}"

    def argument(self, type: str, value: Any) -> str:
        self.arguments.append((type, value))
        return f"%a{len(self.arguments) - 1}"

    def fresh(self, sizes: Sequence[int]) -> Tensor:
        shape = sampling.blur(self.random, sizes)
        value = np.arange(math.prod(sizes)).reshape(sizes) + 1000 * len(self.arguments)
        return Tensor(self.argument(spell(shape), value), shape, value)

    def index(self, number: int) -> str:
        """As a constant, an argument, or a size of some tensor."""
        sizes = [(x, axis) for x in self.tensors for axis, size in enumerate(x.value.shape) if size == number]
        if sizes and self.random.random() < 0.5:
            x, axis = self.random.choice(sizes)
            return self.emit(f"tensor.dim {x.name}, {self.emit(f'arith.constant {axis} : index')} : {x.type}")
        if self.random.random() < 0.6:
            return self.emit(f"arith.constant {number} : index")
        return self.argument("index", number)

    def entries(self, numbers: Sequence[int], shape: Sequence[int | None] | None = None) -> list[Any]:
        shape = sampling.blur(self.random, numbers) if shape is None else shape
        return [self.index(number) if size is None else size for number, size in zip(numbers, shape)]

    def cast(self, x: Tensor) -> Step:
        shape = sampling.blur(self.random, x.value.shape)
        return f"tensor.cast {x.name} : {x.type} to {spell(shape)}", shape, x.value

    def some_window(self, x: Tensor) -> tuple[Any, list[Any], list[int], str]:
        """Often the last one again. Gives the NumPy index, the slice's type and sizes, and the text."""
        if not (self.window and self.window[0] == x.value.shape and self.random.random() < 0.6):
            ranges = []
            for size in x.value.shape:
                start = self.random.choice((0, self.random.randrange(size)))
                stop = self.random.choice((size, self.random.randint(start + 1, size)))
                ranges.append(range(start, stop, self.random.choice((1, 1, 1, 2))))
            sizes = [len(each) for each in ranges]
            lists = [[each.start for each in ranges], sizes, [each.step for each in ranges]]
            self.window = x.value.shape, ranges, [self.entries(each) for each in lists]
        _, ranges, lists = self.window
        kept = [axis for axis, size in enumerate(lists[1]) if size != 1 or self.random.random() < 0.8]
        shape = [lists[1][axis] if isinstance(lists[1][axis], int) else None for axis in kept]
        index = tuple(slice(each.start, each.stop, each.step) for each in ranges)
        return index, shape, [len(ranges[axis]) for axis in kept], " ".join(f"[{listed(each)}]" for each in lists)

    def slice(self, x: Tensor) -> Step:
        if not (x.value.size and x.shape):
            return None
        index, shape, sizes, text = self.some_window(x)
        return (
            f"tensor.extract_slice {x.name}{text} : {x.type} to {spell(shape)}",
            shape,
            x.value[index].reshape(sizes),
        )

    def insert_slice(self, x: Tensor) -> Step:
        x = self.random.choice((x, self.random.choice(self.tensors)))
        if not (x.value.size and x.shape):
            return None
        index, shape, sizes, text = self.some_window(x)
        part, value = self.shaped(sizes), x.value.copy()
        name = self.emit(f"tensor.cast {part.name} : {part.type} to {spell(shape)}")
        value[index] = part.value.reshape(value[index].shape)
        return f"tensor.insert_slice {name} into {x.name}{text} : {spell(shape)} into {x.type}", x.shape, value

    def shaped(self, sizes: Sequence[int]) -> Tensor:
        found = [x for x in self.tensors if x.value.shape == tuple(sizes)]
        return found[-1] if found and self.random.random() < 0.8 else self.fresh(sizes)

    def pad(self, x: Tensor) -> Step:
        if not x.shape:
            return None
        amounts = [[self.random.choice((0, 0, 0, 1, 2)) for _ in x.shape] for _ in range(2)]
        (low, high), (name, number) = map(self.entries, amounts), self.random.choice(self.scalars)
        value = np.pad(x.value, list(zip(*amounts)), constant_values=number)
        hidden = sampling.blur(self.random, value.shape)
        parts: Any = zip(low, x.shape, high, hidden)
        shape = [sum(p[:3]) if all(isinstance(each, int) for each in p[:3]) else p[3] for p in parts]
        region = f"^bb0({listed(f'%i{axis}: index' for axis in range(len(shape)))}): tensor.yield {name} : i32"
        op = f"tensor.pad {x.name} low[{listed(low)}] high[{listed(high)}] {{ {region} }}"
        return f"{op} : {x.type} to {spell(shape)}", shape, value

    def concat(self, x: Tensor) -> Step:
        if not x.shape:
            return None
        axis, sizes = self.random.randrange(len(x.shape)), list(x.value.shape)
        sizes[axis] = self.random.choice((sizes[axis], 0, 1, 2))
        parts = self.random.choice(([x], [x, self.shaped(sizes)], [self.shaped(sizes), x, x]))
        value = np.concatenate([each.value for each in parts], axis)
        shape = sampling.blur(self.random, value.shape)
        names, types = listed(each.name for each in parts), listed(each.type for each in parts)
        return f"tensor.concat dim({axis}) {names} : ({types}) -> {spell(shape)}", shape, value

    def collapse(self, x: Tensor) -> Step:
        groups: list[list[int]] = []
        for axis in range(len(x.shape)):
            groups += [[]] if not groups or self.random.random() < 0.5 else []
            groups[-1].append(axis)
        sizes = [math.prod(x.value.shape[axis] for axis in group) for group in groups]
        shape = [None if None in [x.shape[axis] for axis in group] else size for group, size in zip(groups, sizes)]
        return f"tensor.collapse_shape {x.name} {groups} : {x.type} into {spell(shape)}", shape, x.value.reshape(sizes)

    def expand(self, x: Tensor) -> Step:
        groups, sizes, shape = [], list[int](), list[int | None]()
        for fixed, size in zip(x.shape, x.value.shape):
            factors = sampling.factors(self.random, size, self.random.choice((1, 2, 2) if len(sizes) < 3 else (1,)))
            hidden = list(factors if fixed is not None else sampling.blur(self.random, factors))
            if fixed is None and None not in hidden:
                hidden[self.random.randrange(len(hidden))] = None
            groups.append(list(range(len(sizes), len(sizes) + len(factors))))
            sizes, shape = [*sizes, *factors], [*shape, *hidden]
        op = f"tensor.expand_shape {x.name} {groups} output_shape [{listed(self.entries(sizes, shape))}]"
        return f"{op} : {x.type} into {spell(shape)}", shape, x.value.reshape(sizes)

    def reshape(self, x: Tensor) -> Step:
        earlier = [each.value.shape for each in self.tensors if each.value.size == x.value.size and each.shape]
        sizes = self.random.choice([*earlier, sampling.factors(self.random, x.value.size, self.random.randint(1, 3))])
        shape, vector = sampling.blur(self.random, sizes), f"tensor<{len(sizes)}xindex>"
        extents = self.emit(f"tensor.from_elements {listed(map(self.index, sizes))} : {vector}")
        op = f"tensor.reshape {x.name}({extents}) : ({x.type}, {vector}) -> {spell(shape)}"
        return op, shape, x.value.reshape(sizes)

    def position(self, x: Tensor) -> tuple[tuple[int, ...], str]:
        place = tuple(self.random.choice((0, size - 1)) for size in x.value.shape)
        return place, listed(map(self.index, place))

    def insert(self, x: Tensor) -> Step:
        if not x.value.size:
            return None
        place, text = self.position(x)
        self.scalars.append((self.emit(f"tensor.extract {x.name}[{text}] : {x.type}"), x.value[place]))
        (place, text), (name, number), value = self.position(x), self.random.choice(self.scalars), x.value.copy()
        value[place] = number
        return f"tensor.insert {name} into {x.name}[{text}] : {x.type}", x.shape, value

    def splat(self, x: Tensor) -> Step:
        name, number = self.random.choice(self.scalars)
        dynamic = [each for each in self.entries(x.value.shape, x.shape) if isinstance(each, str)]
        sizes = f"[{listed(dynamic)}]" if dynamic else ""
        return f"tensor.splat {name}{sizes} : {x.type}", x.shape, np.full(x.value.shape, number)
