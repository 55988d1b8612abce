"""Where the rule library is. The engine is told, and knows no rule, helper or transform of its own."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

_name = ""


def install(package: str) -> None:
    """Take the `.rules` files, their helpers and the transforms from this package."""
    global _name
    _name = package


def name() -> str:
    return _name


def folder() -> Path:
    spec = find_spec(_name)
    assert spec and spec.origin
    return Path(spec.origin).parent


def load(module: str) -> ModuleType:
    """By its name within the library, such as `scalar.known`. Raises ModuleNotFoundError."""
    return import_module(f"{_name}.{module}")


def name_within(module: str) -> str:
    """That name, from a module's full one. It is empty for a module outside the library."""
    return module.removeprefix(f"{_name}.") if module.startswith(f"{_name}.") else ""
