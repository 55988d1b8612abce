"""Gives a source and a target one type, in each way that fits, and likewise the callees and globals that they share."""

import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from congrue.engine.dialects.llvm.layout import holds_pointer
from congrue.engine.ir.global_variables import as_memref_global
from congrue.engine.ir.nodes import Op, Value
from congrue.engine.ir.types import Type, function, parse_type
from congrue.engine.ops.externals import find_external
from congrue.engine.semantics.runner_prints import printer
from congrue.engine.verification.conventions.adapters import Adapted, Surroundings
from congrue.engine.verification.conventions.c_interfaces import as_wrapper
from congrue.engine.verification.conventions.callees import stand_in
from congrue.engine.verification.conventions.conversions import conversion
from congrue.engine.verification.conventions.pointers import Guesser
from congrue.engine.verification.conventions.signatures import Convention, Route, conventions
from congrue.engine.verification.programs import C_INTERFACE, Program, is_private, name_of, signature_of

_MOST_PAIRINGS = 24


class Mismatch(Exception):
    """No known conversion leads from a type of the source to that of the target."""

    def __init__(self, name: str, ours: Type, theirs: Type) -> None:
        super().__init__(f"@{name} is {ours} in the source and {theirs} in the target")


class Match(NamedTuple):
    source: Program
    target: Program
    remark: str = ""  # what the verdict takes for granted
    index_widths: frozenset[int] = frozenset()  # those that a lowering has fixed
    doubt: str = ""  # why a difference would not show that the target is wrong


def matches(source: Program, target: Program, hints: Mapping[str, str]) -> list[Match]:
    """The likeliest first. `hints` are the types that functions had before they were lowered. Raises Mismatch."""
    outside = _Outside(source, target, hints)
    return [
        each._replace(index_widths=each.index_widths | outside.index_widths, doubt=each.doubt or outside.doubt)
        for each in _adapted(source, target, outside)
    ]


def _adapted(source: Program, target: Program, outside: _Outside) -> Iterator[Match]:
    ours, theirs = (each.wrapped or each.function for each in (source, target))
    types = signature_of(ours), signature_of(theirs)
    wanted, is_guess = outside.outer_type(ours, theirs, Guesser.of_definition)
    is_plain = _signless(wanted) == _signless(types[0]) == _signless(types[1])
    if is_plain and not (any(outside.surroundings[1]) or source.wrapped or target.wrapped):
        yield Match(source, target)
        return
    ways = list(islice(conventions(wanted, types[1], lambda n: _origins(source, n)), _MOST_PAIRINGS + 1))
    if not ways:
        raise Mismatch(source.name, *types)
    for way in ways:
        outer = _narrowed(wanted, way)
        own = _own_convention(outer, ours, theirs, way)
        adapted = Adapted(source, outer, own, outside.surroundings[0])
        other = Adapted(target, outer, way.alongside(own), outside.surroundings[1], adapted)
        doubt = "the results can be matched in too many ways" if len(ways) > _MOST_PAIRINGS else ""
        if is_private(ours) and any(place not in _origins(source, n) for n, place in way.dropped.items()):
            doubt = "the function is private, and has lost a result that nothing may have used"
        if _may_be_packed(way, target):
            doubt = "a descriptor does not show whether its narrow elements have been packed into bytes"
        remark = f"as a function of type {outer}" if is_guess else _remark(wanted, outer, way)
        yield Match(adapted, other, remark, own.index_widths | way.index_widths, doubt)


def _may_be_packed(convention: Convention, target: Program) -> bool:
    lowered = (each.held for each in convention.conversions if each.parts.types != (each.held,))
    narrow = {each.element.text for each in lowered if each.kind == "memref" and 1 < each.width < 8}
    return bool(narrow) and not narrow <= {op.get("elem_type") for op in target.ops}


def _own_convention(outer: Type, ours: Op, theirs: Op, other: Convention) -> Convention:
    """The source's, which is to run beside the target's."""
    found = next(conventions(outer, signature_of(ours)), None)
    if found is None:
        raise Mismatch(name_of(ours), signature_of(ours), signature_of(theirs))
    return found.alongside(other)


def _signless(type: Type) -> str:
    return re.sub(r"(?<![A-Za-wyz])[su]i(?=\d)", "i", type.text)


def _narrowed(outer: Type, convention: Convention, results_too: bool = False) -> Type:
    """The type with only those arguments that the inner function takes too."""

    def rebuilt(type: Type) -> Type:
        if type.kind != "tuple":
            return next(found).outer
        members = tuple(map(rebuilt, type.members))
        return type if members == type.members else parse_type(f"tuple<{', '.join(map(str, members))}>")

    found = iter(convention.conversions)
    return function(map(rebuilt, outer.members), map(rebuilt, outer.outputs) if results_too else outer.outputs)


def _remark(wanted: Type, outer: Type, convention: Convention) -> str:
    remarks = [f"%arg{n} as {new}" for n, (old, new) in enumerate(zip(wanted.members, outer.members)) if old is not new]
    outs = (number for number, each in enumerate(convention.results) if each.route is Route.OUT_PARAMETER)
    remarks += [f"result {number} in %arg{argument}" for number, argument in convention.dropped.items()]
    remarks += [f"result {number} in an out-parameter" for number in outs]
    return f"with {' and '.join(remarks)}" if remarks else ""


def _origins(program: Program, number: int) -> list[int]:
    """The arguments that a result may be an update of. Destinations come last among an op's operands."""
    type = program.signature
    if _has_pointers(type) or any(each.kind == "tuple" for each in (*type.members, *type.outputs)):
        return []  # its parameters are not those of the outer type
    ends = (block.ops[-1] for block in program.function.regions[0] if block.ops[-1].name.endswith(".return"))
    pending, seen = [end.operands[number] for end in ends if number < len(end.operands)], dict[Value, None]()
    while pending:
        if (value := pending.pop()) not in seen:
            seen[value] = None
            if op := value.op:
                yielded = [
                    each for region in op.regions for block in region if block.ops for each in block.ops[-1].operands
                ]
                alike = [each for each in op.operands if each.type is value.type] or yielded
                alike = [each for each in alike if each.type is value.type]
                later = sum(each.type is value.type for each in op.results[op.results.index(value) :])
                pending += alike[-later:][:1] if op.name not in ("arith.select", "scf.if") else alike
    return [program.parameters.index(each) for each in seen if each in program.parameters]


class _Outside:
    """The functions without a body and the globals that the two programs reach."""

    def __init__(self, source: Program, target: Program, hints: Mapping[str, str]) -> None:
        self.source, self.target, self.hints = source, target, hints
        self.surroundings = Surroundings({}, {}), Surroundings({}, {})
        self.index_widths: set[int] = set()
        self.doubt = ""
        declared = (op for op in source.roots + target.roots if not any(op.regions))
        for name in dict.fromkeys(name_of(op).removeprefix(C_INTERFACE) for op in declared):
            ours, theirs = (each.scope.symbols.get(name, ()) for each in (source, target))
            for pair in zip(ours, theirs):
                if all(op.get("function_type") for op in pair):
                    self._add_callee(name, *pair)
                elif all(op.name == "memref.global" for op in pair):
                    self._add_global(name, *pair)
            if not ours and any(map(_is_unknown, theirs)):
                self.doubt = f"only the target has @{name}, and a difference may rest on its definition elsewhere"

    def outer_type(self, ours: Op, theirs: Op, guess: Callable[[Guesser, Op], Type]) -> tuple[Type, bool]:
        """The source's, unless that has pointers, and whether it is a guess."""
        own, other = signature_of(ours), signature_of(theirs)
        if not _has_pointers(own):
            return own, False
        for hint in (parse_type(self.hints.get(name_of(ours), own.text)), other):
            if not _has_pointers(hint) and all(any(conventions(hint, each)) for each in (own, other)):
                return hint, False
        return guess(Guesser(self.source), ours), True

    def _add_callee(self, name: str, ours: Op, theirs: Op) -> None:
        types = signature_of(ours), signature_of(theirs)
        bodiless = [_bodiless(op, each) for op, each in ((ours, self.source), (theirs, self.target))]
        if None in bodiless:
            if bodiless != [None, None]:
                self.doubt = f"@{name} has a body in only one of the two, and a difference may rest on it"
            return
        is_unchanged = types[0] is types[1] and ours.name == theirs.name == "func.func"
        if (is_unchanged and not _has_pointers(types[0])) or find_external(name, types[0].members, types[0].outputs):
            return
        wanted, _ = self.outer_type(ours, theirs, Guesser.of_declaration)
        ways = list(islice(conventions(wanted, types[1]), 2))
        if not ways or (len(ways) > 1 and ways[0].dropped):
            raise Mismatch(name, *types)
        outer = _narrowed(wanted, ways[0], results_too=True)
        own = _own_convention(outer, ours, theirs, ways[0])
        for side, op, called, way in zip(self.surroundings, (ours, theirs), bodiless, (own, ways[0].alongside(own))):
            made = stand_in(op, name, outer, way)
            side.callees[called] = made if called is op else as_wrapper(made, signature_of(op), way)
            self.index_widths |= way.index_widths

    def _add_global(self, name: str, *declared: Op) -> None:
        """One that holds no state needs no conversion, so a mismatch is left for a run to find."""
        ours, theirs = (parse_type(op.get("type") or "") for op in declared)
        same, found = conversion(ours, ours), conversion(ours, theirs)
        if same and found and found.copies:
            self.surroundings[0].globals[name], self.surroundings[1].globals[name] = same.copying(), found


def _has_pointers(type: Type) -> bool:
    return any(map(holds_pointer, (*type.members, *type.outputs)))


def _bodiless(op: Op, program: Program) -> Op | None:
    """The function, or the C interface that its body passes each call on to, if that has no body."""
    candidates = op, *program.scope.symbols.get(C_INTERFACE + name_of(op), ())
    return next((each for each in candidates if not any(each.regions)), None)


def _is_unknown(declared: Op) -> bool:
    if not declared.get("function_type"):
        return (stated := as_memref_global(declared)) is not None and stated.get("initial_value") is None
    name, type = name_of(declared), signature_of(declared)
    return not (find_external(name, type.members, type.outputs) or printer(name))
