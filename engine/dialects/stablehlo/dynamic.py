"""StableHLO's ops whose result shape is an operand. A shape that does not fit is undefined behaviour."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from congrue.engine import ops, sampling
from congrue.engine.dialects.stablehlo.common import (
    DIMENSIONS,
    FALSE_BY_DEFAULT,
    NUMBERS,
    define,
    is_tensor,
    require_dimensions,
    sample_tensor,
    scalar,
    shape_of,
)
from congrue.engine.dialects.stablehlo.contractions import CONVOLUTION, convolution_work
from congrue.engine.dialects.stablehlo.indexing import GATHER_NUMBERS, gather_work
from congrue.engine.dialects.stablehlo.layout import copies_result, free, moves
from congrue.engine.ir import attributes, types
from congrue.engine.ir.types import I32, I64, Type
from congrue.engine.ops import Attrs, Effect, Sample, require

if TYPE_CHECKING:
    from random import Random

Check = Callable[[Attrs, Sequence[Type], Type], None]


def _define(name: str, data: int, lists: int, static: str, check: Check, **description: Any) -> None:
    """An op with `data` operands like its `static` twin's, then `lists` vectors in place of the twin's attributes."""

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
        return Sample(attrs, [*use.operands, *[vector] * lists], type)

    takes = NUMBERS if data else frozenset({"int", "index"})
    described = {"infer": infer, "sample": sample, "takes": takes, "gives": NUMBERS, **description}
    define(name, data + lists, effect=Effect.TRAPS, explicit_type=True, **described)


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
    _shape_operand(attrs, operands, operands[0])


def _convolution(attrs: Attrs, operands: Sequence[Type], wanted: Type) -> None:
    require(operands[-1].shape == (len(wanted.shape) - 2, 2), "two widths are needed for each spatial dimension")


_define("dynamic_reshape", 1, 1, "reshape", _reshape, work=free)
_define("dynamic_iota", 0, 1, "iota", _iota, attributes={"iota_dimension": attributes.integer()}, work=moves)
_define(
    "dynamic_broadcast_in_dim",
    1,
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
_define("real_dynamic_slice", 1, 3, "slice", _same_rank, work=copies_result)
_define("dynamic_pad", 2, 3, "pad", _pad, work=moves)
_define(
    "dynamic_gather",
    2,
    1,
    "gather",
    _gather,
    attributes={"dimension_numbers": GATHER_NUMBERS, "indices_are_sorted": FALSE_BY_DEFAULT},
    work=gather_work,
)
_define("dynamic_conv", 2, 1, "convolution", _convolution, attributes=CONVOLUTION, work=convolution_work)


def _get_dimension_size(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    require(is_tensor(operands[0]))
    require_dimensions([attrs["dimension"]], len(operands[0].shape))
    return scalar(I32)


def _sample_get_dimension_size(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, None, least_rank=1, dynamic=True)
    return Sample({"dimension": random.randrange(len(type.shape))}, [type], scalar(I32))


def _set_dimension_size(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    assert wanted is not None
    require(operands[1] is _get_dimension_size(attrs, operands, None), "the size is not a scalar i32")
    require(wanted.element is operands[0].element and wanted.rank == operands[0].rank)
    return wanted


def _sample_set_dimension_size(random: Random, wanted: Type | None) -> Sample:
    type = sample_tensor(random, wanted, least_rank=1)
    return Sample({"dimension": random.randrange(len(type.shape))}, [type, scalar(I32)], type)


define(
    "get_dimension_size",
    1,
    attributes={"dimension": attributes.integer()},
    gives=frozenset({"int"}),
    infer=_get_dimension_size,
    work=free,
    sample=_sample_get_dimension_size,
)
define(
    "set_dimension_size",
    2,
    attributes={"dimension": attributes.integer()},
    effect=Effect.TRAPS,
    infer=_set_dimension_size,
    explicit_type=True,
    work=free,
    sample=_sample_set_dimension_size,
)
