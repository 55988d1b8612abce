"""Counting a program's ops and cost."""

from collections import Counter
from typing import NamedTuple

from congrue.engine.cost import SCALE, Costs
from congrue.engine.heads import Decoder, Head
from congrue.engine.ir.nodes import MODULE, Op
from congrue.engine.ops import Work
from congrue.engine.ops.interfaces import Call, Function
from congrue.engine.passes.context import declared
from congrue.engine.payloads import float_op

# By custom, so that ops are counted alike whether or not a table describes them.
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
    last, is_function = op.name.rpartition(".")[2], op.regions and isinstance(declared(op), Function)
    return not (op.name == MODULE or is_function or last == "constant" or last in _TERMINATORS or op.successors)


def _is_private(op: Op) -> bool:
    return isinstance(function := declared(op), Function) and function.is_private(op)


def _heads(module: Op) -> Counter[Head]:
    """The pure ops of a module. A function counts once per call, so that inlining it changes nothing."""
    decoder, symbols = Decoder(module), module.symbols()
    own: dict[Op, Counter[Head]] = {}
    calls: dict[Op, list[Op]] = {}
    for top in module.members():
        own[top], calls[top], pending = Counter(), [], [top]
        for op in pending:
            if floating := float_op(op, decoder):
                own[top][floating[0]] += 1
            elif op.name == MODULE:
                own[top].update(_heads(op))
            elif isinstance(call := declared(op), Call) and (callee := symbols.get(call.callee(op) or "")):
                calls[top].append(callee)
            else:
                pending += op.members()
    waiting = Counter(callee for callees in calls.values() for callee in callees)
    times = Counter(top for top in own if not waiting[top] or not _is_private(top))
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
