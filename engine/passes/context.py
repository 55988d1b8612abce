"""What every pass asks about ops and values, and the replacements that are still to be written into operands."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from congrue.engine.cost import Costs
from congrue.engine.dialects import NEVER_IN_PLACE
from congrue.engine.heads import Decoder
from congrue.engine.ir.nodes import Block, Op, Value
from congrue.engine.monoids import MONOIDS
from congrue.engine.nests import may_trap
from congrue.engine.ops import Effect, OpDef, lookup
from congrue.engine.ops.interfaces import Interface, View
from congrue.engine.options import Options


def declared(op: Op) -> Interface | None:
    """The interface in the op's entry, even if the op has attributes that the entry does not know."""
    entry = lookup(op.name)
    return entry.interface if entry else None


class MemoryLimit(NamedTuple):
    """That of a loop, in bytes."""

    most: int
    stacked: int = 0  # what its stacks take already


type MemoryLimits = dict[Block, MemoryLimit]  # by the body of each loop that has been raised


class Context:
    def __init__(self, module: Op, options: Options, memory_limits: MemoryLimits | None = None) -> None:
        self.options = options
        self.costs = Costs(options.cost)
        self.memory_limits = {} if memory_limits is None else memory_limits
        self.decoder = Decoder(module)
        self.fired: Counter[str] = Counter()
        self.replaced: dict[Value, Value] = {}
        self.memo: dict[Any, Any] = {}  # for what a rewrite works out about finished ops; it lasts for one walk
        self._reasons: dict[Value, str] = {}
        self._entries: dict[tuple[Any, ...], OpDef | None] = {}
        self._numbers: dict[Op, int | None] = {}

    def fire(self, name: str) -> bool:
        self.fired[name] += 1
        return True

    def resolve(self, value: Value) -> Value:
        while value in self.replaced:
            if value in self._reasons:
                self.fire(self._reasons.pop(value))
            value = self.replaced[value]
        return value

    def operands(self, op: Op) -> list[Value]:
        replaced = self.replaced
        return [self.resolve(value) if value in replaced else value for value in op.operands]

    def replace(self, old: Iterable[Value], new: Iterable[Value], reason: str = "") -> None:
        """A `reason` fires once a use is met, so a value that stays behind unused does not fire on every walk."""
        for value, target in zip(old, new):
            target = self.resolve(target)
            if target is not value:
                self.replaced[value] = target
                if reason:
                    self._reasons[value] = reason

    def write_replacements(self, unit: Op) -> None:
        if self.replaced:
            is_up_to_date = self.replaced.keys().isdisjoint
            for op in unit.walk():
                if not is_up_to_date(op.operands):
                    op.operands = [self._resolve_for_good(value) for value in op.operands]
        self.replaced.clear()
        self._reasons.clear()

    def _resolve_for_good(self, value: Value) -> Value:
        final = self.resolve(value)
        while value is not final:
            self.replaced[value], value = final, self.replaced[value]
        return final

    def entry(self, op: Op) -> OpDef | None:
        """The op's entry if the op is *plain*: a table describes it and all its attributes, so none is lost with it."""
        key = (op.name, op.properties, op.attributes, len(op.operands))
        try:
            return self._entries[key]
        except KeyError:
            head = self.decoder.head(op)
            entry = self._entries[key] = None if head is None or head.annotations else head.op
            return entry

    def is_plain(self, op: Op) -> bool:
        return self.entry(op) is not None

    def interface(self, op: Op | None) -> Interface | None:
        """That of a plain op."""
        entry = self.entry(op) if op else None
        return entry.interface if entry else None

    def interface_as[Kind: Interface](self, op: Op, kind: type[Kind]) -> Kind:
        """For a rewrite that is given only ops of this kind."""
        entry = lookup(op.name)
        assert entry is not None and isinstance(entry.interface, kind)
        return entry.interface

    def effect(self, op: Op) -> Effect:
        """The op's own effect, leaving out the ops in its regions."""
        head = self.decoder.head(op)
        if head is None:
            return Effect.WRITES
        effect = head.op.effect
        if not effect.floats:
            return effect
        if not op.results or op.successors:
            return Effect.WRITES
        for each in head.operand_types:
            if each.kind == "memref" and not (op.name.startswith(NEVER_IN_PLACE) or isinstance(declared(op), View)):
                return Effect.READS if head.op.only_reads else Effect.WRITES
        return Effect.TRAPS if effect is Effect.PURE and may_trap(head) else effect

    def producer(self, value: Value, *names: str) -> Op | None:
        """The op that defines a value, if it is a plain one of these."""
        op = self.resolve(value).op
        return op if op is not None and op.name in names and self.is_plain(op) else None

    def combiner(self, value: Value, kind: str) -> Op | None:
        """The op that defines a value, if it is a plain monoid of this kind: "sum", "and", "xor" and so on."""
        op = self.resolve(value).op
        return op if op and op.name in MONOIDS and MONOIDS[op.name].kind == kind and self.is_plain(op) else None

    def number(self, value: Value | int) -> int | None:
        """The integer that a value is at every permitted index width. A true `i1` is -1."""
        if isinstance(value, int):
            return value if self.options.index_width == 64 or -(2**31) <= value < 2**31 else None
        op = (self.resolve(value) if value in self.replaced else value).op
        if op is None or op.operands:
            return None
        if op not in self._numbers:
            self._numbers[op] = self._read_number(op)
        return self._numbers[op]

    def _read_number(self, op: Op) -> int | None:
        head = None if op.regions else self.decoder.head(op)
        constant = head.constant if head else None
        if constant is None or constant.bits is None or constant.type.shape or not constant.type.is_integer:
            return None
        if constant.type.is_index:
            return self.number(constant.bits - (constant.bits >> 63 << 64))
        return int(constant.value or 0)
