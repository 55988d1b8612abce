"""Passes over what the e-graph cannot move: calls, control flow and buffers.

They know an op by its entry alone: by its `interface`, and by the rewrites that it brings as `canonicalize`.
The IR has no use lists, so each function gets a forward walk that rewrites (`rewriter`) and a backward marking that
deletes (`liveness`), each linear in its size. A function with nothing but straight-line values is only glanced at.
"""

from collections import Counter
from collections.abc import Iterable

from congrue.engine.ir.nodes import MODULE, Op, Value
from congrue.engine.ops import Effect, lookup, never_built
from congrue.engine.ops.interfaces import Function, Jump, View, Write
from congrue.engine.options import Options
from congrue.engine.passes import branches, loops
from congrue.engine.passes.context import Context, declared
from congrue.engine.passes.inlining import inline_calls, remove_dead_functions
from congrue.engine.passes.liveness import remove_dead_code
from congrue.engine.passes.rewriter import Rewriter

MAX_WALKS = 8
# These only move or make a pure op. The rules should see that first, so they do not call for another walk at once.
_FOR_THE_RULES = ("invariant_code", "if_to_select")

_BEFORE = {**branches.BEFORE, **loops.BEFORE}
_AFTER = {**branches.AFTER, **loops.AFTER}

# For each function in which the passes found nothing more, its ops at that time with their operands.
Settled = dict[Op, dict[Op, tuple[Value, ...]]]


def simplify(
    module: Op, options: Options, fired: Counter[str] | None = None, settled: Settled | None = None
) -> set[Op]:
    """Simplify in place, and give the functions and modules in which a pass fired. `fired` gains how often each did.

    Moving constants and dropping unused floating ops do not count: the e-graph does both anyway. A caller that passes
    the same `settled` each time saves the work on functions that have not changed since.
    """
    context = Context(module, options)
    changed = _simplify_module(module, context, settled)
    if fired is not None:
        fired.update(context.fired)
    return changed


def _simplify_module(module: Op, context: Context, settled: Settled | None) -> set[Op]:
    fired_before = context.fired.total()
    changed = {
        op for inner in module.members() if inner.name == MODULE for op in _simplify_module(inner, context, settled)
    }
    callers, inlined = inline_calls(module, context)
    remove_dead_functions(module, context, inlined)
    functions: list[Op] = []
    others: list[Op] = []
    for op in module.members():
        if op.name != MODULE:
            (functions if isinstance(declared(op), Function) else others).append(op)
    if _has_work({name for op in others for name in (op.name, *op.names())}):
        simplified = set(module.walk()) if _simplify_unit(module, context, settled) else set()
    else:
        simplified = {op for op in (*functions, *others) if op.regions and _simplify_unit(op, context, settled)}
    if simplified:
        remove_dead_functions(module, context, inlined)
    return {module, *changed, *callers, *simplified} if context.fired.total() > fired_before else set()


def _has_work(names: Iterable[str]) -> bool:
    for entry in filter(None, map(lookup, names)):
        if entry.effect in (Effect.READS, Effect.NESTED) or isinstance(entry.interface, Jump | View | Write):
            return True
        # An op that can be a term is left to the rules, unless there is other work.
        if entry.canonicalize and entry.infer is never_built:
            return True
    return False


def _simplify_unit(unit: Op, context: Context, settled: Settled | None) -> bool:
    """Whether a pass fired in this function, or in this module with code outside its functions."""
    names = unit.names()
    has_work = _has_work(names)
    own_passes = {entry.function_pass for entry in map(lookup, names) if entry and entry.function_pass}
    if not has_work and not own_passes:
        return False
    if settled and unit in settled and settled[unit] == _snapshot(unit):
        return False
    fired, is_settled = context.fired, True
    start = fired.total()
    for _ in range(MAX_WALKS if has_work else 0):
        before = fired.copy()
        Rewriter(context, unit, _BEFORE, _AFTER).run()
        remove_dead_code(unit, context)
        new = fired - before
        is_settled = not new or not _has_work(unit.names())
        if is_settled or all(name in _FOR_THE_RULES for name in new):
            break
    walked = fired.total()
    for own_pass in sorted(own_passes, key=lambda each: (each.__module__, each.__qualname__)):
        own_pass(unit, context)
    if settled is not None:
        settled.pop(unit, None)
        if is_settled and fired.total() == walked:
            settled[unit] = _snapshot(unit)
    return fired.total() > start


def _snapshot(unit: Op) -> dict[Op, tuple[Value, ...]]:
    return {op: tuple(op.operands) for block in unit.blocks() for op in block.ops}
