"""Small random uses of the structured ops, for the verifier."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine.dialects.linalg.bodies import ARITY, UNARY, BodyBuilder
from congrue.engine.dialects.linalg.loops import Nest
from congrue.engine.heads import Body
from congrue.engine.ir import affine, types
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.types import I1, INDEX, Type
from congrue.engine.ops import Attrs, Sample

if TYPE_CHECKING:
    from random import Random

_ARITHMETIC = ("int", "float")


def _init(random: Random, wanted: Type | None, kinds: Sequence[str] = tuple(sampling.NUMBERS)) -> Type | None:
    init = sampling.tensor(random, wanted, kinds, dynamic=True)
    return None if init is None or init.is_unsigned else init


def _inputs(random: Random, nest: Nest, init: Type, elements: Sequence[Type]) -> list[Type]:
    """Inputs that fit the init, which is the last operand."""
    given = {index.dim: size for index, size in zip(nest.maps[-1].results, init.shape)}
    small = (1, 1, 2) if nest.depth > 4 else (1, 2, 2, 3, 4)
    extents = [given[loop] if loop in given else random.choice(small) for loop in range(nest.depth)]
    if random.random() < 0.3:
        extents = list(sampling.sharpen(random, extents))

    def size(index: affine.Expr) -> int | None:
        if any(extents[loop] is None for loop in index.positions()):
            return None
        return (
            max(0, index.evaluate([each and each - 1 for each in extents]) + 1)
            if index.dim is None
            else extents[index.dim]
        )

    return [
        element.with_shape(sampling.blur(random, [size(index) for index in map.results]))
        for map, element in zip(nest.maps, elements)
    ]


def _body(random: Random, elements: Sequence[Type], results: int, depth: int = 0) -> Body:
    """Often one that only passes on an argument, or leaves some unread."""
    body = BodyBuilder(elements)
    element = elements[-1]
    values = list(body.arguments[: -results if len(elements) > results and random.random() < 0.6 else None])
    if random.random() < 0.15:
        values.append(body.emit("arith.constant", [], element, value=Constant.of(element, 1).text))
    if depth and random.random() < 0.15:
        index = body.emit("linalg.index", [], INDEX, dim=f"{random.randrange(depth)} : i64")
        values.append(body.cast(body.cast(index, types.I32), element))
    for _ in range(random.choice((0, 0, 1, 1, 2))):
        function = random.choice(("add", "mul", "max_signed") if element is I1 else ("add", "sub", "mul", "max_signed"))
        values.append(body.apply(function, random.choice(values), random.choice(values)))
    computed = values[-1:] if body.block.ops else values
    return body.finish(random.choice(computed), *(random.choice(values) for _ in range(results - 1)))


def generic(random: Random, wanted: Type | None) -> Sample | None:
    several = wanted is not None and wanted.kind == "results"
    init = _init(random, wanted.members[-1] if wanted and several else wanted, _ARITHMETIC)
    if init is None:
        return None
    inits = list(wanted.members) if wanted and several else [init] * (1 if wanted else random.choice((1, 1, 1, 2)))
    reductions = random.choice((0, 0, 0, 1))
    depth = len(init.shape) + reductions
    order = sampling.permutation(random, depth) if random.random() < 0.5 else tuple(range(depth))
    written = affine.projection(depth, order[: len(init.shape)])

    def read() -> affine.AffineMap:
        picked = sampling.subset(random, depth, random.choice((None, depth)), ordered=random.random() < 0.5)
        return written if random.random() < 0.6 else affine.projection(depth, picked)

    maps = [affine.identity(depth)] * reductions + [read() for _ in range(random.choice((0, 1, 1, 1, 2, 2)))]
    nest = Nest((*maps, *[written] * len(inits)), len(maps))
    operands = [*_inputs(random, nest, init, [init.element] * len(maps)), *inits]
    attrs = {
        "indexing_maps": nest.maps,
        "iterator_types": ["parallel" if loop in order[: len(init.shape)] else "reduction" for loop in range(depth)],
        "body": _body(random, [init.element] * len(operands), len(inits), depth),
    }
    return Sample(attrs, operands, types.results(inits))


def mapping(random: Random, wanted: Type | None) -> Sample | None:
    init, count = _init(random, wanted, _ARITHMETIC), random.choice((2, 2, 3))
    return Sample({"body": _body(random, [init.element] * count, 1)}, [init] * count, init) if init else None


def reduce(random: Random, wanted: Type | None) -> Sample | None:
    init = _init(random, wanted, _ARITHMETIC)
    if init is None:
        return None
    count = random.choice((0, 1, 1, 1, 2))
    dimensions, shape = sampling.subset(random, len(init.shape) + count, count), list(init.shape)
    for dimension in dimensions:
        shape.insert(dimension, sampling.size(random))
    monoids = ("addf", "mulf", "maximumf", "minnumf") if init.is_float else ("addi", "muli", "maxsi", "minui", "xori")
    body = f"arith.{random.choice(monoids)}" if random.random() < 0.7 else _body(random, [init.element] * 2, 1)
    return Sample({"dimensions": dimensions, "body": body}, [init.with_shape(shape), init], init)


def fill(random: Random, wanted: Type | None) -> Sample | None:
    init = _init(random, wanted)
    return Sample({}, [init.element, init], init) if init else None


def copy(random: Random, wanted: Type | None) -> Sample | None:
    init = _init(random, wanted)
    if init is None:
        return None
    element = init.element if random.random() < 0.8 else sampling.element(random, _ARITHMETIC)
    return Sample({}, [element.with_shape(sampling.blur(random, init.shape)), init], init)


def transpose(random: Random, wanted: Type | None) -> Sample | None:
    init = _init(random, wanted)
    if init is None:
        return None
    order = sampling.permutation(random, len(init.shape))
    source = init.with_shape(init.shape[order.index(dimension)] for dimension in range(len(order)))
    return Sample({"permutation": order}, [source, init], init)


def broadcast(random: Random, wanted: Type | None) -> Sample | None:
    init = _init(random, wanted)
    if init is None:
        return None
    added = sampling.subset(random, len(init.shape), ordered=random.random() < 0.8)
    source = init.with_shape(size for dimension, size in enumerate(init.shape) if dimension not in added)
    return Sample({"dimensions": added}, [source, init], init)


def named_elementwise(function: str, random: Random, wanted: Type | None) -> Sample | None:
    init = _init(random, wanted, ("float",) if function in UNARY or function == "powf" else _ARITHMETIC)
    if init is None:
        return None
    inputs = [init.with_element(I1), init, init] if function == "select" else [init] * ARITY[function]
    return Sample({}, [*inputs, init], init)


def elementwise(random: Random, wanted: Type | None) -> Sample | None:
    kind = random.choice(("add", "sub", "mul", "div", "max_signed", "min_unsigned", "negf", "square", "select"))
    plain = named_elementwise(kind, random, wanted)
    if plain is None:
        return None
    *inputs, init = plain.operands
    rank = len(init.shape)
    picks = [sampling.subset(random, rank, random.choice((None, rank)), ordered=False) for _ in inputs]
    nest = Nest((*(affine.projection(rank, picked) for picked in picks), affine.identity(rank)), len(inputs))
    operands = [*_inputs(random, nest, init, [each.element for each in inputs]), init]
    return Sample({"kind": kind, "indexing_maps": nest.maps}, operands, init)


def contraction(
    describe: Callable[[Attrs], Nest], random: Random, wanted: Type | None, windows: int = 0, transposes: bool = False
) -> Sample | None:
    attrs: dict[str, Any] = {}
    if windows:
        attrs = {name: tuple(random.choice((1, 1, 2)) for _ in range(windows)) for name in ("strides", "dilations")}
    nest = describe(attrs)
    if transposes and random.random() < 0.25:
        maps, at = list(nest.maps), random.randrange(2)
        *batch, rows, columns = maps[at].results
        maps[at] = affine.AffineMap(nest.depth, (*batch, columns, rows))
        attrs["indexing_maps"] = tuple(maps)
        nest = describe(attrs)
    return _product(random, wanted, attrs, nest)


def contract(random: Random, wanted: Type | None) -> Sample | None:
    rank = len(wanted.shape) if wanted else random.randint(0, 3)
    sides = [random.choice(((0,), (1,), (0, 1))) for _ in range(rank)] + [(0, 1)]
    picks = [[loop for loop, where in enumerate(sides) if side in where] for side in (0, 1)]
    orders = [*(random.sample(picked, len(picked)) for picked in picks), range(rank)]
    nest = Nest(tuple(affine.projection(rank + 1, order) for order in orders), 2)
    return _product(random, wanted, {"indexing_maps": nest.maps}, nest)


def _product(random: Random, wanted: Type | None, attrs: dict[str, Any], nest: Nest) -> Sample | None:
    rank = len(nest.maps[-1].results)
    shape = sampling.blur(random, [random.randint(1, 2 if rank > 3 else 4) for _ in range(rank)])
    init = _init(random, wanted or sampling.element(random, _ARITHMETIC).with_shape(shape), _ARITHMETIC)
    if init is None or len(init.shape) != rank:
        return None
    element = init.element if random.random() < 0.8 else sampling.element(random, _ARITHMETIC)
    return Sample(attrs, [*_inputs(random, nest, init, [element] * 2), *[element] * (nest.inputs - 2), init], init)
