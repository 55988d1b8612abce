"""The unit of compilation: a loop op or the blocks of a natural loop, with the values that enter and leave it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from congrue.engine.ir.dominance import natural_loops
from congrue.engine.ir.nodes import Block, Op, Region, Value, references
from congrue.engine.memory import cached_for_run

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
        for value in dict.fromkeys(each for op in ops for each in op.operands if each not in defined):
            is_constant = value.op and value.op.name.endswith(("constant", ".const")) and value.type.is_static
            (self.constants if is_constant else self.captured).append(value)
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


@cached_for_run(1 << 16)
def loop_of(op: Op) -> Loop:
    return Loop(op)


@cached_for_run(1 << 10)
def loops_in(*region: Block) -> dict[Block, Loop]:
    """By their headers."""
    users: dict[Value, set[Block]] = defaultdict(set)
    for block in region:
        for op in (each for top in block.ops for each in (top, *top.walk())):
            for value in op.operands:
                users[value].add(block)
    blocks: Region = list(region)
    return {header: Loop(None, body, users) for header, body in natural_loops(blocks).items()}
