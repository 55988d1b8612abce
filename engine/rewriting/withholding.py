"""The ops that a granted permission does not reach, because the program looks at just what it would assume away."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from congrue.engine.finiteness import constant_of, finiteness_tests, is_same
from congrue.engine.heads import Decoder
from congrue.engine.ir.nodes import Block, Op, Value, references
from congrue.engine.ops import lookup
from congrue.engine.permissions import ERASING, REGROUPING

_SUMS = frozenset({"arith.addf", "arith.subf", "stablehlo.add", "stablehlo.subtract"})


def withheld_from(module: Op, allow: frozenset[str]) -> dict[Op, frozenset[str]]:
    """The granted permissions that each op has to do without. Flags on the op itself still count."""
    ops = list(module.walk()) if allow else []
    found = dict.fromkeys(_rounding_probes(ops), allow & REGROUPING) if allow & REGROUPING else {}
    if allow & ERASING and (tests := finiteness_tests(ops)):
        for op in _Flow(ops).feeding(tests):
            found[op] = found.get(op, frozenset()) | allow & ERASING
    return found


def _rounding_probes(ops: Sequence[Op]) -> list[Op]:
    """The ops that undo a step whose rounded result is used elsewhere, to learn its error: Kahan's `(s + y) - s`."""
    decoder = Decoder()

    def undoes(op: Op, inner: Op, other: Value) -> bool:
        if op.name == "arith.extf":
            return inner.name == "arith.truncf"
        if op.name == "stablehlo.convert":
            return inner.name == op.name and other.type.is_float and other.type.width < op.results[0].type.width
        if inner.name not in _SUMS or not other.type.is_float:
            return False
        is_constant = constant_of(other, decoder)
        return any(constant_of(each, decoder) if is_constant else is_same(each, other) for each in inner.operands)

    steps = [
        (op, step)
        for op in ops
        if op.name in _SUMS or op.name in ("arith.extf", "stablehlo.convert")
        for step, other in zip(op.operands, op.operands[::-1])
        if step.op and undoes(op, step.op, other)
    ]
    if not steps:
        return []
    twins, users = _first_twins(ops), defaultdict(set)
    for op in ops:
        for value in op.operands:
            users[twins.get(value, value)].add(twins.get(op.results[0], op) if op.results else op)
    return [op for op, step in steps if len(users[twins.get(step, step)]) > 1]


def _first_twins(ops: Sequence[Op]) -> dict[Value, Value]:
    """For each result, the first that is computed alike. A step that is written twice is still one step."""
    twins: dict[Value, Value] = {}
    firsts: dict[object, Op] = {}
    for op in ops:
        if op.results and not op.regions:
            operands = [twins.get(each, each) for each in op.operands]
            given = frozenset(operands) if (entry := lookup(op.name)) and entry.commutative else tuple(operands)
            first = firsts.setdefault(
                (op.name, given, op.properties, op.attributes, *[each.type for each in op.results]), op
            )
            twins.update(zip(op.results, first.results))
    return twins


class _Flow:
    """Where values may come from: through operands, regions, branches, calls and memory."""

    def __init__(self, ops: Sequence[Op]) -> None:
        self.places: dict[Value, tuple[Op, Block]] = {}  # of block arguments
        self.functions: dict[str, list[Op]] = defaultdict(list)
        self.mentions: dict[str, list[Op]] = defaultdict(list)
        self.branches: dict[Block, list[Op]] = defaultdict(list)
        # What one of these stores or calls, any other may read or be given.
        self.indirect = [op for op in ops if _is_indirect(op)]
        for op in ops:
            for block in (block for region in op.regions for block in region):
                self.places.update(dict.fromkeys(block.arguments, (op, block)))
            if op.regions and (name := _name(op)):
                self.functions[name].append(op)
            for name in references(op):
                self.mentions[name].append(op)
            for block in op.successors:
                self.branches[block].append(op)

    def feeding(self, ops: Iterable[Op]) -> set[Op]:
        """These ops, and all whose results may reach them."""
        found: set[Op | Value] = set(ops)
        pending = list(found)
        while pending:
            item = pending.pop()
            for source in self._of_op(item) if isinstance(item, Op) else self._of_value(item):
                if source not in found:
                    found.add(source)
                    pending.append(source)
        return {each for each in found if isinstance(each, Op)}

    def _of_op(self, op: Op) -> Iterator[Op | Value]:
        yield from op.operands
        yield from _exits(op)
        for name in references(op):
            yield from (end for function in self.functions[name] for end in _exits(function))
        if _is_indirect(op):
            indirect, self.indirect = self.indirect, []
            yield from indirect

    def _of_value(self, value: Value) -> Iterator[Op | Value]:
        if value.op and value.op.name == "func.call":
            position = value.op.results.index(value)
            for function in (each for name in references(value.op) for each in self.functions[name]):
                for end in _exits(function):
                    yield from end.operands[position : position + 1] if end.name == "func.return" else ()
        elif value.op:
            yield value.op
        elif value in self.places:
            owner, block = self.places[value]
            if block in self.branches:
                yield from self.branches[block]
            elif name := _name(owner):
                position = block.arguments.index(value)
                for user in self.mentions[name]:
                    yield from user.operands[position : position + 1] if user.name == "func.call" else (user,)
            else:
                yield owner


def _name(op: Op) -> str:
    return (op.get("sym_name") or "")[1:-1]


def _exits(op: Op) -> list[Op]:
    """The ops by which a value can leave this one's regions."""
    return [each for region in op.regions for block in region for each in block.ops if not each.results]


def _is_indirect(op: Op) -> bool:
    if op.name in ("func.constant", "func.call_indirect"):
        return True
    return any(each.type.kind == "memref" or each.type.text.startswith("!llvm.ptr") for each in op.operands)
