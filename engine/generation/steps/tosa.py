"""TOSA, in the form of version 1.0: shapes and zero points are constant operands."""

from collections.abc import Sequence

from congrue.engine import sampling
from congrue.engine.generation.steps.draft import STEPS, Draft, step
from congrue.engine.generation.steps.values import Val, array, boolean
from congrue.engine.ops import require

_FLOATS, _INTEGERS = ("f32", "f32", "f16", "bf16"), ("i32", "i32", "i16", "i8")
_NUMBERS, _SUMMED = _FLOATS + _INTEGERS, (*_FLOATS, "i32", "i32", "i32")
_SOME = range(1, 6)


def _tensor(d: Draft, elements: Sequence[str] = (*_NUMBERS, "i1"), ranks: range = range(6)) -> Val:
    x = d.pick("tensor", ranks, elements)
    return d.op("tosa.identity", [x], d.hide(x)) if not x.hidden and d.chance(d.hiding) else x


def _shape(d: Draft, numbers: Sequence[int]) -> Val:
    literal = f"dense<{list(numbers) or ''}> : tensor<{len(numbers)}xindex>"
    with d.at_top():
        return d.op("tosa.const_shape", [], Val(f"!tosa.shape<{len(numbers)}>"), values=literal)


def _one(d: Draft, element: str, number: float | None) -> Val:
    return d.constant(Val(element, "tensor", (1,)), number)


def _zero_point(d: Draft, element: str) -> Val:
    return _one(d, element, d.choice(0, 0, 1, -3, 127, -128) if element == "i8" else 0)


def _nan_mode(d: Draft, x: Val) -> str | None:
    return "#tosa.nan_mode<IGNORE>" if x.is_float and d.chance(0.4) else None


def _broadcasting(d: Draft, x: Val) -> tuple[list[Val], Val]:
    """Two operands, either of which may be stretched, and the type of the result."""
    other = x.shaped(d.size() if size == 1 and d.chance(0.3) else d.choice(size, size, size, 1) for size in x.sizes)
    y = d.constant(other, d.choice(0, 1, -1, None, None)) if d.chance(0.3) else d.get(d.choice(x, other))
    sizes = [b if a == 1 else a for a, b in zip(x.sizes, y.sizes)]
    return [x, y][:: d.choice(1, -1)], x.shaped(sizes, x.hidden | y.hidden)


@step("tosa", "add sub mul maximum minimum pow intdiv equal greater greater_equal bitwise_and bitwise_or bitwise_xor")
@step("tosa", "logical_and logical_or logical_xor logical_left_shift logical_right_shift arithmetic_right_shift")
def binary(d: Draft, op: str) -> None:
    name = op.removeprefix("tosa.")
    on_bits = "shift" in name or "bitwise" in name
    elements = {"pow": _FLOATS, "intdiv": ("i32",), "mul": _NUMBERS}.get(
        name, ("i1",) if "logical" in name else _SUMMED
    )
    x = _tensor(d, _INTEGERS if on_bits else elements)
    operands, like = _broadcasting(d, x)
    if "shift" in name and d.chance(0.7):
        operands = [x, d.constant(x.shaped([1] * x.rank), d.choice(0, 1, 3, x.width - 1))]
        like = x.but()
    if name == "mul":
        operands.append(_one(d, "i8", d.choice(0, 0, 1, 2, 15, 31) if x.element == "i32" else 0))
        like = like if x.is_float else like.of("i32")
    rounds = boolean(d.chance(0.5)) if name == "arithmetic_right_shift" else None
    nan_mode = _nan_mode(d, x) if name.endswith("mum") else None
    d.op(op, operands, like.of("i1") if "equal" in name or "greater" in name else like, round=rounds, nan_mode=nan_mode)


@step("tosa", "abs negate bitwise_not clz logical_not identity")
@step("tosa", "ceil floor exp log reciprocal rsqrt sigmoid tanh erf sin cos")
def unary(d: Draft, op: str) -> None:
    special = {"abs": _SUMMED, "negate": _NUMBERS, "bitwise_not": _INTEGERS, "clz": ("i32",), "logical_not": ("i1",)}
    x = _tensor(d, special.get(op.removeprefix("tosa."), _FLOATS))
    d.op(op, [x, [_zero_point(d, x.element) for _ in range(2 * (op == "tosa.negate"))]], x.but())


@step("tosa", "select")
def select(d: Draft, op: str) -> None:
    operands, like = _broadcasting(d, _tensor(d))
    condition = d.get(d.choice(like, like.shaped(d.choice(size, 1) for size in like.sizes)).of("i1"))
    if d.chance(0.3):
        condition = d.op("tosa.logical_not", [condition], condition.but())
    d.op(op, [condition, *operands], like)


@step("tosa", "clamp")
def clamp(d: Draft, op: str) -> None:
    x = _tensor(d, _NUMBERS)
    ends = (float("-inf"), float("inf")) if x.is_float else (-(1 << x.width - 1), (1 << x.width - 1) - 1)
    low, high = (d.literal(x.scalar, n) for n in sorted(d.choice(*ends, 0, 0, 1, -1, 6, -5, 100) for _ in range(2)))
    d.op(op, [x], x.but(), min_val=low, max_val=high, nan_mode=_nan_mode(d, x))


@step("tosa", "cast")
def cast(d: Draft, op: str) -> None:
    x = _tensor(d)
    d.op(op, [x], x.of(d.choice(*_NUMBERS, *(() if x.is_float else ("i1",)))))


@step("tosa", "rescale")
def rescale(d: Draft, op: str) -> None:
    x, element = _tensor(d, _INTEGERS, _SOME), d.choice(*_INTEGERS)
    is_wide, per_channel = d.chance(0.7), d.chance(0.3)
    like = x.shaped([x.sizes[-1] if per_channel else 1])
    top = 30 if is_wide else 14
    factors = [d.choice(1 << top, d.random.randrange(2 << top)) for _ in range(like.count)]
    shifts = [top + d.choice(0, 1, 2, 3, 8, -1) for _ in range(like.count)]
    scale = [d.constant(like.of("i32" if is_wide else "i16"), factors), d.constant(like.of("i8"), shifts)]
    rounding = f"#tosa.rounding_mode<{d.word('SINGLE_ROUND DOUBLE_ROUND') if is_wide else 'SINGLE_ROUND'}>"
    unsigned = d.word("none none input output") if "i32" not in (x.element, element) else "none"
    flags = {f"{side}_unsigned": boolean(side == unsigned) for side in ("input", "output")}
    operands = [x, *scale, _zero_point(d, x.element), _zero_point(d, element)]
    d.op(
        op,
        operands,
        x.of(element),
        scale32=boolean(is_wide),
        rounding_mode=rounding,
        per_channel=boolean(per_channel),
        **flags,
    )


@step("tosa", "table")
def table(d: Draft, op: str) -> None:
    x = _tensor(d, ("i8", "i16"))
    is_byte = x.element == "i8"
    d.op(op, [x, d.get(x.shaped([256 if is_byte else 513]))], x.of("i8" if is_byte else "i32"))


@step("tosa", "reduce_sum reduce_product reduce_max reduce_min reduce_all reduce_any argmax")
def reduction(d: Draft, op: str) -> None:
    is_extreme = op.endswith(("max", "min"))
    x = _tensor(d, _NUMBERS if is_extreme else ("i1",) if op.endswith(("all", "any")) else _SUMMED, _SOME)
    axis = d.random.randrange(x.rank)
    like = x.resized(axis, 1).but(hidden=x.hidden - {axis})
    if op == "tosa.argmax":
        like = x.along(n for n in range(x.rank) if n != axis).of("i32")
    d.op(op, [x], like, axis=f"{axis} : i32", nan_mode=_nan_mode(d, x) if is_extreme else None)


@step("tosa", "transpose")
def transpose(d: Draft, op: str) -> None:
    x = _tensor(d, ranks=range(2, 6))
    order = d.permutation(x.rank)
    d.op(op, [x], x.along(order), perms=array(order, "i32"))
    if d.chance(0.4):
        d.grow(d.choice(1, 2), [STEPS["tosa"][f"tosa.{name}"] for name in ("add", "mul", "abs", "clamp", "cast")])
        back, y = [order.index(n) for n in range(x.rank)], _tensor(d, ranks=range(x.rank, x.rank + 1))
        d.op(op, [y], y.along(back), perms=array(back, "i32"))


@step("tosa", "reverse")
def reverse(d: Draft, op: str) -> None:
    x = _tensor(d, ranks=_SOME)
    d.op(op, [x], x.but(), axis=f"{d.random.randrange(x.rank)} : i32")


@step("tosa", "reshape")
def reshape(d: Draft, op: str) -> None:
    x = _tensor(d)
    sizes = sampling.factors(d.random, x.count, d.choice(1, 2, 2, 3, 4))
    hidden = {d.random.randrange(len(sizes))} if x.hidden else set()
    d.op(op, [x, _shape(d, [-1 if n in hidden else size for n, size in enumerate(sizes)])], x.shaped(sizes, hidden))


@step("tosa", "slice")
def slice_of(d: Draft, op: str) -> None:
    x = _tensor(d, ranks=_SOME)
    sizes = [d.choice(size, d.random.randint(1, size)) for size in x.sizes]
    starts = [d.random.randint(0, whole - size) for size, whole in zip(sizes, x.sizes)]
    d.op(op, [x, _shape(d, starts), _shape(d, sizes)], x.shaped(sizes))


@step("tosa", "tile")
def tile(d: Draft, op: str) -> None:
    x = _tensor(d, ranks=_SOME)
    times = [d.choice(1, 1, 2, 3) for _ in x.sizes]
    d.op(op, [x, _shape(d, times)], x.shaped((a * b for a, b in zip(x.sizes, times)), x.hidden))


def _padded(d: Draft, x: Val, amounts: Sequence[int]) -> Val:
    like = x.shaped(map(sum, zip(x.sizes, amounts[::2], amounts[1::2])), x.hidden)
    lowest = float("-inf") if x.is_float else -(1 << x.width - 1)
    return d.op("tosa.pad", [x, _shape(d, amounts), _one(d, x.element, d.choice(0, 0, lowest, None))], like)


@step("tosa", "pad")
def pad(d: Draft, op: str) -> None:
    x = _tensor(d, ranks=_SOME)
    _padded(d, x, [d.choice(0, 0, 1, 2) for _ in range(2 * x.rank)])


@step("tosa", "concat")
def concat(d: Draft, op: str) -> None:
    x = _tensor(d, ranks=_SOME)
    axis = d.random.randrange(x.rank)
    parts = [x, *(d.get(d.choice(x, x.resized(axis, d.size()))) for _ in range(d.choice(0, 1, 1, 2)))]
    d.random.shuffle(parts)
    d.op(op, parts, x.resized(axis, sum(each.sizes[axis] for each in parts)), axis=f"{axis} : i32")


@step("tosa", "gather scatter")
def indexing(d: Draft, op: str) -> None:
    x = _tensor(d, _NUMBERS, range(3, 4))
    batch, rows, _ = x.sizes
    count = d.random.randint(1, rows)
    places = d.constant(
        Val("i32", "tensor", (batch, count)), [d.random.sample(range(rows), count) for _ in range(batch)]
    )
    part = x.resized(1, count)
    d.op(op, *(([x, places], part) if op == "tosa.gather" else ([x, places, d.get(part)], x.but())))


def _total(x: Val) -> str:
    return "i32" if x.element == "i8" else x.element


@step("tosa", "matmul")
def matmul(d: Draft, op: str) -> None:
    x = _tensor(d, ("f32", "i8"), range(3, 4))
    y = d.get(x.shaped([x.sizes[0], x.sizes[2], d.size()]))
    d.op(op, [x, y, _zero_point(d, x.element), _zero_point(d, x.element)], x.resized(2, y.sizes[2]).of(_total(x)))


def _image(d: Draft, axes: int) -> Val:
    x = _tensor(d, ("f32", "i8", "i8"), range(axes + 2, axes + 3))
    return _padded(d, x, [0, 0, *(d.choice(0, 1, 1, 2) for _ in range(2 * axes)), 0, 0]) if d.chance(0.3) else x


@step("tosa", "conv2d conv3d depthwise_conv2d transpose_conv2d max_pool2d avg_pool2d")
def windowed(d: Draft, op: str) -> None:
    x, is_pool, is_transposed = _image(d, 3 if "3d" in op else 2), "pool" in op, "transpose" in op
    kernel, strides, dilations, pads, sizes = (list[int]() for _ in range(5))
    for size in x.sizes[1:-1]:
        kernel.append(d.choice(1, 1, 2, 2, 3))
        dilations.append(1 if is_pool or is_transposed else d.choice(1, 1, 2))
        pads += [d.choice(0, d.random.randrange(kernel[-1]), -(kernel[-1] > 1 and is_transposed)) for _ in range(2)]
        travel = size + sum(pads[-2:]) - (kernel[-1] - 1) * dilations[-1] - 1
        strides.append(d.choice(*(n for n in (1, 1, 2, 2, 3) if is_transposed or travel % n == 0)))
        sizes.append(
            (size - 1) * strides[-1] + sum(pads[-2:]) + kernel[-1] if is_transposed else travel // strides[-1] + 1
        )
    require(min(sizes) > 0, "the window does not fit")
    batch, channels, zero = x.sizes[0], x.sizes[-1], [_zero_point(d, x.element) for _ in range(2)]
    common = {"stride": array(strides), "out_pad" if is_transposed else "pad": array(pads)}
    if is_pool:
        like, is_max = x.shaped([batch, *sizes, channels], x.hidden & {0}), "max" in op
        how = {"nan_mode": _nan_mode(d, x)} if is_max else {"acc_type": _total(x)}
        d.op(op, [x, [] if is_max else zero], like, kernel=array(kernel), **common, **how)
        return
    features = d.choice(1, 2, 3)
    weights = d.get(x.shaped([*kernel, channels, features] if "depth" in op else [features, *kernel, channels]))
    like = x.shaped([batch, *sizes, features * (channels if "depth" in op else 1)], x.hidden & {0}).of(_total(x))
    bias = d.get(like.shaped([d.choice(1, like.sizes[-1], like.sizes[-1])]))
    dilation = None if is_transposed else array(dilations)
    d.op(op, [x, weights, bias, zero], like, dilation=dilation, acc_type=_total(x), **common)


@step("tosa", "resize")
def resize(d: Draft, op: str) -> None:
    x, is_nearest = _tensor(d, ("f32", "i8", "i8"), range(4, 5)), d.chance(0.5)
    scale, offsets, borders, sizes = (list[int]() for _ in range(4))
    for size in x.sizes[1:3]:
        up, down = d.choice((1, 1), (1, 1), (2, 2), (2, 1), (4, 2), (1, 2), (3, 2), (4, 1))
        offsets.append(d.choice(0, 0, 1, -1))
        reach = (size - 1) * up - offsets[-1]
        borders.append(d.choice(*(n for n in range(-down, up) if (reach + n) % down == 0 and reach + n >= 0)))
        scale += [up, down]
        sizes.append((reach + borders[-1]) // down + 1)
    like = x.shaped([x.sizes[0], *sizes, x.sizes[3]], x.hidden & {0}).of(x.element if is_nearest else _total(x))
    mode = f"#tosa.resize_mode<{'NEAREST_NEIGHBOR' if is_nearest else 'BILINEAR'}>"
    d.op(op, [x, *(_shape(d, each) for each in (scale, offsets, borders))], like, mode=mode)


@step("tosa", "fft2d rfft2d")
def fourier(d: Draft, op: str) -> None:
    x = d.get(Val("f32", "tensor", (d.size(), d.choice(1, 2, 4), d.choice(1, 2, 4))))
    if op == "tosa.fft2d":
        d.op(op, [x, d.get(x, 0.2)], x.but(), x.but(), inverse=boolean(d.chance(0.5)))
    else:
        d.op(op, [x], *[x.resized(2, x.sizes[2] // 2 + 1)] * 2)
