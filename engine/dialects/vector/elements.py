"""Making vectors and reaching their elements: the ops that rules build."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine import semantics as sem
from congrue.engine.dialects.vector.common import sample_vector, shape_of, vector
from congrue.engine.ir import attributes
from congrue.engine.ir.attributes import DYNAMIC
from congrue.engine.ir.types import I64, Type
from congrue.engine.ops import Attrs, Sample, define, per_element, require
from congrue.engine.ops.axes import REPEATED, AxisMap, as_asked, reshaping, transposing

if TYPE_CHECKING:
    from random import Random

    from congrue.engine.heads import Head


def _broadcast_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    (source,) = operands
    assert wanted is not None
    require(wanted.kind == "vector" and source.element is wanted.element, "the result is no vector of these elements")
    require(source.kind == "vector" or not source.is_shaped, "the source is no scalar or vector")
    fits = all(size == 1 or size == other is not None for size, other in zip(source.shape[::-1], wanted.shape[::-1]))
    require(source is wanted or (fits and len(source.shape) <= len(wanted.shape)), "the shapes do not broadcast")
    return wanted


def _sample_broadcast(random: Random, wanted: Type | None) -> Sample | None:
    if not (result := sample_vector(random, wanted)):
        return None
    shape = [random.choice((1, size, size)) for size in result.shape[random.randint(0, len(result.shape)) :]]
    return Sample({}, [vector(shape, result.element) if shape else result.element], result)


def _broadcast_axes(head: Head) -> AxisMap:
    source, target = head.operand_types[0].shape, head.type.shape
    trailing = enumerate(source, len(target) - len(source))
    labels = tuple([axis if size == target[axis] else REPEATED for axis, size in trailing])
    return AxisMap((labels,), len(target), order=as_asked)


def _splat_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(not operands[0].is_shaped, "the source is no scalar")
    return _broadcast_type(attrs, operands, wanted)


def _sample_splat(random: Random, wanted: Type | None) -> Sample | None:
    result = sample_vector(random, wanted)
    return Sample({}, [result.element], result) if result else None


def _shape_cast_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    (source,) = operands
    assert wanted is not None
    require(source.kind == wanted.kind == "vector" and source.element is wanted.element, "these are not like vectors")
    require(source is wanted or source.size == wanted.size is not None, "the number of elements differs")
    return wanted


def _sample_shape_cast(random: Random, wanted: Type | None) -> Sample | None:
    if not (result := sample_vector(random, wanted)):
        return None
    return Sample(
        {}, [vector(sampling.factors(random, result.size or 1, random.randint(1, 3)), result.element)], result
    )


def _define_reshaping(name: str, infer: Any, sample: Any, axes: Any, move: str) -> None:
    def meaning(machine: sem.Machine, head: Head, x: sem.Array) -> sem.Array:
        return getattr(x, move)(shape_of(head.type))

    define(name, 1, explicit_type=True, infer=infer, sample=sample, axes=axes, work=per_element(0), meaning=meaning)


_define_reshaping("vector.broadcast", _broadcast_type, _sample_broadcast, _broadcast_axes, "broadcast_to")
_define_reshaping("vector.splat", _splat_type, _sample_splat, _broadcast_axes, "broadcast_to")
_define_reshaping("vector.shape_cast", _shape_cast_type, _sample_shape_cast, reshaping, "reshape")


def _transpose_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    (source,), order = operands, attrs["permutation"]
    require(source.kind == "vector" and source.is_static, "expected a vector of a fixed size")
    require(sorted(order) == list(range(len(source.shape))), "expected a permutation")
    return vector([source.shape[axis] for axis in order], source.element)


def _sample_transpose(random: Random, wanted: Type | None) -> Sample | None:
    if not (result := sample_vector(random, wanted)):
        return None
    order = random.sample(range(len(result.shape)), len(result.shape))
    shape = [result.shape[order.index(axis)] for axis in range(len(order))]
    return Sample({"permutation": order}, [vector(shape, result.element)], result)


def _elements_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    assert wanted is not None
    require(wanted.kind == "vector" and list(operands) == [wanted.element] * (wanted.size or 0), "one per element")
    return wanted


def _sample_elements(random: Random, wanted: Type | None) -> Sample | None:
    result = sample_vector(random, wanted)
    return Sample({}, [result.element] * (result.size or 0), result) if result and (result.size or 0) <= 8 else None


define(
    "vector.transpose",
    1,
    attributes={"permutation": attributes.array()},
    infer=_transpose_type,
    axes=lambda head: transposing(head.attrs["permutation"]),
    sample=_sample_transpose,
    work=per_element(0),
    meaning=lambda machine, head, x: x.transpose(head.attrs["permutation"]),
)
define(
    "vector.from_elements",
    1,
    variadic=True,
    explicit_type=True,
    infer=_elements_type,
    sample=_sample_elements,
    work=per_element(0),
    meaning=lambda machine, head, *elements: sem.stack(elements).reshape(shape_of(head.type)),
)


def _part_type(attrs: Attrs, whole: Type, indices: Sequence[Type]) -> Type:
    place = attrs["static_position"]
    require(whole.kind == "vector" and whole.size and len(place) <= len(whole.shape), "too many indices")
    require(len(indices) == place.count(DYNAMIC) and all(each.kind == "index" for each in indices), "wrong indices")
    require(all(each == DYNAMIC or -1 <= each < size for each, size in zip(place, whole.shape)), "out of bounds")
    rest = whole.shape[len(place) :]
    return vector(rest, whole.element) if rest else whole.element


def _part(machine: sem.Machine, head: Head, whole: sem.Array, dynamic: Sequence[sem.Array]) -> tuple[Any, Any]:
    """The positions of the part, and whether it is out of bounds, which gives poison."""
    given = iter(dynamic)
    place = [next(given) if each == DYNAMIC else sem.Array.of(I64, each) for each in head.attrs["static_position"]]
    first, outside = sem.position(whole.shape, place)
    part = whole[(0,) * len(place)]
    return first * part.size + sem.iota(I64, (part.size,), 0).reshape(part.shape), outside


def _extract(machine: sem.Machine, head: Head, whole: sem.Array, *dynamic: sem.Array) -> sem.Array:
    positions, outside = _part(machine, head, whole, dynamic)
    return sem.take(whole, positions).poison_where(outside)


def _insert(machine: sem.Machine, head: Head, part: sem.Array, whole: sem.Array, *dynamic: sem.Array) -> sem.Array:
    positions, outside = _part(machine, head, whole, dynamic)
    return sem.put(whole, positions, part).poison_where(outside)


def _insert_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(_part_type(attrs, operands[1], operands[2:]) is operands[0], "the value does not fit its place")
    return operands[1]


def _extract_axes(head: Head) -> AxisMap:
    rank, count = len(head.type.shape), len(head.attrs["static_position"])
    return AxisMap(((*range(rank, rank + count), *range(rank)),), rank)


def _insert_axes(head: Head) -> AxisMap:
    axes, count = tuple(range(len(head.type.shape))), len(head.attrs["static_position"])
    return AxisMap((axes[count:], axes), len(axes), axes[:count], order=lambda new: new.operands[1])


def _sample_extract(random: Random, wanted: Type | None) -> Sample | None:
    part = wanted or sampling.element(random)
    if part.is_shaped and not sample_vector(random, part):
        return None
    outer = [sampling.size(random, empty=False) for _ in range(random.randint(1, 2))]
    place = [random.randrange(size) for size in outer]
    return Sample({"static_position": place}, [vector([*outer, *part.shape], part.element)], part)


def _sample_insert(random: Random, wanted: Type | None) -> Sample | None:
    if not (whole := sample_vector(random, wanted)):
        return None
    attrs = {"static_position": [random.randrange(size) for size in whole.shape[: random.randint(1, 3)]]}
    return Sample(attrs, [_part_type(attrs, whole, ()), whole], whole)


_PLACED = {"variadic": True, "attributes": {"static_position": attributes.array()}, "work": per_element(0)}

define(
    "vector.extract",
    1,
    infer=lambda attrs, operands, wanted: _part_type(attrs, operands[0], operands[1:]),
    axes=_extract_axes,
    sample=_sample_extract,
    meaning=_extract,
    **_PLACED,
)
define("vector.insert", 2, infer=_insert_type, axes=_insert_axes, sample=_sample_insert, meaning=_insert, **_PLACED)
