"""Differences that the text of a pair shows and that no run does. They keep it from passing."""

from congrue.engine.ir.nodes import Op, references
from congrue.engine.ops import lookup
from congrue.engine.verification.programs import Program
from congrue.engine.verification.sharing import Sharing, without_aliases


def reservation(source: Program, target: Program) -> str:
    """The first of them, if there is one."""
    return _changed_symbol(source, target) or _added_noalias(source, target) or _lost_accuracy(source, target)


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


def _lacks_meaning(op: Op) -> bool:
    entry = lookup(op.name)
    return entry is None or entry.meaning is None


def _added_noalias(source: Program, target: Program) -> str:
    added = without_aliases(target) - without_aliases(source)
    shared = added and added.intersection(number for pair in Sharing(source, target).pairs for number in pair)
    return f"only the target promises that %arg{min(shared)} overlaps no other buffer" if shared else ""


def _lost_accuracy(source: Program, target: Program) -> str:
    """A function runs alike whatever accuracy it asks of a back end."""
    ours, theirs = ({(op.name, op.get("result_accuracy")) for op in each.ops} for each in (source, target))
    asking = {name for name, accuracy in ours if accuracy}
    changed = [name for name, _ in theirs - ours if name in asking]
    return f"the two programs ask {min(changed)} for another accuracy" if changed else ""
