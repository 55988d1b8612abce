"""Small valid TOSA functions, drawn op by op, with arguments on which most are defined."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from random import Random
from typing import Any, NamedTuple

import numpy as np

from congrue.engine.ir.constants import Constant
from congrue.engine.ir.types import Type, function, parse_type, tensor
from soaking.oracles import Job

FLOATS, INTEGERS = ("f32", "f32", "f16"), ("i8", "i16", "i32")
LOWERING = (
    "func.func(tosa-optional-decompositions,tosa-to-scf,tosa-to-linalg-named,tosa-to-linalg,"
    "tosa-to-arith{include-apply-rescale},tosa-to-tensor),"
)


class Value(NamedTuple):
    name: str
    type: Type
    shape: tuple[int, ...]  # at run time

    @property
    def element(self) -> str:
        return self.type.element.text


class Builder:
    """`constants` is the share of operands that are constants, and `dynamic` the chance of a dynamic first axis."""

    def __init__(self, random: Random, constants: float = 0, dynamic: float = 0) -> None:
        self.random, self.constants, self.is_dynamic = random, constants, random.random() < dynamic
        self.lines: list[str] = []
        self.arguments: list[tuple[Value, Constant]] = []

    def sizes(self, count: int, low: int = 1, high: int = 3) -> list[int]:
        return [self.random.randint(low, high) for _ in range(count)]

    def type(self, shape: Sequence[int], element: str) -> Type:
        return tensor([None, *shape[1:]] if self.is_dynamic and shape else shape, parse_type(element))

    def numbers(self, element: str, count: int) -> list[Any]:
        if element in FLOATS:
            return [
                self.random.choice([self.random.uniform(-3, 3), self.random.randint(-6, 6) / 2]) for _ in range(count)
            ]
        high = {"i1": 1, "i8": 127}.get(element, 3000)
        return [self.random.randint(0 if element == "i1" else -high - 1, high) for _ in range(count)]

    def operand(self, shape: Sequence[int], element: str, numbers: Sequence[Any] | None = None) -> Value:
        count = math.prod(shape)
        if self.random.random() < self.constants:
            splat = self.random.choice([0, 1, *self.numbers(element, 1)])
            given = numbers or self.random.choice([[splat] * count, self.numbers(element, count)])
            return self.constant(shape, element, given)
        value = Value(f"%arg{len(self.arguments)}", self.type(shape, element), tuple(shape))
        self.arguments.append((value, _dense(shape, element, numbers or self.numbers(element, count))))
        return value

    def constant(self, shape: Sequence[int], element: str, numbers: Sequence[Any]) -> Value:
        dense = _dense(shape, element, numbers)
        return self._emit("const", [], f"values = {dense.text}", dense.type, shape)

    def shape(self, sizes: Sequence[int]) -> Value:
        type = parse_type(f"!tosa.shape<{len(sizes)}>")
        values = f"dense<{list(sizes) or ''}> : tensor<{len(sizes)}xindex>"
        return self._emit("const_shape", [], f"values = {values}", type, ())

    def zero(self, element: str) -> Value:
        return self.constant([1], element, [self.random.choice([0, self.random.randint(-99, 99)]) * (element == "i8")])

    def op(self, name: str, operands: Sequence[Value], shape: Sequence[int], element: str = "", **attrs: Any) -> Value:
        spelled = ", ".join(f"{key} = {_spelled(key, value)}" for key, value in attrs.items())
        return self._emit(name, operands, spelled, self.type(shape, element or operands[0].element), shape)

    def _emit(self, name: str, operands: Sequence[Value], attrs: str, type: Type, shape: Sequence[int]) -> Value:
        result, count = f"%{len(self.lines)}", 2 if name.endswith("fft2d") else 1
        signature = function([each.type for each in operands], [type] * count)
        names = ", ".join(each.name for each in operands)
        self.lines.append(f'{result}:{count} = "tosa.{name}"({names}) {{{attrs}}} : {signature}')
        return Value(f"{result}#{self.random.randrange(count)}", type, tuple(shape))

    def job(self, name: str, result: Value) -> Job:
        parameters = ", ".join(f"{value.name}: {value.type}" for value, _ in self.arguments)
        body = "\n  ".join([*self.lines, f"return {result.name} : {result.type}"])
        text = f"func.func @{name}({parameters}) -> {result.type} {{\n  {body}\n}}"
        signature = function([value.type for value, _ in self.arguments], [result.type])
        return Job(text, [name], signature, [[given for _, given in self.arguments]])


def _dense(shape: Sequence[int], element: str, numbers: Sequence[Any]) -> Constant:
    return Constant.of(tensor(shape, parse_type(element)), np.reshape(numbers, shape))


def _spelled(key: str, value: Any) -> str:
    if isinstance(value, list):
        return f"array<{'i32' if key == 'perms' else 'i64'}: {str(value)[1:-1]}>"
    if key.endswith("mode"):
        return f"#tosa.{'resize_mode' if key == 'mode' else key}<{value}>"
    return f"{value} : i32" if key == "axis" else str(value).lower() if isinstance(value, bool) else str(value)


class Use(NamedTuple):
    """How an op is applied to a value, which has one of these elements and ranks."""

    apply: Callable[[Builder, Value], Value]
    elements: Sequence[str]
    ranks: Sequence[int]


USES: dict[str, Use] = {}
_NUMBERS = (*FLOATS, *INTEGERS)


def _use(names: str, elements: Sequence[str] = _NUMBERS, ranks: Sequence[int] = (1, 2, 3, 4)) -> Callable[[Any], None]:
    return lambda apply: USES.update({name: Use(partial(apply, name), elements, ranks) for name in names.split()})


def _nan_mode(name: str, b: Builder) -> dict[str, str]:
    has_mode = name == "clamp" or "max" in name or "min" in name
    return {"nan_mode": b.random.choice(["PROPAGATE", "IGNORE"])} if has_mode else {}


def _unary(name: str, b: Builder, x: Value) -> Value:
    return b.op(name, [x, b.zero(x.element), b.zero(x.element)] if name == "negate" else [x], x.shape)


def _binary(name: str, b: Builder, x: Value) -> Value:
    own = [b.random.choice([size, size, 1]) if size > 1 else b.random.randint(1, 2) for size in x.shape]
    shape, element, attrs = list(map(max, own, x.shape)), x.element, dict[str, Any](_nan_mode(name, b))
    operands = [x, b.operand(own, element, b.sizes(math.prod(own), 0, 7) if "shift" in name else None)]
    operands = operands if "shift" in name else b.random.sample(operands, 2)
    if name == "mul":
        operands.append(b.constant([1], "i8", [b.random.choice([0, 1, 5]) * (element == "i32")]))
        element = "i32" if element in INTEGERS else element
    elif name == "select":
        operands.insert(0, b.operand([b.random.choice([size, 1]) for size in shape], "i1"))
    elif name == "arithmetic_right_shift":
        attrs["round"] = b.random.random() < 0.5
    return b.op(name, operands, shape, "i1" if name.startswith(("equal", "greater")) else element, **attrs)


_use("ceil floor exp log erf sin cos tanh sigmoid reciprocal rsqrt", FLOATS)(_unary)
_use("abs negate identity")(_unary)
_use("bitwise_not clz", ["i32"])(_unary)
_use("logical_not", ["i1"])(_unary)
_use("add sub mul maximum minimum equal greater greater_equal select")(_binary)
_use("pow", FLOATS)(_binary)
_use("intdiv", ["i32"])(_binary)
_use("logical_and logical_or logical_xor", ["i1"])(_binary)
_use("bitwise_and bitwise_or bitwise_xor logical_left_shift logical_right_shift", INTEGERS)(_binary)
_use("arithmetic_right_shift", INTEGERS)(_binary)


@_use("clamp")
def _clamp(name: str, b: Builder, x: Value) -> Value:
    low, high = (Constant.of(x.type.element, each).text for each in sorted(b.numbers(x.element, 2)))
    return b.op(name, [x], x.shape, min_val=low, max_val=high, **_nan_mode(name, b))


@_use("cast", (*_NUMBERS, "i1"))
def _cast(name: str, b: Builder, x: Value) -> Value:
    return b.op(name, [x], x.shape, b.random.choice([*_NUMBERS, "i1"]))


@_use("table", ("i8", "i16"))
def _table(name: str, b: Builder, x: Value) -> Value:
    is_narrow = x.element == "i8"
    count = 256 if is_narrow else 513
    return b.op(
        name, [x, b.constant([count], x.element, b.numbers(x.element, count))], x.shape, "i8" if is_narrow else "i32"
    )


@_use("rescale", INTEGERS)
def _rescale(name: str, b: Builder, x: Value) -> Value:
    element, (is_wide, per_channel) = b.random.choice(INTEGERS), (b.random.random() < 0.6 for _ in range(2))
    unsigned = "" if "i32" in (element, x.element) else b.random.choice(["", "input", "output"])
    count, bits = x.shape[-1] if per_channel else 1, 31 if is_wide else 15
    multiplier = b.constant([count], f"i{bits + 1}", b.sizes(count, 1 << bits - 1, (1 << bits) - 1))
    operands = [
        x,
        multiplier,
        b.constant([count], "i8", b.sizes(count, bits - 2, bits + 5)),
        b.zero(x.element),
        b.zero(element),
    ]
    flags = {f"{side}_unsigned": side == unsigned for side in ("input", "output")}
    mode = b.random.choice(["SINGLE_ROUND", "DOUBLE_ROUND"][: 1 + is_wide])
    return b.op(name, operands, x.shape, element, scale32=is_wide, per_channel=per_channel, rounding_mode=mode, **flags)


def _reduction(name: str, b: Builder, x: Value) -> Value:
    axis = b.random.randrange(len(x.shape))
    shape = [*x.shape[:axis], *[1] * (name != "argmax"), *x.shape[axis + 1 :]]
    return b.op(name, [x], shape, "i32" * (name == "argmax"), axis=axis, **_nan_mode(name, b))


_use("reduce_max reduce_min argmax")(_reduction)
_use("reduce_sum reduce_product", (*FLOATS, "i32"))(_reduction)
_use("reduce_all reduce_any", ["i1"])(_reduction)


@_use("concat reverse pad tile slice transpose reshape")
def _layout(name: str, b: Builder, x: Value) -> Value:
    shape, rank, axis = list(x.shape), len(x.shape), b.random.randrange(len(x.shape))
    if name == "concat":
        parts = [
            x,
            *(b.operand([*shape[:axis], size, *shape[axis + 1 :]], x.element) for size in b.sizes(axis % 2 + 1)),
        ]
        shape[axis] = sum(each.shape[axis] for each in parts)
        return b.op(name, b.random.sample(parts, len(parts)), shape, axis=axis)
    if name == "pad":
        amounts = [b.random.choice([0, 0, 1, 2]) * (rank < 4 or 2 <= side < 6) for side in range(2 * rank)]
        filler = b.constant([1], x.element, b.random.choice([[0], b.numbers(x.element, 1)]))
        return b.op(name, [x, b.shape(amounts), filler], [*map(sum, zip(shape, amounts[::2], amounts[1::2]))])
    if name == "tile":
        copies = b.sizes(rank, 1, 2)
        return b.op(name, [x, b.shape(copies)], [*map(math.prod, zip(shape, copies))])
    if name == "slice":
        starts = [b.random.choice([0, b.random.randrange(size)]) for size in shape]
        sizes = [b.random.choice([size - at, b.random.randint(1, size - at)]) for size, at in zip(shape, starts)]
        return b.op(name, [x, b.shape(starts), b.shape(sizes)], sizes)
    order = b.random.sample(range(rank), rank)
    shape = [shape[each] for each in order]
    if name == "reshape":
        shape = [math.prod(shape[:axis]), *shape[axis:]][:: b.random.choice([1, -1])]
        shape = [math.prod(shape[:2]), *shape[2:]] if len(shape) > 4 else shape
        return b.op(name, [x, b.shape([-1, *shape[1:]] if b.is_dynamic else shape)], shape)
    return b.op(name, [x], shape, perms=order) if name == "transpose" else b.op(name, [x], x.shape, axis=axis)


@_use("gather scatter", ranks=[3])
def _indexing(name: str, b: Builder, x: Value) -> Value:
    batch, rows, channels = x.shape
    count = b.random.randint(1, rows)
    indices = b.operand(
        [batch, count], "i32", [each for _ in range(batch) for each in b.random.sample(range(rows), count)]
    )
    shape = [batch, count, channels]
    return (
        b.op(name, [x, indices], shape)
        if name == "gather"
        else b.op(name, [x, indices, b.operand(shape, x.element)], x.shape)
    )


def _gathered(x: Value) -> str:
    return x.element if x.element in FLOATS else "i32"


@_use("matmul", (*FLOATS, "i8"), [3])
def _matmul(name: str, b: Builder, x: Value) -> Value:
    columns = b.random.randint(1, 3)
    other = b.operand([x.shape[0], x.shape[2], columns], x.element)
    return b.op(name, [x, other, b.zero(x.element), b.zero(x.element)], [*x.shape[:2], columns], _gathered(x))


def _window(b: Builder, sizes: Sequence[int], is_pool: bool) -> tuple[list[int], dict[str, list[int]]]:
    """The result's sizes, and the attributes."""
    while True:
        kernel, stride, dilation = (b.sizes(len(sizes), 1, high) for high in (3, 2, 1 if is_pool else 2))
        pad = [b.random.randrange(length if is_pool else 3) for length in kernel for _ in range(2)]
        spans = [size + sum(pad[2 * n : 2 * n + 2]) - (kernel[n] - 1) * dilation[n] - 1 for n, size in enumerate(sizes)]
        if all(span >= 0 and span % step == 0 for span, step in zip(spans, stride)):
            attrs = {"kernel": kernel, "stride": stride, "pad": pad} | ({} if is_pool else {"dilation": dilation})
            return [span // step + 1 for span, step in zip(spans, stride)], attrs


def _convolution(name: str, b: Builder, x: Value) -> Value:
    (batch, *sizes, channels), count = x.shape, b.random.randint(1, 3)
    shape, attrs = _window(b, sizes, is_pool=False)
    kernel = attrs.pop("kernel")
    weights = [*kernel, channels, count] if name == "depthwise_conv2d" else [count, *kernel, channels]
    count *= channels if name == "depthwise_conv2d" else 1
    if name == "transpose_conv2d":
        stride, pad = attrs["stride"], b.sizes(4, 0, 1)
        attrs = {"stride": stride, "out_pad": pad}
        shape = [(sizes[n] - 1) * stride[n] + sum(pad[2 * n : 2 * n + 2]) + kernel[n] for n in (0, 1)]
    is_dynamic, b.is_dynamic = b.is_dynamic, False
    operands = [x, b.operand(weights, x.element), b.operand([b.random.choice([count, count, 1])], _gathered(x))]
    b.is_dynamic = is_dynamic
    operands += [b.zero(x.element), b.zero(x.element)]
    return b.op(name, operands, [batch, *shape, count], _gathered(x), acc_type=_gathered(x), **attrs)


_use("conv2d depthwise_conv2d transpose_conv2d", (*FLOATS, "i8"), [4])(_convolution)
_use("conv3d", (*FLOATS, "i8"), [5])(_convolution)


@_use("max_pool2d avg_pool2d", (*FLOATS, "i8", "i16"), [4])
def _pool(name: str, b: Builder, x: Value) -> Value:
    sizes, attrs = _window(b, x.shape[1:3], is_pool=True)
    shape = [x.shape[0], *sizes, x.shape[3]]
    if name == "max_pool2d":
        return b.op(name, [x], shape, **attrs, **_nan_mode(name, b))
    return b.op(name, [x, b.zero(x.element), b.zero(x.element)], shape, acc_type=_gathered(x), **attrs)


@_use("resize", (*FLOATS, "i8"), [4])
def _resize(name: str, b: Builder, x: Value) -> Value:
    while True:
        scale, mode = b.sizes(4, 1, 4), b.random.choice(["NEAREST_NEIGHBOR", "BILINEAR"])
        offset, border = (
            [b.random.choice([0, b.random.randrange(-unit, unit)]) for unit in scale[::2]] for _ in range(2)
        )
        spans = [(x.shape[1 + n] - 1) * scale[2 * n] - offset[n] + border[n] for n in (0, 1)]
        if all(span >= 0 and span % step == 0 for span, step in zip(spans, scale[1::2])):
            shape = [x.shape[0], *(span // step + 1 for span, step in zip(spans, scale[1::2])), x.shape[3]]
            operands = [x, *map(b.shape, (scale, offset, border))]
            return b.op(name, operands, shape, _gathered(x) if mode == "BILINEAR" else x.element, mode=mode)


@_use("fft2d rfft2d", ["f32"], [3])
def _transform(name: str, b: Builder, x: Value) -> Value:
    shape = [x.shape[0], *(b.random.choice([2, 4]) for _ in range(2))]
    x = b.operand(shape, "f32")
    if name == "rfft2d":
        return b.op(name, [x], [*shape[:2], shape[2] // 2 + 1])
    return b.op(name, [x, b.operand(shape, "f32")], shape, inverse=b.random.random() < 0.5)


def draw(b: Builder, name: str, ops: Sequence[str]) -> Job:
    """A function that applies these ops in turn, but for those that do not take what the one before gives."""
    first = USES[ops[0]]
    value = b.operand(b.sizes(b.random.choice(first.ranks)), b.random.choice(first.elements))
    for use in (USES[each] for each in ops):
        if value.element in use.elements and len(value.shape) in use.ranks:
            value = use.apply(b, value)
    return b.job(name, value)
