"""Differences that the text of a pair shows and that no run does. They keep it from passing."""

from collections import Counter

from congrue.engine.dialects.llvm.layout import holds_pointer
from congrue.engine.ir.attributes import read_plain
from congrue.engine.ir.nodes import Op, references
from congrue.engine.ops import lookup
from congrue.engine.ops.externals import find_external
from congrue.engine.verification.aliasing import Aliasing, without_aliases
from congrue.engine.verification.programs import Program, is_parallel

_ALIGNED = "memref.assume_alignment"
_ENDS = ("yield", "return", "terminator", ".condition", "scf.reduce", ".in_parallel", ".parallel_insert_slice")


def static_doubt(source: Program, target: Program) -> str:
    """The first such difference, or "" if there is none."""
    finders = (
        _changed_symbol,
        _added_noalias,
        _added_alignment,
        _lost_accuracy,
        _lost_order,
        _lost_barrier,
        _foreign_pointer,
    )
    return next(filter(None, (find(source, target) for find in finders)), "")


def _changed_symbol(source: Program, target: Program) -> str:
    """An op without a meaning may depend on the data that it names. Functions are judged on their own."""

    def data(program: Program, name: str) -> list[list[tuple[str, str]]]:
        found = (op for op in program.scope.symbols.get(name, ()) if not op.regions and not op.get("function_type"))
        return [sorted(op.properties + op.attributes) for op in found]

    for op in filter(_lacks_meaning, source.ops):
        for name in references(op):
            if data(target, name) and data(source, name) != data(target, name):
                return f"{op.name} has no meaning, and the two programs give it another @{name}"
    return ""


def _foreign_pointer(source: Program, target: Program) -> str:
    """No memory lies behind an address that is drawn as a number, so each run that follows one is undefined."""
    if not any(holds_pointer(each.type) for op in source.ops if not op.name.endswith("return") for each in op.operands):
        return ""
    given = [f"%arg{number}" for number, each in enumerate(source.parameters) if holds_pointer(each.type)]
    given += [f"a result of {op.name}" for op in source.ops if _gives_pointer(source, op)]
    return f"{given[0]} is a pointer to memory whose type and size are not known" if given else ""


def _gives_pointer(program: Program, op: Op) -> bool:
    """Whether the op makes one that no allocation of the program has."""
    if op.name == "llvm.inttoptr":
        has_address = any(name.endswith(("ptrtoint", "pointer_as_index")) for name in program.names)
        return not has_address and not any(each.op and each.op.name.endswith("constant") for each in op.operands)
    is_outside = op.name.startswith("func.call") and not any(
        any(each.regions) for name in references(op) for each in program.scope.symbols.get(name, ())
    )
    return (is_outside or _lacks_meaning(op)) and any(holds_pointer(each.type) for each in op.results)


def _lacks_meaning(op: Op) -> bool:
    entry = lookup(op.name)
    return entry is None or entry.meaning is None


def _added_noalias(source: Program, target: Program) -> str:
    added = without_aliases(target) - without_aliases(source)
    shared = added and added.intersection(number for pair in Aliasing(source, target).pairs for number in pair)
    return f"only the target promises that %arg{min(shared)} overlaps no other buffer" if shared else ""


def _added_alignment(source: Program, target: Program) -> str:
    """A run takes a promise of alignment on trust."""
    ours, theirs = (
        max((read_plain(op.get("alignment") or "1") for op in each.ops if op.name == _ALIGNED), default=1)
        for each in (source, target)
    )
    return f"only the target promises that a buffer is aligned to {theirs} bytes" if theirs > ours else ""


def _lost_order(source: Program, target: Program) -> str:
    """A run takes such effects in the order of the iterations, and cannot tell whether they race."""
    added = _effects_in_parallel(target) - _effects_in_parallel(source)
    return f"only the target runs {min(added)} in a parallel loop, where it may race" if added else ""


def _lost_barrier(source: Program, target: Program) -> str:
    """Threads run in lockstep, so no run shows a race between them."""
    ours, theirs = (Counter(op.name for op in each.ops) for each in (source, target))
    if theirs["gpu.launch"] > ours["gpu.launch"]:
        return "only the target runs some of its work on threads, where it may race"
    is_lost = theirs["gpu.barrier"] < ours["gpu.barrier"] and any(name.startswith("gpu.") for name in theirs)
    return "the target has fewer barriers, so its threads may race" if is_lost else ""


def _effects_in_parallel(program: Program) -> set[str]:
    """The functions without a body and the impure ops without a meaning that its parallel loops reach."""
    reached, found = list(filter(is_parallel, program.ops)), set()
    for op in (op for root in reached for op in root.walk()):
        for name in references(op):
            callees = [each for each in program.scope.symbols.get(name, ()) if each.get("function_type")]
            reached += [each for each in callees if each not in reached]
            if not find_external(name, *([each.type for each in side] for side in (op.operands, op.results))):
                found |= {f"@{name}" for each in callees if not any(each.regions)}
        entry = lookup(op.name)
        is_structure = op.get("function_type") or op.name.endswith(_ENDS)
        if _lacks_meaning(op) and not is_structure and not (entry and entry.effect.floats):
            found.add(op.name)
    return found


def _lost_accuracy(source: Program, target: Program) -> str:
    """A function runs alike whatever accuracy it asks of a back end."""
    ours, theirs = ({(op.name, op.get("result_accuracy")) for op in each.ops} for each in (source, target))
    asking = {name for name, accuracy in ours if accuracy}
    changed = [name for name, _ in theirs - ours if name in asking]
    return f"the two programs ask {min(changed)} for another accuracy" if changed else ""
