"""Dead code, found by marking from what must stay, so that cycles through loops and blocks die too."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ir.segments import erase_operands
from congrue.engine.ops import Effect, OpDef, lookup
from congrue.engine.ops.interfaces import Allocation, Flow, Jump, Parallel, Structured, Terminator, View, While, Write
from congrue.engine.passes.cfg import block_flows
from congrue.engine.passes.context import Context, declared
from congrue.engine.passes.trip_counts import terminates


def remove_dead_code(unit: Op, context: Context) -> bool:
    """Gives whether there was any."""
    liveness = _Liveness(unit, context)
    live, has_changed = liveness.live, False
    for block, owner in liveness.blocks_with_dead_ops:
        if owner in live and not live.issuperset(block.ops):
            has_changed = True
            for op in block.ops:
                if op not in live and not (effect := context.effect(op)).floats:
                    context.fire("dead_write" if effect is Effect.WRITES else "dead_op")
            block.ops = [op for op in block.ops if op in live]
    if liveness.incoming:
        has_changed |= _remove_dead_phis(unit, liveness, context)
    return has_changed


def _remove_dead_phis(unit: Op, liveness: _Liveness, context: Context) -> bool:
    unused: set[Value] = set()
    unsent: dict[Op, set[int]] = defaultdict(set)
    for targets, sources in liveness.flows:
        for at, value in enumerate(targets[0]):
            if value in liveness.incoming:
                unused.update(values[at] for values in targets)
                for op, first in sources:
                    unsent[op].add(first + at)
    for block in unit.blocks() if unused else ():
        block.arguments = [value for value in block.arguments if value not in unused]
        block.argument_locations = {key: text for key, text in block.argument_locations.items() if key not in unused}
        for op in block.ops:
            if op.regions:
                op.results = [value for value in op.results if value not in unused]
            if op in unsent:
                context.fire("unused_value")
                if isinstance(jump := declared(op), Jump):
                    kept = [[op.operands[at] for at in span if at not in unsent[op]] for span in jump.spans(op)]
                    jump.set_edges(op, list(zip(op.successors, kept)))
                else:
                    erase_operands(op, unsent[op])
    return bool(unused)


class _Liveness:
    """A live op makes its operands live, and a live value its op. What differs from that is noted here first."""

    def __init__(self, unit: Op, context: Context) -> None:
        self.context = context
        self.live: set[Op] = set()
        self.flows: list[Flow] = []
        # What a value that control flow passes on makes live. Marking takes entries out, so it leaves the dead ones.
        self.incoming: dict[Value, list[Value]] = {}
        self._needs: dict[Op, list[Value]] = {}  # in place of an op's operands
        self._writes: dict[Value, list[Op]] = defaultdict(list)  # those that can be seen through this value alone
        self._owners: dict[Op, Op] = {}
        self._allocations: dict[Value, Value | None] = {}
        self._shared_outputs: dict[Value, Value] = {}
        self._roots = [unit]
        self._floating: set[str] = set()  # the names, met so far, of ops that float as a rule
        self._blocks: list[tuple[Block, Op]] = []
        self._pending_owners = [unit]
        for owner in self._pending_owners:
            self._add_owner(owner, lookup(owner.name))
        self._mark(self._roots)
        self.blocks_with_dead_ops = [pair for pair in self._blocks if not self.live.issuperset(pair[0].ops)]
        # Few ops that look pure are not, so only those that would go are looked at closely.
        self._mark(list(self._disguised_writes()))

    def _disguised_writes(self) -> Iterable[Op]:
        for block, owner in self.blocks_with_dead_ops:
            for op in block.ops:
                if op not in self.live and op.name in self._floating and self.context.effect(op) is Effect.WRITES:
                    self._owners[op] = owner
                    yield op

    def _add_owner(self, owner: Op, entry: OpDef | None) -> None:
        interface, needs = self.context.interface(owner), self._needs
        needs[owner] = list(owner.operands)
        if isinstance(interface, Structured):
            for flow in interface.flows(owner):
                self._add_flow(flow)
                for op, first in flow.sources:
                    needs[op] = list(op.operands[:first])
            if isinstance(interface, While) and not terminates(owner, self.context):
                self._roots.append(owner)
            elif isinstance(interface, Parallel) and interface.has_shared_outputs:
                self._shared_outputs.update(zip(reversed(owner.regions[0][0].arguments), reversed(owner.results)))
        terminators = [payload.terminator for payload in entry.payloads] if entry and entry.payloads else ()
        for region in owner.regions:
            if len(region) > 1:
                self._add_jumps(block_flows(region, self.context))
            for block in region:
                self._add_block(block, owner, terminators)

    def _add_flow(self, flow: Flow) -> None:
        self.flows.append(flow)
        targets, sources = flow
        for at, value in enumerate(targets[0]):
            self.incoming[value] = [op.operands[first + at] for op, first in sources]
            for values in targets[1:]:
                self.incoming[values[at]] = [value]

    def _add_jumps(self, flows: Sequence[Flow]) -> None:
        sent: dict[Op, set[int]] = defaultdict(set)
        for flow in flows:
            self._add_flow(flow)
            for op, first in flow.sources:
                sent[op].update(range(first, first + len(flow.targets[0])))
        for op, positions in sent.items():
            self._needs[op] = [value for at, value in enumerate(op.operands) if at not in positions]

    def _add_block(self, block: Block, owner: Op, terminators: Sequence[str]) -> None:
        self._blocks.append((block, owner))
        floating = self._floating
        for op in block.ops:
            if op.name in floating and not op.regions:
                continue
            entry = lookup(op.name)
            if (entry and isinstance(entry.interface, Terminator)) or op.name in terminators:
                self.live.add(op)  # It goes only with its block.
                self._needs[owner] += self._needs.get(op, op.operands)
                for region in op.regions:
                    for inner in region:
                        self._add_block(inner, owner, ())
                continue
            self._owners[op] = owner
            if op.regions:
                self._pending_owners.append(op)
            if entry and entry.effect.floats:
                floating.add(op.name)
                continue
            entry = self.context.entry(op)
            if entry is None:
                self._roots.append(op)
            elif entry.effect is Effect.WRITES:
                target = self._seen_through(op.operands[write.operand]) if (write := _write(entry)) else None
                (self._roots if target is None else self._writes[target]).append(op)

    def _seen_through(self, buffer: Value) -> Value | None:
        """The only value through which a write to the buffer can be seen."""
        if buffer in self._shared_outputs:
            return self._shared_outputs[buffer]
        path = {buffer}
        while buffer not in self._allocations and buffer.op and isinstance(self.context.interface(buffer.op), View):
            buffer = buffer.op.operands[0]
            if buffer in path:
                return None
            path.add(buffer)
        fresh = buffer if isinstance(self.context.interface(buffer.op), Allocation) else None
        allocation = self._allocations.get(buffer, fresh)
        self._allocations.update(dict.fromkeys(path, allocation))
        return allocation

    def _mark(self, roots: list[Op]) -> None:
        live, incoming, needs, writes = self.live, self.incoming, self._needs, self._writes
        while roots:
            op: Op | None = roots.pop()
            pending: list[Value] = []
            # An op that is live for its result lies in ops that are live already. One that has an effect may not.
            while op is not None and op not in live:
                live.add(op)
                pending += needs.get(op, op.operands)
                op = self._owners.get(op)
            while pending:
                value = pending.pop()
                if value in incoming:
                    pending += incoming.pop(value)
                if value in writes:
                    roots += writes.pop(value)
                op = value.op
                if op is not None and op not in live:
                    live.add(op)
                    pending += needs.get(op, op.operands)


def _write(entry: OpDef) -> Write | None:
    return entry.interface if isinstance(entry.interface, Write) else None
