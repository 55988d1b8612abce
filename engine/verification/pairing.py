"""Which functions of two modules are judged, and against which."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from congrue.engine.ir.global_variables import as_memref_global
from congrue.engine.ir.nodes import Block, Op, references
from congrue.engine.ir.types import parse_type
from congrue.engine.verification.programs import C_INTERFACE, Program, Scope, is_private

TOP_LEVEL = "<top level>"
_CALLS = ("func.call", "llvm.call", "stablehlo.composite")
# What drives a pass, and may stand beside the program that it changes.
_SCRIPTS = ("transform.", "pdl.", "pdl_interp.", "irdl.")


class Pair(NamedTuple):
    name: str
    source: Program
    target: Program | None
    absence: str = ""  # what to say if there is no target


def functions(table: Op, prefix: str = "", has_top_level: bool = False) -> dict[str, Op]:
    """By name, with `::` for those in inner modules. Whatever stands outside all functions counts as one."""
    found, loose, numbers = {}, [], count()
    for op in table.members():
        name = (op.get("sym_name") or "")[1:-1]
        if op.name.startswith(_SCRIPTS):
            continue
        if op.get("function_type"):
            found.update({prefix + name: op} if op.regions and op.regions[0] else {})
        elif op.name.endswith(".module"):
            found.update(functions(op, f"{prefix}{name or f'#{next(numbers)}'}::", has_top_level))
        elif not name or (any(op.regions) and not op.name.endswith(".global")):
            loose.append(op)
    if has_top_level or any(op.results or op.regions for op in loose):
        found[prefix + TOP_LEVEL] = Op("func.func", regions=[[Block((), [*loose, Op("func.return")])]])
    return found


def signatures(module: Op) -> dict[str, str]:
    """The type of each `func.func`, by its name: a hint for judging the `llvm.func` that a later pass makes of it."""
    found = (op for op in module.walk() if op.name == "func.func")
    return {(op.get("sym_name") or "")[1:-1]: op.get("function_type") or "" for op in found}


def _reader(declared: Op) -> Op:
    type = declared.get("type") or ""
    get = Op("memref.get_global", (), [parse_type(type)], (("name", f"@{declared.get('sym_name')}"),))
    properties = (("function_type", f"() -> {type}"), ("sym_name", declared.get("sym_name") or ""))
    return Op("func.func", properties=properties, regions=[[Block((), [get, Op("func.return", get.results)])]])


def _readers(source: Scope, target: Scope) -> Iterator[Pair]:
    """For each public global that has changed, a function in either module that returns it: others may link to it."""

    def contents(declared: Op) -> list[str | None]:
        return list(map(declared.get, ("type", "initial_value")))

    def symbols(scope: Scope) -> dict[str, Op]:
        return {name: as_memref_global(op) or op for name, op in scope.module.symbols().items()}

    theirs = symbols(target)
    for name, ours in symbols(source).items():
        if ours.name == "memref.global" and ours.get("sym_visibility") in (None, '"public"'):
            if name not in theirs and ours.get("initial_value"):
                yield Pair(name, Program(_reader(ours), source), None, f"the target has no global @{name}")
            elif name in theirs and theirs[name].name == ours.name and contents(ours) != contents(theirs[name]):
                yield Pair(name, Program(_reader(ours), source), Program(_reader(theirs[name]), target))


def _is_renamed(name: str, other: str, source: Scope, target: Scope) -> bool:
    """Whether the only function of the target is the only one of the source, and not a helper that a pass has added."""
    ours, theirs = (each.rpartition("::")[2] for each in (name, other))
    return ours == theirs or (ours not in target.symbols and theirs not in source.symbols)


def pairs(scopes: Sequence[Scope], only: str | None) -> list[Pair]:
    """A private function that is only called is judged through its callers: it may be inlined, or specialised."""
    source, target = (each.module for each in scopes)
    ours, theirs = functions(source), functions(target)
    if len(ours) == len(theirs) == 1 and _is_renamed(min(ours), min(theirs), *scopes):
        theirs = dict(zip(ours, theirs.values()))
    theirs = functions(target, has_top_level=True) | theirs  # ops outside all functions may have gone, rightly or not
    users = (op for op in source.walk() if not op.name.startswith(_SCRIPTS))
    uses = [(name, op.name in _CALLS) for op in users for name in references(op)]
    called = {name for name, _ in uses} - {name for name, is_call in uses if not is_call}
    inner = {name for name, op in ours.items() if is_private(op) and name.rpartition("::")[2] in called}
    found = []
    for name in [only] * (only in ours) if only else [name for name in ours if name not in inner] or ours:
        if name in theirs:
            found.append(Pair(name, Program(ours[name], scopes[0]), Program(theirs[name], scopes[1])))
        elif only or not (is_private(ours[name]) or name.endswith(TOP_LEVEL)):
            found.append(Pair(name, Program(ours[name], scopes[0]), None, f"the target has no function @{name}"))
    for name in ours:
        table, separator, own = name.rpartition("::")
        wrapper = table + separator + C_INTERFACE + own
        if wrapper in theirs.keys() - ours.keys() and only in (None, wrapper):
            found.append(Pair(wrapper, Program(ours[name], scopes[0]), Program(theirs[wrapper], scopes[1])))
    return found + [each for each in _readers(*scopes) if only in (None, each.name)]
