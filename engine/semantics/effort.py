"""A limit on the work of a run. It is counted, not timed, so the same things fold on every machine.

The unit is one machine word read or written by NumPy: a few nanoseconds.
"""

from contextvars import ContextVar

import numpy as np

from congrue.engine.semantics import CannotRun

_PER_CALL = 1000
_PER_OBJECT = 40  # an integer of over 64 bits

# What the run may still spend, if it has a limit.
ALLOWANCE: ContextVar[list[int] | None] = ContextVar("allowance", default=None)


def spend(units: int) -> None:
    if (left := ALLOWANCE.get()) is not None:
        left[0] -= _PER_CALL + units
        if left[0] < 0:
            raise CannotRun("the work is past its limit")


def spend_on(data: np.ndarray, width: int = 0) -> None:
    """For one pass over the data. Products of wide integers take quadratic time; fuel limits the work on scalars."""
    if ALLOWANCE.get() is not None and (data.size > 1 or width > 64):
        spend(data.size * (_PER_OBJECT + (width // 64) ** 2 if data.dtype == object else 1))
