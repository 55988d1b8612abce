"""Random constants, rich in the values at which rewrites go wrong."""

import math
from collections.abc import Sequence
from functools import lru_cache
from random import Random
from typing import Any

import numpy as np

from congrue.engine import sampling
from congrue.engine.generation.elements import Number, edges, neighbours
from congrue.engine.heads import Head
from congrue.engine.ir.constants import Constant, from_bits, to_bits
from congrue.engine.ir.types import Type
from congrue.engine.ops import require

_LONGEST_CONSTANT = 1 << 16  # but for a splat


@lru_cache(maxsize=1024)
def _edges(element: Type, width: int) -> Sequence[Number]:
    return edges(element)


def draw_number(element: Type, random: Random, related: Sequence[Number] = (), moderate: bool = False) -> Number:
    """Small, at an edge, a power of two or a mask, or close to one of the related numbers."""
    chance, width = random.random(), element.width
    value: Number
    if chance < 0.3 and (kin := neighbours(element, random.choices(related, k=2) if related else ())):
        value = random.choice(kin[:2] if chance < 0.08 else kin)
    elif chance < 0.5:
        value = random.choice((0, 0, 1, 1, -1, -1, 2, 2, 3, 4, -2, random.randint(0, width), random.randint(-9, 9)))
    elif chance < 0.72:
        value = random.choice(_edges(element, width))
    elif element.is_integer:
        power = 1 << random.randrange(max(width, 1))
        value = random.choice((power, power, power - 1, -power, random.getrandbits(width), random.randrange(2 * power)))
    else:
        scale = random.choice((1, 1, -1)) * 2.0 ** random.randint(-4, 4)
        value = random.choice((scale, scale, random.gauss(0, 3), from_bits(element, random.getrandbits(width))))
    if moderate and not element.is_integer and value and not 2**-10 < abs(value) < 2**10:
        value = random.randint(-12, 12) / 4
    return from_bits(element, to_bits(element, value))


def draw_constant(
    type: Type, random: Random, related: Sequence[Number] = (), splat: bool = True, moderate: bool = False
) -> Constant:
    require(type.is_static and type.element.kind in sampling.NUMBERS, f"no constant of type {type}")
    count, chance = type.size or 0, random.random()
    if splat or not type.shape or count > _LONGEST_CONSTANT or chance < 0.15:
        return Constant.of(type, draw_number(type.element, random, related, moderate))
    if chance < 0.4:
        start, step = random.choice((0, 0, 0, 1, 2)), random.choice((1, 1, 1, 2, -1))
        values: list[Any] = [start + step * place for place in range(count)]
    elif chance < 0.7:
        values = random.choices(range(random.choice((2, 2, 3, 5))), k=count)
    else:
        values = [draw_number(type.element, random, related, moderate) for _ in range(min(count, 64))]
    return _array(type, values)


def _array(type: Type, values: Sequence[Number]) -> Constant:
    return Constant.of(type, np.resize(np.array(values, object if type.is_integer else float), type.shape))


def draw_extent(type: Type, random: Random, user: Head, splat: bool) -> Constant:
    """A constant that stands a chance as a size or an index for this op."""
    require(type.is_static, f"no constant of type {type}")
    shapes = [each.shape for each in (*user.types, *user.operand_types[:1]) if each.shape] or [(2,)]
    shape, count = sampling.sharpen(random, random.choice(shapes)), type.size or 0
    pool = [0, 0, 1, 1, 2, 3, -1, *shape, *shape, *(size - 1 for size in shape), math.prod(shape)]
    if splat or not type.shape or not count:
        return Constant.of(type, random.choice(pool))
    options = [random.choices(pool, k=count), sampling.factors(random, math.prod(shape), count)]
    return _array(type, shape if len(shape) == count and random.random() < 0.7 else random.choice(options))
