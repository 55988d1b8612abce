"""The forward walk: each op is visited once, operands first, and rebuilt into its block or an outer one.

A rewrite that inlines a region puts its ops back among those still to visit, so nests unwind from the outside in
and nothing is visited twice. An op that is hoisted goes straight to its last place.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from congrue.engine.cost import is_worth_storing
from congrue.engine.heads import build_op, constant_head
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.nodes import Block, Op, Region, Value, clone_region
from congrue.engine.ir.types import Type
from congrue.engine.ops import Effect, OpDef, Work, lookup, size_in_bytes
from congrue.engine.ops.interfaces import (
    Branch,
    ConditionalJump,
    Execute,
    Function,
    Interface,
    Structured,
    Switch,
    Terminator,
)
from congrue.engine.ops.scoping import pinned_ops
from congrue.engine.passes import cfg
from congrue.engine.passes.conditions import Facts, comparison, consequences
from congrue.engine.passes.context import Context, declared
from congrue.engine.passes.forwarding import forward_values
from congrue.engine.passes.repetition import may_be_left
from congrue.engine.payloads import float_op, floats

# It is given a plain op, and says whether that op is gone or is to be visited again.
Rewrite = Callable[["Rewriter", Op], bool]
RewriteTable = Mapping[type[Interface], Sequence[Rewrite]]


class Scope:
    """A block being rebuilt. The last two levels are those of the outermost blocks that its ops may move to."""

    __slots__ = ("copies", "done", "level", "loop_level", "open_level", "pending", "remembered", "yields")

    def __init__(self, level: int, open_level: int, loop_level: int, yields: str = "") -> None:
        self.level = level
        self.open_level = open_level  # through regions that share values: for constants
        self.loop_level = loop_level  # through loops alone: for other ops
        self.yields = yields  # the terminator, if this is one arm of a branch
        self.pending: list[Op] = []  # last first
        self.done: list[Op] = []
        self.remembered: list[Hashable] = []
        self.copies: dict[Value, Value] = {}  # made here, of invariant values that stay in their loops


class _Treatment(NamedTuple):
    """What the walk does with the ops of one name."""

    entry: OpDef | None
    before: Sequence[Rewrite]  # before the op's regions are visited
    after: Sequence[Rewrite]
    is_constant: bool
    may_move: bool
    may_write: bool


class _Fused(NamedTuple):
    """An invariant tensor that stays in its loop. Like a broadcast, it is cheaper fused into its user than stored."""

    level: int  # of the outermost block that it could stand in
    bytes: int  # of the stored values that it is made from
    flops: float


class Rewriter:
    def __init__(
        self, context: Context, unit: Op, names: Iterable[str], before: RewriteTable, after: RewriteTable
    ) -> None:
        self.context, self.unit, self._tables = context, unit, (before, after)
        entries = [entry for entry in map(lookup, names) if entry]
        # If so, whether an operand is valid depends on where it is defined.
        self.has_scoped_ops = any(entry.scoping for entry in entries)
        self._pinned = {op for op in pinned_ops(unit) if op.regions} if self.has_scoped_ops else set()
        self._has_execute = any(isinstance(entry.interface, Execute) for entry in entries)
        self._reads_memory = any(entry.effect is Effect.READS or entry.only_reads for entry in entries)
        self.facts: dict[Block, Facts] = {}  # what holds in a block that is yet to be visited
        self.renamed: dict[Block, dict[Value, Value]] = {}  # replacements that hold in that block alone
        self.memory_version = 0  # grows whenever memory may have changed
        self._has_moved_constant = False
        self.scope = Scope(-1, -1, -1)
        self._scopes: list[Scope] = []
        self._levels: dict[Value, int] = {}
        self._fused: dict[Value, _Fused] = {}
        self._known: dict[Any, int] = {}  # the facts in force: a value's number, or a comparison's outcome
        self._known_since: dict[Any, Scope] = {}
        self._available: dict[Hashable, tuple[Value, int]] = {}
        self._treatment = cache(self._treatment_of)
        self._is_up_to_date, self._is_unknown = context.replaced.keys().isdisjoint, self._known.keys().isdisjoint

    def run(self) -> bool:
        """Gives whether it moved a constant out of its block, which counts as no pass."""
        self._visit_regions(self.unit, lookup(self.unit.name))
        self.context.write_replacements(self.unit)
        self.context.memo.clear()
        del self._treatment  # It refers back to this object, and the collector of cycles may be paused.
        return self._has_moved_constant

    def is_outside(self, value: Value) -> bool:
        """For an op whose regions have been visited: whether the value is defined outside them."""
        return self._levels.get(value, 0) <= self.scope.level

    def push(self, ops: Sequence[Op]) -> None:
        """Visit these next."""
        self.scope.pending += reversed(ops)

    def replace(self, op: Op, value: Value | int | None, reason: str) -> bool:
        """Use a value or a number in place of the op's only result. False if there is none to use."""
        if value is None or value is op.results[0]:
            return False
        value = self.constant(op.results[0].type, value) if isinstance(value, int) else value
        self.context.replace(op.results, [value])
        return self.context.fire(reason)

    def inline_block(self, op: Op, block: Block, arguments: Sequence[Value], results: Sequence[Value]) -> None:
        """Put one of the op's blocks, without its terminator, in its place."""
        self.context.replace(block.arguments, arguments)
        self.context.replace(op.results, results)
        self.push(block.ops[:-1])

    def constant(self, type: Type, number: int, name: str = OpDef.constant_op, scope: Scope | None = None) -> Value:
        op = build_op(constant_head(Constant.of(type, number), name), ())
        self._place_constant(op, scope or self.scope)
        return self.context.resolve(op.results[0])

    def truth(self, condition: Value) -> bool | None:
        number = self.context.number(condition)
        if number is None and condition.op:
            return self.outcome(condition.op)
        return None if number is None else bool(number)

    def outcome(self, op: Op, facts: Mapping[Any, int] | None = None) -> bool | None:
        """The result of a comparison that the facts decide."""
        facts = self._known if facts is None else facts
        compared = comparison(op, self.context) if facts else None
        return None if compared is None or compared[0] not in facts else facts[compared[0]] == compared[1]

    def recall(self, key: Hashable) -> Value | None:
        """The value remembered under this key by an op that dominates here."""
        value, level = self._available.get(key, (None, -1))
        return value if level >= self.scope.open_level else None

    def remember(self, key: Hashable, value: Value, scope: Scope | None = None) -> None:
        scope = scope or self.scope
        self._available[key] = (value, scope.level)
        scope.remembered.append(key)

    def visit(self, op: Op) -> None:
        context, scope = self.context, self.scope
        if not self._is_up_to_date(op.operands):
            op.operands = context.operands(op)
        # What a branch yields is left alone: both its arms may yield the same value.
        if not self._is_unknown(op.operands) and op.name != scope.yields:
            op.operands = [self._as_known(value) for value in op.operands]
            context.fire("known_condition")
        entry, before, after, is_constant, may_move, may_write = self._treatment(op.name)
        if is_constant and self._place_constant(op, scope):
            self._has_moved_constant |= scope.open_level < scope.level
            return
        if before or op.regions:
            is_plain = context.entry(op) is not None
            is_free = is_plain and op not in self._pinned
            for rewrite in before if is_free else ():
                if rewrite(self, op):
                    return
            if op.regions:
                self._visit_regions(op, entry)
                if is_free and entry and isinstance(entry.interface, Structured):
                    forward_values(entry.interface.flows(op), context, self.is_outside)
                    for rewrite in after:
                        if rewrite(self, op):
                            return
        if may_write and context.effect(op) is Effect.WRITES:
            self.memory_version += 1
        if may_move and scope.loop_level < scope.level:
            scope = self._destination(op)
        scope.done.append(op)
        if scope.level:
            for value in op.results:
                self._levels[value] = scope.level

    def _treatment_of(self, name: str) -> _Treatment:
        entry = lookup(name)
        if entry is None:
            return _Treatment(None, (), (), False, False, self._reads_memory)
        before, after = (
            [rewrite for kind, row in table.items() if isinstance(entry.interface, kind) for rewrite in row]
            for table in self._tables
        )
        may_write = self._reads_memory and not isinstance(entry.interface, Terminator)
        may_move = entry.effect is Effect.PURE
        return _Treatment(entry, [*before, *entry.canonicalize], after, entry.is_constant, may_move, may_write)

    def _as_known(self, value: Value) -> Value:
        if value not in self._known:
            return value
        return self.constant(value.type, self._known[value], scope=self._known_since[value])

    def _place_constant(self, op: Op, scope: Scope) -> bool:
        """Share it, or move it as far out as it can go. False for one that has to stay as it is."""
        head = self.context.decoder.head(op)
        if head is None or head.annotations or not floats(head):
            return False
        if same := self.recall(head):
            self.context.replace(op.results, [same])
        else:
            scope = self._scopes[scope.open_level]
            self.remember(head, op.results[0], scope)
            scope.done.append(op)
            self._levels[op.results[0]] = scope.level
        return True

    def _destination(self, op: Op) -> Scope:
        """The outermost block in which an op that may be pure costs no more than it does here."""
        context, scope, levels, fused = self.context, self.scope, self._levels, self._fused
        for value in op.operands:
            if levels.get(value) == scope.level and value not in fused:
                return scope
        if context.effect(op) is not Effect.PURE or not context.is_plain(op):
            return scope
        operands = list(op.operands)
        for block in (block for region in op.regions for block in region):
            if any(inner.regions or context.effect(inner) is not Effect.PURE for inner in block.ops[:-1]):
                return scope
            operands += [value for inner in block.ops for value in inner.operands if self.is_outside(value)]
        # What a region captures is used where it stands.
        parts = [
            (at < len(op.operands) and fused.get(value)) or _Fused(levels.get(value, 0), size_in_bytes(value.type), 0)
            for at, value in enumerate(operands)
        ]
        level = max([scope.loop_level, *[each.level for each in parts]])
        if level == scope.level:
            return scope
        if any([value.type.is_shaped for value in op.results]):
            flops = sum([each.flops for each in parts]) + _arithmetic(op, context)
            own = _Fused(level, sum([each.bytes for each in parts]), flops)
            if not is_worth_storing(sum([size_in_bytes(value.type) for value in op.results]), own.bytes, flops):
                # To take it along would be to copy it, which adds an op.
                if not context.options.counts_ops:
                    fused.update(dict.fromkeys(op.results, own))
                return scope
        op.operands = [self._copied_out(value, self._scopes[level]) for value in op.operands]
        context.fire("invariant_code")
        return self._scopes[level]

    def _copied_out(self, value: Value, scope: Scope) -> Value:
        """An invariant value, for use in a block further out. Its other users keep the one that they can fuse."""
        copies, pending = scope.copies, [value]
        while pending:
            op = pending[-1].op
            if op is None or pending[-1] in copies or self._levels.get(pending[-1], 0) <= scope.level:
                pending.pop()
            elif missing := [
                each for each in op.operands if self._levels.get(each, 0) > scope.level and each not in copies
            ]:
                pending += missing
            else:
                (copy,) = clone_region([Block((), [op])], copies)[0].ops
                scope.done.append(copy)
                self._levels.update(dict.fromkeys(copy.results, scope.level))
        return copies.get(value, value)

    def _visit_regions(self, op: Op, entry: OpDef | None) -> None:
        interface, outer = entry.interface if entry else None, self.scope
        level = outer.level + 1
        is_open = level > 0 and entry is not None and entry.open_regions
        open_level = outer.open_level if is_open else level
        yields = interface.terminator if isinstance(interface, Branch) else ""
        loop_level = outer.loop_level if is_open and may_be_left(op, self.context) else level
        for region in op.regions:
            if self._has_execute and isinstance(interface, Function | Execute):
                cfg.inline_executed_blocks(region, self.context)
            for block in self._ordered(region) if len(region) > 1 else region:
                # Only one arm of a branch is sure to be entered with memory as it was.
                if not yields or len(region) > 1:
                    self.memory_version += 1
                self._visit_block(block, Scope(level, open_level, loop_level, yields))

    def _ordered(self, region: Region) -> list[Block]:
        cfg.simplify_cfg(region, self.context)
        order = cfg.reachable(region)
        entries = Counter(target for block in order for target in cfg.successors(block))
        for end in (block.ops[-1] for block in order if block.ops):
            if isinstance(jump := declared(end), ConditionalJump) and not isinstance(jump, Switch) and end.operands:
                for target, holds in zip(end.successors, (True, False)):
                    if entries[target] == 1:
                        self.facts[target] = consequences(self.context.resolve(end.operands[0]), holds, self.context)
        return order

    def _visit_block(self, block: Block, scope: Scope) -> None:
        outer, self.scope = self.scope, scope
        self._scopes.append(scope)
        for value in block.arguments:
            self._levels[value] = scope.level
        known, replaced = self._known, self.context.replaced
        if renamed := self.renamed.pop(block, None):
            replaced.update(renamed)
        learnt = []
        if block in self.facts:
            for key, fact in self.facts.pop(block).items():
                if key not in known:
                    known[key], self._known_since[key] = fact, scope
                    learnt.append(key)
        pending = scope.pending = block.ops[::-1]
        while pending:
            self.visit(pending.pop())
        block.ops = scope.done
        for value in renamed or ():
            del replaced[value]
        for key in learnt:
            del known[key], self._known_since[key]
        for remembered in scope.remembered:
            self._available.pop(remembered, None)
        self._scopes.pop()
        self.scope = outer


def _arithmetic(op: Op, context: Context) -> float:
    floating = float_op(op, context.decoder)
    work = floating[0].op.work(floating[0]) if floating else Work()
    return work.flops + work.overhead
