"""Random well-typed ops, constants and small terms, grown from a wanted result type by the tables' samplers."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from random import Random
from typing import Any

import numpy as np

from congrue.engine import sampling
from congrue.engine.heads import Head, constant_head, make_head
from congrue.engine.ir import types
from congrue.engine.ir.attributes import REQUIRED
from congrue.engine.ir.constants import Constant, from_bits, to_bits
from congrue.engine.ir.types import I1, Type
from congrue.engine.ops import IllTyped, OpDef, Sample, require
from congrue.engine.terms import Term, leaf
from congrue.engine.verification import numbers
from congrue.engine.verification.numbers import Number

_LONGEST_CONSTANT = 1 << 16  # but for a splat
_LARGEST_SAMPLED = 1 << 24
# A sampler may fail in any of these ways when it is asked for a type that it cannot give.
MISFIT = (ValueError, ArithmeticError, LookupError)
_ATTRIBUTE_TEXTS = ("0", "1", "2", "3", "-1", "array<i64: 0>", "array<i64: 1, 0>", "[0]")

Mood = tuple[tuple[int, ...], tuple[int, ...]]  # the favourite sizes and ranks
_MOODS: list[Mood] = [
    *[((), ())] * 5,
    *[((2,), (3, 3, 4))] * 3,
    ((3,), (2, 2, 3)),
    ((2,), (1, 2)),
    ((2, 3, 4), (2, 2, 3)),
    ((1, 2), (2, 3, 4)),
    ((4, 5, 6, 8), (1, 1, 2)),
    ((0, 1, 2, 2), (1, 2, 2)),
]


class Moody(Random):
    """A random source with favourites, which `sampling` heeds throughout one instance."""

    sizes: Sequence[int] = ()
    ranks: Sequence[int] = ()
    elements: Sequence[Type] = ()

    def change_mood(self) -> None:
        self.sizes, self.ranks = self.choice(_MOODS)
        self.elements = ()
        self.habits: dict[Any, Any] = {}  # see communication.collectives.habitual


def is_hlo(op: OpDef) -> bool:
    return op.constant_op == "stablehlo.constant" or op.name.startswith(("stablehlo.", "chlo."))


def fresh_type(random: Random, op: OpDef, kinds: frozenset[str]) -> Type:
    kinds = kinds & sampling.NUMBERS or sampling.NUMBERS
    if is_hlo(op):
        return types.tensor(sampling.shape(random), sampling.element(random, kinds - {"index"} or kinds, unsigned=True))
    made = sampling.scalar_or_tensor(random, None, kinds)
    assert made is not None
    return made


def sample(op: OpDef, random: Random, wanted: Type | None) -> Sample:
    """A use of the op that is likely to be valid, with every required attribute. Raises one of MISFIT."""
    require(wanted is None or (wanted.size or 0) <= _LARGEST_SAMPLED, "samplers are for small types")
    drawn = op.sample(random, wanted) if op.sample else _guess(op, random, wanted)
    if drawn is None:
        raise IllTyped(f"{op.name} cannot give {wanted}")
    attrs = dict(drawn.attrs)
    for name, kind in op.attributes.items():
        if name in attrs or name in op.derived:
            continue
        if kind.choices and (kind.default is REQUIRED or random.random() < 0.4):
            attrs[name] = random.choice(kind.choices)
        elif kind.default is REQUIRED:
            attrs[name] = random.choice(kind.samples) if kind.samples else kind.read(random.choice(_ATTRIBUTE_TEXTS))
    return drawn._replace(attrs=attrs)


def _guess(op: OpDef, random: Random, wanted: Type | None) -> Sample:
    """For an op without a sampler: one shape throughout, and mostly one element type."""
    result = wanted or fresh_type(random, op, op.gives or op.takes)
    if wanted is None and op.gives and random.random() < 0.3:
        result = result.with_element(I1)
    converts = op.gives is not None and (result.element.kind not in op.takes or random.random() < 0.7)
    operand = result.with_element(fresh_type(random, op, op.takes).element) if converts else result
    operands = [operand] * (op.arity + (random.randint(0, 2) if op.variadic else 0))
    if op.arity == 3 and random.random() < 0.5:
        operands[0] = operand.with_element(I1)
    return Sample({}, operands, result)


def draw_flags(op: OpDef, random: Random) -> frozenset[str]:
    chance = random.choice((0, 0, 0.5, 0.5, 1) if len(op.flags) < 4 else (0, 0, 0, 0.15, 0.5, 1))
    return frozenset(flag for flag in op.flags if random.random() < chance)


@lru_cache(maxsize=1024)
def _edges(element: Type, width: int) -> Sequence[Number]:
    return numbers.edges(element)


def draw_number(element: Type, random: Random, related: Sequence[Number] = (), moderate: bool = False) -> Number:
    """Small, at an edge, a power of two or a mask, or close kin to one of the related numbers."""
    chance, width = random.random(), element.width
    value: Number
    if chance < 0.3 and (kin := numbers.neighbours(element, random.choices(related, k=2) if related else ())):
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


def takes_extent(user: Head, position: int) -> bool:
    """Whether an operand is likely a size or an index."""
    type, op = user.operand_types[position], user.op
    if "elementwise" in op.classes or op.name.startswith(("arith.", "index.")) or not type.is_integer:
        return False
    return type.is_index or (position > 0 and any(word in op.name for word in ("dynamic", "gather", "scatter")))


class Nursery:
    """Makes the terms of one instance, sharing equal ones as the engine does."""

    def __init__(self, random: Random, related: Sequence[Number] = (), moderate: bool = False) -> None:
        self.random, self.related, self.moderate = random, list(related), moderate
        self.made: dict[Any, Term] = {}

    def term(self, head: Head, args: Sequence[Term] = ()) -> Term:
        self.related += [each.width for each in head.types if each.is_integer and each.width not in self.related]
        return self.made.setdefault((head, *args), Term(head, tuple(args)))

    def leaf(self, type: Type) -> Term:
        require(type.kind != "results", "several results are no value")
        made = leaf(type)
        return self.made.setdefault(made, made)

    def constant(self, value: Constant, user: OpDef) -> Term:
        require(is_hlo(user) or not value.type.is_unsigned, "only StableHLO has unsigned constants")
        self.related += [] if value.value is None else [value.value] * 3
        return self.term(constant_head(value, user.constant_op))

    def draw_constant(self, type: Type, user: Head, extent: bool, splat: bool) -> Constant:
        # Only where nothing is allocated from it may an index be huge.
        if extent and type.is_integer and (not user.type.is_static or self.random.random() < 0.8):
            return draw_extent(type, self.random, user, splat)
        widths = [each.width for each in (*user.types, *user.operand_types) if each.is_integer]
        return draw_constant(type, self.random, [*self.related, *widths], splat, self.moderate)

    def any_term(self, type: Type, user: Head, extent: bool, ops: Sequence[OpDef], depth: int) -> Term:
        """A value, a constant, a term made before, or an op on such terms."""
        random = self.random
        chance = random.random()
        if chance < 0.1 and (known := [each for each in self.made.values() if each.type is type]):
            return random.choice(known)
        for _ in range(12 if depth and ops and chance > 0.3 else 0):
            with suppress(*MISFIT):
                head = draw_head(random.choice(ops), random, type)
                operands = enumerate(head.operand_types)
                deeper = [self.any_term(t, head, extent or takes_extent(head, n), ops, depth - 1) for n, t in operands]
                return self.term(head, deeper)
        with suppress(*MISFIT):
            if random.random() < 0.45:
                return self.constant(self.draw_constant(type, user, extent, random.random() < 0.6), user.op)
        return self.leaf(type)


def draw_head(op: OpDef, random: Random, wanted: Type | None, fixed: Mapping[str, Any] | None = None) -> Head:
    """Raises one of MISFIT."""
    drawn = sample(op, random, wanted)
    attrs = {"flags": draw_flags(op, random), **drawn.attrs, **(fixed or {})}
    return make_head(op, attrs, drawn.operands, wanted or drawn.result)
