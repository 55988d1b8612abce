"""StableHLO's products."""

import re
from collections.abc import Callable, Sequence
from itertools import chain, count
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine import semantics as sem
from congrue.engine.analysis import transfers
from congrue.engine.dialects.stablehlo import overheads
from congrue.engine.dialects.stablehlo.common import (
    define,
    define_unbuilt,
    each_by_default,
    enumeration,
    grouped,
    others,
    pick,
    require_dimensions,
    shape_of,
)
from congrue.engine.dialects.stablehlo.conversions import convert, with_mantissa
from congrue.engine.dialects.stablehlo.layout import moves
from congrue.engine.dialects.stablehlo.summation import product
from congrue.engine.heads import Head
from congrue.engine.ir import attributes
from congrue.engine.ir.attributes import Struct
from congrue.engine.ir.types import F32, Type, parse_type
from congrue.engine.ops import Attrs, Effect, Work, elements, require, traffic
from congrue.engine.ops.axes import AxisMap, Relabelling
from congrue.engine.ops.signatures import Signature

if TYPE_CHECKING:
    from random import Random


PRECISION = each_by_default(attributes.list_of(enumeration("precision", "DEFAULT", "HIGH", "HIGHEST")), "DEFAULT")

_DOT_FIELDS = (
    "lhs_batching_dimensions", "rhs_batching_dimensions", "lhs_contracting_dimensions", "rhs_contracting_dimensions",
)  # fmt: skip

_MOST_PARTS = 64  # of one operand: more add nothing to a double


def dot_numbers(*lists: Sequence[int]) -> Struct:
    """From the batching dimensions of the left and the right, then their contracting ones."""
    return Struct(**dict(zip(_DOT_FIELDS, lists, strict=True)))


def dot_lists(numbers: Struct) -> tuple[tuple[int, ...], ...]:
    """The arguments of `dot_numbers`."""
    return tuple([numbers[name] for name in _DOT_FIELDS])


def check_precision(attrs: Attrs, *types: Any) -> None:
    require(len(attrs["precision_config"]) in (0, 2), "one precision is needed for each operand")


def _product(labels: Callable[..., AxisMap], draw: Callable[..., Any], **more: Any) -> Signature:
    """The result may have other elements than the operands; unless it is asked for, it has theirs."""
    return Signature(labels, draw, (("L", "R"), ("T",)), check=check_precision, mixing=0.08, **more)


def summing(head: Head, sizes: Sequence[int | None]) -> Work:
    return Work(2 * elements(head.type) * elements(head.type.with_shape(sizes)), traffic(head))


def contract(m: sem.Machine, element: Type, a: sem.Array, b: sem.Array, lists: Sequence[Sequence[int]]) -> sem.Array:
    left_batch, right_batch, left_sum, right_sum = lists
    left, right = others(a.rank, left_batch, left_sum), others(b.rank, right_batch, right_sum)
    rows, columns = grouped(a, left_batch, left, left_sum), grouped(b, right_batch, right_sum, right)
    shape = pick(a.shape, (*left_batch, *left)) + pick(b.shape, right)
    return product(m, element, rows, columns).reshape(shape)


def _dot_general_labels(attrs: Attrs, ranks: Sequence[int], _: int | None) -> AxisMap:
    lists = dot_lists(attrs["dot_dimension_numbers"])
    require(len(lists[0]) == len(lists[1]) and len(lists[2]) == len(lists[3]), "the dimensions are not paired")
    rank = sum(ranks) - len(lists[0]) - 2 * len(lists[2])
    summed, free = range(rank, rank + len(lists[2])), count(len(lists[0]))
    sides = []
    for own, batch, sums in zip(ranks, lists[:2], lists[2:]):
        require_dimensions(batch + sums, own)
        shared = dict(zip(batch + sums, (*range(len(batch)), *summed)))
        sides.append(tuple([shared[axis] if axis in shared else next(free) for axis in range(own)]))

    def batch_of(new: Relabelling) -> list[Any]:
        return [label for label in new.result if all(label in side for side in new.operands)]

    def changed(new: Relabelling) -> Attrs:
        places = [new.positions(labels, side) for labels in (batch_of(new), summed) for side in (0, 1)]
        return {"dot_dimension_numbers": dot_numbers(*places)}

    return AxisMap(tuple(sides), rank, (), summed, changed, lambda new: (*batch_of(new), *chain(*new.operands)))


def _draw_dot_general(random: Random, type: Type) -> tuple[dict[str, Any], list[int]]:
    rank, summed = len(type.shape), random.choice((0, 1, 1, 1, 1, 2))
    batch = random.choice((0, 0, random.randint(0, rank)))
    split = random.choice(((batch + rank) // 2, random.randint(batch, rank)))
    ranks = [summed + split, summed + batch + rank - split]
    left, right = (sampling.subset(random, own, batch + summed, ordered=False) for own in ranks)
    numbers = dot_numbers(left[:batch], right[:batch], left[batch:], right[batch:])
    precision = ("HIGHEST", "DEFAULT") if random.random() < 0.1 else ()
    return {"dot_dimension_numbers": numbers, "precision_config": precision}, ranks


def _dot_general_work(head: Head) -> Work:
    batch, _, summed, _ = dot_lists(head.attrs["dot_dimension_numbers"])
    return _product_work(head, batch, summed)


def _product_work(head: Head, batch: Sequence[int], summed: Sequence[int]) -> Work:
    work = summing(head, pick(head.operand_types[0].shape, summed))
    return work._replace(overhead=overheads.of_product(head, batch, summed))


def _dot_general(m: sem.Machine, head: Head, a: sem.Array, b: sem.Array) -> sem.Array:
    lists, spelled = dot_lists(head.attrs["dot_dimension_numbers"]), dict(chain(*head.annotations or ()))
    if "algorithm" not in spelled or a.element.is_integer:
        return contract(m, head.type.element, a, b, lists)
    algorithm = dict(re.findall(r"(\w+) = (\w+)", spelled["algorithm"]))
    a, b = _as_multiplied(a, algorithm, "lhs"), _as_multiplied(b, algorithm, "rhs")
    return convert(contract(m, parse_type(algorithm["accumulation_type"]), a, b, lists), head.type.element)


def _as_multiplied(x: sem.Array, algorithm: dict[str, str], side: str) -> sem.Array:
    """What an algorithm keeps of an operand: the sum of a few parts in its type, each what the others leave."""
    if not x.element.is_float or algorithm["accumulation_type"] == "tf32":
        raise sem.CannotRun(f"the algorithm has no meaning on {x.element}")
    element, products = algorithm[f"{side}_precision_type"], int(algorithm["num_primitive_operations"])
    count = max(int(algorithm[f"{side}_component_count"]), 3 if products > 4 else 2 if products > 1 else 1)

    def part(rest: sem.Array) -> sem.Array:
        narrow = with_mantissa(rest.convert(F32), 10) if element == "tf32" else rest.convert(parse_type(element))
        return sem.where(sem.is_nan(rest), rest, narrow.convert(x.element))

    kept = part(x)
    for _ in range(min(count, _MOST_PARTS) - 1):
        kept = sem.where(sem.is_finite(kept), kept + part(x - kept), kept)
    return kept


# An `algorithm` is left out on purpose: it makes the op an annotated one, which no rule touches.
define(
    "dot_general",
    2,
    attributes={
        "dot_dimension_numbers": attributes.struct("stablehlo.dot", **dict.fromkeys(_DOT_FIELDS, ())),
        "precision_config": PRECISION,
    },
    signature=_product(_dot_general_labels, _draw_dot_general),
    work=_dot_general_work,
    meaning=_dot_general,
    fuses=True,
    transfer=transfers.SUM_OF_PRODUCTS,
)


def _dot_labels(attrs: Attrs, ranks: Sequence[int], _: int | None) -> AxisMap:
    require(set(ranks) <= {1, 2}, "expected vectors or matrices")
    rank, rows = sum(ranks) - 2, ranks[0] - 1
    return AxisMap(((*range(rows), rank), (rank, *range(rows, rank))), rank, summed=[rank])


def _draw_dot(random: Random, type: Type) -> tuple[dict[str, Any], list[int]]:
    rank = len(type.shape)
    rows = random.randint(0, 1) if rank == 1 else rank // 2
    return {}, [rows + 1, rank - rows + 1]


define(
    "dot",
    2,
    attributes={"precision_config": PRECISION},
    signature=_product(_dot_labels, _draw_dot, most_rank=2),
    work=lambda head: _product_work(head, (), range(len(head.operand_types[0].shape))[-1:]),
    meaning=lambda m, head, a, b: contract(m, head.type.element, a, b, ((), (), (a.rank - 1,), (0,))),
    fuses=True,
)


def _spread(x: sem.Array, letters: str, summed: list[str], sizes: dict[str, int]) -> tuple[sem.Array, str]:
    """An operand with exactly one dimension for each of its letters, and for each that is summed."""
    own = "".join(dict.fromkeys(letters))
    diagonal = x.flatten()[sem.np.einsum(f"{letters}->{own}", sem.np.arange(x.size).reshape(x.shape))]
    whole = "".join(each for each in summed if each not in own) + own
    return diagonal.broadcast_to([sizes[each] for each in whole]), whole


def einsum_letters(config: str) -> tuple[str, ...] | None:
    """Those of two operands and of the result."""
    found = re.fullmatch(r"([a-zA-Z]*),?([a-zA-Z]*)->([a-zA-Z]*)", config.replace(" ", ""))
    return found.groups() if found else None


def _einsum_type(attrs: Attrs, operands: Sequence[Type], wanted: Type | None) -> Type:
    *spelled, out = einsum_letters(attrs["einsum_config"]) or ("", "", "?")
    require(operands[0].element is operands[1].element, "the operands differ in element type")
    shapes = [shape_of(each, static=True) for each in operands]
    sizes = dict(zip("".join(spelled), chain(*shapes)))
    fits = shapes == [tuple(map(sizes.get, letters)) for letters in spelled]
    require(fits and len(sizes.keys() & set(out)) == len(out), "the letters do not fit")
    return operands[0].with_shape([sizes[each] for each in out])


def _einsum(m: sem.Machine, head: Head, *operands: sem.Array) -> sem.Array:
    config = head.attrs["einsum_config"]
    if not (found := einsum_letters(config)):
        raise sem.CannotRun(f"the einsum {config!r} is not made of letters")
    *spelled, out = found
    if len(operands) == 1:
        operands, spelled = (*operands, sem.Array.of(operands[0].element, 1)), ["".join(spelled), ""]
    sizes = {letter: size for x, letters in zip(operands, spelled) for letter, size in zip(letters, x.shape)}
    fits = all(x.shape == tuple(map(sizes.get, letters)) for x, letters in zip(operands, spelled))
    m.undefined(not fits or len(sizes.keys() & set(out)) < len(out), "the operands' shapes disagree")
    summed = [each for each in sizes if each not in out]
    (a, left), (b, right) = (_spread(x, letters, summed, sizes) for x, letters in zip(operands, spelled))
    batch = [each for each in out if each in left and each in right]
    lists = [[own.index(each) for each in wanted] for wanted in (batch, summed) for own in (left, right)]
    made = batch + [each for each in left + right if each in out and each not in batch]
    return contract(m, head.type.element, a, b, lists).transpose([made.index(each) for each in out])


# Deprecated, and still read by every converter.
define(
    "einsum",
    2,
    effect=Effect.TRAPS,
    attributes={"einsum_config": attributes.STRING},
    infer=_einsum_type,
    work=moves,
    meaning=_einsum,
    fuses=True,
)
define_unbuilt("unary_einsum", 1, Effect.TRAPS, _einsum, attributes={"einsum_config": attributes.STRING}, work=moves)
