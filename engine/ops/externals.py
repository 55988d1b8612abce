"""Functions without a body that have a meaning all the same, such as those of the C library."""

from collections.abc import Callable, Sequence
from typing import Any

from congrue.engine.ir.types import Type
from congrue.engine.ops.registry import lookup

# (machine, *arguments) -> a list of results
type External = Callable[..., list[Any]]

_defined: dict[tuple[str, tuple[Type, ...], tuple[Type, ...]], External] = {}


def define_external(name: str, inputs: Sequence[Type], outputs: Sequence[Type], meaning: External) -> None:
    _defined[name, tuple(inputs), tuple(outputs)] = meaning


def find_external(name: str, inputs: Sequence[Type], outputs: Sequence[Type]) -> External | None:
    """A function of another type is the program's own, whatever its name."""
    lookup("llvm.call")  # That dialect defines them.
    return _defined.get((name, tuple(inputs), tuple(outputs)))
