"""The types, samples, axis maps and work of the ops that compute on vectors."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine.dialects.vector.common import require_vectors, sample_vector, vector
from congrue.engine.heads import Head
from congrue.engine.ir import affine
from congrue.engine.ir.types import Shape, Type
from congrue.engine.ops import Attrs, Sample, Work, elements, require, same_type, traffic
from congrue.engine.ops.axes import AxisMap, Relabelling, aligned, reducing

if TYPE_CHECKING:
    from random import Random

_ARITHMETIC = ("int", "float")


def _require_kind(kind: str, type: Type) -> None:
    require(type.element.kind in ("int", "index", "float"), "expected numbers")
    require(kind in ("add", "mul") or kind.endswith("f") == type.is_float, "the kind does not take these elements")


def _total_type(shape: Shape, element: Type) -> Type:
    return vector(shape, element) if shape else element


def _reduction_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    (source, total), reduced = operands, attrs["reduction_dims"]
    require_vectors(source)
    _require_kind(attrs["kind"], source)
    require(len(set(reduced) & set(range(len(source.shape)))) == len(reduced), "the axes repeat or are out of range")
    kept = tuple(size for axis, size in enumerate(source.shape) if axis not in reduced)
    require(source.shape and total is _total_type(kept, source.element), "the accumulator has another type")
    return total


def _sample_reduction(random: Random, wanted: Type | None) -> Sample | None:
    if not (total := sample_vector(random, wanted, _ARITHMETIC)):
        return None
    count = random.choice((1, 1, 2))
    reduced, shape = sampling.subset(random, len(total.shape) + count, count), list(total.shape)
    for axis in reduced:
        shape.insert(axis, random.randint(1, 3))
    kind = random.choice(("add", "mul", "maximumf" if total.is_float else "minsi"))
    return Sample({"kind": kind, "reduction_dims": reduced}, [total.with_shape(shape), total], total)


def _reduction_axes(head: Head) -> AxisMap:
    rank, source = len(head.type.shape), len(head.operand_types[0].shape)

    def changed(new: Relabelling) -> Attrs:
        new.require_order()
        return {"reduction_dims": new.positions(range(rank, source), 0)}

    labels = reducing(source, head.attrs["reduction_dims"]), tuple(range(rank))
    return AxisMap(labels, rank, summed=range(rank, source), attributes=changed)


def _extents(attrs: Attrs, operands: Sequence[Type]) -> set[tuple[int, int | None]]:
    """Each loop of a contraction, with each size that an operand gives it."""
    return {
        pair for map, type in zip(attrs["indexing_maps"], operands) for pair in zip(map.projection or (), type.shape)
    }


def _contraction_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    maps, kinds, (left, right, total) = attrs["indexing_maps"], attrs["iterator_types"], operands
    require_vectors(left, right, *[total] * total.is_shaped)
    _require_kind(attrs["kind"], total)
    require(len(maps) == 3 and all(map.dims == len(kinds) and not map.symbols for map in maps), "expected three maps")
    require(all(len(map.projection or ()) == len(map.results) == len(type.shape) for map, type in zip(maps, operands)))
    rows, columns, kept = (set(map.projection) for map in maps)
    summed = {loop for loop, kind in enumerate(kinds) if kind == "reduction"}
    require(summed and summed == (rows & columns) - kept and rows ^ columns <= kept <= rows | columns, "no contraction")
    require(sorted(loop for loop, _ in _extents(attrs, operands)) == list(range(len(kinds))), "the shapes disagree")
    require(left.element is right.element and left.is_float == total.is_float, "the elements differ in type")
    require(total.shape or not total.is_shaped, "a sum of everything is a scalar")
    return total


def _sample_contraction(random: Random, wanted: Type | None) -> Sample | None:
    if not (total := sample_vector(random, wanted, _ARITHMETIC)):
        return None
    rank, sizes = len(total.shape), [*total.shape, random.randint(1, 3)]
    sides = [random.choice(((0,), (1,), (0, 1))) for _ in range(rank)] + [(0, 1)]
    picks = [[loop for loop, where in enumerate(sides) if side in where] for side in (0, 1)]
    orders = [*(random.sample(picked, len(picked)) for picked in picks), range(rank)]
    maps, kinds = [affine.projection(rank + 1, order) for order in orders], ["parallel"] * rank + ["reduction"]
    operands = [total.with_shape(sizes[loop] for loop in order) for order in orders]
    return Sample({"indexing_maps": maps, "iterator_types": kinds, "kind": "add"}, operands, total)


def _contraction_axes(head: Head) -> AxisMap:
    maps = [map.projection for map in head.attrs["indexing_maps"]]
    loops = [*maps[2], *(loop for loop in range(len(head.attrs["iterator_types"])) if loop not in maps[2])]
    summed = range(len(maps[2]), len(loops))

    def changed(new: Relabelling) -> Attrs:
        labels = [*new.result, *summed]
        require(all(label in labels for each in new.operands for label in each), "an axis is lost")
        return {
            "indexing_maps": [affine.projection(len(labels), map(labels.index, each)) for each in new.operands],
            "iterator_types": ["parallel"] * len(new.result) + ["reduction"] * len(summed),
        }

    operands = tuple([tuple(map(loops.index, each)) for each in maps])
    return AxisMap(operands, len(maps[2]), summed=summed, attributes=changed, order=lambda new: new.operands[2])


def _contraction_work(head: Head) -> Work:
    return Work(
        2 * math.prod(size or 1 for size in dict(_extents(head.attrs, head.operand_types)).values()), traffic(head)
    )


def _fma_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(operands[0].kind == "vector" and operands[0].is_float, "expected vectors of floats")
    return same_type(attrs, operands, wanted)


def _sample_fma(random: Random, wanted: Type | None) -> Sample | None:
    result = sample_vector(random, wanted, ["float"])
    return Sample({}, [result] * 3, result) if result else None


MULTI_REDUCTION: dict[str, Any] = {
    "infer": _reduction_type,
    "sample": _sample_reduction,
    "axes": _reduction_axes,
    "work": lambda head: Work(elements(head.operand_types[0]), traffic(head)),
}
CONTRACTION: dict[str, Any] = {
    "infer": _contraction_type,
    "sample": _sample_contraction,
    "axes": _contraction_axes,
    "work": _contraction_work,
}
FMA: dict[str, Any] = {"infer": _fma_type, "sample": _sample_fma, "axes": aligned}
