"""Passes over what the e-graph cannot move: calls, control flow and buffers.

The IR has no use lists, so each function gets a forward walk that rewrites (`walk`) and a backward marking that
deletes (`liveness`), each linear in its size. A function with nothing but straight-line values is only glanced at.
"""

from collections import Counter
from collections.abc import Iterator

from congrue.engine.ir.nodes import Op
from congrue.engine.options import Options
from congrue.engine.passes import affine, branches, buffers, carried, loops, parallel, witnesses
from congrue.engine.passes.context import Context, concerns_skeleton
from congrue.engine.passes.functions import inline_calls, remove_dead_functions
from congrue.engine.passes.liveness import remove_dead_code
from congrue.engine.passes.walk import Walk

MAX_WALKS = 8

_TABLES = [each.BEFORE for each in (branches, loops, carried, parallel, affine, buffers, witnesses)]
_BEFORE = {name: [each for table in _TABLES for each in table.get(name, ())] for table in _TABLES for name in table}
_AFTER = {**branches.AFTER, **loops.AFTER}


def simplify(module: Op, options: Options, fired: Counter[str] | None = None) -> bool:
    """Simplify in place; True if a pass fired. `fired` gains how often each did.

    Moving constants and dropping unused floating ops do not count: the e-graph does both anyway.
    """
    context = Context(module, options)
    _simplify_module(module, context)
    if any(op.name.startswith("linalg.") for op in module.walk()):
        from congrue.engine.passes import linalg

        linalg.simplify(module, context)
    if fired is not None:
        fired.update(context.fired)
    return bool(context.fired)


def _simplify_module(module: Op, context: Context) -> None:
    members = [op for region in module.regions for block in region for op in block.ops]
    for op in members:
        if op.name == "builtin.module":
            _simplify_module(op, context)
    inlined = inline_calls(module, context)
    remove_dead_functions(module, context, inlined)
    before = context.fired.total()
    for unit in _units(module):
        _settle(unit, context)
    if context.fired.total() > before:
        remove_dead_functions(module, context, inlined)


def _units(module: Op) -> Iterator[Op]:
    """The functions that have work for these passes, or the whole module if there is work outside functions."""
    members = [op for region in module.regions for block in region for op in block.ops]
    others = [op for op in members if op.name not in ("func.func", "builtin.module")]
    if any(concerns_skeleton(op.name) or _has_work(op) for op in others):
        yield module
    else:
        yield from (op for op in members if op.name == "func.func" and _has_work(op))


def _has_work(unit: Op) -> bool:
    return any(map(concerns_skeleton, {op.name for block in unit.blocks() for op in block.ops}))


def _settle(unit: Op, context: Context) -> None:
    for _ in range(MAX_WALKS):
        before = context.fired.total()
        Walk(context, unit, _BEFORE, _AFTER).run()
        remove_dead_code(unit, context)
        if context.fired.total() == before or not _has_work(unit):
            return
