"""A function being written, and the register of the steps that write it."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

import numpy as np

from congrue.engine import sampling
from congrue.engine.generation.constants import draw_constant
from congrue.engine.generation.op_samples import MISFIT
from congrue.engine.generation.steps.values import INDEX, Val, array, commas, listed, typed, types
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.types import parse_type
from congrue.engine.ops import require

Step = Callable[["Draft"], object]
STEPS: dict[str, dict[str, Step]] = {}  # by family, and then by the op that each writes

INTEGERS, FLOATS = ("i32", "i32", "i32", "i8", "i8", "i16", "i64"), ("f32", "f32", "f32", "f16", "bf16", "f64")
_SIZES = (
    (1, 2, 3, 4),
    (1, 2, 3, 4, 5, 6),
    (2,),
    (2, 3),
    (1, 1, 2),
    (1, 1, 3, 4),
    (2, 4, 4, 8),
    (1, 2, 4),
    (3, 4, 5, 7),
)
_MOST_ELEMENTS = 600
_MOST_VALUES = 60  # after which no step starts
_DEEPEST = 3
_NAME = re.compile(r"%v\d+")


def step[Writer: Callable[..., object]](family: str, names: str) -> Callable[[Writer], Writer]:
    """Registers `write(draft, op)` for each op. A name without a dot is in the dialect of the name before it."""

    def register(write: Writer) -> Writer:
        dialect = family
        for name in names.split():
            dialect, _, name = name.partition(".") if "." in name else (dialect, "", name)
            STEPS.setdefault(family, {})[f"{dialect}.{name}"] = partial(write, op=f"{dialect}.{name}")
        return write

    return register


class Draft:
    """Its tastes in sizes, elements and constants last for the whole program, so that values fit each other."""

    def __init__(self, random: Random, steps: Sequence[Step], kind: str) -> None:
        self.random, self.steps, self.kind = random, steps, kind  # the kind is that of the values it is mostly about
        self.sizes = random.choice(_SIZES) + ((0,) if kind == "tensor" and self.chance(0.04) else ())
        self.elements = [random.choice(FLOATS if self.chance(0.25) else INTEGERS)]
        self.elements += [random.choice(("i1", "index"))] * 2 if self.chance(0.25 if kind == "scalar" else 0.06) else []
        self.hiding = random.choice((0, 0, 0, 0.3, 0.6))
        self.constancy = random.choice((0.05, 0.2, 0.2, 0.5, 0.9))
        self.confining = random.choice((0, 0, 0.5, 1))
        self.constant_op = "arith.constant"
        self.arguments: list[Val] = []
        self.prologue: list[str] = []  # at the top level, where an index is a valid symbol
        self.lines: list[str] = []
        self.values: list[Val] = []  # those in scope
        self.shared: list[Val] = []  # arguments and values of the prologue, which are in every scope
        self.written: list[Val] = []  # the shared buffers that loops have stored to
        self.numbers: list[int | float] = []
        self.depth = self._names = 0

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def choice[Item](self, *options: Item) -> Item:
        return self.random.choice(options)

    def word(self, words: str) -> str:
        return self.random.choice(words.split())

    def size(self) -> int:
        return self.random.choice(self.sizes)

    def permutation(self, length: int) -> tuple[int, ...]:
        return sampling.permutation(self.random, length)

    def subset(self, length: int, count: int | None = None) -> tuple[int, ...]:
        return tuple(
            sorted(self.random.sample(range(length), self.random.randint(0, length) if count is None else count))
        )

    def hide(self, like: Val) -> Val:
        """The type with a new choice of dynamic axes."""
        chance = self.hiding if like.kind != "vector" else 0
        return like.but(hidden=frozenset(axis for axis in range(like.rank) if self.chance(chance)))

    def named(self, like: Val) -> Val:
        require(like.count <= _MOST_ELEMENTS and like.rank <= 6, "it is too large")
        self._names += 1
        return replace(like, name=f"%v{self._names}")

    def emit(self, text: str, *likes: Val) -> Any:
        """Adds an op with results of these types, and gives the result, or a list unless there is just one."""
        made = [self.named(each) for each in likes]
        self.lines.append(f"{commas(made)} = {text}" if made else text)
        self.values += made
        return made[0] if len(made) == 1 else made

    def op(self, name: str, operands: Sequence[Val | Sequence[Val]], *likes: Val, **attributes: object) -> Any:
        """In the generic form, which varies least between versions. A list among the operands is a segment."""
        groups = [[each] if isinstance(each, Val) else each for each in operands]
        if attributes.pop("segments", False):
            attributes["operandSegmentSizes"] = array(map(len, groups), "i32")
        flat = [value for group in groups for value in group]
        properties = commas(f"{key} = {value}" for key, value in attributes.items() if value is not None)
        signature = f"({types(flat)}) -> ({types(likes)})"
        return self.emit(f'"{name}"({commas(flat)}) {properties and f"<{{{properties}}}> "}: {signature}', *likes)

    @contextmanager
    def _scope(self, lines: list[str], values: list[Val], depth: int) -> Iterator[list[str]]:
        outer, shared = (self.lines, self.values, self.depth), len(self.shared)
        self.lines, self.values, self.depth = lines, values, depth
        try:
            yield lines
        finally:
            self.lines, self.values, self.depth = outer
            self.values[:0] = self.shared[shared:]

    def region(self, *arguments: Val) -> AbstractContextManager[list[str]]:
        """Gives the lines written inside. What they define goes out of scope afterwards."""
        require(self.depth < _DEEPEST, "it is nested too deeply")
        return self._scope([], [*self.values, *arguments], self.depth + 1)

    def at_top(self) -> AbstractContextManager[list[str]]:
        return self._scope(self.prologue, [], self.depth)

    def share(self, x: Val) -> Val:
        self.shared.append(x)
        self.values.insert(0, x)
        return x

    def grow(self, count: int, steps: Sequence[Step] = ()) -> None:
        """A step that does not fit leaves no trace, but in the prologue."""
        for _ in range(4 * count if self._names < _MOST_VALUES else 0):
            lines, values = len(self.lines), self.values[:]
            try:
                self.random.choice(steps or self.steps)(self)
            except MISFIT:
                self.lines[lines:], self.values = [], values
                continue
            if not (count := count - 1):
                return

    def argument(self, like: Val) -> Val:
        self.arguments.append(self.named(like.but()))
        return self.arguments[-1]

    def literal(self, like: Val, numbers: Any = None) -> str:
        """The attribute of a constant, which is drawn unless its numbers are given."""
        type = parse_type(like.type)
        if numbers is not None:
            return str(Constant.of(type, np.reshape(numbers, like.sizes) if np.ndim(numbers) else numbers))
        drawn = draw_constant(type, self.random, self.numbers, self.chance(0.5), self.chance(0.6))
        self.numbers += [] if drawn.value is None else [drawn.value]
        return str(drawn)

    def constant(self, like: Val, numbers: Any = None) -> Val:
        with self.at_top():
            key = "values" if self.constant_op == "tosa.const" else "value"
            return self.op(self.constant_op, [], like.but(), **{key: self.literal(like, numbers)})

    def number(self, value: int) -> Val:
        with self.at_top():
            return self.emit(f"arith.constant {value} : index", INDEX.but(below=max(value + 1, 0), is_affine=True))

    def unknown(self, low: int, high: int) -> Val:
        """An index in this range, with its ends, that no folder knows."""
        like = INDEX.but(below=high + 1 if low >= 0 else 0, is_affine=True)
        with self.at_top():
            made = self.op("arith.remui", [self.argument(INDEX), self.number(max(high - low + 1, 2))], like)
            if high == low:
                made = self.op("arith.shrui", [made, self.number(1)], like)
            return self.op("arith.addi", [made, self.number(low)], like) if low else made

    def exactly(self, value: int) -> Val:
        return self.number(value) if self.chance(0.6) else self.unknown(value, value)

    def index(self, below: int) -> Val:
        """One that is less than `below`. Few are chosen from, so that accesses meet."""
        require(below > 0, "there is no such index")
        known = [each for each in self.values if 0 < each.below <= below]
        if known and self.chance(0.7):
            return self.recent(known)
        made = (
            self.unknown(0, below - 1)
            if self.chance(0.3)
            else self.number(self.choice(0, self.random.randrange(below)))
        )
        return self.share(made)

    def indices(self, x: Val, room: Sequence[int] = ()) -> list[Val]:
        """A place in `x` with this much room after it along the last axes."""
        padded = [*[1] * (x.rank - len(room)), *room]
        return [self.index(size - needed + 1) for size, needed in zip(x.sizes, padded)]

    def extent(self, x: Val, axis: int) -> Val:
        return (
            self.op(f"{x.kind}.dim", [x, self.number(axis)], INDEX) if self.chance(0.7) else self.exactly(x.sizes[axis])
        )

    def extents(self, like: Val) -> list[Val]:
        """The dynamic sizes of a new value."""
        return [self.extent(like, n) if like.name else self.exactly(like.sizes[n]) for n in sorted(like.hidden)]

    def recent(self, values: Sequence[Val]) -> Val:
        return values[-1] if self.chance(0.65) else self.random.choice(values)

    def fresh(self, like: Val) -> Val:
        if like.kind != "memref" and not like.hidden and self.chance(self.constancy):
            return self.constant(like)
        if not like.hidden or like.layout or self.constant_op != "arith.constant" or self.chance(0.2):
            return self.share(self.argument(like))
        # Sizes that the program fixes are sure to fit each other. Folders see through a cast, but not through a slice.
        static = self.fresh(like.but(hidden=frozenset()))
        with self.at_top():
            if like.kind == "tensor" and self.chance(0.5):
                sizes = (self.unknown(size, size) if n in like.hidden else size for n, size in enumerate(like.sizes))
                where = f"{[0] * like.rank} {listed(sizes)} {[1] * like.rank}"
                made = self.emit(f"tensor.extract_slice {static}{where} : {static.type} to {like.type}", like.but())
            else:
                made = self.op(f"{like.kind}.cast", [static], like.but())
        return self.share(made)

    def get(self, like: Val, reuse: float = 0.55) -> Val:
        """A value of this type."""
        known = [each for each in self.values if each.type == like.type and each.sizes == like.sizes]
        return self.recent(known) if known and self.chance(reuse) else self.fresh(like)

    def pick(
        self, kind: str = "", ranks: Sequence[int] = range(7), elements: Sequence[str] = (), static: bool = False
    ) -> Val:
        """A value to work on."""
        kind = kind or self.kind
        known = [
            each
            for each in self.values
            if each.kind == kind and (each.rank in ranks or kind == "scalar") and not (static and each.hidden)
            if (each.element in elements if elements else not each.below)
        ]
        if known and self.chance(0.93):
            return self.recent(known)
        like = self.draw_type(kind, ranks, elements)
        return self.fresh(like if static else self.hide(like))

    def draw_type(self, kind: str = "", ranks: Sequence[int] = range(7), elements: Sequence[str] = ()) -> Val:
        kind = kind or self.kind
        liked = [each for each in self.elements if each in elements or not elements]
        usual = [each for each in (0, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 4) if each in ranks]
        rank = 0 if kind == "scalar" else self.random.choice(usual or ranks)
        return Val(self.random.choice(liked or elements), kind, tuple(self.size() for _ in range(rank)))

    def loose(self, start: int = 0) -> list[Val]:
        """The values from this place in the scope onwards that nothing uses."""
        words = Counter(_NAME.findall("\n".join([*self.prologue, *self.lines])))
        return [each for each in self.values[start:] if words[each.name] == 1 and each not in self.arguments]

    def observed(self, x: Val) -> Val:
        """A buffer is looked at through one of its elements."""
        if x.kind != "memref":
            return x
        if not x.count:
            return self.number(0)
        place = [self.unknown(0, size - 1) for size in x.sizes]
        return self.emit(f"memref.load {x}{listed(place)} : {x.type}", x.scalar)

    def function(self) -> str:
        """It returns all that nothing else uses, and now and then something that has a use already."""
        results = [each for each in self.loose() if each not in self.shared]
        results += [self.random.choice(self.values)] if self.values and self.chance(0.15) else []
        results += [each for each in dict.fromkeys(self.written) if each not in self.arguments and self.chance(0.6)]
        results = [self.observed(each) for each in results]
        lines = [*self.lines, f"return {typed(results)}", "}"]
        used = set(_NAME.findall("\n".join(lines)))
        # Steps draw more operands than they use, and a pass that only drops dead code has changed nothing of interest.
        for line in reversed(self.prologue):
            if not line.startswith("%") or line.partition(" ")[0] in used:
                lines.insert(0, line)
                used.update(_NAME.findall(line))
        apart = " {llvm.noalias}" if self.chance(0.9) else ""
        parameters = (f"{x}: {x.type}{apart * (x.kind == 'memref')}" for x in self.arguments if x.name in used)
        return "\n".join([f"func.func @f({commas(parameters)}) -> ({types(results)}) {{", *lines])


def block(lines: Sequence[str], arguments: Sequence[Val] = ()) -> str:
    label = f"^bb0({commas(f'{each}: {each.type}' for each in arguments)}):" if arguments else ""
    return "\n".join(["{" + label, *lines, "}"])
