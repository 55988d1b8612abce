"""The unit of compilation: a loop op or the blocks of a natural loop, with the values that enter and leave it."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from congrue.engine.ir.dominance import natural_loops
from congrue.engine.ir.nodes import Block, Op, Region, Value, references
from congrue.engine.ir.types import Type
from congrue.engine.memory import cached_for_run
from congrue.engine.ops import lookup

_LARGEST_IN_VARIABLES = 16
_CONSTANTS = ("constant", ".const", ".zero")
_GLOBALS = (".get_global", ".addressof")


class Loop:
    def __init__(
        self, op: Op | None, blocks: Sequence[Block] = (), outside: dict[Value, set[Block]] | None = None
    ) -> None:
        """`outside` has the blocks that use each value of the region."""
        self.op, self.blocks, self._users = op, blocks, outside or {}
        self.parameters = blocks[0].arguments if blocks else []
        self.kernels: dict[Any, Any] = {}  # by the form of the inputs; None where there can be none
        self.ops: list[Op] = []  # at any depth, and in callees
        self.hoisted: list[Op] = []  # the interpreter runs these first, as they name memory
        self.constants: list[Value] = []
        self.captured: list[Value] = []

    def analyse(self, symbol: Callable[[str], Op | None]) -> None:
        if self.ops:
            return
        ops = [self.op] if self.op else [op for block in self.blocks for op in block.ops]
        blocks, callees = list(self.blocks), set[Op]()
        for op in ops:
            called = {each for name in references(op) if (each := symbol(name)) and any(each.regions)} - callees
            called = called if "call" in op.name else set()
            callees |= called
            inner = [block for each in (op, *called) for region in each.regions for block in region]
            blocks += inner
            ops += (each for block in inner for each in block.ops)
        self.hoisted = [op for op in ops if op.name.endswith(_GLOBALS)]
        defined = {each for block in blocks for each in block.arguments}
        defined.update(each for op in ops if not op.name.endswith(_GLOBALS) for each in op.results)
        for value in dict.fromkeys(each for op in ops for each in _uses(op) if each not in defined):
            (self.constants if _is_constant(value) else self.captured).append(value)
        self.ops = ops

    @cached_property
    def escaping(self) -> dict[Block, list[Value]]:
        """The values of each block that are used after the loop."""
        inside, nobody = set(self.blocks), set[Block]()
        return {
            block: [
                value
                for value in (
                    *block.arguments,
                    *(each for op in block.ops if op not in self.hoisted for each in op.results),
                )
                if not self._users.get(value, nobody) <= inside
            ]
            for block in self.blocks
        }


def is_large_tensor(type: Type) -> bool:
    """Whether it is too large to have a variable for each element."""
    return type.kind == "tensor" and (not type.is_static or math.prod(type.shape) > _LARGEST_IN_VARIABLES)


def _is_constant(value: Value) -> bool:
    """Whether it is the same in every run, which an unknown op's result is not, whatever the op is called."""
    op = value.op
    entry = lookup(op.name) if op and not op.operands and op.name.endswith(_CONSTANTS) else None
    return entry is not None and entry.meaning is not None and value.type.is_static and not is_large_tensor(value.type)


def _uses(op: Op) -> Sequence[Value]:
    """An extension may skip the rounding of a truncation, and then reads what that was given."""
    earlier = op.operands[0].op if op.name == "arith.extf" else None
    return [*op.operands, *earlier.operands] if earlier and earlier.name == "arith.truncf" else op.operands


@cached_for_run(1 << 16)
def loop_of(op: Op) -> Loop:
    return Loop(op)


@cached_for_run(1 << 10)
def loops_in(*region: Block) -> dict[Block, Loop]:
    """By their headers."""
    users: dict[Value, set[Block]] = defaultdict(set)
    for block in region:
        for op in (each for top in block.ops for each in (top, *top.walk())):
            for value in _uses(op):
                users[value].add(block)
    blocks: Region = list(region)
    return {header: Loop(None, body, users) for header, body in natural_loops(blocks).items()}
