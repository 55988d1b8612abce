"""The meanings of ops that stand for others: CHLO's broadcasting ones, and StableHLO's deprecated ones."""

import math
import re

import numpy as np

from congrue.engine.dialects.chlo import BROADCASTING
from congrue.engine.dialects.stablehlo.common import inverse
from congrue.engine.dialects.stablehlo.meanings.products import contract
from congrue.engine.dialects.stablehlo.meanings.registry import MEANINGS, means
from congrue.engine.heads import Head
from congrue.engine.ir.types import F64, I64
from congrue.engine.semantics import CannotRun
from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.derived import iota, maximum, minimum, take
from congrue.engine.semantics.interpreter import Machine


def _of_rank(x: Array, rank: int, dimensions: tuple[int, ...] | None) -> Array:
    if x.rank == rank or not dimensions:
        return x
    sizes = dict(zip(dimensions, x.shape))
    return x.transpose(inverse(dimensions)).reshape([sizes.get(each, 1) for each in range(rank)])


@means(*(f"chlo.broadcast_{name}" for name in BROADCASTING))
def _broadcasting(m: Machine, head: Head, *operands: Array) -> Array:
    name, rank = head.op.name.removeprefix("chlo.broadcast_"), max(each.rank for each in operands)
    aligned = [_of_rank(each, rank, head.attrs["broadcast_dimensions"]) for each in operands]
    shapes = [(1,) * (rank - each.rank) + each.shape for each in aligned]
    m.undefined(any(len(set(sizes) - {1}) > 1 for sizes in zip(*shapes)), "the operands' shapes disagree")
    shape = np.broadcast_shapes(*shapes)
    meaning = MEANINGS.get(f"stablehlo.{name}") or MEANINGS[f"chlo.{name}"]
    return meaning(m, head, *(each.broadcast_to(shape) for each in aligned))


means("chlo.constant")(MEANINGS["stablehlo.constant"])
means("chlo.constant_like")(lambda m, head, x: Array.from_constant(head.attrs["value"]).broadcast_to(x.shape))


def _spread(x: Array, letters: str, summed: list[str], sizes: dict[str, int]) -> tuple[Array, str]:
    """An operand with exactly one dimension for each of its letters, and for each that is summed."""
    own = "".join(dict.fromkeys(letters))
    diagonal = x.flatten()[np.einsum(f"{letters}->{own}", np.arange(x.size).reshape(x.shape))]
    whole = "".join(each for each in summed if each not in own) + own
    return diagonal.broadcast_to([sizes[each] for each in whole]), whole


@means("einsum", "unary_einsum")
def _einsum(m: Machine, head: Head, *operands: Array) -> Array:
    config = head.attrs["einsum_config"]
    found = re.fullmatch(r"([a-zA-Z]*),?([a-zA-Z]*)->([a-zA-Z]*)", config.replace(" ", ""))
    if not found:
        raise CannotRun(f"the einsum {config!r} is not made of letters")
    *spelled, out = found.groups()
    if len(operands) == 1:
        operands, spelled = (*operands, Array.of(operands[0].element, 1)), ["".join(spelled), ""]
    sizes = {letter: size for x, letters in zip(operands, spelled) for letter, size in zip(letters, x.shape)}
    fits = all(x.shape == tuple(map(sizes.get, letters)) for x, letters in zip(operands, spelled))
    m.undefined(not fits or len(sizes.keys() & set(out)) < len(out), "the operands' shapes disagree")
    summed = [each for each in sizes if each not in out]
    (a, left), (b, right) = (_spread(x, letters, summed, sizes) for x, letters in zip(operands, spelled))
    batch = [each for each in out if each in left and each in right]
    lists = [[own.index(each) for each in wanted] for wanted in (batch, summed) for own in (left, right)]
    made = batch + [each for each in left + right if each in out and each not in batch]
    return contract(m, head.type.element, a, b, lists).transpose([made.index(each) for each in out])


@means("torch_index_select")
def _torch_index_select(m: Machine, head: Head, x: Array, indices: Array) -> Array:
    """A gather along one dimension, so an index out of range is clamped."""
    along, batch = head.attrs["dim"] % x.rank, head.attrs["batch_dims"]
    batch += indices.rank if batch < 0 else 0
    before, count, after = x.shape[:along], x.shape[along], x.shape[along + 1 :]
    m.undefined(not count or batch > along or before[:batch] != indices.shape[:batch], "the operands' shapes disagree")
    own, inner = indices.shape[batch:], math.prod(after)
    rows = indices.convert(I64).reshape((*before[:batch], *[1] * (along - batch), math.prod(own), 1))
    m.unspecified(lambda: (indices < 0) | (indices.convert(F64) >= count))
    rows = minimum(maximum(rows, rows.like(0)), rows.like(count - 1))
    starts = iota(I64, (math.prod(before),), 0).reshape((*before, 1, 1)) * count
    return take(x, (starts + rows) * inner + iota(I64, (inner,), 0)).reshape((*before, *own, *after))
