"""Small random types and attributes, for the `sample` functions of the dialect tables.

Everything is tiny, and special cases (unit sizes, identities, repeats) are far more frequent than chance would
make them, because rules fire and go wrong there. A random source may have favourite `sizes`, `ranks` and `elements`:
a wrong permutation keeps its type, and so shows, only where all sizes are equal.
"""

import math
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from congrue.engine.ir import types
from congrue.engine.ir.types import Shape, Type, parse_type

if TYPE_CHECKING:
    from random import Random

_LARGEST_DIVISOR = 4096  # that is searched for
NUMBERS = frozenset({"int", "index", "float"})

_FLOATS = ("f32", "f32", "f32", "f16", "f16", "bf16", "f64", "f8E5M2", "f8E4M3FN")
_SIGNLESS = ("i1", "i1", "i2", "i4", "i4", "i8", "i8", "i8", "i16", "i32", "i32", "i64")
_STABLEHLO = ("i1", "i1", "i4", "i8", "i8", "i16", "i32", "i32", "i64", "ui4", "ui8", "ui8", "ui32", "ui64")


def element(random: Random, kinds: Collection[str] = NUMBERS, unsigned: bool = False) -> Type:
    """An element type of one of the kinds int, index and float. `unsigned` adds StableHLO's `ui` types."""
    liked = [each for each in getattr(random, "elements", ()) if each.kind in kinds]
    if liked := [
        each for each in liked if (each.text in _STABLEHLO or each.is_float if unsigned else not each.is_unsigned)
    ]:
        return random.choice(liked)
    weighted = [kind for kind in ("int", "int", "int", "float", "float", "float", "index") if kind in kinds]
    names = {"int": _STABLEHLO if unsigned else _SIGNLESS, "float": _FLOATS, "index": ("index",)}
    return parse_type(random.choice(names[random.choice(weighted)]))


def size(random: Random, empty: bool = True) -> int:
    """From 1 to 4, and now and then 0."""
    if liked := getattr(random, "sizes", None):
        return random.choice(liked)
    return 0 if empty and random.random() < 0.03 else random.choice((1, 1, 2, 2, 2, 3, 3, 4))


def shape(random: Random, rank: int | None = None, dynamic: bool = False, least_rank: int = 0) -> Shape:
    """Of rank 0 to 3 unless given, often square. With `dynamic`, some sizes are None in half of the shapes."""
    if rank is None:
        rank = max(least_rank, random.choice(getattr(random, "ranks", None) or (0, 1, 1, 2, 2, 2, 3, 3)))
    sizes = (size(random),) * rank if random.random() < 0.2 else tuple(size(random) for _ in range(rank))
    return blur(random, sizes) if dynamic else sizes


def blur(random: Random, sizes: Sequence[int | None]) -> Shape:
    """The sizes as they are, or with some of them dynamic."""
    chance = random.choice((0, 0, 0.5, 1))
    return tuple(None if random.random() < chance else each for each in sizes)


def sharpen(random: Random, sizes: Sequence[int | None]) -> tuple[int, ...]:
    """The sizes, with a number for each dynamic one."""
    return tuple(size(random) if each is None else each for each in sizes)


def tensor(
    random: Random,
    wanted: Type | None = None,
    kinds: Collection[str] = NUMBERS,
    *,
    unsigned: bool = False,
    dynamic: bool = False,
    least_rank: int = 0,
) -> Type | None:
    """A ranked tensor type: `wanted` if it is such a type, None if it is not, and a new one if nothing is wanted."""
    if wanted is None:
        return types.tensor(shape(random, None, dynamic, least_rank), element(random, kinds, unsigned))
    fits = (
        wanted.kind == "tensor"
        and wanted.is_ranked
        and wanted.element.kind in kinds
        and len(wanted.shape) >= least_rank
        and (dynamic or wanted.is_static)
    )
    return wanted if fits else None


def scalar_or_tensor(random: Random, wanted: Type | None = None, kinds: Collection[str] = NUMBERS) -> Type | None:
    """A type for `arith` and `math`: mostly a scalar. `wanted` if its elements fit, None if they do not."""
    if wanted is not None:
        return wanted if wanted.element.kind in kinds and not wanted.is_unsigned else None
    chosen = element(random, kinds)
    return chosen if random.random() < 0.8 else types.tensor(shape(random, dynamic=True), chosen)


def permutation(random: Random, length: int) -> tuple[int, ...]:
    """The identity one time in four."""
    return tuple(range(length) if random.random() < 0.25 else random.sample(range(length), length))


def subset(random: Random, length: int, count: int | None = None, ordered: bool = True) -> tuple[int, ...]:
    """Distinct numbers below `length`; in increasing order if `ordered`, else in any."""
    chosen = random.sample(range(length), random.randint(0, length) if count is None else count)
    return tuple(sorted(chosen) if ordered else chosen)


def factors(random: Random, product: int, count: int) -> tuple[int, ...]:
    """`count` sizes, at least one, that multiply to `product`."""
    sizes = []
    for _ in range(count - 1):
        small = [each for each in range(1, min(math.isqrt(product), _LARGEST_DIVISOR) + 1) if product % each == 0]
        divisors = sorted({*small, *(product // each for each in small)})
        sizes.append(random.choice(divisors) if product else size(random))
        product //= sizes[-1] or 1
    return tuple(random.sample([*sizes, product], count))


def parts(random: Random, total: int, count: int) -> tuple[int, ...]:
    """`count` sizes, at least one and possibly zero, that add up to `total`."""
    cuts = [0, *sorted(random.randint(0, total) for _ in range(count - 1)), total]
    return tuple(end - start for start, end in pairwise(cuts))
