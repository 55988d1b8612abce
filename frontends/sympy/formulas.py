"""Optimising a formula: to MLIR, through the engine, and back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import sympy

from congrue import optimizing
from congrue.sympy.reading import from_mlir
from congrue.sympy.writing import arguments_of, is_several, to_mlir

if TYPE_CHECKING:
    from congrue.results import Result


@dataclass(eq=False)
class Optimized:
    """A formula made cheaper. `result.text` is a function of `arguments` that computes it."""

    original: Any
    arguments: tuple[Any, ...]
    result: Result

    @cached_property
    def expression(self) -> Any:
        """The optimised program as a formula; a tuple of them if several were given."""
        found = from_mlir(self.result.text, self.arguments)
        return (found,) if is_several(self.original) and not isinstance(found, tuple) else found

    def __repr__(self) -> str:
        return str(self.expression)

    def _repr_latex_(self) -> str:
        return rf"$\displaystyle {sympy.latex(self.expression)}$"


def optimize(
    formula: Any,
    arguments: Sequence[Any] | None = None,
    *,
    element: str = "f64",
    dialect: str | None = None,
    allow: str | Iterable[str] | None = None,
    fast_math: bool | None = None,
    **options: Any,
) -> Optimized:
    """The cheapest way found to compute a formula, or several. `options` are those of `congrue.optimize`.

    A formula is about real numbers, so every fast-math permission is granted unless `allow` or `fast_math` is given.
    """
    arguments = arguments_of(formula, arguments)
    text = to_mlir(formula, arguments, element=element, dialect=dialect)
    fast_math = allow is None if fast_math is None else fast_math
    result = optimizing.optimize(text, **{"file": "<formula>", **options}, allow=allow or (), fast_math=fast_math)
    return Optimized(formula, arguments, result)
