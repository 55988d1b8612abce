"""Counting a program's ops and cost."""

from collections import Counter
from typing import NamedTuple

from congrue.engine.cost import SCALE, Costs
from congrue.engine.heads import Decoder, Head
from congrue.engine.ir.attributes import SYMBOL
from congrue.engine.ir.nodes import Op
from congrue.engine.ops import Work
from congrue.engine.payloads import float_op

_NOT_COUNTED = ("builtin.module", "func.func")
_TERMINATORS = ("return", "yield", "terminator", "condition", "in_parallel")


class Measure(NamedTuple):
    ops: int  # other than constants, functions, modules and terminators
    cost: float  # of the pure ops, each counted once however often its block runs
    work: Work


def measure(modules: list[Op], costs: Costs) -> Measure:
    heads: Counter[Head] = Counter()
    for module in modules:
        heads.update(_heads(module))
    works = [[count * amount for amount in head.op.work(head)] for head, count in heads.items()]
    return Measure(
        sum(is_counted(op) for module in modules for op in module.walk()),
        sum(costs[head] * count for head, count in heads.items()) / SCALE,
        Work(*map(sum, zip(*works))),
    )


def is_counted(op: Op) -> bool:
    last = op.name.rpartition(".")[2]
    return not (op.name in _NOT_COUNTED or last == "constant" or last in _TERMINATORS or op.successors)


def _heads(module: Op) -> Counter[Head]:
    """The pure ops of a module. A function counts once per call, so that inlining it changes nothing."""
    decoder, symbols = Decoder(module), module.symbols()
    own: dict[Op, Counter[Head]] = {}
    calls: dict[Op, list[Op]] = {}
    for top in (op for region in module.regions for block in region for op in block.ops):
        own[top], calls[top], pending = Counter(), [], [top]
        for op in pending:
            if floating := float_op(op, decoder):
                own[top][floating[0]] += 1
            elif op.name == "builtin.module":
                own[top].update(_heads(op))
            elif op.name == "func.call" and (callee := symbols.get(SYMBOL.read(op.get("callee") or "@"))):
                calls[top].append(callee)
            else:
                pending += [inner for region in op.regions for block in region for inner in block.ops]
    waiting = Counter(callee for callees in calls.values() for callee in callees)
    times = Counter(top for top in own if not waiting[top] or top.get("sym_visibility") != '"private"')
    ready = [top for top in own if not waiting[top]]
    for top in ready:  # callers first
        for callee in calls[top]:
            times[callee] += times[top]
            waiting[callee] -= 1
            if not waiting[callee]:
                ready.append(callee)
    total: Counter[Head] = Counter()
    for top, heads in own.items():
        total.update({head: count * (times[top] or 1) for head, count in heads.items()})
    return total
