"""Counting a program's ops and cost."""

from collections import Counter
from typing import NamedTuple

from congrue.engine.heads import Decoder, Head
from congrue.engine.ir.nodes import Op
from congrue.engine.ops import Work
from congrue.engine.payloads import float_op
from congrue.engine.rewriting.cost import SCALE, Costs

_NOT_COUNTED = ("builtin.module", "func.func")
_TERMINATORS = ("return", "yield", "terminator", "condition", "in_parallel")


class Measure(NamedTuple):
    ops: int  # other than constants, functions, modules and terminators
    cost: float  # of the pure ops, each counted once however often its block runs
    work: Work


def measure(modules: list[Op], costs: Costs) -> Measure:
    heads: Counter[Head] = Counter()
    pending = [(module, Decoder(module)) for module in modules]
    while pending:
        owner, decoder = pending.pop()
        for op in (op for region in owner.regions for block in region for op in block.ops):
            if floating := float_op(op, decoder):
                heads[floating[0]] += 1
            elif op.regions:
                pending.append((op, Decoder(op) if op.name == "builtin.module" else decoder))
    works = [[count * amount for amount in head.op.work(head)] for head, count in heads.items()]
    return Measure(
        sum(is_counted(op) for module in modules for op in module.walk()),
        sum(costs[head] * count for head, count in heads.items()) / SCALE,
        Work(*map(sum, zip(*works))),
    )


def is_counted(op: Op) -> bool:
    last = op.name.rpartition(".")[2]
    return not (op.name in _NOT_COUNTED or last == "constant" or last in _TERMINATORS or op.successors)
