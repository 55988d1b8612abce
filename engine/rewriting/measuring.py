"""Counting a program's ops and cost."""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from congrue.engine.cost import SCALE, Costs
from congrue.engine.heads import Decoder, Head
from congrue.engine.ir.nodes import MODULE, Op, Value
from congrue.engine.nests import ONCE, Inside, Nest
from congrue.engine.ops import Work
from congrue.engine.ops.interfaces import Call, Function
from congrue.engine.options import Options
from congrue.engine.passes.context import Context, declared
from congrue.engine.passes.repetition import nest_inside
from congrue.engine.payloads import priced_op

# By custom, so that ops are counted alike whether or not a table describes them.
_TERMINATORS = ("return", "yield", "terminator", "condition", "in_parallel")


class Measure(NamedTuple):
    ops: int  # other than constants, functions, modules and terminators
    cost: float  # of the pure ops
    work: Work  # of each, as often as it runs


def measure(modules: list[Op], options: Options) -> Measure:
    costs = Costs(options.cost)

    def counted(inside: Inside) -> Counter[Head]:
        return sum((_heads(module, inside) for module in modules), Counter())

    runs = counted(partial(nest_inside, Context(Op(MODULE), replace(options, cost="flops", skeleton=True))))
    priced = counted(lambda _, nest: nest) if options.counts_ops else runs
    works = [[count * amount for amount in head.op.work(head)] for head, count in runs.items()]
    return Measure(
        sum(is_counted(op) for module in modules for op in module.walk()),
        sum(costs[head] * count for head, count in priced.items()) / SCALE,
        Work(*map(sum, zip(*works))),
    )


def is_counted(op: Op) -> bool:
    last, is_function = op.name.rpartition(".")[2], op.regions and isinstance(declared(op), Function)
    return not (op.name == MODULE or is_function or last == "constant" or last in _TERMINATORS or op.successors)


def _is_private(op: Op) -> bool:
    return isinstance(function := declared(op), Function) and function.is_private(op)


def _library_call(op: Op) -> tuple[Head, list[Value]] | None:
    """A factorisation or a solve counts as the op that it is raised to."""
    if op.name != "stablehlo.custom_call":
        return None
    from congrue.engine.matrices.raising import priced_as

    head = priced_as(op)
    return (head, list(op.operands)) if head else None


def _heads(module: Op, inside: Inside) -> Counter[Head]:
    """How often each pure op of a module runs. A function counts once per call, so that inlining it changes nothing."""
    decoder, symbols = Decoder(module), module.symbols()
    own: dict[Op, Counter[Head]] = {}
    calls: dict[Op, Counter[Op]] = {}
    for top in module.members():
        own[top], calls[top], pending = Counter(), Counter(), [(top, ONCE)]
        nests: dict[Value, Nest] = {}  # of the values that are made in a region
        while pending:
            op, nest = pending.pop()
            if floating := priced_op(op, decoder) or _library_call(op):
                head, operands = floating
                if nest.depth:
                    nest = nest.outermost(head, [nests.get(value, ONCE) for value in operands])
                own[top][head] += nest.runs
            elif op.name == MODULE:
                own[top].update(_heads(op, inside))
            elif isinstance(call := declared(op), Call) and (callee := symbols.get(call.callee(op) or "")):
                calls[top][callee] += nest.runs
            elif op.regions:
                inner = ONCE if op is top and isinstance(declared(op), Function) else inside(op, nest)
                nests.update((value, inner) for region in op.regions for block in region for value in block.arguments)
                pending += [(member, inner) for member in reversed(op.members())]
            if nest.depth:
                nests.update(dict.fromkeys(op.results, nest))
    waiting = Counter(callee for callees in calls.values() for callee in callees)
    times = Counter(top for top in own if not waiting[top] or not _is_private(top))
    ready = [top for top in own if not waiting[top]]
    for top in ready:  # callers first
        for callee, count in calls[top].items():
            times[callee] += count * times[top]
            waiting[callee] -= 1
            if not waiting[callee]:
                ready.append(callee)
    total: Counter[Head] = Counter()
    for top, heads in own.items():
        total.update({head: count * (times[top] or 1) for head, count in heads.items()})
    return total
