"""Guards on the known bits and bounds of integers, in the terms of `arith`."""

from congrue.engine.analysis import ranges
from congrue.engine.analysis.facts import range_of
from congrue.engine.dialects.arith import integers
from congrue.engine.ir.types import I8, integer
from congrue.engine.language import prelude
from congrue.engine.language.helpers import helper
from congrue.engine.terms import Term, constant, leaf, term


@helper
def may_be_set(x: Term) -> int:
    return range_of(x).may


@helper
def must_be_set(x: Term) -> int:
    return range_of(x).must


@helper
def only_value(x: Term) -> int | None:
    return range_of(x).value


@helper
def is_nonnegative(x: Term) -> bool:
    return range_of(x).least >= 0


@helper
def fits_in(x: Term, width: int, is_signed: bool) -> bool:
    (least, most), room = range_of(x).bounds(is_signed), ranges.full(width).bounds(is_signed)
    return room[0] <= least and most <= room[1]


@helper
def decided(predicate: str, x: Term, y: Term) -> bool | None:
    """The answer of `cmpi`, where the bits and bounds leave only one."""
    return ranges.compare(*integers.relation(predicate), range_of(x), range_of(y))


@helper
def some_integer(depth: int = 2) -> Term:
    """For examples: a random `i8` about which something is likely to be known."""
    random = prelude.EXAMPLE_RANDOM.get()
    number = constant(I8, random.choice((1, 2, 3, 4, 7, 15, 16, 63, 100, 127, -128, -16, -2, random.randrange(256))))
    if (depth < 2 and random.random() < 0.6) or depth == 0:
        return leaf(I8)
    if random.random() < 0.2:
        return random.choice(
            [number, *(term(name, leaf(integer(4)), type=I8) for name in ("arith.extsi", "arith.extui"))]
        )
    name = random.choice([f"arith.{name}" for name, _ in integers.BINARY] + ["arith.andi", "arith.ori"] * 2)
    if name.startswith("arith.sh"):
        number = constant(I8, random.randrange(8))
    return term(name, some_integer(depth - 1), number if random.random() < 0.8 else some_integer(depth - 1))
