"""Passes over what the e-graph cannot move: calls, control flow and buffers.

They know an op by its entry alone: by its `interface`, and by the rewrites that it brings as `canonicalize`.
The IR has no use lists, so each function gets a forward walk that rewrites (`rewriter`) and a backward marking that
deletes (`liveness`), each linear in its size. A function with nothing but straight-line values is only glanced at.
"""

from collections import Counter
from typing import NamedTuple

from congrue.engine.ir.nodes import MODULE, Op, Value
from congrue.engine.ops import Effect, OpDef, lookup, never_built
from congrue.engine.ops.interfaces import Function, Jump, View, Write
from congrue.engine.options import Options
from congrue.engine.passes import branches, loops
from congrue.engine.passes.context import Context, MemoryLimits, declared
from congrue.engine.passes.inlining import inline_calls, private_functions, remove_dead_functions
from congrue.engine.passes.liveness import remove_dead_code
from congrue.engine.passes.rewriter import Rewriter

MAX_WALKS = 8
# These only move or make a pure op. The rules should see that first, so they do not call for another walk at once.
FOR_THE_RULES = frozenset({"invariant_code", "if_to_select"})

_BEFORE = {**branches.BEFORE, **loops.BEFORE}
_AFTER = {**branches.AFTER, **loops.AFTER}


class _Visit(NamedTuple):
    """How the passes left a function."""

    ops: dict[Op, tuple[Value, ...]]  # each with its operands
    is_settled: bool  # whether another walk is sure to find nothing


Visits = dict[Op, _Visit]


def simplify(
    module: Op,
    options: Options,
    fired: Counter[str] | None = None,
    visits: Visits | None = None,
    memory_limits: MemoryLimits | None = None,
) -> set[Op]:
    """Simplify in place, and give the functions and modules in which a pass fired. `fired` gains how often each did.

    Moving constants and dropping unused floating ops do not count: the e-graph does both anyway. A caller that passes
    the same `visits` each time saves the work on functions that have not changed since. With the same
    `memory_limits`, a loop keeps the bound that it had when it was first raised.
    """
    context = Context(module, options, memory_limits)
    changed = _simplify_module(module, context, visits)
    if fired is not None:
        fired.update(context.fired)
    return changed


def fuse(module: Op, options: Options, fired: Counter[str]) -> None:
    """Run on each function the fusion of the dialects that it uses."""
    context = Context(module, options)
    for op in module.members():
        if op.name == MODULE:
            fuse(op, options, fired)
        elif isinstance(declared(op), Function):
            for fusion in dict.fromkeys(entry.fusion for entry in map(lookup, sorted(op.names())) if entry):
                if fusion:
                    fusion(op, context)
    fired.update(context.fired)


def simplify_by_interfaces(module: Op, options: Options, fired: Counter[str]) -> None:
    """The same without the passes that ops bring for a whole function, which give loops other bodies."""
    context = Context(module, options)
    for unit, names in _units(module).items():
        _walk(unit, names, context, may_have_dead_code=True)
    fired.update(context.fired)


def _simplify_module(module: Op, context: Context, visits: Visits | None) -> set[Op]:
    fired_before = context.fired.total()
    changed, inlined = set[Op](), set[str]()
    if private_functions(module):
        changed, inlined = inline_calls(module, context)
        remove_dead_functions(module, context, inlined)
    for inner in module.members():
        if inner.name == MODULE:
            changed |= _simplify_module(inner, context, visits)
    simplified = [unit for unit, names in _units(module).items() if _simplify_unit(unit, names, context, visits)]
    if simplified:
        remove_dead_functions(module, context, inlined)
    changed.update(module.walk() if module in simplified else simplified)
    return {module, *changed} if context.fired.total() > fired_before else set()


def _units(module: Op) -> dict[Op, frozenset[str]]:
    """The functions that concern the passes, or the module if code outside them does, with the names of their ops."""
    names = {op: op.names() | {op.name} for op in module.members() if op.name != MODULE}
    entries = filter(None, map(lookup, frozenset().union(*names.values())))
    relevant = {entry.name for entry in entries if _gives_work(entry) or entry.function_pass}
    units = {op: own for op, own in names.items() if not relevant.isdisjoint(own)}
    return units if all(isinstance(declared(op), Function) for op in units) else {module: module.names()}


def _gives_work(entry: OpDef) -> bool:
    if entry.effect in (Effect.READS, Effect.NESTED) or isinstance(entry.interface, Jump | View | Write):
        return True
    # An op that can be a term is left to the rules, unless there is other work.
    return bool(entry.canonicalize) and entry.infer is never_built


def _has_work(names: frozenset[str]) -> bool:
    return any(entry and _gives_work(entry) for entry in map(lookup, names))


def _simplify_unit(unit: Op, names: frozenset[str], context: Context, visits: Visits | None) -> bool:
    """Whether a pass fired in this function, or in this module with code outside its functions."""
    last = visits.get(unit) if visits else None
    is_unchanged = last is not None and last.ops == _snapshot(unit)
    if last and is_unchanged and last.is_settled:
        return False
    start = context.fired.total()
    is_settled = _walk(unit, names, context, may_have_dead_code=not is_unchanged)
    walked = context.fired.total()
    own_passes = (entry.function_pass for entry in map(lookup, sorted(names)) if entry and entry.function_pass)
    for own_pass in dict.fromkeys(own_passes):
        own_pass(unit, context)
    if visits is not None:
        if context.fired.total() > walked:
            visits.pop(unit, None)
        else:
            ops = last.ops if last and is_unchanged and is_settled and walked == start else _snapshot(unit)
            visits[unit] = _Visit(ops, is_settled)
    return context.fired.total() > start


def _walk(unit: Op, names: frozenset[str], context: Context, may_have_dead_code: bool) -> bool:
    """Rewrite and delete in turn. True if that came to rest."""
    for _ in range(MAX_WALKS):
        if not _has_work(names):
            return True
        before = context.fired.copy()
        has_changed = Rewriter(context, unit, names, _BEFORE, _AFTER).run() or context.fired != before
        if has_changed or may_have_dead_code:
            has_changed |= remove_dead_code(unit, context)
        if FOR_THE_RULES.issuperset(context.fired - before):
            return not has_changed
        names, may_have_dead_code = unit.names(), False
    return False


def _snapshot(unit: Op) -> dict[Op, tuple[Value, ...]]:
    return {op: tuple(op.operands) for block in unit.blocks() for op in block.ops}
