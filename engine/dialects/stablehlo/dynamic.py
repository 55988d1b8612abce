"""StableHLO's ops whose result shape is an operand. A shape that does not fit is undefined behaviour."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from congrue.engine import ops, sampling
from congrue.engine import semantics as sem
from congrue.engine.dialects.stablehlo.common import (
    DIMENSIONS,
    FALSE_BY_DEFAULT,
    NUMBERS,
    define,
    is_tensor,
    meaning_of,
    require_dimensions,
    sample_tensor,
    scalar,
    shape_of,
)
from congrue.engine.dialects.stablehlo.convolution import CONVOLUTION, convolution_work
from congrue.engine.dialects.stablehlo.dynamic_slices import require_indices
from congrue.engine.dialects.stablehlo.indexing import GATHER_NUMBERS, gather_work
from congrue.engine.dialects.stablehlo.layout import copies_result, free, moves
from congrue.engine.dialects.stablehlo.run_time_checks import bounds, fitting, inferred, type_of
from congrue.engine.heads import Head, make_head
from congrue.engine.ir import attributes, types
from congrue.engine.ir.attributes import freeze
from congrue.engine.ir.types import I32, I64, Type
from congrue.engine.ops import Attrs, Effect, Sample, lookup, require

if TYPE_CHECKING:
    from random import Random


Check = Callable[[Attrs, Sequence[Type], Type], None]

LARGEST_DYNAMIC = 1 << 24  # elements in a result whose shape is data


def _define(name: str, data: int, static: str, check: Check, lists: Sequence[str] = (), **description: Any) -> None:
    """An op with `data` operands like its `static` twin's, then a vector for each of the twin's attributes `lists`.

    Without any, its last operand is the shape of its result.
    """
    count = len(lists) or 1

    def infer(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
        assert wanted is not None
        shape_of(wanted)
        require(not data or operands[0].element is wanted.element, "the element type changes")
        for each in operands[data:]:
            is_integer = each.is_integer and not each.is_bool and (each.is_index or is_tensor(each))
            require(each.kind == "tensor" and is_integer, "sizes are integers")
            require(each is operands[-1] and each.is_static, "the vectors of sizes differ")
        check(attrs, operands, wanted)
        return wanted

    def sample(random: Random, wanted: Type | None) -> Sample | None:
        type = sample_tensor(random, wanted, dynamic=True)
        twin = ops.lookup(f"stablehlo.{static}")
        assert twin is not None and twin.sample is not None
        use = twin.sample(random, type.with_shape(sampling.sharpen(random, type.shape)))
        assert use is not None
        rank = len(use.operands[0].shape if static == "gather" else type.shape)
        vector = types.tensor((rank - 2, 2) if static == "convolution" else (rank,), random.choice((I32, I64)))
        attrs = {key: value for key, value in use.attrs.items() if key in description.get("attributes", ())}
        return Sample(attrs, [*use.operands, *[vector] * count], type)

    takes = NUMBERS if data else frozenset({"int", "index"})
    described = {"infer": infer, "sample": sample, "takes": takes, "gives": NUMBERS, **description}
    define(
        name,
        data + count,
        meaning=partial(_like_static, static, lists),
        effect=Effect.TRAPS,
        explicit_type=True,
        **described,
    )


def _like_static(twin: str, lists: Sequence[str], m: sem.Machine, head: Head, *operands: sem.Array) -> sem.Array:
    static, count = lookup(f"stablehlo.{twin}"), len(lists) or 1
    assert static is not None
    data, given = operands[:-count], [m.concrete(each) for each in operands[-count:]]
    attrs: dict[str, Any] = {key: value for key, value in head.attrs.items() if key in static.attributes}
    attrs.update(zip(lists, map(freeze, given)))
    with fitting(m):
        wanted = inferred(static, attrs, data, head.type) if lists else head.type.element.with_shape(given[0])
        known = make_head(static, attrs, [type_of(each) for each in data], wanted)
    if math.prod(size or 1 for size in known.type.shape) > LARGEST_DYNAMIC:
        m.give_up()
    if twin == "broadcast_in_dim":
        _require_hints(m, head, data[0], known.type.shape)
    return meaning_of(twin)(m, known, *data)


def _require_hints(m: sem.Machine, head: Head, x: sem.Array, shape: Sequence[int]) -> None:
    stays = [size == shape[each] for size, each in zip(x.shape, head.attrs["broadcast_dimensions"])]
    m.undefined(not all(stays[each] for each in head.attrs["known_nonexpanding_dimensions"]), "a dimension expands")


def _shape_operand(attrs: Attrs, operands: Sequence[Type], wanted: Type) -> None:
    require(operands[-1].shape == (len(wanted.shape),), "one size is needed for each dimension")


def _reshape(attrs: Attrs, operands: Sequence[Type], wanted: Type) -> None:
    _shape_operand(attrs, operands, wanted)
    shape_of(operands[0])
    require(
        None in (operands[0].size, wanted.size) or operands[0].size == wanted.size, "the number of elements changes"
    )


def _iota(attrs: Attrs, operands: Sequence[Type], wanted: Type) -> None:
    _shape_operand(attrs, operands, wanted)
    require_dimensions([attrs["iota_dimension"]], len(wanted.shape))


def _broadcast(attrs: Attrs, operands: Sequence[Type], wanted: Type) -> None:
    _shape_operand(attrs, operands, wanted)
    source, dimensions = shape_of(operands[0]), attrs["broadcast_dimensions"]
    require_dimensions(dimensions, len(wanted.shape))
    require_dimensions(attrs["known_expanding_dimensions"] + attrs["known_nonexpanding_dimensions"], len(source))
    require(len(dimensions) == len(source), "one dimension is needed for each of the operand's")
    for size, each in zip(source, dimensions):
        require(size in (1, None) or wanted.shape[each] in (size, None), "only size 1 expands")


def _same_rank(attrs: Attrs, operands: Sequence[Type], wanted: Type) -> None:
    _shape_operand(attrs, operands, wanted)
    require(len(shape_of(operands[0])) == len(wanted.shape), "the rank changes")


def _pad(attrs: Attrs, operands: Sequence[Type], wanted: Type) -> None:
    _same_rank(attrs, operands, wanted)
    require(operands[1] is scalar(wanted), "the padding value is not a scalar of the same type")


def _gather(attrs: Attrs, operands: Sequence[Type], wanted: Type) -> None:
    require_indices(operands[1])
    _shape_operand(attrs, operands, operands[0])


def _convolution(attrs: Attrs, operands: Sequence[Type], wanted: Type) -> None:
    require(operands[-1].shape == (len(wanted.shape) - 2, 2), "two widths are needed for each spatial dimension")


_define("dynamic_reshape", 1, "reshape", _reshape, work=free)
_define("dynamic_iota", 0, "iota", _iota, attributes={"iota_dimension": attributes.integer()}, work=moves)
_define(
    "dynamic_broadcast_in_dim",
    1,
    "broadcast_in_dim",
    _broadcast,
    attributes={
        "broadcast_dimensions": DIMENSIONS,
        "known_expanding_dimensions": DIMENSIONS.optional(()),
        "known_nonexpanding_dimensions": DIMENSIONS.optional(()),
    },
    work=moves,
)
_define("real_dynamic_slice", 1, "slice", _same_rank, ["start_indices", "limit_indices", "strides"], work=copies_result)
_define("dynamic_pad", 2, "pad", _pad, ["edge_padding_low", "edge_padding_high", "interior_padding"], work=moves)
_define(
    "dynamic_gather",
    2,
    "gather",
    _gather,
    ["slice_sizes"],
    attributes={"dimension_numbers": GATHER_NUMBERS, "indices_are_sorted": FALSE_BY_DEFAULT},
    work=gather_work,
)
_define("dynamic_conv", 2, "convolution", _convolution, ["padding"], attributes=CONVOLUTION, work=convolution_work)


def _size_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(is_tensor(operands[0]))
    require_dimensions([attrs["dimension"]], len(operands[0].shape))
    return scalar(I32)


def _sample_get_dimension_size(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, None, least_rank=1, dynamic=True)
    return Sample({"dimension": random.randrange(len(type.shape))}, [type], scalar(I32))


define(
    "get_dimension_size",
    1,
    attributes={"dimension": attributes.integer()},
    gives=frozenset({"int"}),
    infer=_size_type,
    work=free,
    sample=_sample_get_dimension_size,
    meaning=lambda m, head, x: sem.Array.of(I32, x.shape[head.attrs["dimension"]]),
)


def _resized_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    assert wanted is not None
    require(operands[1] is _size_type(attrs, operands, None), "the size is not a scalar i32")
    require(wanted.element is operands[0].element and wanted.rank == operands[0].rank)
    return wanted


def _sample_set_dimension_size(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted, least_rank=1)
    return Sample({"dimension": random.randrange(len(type.shape))}, [type, scalar(I32)], type)


def _set_dimension_size(m: sem.Machine, head: Head, x: sem.Array, given: sem.Array) -> sem.Array:
    dimension, wanted = head.attrs["dimension"], m.concrete(given)
    size = x.shape[dimension]
    most = bounds(head.operand_types[0])[dimension] if head.operand_types[0].is_ranked else None
    m.undefined(not 0 <= wanted <= (size if most is None else most), "the size exceeds the operand's")
    if wanted > size:  # What lay past the size, within the bound, is not specified.
        grown = (*x.shape[:dimension], wanted - size, *x.shape[dimension + 1 :])
        return sem.concatenate([x, sem.Array.poisoned(x.element, grown)], dimension)
    return x[(*[slice(None)] * dimension, slice(wanted))]


define(
    "set_dimension_size",
    2,
    attributes={"dimension": attributes.integer()},
    effect=Effect.TRAPS,
    infer=_resized_type,
    explicit_type=True,
    work=free,
    sample=_sample_set_dimension_size,
    meaning=_set_dimension_size,
)
