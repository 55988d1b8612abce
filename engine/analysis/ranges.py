"""The known bits and the bounds of an integer, which are one fact since each sharpens the other."""

from functools import lru_cache
from typing import NamedTuple

from congrue.engine.ir.types import Type

Bounds = tuple[int, int]


class Range(NamedTuple):
    """What holds for every element that is not poison."""

    may: int  # the bits that may be set
    must: int  # those that are
    low: int  # unsigned bounds
    high: int
    least: int  # signed bounds
    most: int

    @property
    def value(self) -> int | None:
        """The bits of every element, if they are all known."""
        return self.low if self.low == self.high else None

    def bounds(self, signed: bool) -> Bounds:
        return (self.least, self.most) if signed else (self.low, self.high)

    def meet(self, other: Range) -> Range:
        """The fact about a value of which both are true."""
        unsigned = max(self.low, other.low), min(self.high, other.high)
        signed = max(self.least, other.least), min(self.most, other.most)
        return Range(self.may & other.may, self.must | other.must, *unsigned, *signed)

    def join(self, other: Range) -> Range:
        """The fact about a value of which either is true."""
        unsigned = min(self.low, other.low), max(self.high, other.high)
        signed = min(self.least, other.least), max(self.most, other.most)
        return Range(self.may | other.may, self.must & other.must, *unsigned, *signed)


def reads_signed(type: Type) -> bool:
    """How an op that takes the sign from its operand's type reads the bits."""
    return not (type.is_unsigned or type.is_bool)


@lru_cache(maxsize=1024)
def full(width: int) -> Range:
    """The fact that says nothing."""
    ones = (1 << width) - 1
    return Range(ones, 0, 0, ones, -(ones + 1 >> 1), ones >> 1)


def make(
    type: Type, may: int = -1, must: int = 0, unsigned: Bounds | None = None, signed: Bounds | None = None
) -> Range:
    """All that follows from these bits and bounds. Bounds beyond the type may have wrapped, and say nothing."""
    ones, _, _, _, least, most = full(type.width)
    may, must, sign = may & ones, must & ones, -least
    low, high = must, may
    if unsigned and unsigned[0] >= 0 and unsigned[1] <= ones:
        low, high = max(low, unsigned[0]), min(high, unsigned[1])
    if signed and least <= signed[0] and signed[1] <= most:
        least, most = signed
        if least >= 0 or most < 0:
            low, high = max(low, least & ones), min(high, most & ones)
    if high < sign or low >= sign:
        shift = 2 * sign * (low >= sign)
        least, most = max(least, low - shift), min(most, high - shift)
    varying = (1 << (low ^ high).bit_length()) - 1
    return Range(may & (high | varying), must | low & ~varying, low, high, least, most)


def spanning(type: Type, *numbers: int) -> Range:
    """The fact about a value that lies between the least and the greatest of these, before it wraps."""
    bounds = min(numbers), max(numbers)
    return make(type, unsigned=bounds, signed=bounds)


def compare(relation: str, signed: bool, a: Range, b: Range) -> bool | None:
    """Whether `eq`, `ne`, `lt`, `le`, `gt` or `ge` holds, if the facts leave only one answer."""
    if relation in ("eq", "ne"):
        apart = a.high < b.low or b.high < a.low or a.most < b.least or b.most < a.least
        if apart or a.must & ~b.may or b.must & ~a.may:
            return relation == "ne"
        return relation == "eq" if a.low == a.high == b.low == b.high else None
    left, right = a.bounds(signed), b.bounds(signed)
    if relation[0] == "g":
        left, right = right, left
    strict = relation[1] == "t"
    return True if left[1] + strict <= right[0] else False if left[0] + strict > right[1] else None
