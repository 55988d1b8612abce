"""StableHLO's `reduce` and `map`, which run a body on scalars."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine import semantics as sem
from congrue.engine.analysis import transfers
from congrue.engine.dialects.stablehlo import overheads
from congrue.engine.dialects.stablehlo.combining import reduce_last
from congrue.engine.dialects.stablehlo.common import (
    BODY,
    DIMENSIONS,
    NUMBERS,
    define,
    grouped,
    others,
    pick,
    require_body,
    require_dimensions,
    sample_combiner,
    scalar,
    shape_of,
)
from congrue.engine.dialects.stablehlo.layout import scalar_after_first
from congrue.engine.dialects.stablehlo.run_time_checks import require_one_shape
from congrue.engine.heads import Body, Head
from congrue.engine.ir.types import Shape, Type
from congrue.engine.monoids import MONOIDS
from congrue.engine.ops import Attrs, Work, elements, require, traffic
from congrue.engine.ops.axes import AxisMap, Relabelling, reducing
from congrue.engine.ops.signatures import Signature

if TYPE_CHECKING:
    from random import Random


def running_body(head: Head, times: float) -> Work:
    body = head.attrs.get("body")
    return Work(times * (len(body.block.ops) - 1 if isinstance(body, Body) else 1), traffic(head))


def common_shape(inputs: Sequence[Type]) -> Shape:
    require(len({shape_of(each) for each in inputs}) == 1, "the inputs differ in shape")
    return inputs[0].shape


def reduced_inputs(attrs: Attrs, operands: Sequence[Type]) -> Sequence[Type]:
    """The first half of the operands, once the initial values and the body agree with them."""
    inputs = operands[: len(operands) // 2]
    require(list(operands[len(inputs) :]) == list(map(scalar, inputs)), "each input needs a scalar of its type")
    require_body(attrs["body"], [*inputs, *inputs], inputs)
    common_shape(inputs)
    return inputs


def _reduce_labels(attrs: Attrs, ranks: Sequence[int], _: int | None) -> AxisMap:
    source, rank, count = ranks[0], ranks[0] - len(attrs["dimensions"]), len(ranks) // 2
    require_dimensions(attrs["dimensions"], source)

    def changed(new: Relabelling) -> Attrs:
        if attrs["body"] not in MONOIDS:  # Any other body may depend on the order of the elements.
            new.require_order()
        return {"dimensions": sorted(new.positions(range(rank, source), 0))}

    operands = (reducing(source, attrs["dimensions"]),) * count + ((),) * count
    return AxisMap(operands, rank, summed=range(rank, source), attributes=changed)


def _draw_reduce(random: Random, type: Type) -> tuple[dict[str, Any], list[int]]:
    count = random.choice((0, 1, 1, 1, 1, 2, 2))
    dimensions = sampling.subset(random, len(type.shape) + count, count, ordered=random.random() < 0.8)
    return {"dimensions": dimensions, "body": sample_combiner(random, type)}, [len(type.shape) + count, 0]


def _reduce_work(head: Head) -> Work:
    type = head.operand_types[0]
    return running_body(head, elements(type))._replace(overhead=overheads.of_reduction(type, head.attrs["dimensions"]))


def _reduce(m: sem.Machine, head: Head, *operands: sem.Array) -> list[sem.Array]:
    count, reduced = len(operands) // 2, sorted(head.attrs["dimensions"])
    require_one_shape(m, operands[:count])
    kept = [[each] for each in others(operands[0].rank, reduced)]
    rows = [grouped(x, *kept, reduced) for x in operands[:count]]
    return reduce_last(m, m.regions[0], rows, operands[count:], pick(operands[0].shape, reduced))


define(
    "reduce",
    2,
    variadic=True,
    attributes={"dimensions": DIMENSIONS},
    payloads=[BODY],
    signature=Signature(_reduce_labels, _draw_reduce, reduced_inputs),
    constant_type=scalar_after_first,
    work=_reduce_work,
    meaning=_reduce,
    transfer=transfers.folding("body", initial=1, folded=0),
)


def _map_labels(attrs: Attrs, ranks: Sequence[int], _: int | None) -> AxisMap:
    axes = tuple(range(ranks[0]))
    require(tuple(attrs["dimensions"]) == axes, "a map covers every dimension")
    return AxisMap((axes,) * len(ranks), len(axes), attributes=lambda new: {"dimensions": range(len(new.result))})


def _draw_map(random: Random, type: Type) -> tuple[dict[str, Any], list[int]]:
    return {"dimensions": range(len(type.shape)), "body": sample_combiner(random, type)}, [len(type.shape)] * 2


def _mapped(attrs: Attrs, operands: Sequence[Type]) -> list[Type]:
    body = attrs["body"]
    result = body.block.ops[-1].operands[0].type if isinstance(body, Body) else operands[0]
    common_shape(operands)
    require_body(body, operands, [result])
    return [result]


def _map(m: sem.Machine, head: Head, *operands: sem.Array) -> list[sem.Array]:
    require_one_shape(m, operands)
    return m.map(m.regions[0], operands)


define(
    "map",
    1,
    variadic=True,
    attributes={"dimensions": DIMENSIONS},
    payloads=[BODY],
    gives=NUMBERS,
    signature=Signature(_map_labels, _draw_map, _mapped),
    work=lambda head: running_body(head, elements(head.type)),
    meaning=_map,
)
