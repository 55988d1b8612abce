"""Work is counted, so that a verdict is the same on a busy machine. The clock can only leave a pair unjudged."""

import math
import time

# One unit of effort, which takes about a second on an idle core, buys either of these.
STEPS = 8000
RESOURCES = 2_000_000  # of Z3's `rlimit`

ELEMENTS_PER_STEP = 12_000
INSTRUCTIONS_PER_STEP = 1_500_000  # of a compiled loop, before LLVM has simplified it


class OutOfTime(Exception):
    pass


class OutOfWork(Exception):
    pass


class OverlongBatch(Exception):
    pass


class Budget:
    """A step is one op on a small batch."""

    def __init__(self, deadline: float = math.inf) -> None:
        self.deadline = deadline
        self.steps = 0.0
        self.most = math.inf
        self.batch_end = math.inf  # past this a batch is dropped, unless it has shown a difference

    def after(self, effort: float) -> float:
        """What `steps` will be when this much more is spent."""
        return self.steps + effort * STEPS

    def spend(self, steps: float) -> None:
        self.steps += steps
        if self.steps > self.most:
            raise OutOfWork
        if self.steps > self.batch_end:
            raise OverlongBatch
        if time.monotonic() > self.deadline:
            raise OutOfTime
