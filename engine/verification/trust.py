"""Verifies users' rules before they are used, and remembers those that passed.

The key of an entry covers all that the verdict rests on: the rule, its file's definitions, the code and data that its
helpers reach, users' ops, and Congrue itself. Where any of that cannot be pinned down, nothing is remembered.
"""

import dataclasses
import json
import sys
import types
from collections.abc import Iterable, Sequence
from enum import Enum
from functools import partial
from typing import Any

from congrue.engine import cache, ops
from congrue.engine.errors import CongrueError
from congrue.engine.ir.types import Type
from congrue.engine.language.helpers import user_helpers
from congrue.engine.language.rule import Rule
from congrue.engine.verification.verdicts import Status, Verdict, combine

_PLAIN = (str, bytes, int, float, complex, range, type(None), Type, Enum)


class Unverified(CongrueError):
    """A rule is wrong, or could not be judged."""

    def __init__(self, verdict: Verdict, place: str) -> None:
        super().__init__(verdict, place)
        self.verdict, self.place, self.exit_code = verdict, place, verdict.exit_code

    def __str__(self) -> str:
        hint = "" if self.verdict.status is Status.REFUTED else "\n--trust-rules uses it unverified"
        return f"{self.place}: error: rule {self.verdict}{hint}"


def ensure_verified(rules: Iterable[Rule]) -> None:
    """Raises Unverified."""
    for family in by_name(rules):
        if not (verdict := remembered(family)):
            raise Unverified(verdict, f"{family[0].file.source.file}:{family[0].line}:1")


def verdicts(rules: Iterable[Rule]) -> Verdict:
    """As `verify_rules` gives at its defaults, but from the cache where that has an answer."""
    return combine([remembered(family) for family in by_name(rules)])


def by_name(rules: Iterable[Rule]) -> list[list[Rule]]:
    """The cases of each declaration."""
    families: dict[Any, list[Rule]] = {}
    for rule in rules:
        families.setdefault((rule.file, rule.name), []).append(rule)
    return list(families.values())


def remembered(family: Sequence[Rule]) -> Verdict:
    key = _key(family)
    if key and (stored := cache.load("verified", key)):
        status, detail, inputs = json.loads(stored)
        return Verdict(Status(status), detail, family[0].name, inputs)
    from congrue.engine.verification.rules import verify_family

    verdict = verify_family(family)
    if key and verdict:
        cache.store("verified", key, json.dumps([verdict.status, verdict.detail, verdict.inputs]))
    return verdict


class _Unstable(Exception):
    pass


def _key(family: Sequence[Rule]) -> str | None:
    rule = family[0]
    texts = [rule.text, *(rule.file.source.quote(each) for each in rule.file.statements())]
    words = {each.word for node in (rule.node, *rule.file.statements()) for each in node.walk()}
    helpers = {} if rule.file.is_built_in else {name: each for name, each in user_helpers().items() if name in words}
    try:
        reached = _spell([helpers, ops.user_ops(), rule.parameters, [each.label for each in family]], {})
    except (_Unstable, RecursionError, OSError):
        return None
    return cache.digest(*texts, reached, sys.version, cache.installation_stamp())


def _spell(value: Any, seen: dict[int, Any]) -> str:
    """Text that changes whenever the value's behaviour may. Raises _Unstable."""
    if isinstance(value, _PLAIN):
        return repr(value)
    if id(value) in seen:
        return f"<{list(seen).index(id(value))}>"
    seen[id(value)] = value
    spell = partial(_spell, seen=seen)
    if isinstance(value, list | tuple):
        return f"{type(value).__name__}[{', '.join(map(spell, value))}]"
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(spell, value)))}}}"
    if type(value) is dict:
        return spell(list(value.items()))
    if isinstance(value, types.CodeType):
        return spell([value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable])
    if isinstance(value, types.ModuleType):
        if not _is_library(value.__name__):
            return spell({name: each for name, each in vars(value).items() if not name.startswith("__")})
        return f"{value.__name__} {getattr(value, '__version__', '')}"
    if isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        if _is_library(value.__module__ or ""):
            return spell([value.__module__, value.__qualname__, cells])
        names = sorted(_names(value.__code__))
        if {"open", "eval", "exec", "globals", "environ", "getenv", "read_text", "__import__"} & set(names):
            raise _Unstable
        used = {name: value.__globals__[name] for name in names if name in value.__globals__}
        imports = [sys.modules.get(name) or _unstable() for name in _imports(value.__code__)]
        return spell([value.__code__, value.__defaults__, value.__kwdefaults__, vars(value), cells, used, imports])
    if isinstance(value, partial):
        return spell([value.func, value.args, value.keywords])
    if isinstance(value, types.BuiltinFunctionType):
        return spell([value.__qualname__, value.__self__])
    if isinstance(value, type) and _is_library(value.__module__):
        return f"{value.__module__}.{value.__qualname__}"
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return spell([type(value), [getattr(value, each.name) for each in dataclasses.fields(value)]])
    return repr(value) if repr(value) == "required" else _unstable()


def _unstable() -> Any:
    raise _Unstable


def _is_library(module: str) -> bool:
    """Congrue, which has its own stamp, or Python's own library and NumPy."""
    top = module.partition(".")[0]
    return top in ("congrue", "numpy") or top in sys.stdlib_module_names


def _codes(code: types.CodeType) -> list[types.CodeType]:
    return [code, *(inner for each in code.co_consts if isinstance(each, types.CodeType) for inner in _codes(each))]


def _names(code: types.CodeType) -> set[str]:
    return {name for each in _codes(code) for name in each.co_names}


def _imports(code: types.CodeType) -> list[str]:
    import dis

    return [step.argval for each in _codes(code) for step in dis.get_instructions(each) if step.opname == "IMPORT_NAME"]
