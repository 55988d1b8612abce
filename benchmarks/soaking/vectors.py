"""Random small uses of each op of the `vector` dialect, printed by the interpreter and by mlir-runner.

PYTHONPATH=benchmarks python -m soaking.vectors [FIRST_SEED SEEDS]
"""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from random import Random

import congrue
from soaking.oracles import VECTOR_LOWERING, run_natively

# What the usual lowering leaves out. It has no way for a contraction that is masked or is no sum.
_INTEGER_KINDS = ("add", "mul", "minsi", "minui", "maxsi", "maxui", "and", "or", "xor")
_FLOAT_KINDS = ("add", "mul", "minnumf", "maxnumf", "minimumf", "maximumf")
_END = "end of case"


def shaped(shape: Sequence[int], element: str, kind: str = "vector") -> str:
    return f"{kind}<{''.join(f'{size}x' for size in shape)}{element}>"


def _nested(numbers: list, shape: Sequence[int]) -> str:
    if not shape:
        return str(numbers[0])
    step = len(numbers) // shape[0]
    return f"[{', '.join(_nested(numbers[at : at + step], shape[1:]) for at in range(0, len(numbers), step))}]"


def _map(count: int, picked: Sequence[int | None]) -> str:
    results = ", ".join("0" if each is None else f"d{each}" for each in picked)
    return f"affine_map<({', '.join(f'd{each}' for each in range(count))}) -> ({results})>"


class Case:
    """One function, and the constants that it is called with, so that no folder sees them."""

    def __init__(self, random: Random) -> None:
        self.random = random
        self.arguments: list[tuple[str, str]] = []
        self.lines: list[str] = []

    def text(self, name: str) -> tuple[str, str]:
        """The function with one that calls it, and the latter's name."""
        parameters = ", ".join(f"%a{number}: {type}" for number, (_, type) in enumerate(self.arguments))
        constants = [f"%a{n} = arith.constant {value} : {type}" for n, (value, type) in enumerate(self.arguments)]
        values = ", ".join(f"%a{number}" for number in range(len(self.arguments)))
        call = f"func.call @{name}({values}) : ({', '.join(type for _, type in self.arguments)}) -> ()"
        lines = [f"func.func @{name}({parameters}) {{", *self.lines, "return", "}", f"func.func @call_{name}() {{"]
        return "\n".join([*lines, *constants, call, f'vector.print str "{_END}\\n"', "return", "}"]), f"call_{name}"

    def shape(self, least: int = 1, most: int = 3) -> list[int]:
        return [self.random.randint(1, 3) for _ in range(self.random.randint(least, most))]

    def element(self) -> str:
        return self.random.choice(("i8", "i32", "f32", "f64"))

    def kind(self, element: str) -> str:
        return self.random.choice(_FLOAT_KINDS if element[0] == "f" else _INTEGER_KINDS)

    def number(self, element: str) -> float:
        """Floats are small and not zero, so that sums are exact, and equal in any order."""
        if element[0] == "f":
            return self.random.choice((-3.0, -2.0, -1.0, -0.5, 0.5, 1.0, 2.0, 4.0))
        return self.random.getrandbits(1) if element == "i1" else self.random.getrandbits(int(element[1:]))

    def given(self, value: object, type: str) -> str:
        self.arguments.append((str(value), type))
        return f"%a{len(self.arguments) - 1}"

    def data(self, shape: Sequence[int] | None, element: str, kind: str = "vector", numbers: Sequence = ()) -> str:
        """A scalar if there is no shape."""
        numbers = list(numbers) or [self.number(element) for _ in range(math.prod(shape or ()))]
        if shape is None:
            return self.given(numbers[0], element)
        return self.given(f"dense<{_nested(numbers, shape)}>", shaped(shape, element, kind))

    def indices(self, numbers: Sequence[int]) -> str:
        return ", ".join(self.given(each, "index") for each in numbers)

    def base(self, shape: Sequence[int], element: str, kind: str = "memref") -> tuple[str, str]:
        contents, tensor, type = (
            self.data(shape, element, "tensor"),
            *(shaped(shape, element, each) for each in ("tensor", kind)),
        )
        if kind == "tensor":
            return contents, type
        buffer = self.op(f"memref.alloca() : {type}")
        self.lines.append(
            f"bufferization.materialize_in_destination {contents} in writable {buffer} : ({tensor}, {type}) -> ()"
        )
        return buffer, type

    def op(self, text: str, results: int = 1) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name}:{results} = {text}" if results > 1 else f"{name} = {text}" if results else text)
        return name

    def masked(self, text: str, shape: Sequence[int], result: str, chance: float = 0.4) -> str:
        if shape and self.random.random() < chance:
            arrow = result and f" -> {result}"
            text = f"vector.mask {self.data(shape, 'i1')} {{ {text} }} : {shaped(shape, 'i1')}{arrow}"
        return self.op(text, bool(result))

    def show(self, value: str, type: str) -> None:
        self.lines.append(f"vector.print {value} : {type}")

    def shown(self, text: str, type: str) -> None:
        self.show(self.op(text), type)

    def show_base(self, base: str, type: str, shape: Sequence[int], element: str) -> None:
        whole, zero = shaped(shape, element), self.indices([0] * len(shape))
        self.shown(f"vector.transfer_read {base}[{zero}], {self.data(None, element)} : {type}, {whole}", whole)


def transfer(c: Case) -> None:
    random, element, writes = c.random, c.element(), c.random.random() < 0.5
    sizes = [size + 1 for size in c.shape(0)]
    base, type = c.base(sizes, element, random.choice(("tensor", "memref")))
    used = random.sample(range(len(sizes)), random.randint(0, len(sizes)))
    along: list[int | None] = [*used]
    if used and not writes and random.random() < 0.4:
        along.insert(random.randint(0, len(along)), None)
    shape = c.shape(len(along), len(along))
    start = [random.randrange(size + (axis in used)) for axis, size in enumerate(sizes)]
    fits = [
        axis is None or (start[axis] + size <= sizes[axis] and random.random() < 0.6)
        for axis, size in zip(along, shape)
    ]
    mask_shape = [shape[along.index(axis)] for axis in sorted(used)]
    mask = f", {c.data(mask_shape, 'i1')}" if used and random.random() < 0.3 else ""
    attributes = f"{{in_bounds = {str(fits).lower()}, permutation_map = {_map(len(sizes), along)}}}"
    place, vector, outer = f"{base}[{c.indices(start)}]", shaped(shape, element), [] if mask else mask_shape
    if writes:
        text = f"vector.transfer_write {c.data(shape, element)}, {place}{mask} {attributes} : {vector}, {type}"
        made = c.masked(text, outer, type if "tensor" in type else "")
        c.show_base(made if "tensor" in type else base, type, sizes, element)
    else:
        text = f"vector.transfer_read {place}, {c.data(None, element)}{mask} {attributes} : {type}, {vector}"
        c.show(c.masked(text, outer, vector), vector)


def contiguous(c: Case) -> None:
    random, element, length = c.random, c.element(), c.random.randint(1, 5)
    name = random.choice(("load", "store", "maskedload", "maskedstore", "expandload", "compressstore"))
    sizes = [*c.shape(0, 2), length + 2]
    base, type = c.base(sizes, element)
    start = [*map(random.randrange, sizes[:-1]), random.randint(0, 2)]
    vector, place = shaped([length], element), f"{base}[{c.indices(start)}]"
    if name in ("load", "store"):
        if random.random() < 0.5:
            name, place = (
                f"affine.vector_{name}",
                f"{base}[{', '.join(f'{c.indices([each + 1])} - 1' for each in start)}]",
            )
        value = f"{c.data([length], element)}, " * ("store" in name)
        text = f"{name if '.' in name else f'vector.{name}'} {value}{place} : {type}, {vector}"
    else:
        operands = f"{place}, {c.data([length], 'i1')}, {c.data([length], element)}"
        text = f"vector.{name} {operands} : {type}, {shaped([length], 'i1')}, {vector}" + f" into {vector}" * (
            "load" in name
        )
    if "load" in name:
        c.shown(text, vector)
    else:
        c.op(text, 0)
        c.show_base(base, type, sizes, element)


def scattered(c: Case) -> None:
    """The steps run on into the next rows, and some are equal."""
    random, element, writes = c.random, c.element(), c.random.random() < 0.5
    sizes, shape = [size + 1 for size in c.shape(1, 2)], c.shape(1, 1 if writes else 2)
    base, type = c.base(sizes, element, random.choice(("tensor", "memref")))
    start = list(map(random.randrange, sizes))
    first = start[-1] + (start[0] * sizes[1] if len(sizes) > 1 else 0)
    steps = [random.randrange(math.prod(sizes)) - first for _ in range(math.prod(shape))]
    step, vector = random.choice(("i8", "i32", "index")), shaped(shape, element)
    place = f"{base}[{c.indices(start)}][{c.data(shape, step, numbers=steps)}]"
    text = f"{place}, {c.data(shape, 'i1')}, {c.data(shape, element)} : "
    text += f"{type}, {shaped(shape, step)}, {shaped(shape, 'i1')}, {vector}"
    if not writes:
        c.shown(f"vector.gather {text} into {vector}", vector)
    elif "tensor" in type:
        c.show_base(c.op(f"vector.scatter {text} -> {type}"), type, sizes, element)
    else:
        c.op(f"vector.scatter {text}", 0)
        c.show_base(base, type, sizes, element)


def masks(c: Case) -> None:
    shape = c.shape(0)
    type = shaped(shape, "i1")
    c.shown(f"vector.create_mask {c.indices([c.random.randint(-1, 4) for _ in shape or [1]])} : {type}", type)
    sizes = [c.random.randint(1, size) for size in shape or [1]]
    c.shown(f"vector.constant_mask {sizes if c.random.random() < 0.8 else [0] * len(sizes)} : {type}", type)


def reduction(c: Case) -> None:
    element, shape = c.element(), [c.random.randint(1, 6)]
    kind, initial = c.kind(element), f", {c.data(None, element)}" * (c.random.random() < 0.6)
    text = f"vector.reduction <{kind}>, {c.data(shape, element)}{initial} : {shaped(shape, element)} into {element}"
    # MLIR 22 masks these two with a tiny number, which is not neutral.
    c.show(c.masked(text, shape * (not kind.endswith("mumf")), element), element)


def multi_reduction(c: Case) -> None:
    element, shape = c.element(), c.shape()
    axes = sorted(c.random.sample(range(len(shape)), c.random.randint(1, len(shape))))
    kept = [size for axis, size in enumerate(shape) if axis not in axes]
    result, operands = (
        shaped(kept, element) if kept else element,
        f"{c.data(shape, element)}, {c.data(kept or None, element)}",
    )
    kind = c.kind(element)
    text = f"vector.multi_reduction <{kind}>, {operands} {axes} : {shaped(shape, element)} to {result}"
    c.show(c.masked(text, shape * (not kind.endswith("mumf")), result), result)


def contract(c: Case) -> None:
    """Each loop is of the left, of the right, of a batch, or reduced. MLIR lowers other kinds only for a matmul."""
    random, element = c.random, c.element()
    is_matmul = random.random() < 0.5
    roles = list("lrk") if is_matmul else [*random.sample("lrbk", random.randint(0, 3)), "k"]
    sizes = [random.randint(2, 3) for _ in roles]
    loops = [[loop for loop, role in enumerate(roles) if role in own] for own in ("lbk", "rbk", "lrb")]
    loops = [random.sample(each, len(each)) for each in loops]
    narrow = {"i32": "i8", "f64": "f32"}.get(element, element) if is_matmul and random.random() < 0.5 else element
    shapes = [[sizes[loop] for loop in each] for each in loops]
    elements = (narrow, narrow, element)
    types = [shaped(shape, each) if shape else each for shape, each in zip(shapes, elements)]
    iterators = ", ".join('"reduction"' if role == "k" else '"parallel"' for role in roles)
    attributes = (
        f"indexing_maps = [{', '.join(_map(len(roles), each) for each in loops)}], iterator_types = [{iterators}]"
    )
    operands = ", ".join(c.data(shape or None, each) for shape, each in zip(shapes, elements))
    text = (
        f"vector.contract {{{attributes}, kind = #vector.kind<{c.kind(element) if is_matmul else 'add'}>}} {operands}"
    )
    is_maskable = is_matmul and loops[2] == [0, 1]
    c.show(c.masked(f"{text} : {types[0]}, {types[1]} into {types[2]}", sizes * is_maskable, types[2], 0.7), types[2])


def outer_product(c: Case) -> None:
    element, shape, accumulates = c.element(), c.shape(1, 2), c.random.random() < 0.7
    operands = [c.data(shape[:1], element), c.data(shape[1:] or None, element), *[c.data(shape, element)] * accumulates]
    types = f"{shaped(shape[:1], element)}, {shaped(shape[1:], element) if shape[1:] else element}"
    text = f"vector.outerproduct {', '.join(operands)} {{kind = #vector.kind<{c.kind(element)}>}} : {types}"
    c.show(c.masked(text, shape * accumulates, shaped(shape, element)), shaped(shape, element))


def scan(c: Case) -> None:
    element, shape = c.element(), c.shape()
    axis = c.random.randrange(len(shape))
    kept = shape[:axis] + shape[axis + 1 :]
    types = shaped(shape, element), shaped(kept, element)
    kind, inclusive = c.kind(element), c.random.choice(("true", "false"))
    attributes = f"<{{kind = #vector.kind<{kind}>, reduction_dim = {axis}, inclusive = {inclusive}}}>"
    operands = f"{c.data(shape, element)}, {c.data(kept, element)}"
    made = c.op(f'"vector.scan"({operands}) {attributes} : ({", ".join(types)}) -> ({", ".join(types)})', 2)
    for number, type in enumerate(types):
        c.show(f"{made}#{number}", type)


def bitcast(c: Case) -> None:
    source, target = (c.random.choice(("i1", "i2", "i3", "i4", "i8", "i12", "i16", "i32", "f32")) for _ in range(2))
    target = "i32" if target == "f32" else target
    bits, outer = math.lcm(int(source[1:]), int(target[1:]), 8), c.shape(0, 1)
    before, after = ([*outer, bits // int(each[1:])] for each in (source, target))
    made = c.op(f"vector.bitcast {c.data(before, source)} : {shaped(before, source)} to {shaped(after, target)}")
    c.shown(f"arith.extui {made} : {shaped(after, target)} to {shaped(after, 'i64')}", shaped(after, "i64"))


def rearranging(c: Case) -> None:
    random, element, shape = c.random, c.element(), c.shape(0)
    type, x, y = shaped(shape, element), c.data(shape, element), c.data(shape, element)
    mask = [random.randrange(2 * (shape or [1])[0]) for _ in range(random.randint(1, 4))]
    c.shown(f"vector.shuffle {x}, {y} {mask} : {type}, {type}", shaped([len(mask), *shape[1:]], element))
    doubled = [*shape[:-1], 2 * (shape or [1])[-1]]
    wide, half = shaped(doubled, element), shaped(shape or [1], element)
    c.shown(f"vector.interleave {x}, {y} : {type} -> {wide}", wide)
    parts = c.op(f"vector.deinterleave {c.data(doubled, element)} : {wide} -> {half}", 2)
    c.show(f"{parts}#0", half)
    c.show(f"{parts}#1", half)
    count = math.prod(shape)
    each = c.op(f"vector.to_elements {x} : {type}", count)
    c.shown(
        f"vector.from_elements {', '.join(f'{each}#{at}' for at in random.sample(range(count), count))} : {type}", type
    )
    c.shown(f"vector.step : {shaped([count], 'index')}", shaped([count], "index"))
    if element[0] == "f":
        c.shown(f"vector.fma {x}, {y}, {c.data(shape, element)} : {type}", type)


def slices(c: Case) -> None:
    random, element, shape = c.random, c.element(), [size + 1 for size in c.shape()]
    sizes = [random.randint(1, size) for size in shape]
    offsets, count = [random.randint(0, size - part) for size, part in zip(shape, sizes)], random.randint(1, len(shape))
    whole, type, part = c.data(shape, element), shaped(shape, element), shaped(sizes[:count] + shape[count:], element)
    attributes = f"offsets = {offsets[:count]}, sizes = {sizes[:count]}, strides = {[1] * count}"
    c.shown(f'"vector.extract_strided_slice"({whole}) <{{{attributes}}}> : ({type}) -> {part}', part)
    attributes, types = f"offsets = {offsets}, strides = {[1] * count}", f"{shaped(sizes[-count:], element)}, {type}"
    operands = f"{c.data(sizes[-count:], element)}, {whole}"
    c.shown(f'"vector.insert_strided_slice"({operands}) <{{{attributes}}}> : ({types}) -> {type}', type)


FAMILIES: tuple[Callable[[Case], None], ...] = (
    transfer, transfer, transfer, contiguous, contiguous, scattered, masks, reduction, multi_reduction, contract,
    outer_product, scan, bitcast, rearranging, slices,
)  # fmt: skip


def disagreements(seed: int, rounds: int, families: Sequence[Callable[[Case], None]] = FAMILIES) -> Iterator[str]:
    """Each case that prints something else under mlir-runner, with both outputs."""
    random, cases = Random(seed), []
    for number, family in enumerate([*families] * rounds):
        family(case := Case(random))
        cases.append(case.text(f"case{number}"))
    calls = [f"func.call @{name}() : () -> ()" for _, name in cases]
    program = "\n".join([*(text for text, _ in cases), "func.func @main() {", *calls, "return", "}"])
    (ours,) = congrue.run(program)
    if not ours.passed:
        yield f"{cases[ours.output.count(_END)][0]}\n{ours.failures} {ours.obstacle}"
    outputs = ours.output.split(_END)[:-1], run_natively(program, first=VECTOR_LOWERING).split(_END)
    for (text, _), mine, theirs in zip(cases, *outputs):
        if mine.split() != theirs.split():
            yield f"{text}\ninterpreted: {mine.strip()}\nmlir-runner: {theirs.strip()}"


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3] if sys.argv[2:] else (0, 10))
    found = [each for seed in range(first, first + count) for each in disagreements(seed, 8)]
    print(*found, f"{len(found)} of {count * 8 * len(FAMILIES)} cases differ", sep="\n\n")
    sys.exit(bool(found))
