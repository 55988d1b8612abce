"""Sizes as polynomials in the values and dimensions that are not known.

Only ring laws compare them. Those hold modulo any power of two, so they hold although `index` wraps.

SymPy decides whether two are equal, and costs 0.3 s to import. So each size also carries its value at one
pseudo-random point: sizes that differ there differ, and SymPy is asked only about the rest, unless they are spelled
alike.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from congrue.engine.terms import Term

_PRIME = 2**61 - 1
# Shared subterms could make a formula exponentially long.
LONGEST_FORMULA = 48
# A number below this means the same at both widths of `index`.
LARGEST_STATIC = 2**31


class Dimension(NamedTuple):
    tensor: Term
    axis: int


class Formula(NamedTuple):
    operator: str  # "+" or "*"
    left: Hashable
    right: Hashable


class Size(NamedTuple):
    form: Hashable  # an int, a Term of type index or i64, a Dimension or a Formula
    probe: int
    length: int = 1
    source: Term | Dimension | None = None  # where the program has this value already

    @property
    def number(self) -> int | None:
        return self.form if isinstance(self.form, int) else None


def number(value: int) -> Size:
    return Size(value, value % _PRIME)


def unknown(source: Term | Dimension) -> Size:
    return Size(source, pow(3, hash(source) % _PRIME, _PRIME), source=source)


def add(left: Size, right: Size) -> Size:
    if left.number is not None and right.number is not None:
        return number(left.number + right.number)
    if 0 in (left.number, right.number):
        return right if left.number == 0 else left
    return Size(Formula("+", left.form, right.form), (left.probe + right.probe) % _PRIME, left.length + right.length)


def multiply(left: Size, right: Size) -> Size:
    if left.number is not None and right.number is not None:
        return number(left.number * right.number)
    if 1 in (left.number, right.number):
        return right if left.number == 1 else left
    return Size(Formula("*", left.form, right.form), left.probe * right.probe % _PRIME, left.length + right.length)


RING = {"+": add, "*": multiply}


def total(sizes: Iterable[Size]) -> Size:
    result = number(0)
    for size in sizes:
        result = add(result, size)
    return result


def product(sizes: Iterable[Size]) -> Size:
    result = number(1)
    for size in sizes:
        result = multiply(result, size)
    return result


def probable_difference(left: Size, right: Size) -> int:
    """If the difference is a small number, this is it."""
    return (left.probe - right.probe + _PRIME // 2) % _PRIME - _PRIME // 2


def equal(left: Size, right: Size) -> bool:
    """Whether the sizes are equal for all values of their unknowns."""
    if left.probe != right.probe:
        return False
    if left.form == right.form:
        return True
    symbols: dict[Hashable, Any] = {}
    return bool((to_sympy(left.form, symbols) - to_sympy(right.form, symbols)).expand() == 0)


def distance(start: Size, end: Size) -> int | None:
    """`end - start`, where that is a small number whatever the unknowns are."""
    guess = probable_difference(end, start)
    return guess if abs(guess) < LARGEST_STATIC and equal(end, total([start, number(guess)])) else None


def factors(form: Hashable) -> list[Hashable]:
    if isinstance(form, Formula) and form.operator == "*":
        return [*factors(form.left), *factors(form.right)]
    return [form]


def _of_form(form: Hashable) -> Size:
    if isinstance(form, Formula):
        return RING[form.operator](_of_form(form.left), _of_form(form.right))
    return number(form) if isinstance(form, int) else unknown(form)  # type: ignore[arg-type]


def quotient(dividend: Size, divisor: Size) -> Size | None:
    """Where each factor of the divisor cancels."""
    above, below = (Counter(factors(each.form)) for each in (dividend, divisor))
    top, bottom = (math.prod([f for f in each.elements() if isinstance(f, int)]) for each in (above, below))
    if not bottom or top % bottom or not all(isinstance(each, int) for each in below - above):
        return None
    rest = [_of_form(each) for each in (above - below).elements() if not isinstance(each, int)]
    return product([*rest, number(top // bottom)])


def to_sympy(form: Hashable, symbols: dict[Hashable, Any]) -> Any:
    """`symbols` gains a SymPy symbol for each unknown."""
    import sympy

    if isinstance(form, int):
        return sympy.Integer(form)
    if isinstance(form, Formula):
        sides = [to_sympy(side, symbols) for side in (form.left, form.right)]
        return sum(sides) if form.operator == "+" else math.prod(sides)
    return symbols.setdefault(form, sympy.Symbol(f"s{len(symbols)}", integer=True))
