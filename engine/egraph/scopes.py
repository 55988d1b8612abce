"""Where terms live: one scope per block."""

from congrue.engine.ir.nodes import Block, Op
from congrue.engine.terms import Term

# A nested region may be a loop's, so work in it counts this many times that of the block around it.
NESTING_WEIGHT = 100
MOST_WEIGHT = NESTING_WEIGHT**3


class Scope:
    __slots__ = ("block", "home", "is_open", "number", "steps", "unit", "weight")

    def __init__(self, block: Block, home: Scope | None, weight: int, unit: int, number: int) -> None:
        self.block = block
        self.number = number  # a block comes after those that dominate it
        self.home: Scope = home or self  # the entry block of the nearest isolated region, where constants go
        self.weight = weight
        self.unit = unit  # which function of the batch
        self.is_open = True  # it dominates the block being encoded
        # In source order: a floating op with its term, or an op that stays with the terms of its operands.
        self.steps: list[tuple[Op, Term | list[Term]]] = []
