"""Guards on the known bits and bounds of integers, in the terms of `arith`."""

from congrue.engine.analysis import ranges
from congrue.engine.analysis.facts import range_of
from congrue.engine.dialects.arith import integers
from congrue.engine.ir.types import I8, I64, INDEX, integer, tensor
from congrue.engine.language import prelude
from congrue.engine.language.helpers import helper
from congrue.engine.terms import Term, constant, leaf, term

_SIZES = frozenset({"tensor.dim", "shape.dim", "shape.num_elements", "shape.get_extent"})
_LOOKAHEAD = 4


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
    """The answer of `cmpi`, where the bits and bounds leave only one, or the polynomials of sizes do."""
    answer = ranges.compare(*integers.relation(predicate), range_of(x), range_of(y))
    if answer is None and x.type in (INDEX, I64) and (_is_near_size(x) or _is_near_size(y)):
        from congrue.engine.analysis import size_bounds, sizes

        return size_bounds.compare(*integers.relation(predicate), sizes.size(x), sizes.size(y), x.type)
    return answer


def _is_near_size(x: Term, depth: int = _LOOKAHEAD) -> bool:
    """Other arithmetic is not worth loading that analysis for."""
    if x.key in _SIZES:
        return True
    return depth > 0 and len(x.args) < 3 and any(_is_near_size(arg, depth - 1) for arg in x.args)


@helper
def some_comparison_of_sizes() -> Term:
    """For examples: of two sums, products or quotients of one tensor's sizes."""
    random = prelude.EXAMPLE_RANDOM.get()
    x, type = leaf(tensor([None, None, random.choice((1, 2, 4))], I8)), random.choice((INDEX, I64))
    sizes = [term("tensor.dim", x, constant(INDEX, axis)) for axis in range(2)]
    sizes = sizes if type is INDEX else [term("arith.index_cast", each, type=type) for each in sizes]
    atoms = [*sizes, *sizes, leaf(type), *(constant(type, number) for number in (0, 1, 2, -1, 1 << 30))]

    def polynomial(depth: int) -> Term:
        name = random.choice(("addi", "addi", "muli", "muli", "muli", "subi", "divsi", "shli"))
        return term(f"arith.{name}", polynomial(depth - 1), random.choice(atoms)) if depth else random.choice(sizes)

    left, right = polynomial(random.randrange(3)), random.choice((polynomial(1), polynomial(2), *atoms))
    return term("arith.cmpi", left, right, predicate=random.choice(("eq", "ne", "slt", "sle", "sge", "ult", "uge")))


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
