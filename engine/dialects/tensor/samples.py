"""Small valid uses of the `tensor` ops, for the verifier.

Each picks a static use and then hides some of its numbers, so that there are inputs on which it is defined.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine.dialects.tensor.mixed import PADDING, WINDOW, product, total
from congrue.engine.heads import Body
from congrue.engine.ir import types
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.types import I32, INDEX, Shape, Type
from congrue.engine.ops import IllTyped, Sample, require

if TYPE_CHECKING:
    from random import Random


def ranked(random: Random, wanted: Type | None = None, least_rank: int = 0) -> Type:
    type = sampling.tensor(random, wanted, dynamic=True, least_rank=least_rank)
    if type is None:
        raise IllTyped("expected a ranked tensor")
    return type


def any_tensor(random: Random, wanted: Type | None = None) -> Type:
    """Unranked too."""
    if wanted is None and random.random() < 0.2:
        return types.tensor(None, sampling.element(random))
    return wanted if wanted and not wanted.is_ranked else ranked(random, wanted)


def _indices(*lists: Sequence[int | None]) -> list[Type]:
    return [INDEX] * sum(entries.count(None) for entries in lists)


def _lookalike(random: Random, type: Type) -> Type:
    if random.random() < 0.15:
        return random.choice((type, types.tensor(None, type.element)))
    sizes = sampling.sharpen(random, type.shape) if type.is_ranked else sampling.shape(random)
    return types.tensor(sampling.blur(random, sizes), type.element)


def _body(random: Random, result: Type) -> tuple[Body, list[Type]]:
    """A region that yields a captured value, a constant, or something that depends on the position."""
    element, position = result.element, [Value(INDEX) for _ in result.shape]
    captured = [Value(element)]
    ops = []
    kind = random.choice(("captured", "captured", "constant", "varying"))
    if kind == "constant":
        captured = []
        ops.append(Op("arith.constant", (), [element], (("value", Constant.of(element, random.randint(0, 1)).text),)))
    elif kind == "varying" and position:
        captured.append(Value(element))
        pair = [random.choice(position), random.choice(position)]
        if pair[0] is pair[1]:
            ops.append(Op("arith.constant", (), [INDEX], (("value", "1 : index"),)))
            pair[1] = ops[0].results[0]
        ops.append(Op("arith.cmpi", pair, [types.I1], (("predicate", "2 : i64"),)))
        ops.append(Op("arith.select", [ops[-1].results[0], *captured], [element]))
    ops.append(Op("tensor.yield", list(ops[-1].results if ops else captured)))
    return Body(Block(position + captured, ops), len(captured)), [value.type for value in captured]


def cast(random: Random, wanted: Type | None) -> Sample:
    result = any_tensor(random, wanted)
    return Sample({}, [_lookalike(random, result)], result)


def bitcast(random: Random, wanted: Type | None) -> Sample:
    result = any_tensor(random, wanted)
    floats = {8: ["f8E5M2"], 16: ["f16", "bf16"], 32: ["f32"], 64: ["f64"]}.get(result.width, [])
    element = types.parse_type(random.choice([f"i{result.width}", f"ui{result.width}", *floats]))
    source = result if random.random() < 0.8 else _lookalike(random, result)
    return Sample({}, [source.with_element(element)], result)


def rank(random: Random, wanted: Type | None) -> Sample | None:
    return Sample({}, [any_tensor(random)], INDEX) if wanted in (None, INDEX) else None


def dim(random: Random, wanted: Type | None) -> Sample | None:
    return Sample({}, [any_tensor(random), INDEX], INDEX) if wanted in (None, INDEX) else None


def empty(random: Random, wanted: Type | None) -> Sample:
    result = ranked(random, wanted)
    return Sample({}, _indices(result.shape), result)


def splat(random: Random, wanted: Type | None) -> Sample:
    result = ranked(random, wanted)
    return Sample({}, [result.element, *_indices(result.shape)], result)


def generate(random: Random, wanted: Type | None) -> Sample:
    result = ranked(random, wanted)
    body, captured = _body(random, result)
    return Sample({"body": body}, [*_indices(result.shape), *captured], result)


def from_elements(random: Random, wanted: Type | None) -> Sample | None:
    result = sampling.tensor(random, wanted)
    count = (result and result.size) or 0
    return Sample({}, [result.element] * count, result) if result and count <= 130 else None


def extract(random: Random, wanted: Type | None) -> Sample:
    element = wanted or sampling.element(random)
    require(element.kind in sampling.NUMBERS)
    source = types.tensor(sampling.shape(random, random.choice((0, 1, 1, 1, 2, 2)), dynamic=True), element)
    return Sample({}, [source, *[INDEX] * len(source.shape)], element)


def insert(random: Random, wanted: Type | None) -> Sample:
    result = ranked(random, wanted)
    return Sample({}, [result.element, result, *[INDEX] * len(result.shape)], result)


def reshape(random: Random, wanted: Type | None) -> Sample:
    result = any_tensor(random, wanted)
    sizes = sampling.sharpen(random, result.shape) if result.is_ranked else sampling.shape(random)
    shape = types.tensor([result.rank if result.is_ranked else random.choice((None, len(sizes)))], INDEX)
    other = sampling.blur(random, sampling.factors(random, product(sizes) or 0, random.randint(1, 3)))
    source = random.choice((result, types.tensor(None, result.element), *[types.tensor(other, result.element)] * 2))
    return Sample({}, [source, shape if random.random() < 0.8 else shape.with_element(I32)], result)


def collapse_shape(random: Random, wanted: Type | None) -> Sample:
    result = ranked(random, wanted)
    shape: list[int | None] = [] if result.shape else [1] * random.randint(0, 2)
    groups = []
    for size in result.shape:
        count = random.choice((1, 1, 2, 2, 3) if len(shape) < 3 else (1,))
        groups.append(range(len(shape), len(shape) + count))
        if size is None:
            group = [None, *(random.choice((None, 1, 1, 2, 3)) for _ in range(count - 1))]
            shape += random.sample(group, count)
        else:
            shape += sampling.factors(random, size, count)
    return Sample({"reassociation": groups}, [result.with_shape(shape)], result)


def expand_shape(random: Random, wanted: Type | None) -> Sample:
    result = ranked(random, wanted)
    groups: list[list[int]] = []
    if set(result.shape) != {1} or random.random() < 0.5:
        for axis in range(len(result.shape)):
            if not groups or random.random() < 0.5:
                groups.append([])
            groups[-1].append(axis)
    source = result.with_shape(product([result.shape[axis] for axis in group]) for group in groups)
    attrs = {"reassociation": groups, "static_output_shape": result.shape}
    return Sample(attrs, [source, *_indices(result.shape)], result)


def _hide(random: Random, entries: Sequence[int]) -> Shape:
    chance = random.choice((0, 0, 0, 0.5))
    return tuple(None if random.random() < chance else each for each in entries)


def _window(random: Random, offsets: Sequence[int], sizes: Shape, strides: Sequence[int]) -> dict[str, Any]:
    return dict(zip(WINDOW, (_hide(random, offsets), tuple(sizes), _hide(random, strides))))


def extract_slice(random: Random, wanted: Type | None) -> Sample:
    result = ranked(random, wanted)
    sizes = list(result.shape)
    if len(sizes) < 3 and random.random() < 0.25:
        sizes.insert(random.randint(0, len(sizes)), 1)
    spare = random.choice(((0,), (0, 0, 1), (0, 1, 2)))
    offsets = [random.choice(spare) for _ in sizes]
    strides = [random.choice((1, 1, 1, 2)) if len(spare) > 1 else 1 for _ in sizes]
    spans = zip(offsets, sampling.sharpen(random, sizes), strides)
    shape = [offset + max(size - 1, 0) * stride + 1 + random.choice(spare) for offset, size, stride in spans]
    attrs = _window(random, offsets, tuple(sizes), strides)
    return Sample(attrs, [result.with_shape(sampling.blur(random, shape)), *_indices(*attrs.values())], result)


def insert_slice(random: Random, wanted: Type | None) -> Sample:
    result = ranked(random, wanted)
    whole = random.random() < 0.3
    offsets, sizes, strides = [], [], []
    for extent in sampling.sharpen(random, result.shape):
        offsets.append(0 if whole or random.random() < 0.5 else random.randrange(max(extent, 1)))
        strides.append(1 if whole else random.choice((1, 1, 1, 2)))
        most = -((offsets[-1] - extent) // strides[-1])
        sizes.append(most if whole or not most else 0 if random.random() < 0.05 else random.randint(1, most))
    attrs = _window(random, offsets, _hide(random, sizes), strides)
    source = result.with_shape(size for size in attrs["static_sizes"] if size != 1 or random.random() < 0.8)
    return Sample(attrs, [source, result, *_indices(*attrs.values())], result)


def pad(random: Random, wanted: Type | None) -> Sample:
    result = ranked(random, wanted)
    padded = random.choice((0, 0.5, 1))
    sizes = sampling.sharpen(random, result.shape)
    cuts = [sampling.parts(random, size, 3) if random.random() < padded else (0, size, 0) for size in sizes]
    low, shape, high = (list(_hide(random, [cut[part] for cut in cuts])) for part in range(3))
    for axis, size in enumerate(result.shape):
        if size is None and total([low[axis], shape[axis], high[axis]]) is not None:
            random.choice((low, shape, shape, high))[axis] = None
    body, captured = _body(random, result)
    attrs = {**dict(zip(PADDING, (low, high))), "body": body, "nofold": random.random() < 0.1}
    return Sample(attrs, [result.with_shape(shape), *_indices(low, high), *captured], result)


def concat(random: Random, wanted: Type | None) -> Sample:
    result = ranked(random, wanted, least_rank=1)
    sizes = sampling.sharpen(random, result.shape)
    axis = random.randrange(len(sizes))
    shapes = [
        _hide(random, [*sizes[:axis], part, *sizes[axis + 1 :]])
        for part in sampling.parts(random, sizes[axis], random.choice((1, 2, 2, 2, 3)))
    ]
    return Sample({"dim": axis}, [result.with_shape(shape) for shape in shapes], result)


def gather(random: Random, wanted: Type | None) -> Sample:
    result = ranked(random, wanted)
    batch = random.randint(0, len(result.shape))
    shape = list(result.shape[batch:])
    axis = random.randint(0, len(shape))
    shape.insert(axis, sampling.size(random, empty=False))
    indices = types.tensor([*result.shape[:batch], 1], random.choice((INDEX, I32)))
    return Sample({"gather_dims": [axis]}, [result.with_shape(shape), indices], result)


def scatter(random: Random, wanted: Type | None) -> Sample:
    result = ranked(random, wanted, least_rank=1)
    axes = sampling.subset(random, len(result.shape), random.randint(1, len(result.shape)))
    batch = random.choice(([], [1], [2]))
    source = result.with_shape([*batch, *(1 if axis in axes else size for axis, size in enumerate(result.shape))])
    indices = types.tensor([*batch, len(axes)], INDEX)
    return Sample({"scatter_dims": axes, "unique": True}, [source, result, indices], result)
