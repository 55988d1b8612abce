"""The structured ops that take any body (`generic`, `map`, `reduce`), and those that only move data."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine import semantics as sem
from congrue.engine.dialects._fixed import define_fixed, define_in_place
from congrue.engine.dialects.linalg.bodies import CAST, BodyBuilder, sample_body
from congrue.engine.dialects.linalg.loops import ARITHMETIC, Nest, define_structured, sample_init, sample_inputs
from congrue.engine.heads import Body, Head
from congrue.engine.ir import affine, attributes, types
from congrue.engine.ir.attributes import REQUIRED
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.types import INDEX, Type
from congrue.engine.ops import Attrs, Effect, Sample, Work, define, require

if TYPE_CHECKING:
    from random import Random


_ITERATORS = attributes.list_of(attributes.named("#linalg.iterator_type<{}>", "parallel", "reduction"))


def pointwise(attrs: Attrs, operands: Sequence[Type]) -> Nest:
    """One loop per dimension of the init. A scalar input is the same on every trip."""
    rank = len(operands[-1].shape)
    maps = tuple(affine.projection(rank, range(rank if each.is_shaped else 0)) for each in operands)
    return Nest(maps, len(operands) - 1)


def _generic(attrs: Attrs, operands: Sequence[Type]) -> Nest:
    maps, iterators, segments = attrs["indexing_maps"], attrs["iterator_types"], attrs["operandSegmentSizes"]
    require(maps and maps[0].dims == len(iterators), "each loop needs one iterator type")
    require(set(iterators) <= {"parallel", "reduction"}, "unknown iterator type")
    if segments is REQUIRED:
        body = attrs["body"]
        inputs = len(operands) - (1 if isinstance(body, str) else len(body.block.ops[-1].operands))
    else:
        inputs = segments[0]
    return Nest(maps, inputs, frozenset(loop for loop, kind in enumerate(iterators) if kind == "reduction"))


def generic_attrs(nest: Nest) -> dict[str, Any]:
    """The attributes of the `linalg.generic` over this nest."""
    iterators = tuple("reduction" if loop in nest.reductions else "parallel" for loop in range(nest.depth))
    return {"indexing_maps": nest.maps, "iterator_types": iterators}


def generic_op(nest: Nest, operands: Sequence[Value], body: Block) -> Op:
    """A `linalg.generic` around a block that may read the values of its surroundings."""
    properties = (
        ("indexing_maps", affine.MAPS.write(nest.maps)),
        ("iterator_types", _ITERATORS.write(generic_attrs(nest)["iterator_types"])),
        ("operandSegmentSizes", f"array<i32: {nest.inputs}, {len(operands) - nest.inputs}>"),
    )
    results = [value.type for value in operands[nest.inputs :] if value.type.kind == "tensor"]
    return Op("linalg.generic", operands, results, properties, regions=[[body]])


def _without(rank: int, dimensions: Sequence[int]) -> affine.AffineMap:
    require(len(set(dimensions) & set(range(rank))) == len(dimensions), "the dimensions repeat or are out of range")
    return affine.projection(rank, [each for each in range(rank) if each not in dimensions])


def _lacking(whole: affine.AffineMap, part: affine.AffineMap) -> list[int]:
    """The dimensions of one operand that another does not have."""
    return [dimension for dimension, index in enumerate(whole.results) if index not in part.results]


def _reduce(attrs: Attrs, operands: Sequence[Type]) -> Nest:
    rank, count, dimensions = len(operands[0].shape), len(operands) // 2, attrs["dimensions"]
    return Nest((affine.identity(rank),) * count + (_without(rank, dimensions),) * count, count, frozenset(dimensions))


def _broadcast(attrs: Attrs, operands: Sequence[Type]) -> Nest:
    rank = len(operands[1].shape)
    return Nest((_without(rank, attrs["dimensions"]), affine.identity(rank)), 1)


def _transpose(attrs: Attrs, operands: Sequence[Type]) -> Nest:
    order = attrs["permutation"]
    require(order and sorted(order) == list(range(len(order))), "not a permutation")  # MLIR 22 crashes on rank 0
    return Nest((affine.projection(len(order), map(order.index, range(len(order)))), affine.identity(len(order))), 1)


def _spell_transpose(nest: Nest) -> Attrs:
    source, init = nest.maps
    require(set(source.results) == set(init.results), "the operands differ in their axes")
    return {"permutation": list(map(source.results.index, init.results))}


def _check_spelled_alike(operands: Sequence[Type], nest: Nest) -> None:
    """These verifiers compare shapes as they are written, so `?` differs from any number."""
    require(all(each.is_shaped for each in operands), "an operand is a scalar")
    require(all(len(map.results) == len(type.shape) for map, type in zip(nest.maps, operands)), "the ranks disagree")
    for loop in range(nest.depth):
        require(len({operands[at].shape[dimension] for at, dimension in nest.places(loop)}) == 1, "the shapes differ")


def _check_reduce(attrs: Attrs, operands: Sequence[Type]) -> None:
    require(len(operands) % 2 == 0, "each input needs one init")
    require(list(attrs["dimensions"]) == sorted(attrs["dimensions"]), "the dimensions must increase")
    _check_spelled_alike(operands, _reduce(attrs, operands))


def _check_fill(attrs: Attrs, operands: Sequence[Type]) -> None:
    require(operands[0] is operands[1].element, "the value is no element of the init")


def _converting_body(attrs: Attrs, elements: Sequence[Type]) -> Body:
    body = BodyBuilder(elements)
    return body.finish(body.cast(body.arguments[0], elements[1], attrs["cast"]))


def _moving_body(attrs: Attrs, elements: Sequence[Type]) -> Body:
    require(elements[0] is elements[1], "the elements differ in type")
    body = BodyBuilder(elements)
    return body.finish(body.arguments[0])


def _index_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(attrs["dim"] >= 0, "the dimension is negative")
    return INDEX


def _index(m: sem.Machine, head: Head) -> sem.Array:
    indices = m.state.get("linalg_index") or ()
    if not 0 <= head.attrs["dim"] < len(indices):
        raise sem.CannotRun("linalg.index stands in no such loop")
    return m.widen(indices[head.attrs["dim"]])


define_fixed("linalg.yield", 0, Effect.WRITES, variadic=True)
define(
    "linalg.index",
    attributes={"dim": attributes.integer()},
    effect=Effect.PINNED,
    infer=_index_type,
    meaning=_index,
    work=lambda _: Work(),
    sample=lambda random, wanted: None,  # it means nothing outside a body
)


def _sample_generic(random: Random, wanted: Type | None) -> Sample | None:
    several = wanted is not None and wanted.kind == "results"
    init = sample_init(random, wanted.members[-1] if wanted and several else wanted, ARITHMETIC)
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
    operands = [*sample_inputs(random, nest, init, [init.element] * len(maps)), *inits]
    attrs = {
        "indexing_maps": nest.maps,
        "iterator_types": ["parallel" if loop in order[: len(init.shape)] else "reduction" for loop in range(depth)],
        "body": sample_body(random, [init.element] * len(operands), len(inits), depth),
    }
    return Sample(attrs, operands, types.results(inits))


define_structured(
    "linalg.generic",
    1,
    _generic,
    spell=generic_attrs,
    variadic=True,
    own={"indexing_maps": affine.MAPS, "iterator_types": _ITERATORS},
    classes=["overwriting"],
    sample=_sample_generic,
)


def _sample_map(random: Random, wanted: Type | None) -> Sample | None:
    init, count = sample_init(random, wanted, ARITHMETIC), random.choice((2, 2, 3))
    return Sample({"body": sample_body(random, [init.element] * count, 1)}, [init] * count, init) if init else None


define_structured(
    "linalg.map",
    1,
    pointwise,
    variadic=True,
    segments=False,
    check=lambda attrs, operands: _check_spelled_alike(operands, pointwise(attrs, operands)),
    classes=["overwriting"],
    sample=_sample_map,
)


def _sample_reduce(random: Random, wanted: Type | None) -> Sample | None:
    init = sample_init(random, wanted, ARITHMETIC)
    if init is None:
        return None
    count = random.choice((0, 1, 1, 1, 2))
    dimensions, shape = sampling.subset(random, len(init.shape) + count, count), list(init.shape)
    for dimension in dimensions:
        shape.insert(dimension, sampling.size(random))
    monoids = ("addf", "mulf", "maximumf", "minnumf") if init.is_float else ("addi", "muli", "maxsi", "minui", "xori")
    body = f"arith.{random.choice(monoids)}" if random.random() < 0.7 else sample_body(random, [init.element] * 2, 1)
    return Sample({"dimensions": dimensions, "body": body}, [init.with_shape(shape), init], init)


define_structured(
    "linalg.reduce",
    2,
    _reduce,
    spell=lambda nest: {"dimensions": _lacking(nest.maps[0], nest.maps[-1])},
    variadic=True,
    segments=False,
    own={"dimensions": attributes.array()},
    check=_check_reduce,
    sample=_sample_reduce,
)


def _sample_fill(random: Random, wanted: Type | None) -> Sample | None:
    init = sample_init(random, wanted)
    return Sample({}, [init.element, init], init) if init else None


define_structured(
    "linalg.fill",
    2,
    pointwise,
    body=_moving_body,
    check=_check_fill,
    effect=Effect.PURE,
    constant_type=lambda position, known, wanted: (init := known[1] or wanted) and (init if position else init.element),
    classes=["overwriting"],
    sample=_sample_fill,
)


def _sample_copy(random: Random, wanted: Type | None) -> Sample | None:
    init = sample_init(random, wanted)
    if init is None:
        return None
    element = init.element if random.random() < 0.8 else sampling.element(random, ARITHMETIC)
    return Sample({}, [element.with_shape(sampling.blur(random, init.shape)), init], init)


define_structured(
    "linalg.copy", 2, pointwise, body=_converting_body, own={"cast": CAST}, classes=["overwriting"], sample=_sample_copy
)


def _sample_transpose(random: Random, wanted: Type | None) -> Sample | None:
    init = sample_init(random, wanted)
    if init is None:
        return None
    order = sampling.permutation(random, len(init.shape))
    source = init.with_shape(init.shape[order.index(dimension)] for dimension in range(len(order)))
    return Sample({"permutation": order}, [source, init], init)


define_structured(
    "linalg.transpose",
    2,
    _transpose,
    spell=_spell_transpose,
    body=_moving_body,
    segments=False,
    own={"permutation": attributes.array()},
    check=lambda attrs, operands: _check_spelled_alike(operands, _transpose(attrs, operands)),
    classes=["overwriting"],
    sample=_sample_transpose,
)


def _sample_broadcast(random: Random, wanted: Type | None) -> Sample | None:
    init = sample_init(random, wanted)
    if init is None:
        return None
    added = sampling.subset(random, len(init.shape), ordered=random.random() < 0.8)
    source = init.with_shape(size for dimension, size in enumerate(init.shape) if dimension not in added)
    return Sample({"dimensions": added}, [source, init], init)


define_structured(
    "linalg.broadcast",
    2,
    _broadcast,
    spell=lambda nest: {"dimensions": _lacking(nest.maps[1], nest.maps[0])},
    body=_moving_body,
    segments=False,
    own={"dimensions": attributes.array()},
    check=lambda attrs, operands: _check_spelled_alike(operands, _broadcast(attrs, operands)),
    classes=["overwriting"],
    sample=_sample_broadcast,
)


def _fill_randomly(m: Any, head: Head, *operands: Any) -> Any:
    from congrue.engine.dialects.linalg.meaning import run

    return run(m, head, pointwise(head.attrs, head.operand_types), *operands)


# Its body is run as it is written, so no rule can build one.
define_in_place("linalg.fill_rng_2d", 4, _fill_randomly)
