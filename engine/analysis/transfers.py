"""Transfer functions: what is known about an op's result, given what is known about its operands.

An op's entry names one as its `transfer`, and ops that mean the same share it. Each function takes the op's head and a
fact for each operand. tests/engine/analysis/test_transfers.py holds every entry's to the op's meaning.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any

from congrue.engine.analysis import ranges
from congrue.engine.analysis.ranges import Range, make, reads_signed, spanning
from congrue.engine.analysis.signs import Sign
from congrue.engine.ir.types import INDEX, Type
from congrue.engine.ops import lookup

if TYPE_CHECKING:
    from congrue.engine.heads import Head

type Fact = Range | Sign | None  # for integers, for floats, and for all else


@dataclass(frozen=True, slots=True)
class Transfer:
    integers: Callable[..., Range] | None = None  # for an integer result, unless the last operand is no integer
    floats: Callable[..., Sign] | None = None  # for a float result
    # It seldom learns anything unless something is known about this many of its last two operands.
    needs: int = 1
    reads_types: bool = False  # it needs no fact about an operand, so `integers` serves whatever they hold
    of_equal_operands: Transfer | None = None  # takes its place where the first two operands are one value


def _anything(head: Head) -> Range:
    return make(head.type)


def _by_type(signed: Transfer, unsigned: Transfer) -> Transfer:
    """For an op that takes the sign from its first operand's type."""

    def integers(head: Head, *facts: Range) -> Range:
        chosen = (signed if reads_signed(head.operand_types[0]) else unsigned).integers
        assert chosen is not None
        return chosen(head, *facts)

    return replace(signed, integers=integers)


# Constants, and ops that only move elements


def _integer_constant(head: Head) -> Range:
    value = head.attrs["value"]
    if value.bits is not None:
        return make(head.type, value.bits, value.bits)
    if not (value.is_decoded and head.type.size):
        return _anything(head)
    array = value.array()
    return spanning(head.type, int(array.min()), int(array.max()))


def _float_constant(head: Head) -> Sign:
    value = head.attrs["value"]
    if (number := value.value) is not None:
        return Sign.of(number)
    if not value.is_decoded:
        return Sign.ANY
    array = value.array()
    return Sign.ANY if any(array[array == 0].tobytes()) else Sign.NOT_NEGATIVE_ZERO  # +0 has no bit set.


def picking(operands: slice, needs: int = 1) -> Transfer:
    """For an op each of whose elements is an element of one of these operands."""

    def either(head: Head, *facts: Any) -> Any:
        return reduce(type(facts[operands][0]).join, facts[operands])

    return Transfer(either, either, needs)


def counting(dimension: str) -> Transfer:
    """For an op whose elements are their own indices along the dimension that this attribute names."""
    return Transfer(
        lambda head: spanning(head.type, 0, max(head.type.shape[head.attrs[dimension]] - 1, 0)),
        lambda head: Sign.NOT_NEGATIVE,
        needs=0,
    )


def most_dynamic_elements(type: Type) -> int:
    """The greatest product of a tensor's dynamic sizes. As in NumPy, that of all its sizes but 0 fits an index.

    Not so for one with an encoding, which may be sparse. There it bounds each size alone.
    """
    return ranges.full(INDEX.width).most // (1 if type.encoding else math.prod(filter(None, type.shape)))


def _size(head: Head, *facts: Fact) -> Range:
    type = head.operand_types[0]
    return spanning(head.type, 0, max([most_dynamic_elements(type), *filter(None, type.shape)]))


SIZE = Transfer(_size, needs=0, reads_types=True)  # of its first operand
RANK = Transfer(lambda head, x: spanning(head.type, 0, ranges.full(INDEX.width).most), needs=0, reads_types=True)
CONSTANT = Transfer(_integer_constant, _float_constant, needs=0)
MOVES_FIRST = picking(slice(1))
MOVES_ANY = picking(slice(None))
SELECT = picking(slice(1, None), needs=2)


# Sums and products


def _trailing_zeros(x: Range) -> int:
    return max((x.may & -x.may).bit_length() - 1, 0)


def _add(head: Head, a: Range, b: Range) -> Range:
    may = a.may | b.may if not a.may & b.may else -1 << min(_trailing_zeros(a), _trailing_zeros(b))
    return make(head.type, may, 0, (a.low + b.low, a.high + b.high), (a.least + b.least, a.most + b.most))


def _subtract(head: Head, a: Range, b: Range) -> Range:
    may = -1 << min(_trailing_zeros(a), _trailing_zeros(b))
    return make(head.type, may, 0, (a.low - b.high, a.high - b.low), (a.least - b.most, a.most - b.least))


def _multiply(head: Head, a: Range, b: Range) -> Range:
    corners = [x * y for x in (a.least, a.most) for y in (b.least, b.most)]
    may = -1 << _trailing_zeros(a) + _trailing_zeros(b)
    return make(head.type, may, 0, (a.low * b.low, a.high * b.high), (min(corners), max(corners)))


def _not_negative(fact: Fact, signed: bool) -> bool:
    return fact.bounds(signed)[0] >= 0 if isinstance(fact, Range) else fact is Sign.NOT_NEGATIVE


def _unless_negative(head: Head, *facts: Fact) -> Sign:
    """The result is not negative if no operand is. Those may be integers too."""
    is_kept = all(map(_not_negative, facts, map(reads_signed, head.operand_types)))
    return Sign.NOT_NEGATIVE if is_kept else Sign.ANY


def _never_negative_zero(head: Head, *facts: Fact) -> Sign:
    return max(_unless_negative(head, *facts), Sign.NOT_NEGATIVE_ZERO)


def _add_floats(head: Head, a: Sign, b: Sign) -> Sign:
    """Only -0 + -0 is -0."""
    return max(min(a, b), min(max(a, b), Sign.NOT_NEGATIVE_ZERO))


def _absolute(head: Head, x: Range) -> Range:
    return make(head.type, unsigned=(max(0, x.least, -x.most), max(-x.least, x.most)))


NOT_NEGATIVE = Transfer(floats=lambda head, *facts: Sign.NOT_NEGATIVE, needs=0)
KEEPS_SIGN = Transfer(floats=_unless_negative)
ADD = Transfer(_add, _add_floats, needs=2)
SUBTRACT = Transfer(_subtract, lambda head, a, b: min(a, Sign.NOT_NEGATIVE_ZERO), needs=2)
NEGATE = Transfer(lambda head, x: _subtract(head, spanning(head.type, 0), x))
ABSOLUTE = replace(NOT_NEGATIVE, integers=_absolute)
MULTIPLY = Transfer(_multiply, _unless_negative, of_equal_operands=replace(NOT_NEGATIVE, integers=_multiply))
SUM_OF_PRODUCTS = Transfer(floats=_never_negative_zero)  # Such a sum starts from +0.


def folding(body: str, initial: int, folded: int) -> Transfer:
    """For an op that combines the elements of one operand with those of another, by the op that a payload names.

    Each result takes in at least one initial element, in any order and grouping.
    """

    def floats(head: Head, *facts: Sign) -> Sign:
        name = head.attrs[body]
        op = lookup(name) if isinstance(name, str) else None
        combine = op and op.transfer and op.transfer.floats
        if not combine or not isinstance(facts[initial], Sign):
            return Sign.ANY
        result, partial = facts[initial], facts[folded]
        for _ in Sign:  # A fact can get weaker only so often.
            partial = min(partial, result, combine(head, partial, partial))
            result = min(result, combine(head, result, partial), combine(head, partial, result))
        return result

    return Transfer(floats=floats)


# Quotients and remainders


def _truncated(a: int, b: int) -> int:
    return a // b if a >= 0 else -(-a // b)


def _signed_quotient(rounded: Callable[[int, int], int]) -> Transfer:
    def integers(head: Head, a: Range, b: Range) -> Range:
        if b.least <= 0:
            return _anything(head)
        return spanning(head.type, *[rounded(x, y) for x in (a.least, a.most) for y in (b.least, b.most)])

    return Transfer(integers, _unless_negative)


def _signed_remainder(head: Head, a: Range, b: Range) -> Range:
    size = max(-b.least, b.most, 1) - 1
    return make(head.type, signed=(max(min(a.least, 0), -size), min(max(a.most, 0), size)))


def _by_positive(division: Transfer) -> Transfer:
    """For a division that has some result even where the divisor is 0, or where it overflows."""

    def integers(head: Head, a: Range, b: Range) -> Range:
        assert division.integers is not None
        return division.integers(head, a, b) if b.bounds(reads_signed(head.type))[0] > 0 else _anything(head)

    return replace(division, integers=integers)


DIVIDE_SIGNED = _signed_quotient(_truncated)
DIVIDE_FLOOR = _signed_quotient(operator.floordiv)
DIVIDE_CEILING = _signed_quotient(lambda a, b: -(-a // b))
DIVIDE_UNSIGNED = Transfer(
    lambda head, a, b: make(head.type, unsigned=(a.low // (b.high or 1), a.high // (b.low or 1)))
)
DIVIDE = _by_positive(_by_type(DIVIDE_SIGNED, DIVIDE_UNSIGNED))
REMAINDER_SIGNED = Transfer(_signed_remainder)
REMAINDER_UNSIGNED = Transfer(lambda head, a, b: make(head.type, unsigned=(0, min(a.high, (b.high or 1) - 1))))
REMAINDER = _by_positive(_by_type(REMAINDER_SIGNED, REMAINDER_UNSIGNED))


# Order


def _extreme(pick: Callable[[int, int], int], signed: bool) -> Transfer:
    def integers(head: Head, a: Range, b: Range) -> Range:
        return spanning(head.type, *map(pick, a.bounds(signed), b.bounds(signed)))

    def floats(head: Head, a: Sign, b: Sign) -> Sign:
        return Sign.NOT_NEGATIVE if pick(a, b) == Sign.NOT_NEGATIVE else min(a, b)

    return Transfer(integers, floats)


def _clamp(head: Head, *facts: Range) -> Range:
    lows, values, highs = (each.bounds(reads_signed(head.type)) for each in facts)
    return spanning(head.type, *map(min, map(max, lows, values), highs))


def comparing(relation: Callable[[Head], tuple[str, bool] | None]) -> Transfer:
    """For a comparison. `relation` gives its name, as `ranges.compare` takes it, and whether it is signed."""

    def integers(head: Head, a: Range, b: Range) -> Range:
        asked = relation(head)
        answer = ranges.compare(*asked, a, b) if asked else None
        return _anything(head) if answer is None else spanning(head.type, int(answer))

    return Transfer(integers, needs=2)


MAXIMUM_SIGNED, MAXIMUM_UNSIGNED = _extreme(max, True), _extreme(max, False)
MINIMUM_SIGNED, MINIMUM_UNSIGNED = _extreme(min, True), _extreme(min, False)
MAXIMUM = _by_type(MAXIMUM_SIGNED, MAXIMUM_UNSIGNED)
MINIMUM = _by_type(MINIMUM_SIGNED, MINIMUM_UNSIGNED)
CLAMP = Transfer(_clamp)  # The operands are the lower bound, the value and the upper bound.


# Bits. A shift by the width or more either shifts every bit out or gives poison.


def _sign_extended(bits: int, width: int) -> int:
    return bits - (bits >> width - 1 << width) if width else 0


def _xor(head: Head, a: Range, b: Range) -> Range:
    return make(head.type, (a.may | b.may) & ~(a.must & b.must), a.must & ~b.may | b.must & ~a.may)


def _shift_left(head: Head, a: Range, amount: Range) -> Range:
    by = amount.value
    if by is None or by >= head.type.width:
        return make(head.type, -1 << _trailing_zeros(a))
    return make(head.type, a.may << by, a.must << by, (a.low << by, a.high << by), (a.least << by, a.most << by))


def _shift_right_unsigned(head: Head, a: Range, amount: Range) -> Range:
    by = min(amount.low, head.type.width)
    if amount.value is None:
        return make(head.type, unsigned=(0, a.high >> by))
    return make(head.type, a.may >> by, a.must >> by, (a.low >> by, a.high >> by))


def _shift_right_signed(head: Head, a: Range, amount: Range) -> Range:
    if amount.value is None:
        return make(head.type, signed=(min(a.least, 0), max(a.most, -1)))
    width = head.type.width
    by = min(amount.low, width)
    may, must = _sign_extended(a.may, width) >> by, _sign_extended(a.must, width) >> by
    return make(head.type, may, must, signed=(a.least >> by, a.most >> by))


AND = Transfer(lambda head, a, b: make(head.type, a.may & b.may, a.must & b.must, (0, min(a.high, b.high))))
OR = Transfer(lambda head, a, b: make(head.type, a.may | b.may, a.must | b.must))
XOR = Transfer(_xor, needs=2)
SHIFT_LEFT = Transfer(_shift_left)
SHIFT_RIGHT_SIGNED = Transfer(_shift_right_signed)
SHIFT_RIGHT_UNSIGNED = Transfer(_shift_right_unsigned)
COUNT_BITS = Transfer(lambda head, x: make(head.type, unsigned=(0, head.type.width)), needs=0)


# Conversions


def _resize_signed(head: Head, x: Range) -> Range:
    width, bounds = head.operand_types[0].width, (x.least, x.most)
    return make(head.type, _sign_extended(x.may, width), _sign_extended(x.must, width), bounds, bounds)


def _convert_integer(head: Head, x: Range) -> Range:
    if head.type.is_bool:  # This is a test for zero, and no truncation.
        return _anything(head)
    if reads_signed(head.operand_types[0]):
        return _resize_signed(head, x)
    return make(head.type, x.may, x.must, (x.low, x.high))


def _convert_to_float(head: Head, x: Fact) -> Sign:
    """A negative float may round to -0, but an integer may not."""
    return _never_negative_zero(head, x) if isinstance(x, Range) else _unless_negative(head, x)


RESIZE_SIGNED = Transfer(_resize_signed, needs=0)
RESIZE_UNSIGNED = Transfer(lambda head, x: make(head.type, x.may, x.must, (x.low, x.high)), needs=0)
TRUNCATE = Transfer(lambda head, x: make(head.type, x.may, x.must, (x.low, x.high), (x.least, x.most)))
CONVERT = Transfer(_convert_integer, _convert_to_float, needs=0)
