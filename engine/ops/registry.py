"""Every described op, by name. A built-in dialect is loaded when one of its ops is first asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from congrue.engine.ops import signatures
from congrue.engine.ops.description import OpDef
from congrue.engine.ops.signature_syntax import read_signature

_defined: dict[str, OpDef] = {}
_by_users: dict[str, OpDef] = {}
_hiding: ContextVar[bool] = ContextVar("hiding_user_ops", default=False)


def define(name: str, arity: int = 0, **description: Any) -> OpDef:
    """Describe an op of a built-in dialect; the keywords are the fields of OpDef."""
    if interface := description.get("interface"):
        attributes = {**interface.attributes(), **description.get("attributes", {})}
        description = {**interface.defaults, **description, "attributes": attributes}
    if isinstance(description.get("signature"), str):
        description = read_signature(description.pop("signature"), {"arity": arity, **description}) | description
    if description.get("signature"):
        description = signatures.entry(description)
    op = _defined[name] = OpDef(name, **{"arity": arity, **description})
    return op


def define_for_user(name: str, arity: int, **description: Any) -> OpDef:
    _load(name.partition(".")[0])  # Otherwise a built-in entry of this name would replace the user's later.
    op = _by_users[name] = define(name, arity, **description)
    return op


def user_ops() -> list[OpDef]:
    """The ops described outside the built-in tables."""
    return list(_by_users.values())


@contextmanager
def hiding_user_ops() -> Iterator[None]:
    """The library's rules were verified for the built-in ops, and must not range over any others."""
    token = _hiding.set(True)
    try:
        yield
    finally:
        _hiding.reset(token)


@cache
def _built_in_dialects() -> list[str]:
    entries = (Path(__file__).parents[1] / "dialects").iterdir()
    return sorted(entry.stem for entry in entries if not entry.name.startswith(("_", ".")))


@cache
def _load(dialect: str) -> None:
    if dialect in _built_in_dialects():
        import_module(f"congrue.engine.dialects.{dialect}")


def lookup(name: str) -> OpDef | None:
    if name not in _defined:
        _load(name.partition(".")[0])
    return _defined.get(name)


def all_ops() -> list[OpDef]:
    for dialect in _built_in_dialects():
        _load(dialect)
    return [op for name, op in sorted(_defined.items()) if not (_hiding.get() and name in _by_users)]
