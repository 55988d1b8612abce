"""StableHLO's `sort`, and the network that `top_k` shares with it."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from congrue.engine import semantics as sem
from congrue.engine.dialects.stablehlo.combining import chosen, differ
from congrue.engine.dialects.stablehlo.common import BODY, FALSE_BY_DEFAULT, define, require_body, sample_tensor, scalar
from congrue.engine.dialects.stablehlo.elementwise import natural_order, total_order
from congrue.engine.dialects.stablehlo.reductions import common_shape, running_body
from congrue.engine.dialects.stablehlo.run_time_checks import require_one_shape
from congrue.engine.heads import Body, Head, build_op, make_head
from congrue.engine.ir import attributes, types
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.types import I1, I32, I64, Type
from congrue.engine.ops import Attrs, Sample, Work, elements, lookup, require
from congrue.engine.ops.axes import along

if TYPE_CHECKING:
    from random import Random


type Before = Callable[[Sequence[sem.Array], Sequence[sem.Array]], sem.Array]


def _sort_last(parts: Sequence[sem.Array], before: Before) -> list[sem.Array]:
    """A stable bitonic network along the last axis; the last part returned holds the original positions."""
    count = parts[0].shape[-1]
    parts, places = [*parts, sem.iota(I32, parts[0].shape, parts[0].rank - 1)], sem.np.arange(count)
    for level in range(max(count - 1, 0).bit_length()):
        for mask in ((2 << level) - 1, *(1 << each for each in reversed(range(level)))):
            partners = sem.np.where(places ^ mask < count, places ^ mask, places)
            lower = sem.np.flatnonzero(places < partners)
            if len(lower):
                (*a, a_place), (*b, b_place) = ([x[..., side] for x in parts] for side in (lower, partners[lower]))
                backwards = before(b, a)
                swaps = sem.where(backwards.eq(before(a, b)), b_place < a_place, backwards)
                pair = sem.np.searchsorted(lower, sem.np.minimum(places, partners)).clip(max=len(lower) - 1)
                parts = [sem.where(swaps[..., pair], x[..., partners], x) for x in parts]
    return parts


def top_k(m: sem.Machine, x: sem.Array, count: int) -> list[sem.Array]:
    key = total_order(m, x) if x.element.is_float else x
    return [each[..., :count] for each in _sort_last([key, x], lambda a, b: a[0] > b[0])[1:]]


def _sort_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    rank = len(common_shape(operands))
    require(-rank <= attrs["dimension"] < rank, "the dimension is out of range")
    require_body(attrs["body"], [each for each in operands for _ in range(2)], [I1])
    return types.results(operands)


def _sort_work(head: Head) -> Work:
    type = head.types[0]
    length = elements(type.with_shape([type.shape[head.attrs["dimension"]]]))
    return running_body(head, elements(type) * math.log2(max(2, length)))


def _sample_sort(random: Random, wanted: Type | None) -> Sample:
    sorted_types = wanted.members if wanted and wanted.members else [sample_tensor(random, wanted, least_rank=1)]
    key = sample_tensor(random, sorted_types[0], least_rank=1)
    arguments = [Value(scalar(each)) for each in sorted_types for _ in range(2)]
    order = {
        "comparison_direction": random.choice(("LT", "GT")),
        "compare_type": "TOTALORDER" if key.is_float else natural_order(key),
    }
    compare = lookup("stablehlo.compare")
    assert compare is not None
    compared = build_op(make_head(compare, order, [scalar(key)] * 2), arguments[:2])
    body = Body(Block(arguments, [compared, Op(BODY.terminator, list(compared.results))]))
    attrs = {"dimension": random.randrange(-1, len(key.shape)), "is_stable": True, "body": body}
    return Sample(attrs, sorted_types, types.results(sorted_types))


def _sort(m: sem.Machine, head: Head, *operands: sem.Array) -> list[sem.Array]:
    require_one_shape(m, operands)
    axis, region = head.attrs["dimension"] % operands[0].rank + 1, m.regions[0]

    def swapped(x: sem.Array) -> sem.Array:
        return x.move(lambda data: data.swapaxes(axis, -1))

    def before(a: Sequence[sem.Array], b: Sequence[sem.Array]) -> sem.Array:
        return m.map(region, [each for pair in zip(a, b) for each in pair])[0]

    ordered = _sort_last([swapped(x) for x in operands], before)[:-1]
    m.unspecified(lambda: _contradicts_itself(before, ordered))
    if not head.attrs["is_stable"]:
        first, second = [x[..., :-1] for x in ordered], [x[..., 1:] for x in ordered]
        ties = ~before(first, second) & differ(first, second)
        m.unspecified(lambda: ties)
        if not (flipped := chosen(m, "order of ties", ties)).never():
            other = _sort_last([swapped(x)[..., ::-1] for x in operands], before)
            ordered = [sem.where(flipped, *pair) for pair in zip(other, ordered)]
    return [swapped(x) for x in ordered]


def _contradicts_itself(before: Before, ordered: Sequence[sem.Array]) -> sem.Array:
    """Where the comparator is no strict weak order, as `<` is not on NaN, so that the algorithm decides."""
    rises = before([x[..., :-1] for x in ordered], [x[..., 1:] for x in ordered])
    steps = sem.concatenate([sem.Array.full(I1, (*rises.shape[:-1], 1), 0), rises], -1).convert(I64)
    ranks = steps.move(lambda data: data.cumsum(-1))[..., : ordered[0].shape[-1]]
    pairs = before([x[..., :, None] for x in ordered], [x[..., None, :] for x in ordered])
    return pairs.ne(ranks[..., :, None] < ranks[..., None, :])


define(
    "sort",
    1,
    variadic=True,
    attributes={"dimension": attributes.integer().optional(-1), "is_stable": FALSE_BY_DEFAULT},
    payloads=[BODY],
    infer=_sort_type,
    axes=along("dimension"),
    work=_sort_work,
    sample=_sample_sort,
    meaning=_sort,
)
