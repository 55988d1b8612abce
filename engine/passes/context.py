"""What every pass asks about ops and values, and the replacements that are still to be written into operands."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

from congrue.engine.heads import Decoder, Head
from congrue.engine.ir.attributes import array, read_plain
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ops import Effect, lookup
from congrue.engine.options import Options

# Terminators that have no effect but that of the ops in their regions.
_HOLDERS = ("scf.reduce", "scf.forall.in_parallel")
# Elsewhere, an op that floats on tensors works in place when it is given a buffer.
_READ_ONLY_DIALECTS = ("memref.", "arith.", "shape.")


@cache
def concerns_skeleton(name: str) -> bool:
    if name.startswith(("scf.", "cf.", "memref.", "bufferization.", "affine.store", "shape.cstr_")):
        return name != "memref.global"
    entry = lookup(name)
    return entry is not None and entry.effect in (Effect.READS, Effect.NESTED)


def _may_trap(head: Head) -> bool:
    """Of a pure op. Dynamic shapes may disagree, and an assertion before the op may be there to rule that out."""
    if head.op.may_trap and head.op.may_trap(head):
        return True
    if head.type.kind not in ("tensor", "results"):
        return False
    return any(each.kind == "tensor" and not each.is_static for each in (*head.operand_types, *head.types))


def integers(op: Op, name: str) -> tuple[int, ...]:
    return read_plain(op.get(name) or "[]")


def set_integers(op: Op, name: str, values: Iterable[int], element: str = "i64") -> None:
    op.set(name, array(element).write(tuple(values)))


def segments(op: Op) -> list[list[Value]]:
    """The operands in the groups that `operandSegmentSizes` gives."""
    operands = iter(op.operands)
    return [[next(operands) for _ in range(size)] for size in integers(op, "operandSegmentSizes")]


def set_segments(op: Op, groups: Sequence[Sequence[Value]]) -> None:
    op.operands = [value for group in groups for value in group]
    set_integers(op, "operandSegmentSizes", map(len, groups), "i32")


class Context:
    def __init__(self, module: Op, options: Options) -> None:
        self.options = options
        self.decoder = Decoder(module)
        self.fired: Counter[str] = Counter()
        self.replaced: dict[Value, Value] = {}
        self._reasons: dict[Value, str] = {}

    def fire(self, name: str) -> bool:
        self.fired[name] += 1
        return True

    def resolve(self, value: Value) -> Value:
        while value in self.replaced:
            if value in self._reasons:
                self.fire(self._reasons.pop(value))
            value = self.replaced[value]
        return value

    def replace(self, old: Iterable[Value], new: Iterable[Value], reason: str = "") -> None:
        """A `reason` fires once a use is met, so a value that stays behind unused does not fire on every walk."""
        for value, target in zip(old, new):
            target = self.resolve(target)
            if target is not value:
                self.replaced[value] = target
                if reason:
                    self._reasons[value] = reason

    def write_replacements(self, unit: Op) -> None:
        replaced = self.replaced
        if replaced:
            for op in unit.walk():
                if not replaced.keys().isdisjoint(op.operands):
                    op.operands = [self._resolve_for_good(value) for value in op.operands]
        replaced.clear()
        self._reasons.clear()

    def _resolve_for_good(self, value: Value) -> Value:
        final = self.resolve(value)
        while value is not final:
            self.replaced[value], value = final, self.replaced[value]
        return final

    def is_plain(self, op: Op) -> bool:
        """Whether a table describes the op and all its attributes, so that none is lost with it."""
        head = self.decoder.head(op)
        return head is not None and not head.annotations

    def effect(self, op: Op) -> Effect:
        """The op's own effect, leaving out the ops in its regions."""
        head = self.decoder.head(op)
        if head is None:
            return Effect.WRITES
        effect = head.op.effect
        if not effect.floats:
            return Effect.NESTED if op.name in _HOLDERS else effect
        if not op.results or op.successors:
            return Effect.WRITES
        for each in head.operand_types:
            if each.kind == "memref" and not op.name.startswith(_READ_ONLY_DIALECTS):
                return Effect.WRITES
        return Effect.TRAPS if effect is Effect.PURE and _may_trap(head) else effect

    def producer(self, value: Value, *names: str) -> Op | None:
        """The op that defines a value, if it is a plain one of these."""
        op = self.resolve(value).op
        return op if op is not None and op.name in names and self.is_plain(op) else None

    def operands(self, op: Op) -> list[Value]:
        return [self.resolve(value) for value in op.operands]

    def number(self, value: Value | int) -> int | None:
        """The integer that a value is at every permitted index width. A true `i1` is -1."""
        if isinstance(value, int):
            number, is_index = value, True
        else:
            op = self.resolve(value).op
            head = None if op is None or op.operands or op.regions else self.decoder.head(op)
            constant = head.constant if head else None
            if constant is None or constant.bits is None or constant.type.shape or not constant.type.is_integer:
                return None
            is_index = constant.type.is_index
            number = constant.bits - (constant.bits >> 63 << 64) if is_index else int(constant.value or 0)
        return None if is_index and self.options.index_width != 64 and not -(2**31) <= number < 2**31 else number
