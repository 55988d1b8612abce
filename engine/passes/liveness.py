"""Dead code, found by marking from what must stay, so that cycles through loops and blocks die too."""

from collections import defaultdict
from collections.abc import Sequence

from congrue.engine.ir.forms import branch_spans
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.ops import Effect
from congrue.engine.passes import blocks
from congrue.engine.passes.context import Context, integers, set_integers
from congrue.engine.passes.slots import Slot, slots_of
from congrue.engine.passes.trips import terminates

_WRITTEN_OPERAND = {"memref.store": 1, "affine.store": 1, "memref.copy": 1, "memref.dealloc": 0}
_VIEWS = ("memref.cast", "memref.subview", "memref.reinterpret_cast", "memref.expand_shape", "memref.collapse_shape")
_TERMINATORS = (".yield", ".return", "scf.condition", "scf.forall.in_parallel")


def remove_dead_code(unit: Op, context: Context) -> None:
    graph = _Needs(unit, context)
    live = graph.mark()
    dead_slots = [slot for slot in graph.slots if slot.receivers[0] not in live]
    unused = {value for slot in dead_slots for value in slot.receivers}
    unsent: dict[Op, set[int]] = defaultdict(set)
    for slot in dead_slots:
        for sender, position in slot.senders:
            unsent[sender].add(position)
    for block in unit.blocks():
        if not live.issuperset(block.ops):
            for op in block.ops:
                if op not in live and not context.effect(op).floats:
                    context.fire("dead_write" if context.effect(op) is Effect.WRITES else "dead_op")
            block.ops = [op for op in block.ops if op in live]
        if unused:
            _drop_slots(block, unused, unsent, context)


def _drop_slots(block: Block, unused: set[Value], unsent: dict[Op, set[int]], context: Context) -> None:
    block.arguments = [value for value in block.arguments if value not in unused]
    block.argument_locations = {key: text for key, text in block.argument_locations.items() if key not in unused}
    for op in block.ops:
        if op.regions:
            op.results = [value for value in op.results if value not in unused]
        if op in unsent:
            context.fire("unused_value")
            if op.successors:
                kept = [[op.operands[i] for i in span if i not in unsent[op]] for span in branch_spans(op)]
                blocks.set_edges(op, list(zip(op.successors, kept)))
            else:
                op.operands = [value for i, value in enumerate(op.operands) if i not in unsent[op]]
            if op.name == "affine.for":
                set_integers(
                    op, "operandSegmentSizes", [*integers(op, "operandSegmentSizes")[:2], len(op.results)], "i32"
                )


class _Needs:
    """What each op and value keeps alive, beyond an op's operands and a value's op."""

    def __init__(self, unit: Op, context: Context) -> None:
        self.context = context
        self.roots: list[Op | Value] = [unit]
        self.needs: dict[Op | Value, list[Op | Value]] = defaultdict(list)
        self.slots: list[Slot] = []
        self._allocations: dict[Value, Value | None] = {}
        self._inserted_into: dict[Value, Value] = {}
        owners = [unit]
        while owners:
            owner = owners.pop()
            self._add_slots(owner)
            for region in owner.regions:
                for block in region:
                    self._add_block(block, owner)
                    owners += [op for op in block.ops if op.regions]

    def _add_slots(self, owner: Op) -> None:
        slots = slots_of(owner) if self.context.effect(owner) is Effect.NESTED and self.context.is_plain(owner) else []
        for region in owner.regions:
            if len(region) > 1:
                slots += blocks.block_slots(region, self.context)
        for slot in slots:
            first, *others = slot.receivers
            self.needs[first] += slot.sent()
            for other in others:
                self.needs[other].append(first)
        self.slots += slots
        if owner.name == "scf.forall":
            self._inserted_into.update(zip(reversed(owner.regions[0][0].arguments), reversed(owner.results)))

    def _add_block(self, block: Block, owner: Op) -> None:
        context, needs = self.context, self.needs
        for op in block.ops:
            effect = context.effect(op)
            if effect.floats and not op.regions:
                continue
            needs[op].append(owner)
            if (op is block.ops[-1] and op.name.endswith(_TERMINATORS)) or op.name == "scf.reduce":
                needs[owner].append(op)
            elif not effect.floats and not context.is_plain(op):
                self.roots.append(op)
            elif effect is Effect.WRITES:
                target = self._written(op)
                (self.roots if target is None else needs[target]).append(op)
            elif effect is Effect.NESTED and not terminates(op, context):
                self.roots.append(op)

    def _written(self, op: Op) -> Value | None:
        """The only value through which the op's write can be seen."""
        if op.name == "tensor.parallel_insert_slice":
            return self._inserted_into.get(op.operands[1])
        if op.name not in _WRITTEN_OPERAND:
            return None
        path = {(buffer := op.operands[_WRITTEN_OPERAND[op.name]])}
        while buffer not in self._allocations and (view := self.context.producer(buffer, *_VIEWS)):
            buffer = view.operands[0]
            if buffer in path:
                return None
            path.add(buffer)
        fresh = buffer if self.context.producer(buffer, "memref.alloc", "memref.alloca") else None
        allocation = self._allocations.get(buffer, fresh)
        self._allocations.update(dict.fromkeys(path, allocation))
        return allocation

    def mark(self) -> set[Op | Value]:
        carried: dict[Op, set[int]] = defaultdict(set)
        for slot in self.slots:
            for sender, position in slot.senders:
                carried[sender].add(position)
        read: dict[Op, Sequence[Value]] = {
            op: [value for i, value in enumerate(op.operands) if i not in positions]
            for op, positions in carried.items()
        }
        live: set[Op | Value] = set()
        pending, needs = self.roots, self.needs
        while pending:
            item = pending.pop()
            if item not in live:
                live.add(item)
                if item in needs:
                    pending += needs[item]
                if isinstance(item, Op):
                    pending += read.get(item, item.operands)
                elif item.op is not None:
                    pending.append(item.op)
        return live
