"""Watches a run: counts its work, and stops it where a value grows too large."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from congrue.engine.heads import Head
from congrue.engine.ir.nodes import Op
from congrue.engine.semantics.arrays import Array
from congrue.engine.semantics.interpreter import Machine
from congrue.engine.verification.budget import ELEMENTS_PER_STEP, INSTRUCTIONS_PER_STEP, Budget

_MOST_ELEMENTS = 1 << 26  # of one value with a dynamic shape, over all lanes
_ELEMENTS_PER_FUEL = 2  # of a value whose size is drawn: with more fuel a run may also hold more
_ALLOCATING = (".generate", ".empty", ".splat", ".alloc", ".alloca", ".alloc_tensor")


def steps_for(value: Any) -> float:
    """The cost of reading or making a value. One term of Z3's takes as long as a whole op on numbers."""
    return value.data.size / (1 if value.symbolic else ELEMENTS_PER_STEP) if type(value) is Array else 0


class Monitor:
    """Keeps a run within its budget and memory, and takes the usual result wherever there is a choice."""

    choose: Any = None
    stray: Any = None

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.instructions = 0  # that compiled loops have run

    def must_see(self, heads: Sequence[Head], freedoms: Sequence[str]) -> bool:
        """Whether a loop of these ops, or with these freedoms, has to be interpreted."""
        return False

    def rounding(self, ops: Sequence[Op]) -> Hashable:
        """False, or what decides the code that `rounded` writes for a loop of these ops."""
        return False

    def rounded(self, machine: Machine, head: Head, operands: Sequence[Any], meaning: Callable[..., Any]) -> Any:
        """`around`, while a loop is compiled."""
        return meaning(machine, head, *operands)

    def dice(self, cause: str, machine: Machine) -> np.ndarray:
        """For each lane, 64 choices for a compiled loop to take in turn."""
        return np.zeros(machine.lanes, np.uint64)

    def spend(self, instructions: int) -> None:
        self.instructions += instructions
        self.budget.spend(instructions / INSTRUCTIONS_PER_STEP)

    def around(self, machine: Machine, head: Head, operands: Sequence[Any], meaning: Callable[..., Any]) -> Any:
        if not head.type.is_static and head.op.name.endswith(_ALLOCATING):
            sizes = [
                int(each.data.max(initial=0))
                for each in operands
                if not each.rank and not each.symbolic and each.element.is_index
            ]
            if math.prod(max(size, 1) for size in sizes) > _ELEMENTS_PER_FUEL * machine.settings.fuel:
                machine.give_up()
        self.budget.spend(1 + sum(map(steps_for, operands)))
        made = meaning(machine, head, *operands)
        self.budget.spend(steps_for(made))
        if type(made) is Array and made.size * machine.lanes > _MOST_ELEMENTS and not head.type.is_static:
            machine.give_up()
        return made
