"""The forward walk: each op is visited once, operands first, and rebuilt into its block or an outer one.

A rewrite that dissolves a region puts its ops back among those still to visit, so nests unwind from the outside in
and nothing is visited twice. An op that is hoisted goes straight to its last place.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from congrue.engine.heads import build_op, constant_head
from congrue.engine.ir.affine_scopes import anchors
from congrue.engine.ir.constants import Constant
from congrue.engine.ir.nodes import Block, Op, Region, Value
from congrue.engine.ir.types import Type
from congrue.engine.ops import Effect, lookup, size_in_bytes
from congrue.engine.passes import blocks, slots
from congrue.engine.passes.conditions import Facts, comparison, consequences
from congrue.engine.passes.context import Context
from congrue.engine.passes.trips import LOOPS, WHILES, trips
from congrue.engine.payloads import floats

# True if the op is gone.
Rewrite = Callable[["Walk", Op], bool]


@dataclass(slots=True)
class Scope:
    """A block being rebuilt. The three levels are those of the outermost blocks that its ops may move to."""

    level: int
    open_level: int  # through regions that share values: for constants
    loop_level: int  # through loops alone: for cheap ops
    sure_level: int  # through loops that are known to run: for costly ones
    pending: list[Op] = field(default_factory=list)  # last first
    done: list[Op] = field(default_factory=list)
    offered: list[Hashable] = field(default_factory=list)


class Walk:
    def __init__(
        self,
        context: Context,
        unit: Op,
        before: Mapping[str, Sequence[Rewrite]],
        after: Mapping[str, Sequence[Rewrite]],
    ) -> None:
        self.context, self.unit, self.before, self.after = context, unit, before, after
        names = {op.name for block in unit.blocks() for op in block.ops}
        # Whether an index is a valid affine symbol depends on where it is defined.
        self.has_affine = any(name.startswith("affine.") for name in names)
        self._anchors = {op for op in anchors(unit) if op.regions} if self.has_affine else set()
        self._has_execute_region = "scf.execute_region" in names
        self._constants = {name for name in names if (entry := lookup(name)) and entry.is_constant}
        self.facts: dict[Block, Facts] = {}  # what holds in a block that is yet to be visited
        self.renamed: dict[Block, dict[Value, Value]] = {}  # replacements that hold in that block alone
        self.epoch = 0  # grows whenever memory may have changed
        self._scopes: list[Scope] = []
        self._levels: dict[Value, int] = {}
        self._known: dict[Any, Any] = {}  # the facts in force: a value's constant, or a comparison's outcome
        self._available: dict[Hashable, tuple[Value, int]] = {}

    def run(self) -> None:
        self._visit_regions(self.unit)
        self.context.write_replacements(self.unit)

    @property
    def scope(self) -> Scope:
        return self._scopes[-1]

    def is_outside(self, value: Value) -> bool:
        """For an op whose regions have been visited: whether the value is defined outside them."""
        return self._levels.get(value, 0) <= self.scope.level

    def push(self, ops: Sequence[Op]) -> None:
        """Visit these next."""
        self.scope.pending += reversed(ops)

    def dissolve(self, op: Op, block: Block, arguments: Sequence[Value], results: Sequence[Value]) -> None:
        """Put one of the op's blocks, without its terminator, in its place."""
        self.context.replace(block.arguments, arguments)
        self.context.replace(op.results, results)
        self.push(block.ops[:-1])

    def constant(self, type: Type, number: int, name: str = "arith.constant") -> Value:
        op = build_op(constant_head(Constant.of(type, number), name), ())
        self._place_constant(op)
        return self.context.resolve(op.results[0])

    def truth(self, condition: Value) -> bool | None:
        number = self.context.number(condition)
        if number is None and condition.op:
            return self.outcome(condition.op)
        return None if number is None else bool(number)

    def outcome(self, op: Op, facts: Mapping[Any, Any] | None = None) -> bool | None:
        """The result of a comparison that the facts decide."""
        facts = self._known if facts is None else facts
        compared = comparison(op, self.context) if facts else None
        return None if compared is None or compared[0] not in facts else facts[compared[0]] == compared[1]

    def recall(self, key: Hashable) -> Value | None:
        """The value offered under this key by an op that dominates here."""
        value, level = self._available.get(key, (None, -1))
        return value if level >= self.scope.open_level else None

    def offer(self, key: Hashable, value: Value, scope: Scope | None = None) -> None:
        scope = scope or self.scope
        self._available[key] = (value, scope.level)
        scope.offered.append(key)

    def visit(self, op: Op) -> None:
        context, scope, known = self.context, self._scopes[-1], self._known
        if not context.replaced.keys().isdisjoint(op.operands):
            op.operands = context.operands(op)
        # What a branch yields is left alone: both branches may yield the same value.
        if known and not known.keys().isdisjoint(op.operands) and op.name != "scf.yield":
            op.operands = [known.get(value, value) for value in op.operands]
            context.fire("known_condition")
        if op.name in self._constants and context.is_plain(op) and floats(context.decoder.head(op)):
            self._place_constant(op)
            return
        is_anchor = op in self._anchors
        rewrites = () if is_anchor else self.before.get(op.name, ())
        if rewrites and context.is_plain(op) and any(rewrite(self, op) for rewrite in rewrites):
            return
        effect = context.effect(op)
        if op.regions:
            self._visit_regions(op)
            if effect is Effect.NESTED and context.is_plain(op) and not is_anchor:
                slots.forward(slots.slots_of(op), context, self.is_outside)
                if any(rewrite(self, op) for rewrite in self.after.get(op.name, ())):
                    return
        if effect is Effect.WRITES and op.name != "scf.yield":
            self.epoch += 1
        if effect is Effect.PURE and scope.loop_level < scope.level:
            scope = self._destination(op)
        self._emit(op, scope)

    def _emit(self, op: Op, scope: Scope) -> None:
        scope.done.append(op)
        if scope.level:
            self._levels.update(dict.fromkeys(op.results, scope.level))

    def _place_constant(self, op: Op) -> None:
        key = (op.name, op.get("value"), op.results[0].type)
        if same := self.recall(key):
            self.context.replace(op.results, [same])
        else:
            scope = self._scopes[self.scope.open_level]
            self.offer(key, op.results[0], scope)
            self._emit(op, scope)

    def _destination(self, op: Op) -> Scope:
        """The outermost block in which a pure op costs no more than it does here."""
        scope, operands = self.scope, list(op.operands)
        for block in (block for region in op.regions for block in region):
            if any(inner.regions or self.context.effect(inner) is not Effect.PURE for inner in block.ops[:-1]):
                return scope
            operands += [value for inner in block.ops for value in inner.operands if self.is_outside(value)]
        level = max((self._levels.get(value, 0) for value in operands), default=0)
        if level == scope.level or not self.context.is_plain(op):
            return scope
        if not any(value.type.is_shaped for value in (*operands, *op.results)):
            level = max(level, scope.loop_level)
        elif _bytes(op.results) <= _bytes(operands):
            level = max(level, scope.sure_level)
        else:  # a broadcast or a fill is cheaper fused into its user than kept in memory
            return scope
        if level < scope.level:
            self.context.fire("invariant_code")
        return self._scopes[level]

    def _visit_regions(self, op: Op) -> None:
        for position, region in enumerate(op.regions):
            if self._has_execute_region and op.name in ("func.func", "scf.execute_region"):
                blocks.open_execute_regions(region, self.context)
            for block in self._order(region) if len(region) > 1 else region:
                if op.name not in slots.BRANCHING or len(region) > 1:
                    self.epoch += 1
                self._visit_block(block, self._inner_scope(op, position))

    def _order(self, region: Region) -> list[Block]:
        blocks.tidy(region, self.context)
        order = blocks.reachable(region)
        entries = Counter(target for block in order for target in blocks.successors(block))
        for end in (block.ops[-1] for block in order if block.ops and block.ops[-1].name == "cf.cond_br"):
            for target, holds in zip(end.successors, (True, False)):
                if entries[target] == 1:
                    self.facts[target] = consequences(self.context.resolve(end.operands[0]), holds, self.context)
        return order

    def _inner_scope(self, op: Op, position: int) -> Scope:
        level, entry = len(self._scopes), lookup(op.name)
        if not level or entry is None or not entry.open_regions:
            return Scope(level, level, level, level)
        outer = self.scope
        if op.name not in LOOPS or not self.context.is_plain(op) or op.get("mapping"):
            return Scope(level, outer.open_level, level, level)
        runs = (op.name in WHILES and position == 0) or trips(op, self.context)
        return Scope(level, outer.open_level, outer.loop_level, outer.sure_level if runs else level)

    def _visit_block(self, block: Block, scope: Scope) -> None:
        self._scopes.append(scope)
        self._levels.update(dict.fromkeys(block.arguments, scope.level))
        renamed = self.renamed.pop(block, {})
        self.context.replaced.update(renamed)
        facts = {key: fact for key, fact in self.facts.pop(block, {}).items() if key not in self._known}
        for key, fact in facts.items():
            self._known[key] = self.constant(key.type, fact) if isinstance(key, Value) else fact
        pending = scope.pending = block.ops[::-1]
        while pending:
            self.visit(pending.pop())
        block.ops = scope.done
        for value in renamed:
            del self.context.replaced[value]
        for key in facts:
            del self._known[key]
        for offered in scope.offered:
            self._available.pop(offered, None)
        self._scopes.pop()


def _bytes(values: Sequence[Value]) -> int:
    return sum(size_in_bytes(value.type) for value in values)
