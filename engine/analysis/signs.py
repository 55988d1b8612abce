"""What is known about the sign of a float."""

import math
from enum import IntEnum


class Sign(IntEnum):
    """What holds for every element that is not poison. Each says more than the one before it."""

    ANY = 0
    NOT_NEGATIVE_ZERO = 1
    NOT_NEGATIVE = 2  # +0, a positive number, or a NaN whose sign is clear or was left open by arithmetic

    @staticmethod
    def of(number: float) -> Sign:
        if number >= 0 and math.copysign(1, number) > 0:
            return Sign.NOT_NEGATIVE
        return Sign.ANY if number == 0 else Sign.NOT_NEGATIVE_ZERO

    def meet(self, other: Sign) -> Sign:
        """The fact about a value of which both are true."""
        return max(self, other)

    def join(self, other: Sign) -> Sign:
        """The fact about a value of which either is true."""
        return min(self, other)
