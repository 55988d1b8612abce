"""The values that control flow carries: one description serves both forwarding them and dropping unused ones."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from congrue.engine.ir.nodes import Op, Value
from congrue.engine.passes.context import Context

BRANCHING = ("scf.if", "scf.index_switch", "scf.execute_region", "affine.if", "stablehlo.if", "stablehlo.case")
YIELDS = ("scf.yield", "affine.yield", "stablehlo.return")


@dataclass(eq=False, slots=True)
class Slot:
    """Results and block arguments that are added or dropped together, and the operands that may arrive in them."""

    receivers: Sequence[Value]
    senders: Sequence[tuple[Op, int]]

    def sent(self) -> list[Value]:
        return [op.operands[position] for op, position in self.senders]


def slots_of(op: Op) -> list[Slot]:
    ends = [block.ops[-1] for region in op.regions for block in region if block.ops]
    if op.name in BRANCHING:
        yields = [end for end in ends if end.name in YIELDS]
        return [Slot([result], [(end, i) for end in yields]) for i, result in enumerate(op.results)]
    if op.name in ("scf.for", "affine.for"):
        carried, first = zip(op.results, op.regions[0][0].arguments[1:]), len(op.operands) - len(op.results)
        return [Slot(pair, [(op, first + i), (ends[0], i)]) for i, pair in enumerate(carried)]
    if op.name == "scf.while":
        before, after = (region[0].arguments for region in op.regions)
        entering = [Slot([argument], [(op, i), (ends[1], i)]) for i, argument in enumerate(before)]
        return entering + [Slot(pair, [(ends[0], 1 + i)]) for i, pair in enumerate(zip(op.results, after))]
    if op.name == "stablehlo.while":
        triples = zip(op.results, *(region[0].arguments for region in op.regions))
        return [Slot(triple, [(op, i), (ends[1], i)]) for i, triple in enumerate(triples)]
    return []


def forward(slots: list[Slot], context: Context, is_outside: Callable[[Value], bool]) -> None:
    """Replace what only ever holds one outer value, and what always holds the same as another slot."""
    for slot, value in _invariants(slots, context, is_outside).items():
        context.replace(slot.receivers, [value] * len(slot.receivers), "forwarded_value")
    share_duplicates(slots, context)


def share_duplicates(slots: list[Slot], context: Context) -> None:
    first: dict[tuple[object, ...], Slot] = {}
    for slot in slots:
        sent = [(op, context.resolve(op.operands[position])) for op, position in slot.senders]
        twin = first.setdefault((*sent, *(value.type for value in slot.receivers)), slot)
        if twin is not slot and slot.receivers[0] not in context.replaced:
            context.replace(slot.receivers, twin.receivers, "duplicate_value")


def _invariants(slots: list[Slot], context: Context, is_outside: Callable[[Value], bool]) -> dict[Slot, Value]:
    """Optimistic, so that a value which a loop passes round through several slots is still found."""
    slot_of = {value: slot for slot in slots for value in slot.receivers}
    readers: dict[Slot, list[Slot]] = defaultdict(list)
    arriving: list[tuple[Slot, Value | None]] = []  # None stands for anything
    for slot in slots:
        for value in map(context.resolve, slot.sent()):
            if any(value.type is not receiver.type for receiver in slot.receivers):
                arriving.append((slot, None))
            elif value in slot_of:
                readers[slot_of[value]].append(slot)
            else:
                arriving.append((slot, value if is_outside(value) else None))
    held: dict[Slot, Value | None] = {}
    while arriving:
        slot, arrived = arriving.pop()
        if slot not in held or held[slot] not in (None, arrived):
            held[slot] = None if slot in held else arrived
            arriving += [(reader, held[slot]) for reader in readers[slot]]
    return {slot: value for slot, value in held.items() if value is not None}
