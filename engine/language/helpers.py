"""The Python functions that rules may call. A rule file names them; it never brings code of its own."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

LIBRARY = "congrue.rules."
# By module for the library's, which a file asks for with `use`; under "" for those that every file sees.
_registered: dict[str, dict[str, Callable[..., Any]]] = {"": {}}


class Declined(ValueError):
    """Raised by a helper to say why a rule does not apply; `--apply` and `--why-not` show the reason."""


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Let rules call a function by its name. It must give the same result for the same arguments."""
    module = function.__module__ or ""
    _registered.setdefault(module if module.startswith(LIBRARY) else "", {})[function.__name__] = function
    return function


def user_helpers() -> dict[str, Callable[..., Any]]:
    return _registered[""]


def helpers_of(module: str) -> dict[str, Callable[..., Any]]:
    """The helpers of a module of the library, such as `scalar.bits`. Raises ModuleNotFoundError."""
    import_module(LIBRARY + module)
    return _registered.get(LIBRARY + module, {})


def with_former_helpers(module: str) -> dict[str, Callable[..., Any]]:
    """As a user's file sees that module: it may have been written for an earlier release."""
    found = dict(helpers_of(module))
    for former in import_module(LIBRARY + "former").FORMER.get(module, ()):
        name = former.__name__
        found[name] = _either(former, found[name]) if name in found else former
    return found


def _either(former: Callable[..., Any], present: Callable[..., Any]) -> Callable[..., Any]:
    """The number of arguments tells which is meant."""
    count = former.__code__.co_argcount
    return lambda *given, **named: (former if len(given) + len(named) == count else present)(*given, **named)
