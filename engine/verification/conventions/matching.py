"""Gives a source and a target one type, in each way that fits, and likewise the callees and globals that they share."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.types import Type, function, parse_type
from congrue.engine.semantics.caller_memory import StandIn
from congrue.engine.verification.conventions.adapters import Adapted, stand_in
from congrue.engine.verification.conventions.conversions import Conversion, conversion
from congrue.engine.verification.conventions.signatures import Convention, Route, conventions, only_convention
from congrue.engine.verification.programs import Program, is_private, signature_of

_MOST_PAIRINGS = 24


class Mismatch(Exception):
    """No known conversion leads from a type of the source to that of the target."""

    def __init__(self, name: str, ours: Type, theirs: Type) -> None:
        super().__init__(f"@{name} is {ours} in the source and {theirs} in the target")


class Match(NamedTuple):
    source: Program
    target: Program
    remark: str = ""  # what the verdict takes for granted
    index_widths: frozenset[int] = frozenset()  # those that the types fix
    doubt: str = ""  # why a difference would not show that the target is wrong


def matches(source: Program, target: Program, hints: Mapping[str, str]) -> list[Match]:
    """The likeliest first. Raises Mismatch."""
    callees = _Callees(source, target)
    globals = dict(_globals(source, target))
    if _signless(source.signature) == _signless(target.signature) and not callees.conventions and not globals:
        return [Match(source, target)]
    wanted = source.signature
    found = []
    ways = list(islice(conventions(wanted, target.signature, lambda n: _origins(source, n)), _MOST_PAIRINGS + 1))
    for theirs in ways:
        outer = _narrowed(wanted, theirs)
        ours = next(conventions(outer, source.signature)).alongside(theirs)
        adapted = Adapted(source, outer, ours, callees.stand_ins[0], {name: each[0] for name, each in globals.items()})
        other = Adapted(
            target, outer, theirs, callees.stand_ins[1], {name: each[1] for name, each in globals.items()}, adapted
        )
        used = [each for convention in (ours, theirs, *callees.conventions) for each in convention.conversions]
        widths = frozenset(filter(None, (each.index_width for each in used)))
        doubt = "the results can be matched in too many ways" if len(ways) > _MOST_PAIRINGS else ""
        if theirs.dropped and is_private(source.function):
            doubt = "the function is private, and has lost a result that nothing may have used"
        found.append(Match(adapted, other, _remark(wanted, outer, theirs), widths, doubt))
    if not found:
        raise Mismatch(source.name, source.signature, target.signature)
    return found


def _signless(type: Type) -> str:
    return re.sub(r"(?<![A-Za-wyz])[su]i(?=\d)", "i", type.text)


def _narrowed(outer: Type, convention: Convention, results_too: bool = False) -> Type:
    """The type with only those arguments that the inner function takes too."""

    def rebuilt(types: Sequence[Type], found: Iterator[Conversion]) -> list[Type]:
        return [
            parse_type(f"tuple<{', '.join(map(str, rebuilt(each.members, found)))}>")
            if each.kind == "tuple"
            else next(found).outer
            for each in types
        ]

    found = iter(convention.conversions)
    return function(rebuilt(outer.members, found), rebuilt(outer.outputs, found) if results_too else outer.outputs)


def _remark(wanted: Type, outer: Type, convention: Convention) -> str:
    remarks = [f"%arg{n} as {new}" for n, (old, new) in enumerate(zip(wanted.members, outer.members)) if old is not new]
    outs = (number for number, each in enumerate(convention.results) if each.route is Route.OUT_PARAMETER)
    remarks += [f"result {number} in %arg{argument}" for number, argument in convention.dropped.items()]
    remarks += [f"result {number} in an out-parameter" for number in outs]
    return f"with {' and '.join(remarks)}" if remarks else ""


def _origins(program: Program, number: int) -> list[int]:
    """The arguments that a result may be an update of. Destinations come last among an op's operands."""
    if any(each.kind == "tuple" for each in (*program.signature.members, *program.signature.outputs)):
        return []
    ends = (block.ops[-1] for block in program.function.regions[0] if block.ops[-1].name.endswith(".return"))
    pending, seen = [end.operands[number] for end in ends if number < len(end.operands)], dict[Value, None]()
    while pending:
        if (value := pending.pop()) not in seen:
            seen[value] = None
            if op := value.op:
                yielded = [each for region in op.regions for block in region for each in block.ops[-1].operands]
                alike = [each for each in op.operands if each.type is value.type] or yielded
                alike = [each for each in alike if each.type is value.type]
                later = sum(each.type is value.type for each in op.results[op.results.index(value) :])
                pending += alike[-later:][:1] if op.name not in ("arith.select", "scf.if") else alike
    return [program.parameters.index(each) for each in seen if each in program.parameters]


def _symbols(program: Program, name: str) -> list[Op]:
    return program.scope.symbols.get(name, [])


def _shared(source: Program, target: Program) -> Iterator[tuple[str, Op, Op]]:
    """The symbols without a body that either program reaches and both modules have."""
    names = ((op.get("sym_name") or "")[1:-1] for op in source.roots + target.roots if not any(op.regions))
    for name in dict.fromkeys(names):
        for ours, theirs in zip(_symbols(source, name), _symbols(target, name)):
            yield name, ours, theirs


class _Callees:
    """The functions without a body whose type has changed."""

    def __init__(self, source: Program, target: Program) -> None:
        self.stand_ins: tuple[dict[Op, StandIn], dict[Op, StandIn]] = ({}, {})
        self.conventions: list[Convention] = []
        for name, *declared in _shared(source, target):
            if all(op.get("function_type") and not any(op.regions) for op in declared):
                self._add(name, *declared)

    def _add(self, name: str, *declared: Op) -> None:
        wanted, inner = map(signature_of, declared)
        if wanted is inner:
            return
        theirs = only_convention(wanted, inner)
        if theirs is None:
            raise Mismatch(name, wanted, inner)
        outer = _narrowed(wanted, theirs, results_too=True)
        ours = next(conventions(outer, wanted)).alongside(theirs)
        for stand_ins, op, convention in zip(self.stand_ins, declared, (ours, theirs)):
            stand_ins[op] = stand_in(op, name, outer, convention)
            self.conventions.append(convention)


def _globals(source: Program, target: Program) -> Iterator[tuple[str, tuple[Conversion, Conversion]]]:
    """Those whose type has changed. One that holds no state needs no conversion, so a mismatch is left for a run."""
    for name, *declared in _shared(source, target):
        if all(op.name == "memref.global" for op in declared):
            ours, theirs = (parse_type(op.get("type") or "") for op in declared)
            same, found = conversion(ours, ours), conversion(ours, theirs)
            if same and found and found.copies:
                yield name, (same.copying(), found)
