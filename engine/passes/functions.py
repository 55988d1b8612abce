"""Inlining private functions, and removing those that nothing refers to.

Every decision rests on a function's size with all its calls inlined, which inlining does not change: repeating the
pass cannot compound the growth. Bodies are copied from the outside in, so a long chain of calls takes linear time.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from congrue.engine.ir.limits import MAX_NESTING, allow_recursion
from congrue.engine.ir.nodes import Block, Op, Value, clone_region
from congrue.engine.ir.text import STRING
from congrue.engine.ops import lookup
from congrue.engine.passes.context import Context
from congrue.engine.passes.frames import Frame, frame_of

SMALL = 32  # ops: such a function is inlined at any number of calls
GROWTH, ALLOWANCE = 16, 2_000  # larger ones are, if the module then has at most GROWTH * size + ALLOWANCE ops
DEEPEST = MAX_NESTING // 4  # no call is inlined inside more regions than this
MOST_STACK = 1 << 14  # bytes: inlining grows no function's stack memory beyond this

_REFERENCE = re.compile(rf"@({STRING}|[\w$.\-]+)")
# Attributes of arguments and results that say nothing once the boundary is gone.
_HARMLESS = re.compile(rf'jax\.(?:arg|result)_info\s*=\s*{STRING}|mhlo\.layout_mode\s*=\s*"default"|[\[\]{{}},\s]')
# Ops of other dialects, unless a table describes them, may depend on the function around them.
_PORTABLE = (
    "affine.", "arith.", "bufferization.", "cf.", "check.", "chlo.", "complex.", "index.", "linalg.", "math.",
    "memref.", "mhlo.", "scf.", "sdy.", "shape.", "stablehlo.", "tensor.", "tosa.", "ub.", "vector.",
)  # fmt: skip


def _members(module: Op) -> list[Op]:
    return [op for region in module.regions for block in region for op in block.ops]


def _private_functions(module: Op) -> dict[str, Op]:
    functions = (op for op in _members(module) if op.name == "func.func" and op.get("sym_visibility") == '"private"')
    return {(op.get("sym_name") or "")[1:-1]: op for op in functions if op.regions and op.regions[0]}


def _references(ops: Iterable[Op]) -> Iterator[str]:
    """Every name that follows an `@` in any attribute."""
    for op in ops:
        for _, text in op.properties + op.attributes:
            if "@" in text:
                yield from (name.strip('"') for name in _REFERENCE.findall(text))


def remove_dead_functions(module: Op, context: Context, inlined: set[str]) -> None:
    """A module without a public function is a fragment or a test: there, only what was inlined goes."""
    removable = _private_functions(module)
    if not removable:
        return
    members, private = _members(module), set(removable.values())
    if not any(op.name == "func.func" and op not in private and any(op.regions) for op in members):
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


def inline_calls(module: Op, context: Context) -> set[str]:
    """Returns the names of the functions that were inlined somewhere."""
    candidates = {name: op for name, op in _private_functions(module).items() if _may_inline(op, context)}
    if not candidates:
        return set()
    functions = [op for op in _members(module) if op.name == "func.func"]
    chosen = _choose(module, functions, candidates, context)
    inlined: set[str] = set()
    if chosen:
        allow_recursion(MAX_NESTING)
        frames = _Frames(functions, chosen.values())
        waiting, sources = dict(chosen), set(chosen.values())
        pending = [op for op in _members(module) if op not in sources]
        while pending:
            member = pending.pop()
            if member.name == "func.func":
                _inline_into(member, chosen, frames, inlined, context)
            # A function that is still referred to stays, so its own calls matter too.
            pending += [waiting.pop(name) for name in _references([member, *member.walk()]) if name in waiting]
    return inlined


def _has_plain_interface(op: Op, context: Context) -> bool:
    interface = (op.get("arg_attrs") or "") + (op.get("res_attrs") or "")
    return context.is_plain(op) and op.get("no_inline") is None and not _HARMLESS.sub("", interface)


def _may_inline(function: Op, context: Context) -> bool:
    body = function.regions[0]
    if len(body) != 1 or not body[0].ops or body[0].ops[-1].name != "func.return" or body[0].ops[-1].attributes:
        return False
    names = {op.name for op in function.walk()}
    portable = all(name.startswith(_PORTABLE) or lookup(name) for name in names)
    return portable and "func.func" not in names and _has_plain_interface(function, context)


class _Frames:
    """The frame of each function, kept up to date as it takes in those of its callees."""

    def __init__(self, functions: list[Op], callees: Iterable[Op]) -> None:
        self._frames = {callee: frame_of(callee) for callee in callees}
        self._never_recursive: set[Op] = set()
        if any(map(any, self._frames.values())):
            self._frames = {function: frame_of(function) for function in functions if any(function.regions)}
            self._never_recursive = _never_recursive(functions)

    def admit(self, caller: Op, block: Block, callee: Op) -> bool:
        """Whether the callee's body may stand in this block of the caller. If so, it counts as part of the caller."""
        added = self._frames[callee]
        if not any(added):
            return True
        if block is not caller.regions[0][0]:
            return False
        own = self._frames[caller]
        # A call gives its stack memory back when it returns. Inlined, it adds up with that of every other call.
        if added.stack and (own.stack + added.stack > MOST_STACK or caller not in self._never_recursive):
            return False
        self._frames[caller] = Frame(own.stack + added.stack, own.has_affine or added.has_affine)
        return True


def _never_recursive(functions: list[Op]) -> set[Op]:
    named = {(function.get("sym_name") or "")[1:-1]: function for function in functions}
    calls = {op: [named[name] for name in _references(op.walk()) if name in named] for op in functions}
    for function in functions:
        if any(op.name == "func.call_indirect" for op in function.walk()):
            calls[function].append(function)
    return set(_callees_first(functions, calls))


def _callee(op: Op, context: Context) -> str:
    if op.name != "func.call" or not _has_plain_interface(op, context):
        return ""
    return (op.get("callee") or "")[1:].strip('"')


def _choose(module: Op, functions: list[Op], candidates: dict[str, Op], context: Context) -> dict[str, Op]:
    own: dict[Op, int] = {}
    calls: dict[Op, list[Op]] = {}
    for function in functions:
        ops = list(function.walk())
        callees = (_callee(op, context) for op in ops if op.name == "func.call")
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
        if context.options.cost == "ops":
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


def _inline_into(function: Op, chosen: dict[str, Op], frames: _Frames, inlined: set[str], context: Context) -> None:
    blocks = [(block, 1) for block in function.regions[0]]
    while blocks:
        block, depth = blocks.pop()
        pending, block.ops = block.ops[::-1], []
        while pending:
            op = pending.pop()
            name = _callee(op, context)
            callee = chosen.get(name) if depth <= DEEPEST else None
            if callee is None or not _fits(op, callee) or not frames.admit(function, block, callee):
                block.ops.append(op)
                # A nested symbol table has functions of its own.
                if op.regions and op.name != "builtin.module" and op.get("sym_name") is None:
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


def _fits(call: Op, callee: Op) -> bool:
    body = callee.regions[0][0]
    sides = ((call.operands, body.arguments), (call.results, body.ops[-1].operands))
    return all([value.type for value in ours] == [value.type for value in theirs] for ours, theirs in sides)
