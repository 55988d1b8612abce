"""Small valid uses of the `shape` ops, on extent tensors and indices: the verifier cannot draw a `!shape.shape`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from congrue.engine import sampling
from congrue.engine.dialects.shape.inference import extents, is_extents
from congrue.engine.ir import types
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.types import INDEX, Type
from congrue.engine.ops import Sample

if TYPE_CHECKING:
    from random import Random

Sampler = Callable[["Random", Type | None], Sample | None]
Use = tuple[dict[str, Any], list[Type]]


def _some_extents(random: Random) -> Type:
    return extents(random.choice((None, None, 0, 1, 1, 2, 2, 3)))


def reader(shapes: Sequence[int], indices: int, result: Type = INDEX) -> Sampler:
    """For an op that takes one of these numbers of shapes, and then some indices."""

    def sample(random: Random, wanted: Type | None) -> Sample | None:
        operands = [_some_extents(random) for _ in range(random.choice(shapes))]
        return Sample({}, operands + [INDEX] * indices, result) if wanted in (None, result) else None

    return sample


def _maker(use: Callable[[Random, int], Use]) -> Sampler:
    """From what gives attributes and operands for a result of some length."""

    def sample(random: Random, wanted: Type | None) -> Sample | None:
        result = wanted or _some_extents(random)
        if not is_extents(result):
            return None
        return Sample(*use(random, random.randint(0, 3) if result.size is None else result.size), result)

    return sample


def _of_lengths(random: Random, lengths: Sequence[int]) -> Use:
    return {}, [extents(each) for each in sampling.blur(random, random.sample(lengths, len(lengths)))]


@_maker
def shape_of(random: Random, length: int) -> Use:
    shape = None if random.random() < 0.25 else sampling.shape(random, length, dynamic=True)
    return {}, [types.tensor(shape, sampling.element(random))]


@_maker
def const_shape(random: Random, length: int) -> Use:
    return {"shape": Constant.of(extents(length), list(sampling.shape(random, length)))}, []


@_maker
def broadcast(random: Random, length: int) -> Use:
    return _of_lengths(random, [length, *(random.randint(0, length) for _ in range(random.randrange(3)))])


@_maker
def concat(random: Random, length: int) -> Use:
    return _of_lengths(random, sampling.parts(random, length, 2))


@_maker
def to_extent_tensor(random: Random, length: int) -> Use:
    return _of_lengths(random, [length])
