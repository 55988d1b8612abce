"""The Python functions that rules may call. A rule file names them; it never brings code of its own."""

from collections.abc import Callable
from typing import Any

from congrue.engine import library_package

# By module for the library's, which a file asks for with `use`; under "" for those that every file sees.
_registered: dict[str, dict[str, Callable[..., Any]]] = {"": {}}


class Declined(ValueError):
    """Raised by a helper to say why a rule does not apply; `--apply` and `--why-not` show the reason."""


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Let rules call a function by its name. It must give the same result for the same arguments."""
    _registered.setdefault(library_package.name_within(function.__module__ or ""), {})[function.__name__] = function
    return function


def user_helpers() -> dict[str, Callable[..., Any]]:
    return _registered[""]


def helpers_of(module: str) -> dict[str, Callable[..., Any]]:
    """The helpers of a module of the library, such as `scalar.bits`. Raises ModuleNotFoundError.

    They are its own functions under `@helper`, and those of the engine that it lists in `__all__`.
    """
    imported = library_package.load(module)
    passed_on = {name: getattr(imported, name) for name in getattr(imported, "__all__", ())}
    return passed_on | _registered.get(module, {})


def with_former_helpers(module: str) -> dict[str, Callable[..., Any]]:
    """As a user's file sees that module: it may have been written for an earlier release, which had other helpers."""
    formers = library_package.load("former").FORMER.get(module, ())
    try:
        found = helpers_of(module)
    except ModuleNotFoundError:
        if not formers:
            raise
        found = {}
    for former in formers:
        present = found.get(former.__name__, former)
        found[former.__name__] = former if present is former else _either(former, present)
    return found


def _either(former: Callable[..., Any], present: Callable[..., Any]) -> Callable[..., Any]:
    """The number of arguments tells which is meant."""
    count = former.__code__.co_argcount
    return lambda *given, **named: (former if len(given) + len(named) == count else present)(*given, **named)
