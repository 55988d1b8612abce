"""Inlining private functions, and removing those that nothing refers to.

Every decision rests on a function's size with all its calls inlined, which inlining does not change: repeating the
pass cannot compound the growth. Bodies are copied from the outside in, so a long chain of calls takes linear time.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from congrue.engine.dialects import INLINABLE, NEVER_INLINED
from congrue.engine.ir.limits import MAX_NESTING, allow_recursion
from congrue.engine.ir.nodes import MODULE, Block, Op, Value, clone_region
from congrue.engine.ir.text import STRING
from congrue.engine.ops import lookup
from congrue.engine.ops.interfaces import Call, Function
from congrue.engine.passes.context import Context, declared
from congrue.engine.passes.stack import Needs, needs_of

SMALL = 32  # ops: such a function is inlined at any number of calls
GROWTH, ALLOWANCE = 16, 2_000  # larger ones are, if the module then has at most GROWTH * size + ALLOWANCE ops
DEEPEST = MAX_NESTING // 4  # no call is inlined inside more regions than this
MOST_STACK = 1 << 14  # bytes: inlining grows no function's stack memory beyond this

_REFERENCE = re.compile(rf"@({STRING}|[\w$.\-]+)")
# Attributes of arguments and results that say nothing once the boundary is gone.
_HARMLESS = re.compile(rf'jax\.(?:arg|result)_info\s*=\s*{STRING}|mhlo\.layout_mode\s*=\s*"default"|[\[\]{{}},\s]')


def _functions(module: Op) -> list[Op]:
    return [op for op in module.members() if isinstance(declared(op), Function)]


def private_functions(module: Op) -> dict[str, Op]:
    """Those with a body, by name."""
    ops = (op for op in module.members() if isinstance(function := declared(op), Function) and function.is_private(op))
    return {(op.get("sym_name") or "")[1:-1]: op for op in ops if op.regions and op.regions[0]}


def _references(ops: Iterable[Op]) -> Iterator[str]:
    """Every name that follows an `@` in any attribute."""
    for op in ops:
        for _, text in op.properties + op.attributes:
            if "@" in text:
                yield from (name.strip('"') for name in _REFERENCE.findall(text))


def remove_dead_functions(module: Op, context: Context, inlined: set[str]) -> None:
    """A module without a public function is a fragment or a test: there, only what was inlined goes."""
    removable = private_functions(module)
    if not removable:
        return
    members, private = module.members(), set(removable.values())
    if not any(op not in private and any(op.regions) for op in _functions(module)):
        removable = {name: op for name, op in removable.items() if name in inlined}
    # An attribute that is not understood may be what keeps a function, as `llvm.emit_c_interface` does.
    removable = {name: op for name, op in removable.items() if context.is_plain(op)}
    dead = set(removable.values())
    pending = [op for op in members if op not in dead]
    pending += [removable.pop(name) for name in set(_references([module])) if name in removable]
    while pending and removable:
        op = pending.pop()
        pending += [removable.pop(name) for name in set(_references([op, *op.walk()])) if name in removable]
    if dead := set(removable.values()):
        context.fired["dead_function"] += len(dead)
        for block in module.regions[0]:
            block.ops = [op for op in block.ops if op not in dead]


def inline_calls(module: Op, context: Context) -> tuple[set[Op], set[str]]:
    """Gives the functions that took others in, and the names of those others."""
    candidates = {name: op for name, op in private_functions(module).items() if _may_inline(op, context)}
    if not candidates:
        return set(), set()
    functions = _functions(module)
    call_ops = {name for name in module.names() if (entry := lookup(name)) and isinstance(entry.interface, Call)}
    chosen = _choose(module, functions, candidates, call_ops, context)
    callers: set[Op] = set()
    inlined: set[str] = set()
    if chosen:
        allow_recursion(MAX_NESTING)
        budget = _Budget(functions, chosen.values())
        waiting, sources = dict(chosen), set(chosen.values())
        pending = [op for op in module.members() if op not in sources]
        while pending:
            member = pending.pop()
            is_caller = isinstance(declared(member), Function) and not call_ops.isdisjoint(member.names())
            if is_caller and (names := _inline_into(member, chosen, call_ops, budget, context)):
                callers.add(member)
                inlined |= names
            # A function that is still referred to stays, so its own calls matter too.
            pending += [waiting.pop(name) for name in _references([member, *member.walk()]) if name in waiting]
    return callers, inlined


def _has_plain_boundary(op: Op, context: Context) -> bool:
    boundary = (op.get("arg_attrs") or "") + (op.get("res_attrs") or "")
    return context.is_plain(op) and op.get("no_inline") is None and not _HARMLESS.sub("", boundary)


def _may_inline(function: Op, context: Context) -> bool:
    body, terminator = function.regions[0], context.interface_as(function, Function).terminator
    if len(body) != 1 or not body[0].ops or body[0].ops[-1].name != terminator or body[0].ops[-1].attributes:
        return False
    for name in function.names():
        entry = None if name.startswith(NEVER_INLINED) else lookup(name)
        if isinstance(entry.interface, Function) if entry else not name.startswith(INLINABLE):
            return False
    return _has_plain_boundary(function, context)


class _Budget:
    """The needs of each function, kept up to date as it takes in those of its callees."""

    def __init__(self, functions: list[Op], callees: Iterable[Op]) -> None:
        self._needs = {callee: needs_of(callee) for callee in callees}
        self._never_recursive: set[Op] = set()
        if any(map(any, self._needs.values())):
            self._needs = {function: needs_of(function) for function in functions if any(function.regions)}
            self._never_recursive = _never_recursive(functions)

    def admit(self, caller: Op, block: Block, callee: Op) -> bool:
        """Whether the callee's body may stand in this block of the caller. If so, it counts as part of the caller."""
        added = self._needs[callee]
        if not any(added):
            return True
        if block is not caller.regions[0][0]:
            return False
        own = self._needs[caller]
        # A call gives its stack memory back when it returns. Inlined, it adds up with that of every other call.
        if added.stack and (own.stack + added.stack > MOST_STACK or caller not in self._never_recursive):
            return False
        self._needs[caller] = Needs(own.stack + added.stack, own.has_scoped_ops or added.has_scoped_ops)
        return True


def _never_recursive(functions: list[Op]) -> set[Op]:
    named = {(function.get("sym_name") or "")[1:-1]: function for function in functions}
    calls = {op: [named[name] for name in _references(op.walk()) if name in named] for op in functions}
    for function in functions:
        if any(isinstance(call := declared(op), Call) and not call.callee(op) for op in function.walk()):
            calls[function].append(function)
    return set(_callees_first(functions, calls))


def _callee(op: Op, context: Context) -> str:
    """Of a call, unless it has to stay."""
    is_simple = not op.regions and not op.successors and _has_plain_boundary(op, context)
    return (context.interface_as(op, Call).callee(op) or "") if is_simple else ""


def _choose(
    module: Op, functions: list[Op], candidates: dict[str, Op], call_ops: set[str], context: Context
) -> dict[str, Op]:
    own: dict[Op, int] = {}
    calls: dict[Op, list[Op]] = {}
    for function in functions:
        ops = list(function.walk())
        callees = (_callee(op, context) for op in ops if op.name in call_ops)
        calls[function] = [candidates[name] for name in callees if name in candidates]
        own[function] = max(len(ops) - 1, 0)
    limit = GROWTH * sum(own.values()) + ALLOWANCE
    sizes: dict[Op, int] = {}  # a function that leads to recursion gets none, and so is never inlined
    for function in _callees_first(candidates.values(), calls):
        # Calls count too, or a tree of empty functions would look free to unfold.
        sizes[function] = min(limit + 1, own[function] + sum(sizes[callee] for callee in calls[function]))
    total = sum(own[op] + sum(sizes.get(each, 1) - 1 for each in calls[op]) for op in functions if op not in sizes)
    uses = Counter(_references([module, *module.walk()]))

    def pays(name: str, function: Op) -> bool:
        if uses[name] == 1 or sizes[function] <= 1:
            return True
        if context.options.counts_ops:
            return False
        # Rules see across the boundary only where values cross it, not buffers.
        on_values = all(value.type.kind != "memref" for value in function.regions[0][0].arguments)
        return sizes[function] <= SMALL or (on_values and total <= limit)

    return {name: op for name, op in candidates.items() if uses[name] and op in sizes and pays(name, op)}


def _callees_first(functions: Iterable[Op], calls: dict[Op, list[Op]]) -> Iterator[Op]:
    """Leaves out those that lead to recursion."""
    waiting = {function: len(calls[function]) for function in functions}
    callers = defaultdict(list)
    for function in waiting:
        for callee in calls[function]:
            callers[callee].append(function)
    ready = [function for function, count in waiting.items() if not count]
    while ready:
        yield (function := ready.pop())
        for caller in callers[function]:
            waiting[caller] -= 1
            if not waiting[caller]:
                ready.append(caller)


def _inline_into(
    function: Op, chosen: dict[str, Op], call_ops: set[str], budget: _Budget, context: Context
) -> set[str]:
    inlined = set()
    blocks = [(block, 1) for block in function.regions[0]]
    while blocks:
        block, depth = blocks.pop()
        pending, block.ops = block.ops[::-1], []
        while pending:
            op = pending.pop()
            name = _callee(op, context) if op.name in call_ops else ""
            callee = chosen.get(name) if depth <= DEEPEST else None
            if callee is None or not _fits(op, callee) or not budget.admit(function, block, callee):
                block.ops.append(op)
                # A nested symbol table has functions of its own.
                if op.regions and op.name != MODULE and op.get("sym_name") is None:
                    blocks += [(inner, depth + 1) for region in op.regions for inner in region]
                continue
            body = callee.regions[0][0]
            mapping: dict[Value, Value] = dict(zip(body.arguments, context.operands(op)))
            *ops, end = clone_region([Block((), body.ops)], mapping)[0].ops
            context.replace(op.results, end.operands)
            pending += reversed(ops)
            inlined.add(name)
            context.fire("inlined_call")
    context.write_replacements(function)
    return inlined


def _fits(call: Op, callee: Op) -> bool:
    body = callee.regions[0][0]
    sides = ((call.operands, body.arguments), (call.results, body.ops[-1].operands))
    return all([value.type for value in ours] == [value.type for value in theirs] for ours, theirs in sides)
