"""How a caller may have set memory up: which buffers overlap, how they are spaced, what globals hold."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from random import Random

from congrue.engine.ir.global_variables import as_memref_global
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.text import inside, split
from congrue.engine.ir.types import Type, parse_type
from congrue.engine.semantics.arrays import carrier
from congrue.engine.semantics.buffers import as_scalars, extent, is_spaced, memory_space, stored_bits
from congrue.engine.semantics.opaque import CALLS
from congrue.engine.semantics.outcomes import Arrangement
from congrue.engine.verification.programs import Program, Scope, name_of, references

_MOST_SHIFTS = 15  # between two buffers, for going through all of them
_SPACINGS = ((0, 1, 3), (1, 1, 1, 2, 3, -1), (0, 0, 1, 2), (0, 0, 1))  # the choices for each part of one
_CONDUCTS = 2520
_LLVM_WRITES = re.compile(r"llvm\..*(store|scatter|atomic|cmpxchg|\.mem)")
_VIEWS = tuple(f"memref.{each}" for each in ("subview", "cast", "reinterpret_cast", "collapse_shape", "expand_shape"))


def _only_reads(op: Op, position: int) -> bool:
    if op.name.startswith("linalg.") and (segments := op.get("operandSegmentSizes")):
        return position < int(split(inside(segments).partition(":")[2])[0])
    reads = op.name.endswith((".load", ".dim", ".rank", ".transfer_read"))
    return reads or (op.name == "memref.copy" and position == 0)


def _accesses(scope: Scope, name: str) -> tuple[bool, bool]:
    """Whether anything in the module may read this global, and whether anything may write it."""
    views: set[Value] = set()
    reads = writes = False
    ops = list(scope.module.walk())
    for op in ops:
        if op.name == "memref.get_global" and name in references(op):
            views.update(op.results)
        elif name in references(op):
            return True, True
    for op in ops:
        for position in (position for position, each in enumerate(op.operands) if each in views):
            if op.name in _VIEWS:
                views.update(op.results)
            else:
                reads |= not op.name.endswith(".store") or position == 0
                writes |= not _only_reads(op, position)
    return reads, writes


def _globals(source: Program, target: Program) -> dict[str, Op]:
    """The source's globals that hold state: another function may have changed them, and may look at them later."""
    found = {}
    for reached in filter(as_memref_global, source.roots + target.roots):
        name = name_of(reached)
        own = reached if reached in source.roots else next(iter(source.scope.symbols.get(name, ())), None)
        declared = own and as_memref_global(own)
        if name in found or declared is None:
            continue
        is_state = declared.get("constant") is None
        if is_state and declared.get("sym_visibility") == '"private"':
            reads, writes = _accesses(source.scope, name)
            is_state = reads and (writes or _accesses(target.scope, name)[1])
        if is_state or declared.get("initial_value") is None:
            found[name] = declared
    return found


def without_aliases(program: Program) -> set[int]:
    """The parameters that its signature promises to overlap no other."""
    attributes = split((program.function.get("arg_attrs") or "[]")[1:-1])
    return {number for number, each in enumerate(attributes) if "llvm.noalias" in each}


def _unaliased(program: Program) -> set[int]:
    restricted = {op.operands[0] for op in program.ops if op.operands and op.get("restrict") is not None}
    return without_aliases(program) | {number for number, each in enumerate(program.parameters) if each in restricted}


def _may_overlap(a: Type, b: Type) -> bool:
    are_numbers = all(carrier(each.element) is each.element for each in (a, b))
    return memory_space(a) == memory_space(b) and (a.element is b.element or are_numbers)


def _bits(type: Type) -> int:
    return stored_bits(carrier(as_scalars(type).element)) * math.prod(filter(None, type.element.shape))


def _outside_calls(program: Program) -> list[Op]:
    defined = {(root.get("sym_name") or "")[1:-1] for root in program.roots if any(root.regions)}
    return [op for op in program.ops if op.name in CALLS and defined.isdisjoint(references(op))]


def forwards(spacing: Sequence[int]) -> tuple[int, ...]:
    """The nearest spacing that a view of a plain buffer can have."""
    offset, stride, room, *_ = spacing
    return offset, abs(stride), room


class Aliasing:
    """Buffers go by their parameter's number, and globals count on after the last parameter."""

    def __init__(self, source: Program, target: Program, is_ordinary: bool = False) -> None:
        self.is_ordinary = is_ordinary
        declared = _globals(source, target)
        self.globals = {name: parse_type(op.get("type") or "") for name, op in declared.items()}
        self.usual = Arrangement(tuple(self.globals))
        every = [*(each.type for each in source.parameters), *self.globals.values()]
        self.types = {number: type for number, type in enumerate(every) if type.kind == "memref"}
        self.spaced = [number for number, type in self.types.items() if is_spaced(type)]
        self.spaced += sorted(source.spaced | target.spaced)
        # Runs note where they use each buffer, since an overlap shows only where two such places meet.
        self.touched: dict[int, set[int]] = defaultdict(set)
        calls = _outside_calls(source)
        self.is_given_buffers = any(each.type.kind == "memref" for op in calls for each in op.results)
        self.gives_buffers = any(each.type.kind == "memref" for op in calls for each in op.operands)
        self.pairs: list[tuple[int, int]] = []
        if len(self.types) > 1 and (_writes(source) or _writes(target)):
            first = len(source.parameters)
            hidden = (op.get("constant") is not None for op in declared.values())
            apart = _unaliased(source) | {number for number, each in enumerate(hidden, first) if each}
            self.pairs = [
                (a, b)
                for a, b in combinations(sorted(self.types.keys() - apart), 2)
                if a < first and _may_overlap(self.types[a], self.types[b])
            ]
        self.may_alias = bool(self.pairs or self.is_given_buffers)
        if is_ordinary:
            self.pairs = []

    @property
    def varies(self) -> bool:
        return bool(self.pairs or self.spaced or self.globals or self.is_given_buffers or self.gives_buffers)

    def draw(self, shapes: dict[int, Sequence[int]], random: Random, may_overlap: bool) -> Arrangement:
        spacings = {number: tuple(map(random.choice, _SPACINGS)) for number in self.spaced if random.random() < 0.8}
        addresses: dict[int, int] = {}
        if self.pairs and may_overlap and random.random() < 0.6:
            used = [pair for pair in self.pairs if all(self.touched[each] for each in pair)]
            first, second = random.choice(used if used and random.random() < 0.9 else self.pairs)
            others = [n for n in self.types if all((min(n, m), max(n, m)) in self.pairs for m in (first, second))]
            addresses[first] = 0
            for number in (second, *random.sample(others, min(len(others), random.random() < 0.3))):
                shifts = self._shifts(first, number, shapes)
                near = [each for each in shifts[:: len(shifts) // 4096 + 1] if abs(each) <= 2 * shifts.step]
                ours, theirs = ([_bits(self.types[n]) * at for at in sorted(self.touched[n])] for n in (first, number))
                meeting = [random.choice(ours) - random.choice(theirs)] if ours and theirs else near
                # One element apart, each trip of a loop depends on its neighbour.
                beside = [each for each in (-shifts.step, shifts.step) if each in shifts]
                address = random.choice(random.choice(([0], near, shifts, *[beside] * 2, *[meeting] * 3)) or [0])
                if all((address - at) % self._step(number, other) == 0 for other, at in addresses.items()):
                    addresses[number] = address
        is_first_call = bool(self.globals) and random.random() < 0.4
        conduct = random.choice((0, random.randrange(_CONDUCTS))) if self.is_given_buffers or self.gives_buffers else 0
        if self.is_ordinary:
            spacings = {number: forwards(each) for number, each in spacings.items()}
            conduct = 0 if self.is_given_buffers else conduct
        return Arrangement(self.usual.globals, spacings, addresses, is_first_call, conduct)

    def fits(self, first: int, second: int, shift: int) -> bool:
        return (first, second) in self.pairs and not shift % self._step(first, second)

    def _step(self, first: int, second: int) -> int:
        return math.gcd(_bits(self.types[first]), _bits(self.types[second])) or 1

    def _shifts(self, first: int, second: int, shapes: dict[int, Sequence[int]]) -> range:
        """The addresses at which the second buffer meets the first, which lies at 0."""
        a, b = (_bits(self.types[n]) * extent(self.types[n], shapes[n][: self.types[n].rank]) for n in (first, second))
        step = self._step(first, second)
        return range(step - b, a, step)

    def every(self) -> tuple[list[Arrangement], bool]:
        """For static shapes: a few arrangements, and whether they are all there are."""
        shapes: dict[int, Sequence[int]] = {number: type.shape for number, type in self.types.items()}
        found, is_all = [self.usual], len(self.pairs) <= 1 and not (self.spaced or self.is_given_buffers)
        for first, second in self.pairs[:3]:
            shifts = self._shifts(first, second, shapes)
            is_all &= len(shifts) <= _MOST_SHIFTS
            found += [replace(self.usual, addresses={first: 0, second: each}) for each in (shifts if is_all else [0])]
        return found + [replace(self.usual, is_first_call=True)] * bool(self.globals), is_all


def _writes(program: Program) -> bool:
    """Whether anything may be written. If not, it cannot matter what overlaps."""
    return any(
        "call" in op.name
        or _LLVM_WRITES.match(op.name)
        or (each.type.kind == "memref" and op.name not in _VIEWS and not _only_reads(op, position))
        for op in program.ops
        for position, each in enumerate(op.operands)
    )
